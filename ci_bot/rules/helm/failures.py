"""A HelmRelease cannot be installed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import same_line
from ci_bot.core.objects import FieldPath, dotted, list_at, map_at, value_at, walk
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import rename_key
from ci_bot.flux.helm.keys import ChartKeys
from ci_bot.flux.helm.release import installs_on_server, precedes_install
from ci_bot.flux.helm.template import HelmFailure, ValuesViolation, values_in
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Change,
    Draft,
    Fault,
    Inventory,
    Release,
    Trait,
    check,
    error,
    faults,
    locate,
    locate_value,
    named,
)
from ci_bot.rules.build.absence import why_absent
from ci_bot.rules.build.paths import SOURCE_FAILS

CHART_NOT_FOUND = error(
    "helm-chart-not-found",
    summary="A chart, or a part of it, does not exist",
    example="the repository has no such version; a dependency or values file is missing",
    remedy="use a version or a path that the hint names",
    follows_from=echoes.of_a_hopeless_source,
)
VALUES_FROM = error(
    "helm-values-from",
    summary="What `valuesFrom` names is missing or unreadable",
    example="it names a generated ConfigMap without its hash, or a missing key",
    remedy="`disableNameSuffixHash`, or correct the entry",
    traits=Trait.OF_CHART | Trait.CURABLE,
)
TEMPLATE_FAILS = error(
    "helm-template-fails",
    summary="A chart's template fails",
    example="a list of names where the chart wants a list of maps",
    remedy="correct the value that it points at",
    traits=Trait.OF_CHART | Trait.CURABLE,
)
VALUES_SCHEMA = error(
    "helm-values-schema",
    summary="The values do not fit the chart's schema",
    example="`50%` where `values.schema.json` wants a number",
    remedy="correct the value that it points at",
    traits=Trait.OF_CHART | Trait.CURABLE,
)
POST_RENDERER_FAILS = error(
    "helm-post-renderer-fails",
    summary="A post-renderer fails",
    example="a patch replaces a field that the chart no longer has",
    remedy="update the patch",
    traits=Trait.OF_CHART | Trait.CURABLE,
)

_MOST_VIOLATIONS = 10
# The start of a message is enough to find it by, unless it is so short that any line may have it.
_TELLING_START, _TOO_COMMON = 40, 8
_BLOCK = re.compile(r"\{\{-?\s*(range|with|if|define|block|end)\b([^}]*)")
_DUMP = re.compile(r"(?:map\[|&?\w+\.\w+\{|\[patch: \"|from \[).*", re.S)


@check.release
def failed_releases(view: Inventory, release: Release) -> Iterator[Draft]:
    manifest = release.manifest
    for draft in (each for fault in release.faults for each in explained(view, release, fault)):
        # A source's fault is the same for all who use it.
        about = None if draft.rule is SOURCE_FAILS else manifest
        yield replace(draft, object=about).about(manifest.owner)


def explained(view: Inventory, release: Release, fault: Fault) -> Iterator[Draft]:
    manifest = release.manifest
    if isinstance(fault, faults.SourceFailed):
        at = locate(fault.source, *fault.field) if fault.source else None
        is_chart = fault.source is not None and fault.source.id.kind in ("HelmRelease", "HelmChart")
        rule = CHART_NOT_FOUND if is_chart else SOURCE_FAILS
        yield rule.at(at or locate(release), fault.message, fault.hint)
    elif isinstance(fault, faults.ChartFileMissing):
        yield _missing_file(view, fault)
    elif isinstance(fault, faults.ValuesFailed):
        there = locate(fault.holder, *_field_of(fault)) if fault.holder else None
        here = locate(manifest, *fault.field)
        at = (there if fault.key else None) or here
        yield VALUES_FROM.at(
            at, fault.message, fault.hint, related={"the entry": here, "what it names": there}
        )
    elif isinstance(fault, faults.TemplateFailed) and fault.failure.violations:
        for each in fault.failure.violations[:_MOST_VIOLATIONS]:
            yield _violation(view, release, each)
    elif isinstance(fault, faults.TemplateFailed):
        yield _template_failure(view, release, fault.failure)
    elif isinstance(fault, faults.OutputFailed):
        yield _bad_output(release, fault)


def _field_of(fault: faults.ValuesFailed) -> FieldPath:
    assert fault.holder
    place = "stringData" if fault.key in map_at(fault.holder.data, "stringData") else "data"
    return (place, fault.key) if fault.key else ("metadata", "name")


def _missing_file(view: Inventory, fault: faults.ChartFileMissing) -> Draft:
    what = "The values file" if "valuesFiles" in fault.field else "The chart"
    cause, hint, related = "is not in the chart", "Its path starts at the chart's folder.", {}
    if fault.artifact:
        absence = why_absent(view, fault.artifact, fault.path, is_folder=False)
        cause, hint, related = absence.cause, absence.remedy, absence.related
    return CHART_NOT_FOUND.at(
        locate(fault.holder, *fault.field),
        f"{what} {code(fault.path)} of {named(fault.holder)} {cause}.",
        hint,
        key=fault.path,
        related=related,
    )


def _violation(view: Inventory, release: Release, violation: ValuesViolation) -> Draft:
    assert release.loaded
    chart = release.chart
    path = _scope_of(release, violation.chart) + violation.path
    what = f"The value {code(dotted(path))}" if path else "The values"
    schema = chart.origins.get("values.schema.json") if violation.chart == chart.name else None
    at, fix = locate_value(release, path), None
    hint = f"Correct it for version {code(release.loaded.version)} of {code(chart.name)}."
    is_unnamed = "no such value" in violation.problem
    if is_unnamed and (close := ChartKeys(chart).sibling(path)):
        hint = f"Did you mean {code(dotted((*path[:-1], close)))}?"
        fix = rename_key(view.tree, at, str(path[-1]), close)
    return VALUES_SCHEMA.at(
        at or values_or_chart(release),
        f"{what} of {named(release.manifest)} {'does' if path else 'do'} not fit the chart's "
        f"`values.schema.json`: {code(violation.problem)}.",
        hint,
        fix=fix,
        key=f"{dotted(path)} {violation.problem}",
        related={
            "the schema": Location(schema, 1, release.manifest.owner.side) if schema else None
        },
    )


def _template_failure(view: Inventory, release: Release, failure: HelmFailure) -> Draft:
    places = [release.template_at(*each) for each in reversed(failure.places)]
    inner = next(filter(None, places), None) or _unreadable_file(release, failure)
    paths = [] if failure.is_syntax_error else list(_suspects(release, failure))
    found = ((path, locate_value(release, path)) for path in paths)
    path, value = next((each for each in found if each[1]), (next(iter(paths), ()), None))
    name, line = failure.places[-1] if failure.places else ("", 0)
    where = f" in {code(f'{name}:{line}' if line else name)}" if name else ""
    action = f" at {code(failure.action)}" if failure.action else ""
    is_set = value_at(release.values.data, *path) is not None
    hint = f"{'Check' if is_set else 'Set'} the value {code(dotted(path))}." if path else ""
    at = value or (inner if inner and not path else values_or_chart(release))
    if path and not is_set and _is_new_line(view, inner):
        at, hint = inner, f"Correct the name, or give {code(dotted(path))} a default."
    elif path and not is_set and _hides_defaults(release):
        hint = "`valuesFiles` replaces the chart's own `values.yaml`: list that file first."
    elif _is_old_default(view, release, value):
        at = values_or_chart(release)
    elif failure.problem.startswith("chart requires kubeVersion"):
        at = locate(release)
        hint = "Upgrade the cluster first, or keep a version of the chart that supports it."
    elif failure.problem.startswith("release name"):
        at = locate(release.manifest, "spec", "releaseName")
        hint = "Use lower-case letters, digits, `-` and `.` in the release's name."
    return TEMPLATE_FAILS.at(
        at,
        f"The chart of {named(release.manifest)} fails{where}{action}: {code(failure.problem)}.",
        hint or ("Correct the chart." if inner else "Compare the values with the chart's own."),
        key=f"{release.manifest.label} {failure.action} {failure.problem}",
        related={"the template": places},
    )


def _is_new_line(view: Inventory, at: Location | None) -> bool:
    """In a template that was there before."""
    base = view.previous
    if not at or not base or at.file not in base.tree.files:
        return False
    return same_line(view.tree, base.tree, at.file, at.line) is None


def _is_old_default(view: Inventory, release: Release, at: Location | None) -> bool:
    """The chart's own default has not changed, so it is the release that must set the value."""
    own = release.chart.origins.get("values.yaml") if release.loaded else None
    was_there = view.previous is not None and own in view.previous.tree.files
    return at is not None and at.file == own and was_there and not _is_new_line(view, at)


