"""A `sourceRef` or `chartRef` that the change breaks."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import is_a_typo_of
from ci_bot.core.objects import ANY, ObjectId, list_at, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code
from ci_bot.flux.installation import HELM, KUSTOMIZE, controller_of
from ci_bot.flux.kinds import GENERATOR
from ci_bot.flux.sources import GROUP, REF_FIELDS
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Link,
    Manifest,
    Rule,
    Trait,
    check,
    error,
    locate,
    named,
)
from ci_bot.rules.references.near import advice, meant_by
from ci_bot.rules.references.objects import BROKEN_REFERENCE
from ci_bot.rules.references.targets import (
    MissingTarget,
    concerned,
    held_before,
    judge,
    leaving,
    starved_of,
)

SOURCE_MISSING = error(
    "source-missing",
    summary="A source or an artifact that is in use will not exist",
    example="a `sourceRef` or `chartRef` is misspelt, or its source is deleted",
    remedy="correct the name or the namespace",
)
CROSS_NAMESPACE_REF = error(
    "cross-namespace-ref",
    summary="The cluster's Flux blocks a source in another namespace",
    example="a controller runs with `--no-cross-namespace-refs`",
    remedy="define the source in its user's namespace",
    traits=Trait.OF_FLAGS,
)
FEATURE_GATE_OFF = error(
    "feature-gate-off",
    summary="A source needs a feature gate that the cluster's Flux does not have on",
    example="a `sourceRef` names an ExternalArtifact on a cluster without source-watcher",
    remedy="install source-watcher, or switch the gate on",
    traits=Trait.OF_FLAGS | Trait.CURABLE,
)

_SOURCES = [(GROUP, kind) for kind in REF_FIELDS]
_ARTIFACT = (GROUP, "ExternalArtifact")


@check.cluster
def broken_source_refs(change: Change) -> Iterator[Draft]:
    removed = leaving(change, _SOURCES, Action.REMOVED)
    for link, is_new in concerned(change, "source", removed).items():
        if link.target.group_kind not in _SOURCES or _is_mapped(change.head, link.target):
            continue
        if not (verdict := judge(change, link, is_new, _SOURCES)):
            continue
        # Sources are often made outside git, so being absent from it is not enough.
        if verdict.certain and (verdict.location or _is_misspelt(change, link, verdict)):
            yield _missing(SOURCE_MISSING, link, verdict)
        elif is_new and not verdict.relied_on and _is_a_slip(change, link):
            doubt = replace(verdict, cause="is not among what could be rendered")
            yield _missing(BROKEN_REFERENCE, link, doubt)


@check.each("Kustomization", "HelmRelease", "GitRepository", "OCIRepository", "HelmRepository")
def without_a_source(manifest: Manifest, cluster: Inventory) -> Iterator[Draft]:
    """Flux's CRDs ask neither for a `spec` nor that a name has letters."""
    if not controller_of(manifest.id):
        return
    if manifest.data.keys() <= {"apiVersion", "kind", "metadata"}:
        message = f"{named(manifest)} has no `spec`, so it names no source, and fails."
        yield SOURCE_MISSING.at(manifest.at("kind"), message, "Give it one, or remove it.")
    for path in (("sourceRef",), ("chartRef",), ("chart", "spec", "sourceRef")):
        if value_at(manifest.data, "spec", *path, "name") == "":
            message = f"The name of the source of {named(manifest)} is empty."
            yield SOURCE_MISSING.at(manifest.at("spec", *path, "name"), message, "Name one.")


