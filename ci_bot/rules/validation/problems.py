"""Makes a finding of one problem, as grave as it is for whoever applies the object."""

from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.findings import Severity
from ci_bot.core.objects import by_names, map_at, value_at
from ci_bot.flux.helm.release import installs_on_server
from ci_bot.flux.installation import NOTIFICATION, controller_of
from ci_bot.flux.metadata import has_switch
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import (
    NEWEST,
    Blame,
    Cause,
    Draft,
    FieldValue,
    Flaw,
    Kinds,
    Manifest,
    Problem,
    Subject,
    Violation,
    When,
    locate,
    shipped_version,
)
from ci_bot.rules.validation import server as server_words
from ci_bot.rules.validation import variables
from ci_bot.rules.validation.schema import (
    FAILS_WHEN_RECREATED,
    HELM_MAY_REFUSE,
    NAMESPACE_NOT_SPECIFIED,
    SCHEMA_NOT_CHECKED,
    Words,
    violated,
)

# Helm lets these pass as long as it applies a release on the client's side.
_HELM_TOLERATES = (Flaw.UNKNOWN_FIELD, Flaw.DUPLICATE, Flaw.NULL)


def fault_in(manifest: Manifest, problem: Problem) -> str:
    """The same for the same fault on both sides, whatever the object's name. Holds no secret."""
    about, field = problem.about, FieldValue(manifest, problem.path)
    kind = about.fault.name if isinstance(about, Violation) else about.reason
    value = "" if kind == Flaw.UNKNOWN_FIELD.name else field.shown
    refused = bool(problem.consequence) or not isinstance(about, Violation) or about.refused
    path = ".".join(by_names(manifest.masked, problem.path))
    return f"{path} {kind} {value} {refused}"


def fails_without(problem: Problem) -> bool:
    about = problem.about
    return bool(problem.consequence) or (isinstance(about, Violation) and about.meant_is_required)


def finding(kinds: Kinds, subject: Subject, problem: Problem) -> Draft | None:
    blame, about = Blame(kinds.view, subject, problem), problem.about
    if isinstance(about, Cause):
        words = server_words.refused(blame, about)
    else:
        words = violated(blame, about)
    if words is None or _is_merged_into_another(subject, problem):
        return None
    words = _in_context(kinds, blame, variables.caused_by_variables(blame, words))
    manifest = subject.manifest
    crd = kinds.definition(manifest.id) if subject.redefined else None
    fact = kinds.snapshot_at(manifest.id) if problem.path[:1] != ("metadata",) else None
    draft = words.rule.at(
        words.place or blame.location,
        words.message,
        words.hint,
        object=manifest,
        key=markers.mask_all(
            f"{without_hash(manifest.label)} {fault_in(manifest, problem)}", manifest.hidden
        ),
        related=blame.related
        | {"the CRD": locate(crd, "spec") if isinstance(crd, Manifest) else fact},
        fix=words.fix,
    )
    if fact and draft.rule.severity is Severity.ERROR and could_be_added(about):
        draft = draft.as_hold()
    if could_be_added(about):
        draft = unless_newer(kinds, manifest, draft)
    root = kinds.view.root
    if (
        words.rule is NAMESPACE_NOT_SPECIFIED
        and manifest.owner is root
        and kinds.view.cluster.root.is_guess
    ):
        said = f"{draft.message} The root, which git does not show, may set one."
        draft = replace(draft, message=said).as_hold()
    cause = "The chart's new version causes this." if blame.bump else ""
    return replace(draft, detail=words.detail or cause, fix_keeps_strings=words.fix_keeps_strings)


def _in_context(kinds: Kinds, blame: Blame, words: Words) -> Words:
    subject, problem, about = blame.subject, blame.problem, blame.problem.about
    newer = kinds.newer_than_ours(subject.manifest.id) if could_be_added(about) else None
    # Other controllers have their kinds patched into these CRDs.
    is_patched = controller_of(subject.manifest.id) == NOTIFICATION and problem.path[-1:] == (
        "kind",
    )
    if is_patched and could_be_added(about) and not kinds.definition(subject.manifest.id):
        newer = "Flux", True
    if newer and newer[1]:
        message = f"{blame.field.name} was not checked: the cluster's {newer[0]} may allow it."
        return Words(SCHEMA_NOT_CHECKED, message, "Check its spelling.")
    if words.rule.severity is not Severity.ERROR:
        return words
    if subject.is_idle:
        message = f"{words.message} Helm does not run this hook now, but will fail when it does."
        return words._replace(rule=FAILS_WHEN_RECREATED, message=message)
    if problem.when is When.CREATE:
        message = f"{words.message} The object that exists is excused, but could not be made again."
        return words._replace(rule=FAILS_WHEN_RECREATED, message=message)
    is_tolerable = isinstance(about, Violation) and about.fault in _HELM_TOLERATES
    if is_tolerable and not fails_without(problem) and is_lenient(blame):
        message = (
            f"{words.message} Helm refuses this if it applies the release on the server's side."
        )
        return words._replace(rule=HELM_MAY_REFUSE, message=message)
    invalid = about.triggers_force if isinstance(about, Cause) else not about.unreadable
    if invalid and problem.when is When.ALWAYS and subject.before and subject.is_forced:
        warning = "With `force`, Flux deletes the object that exists, and cannot replace it."
        return words._replace(message=f"{words.message} {warning}")
    if subject.before is subject.manifest and subject.affected:
        return words._replace(message=f"{words.message} This change alters the kind's schema.")
    return words


def could_be_added(about: Violation | Cause) -> bool:
    """Whether a newer schema may well allow it: it is unknown, and no slip of something known."""
    if not isinstance(about, Violation) or about.meant_field or about.meant_value:
        return False
    if about.path[:1] == ("metadata",):
        return False
    return about.fault is Flaw.UNKNOWN_FIELD or "one of" in about.expected


def unless_newer(kinds: Kinds, manifest: Manifest, draft: Draft) -> Draft:
    """For what is unknown to us, and no slip of something known."""
    newer = kinds.newer_than_ours(manifest.id)
    if not newer or draft.rule.severity is not Severity.ERROR:
        return draft
    product = newer[0]
    known = "{}.{}".format(*((2, NEWEST) if product == "Flux" else shipped_version("kubernetes")))
    return replace(
        draft,
        message=f"{draft.message} That is so up to {product} {known}, the newest that ci-bot "
        "knows, and the cluster's may be newer.",
        hint=f"{draft.hint} If it is not, set `{product.lower()}_version` in `.ci-bot.yaml`.",
    ).as_hold()


def _is_merged_into_another(subject: Subject, problem: Problem) -> bool:
    """With `ssa: merge`, git may hold only a part of an object that the platform has made."""
    about, before = problem.about, subject.before
    is_lacking = (
        about.fault is Flaw.REQUIRED if isinstance(about, Violation) else about.reason == "Required"
    )
    was_given = before is not None and value_at(before.data, *problem.path)
    return is_lacking and has_switch(subject.manifest.data, "ssa", "merge") and not was_given


def is_lenient(blame: Blame) -> bool:
    """A release that exists may be from before Flux applied on the server's side."""
    release, base = blame.subject.manifest.release, blame.view.previous
    if not release:
        return False
    if base and any(each.sends_to == release.sends_to for each in base.copies(release.id)):
        return map_at(release.data, "spec", "upgrade").get("serverSideApply") != "enabled"
    return not installs_on_server(release.data, blame.view.cluster.flux)