def _hides_defaults(release: Release) -> bool:
    files = list_at(release.request.spec, "valuesFiles") if release.request else []
    return bool(files) and not any(posixpath.basename(str(e)) == "values.yaml" for e in files)


def _unreadable_file(release: Release, failure: HelmFailure) -> Location | None:
    """Of the files that helm reads before it runs any template."""
    if failure.problem.startswith("values don't meet"):
        name = "values.schema.json"
    elif found := re.match(r"cannot load (\S+):|validation: chart", failure.problem):
        name = found[1] or "Chart.yaml"
    else:
        return None
    line = re.search(r"line (\d+):", failure.problem)
    return release.template_at(f"chart/{name}", int(line[1]) if line else 1)


def _suspects(release: Release, failure: HelmFailure) -> Iterator[FieldPath]:
    """The values that a failure may be about, the likeliest first."""
    chart = release.chart
    for name, line in reversed(failure.places):
        scope = tuple(re.findall(r"/charts/([^/]+)", name))
        lines = release.template_text(name).split("\n")[:line]
        pieces = [failure.action, *lines[-1:], *_open_blocks("\n".join(lines))]
        yield from (scope + path for piece in pieces for path in values_in(piece))
    # helm does not say which helper called `required` or `fail`, but their message does.
    words = failure.problem[:_TELLING_START]
    if len(words) <= _TOO_COMMON:
        return
    for path in chart.tree.containing(words, chart.tree.ending_in(".tpl")):
        lines = chart.tree.text(path).split("\n")
        yield from (each for line in lines if words in line for each in values_in(line))


