"""One inline thread for each cause: opened once, kept current, and resolved when it is fixed."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self
from urllib.parse import quote_plus

from ci_bot.core.findings import Finding, Fix, Location, Severity
from ci_bot.core.git.hunks import DiffLine, Hunks
from ci_bot.core.report import KustomizationState, Report
from ci_bot.core.text import code, listing
from ci_bot.forges.errors import Refused
from ci_bot.forges.protocol import NewThread
from ci_bot.report import markdown, markup
from ci_bot.service.conversation.comments import Conversation, Marked, digest

log = logging.getLogger(__name__)

# A list that is longer is left out of a comment's marker, which must stay small.
_LONGEST_LIST = 300
# When one of these fails, what it would have made is not seen.
_MAKERS = ("HelmRelease/", "ResourceSet/", "Kustomization/")


_LONGEST_FIX = 10_000
# What was reported stands between these two.
_SAID, _FIX = "<!-- ci-bot:said -->", "<!-- ci-bot:fix -->"


@dataclass(frozen=True)
class ErrorScope:
    """Where an error has been seen, and by which rule. An empty set stands for any.

    Its absence is a fix only if the review looked there.
    """

    rules: frozenset[str]
    objects: frozenset[str]
    files: frozenset[str]
    clusters: frozenset[str]
    kustomizations: frozenset[str]

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(
            rules=frozenset([finding.rule]),
            objects=frozenset([finding.object] if finding.object else []),
            files=frozenset([finding.location.file] if finding.location else []),
            clusters=frozenset(finding.clusters),
            kustomizations=frozenset(finding.kustomizations),
        )

    @classmethod
    def read(cls, marker: dict[str, str]) -> Self:
        """People with write access can edit a comment, so its marker may hold anything."""

        def names(field: str) -> frozenset[str]:
            try:
                return frozenset(map(str, json.loads(marker.get(field, "[]"))))
            except (ValueError, TypeError):
                return frozenset()

        return cls(**{field: names(field) for field in cls.__dataclass_fields__})

    def fields(self) -> dict[str, str]:
        lists = {name: json.dumps(sorted(names)) for name, names in vars(self).items()}
        return {
            name: text for name, text in lists.items() if len(quote_plus(text)) <= _LONGEST_LIST
        }

    def joined(self, other: "ErrorScope") -> "ErrorScope":
        return ErrorScope(
            **{field: names | vars(other)[field] for field, names in vars(self).items()}
        )

    def unchecked(self, report: Report) -> list[str] | None:
        """The clusters on which the error could be hidden, if known. None if it cannot be."""
        gaps = [clusters for clusters in self._gaps(report) if _meets(self.clusters, clusters)]
        if report.clusters and not gaps:
            return None
        return sorted({name for gap in gaps for name in gap if _meets(self.clusters, (name,))})

    def _gaps(self, report: Report) -> Iterator[tuple[str, ...]]:
        """The clusters of each thing that the review did not see."""
        for cell in report.kustomizations:
            if _meets(self.kustomizations, (cell.name,)) and self._may_be_hidden(cell, report):
                yield (cell.cluster,)
        for finding in report.unfinished:
            if _meets(self.kustomizations, finding.kustomizations):
                yield finding.clusters
        for file in report.files:
            if file.state == "not-checked" and _meets(self.files, (file.path,)):
                yield file.clusters
        yield from ((each.name,) for each in report.unaffected if each.name in self.clusters)

    def _may_be_hidden(self, cell: KustomizationState, report: Report) -> bool:
        """A Kustomization that builds, and fails only for other objects, hides nothing."""
        if cell.state != "failed":
            return cell.state == "not-checked"
        is_built = any(
            change.kustomization == cell.name and cell.cluster in change.clusters
            for change in report.changes
        )
        errors = [
            each
            for each in report.findings
            if each.severity is Severity.ERROR
            and cell.name in each.kustomizations
            and cell.cluster in each.clusters
        ]
        return not (is_built and errors) or any(map(self._is_behind, errors))

    def _is_behind(self, error: Finding) -> bool:
        if not error.object or error.object.startswith(_MAKERS):
            return True
        # An object is checked in stages, and one that fails goes no further.
        return _meets(self.objects, (error.object,)) and error.rule not in self.rules


def _meets(known: frozenset[str], names: tuple[str, ...]) -> bool:
    return not known or not names or not known.isdisjoint(names)


@dataclass(frozen=True)
class Anchor:
    last: DiffLine
    first: int | None = None
    # It covers just the lines that the finding's fix replaces.
    fits_fix: bool = False


def anchor(finding: Finding, hunks: Hunks) -> Anchor | None:
    """The line at fault, or else a changed line that takes part. None if the diff has neither."""
    fix, place = finding.fix, finding.location
    at_fault = hunks.find(place) if place else None
    on_fix = _whole_fix(fix, hunks) if fix else None
    if at_fault:
        return on_fix if on_fix and fix and _covers(fix, at_fault) else Anchor(at_fault)
    if on_fix and on_fix.last.changed:
        return on_fix
    causes = (hunks.find(other) for other in finding.related)
    return next((Anchor(line) for line in causes if line and line.changed), None)


def _whole_fix(fix: Fix, hunks: Hunks) -> Anchor | None:
    """Consecutive lines that are all in the diff are in one hunk, as a range must be."""
    lines = [hunks.find(Location(fix.file, n)) for n in range(fix.line, fix.last_line + 1)]
    if not (lines and all(lines) and lines[-1]):
        return None
    return Anchor(lines[-1], fix.line if len(lines) > 1 else None, fits_fix=True)


def _covers(fix: Fix, line: DiffLine) -> bool:
    return line.path == fix.file and fix.line <= (line.new or 0) <= fix.last_line


def update(conversation: Conversation, report: Report, hunks: Hunks, report_url: str = "") -> None:
    """The summary has every finding, so a forge that refuses threads does not fail the review."""
    try:
        _Threads(conversation, report, hunks, report_url).update()
    except Refused as refusal:
        log.warning("Inline threads were not updated. %s", refusal)


@dataclass(frozen=True)
class _Threads:
    conversation: Conversation
    report: Report
    hunks: Hunks
    report_url: str

    def update(self) -> None:
        forge, request = self.conversation.forge, self.conversation.request
        marked = self.conversation.own(forge.inline_comments(request), "thread")
        new = [finding for finding in reversed(self.report.findings) if finding.new]
        current = {name: finding for finding in new for name in finding.ids}
        current |= {finding.key: finding for finding in new}  # its own before a related line's
        threaded = {thread.fields.get("finding") for thread in marked}
        distinct = {finding.key: finding for finding in new}.values()
        spare = [finding for finding in distinct if finding.ids.isdisjoint(threaded)]
        kept = []
        for thread in marked:
            finding = current.get(thread.fields.get("finding", ""))
            if finding := finding or self._successor(thread, spare):
                self._keep(thread, finding)
                kept.append(finding)
            elif "fixed" not in thread.fields:
                self._not_reported(thread)
        room = max(0, self.conversation.settings.threads.limit - len(kept))
        if drafts := list(islice(self._drafts(kept), room)):
            forge.open_threads(request, drafts)

    def _drafts(self, kept: list[Finding]) -> Iterator[NewThread]:
        wanted = {Severity.ERROR}
        if self.conversation.settings.threads.warnings:
            wanted.add(Severity.WARNING)
        taken = {cause for finding in kept for cause in _causes(finding)}
        for finding in self.report.findings:
            is_wanted = finding.new and finding.severity in wanted
            is_wanted = is_wanted and finding not in self.report.unfinished  # no line is at fault
            if is_wanted and taken.isdisjoint(_causes(finding)):
                if not (place := anchor(finding, self.hunks)):
                    continue
                taken |= _causes(finding)
                lines = self._lines_under(finding, place)
                yield NewThread(self._body(finding, lines, bool(lines))[0], place.last, place.first)

    def _keep(self, thread: Marked, finding: Finding) -> None:
        # A thread stays on the lines where it began. A suggestion for others would damage them.
        lines, place = thread.fields.get("lines", ""), anchor(finding, self.hunks)
        in_place = bool(lines and place and lines == self._lines_under(finding, place))
        body, content = self._body(finding, lines, in_place, ErrorScope.read(thread.fields))
        if "fixed" in thread.fields:
            self._resolve(thread, False)
        if content != thread.fields.get("digest"):
            self.conversation.forge.edit(self.conversation.request, thread.comment, body)

    def _successor(self, thread: Marked, spare: list[Finding]) -> Finding | None:
        """The same cause in other words, as when it is fixed on the cluster that named it."""
        places = set(thread.fields.get("places", "").split())
        for finding in spare:
            if "fixed" not in thread.fields and not places.isdisjoint(self._places(finding)):
                spare.remove(finding)
                return finding
        return None

    def _places(self, finding: Finding) -> list[str]:
        """A rule at a line, which is known again if it has been either moved or edited."""
        if not (at := finding.location):
            return []
        places = [digest(finding.rule, at.file, at.line)]
        if at.side == "head" and self.hunks.find(at):
            places.append(digest(finding.rule, at.file, self.hunks.text(at.file, at.line, at.line)))
        return places

    def _not_reported(self, thread: Marked) -> None:
        # The old words stay for the replies' sake, but the suggestion must no longer be applied.
        said = thread.text.split(_SAID, 1)[-1].partition(_FIX)[0].strip()
        if doubt := self._doubt(thread):
            text, changed = f"{doubt}\n\n{_SAID}\n\n{said}", {"digest": digest(doubt)}
            if changed["digest"] == thread.fields.get("digest"):
                return
        else:
            self._resolve(thread, True)
            commit = self.conversation.request.head[:7]
            text = (
                f"✅ **Fixed** as of {code(commit)}\n\n"
                f"<details><summary>What was reported</summary>\n\n{said}\n\n</details>"
            )
            changed = {"digest": "", "fixed": commit}
        fields = {key: value for key, value in thread.fields.items() if key != "name"} | changed
        body = self.conversation.mark("thread", text, **fields)
        self.conversation.forge.edit(self.conversation.request, thread.comment, body)

    def _doubt(self, thread: Marked) -> str:
        """Why an error that this change no longer brings is not known to be fixed."""
        if any(thread.fields.get("finding") in each.ids for each in self.report.findings):
            target = code(self.conversation.request.target_branch)
            why = markup.text(f"It no longer blocks, since {target} has it too.")
            return f"**Not fixed.** {why}"
        clusters = ErrorScope.read(thread.fields).unchecked(self.report)
        return "" if clusters is None else _not_checked(clusters)

    def _resolve(self, thread: Marked, resolved: bool) -> None:
        try:
            self.conversation.forge.resolve(self.conversation.request, thread.comment, resolved)
        except Refused as refusal:
            log.warning("The bot may not resolve threads, so it only edits them. %s", refusal)

    def _lines_under(self, finding: Finding, place: Anchor) -> str:
        if not (place.fits_fix and (fix := finding.fix)):
            return ""
        return digest(fix.file, self.hunks.text(fix.file, fix.line, fix.last_line))

    def _body(
        self, finding: Finding, lines: str, suggest: bool, earlier: ErrorScope | None = None
    ) -> tuple[str, str]:
        alike = (f for f in self.report.findings if f.new and _causes(f) & _causes(finding))
        finding = replace(finding, clusters=tuple(sorted({c for f in alike for c in f.clusters})))
        scope = ErrorScope.of(finding).joined(earlier) if earlier else ErrorScope.of(finding)
        unsure = scope.clusters.intersection(scope.unchecked(self.report) or ())
        hidden = sorted(unsure.difference(finding.clusters))
        fix = self._fix(finding, suggest)
        text = f"{_not_checked(hidden)}\n\n{_SAID}\n\n" if hidden else ""
        link = partial(self.conversation.link, self.report.revisions)
        text += markdown.finding(finding, link, markdown.rule_urls(self.report, self.report_url))
        text += f"\n\n{_FIX}\n\n{fix}" if fix else ""
        fields = {"finding": finding.key, "lines": lines, **scope.fields()}
        fields["places"] = " ".join(self._places(finding))
        content = digest(markdown.finding(finding), fix, hidden, fields)
        return self.conversation.mark("thread", text, **fields, digest=content), content

    def _fix(self, finding: Finding, suggest: bool) -> str:
        if not (fix := finding.fix) or len(fix.text) > _LONGEST_FIX:
            return ""
        if suggest and (
            language := self.conversation.forge.suggestion(fix.last_line - fix.line + 1)
        ):
            return markup.fenced(fix.text, language)
        span = f"{fix.line}-{fix.last_line}" if fix.last_line > fix.line else fix.line
        lead = markup.text(f"Replace {code(f'{fix.file}:{span}')} with:")
        return f"{lead}\n\n{markup.fenced(fix.text, 'yaml')}"


def _not_checked(clusters: list[str]) -> str:
    where = f" on {markup.text(listing(clusters))}" if clusters else ""
    return (
        f"**Not checked**{where}, so this may still be there. The summary says what is in the way."
    )


def _causes(finding: Finding) -> set[object]:
    """One line can fail in other words on each cluster, and is still one thing to fix."""
    return {finding.key, finding.identity, (finding.rule, finding.location or finding.key)}
