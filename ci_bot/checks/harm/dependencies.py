"""A `dependsOn` that can never be met. Flux waits for ever, and detects no circle."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.checks.harm.referents import HELM_RELEASE, Link, Verdict, deleted, judge, referrers
from ci_bot.checks.hindrances import hindered
from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.objects import FieldPath, Json, ObjectId, list_at, text_at
from ci_bot.model.text import code
from ci_bot.render.manifest import KUSTOMIZATION, Manifest
from ci_bot.render.view import ClusterView
from ci_bot.trace.locate import locate

DEPENDENCY_MISSING = Rule("dependency-missing", Severity.ERROR)
DEPENDENCY_CYCLE = Rule("dependency-cycle", Severity.ERROR)
DEPENDENCY_NOT_CHECKED = Rule("dependency-not-checked", Severity.NOTICE, unchecked=True)

_KINDS = (KUSTOMIZATION, HELM_RELEASE)


def dependencies_of(data: Json) -> list[ObjectId]:
    """Each is of the dependant's own kind."""
    own = ObjectId.of(data)
    return [
        own._replace(namespace=text_at(e, "namespace") or own.namespace, name=text_at(e, "name"))
        for e in list_at(data, "spec", "dependsOn")
    ]


def unmet_dependencies(change: ClusterChange) -> Iterator[Finding]:
    circles: set[frozenset[ObjectId]] = set()
    for kind in _KINDS:
        for link in referrers(change, kind, deleted(change, [kind]), _links):
            manifest, label = link.manifest, link.manifest.owner.label
            if verdict := judge(change, link, _links, other_kinds=_KINDS):
                yield _missing(link, verdict).about(label)
            elif (way := _way(change.head, link.target, manifest.id)) and frozenset(
                way
            ) not in circles:
                circles.add(frozenset(way))
                names = " → ".join(code(each.qualified_name) for each in (manifest.id, *way))
                finding = DEPENDENCY_CYCLE.at(
                    locate(manifest, *link.field),
                    f"These {manifest.id.kind}s wait for each other, so none is ever applied: "
                    f"{names}.",
                    "Remove one of the `dependsOn` entries.",
                    object=manifest.label,
                    subject=str(sorted(way)),
                )
                old = change.base is not None and _way(
                    change.base, manifest.id, manifest.id, leave=True
                )
                yield replace(finding, new=not old).about(label)


def _links(data: Json) -> Iterator[tuple[FieldPath, ObjectId]]:
    for index, target in enumerate(dependencies_of(data)):
        yield ("spec", "dependsOn", index, "name"), target


def _missing(link: Link, verdict: Verdict) -> Finding:
    manifest, target, at = link.manifest, link.target, locate(link.manifest, *link.field)
    wanted = code(f"{target.kind} {target.qualified_name}")
    if not verdict.certain:
        doubt = DEPENDENCY_NOT_CHECKED.at(
            at,
            f"{named(manifest)} depends on {wanted}, which is not among what could be rendered.",
            verdict.advice,
            object=manifest.label,
        )
        return hindered(doubt, verdict.hindrance)
    finding = DEPENDENCY_MISSING.at(
        at,
        f"{named(manifest)} depends on {wanted}, which {verdict.cause}, so it is never applied.",
        verdict.advice or "Correct the entry, or remove it.",
        object=manifest.label,
        subject=f"{manifest.label} {target}",
        related=(verdict.location,),
    )
    return replace(finding, new=verdict.new)


def _way(
    view: ClusterView, start: ObjectId, goal: ObjectId, *, leave: bool = False
) -> list[ObjectId]:
    """The dependencies that lead from one object to another, with both ends."""
    ways, seen = [[start]], set()
    for way in ways:
        if way[-1] == goal and not (leave and len(way) == 1):
            return way
        if way[-1] not in seen and isinstance(found := view.find(way[-1]), Manifest):
            seen.add(way[-1])
            ways += ([*way, each] for each in dependencies_of(found.data))
    return []
