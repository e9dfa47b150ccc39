"""One problem of one object, as a finding."""

from ci_bot.apiserver.causes import Cause, When
from ci_bot.checks.applying import rules, schema_words, server_words, variable_words
from ci_bot.checks.applying.blame import Blame
from ci_bot.checks.applying.judge import Problem
from ci_bot.checks.applying.kinds import Kinds
from ci_bot.checks.applying.schema_words import Words
from ci_bot.checks.applying.subjects import Subject
from ci_bot.checks.applying.values import Field
from ci_bot.flux import markers
from ci_bot.flux.secrets import without_hash
from ci_bot.model.findings import Finding, Severity
from ci_bot.model.objects import map_at, value_at
from ci_bot.render.manifest import Manifest
from ci_bot.schemas.catalog import flux_crds, shipped_version
from ci_bot.schemas.violations import Fault, Violation
from ci_bot.trace.differences import by_names
from ci_bot.trace.locate import locate

# Helm lets these pass as long as it applies a release on the client's side.
_HELM_TOLERATES = (Fault.UNKNOWN_FIELD, Fault.DUPLICATE, Fault.NULL)


def fault_in(manifest: Manifest, problem: Problem) -> str:
    """The same for the same fault on both sides, whatever the object's name. Holds no secret."""
    about, field = problem.about, Field(manifest, problem.path)
    kind = about.fault.name if isinstance(about, Violation) else about.reason
    value = "" if kind == Fault.UNKNOWN_FIELD.name else field.shown
    refused = bool(problem.consequence) or not isinstance(about, Violation) or about.refused
    path = ".".join(by_names(manifest.masked, problem.path))
    return f"{path} {kind} {value} {refused}"


def finding(kinds: Kinds, subject: Subject, problem: Problem) -> Finding | None:
    blame, about = Blame(kinds.view, subject, problem), problem.about
    if isinstance(about, Cause):
        words = server_words.refused(blame, about)
    else:
        words = schema_words.violated(blame, about)
    if words is None:
        return None
    words = _in_context(kinds, blame, variable_words.caused_by_variables(blame, words))
    manifest = subject.manifest
    crd = kinds.definition(*manifest.id.group_kind) if subject.redefined else None
    return words.rule.at(
        blame.location,
        words.message,
        words.hint,
        object=manifest.label,
        subject=markers.mask_all(
            f"{without_hash(manifest.label)} {fault_in(manifest, problem)}", manifest.hidden
        ),
        related=(*blame.related, locate(crd, "spec") if isinstance(crd, Manifest) else None),
        fix=words.fix,
    )


def _in_context(kinds: Kinds, blame: Blame, words: Words) -> Words:
    subject, problem, about = blame.subject, blame.problem, blame.problem.about
    if isinstance(about, Violation) and (product := _may_be_newer(kinds, subject, about)):
        return Words(
            rules.SCHEMA_NOT_CHECKED,
            f"{blame.field.name} was not checked: the cluster's {product} may allow it.",
            "Check its spelling, or name a folder with its CRDs under `crd_folders`."
            if product == "Flux"
            else "Check its spelling.",
        )
    if words.rule.severity is not Severity.ERROR:
        return words
    if problem.when is When.CREATE:
        message = f"{words.message} The object that exists is excused, but could not be made again."
        return words._replace(rule=rules.FAILS_WHEN_RECREATED, message=message)
    if isinstance(about, Violation) and about.fault in _HELM_TOLERATES and _is_lenient(blame):
        message = (
            f"{words.message} Helm refuses this if it applies the release on the server's side."
        )
        return words._replace(rule=rules.HELM_MAY_REFUSE, message=message)
    invalid = about.triggers_force if isinstance(about, Cause) else not about.unreadable
    if invalid and problem.when is When.ALWAYS and subject.before and subject.is_forced:
        warning = "With `force`, Flux deletes the object that exists, and cannot replace it."
        return words._replace(message=f"{words.message} {warning}")
    if subject.before is subject.manifest and subject.affected:
        return words._replace(message=f"{words.message} This change alters the kind's schema.")
    return words


def _may_be_newer(kinds: Kinds, subject: Subject, violation: Violation) -> str:
    """The product, if the cluster may have more of it than our schemas know."""
    group, kind = subject.manifest.id.group_kind
    could_be_added = violation.fault is Fault.UNKNOWN_FIELD or "one of" in violation.expected
    if not could_be_added or violation.meant_field or violation.meant_value:
        return ""
    if kinds.definition(group, kind):
        return ""
    product = "Flux" if kind in flux_crds(group) else "Kubernetes"
    if group == "notification.toolkit.fluxcd.io" and violation.path[-1] == "kind":
        return product  # other controllers have their kinds patched into these CRDs
    running = kinds.versions.flux if product == "Flux" else kinds.versions.kubernetes
    return product if running and running > shipped_version(product.lower()) else ""


def _is_lenient(blame: Blame) -> bool:
    """A release that exists may be from before Flux applied on the server's side."""
    release, base = blame.subject.manifest.release, blame.view.previous
    if not release:
        return False
    if base and base.owners(release.id):
        return map_at(release.data, "spec", "upgrade").get("serverSideApply") != "enabled"
    return value_at(release.data, "spec", "install", "serverSideApply") is False