def _open_blocks(text: str) -> list[str]:
    """What the `range`, `with` and `if` around the end of a text are about, innermost first."""
    blocks: list[str] = []
    for word, rest in _BLOCK.findall(text):
        blocks = blocks[1:] if word == "end" else [rest, *blocks]
    return blocks


def _scope_of(release: Release, chart: str) -> FieldPath:
    return () if chart == release.chart.name else (chart,)


def values_or_chart(release: Release) -> Location | None:
    if map_at(release.manifest.data, "spec", "values"):
        return locate(release.manifest, "spec", "values")
    return locate(release)


def _bad_output(release: Release, fault: faults.OutputFailed) -> Draft:
    manifest = release.manifest
    if fault.post_renderer is not None:
        said = " ".join(_DUMP.sub("…", fault.problem).split())
        return POST_RENDERER_FAILS.at(
            locate(manifest, "spec", "postRenderers", fault.post_renderer),
            f"A post-renderer of {named(manifest)} fails: {code(said)}.",
            "Compare its patches with the chart's objects, which have no namespace unless the "
            "chart gives them one.",
        )
    template = release.template_at(fault.template, 1)
    path = _value_with_key(release, fault)
    value = locate_value(release, path)
    hint = f"Check the value {code(dotted(path))}." if value and not release.values.secrets else ""
    source = code(fault.template) if fault.template else "its chart"
    return TEMPLATE_FAILS.at(
        value or template or values_or_chart(release),
        f"For {named(manifest)}, the output of {source} {fault.problem}.",
        fault.hint or hint or "Check the values that this template uses.",
        related={"the template": template},
    )


def _value_with_key(release: Release, fault: faults.OutputFailed) -> FieldPath:
    """The value that has brought the key: one that the template names, or else the only one."""
    paths = [path for path, _ in walk(release.values.data) if path[-1] == fault.key]
    used = values_in(release.template_text(fault.template))
    named_there = (path for path in paths if any(path[: len(u)] == u != path for u in used))
    return next(named_there, paths[0] if len(paths) == 1 and len(paths[0]) > 1 else ())


@check.cluster
def hooks_in_the_way(change: Change) -> Iterator[Draft]:
    """On the client's side, an install creates each object, and does not update one."""
    for release in (each.after for each in change.releases if each.after and not each.before):
        spec = release.manifest.data
        if installs_on_server(spec, change.head.cluster.flux_for(release.manifest.id)):
            continue
        for hook in (each for each in release.twins if precedes_install(spec, each.data)):
            yield TEMPLATE_FAILS.at(
                hook.at("metadata", "name"),
                f"The chart of {named(release.manifest)} has {named(hook)} both as a hook and as "
                "a plain object, so the install fails with `already exists`.",
                "Rename the hook, or give it `helm.sh/hook-delete-policy: hook-succeeded`.",
                object=release.manifest,
            )