@check.cluster
def missing_artifacts(change: Change) -> Iterator[Draft]:
    """An ExternalArtifact is not in git: an ArtifactGenerator makes it."""
    head = change.head
    generators = [each for each in change.objects if each.id.group_kind == GENERATOR]
    dropped: dict[ObjectId, Location | None] = {}
    for each in generators:
        if each.before and each.action is not Action.ORPHANED:
            kept = _outputs(each.after) if each.after else []
            for index, artifact in enumerate(_outputs(each.before)):
                if artifact not in kept:
                    dropped[artifact] = locate(each.before, "spec", "artifacts", index, "name")
    for link, is_new in concerned(change, "source", dropped).items():
        if (target := link.target).group_kind != _ARTIFACT or _is_mapped(head, target):
            continue
        made = [Link(e, (), name) for e in head.of_kind(*GENERATOR) for name in _outputs(e)]
        is_patterned = any(
            "{" in e.target.qualified_name or is_unknown(e.target.name) for e in made
        )
        if is_patterned or any(each.target == target for each in made):
            continue
        meant = meant_by(target, made, loosely=True)
        hint = advice(target, meant) if meant else ""
        any_generator = ObjectId(*GENERATOR, ANY, ANY, target.destination)
        if target in dropped:
            hint = hint or "Remove the reference too, or keep the artifact."
            cause = "no ArtifactGenerator makes after this change"
            verdict = MissingTarget(True, True, cause, hint, dropped[target])
            yield _missing(SOURCE_MISSING, link, verdict)
        elif hint and not head.doubt(any_generator, apart_from=set(starved_of(head, target))):
            verdict = MissingTarget(True, is_new, "no ArtifactGenerator makes", hint)
            yield _missing(SOURCE_MISSING, link, verdict)


@check.each("Kustomization", "HelmRelease", "HelmChart", "ArtifactGenerator")
def blocked_source_refs(user: Manifest, cluster: Inventory) -> Iterator[Draft]:
    flux, name = cluster.cluster.flux, controller_of(user.id)
    if user.id.destination or name not in flux.controllers:
        return
    for link in cluster.relations.links(user, "source"):
        target, key = link.target, f"{user.label} {link.target}"
        is_gated = target.group_kind == _ARTIFACT and name in (KUSTOMIZE, HELM)
        if flux[name].has("no-cross-namespace-refs") and user.id.namespace not in (
            "",
            target.namespace,
        ):
            yield CROSS_NAMESPACE_REF.at(
                user.at(*link.field[:-1], "namespace"),
                f"{named(user)} takes its files from another namespace, {code(target.namespace)}, "
                "and this cluster's Flux blocks that (`--no-cross-namespace-refs`).",
                f"Define the source in the {user.id.kind}'s own namespace, and remove `namespace`.",
                key=key,
            )
        elif is_gated and flux.is_whole and not flux[name].gates.get("ExternalArtifact"):
            draft = FEATURE_GATE_OFF.at(
                user.at(*link.field[:-1], "kind"),
                f"{named(user)} takes its files from an ExternalArtifact, which {name} refuses "
                "without the feature gate `ExternalArtifact`.",
                "Install source-watcher, or pass `--feature-gates=ExternalArtifact=true`.",
                key=key,
            )
            # From 2.10 its documentation has it on by default, and a user's report has not.
            is_unsettled = flux.minor >= 10 and "ExternalArtifact" not in flux[name].gates
            yield draft.as_hold() if is_unsettled else draft


def _missing(rule: Rule, link: Link, verdict: MissingTarget) -> Draft:
    wanted = named(link.target)
    draft = rule.at(
        link.manifest.at(*link.field),
        f"{named(link.manifest)} takes its files from {wanted}, which {verdict.cause}.",
        verdict.advice,
        key=f"{link.manifest.label} {link.target}",
        related={"what used to define it": verdict.location},
    )
    return draft.new_if(verdict.new).about(link.manifest.owner)


def _is_misspelt(change: Change, link: Link, verdict: MissingTarget) -> bool:
    """Whatever makes a root outside git may make more sources, with names much like its own."""
    cluster = change.head.cluster
    is_outside_git = cluster.root.inferred and not cluster.own_source.spec
    may_be_made_too = is_outside_git and link.target.kind == cluster.own_source.id.kind
    return bool(verdict.advice) and not may_be_made_too


def _is_mapped(view: Inventory, source: ObjectId) -> bool:
    return any(
        (e.kind, e.name) == (source.kind, source.name) for e in view.cluster.settings.sources
    )


def _is_a_slip(change: Change, link: Link) -> bool:
    view, target = change.head, link.target
    known = (view.cluster.own_source.id, *(each.id for each in view.of_kind(*target.group_kind)))
    beside = (each for each in known if each._replace(name=target.name) == target)
    return any(is_a_typo_of(e.name, target.name) for e in beside) or held_before(change, link)


def _outputs(generator: Manifest) -> list[ObjectId]:
    return [
        generator.id.beside(*_ARTIFACT, text_at(each, "name"), text_at(each, "namespace"))
        for each in list_at(generator.data, "spec", "artifacts")
    ]
