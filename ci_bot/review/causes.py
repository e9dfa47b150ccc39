"""One finding for one cause, at the line that the author wrote. It holds for every rule."""

import re
from collections.abc import Iterator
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
        is_loud = each.new and each.severity is not Severity.NOTICE and not each.unchecked
        cause = _cause(each, trees) if is_loud else None
        kind = each.rule, each.severity, each.holds, each.clusters
        groups.setdefault((kind, cause) if cause else index, []).append(each)
    merged = [_as_one(group, trees) if group[1:] else group[0] for group in groups.values()]
    return list(_deletions_as_one(merged))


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
    said = set(_CODE.findall(first.message))
    news = [
        next((e for e in _CODE.findall(each.message) if e not in said), None) or each.object or ""
        for each in others
    ]
    if not all(news):
        return _folded(first, others, " ".join(each.message for each in others), trees)
    likewise = f"It is the same with {listing(dict.fromkeys(news), _MOST_NAMED)}."
    return _folded(first, others, likewise, trees)


def _deletions_as_one(findings: list[Finding]) -> Iterator[Finding]:
    """What one removed entry takes with it is told once. No error swallows a hold."""
    groups: dict[object, list[Finding]] = {}
    for index, each in enumerate(findings):
        is_part = each.new and each.severity is Severity.WARNING and has_trait(each, Trait.DELETION)
        groups.setdefault((each.location, each.clusters) if is_part else index, []).append(each)
    for first, *others in groups.values():
        words = " ".join(each.message for each in others)
        yield _folded(first, others, words, None) if others else first


def _folded(first: Finding, others: list[Finding], words: str, trees: Comparison | None) -> Finding:
    group = [first, *others]
    at = (_authors_line(first, trees) if trees else None) or first.location
    places = dict.fromkeys((e.location for e in group if e.location), "where else it shows")
    related = {place: role for each in group for place, role in each.related_roles.items()}
    related = {place: role for place, role in (places | related).items() if place != at}
    return replace(
        first,
        message=f"{first.message} {words}",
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
