"""The CEL of `healthCheckExprs` and `readyExpr`: what does not compile, and what never runs."""

from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, dotted, list_at, map_at, text_at, value_at
from ci_bot.core.text import code
from ci_bot.core.tools import cel
from ci_bot.core.tools.cel_evaluator import TOO_COSTLY
from ci_bot.flux.helm.release import ACTIONS
from ci_bot.flux.installation import HELM
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.metadata import health_checks
from ci_bot.rules.api import Draft, FleetChange, Inventory, Manifest, check, error, named, warning
from ci_bot.rules.ordering.needs import is_applier

INVALID_EXPRESSION = error(
    "invalid-expression",
    summary="Flux refuses a `healthCheckExprs` or `readyExpr` entry",
    example="a bracket is missing; `=` for `==`; two entries for one kind",
    remedy="correct it; a `readyExpr` reads `dep` and `self`, and gives a bool",
)
EXPRESSION_NEVER_EVALUATED = warning(
    "expression-never-evaluated",
    summary="Nothing evaluates an entry of `healthCheckExprs`",
    example="its Kustomization has neither `wait: true` nor `healthChecks`",
    remedy="set `wait: true`, or name the object in `healthChecks`",
)

_STALLS = "Flux marks it as stalled, and applies nothing more of it."


class _Expression(NamedTuple):
    field: FieldPath
    job: cel.Job


@check.fleet
def invalid_expressions(fleet: FleetChange) -> Iterator[Draft]:
    """For the whole fleet at once, since the compiler is a process of its own."""
    found = []
    for change in fleet.clusters:
        for manifest in (each for each, _ in change.applied if is_applier(each.id)):
            before = change.predecessor(manifest)
            old = [each.job for each in _expressions(before)] if before else []
            for each in _expressions(manifest):
                if each.job not in old or change.everything:
                    found.append((change.name, manifest, each, each.job not in old))
    jobs = list(dict.fromkeys(each.job for _, _, each, _ in found))
    answers = dict(zip(jobs, cel.evaluate(jobs), strict=True))
    for cluster, manifest, (field, job), is_new in found:
        if answers[job] in (True, TOO_COSTLY):
            continue
        # The compiler quotes the expression.
        has_secret = text_at(manifest.masked, *field) != job[0]
        reason = "" if has_secret else f": {code(answers[job])}"
        hint = "Correct the expression."
        if field[-1] == "readyExpr":
            hint = "Write a comparison, such as with `==`, of fields of `dep` and `self`."
        draft = INVALID_EXPRESSION.at(
            manifest.at(*field),
            f"{code(dotted(field))} of {named(manifest)} does not compile{reason}. {_STALLS}",
            hint,
            key=f"{manifest.label} {dotted(field)}",
        )
        yield draft.new_if(is_new).on(cluster)


@check.each("Kustomization", "HelmRelease")
def unusable_entries(manifest: Manifest, cluster: Inventory) -> Iterator[Draft]:
    kinds, entries = _kinds(manifest), ("spec", "healthCheckExprs")
    for index, kind in enumerate(kinds):
        if kind in kinds[:index] and not is_unknown(str(kind)):
            yield INVALID_EXPRESSION.at(
                manifest.at(*entries, index, "kind"),
                f"{named(manifest)} has two `healthCheckExprs` for {_shown(manifest, index)}, "
                f"and the version does not tell them apart. {_STALLS}",
                "Join them into one entry.",
            )
        # The schema asks only that `current` is there.
        if value_at(manifest.data, *entries, index, "current") == "":
            yield INVALID_EXPRESSION.at(
                manifest.at(*entries, index, "current"),
                f"`current` is empty for {_shown(manifest, index)} in {named(manifest)}. {_STALLS}",
                "Write when the object is ready, or remove the entry.",
            )
    if idle := _idle(cluster, manifest):
        index, reason, hint = idle
        yield EXPRESSION_NEVER_EVALUATED.at(
            manifest.at(*entries, index),
            f"{named(manifest)} never evaluates its `healthCheckExprs` for "
            f"{_shown(manifest, index)}: {reason}.",
            hint,
            key=manifest.label,
        )


def _idle(view: Inventory, manifest: Manifest) -> tuple[int, str, str] | None:
    """The first entry that is never evaluated, why not, and the remedy."""
    kinds, spec = _kinds(manifest), map_at(manifest.data, "spec")
    if not kinds or is_unknown(str(kinds)) or is_unknown(spec.get("wait")):
        return None
    if manifest.id.group_kind == HELM_RELEASE:
        if all(value_at(spec, action, "disableWait") is True for action in ACTIONS):
            return 0, "`disableWait` is set", "Remove `disableWait`, or the expressions."
        is_helm_3 = view.cluster.flux[HELM].gates.get("UseHelm3Defaults")
        if (text_at(spec, "waitStrategy", "name") or (is_helm_3 and "legacy")) == "legacy":
            return 0, "it waits in the `legacy` way", "Set `waitStrategy: {name: poller}`."
        return None
    if spec.get("wait") is True:
        rendering = view.rendered(manifest.id.key)
        if not rendering or not rendering.ok:
            return None
        checked = {each.group_kind for each in rendering.manifests}
        reason = "`wait` covers only what it applies itself, which has no such group and kind"
        hint = "Correct `apiVersion` and `kind`, or name the object in `healthChecks` instead."
    else:
        checked = {target.group_kind for _, target in health_checks(spec, "")}
        reason = "`wait` is off, and `healthChecks` names no object of that group and kind"
        hint = "Set `wait: true`, or name the object in `healthChecks`."
    used = checked | {(group, "") for group, _ in checked}
    idle = [index for index, kind in enumerate(kinds) if kind not in used]
    # A list that many Kustomizations share has entries to spare. A wrong group is a slip.
    slips = [n for n in idle if kinds[n][1] in {kind for _, kind in checked}]
    if is_unknown(str(checked)) or not (slips or len(idle) == len(kinds)):
        return None
    if not slips and "healthCheckExprs" in str(manifest.owner.spec.get("patches")):
        return None
    return (slips or idle)[0], reason, hint


def _expressions(manifest: Manifest) -> Iterator[_Expression]:
    for section, keys in (
        ("healthCheckExprs", ("current", "inProgress", "failed")),
        ("dependsOn", ("readyExpr",)),
    ):
        for index, entry in enumerate(list_at(manifest.data, "spec", section)):
            for key in keys:
                if (text := text_at(entry, key)) and not is_unknown(text):
                    job: cel.Job = (text, "readyExpr" if key == "readyExpr" else "healthCheckExprs")
                    yield _Expression(("spec", section, index, key), job)


def _kinds(manifest: Manifest) -> list[tuple[str, str]]:
    """An entry without a kind is for its whole group."""
    return [
        (text_at(each, "apiVersion").rpartition("/")[0], text_at(each, "kind"))
        for each in list_at(manifest.data, "spec", "healthCheckExprs")
    ]


def _shown(manifest: Manifest, index: int) -> str:
    entry = map_at(manifest.masked, "spec", "healthCheckExprs", index)
    return code(text_at(entry, "kind") or text_at(entry, "apiVersion"))
