"""A `sourceRef` or `chartRef` that the change breaks."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.checks.harm.referents import (
    HELM_RELEASE,
    Link,
    Verdict,
    advice_for,
    deleted,
    judge,
    referrers,
    starved_of,
)
from ci_bot.checks.mistakes.links import BROKEN_REFERENCE
from ci_bot.checks.mistakes.presence import is_a_typo_of
from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux.markers import is_unknown
from ci_bot.model.findings import Finding, Location, Rule, Severity
from ci_bot.model.objects import FieldPath, Json, ObjectId, list_at, map_at, text_at
from ci_bot.model.report import Action
from ci_bot.model.text import code
from ci_bot.render.artifacts.sources import GENERATOR
from ci_bot.render.manifest import KUSTOMIZATION, Manifest
from ci_bot.render.view import ClusterView
from ci_bot.trace.locate import locate

SOURCE_MISSING = Rule("source-missing", Severity.ERROR)
CROSS_NAMESPACE_REF = Rule("cross-namespace-ref", Severity.ERROR)

_GROUP = "source.toolkit.fluxcd.io"
_SOURCES = [
    (_GROUP, kind)
    for kind in ("GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Bucket")
]
_ARTIFACT = (_GROUP, "ExternalArtifact")
_FIELDS = (("spec", "sourceRef"), ("spec", "chartRef"), ("spec", "chart", "spec", "sourceRef"))


def broken_source_refs(change: ClusterChange) -> Iterator[Finding]:
    removed = deleted(change, _SOURCES)
    for kind in (KUSTOMIZATION, HELM_RELEASE, (_GROUP, "HelmChart"), GENERATOR):
        for link in referrers(change, kind, removed, _to_sources):
            if _is_mapped(change.head, link.target):
                continue
            verdict = judge(change, link, _to_sources, other_kinds=_SOURCES)
            # Sources are often made outside git, so being absent from it is not enough.
            if verdict and verdict.certain and (verdict.location or verdict.near_miss):
                yield _missing(SOURCE_MISSING, link, verdict)
            elif verdict and link.new and not verdict.relied_on and _is_a_slip(change.head, link):
                doubt = replace(verdict, cause="is not among what could be rendered")
                yield _missing(BROKEN_REFERENCE, link, doubt)


def missing_artifacts(change: ClusterChange) -> Iterator[Finding]:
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
        for link in referrers(change, kind, dropped, _to_artifacts):
            target = link.target
            made = {name for each in head.of_kind(*GENERATOR) for name in _outputs(each)}
            is_patterned = any("{" in each.name or is_unknown(each.name) for each in made)
            if target in made or is_patterned or _is_mapped(head, target):
                continue
            advice = advice_for(target, {e: code(f"{e.kind} {e.qualified_name}") for e in made})
            if target in dropped:
                advice = advice or "Remove the reference too, or keep the artifact."
                cause = "no ArtifactGenerator makes after this change"
                verdict = Verdict(True, True, cause, advice, dropped[target])
                yield _missing(SOURCE_MISSING, link, verdict)
            elif advice and head.sees_all(GENERATOR[1], apart_from=starved_of(head, target)):
                verdict = Verdict(True, link.new, "no ArtifactGenerator makes", advice)
                yield _missing(SOURCE_MISSING, link, verdict)


def blocked_source_refs(change: ClusterChange) -> Iterator[Finding]:
    if not change.head.cluster.controller.no_cross_namespace_refs:
        return
    was_blocked = change.base is not None and change.base.cluster.controller.no_cross_namespace_refs
    # Turning the flag on breaks references that the change does not touch.
    scope = change if was_blocked else replace(change, everything=True)
    for link in referrers(scope, KUSTOMIZATION, (), _to_other_namespaces):
        manifest = link.manifest
        if manifest.owner.spec.get("kubeConfig"):
            continue
        finding = CROSS_NAMESPACE_REF.at(
            locate(manifest, *link.field[:-1], "namespace"),
            f"{named(manifest)} takes its files from another namespace, "
            f"{code(link.target.namespace)}, and this cluster's Flux blocks that "
            "(`--no-cross-namespace-refs`).",
            "Define the source in the Kustomization's own namespace, and remove `namespace`.",
            object=manifest.label,
            subject=f"{manifest.label} {link.target}",
        )
        yield replace(finding, new=link.new or not was_blocked).about(manifest.owner.label)


def _missing(rule: Rule, link: Link, verdict: Verdict) -> Finding:
    wanted = code(f"{link.target.kind} {link.target.qualified_name}")
    finding = rule.at(
        locate(link.manifest, *link.field),
        f"{named(link.manifest)} takes its files from {wanted}, which {verdict.cause}.",
        verdict.advice,
        object=link.manifest.label,
        subject=f"{link.manifest.label} {link.target}",
        related=(verdict.location,),
    )
    return replace(finding, new=verdict.new).about(link.manifest.owner.label)


def _is_mapped(view: ClusterView, source: ObjectId) -> bool:
    return any(
        (e.kind, e.name) == (source.kind, source.name) for e in view.cluster.settings.sources
    )


def _is_a_slip(view: ClusterView, link: Link) -> bool:
    target = link.target
    known = (view.cluster.own_source.id, *(each.id for each in view.of_kind(*target.group_kind)))
    beside = (each for each in known if each[:3] == target[:3])
    return any(is_a_typo_of(each.name, target.name) for each in beside)


def _outputs(generator: Manifest) -> list[ObjectId]:
    return [
        ObjectId(*_ARTIFACT, generator.id.namespace, text_at(each, "name"))
        for each in list_at(generator.data, "spec", "artifacts")
    ]


def _links(data: Json) -> Iterator[tuple[FieldPath, ObjectId]]:
    listed = [("spec", "sources", index) for index in range(len(list_at(data, "spec", "sources")))]
    for field in (*_FIELDS, *listed):
        reference = map_at(data, *field)
        namespace = text_at(reference, "namespace") or ObjectId.of(data).namespace
        target = ObjectId(_GROUP, text_at(reference, "kind"), namespace, text_at(reference, "name"))
        yield (*field, "name"), target


def _to_sources(data: Json) -> list[tuple[FieldPath, ObjectId]]:
    return [link for link in _links(data) if link[1][:2] in _SOURCES]


def _to_artifacts(data: Json) -> list[tuple[FieldPath, ObjectId]]:
    return [link for link in _links(data) if link[1][:2] == _ARTIFACT]


def _to_other_namespaces(data: Json) -> list[tuple[FieldPath, ObjectId]]:
    own = ObjectId.of(data).namespace
    return [link for link in _links(data) if own and link[1].namespace != own]
