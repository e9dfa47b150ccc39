"""One finding for one cause, at the line that the author wrote. It holds for every rule."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, pairwise

from ci_bot.core.findings import Finding, Fix, Location, Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.git.tree import same_line
from ci_bot.core.text import listing
from ci_bot.engine.discovery.survey import folders_above
from ci_bot.rules.api import Trait, has_trait

_CODE = re.compile("`([^`]*)`")
_MOST_NAMED = 20


def by_cause(findings: list[Finding], trees: Comparison) -> list[Finding]:
    """`findings` come worst first. Those of one rule with one cause become one."""
    groups: dict[object, list[Finding]] = {}
    for index, each in enumerate(findings):
        cause = _cause(each, trees) if _is_loud(each) else None
        kind = each.rule, each.severity, each.holds, each.clusters
        groups.setdefault((kind, cause) if cause else index, []).append(each)
    merged = [_as_one(group, trees) for group in groups.values()]
    merged = [_as_one(group, trees) for group in _joined(merged, _are_of_one_line)]
    return [
        _folded(first, others, " ".join(e.message for e in others), None) if others else first
        for first, *others in _joined(merged, _are_one_deletion)
    ]


def _is_loud(finding: Finding) -> bool:
    return finding.new and finding.severity is not Severity.NOTICE and not finding.unchecked


def _cause(finding: Finding, trees: Comparison) -> object:
    if has_trait(finding, Trait.PER_OBJECT):
        return finding.object and (finding.object, finding.file, finding.hint[:8])
    at = _authors_line(finding, trees)
    if not at or has_trait(finding, Trait.PER_OWNER):  # it comes from elsewhere in that build
        return finding.kustomizations and (finding.kustomizations, finding.hint)
    if at.side == "base" and at.file not in trees.head.files:
        folders = (each for each in folders_above(at.file) if not trees.head.is_folder(each))
        return next(folders, at.file)
    # Several faults can share a line, as in a map that is written on one.
    fault = finding.subject.replace(finding.object or "", "")
    return at, None if at != finding.location or finding.related else fault


def _authors_line(finding: Finding, trees: Comparison) -> Location | None:
    """The first of its lines that the change writes or removes."""
    for at in filter(None, (finding.location, *finding.related)):
        own, other = (trees.base, trees.head) if at.side == "base" else (trees.head, trees.base)
        if (
            at.line
            and at.file in trees.changed_paths
            and not same_line(own, other, at.file, at.line)
        ):
            return at
    return None


def _as_one(group: list[Finding], trees: Comparison) -> Finding:
    first, *others = group
    if not others:
        return first
    if all(each.message == first.message and not each.object for each in others):
        return _folded(first, others, "", trees)
    said = set(_CODE.findall(first.message))
    news = [
        next((e for e in _CODE.findall(each.message) if e not in said), None) or each.object or ""
        for each in others
    ]
    if not all(news):
        return _folded(first, others, " ".join(each.message for each in others), trees)
    likewise = f"It is the same with {listing(dict.fromkeys(news), _MOST_NAMED)}."
    return _folded(first, others, likewise, trees)


def _joined(
    findings: list[Finding], belong: Callable[[Finding, Finding], bool]
) -> list[list[Finding]]:
    """Each joins the first group that has one with which it belongs."""
    groups: list[list[Finding]] = []
    of_its_place: dict[object, list[list[Finding]]] = {}
    for each in findings:
        place = has_trait(each, Trait.DELETION) or each.location
        near = of_its_place.setdefault(place, []) if _is_loud(each) and each.location else []
        if group := next((e for e in near if any(belong(each, other) for other in e)), None):
            group.append(each)
        else:
            groups.append([each])
            near.append(groups[-1])
    return groups


def _are_of_one_line(one: Finding, other: Finding) -> bool:
    """It does much the same on another cluster, or to another release."""
    is_alike = len({(each.rule, each.severity, each.location) for each in (one, other)}) == 1
    is_elsewhere = one.holds == other.holds and set(one.clusters).isdisjoint(other.clusters)
    return is_alike and (is_elsewhere or one.subject == other.subject)


def _are_one_deletion(one: Finding, other: Finding) -> bool:
    """A deleted Kustomization takes its claims and its releases along."""
    pair = one, other
    if not all(e.severity is Severity.WARNING and has_trait(e, Trait.DELETION) for e in pair):
        return False
    is_nested = one.rule != other.rule and {*one.kustomizations} & {*other.kustomizations}
    return {*other.clusters} >= {*one.clusters} and bool(
        is_nested or one.location == other.location
    )


def _folded(first: Finding, others: list[Finding], words: str, trees: Comparison | None) -> Finding:
    group = [first, *others]
    at = (_authors_line(first, trees) if trees else None) or first.location
    places = dict.fromkeys((e.location for e in group if e.location), "where else it shows")
    related = {place: role for each in group for place, role in each.related_roles.items()}
    related = {place: role for place, role in (places | related).items() if place != at}
    return replace(
        first,
        message=f"{first.message} {words}".rstrip(),
        clusters=tuple(sorted({name for each in group for name in each.clusters})),
        location=at,
        related=tuple(related),
        roles=tuple(related.values()),
        object=first.object if all(each.object == first.object for each in group) else None,
        kustomizations=tuple(dict.fromkeys(key for e in group for key in e.kustomizations)),
        stakes=tuple(sorted({stake for each in group for stake in each.stakes})),
        # An override of the one must not cover another that joins it later.
        subject=" ".join(sorted(each.subject for each in group)),
        facts=" ".join(sorted(each.facts or each.subject for each in group)),
        fix=_one_fix([each.fix for each in group], trees) if trees else None,
        variants=(),
    )


def _one_fix(fixes: list[Fix | None], trees: Comparison) -> Fix | None:
    """If each has one, on a line of its own in the same file."""
    some = sorted(set(filter(None, fixes)))
    if None in fixes or any(a.file != b.file or a.last_line >= b.line for a, b in pairwise(some)):
        return None
    lines = [each.removesuffix("\r") for each in trees.head.lines(some[0].file)]
    between = ([*lines[a.last_line : b.line - 1], b.text] for a, b in pairwise(some))
    text = "\n".join([some[0].text, *chain(*between)])
    return some[0]._replace(last_line=some[-1].last_line, text=text)
