"""A chart that fails here may work in the cluster, which knows more than git shows."""

from ci_bot.config.repository import ClusterSettings
from ci_bot.flux import markers
from ci_bot.helm.chart import Chart
from ci_bot.helm.failures import Failure, Violation
from ci_bot.model.objects import value_at
from ci_bot.model.text import code, listing
from ci_bot.render.artifacts.fetching import SUPPLY_IT
from ci_bot.render.faults import NotChecked, OutputFailed, TemplateFailed
from ci_bot.render.manifest import Fault, Values
from ci_bot.schemas.served import parse_version


def doubted(fault: Fault, values: Values, chart: Chart, settings: ClusterSettings) -> Fault:
    """The fault, or what keeps us from being sure of it."""
    if isinstance(fault, TemplateFailed):
        failure = fault.failure
        if doubt := _about_the_cluster(failure, chart, settings):
            return doubt
        certain = tuple(each for each in failure.violations if _is_certain(each, values, chart))
        if certain and not values.is_certain:
            return TemplateFailed(Failure(failure.problem, violations=certain))
        if failure.is_syntax_error:
            return fault
    if values.is_certain:
        return fault
    said = f": {code(fault.failure.problem)}" if isinstance(fault, TemplateFailed) else ""
    what = "Its post-renderer" if isinstance(fault, OutputFailed) and not fault.template else "It"
    if not values.absent:
        names = listing(values.unknown_names)
        message = f"{what} fails without the value of {names}, which git does not show{said}."
        return NotChecked("value", message, SUPPLY_IT, ("spec", "values"))
    names = listing(f"{each.source.kind} {each.source.qualified_name}" for each in values.absent)
    message = f"{what} fails without the values in {names}, which git does not show{said}."
    return NotChecked("value", message, at=("spec", "valuesFrom", values.absent[0].position))


def _about_the_cluster(failure: Failure, chart: Chart, settings: ClusterSettings) -> Fault | None:
    if failure.problem.startswith("chart requires kubeVersion"):
        version = parse_version(settings.kubernetes_version)
        wanted = failure.problem.partition(" which")[0]
        if version and "{}.{}.".format(*version) not in wanted:
            return None
        hint = "Set the cluster's full `kubernetes_version` in `.ci-bot.yaml`."
        return NotChecked("value", f"Its {wanted.replace('`', '')}.", hint, ("spec",))
    files = (chart.file_of(name) for name, _ in failure.places)
    if not failure.is_syntax_error and any(f and b"lookup " in chart.tree.read(f) for f in files):
        message = f"Its chart reads the live cluster, and fails without: {code(failure.problem)}."
        return NotChecked("value", message, at=("spec",))
    return None


def _is_certain(violation: Violation, values: Values, chart: Chart) -> bool:
    """A plain value in `spec.values` wins over whatever is unknown."""
    inline = next(layer.data for layer in values.layers if layer.field == ("spec", "values"))
    value = value_at(inline, *violation.path)
    return (
        violation.chart == chart.name
        and isinstance(value, str | int | float)
        and not markers.is_unknown(value)
        and value == value_at(values.data, *violation.path)
        and not violation.conditional
        and not any(layer.holder.guesses(value) for layer in values.layers)
    )
