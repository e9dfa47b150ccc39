"""One finding for one cause, however many clusters, Kustomizations and objects it reaches."""

from collections.abc import Iterable
from dataclasses import replace

from ci_bot.model.findings import Finding
from ci_bot.model.text import listing


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    alike: dict[object, list[Finding]] = {}
    for each in findings:
        alike.setdefault((*_kind_and_place(each), each.message), []).append(each)
    # One line can fail in other words on each cluster, which has its own value for a variable.
    variants: dict[object, list[list[Finding]]] = {}
    for each in map(_one, alike.values()):
        cause = (each.object or each.subject) if each.location else each.message
        groups = variants.setdefault((*_kind_and_place(each), cause), [])
        elsewhere = (
            group for group in groups if all(_is_elsewhere(each, other) for other in group)
        )
        if group := next(elsewhere, None):
            group.append(each)
        else:
            groups.append([each])
    return [_one(group) for groups in variants.values() for group in groups]


def _kind_and_place(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.severity, finding.new, finding.location


def _is_elsewhere(one: Finding, other: Finding) -> bool:
    return bool(one.clusters) and set(one.clusters).isdisjoint(other.clusters)


def _one(group: list[Finding]) -> Finding:
    first = group[0]
    clusters = tuple(sorted({name for each in group for name in each.clusters}))
    varies = clusters != first.clusters and any(each.message != first.message for each in group)
    return replace(
        first,
        message=first.message + f" These are the details on {listing(first.clusters)}." * varies,
        clusters=clusters,
        kustomizations=tuple(dict.fromkeys(key for each in group for key in each.kustomizations)),
        object=first.object if all(each.object == first.object for each in group) else None,
        unseen=tuple(sorted({path for each in group for path in each.unseen})),
        related=tuple(dict.fromkeys(place for each in group for place in each.related)),
    )
