"""A `sourceRef` or `chartRef` that the change breaks."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import is_a_typo_of
from ci_bot.core.objects import ObjectId, list_at, text_at
from ci_bot.core.report import Action
from ci_bot.core.text import code
from ci_bot.flux.installation import HELM, KUSTOMIZE, Installation, controller_of
from ci_bot.flux.sources import GROUP, REF_FIELDS
from ci_bot.rules.api import Change, Draft, Rule, check, error
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import (
    GENERATOR,
    HELM_RELEASE,
    KUSTOMIZATION,
    Inventory,
    Manifest,
    named,
)
from ci_bot.rules.references.objects import BROKEN_REFERENCE
from ci_bot.rules.references.table import SOURCE_REFS, TAKING_FILES, Link
from ci_bot.rules.references.targets import (
    MissingTarget,
    advice_for,
    deleted,
    judge,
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
)
FEATURE_GATE_OFF = error(
    "feature-gate-off",
    summary="A source needs a feature gate that the cluster's Flux does not have on",
    example="a `sourceRef` names an ExternalArtifact on a cluster without source-watcher",
    remedy="install source-watcher, or switch the gate on",
)

_SOURCES = [(GROUP, kind) for kind in REF_FIELDS]
_ARTIFACT = (GROUP, "ExternalArtifact")


@check.cluster
def broken_source_refs(change: Change) -> Iterator[Draft]:
    removed = deleted(change, _SOURCES)
    for kind in TAKING_FILES:
        for link in SOURCE_REFS.concerned(change, kind, removed):
            if link.target.group_kind not in _SOURCES or _is_mapped(change.head, link.target):
                continue
            verdict = judge(change, link, SOURCE_REFS, other_kinds=_SOURCES)
            # Sources are often made outside git, so being absent from it is not enough.
            if (
                verdict
                and verdict.certain
                and (verdict.location or _is_misspelt(change, link, verdict))
            ):
                yield _missing(SOURCE_MISSING, link, verdict)
            elif verdict and link.new and not verdict.relied_on and _is_a_slip(change.head, link):
                doubt = replace(verdict, cause="is not among what could be rendered")
                yield _missing(BROKEN_REFERENCE, link, doubt)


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
    for kind in (KUSTOMIZATION, HELM_RELEASE):
        for link in SOURCE_REFS.concerned(change, kind, dropped):
            if (target := link.target).group_kind != _ARTIFACT:
                continue
            made = {name for each in head.of_kind(*GENERATOR) for name in _outputs(each)}
            is_patterned = any("{" in each.name or is_unknown(each.name) for each in made)
            if target in made or is_patterned or _is_mapped(head, target):
                continue
            advice = advice_for(target, {e: code(f"{e.kind} {e.qualified_name}") for e in made})
            if target in dropped:
                advice = advice or "Remove the reference too, or keep the artifact."
                cause = "no ArtifactGenerator makes after this change"
                verdict = MissingTarget(True, True, cause, advice, dropped[target])
                yield _missing(SOURCE_MISSING, link, verdict)
            elif advice and head.sees_all(GENERATOR[1], apart_from=starved_of(head, target)):
                verdict = MissingTarget(True, link.new, "no ArtifactGenerator makes", advice)
                yield _missing(SOURCE_MISSING, link, verdict)


@check.cluster
def blocked_source_refs(change: Change) -> Iterator[Draft]:
    flux, was = change.head.cluster.flux, (change.base or change.head).cluster.flux
    # A new flag breaks references that the change does not touch.
    scope = change if flux == was and change.base else replace(change, everything=True)
    for kind in TAKING_FILES if flux.controllers else ():
        for link in SOURCE_REFS.concerned(scope, kind, ()):
            if draft := _blocked(flux, link):
                is_new = link.new or not change.base or not _blocked(was, link)
                yield draft.new_if(is_new).about(link.manifest.owner)


def _blocked(flux: Installation, link: Link) -> Draft | None:
    manifest, target, name = link.manifest, link.target, controller_of(link.manifest.id)
    if manifest.id.destination or name not in flux.controllers:
        return None
    key, kind = f"{manifest.label} {target}", manifest.id.kind
    if flux[name].has("no-cross-namespace-refs") and manifest.id.namespace not in (
        "",
        target.namespace,
    ):
        return CROSS_NAMESPACE_REF.at(
            manifest.at(*link.field[:-1], "namespace"),
            f"{named(manifest)} takes its files from another namespace, "
            f"{code(target.namespace)}, and this cluster's Flux blocks that "
            "(`--no-cross-namespace-refs`).",
            f"Define the source in the {kind}'s own namespace, and remove `namespace`.",
            key=key,
        )
    is_gated = target.group_kind == _ARTIFACT and name in (KUSTOMIZE, HELM)
    if is_gated and flux.is_whole and not flux[name].gates.get("ExternalArtifact"):
        return FEATURE_GATE_OFF.at(
            manifest.at(*link.field[:-1], "kind"),
            f"{named(manifest)} takes its files from an ExternalArtifact, which {name} refuses "
            "without the feature gate `ExternalArtifact`.",
            "Install source-watcher, or pass `--feature-gates=ExternalArtifact=true`.",
            key=key,
        )
    return None


def _missing(rule: Rule, link: Link, verdict: MissingTarget) -> Draft:
    wanted = code(f"{link.target.kind} {link.target.qualified_name}")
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
    return verdict.near_miss and not may_be_made_too


def _is_mapped(view: Inventory, source: ObjectId) -> bool:
    return any(
        (e.kind, e.name) == (source.kind, source.name) for e in view.cluster.settings.sources
    )


def _is_a_slip(view: Inventory, link: Link) -> bool:
    target = link.target
    known = (view.cluster.own_source.id, *(each.id for each in view.of_kind(*target.group_kind)))
    beside = (each for each in known if each._replace(name=target.name) == target)
    return any(is_a_typo_of(each.name, target.name) for each in beside)


def _outputs(generator: Manifest) -> list[ObjectId]:
    return [
        generator.id.beside(*_ARTIFACT, text_at(each, "name"))
        for each in list_at(generator.data, "spec", "artifacts")
    ]
