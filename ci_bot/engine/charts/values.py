"""A HelmRelease's values, where each came from, and what a failure proves without some."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core import markers
from ci_bot.core.config.settings import ClusterSettings
from ci_bot.core.markers import holds_ciphertext, is_ciphertext
from ci_bot.core.objects import FieldPath, Json, ObjectId, list_at, map_at, text_at, value_at, walk
from ci_bot.core.text import code, listing
from ci_bot.engine.artifacts.fetching import SUPPLY_IT
from ci_bot.engine.objects.faults import NotChecked, OutputFailed, TemplateFailed, ValuesFailed
from ci_bot.engine.objects.manifest import (
    AbsentValues,
    Fault,
    Manifest,
    Values,
    ValuesLayer,
    named,
    spaced,
)
from ci_bot.engine.substitution.sources import VariableSources
from ci_bot.engine.substitution.variables import Gone, NotInSnapshot
from ci_bot.flux.helm.chart import Chart
from ci_bot.flux.helm.release import BadValues, ValuesEntry, compose, path_of
from ci_bot.flux.helm.template import HelmFailure, ValuesViolation
from ci_bot.flux.secrets import as_value, secret_values
from ci_bot.flux.substitution import Resolved
from ci_bot.kube.schemas.catalog import parse_version


def value_sources(release: Manifest) -> list[ObjectId]:
    return [
        release.id.beside("", text_at(entry, "kind"), text_at(entry, "name"))
        for entry in list_at(release.data, "spec", "valuesFrom")
    ]


def gather_values(holders: VariableSources, release: Manifest) -> Values:
    values, entries = Values(secrets=set(release.secrets)), {}
    for index, wanted in enumerate(value_sources(release)):
        is_valid = wanted.kind in ("ConfigMap", "Secret") and wanted.name  # or the schema says so
        if is_valid and (entry := _entry(holders, release, index, wanted, values)):
            entries[index] = entry
    inline = map_at(release.data, "spec", "values")
    values.layers.append(ValuesLayer(inline, release, ("spec", "values")))
    values.layers.sort(key=lambda layer: bool(layer.target))
    try:
        values.data = _with_markers(compose(list(entries.values()), inline))
    except BadValues as error:
        index = list(entries)[error.entry]
        values.faults.append(_bad_values(release, index, error.problem))
    guesses = (
        use.name
        for layer in values.layers
        for use in layer.holder.uses
        if use.resolved is Resolved.ASSUMED_DEFAULT
    )
    values.unknown_names = list(
        dict.fromkeys([*markers.unknown_names(repr(values.data)), *guesses])
    )
    return values


def _entry(
    holders: VariableSources, release: Manifest, index: int, wanted: ObjectId, values: Values
) -> ValuesEntry | None:
    at = ("spec", "valuesFrom", index)
    written = map_at(release.data, *at)
    key, target = text_at(written, "valuesKey") or "values.yaml", text_at(written, "targetPath")
    optional = written.get("optional") is True
    found = holders.look_up(wanted)
    if isinstance(found, Gone):
        if not optional:
            values.faults.append(_gone(release, (*at, "name"), wanted, found))
        return None
    if isinstance(found, NotInSnapshot):
        if optional:
            values.snapshot_facts.append(found.at)
            return None
        found = None
    if found and found.snapshot_at:
        values.snapshot_facts.append(found.snapshot_at)
    held = _held(found, key) if found else None
    if found and held is None and not holders.may_be_produced(wanted):
        if not optional:
            message = f"{named(wanted)} has no key {code(key)}, which `valuesFrom` asks for."
            hint = "Correct `valuesKey`, add the key, or set `optional: true`."
            values.faults.append(ValuesFailed(release, (*at, "valuesKey"), message, hint, found))
        return None
    place, text = held or ("", None)
    if not found or text is None:
        if target and (found or not optional):
            return ValuesEntry(f'"{markers.unknown(_as_name(wanted.name, key))}"', target)
        values.absent.append(
            AbsentValues(index, wanted, optional and not held, encrypted=bool(held))
        )
        return None
    entry = ValuesEntry(text, target, literal=written.get("literal") is True)
    try:
        data = compose([entry], {})
    except BadValues as error:
        unknown = markers.unknown_names(text)
        fault = _bad_values(release, index, error.problem, found)
        values.faults.append(
            NotChecked("value", fault.message, SUPPLY_IT, at) if unknown else fault
        )
        return None
    values.layers.append(ValuesLayer(data, found, (place, key), path_of(target) if target else ()))
    values.secrets |= found.secrets | (set(_leaves(data)) if wanted.kind == "Secret" else set())
    return entry


def _held(holder: Manifest, key: str) -> tuple[str, str | None] | None:
    """The field that has the key, and its text if that can be known."""
    if holder.id.kind == "Secret":
        place, text = secret_values(holder.data).get(key, ("", None))
        # A file with one unknown variable in it is still mostly known.
        written = text_at(holder.data, "stringData", key)
        return (place, text or (written if "⟦" in written else text)) if place else None
    if key not in map_at(holder.data, "data"):
        return None
    text = as_value(value_at(holder.data, "data", key))
    return "data", None if holds_ciphertext(text) else text


def _gone(release: Manifest, at: FieldPath, wanted: ObjectId, gone: Gone) -> ValuesFailed:
    if gone.hashed:
        message = (
            f"`valuesFrom` names {named(wanted)}, but the generator calls it "
            f"{code(gone.hashed.id.name)}, and kustomize does not know this reference."
        )
        hint = (
            "Set `options: {disableNameSuffixHash: true}` on the generator, or add a "
            "`nameReference` for `spec/valuesFrom/name` under `configurations`."
        )
    else:
        message = f"`valuesFrom` names {named(wanted)}, which this change deletes."
        hint = "Keep it, remove the entry, or set `optional: true`."
    return ValuesFailed(release, at, message, hint, gone.hashed or gone.deleted)


def _bad_values(
    release: Manifest, index: int, problem: str, holder: Manifest | None = None
) -> ValuesFailed:
    at = ("spec", "valuesFrom", index)
    key = text_at(release.data, *at, "valuesKey") or "values.yaml"
    message = f"The key {code(key)} of {named(value_sources(release)[index])} {problem}."
    return ValuesFailed(release, at, message, "Correct its content.", holder, key)


def _as_name(*words: str) -> str:
    return "".join(c if c.isalnum() else "_" for c in "_".join(words))


def _leaves(values: Json) -> Iterator[str]:
    texts = (as_value(each) for _, each in walk(values) if not isinstance(each, bool))
    return (each for each in texts if each and not markers.is_unknown(each))


def _with_markers(value: Any, key: str = "") -> Any:
    """Ciphertext changes with each encryption, and must never be used as a value."""
    if isinstance(value, dict):
        return {name: _with_markers(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_markers(each, key) for each in value]
    encrypted = is_ciphertext(value)
    return markers.unknown(_as_name("encrypted", key)) if encrypted else value


def doubted(fault: Fault, values: Values, chart: Chart, settings: ClusterSettings) -> Fault:
    """The fault, or what keeps us from being sure of it."""
    if isinstance(fault, TemplateFailed):
        failure = fault.failure
        if doubt := _about_the_cluster(failure, chart, settings):
            return doubt
        certain = tuple(each for each in failure.violations if _is_certain(each, values, chart))
        if certain and not values.is_certain:
            return TemplateFailed(HelmFailure(failure.problem, violations=certain))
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
    names = listing(spaced(each.source) for each in values.absent)
    message = f"{what} fails without the values in {names}, which git does not show{said}."
    return NotChecked("value", message, at=("spec", "valuesFrom", values.absent[0].position))


def _about_the_cluster(
    failure: HelmFailure, chart: Chart, settings: ClusterSettings
) -> Fault | None:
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


def _is_certain(violation: ValuesViolation, values: Values, chart: Chart) -> bool:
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
