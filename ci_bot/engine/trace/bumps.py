"""The line with which a change gives a release another chart."""

from ci_bot.core.findings import Location
from ci_bot.core.objects import FieldPath, differences, map_at, value_at
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release
from ci_bot.engine.trace.locate import locate


def bump_location(view: Inventory, before: Manifest, after: Manifest) -> Location | None:
    """For an object of a chart. None if the chart is the same on both sides."""
    old, new = before.inputs, after.inputs
    if not (old and new and old.loaded and new.loaded and old.request and new.request):
        return None
    chart = new.chart
    if old.chart.tree.files == chart.tree.files:
        return None
    if edited := next(differences(old.request.spec, new.request.spec), None):
        return locate(new.request.holder, *new.request.field, *edited)
    if "Chart.yaml" in chart.origins:
        lines = chart.tree.text("Chart.yaml").split("\n")
        numbers = (n for n, line in enumerate(lines, 1) if line.startswith("version:"))
        return new.template_at("chart/Chart.yaml", next(numbers, 1))
    source = view.applied(new.request.source)
    former = view.previous.applied(old.request.source) if view.previous else None
    if source and former:
        specs = map_at(former.data, "spec"), map_at(source.data, "spec")
        if edits := sorted(differences(*specs), key=lambda path: path[0] != "ref"):
            return locate(source, "spec", *edits[0])
    return locate(new)


def comes_from_values(view: Inventory, before: Manifest, after: Manifest, path: FieldPath) -> bool:
    """Whether the old chart, given the new values, would change the field in the same way."""
    old, new, base = before.inputs, after.inputs, view.previous
    if not (isinstance(old, Release) and new and base) or old.values.data == new.values.data:
        return False
    made = base.releases.with_values(old, new.values.data).manifests.get(after.id)
    return made is not None and value_at(made.data, *path) == value_at(after.data, *path)
