"""One inline thread for each cause: opened once, kept current, and resolved when it is fixed."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from ci_bot.core.findings import Finding, Fix, Location, Severity
from ci_bot.core.git.hunks import DiffLine, Hunks
from ci_bot.core.report import Report
from ci_bot.core.text import code, listing
from ci_bot.forges.errors import Refused
from ci_bot.forges.protocol import NewThread
from ci_bot.report import markdown, markup
from ci_bot.service.conversation.comments import Conversation, Marked, digest
from ci_bot.service.conversation.error_scope import ErrorScope

log = logging.getLogger(__name__)

_LONGEST_FIX = 10_000
# What was reported stands between these two.
_SAID, _FIX = "<!-- ci-bot:said -->", "<!-- ci-bot:fix -->"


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
        kept: list[Finding] = []
        room = self.conversation.settings.threads.limit
        for thread in marked:
            own = current.get(thread.fields.get("finding", ""))
            if findings := self._with_successors(thread, own, spare):
                room -= self._keep(thread, findings)
                kept += findings
            elif "fixed" not in thread.fields:
                self._not_reported(thread)
        if drafts := list(islice(self._drafts(kept), max(0, room))):
            forge.open_threads(request, drafts)

    def _drafts(self, kept: list[Finding]) -> Iterator[NewThread]:
        wanted = {Severity.ERROR}
        if self.conversation.settings.threads.warnings:
            wanted.add(Severity.WARNING)
        taken = {cause for finding in kept for cause in _causes(finding)}
        for finding in self.report.findings:
            is_wanted = finding.new and finding.severity in wanted and not finding.accepted_by
            is_wanted = is_wanted or finding.holds
            is_wanted = is_wanted and finding not in self.report.unfinished  # no line is at fault
            if is_wanted and taken.isdisjoint(_causes(finding)):
                if not (place := anchor(finding, self.hunks)):
                    continue
                taken |= _causes(finding)
                lines = self._lines_under(finding, place)
                body, _ = self._body([finding], {"lines": lines}, suggest=bool(lines))
                yield NewThread(body, place.last, place.first)

    def _keep(self, thread: Marked, findings: list[Finding]) -> bool:
        """Returns whether it still asks for something."""
        # Several losses at one line share a thread, which shows one that is yet to be accepted.
        if findings[0].accepted_by:
            alike = (*findings, *self._alike(findings[0]))
            findings = [each for each in alike if not each.accepted_by] or findings
        finding = findings[0]
        # A thread stays on the lines where it began. A suggestion for others would damage them.
        lines, place = thread.fields.get("lines", ""), anchor(finding, self.hunks)
        in_place = bool(lines and place and lines == self._lines_under(finding, place))
        body, content = self._body(findings, thread.fields, suggest=in_place)
        was_closed = "fixed" in thread.fields or "accepted" in thread.fields
        if was_closed != bool(finding.accepted_by):
            self._resolve(thread, not was_closed)
        if content != thread.fields.get("digest"):
            self.conversation.forge.edit(self.conversation.request, thread.comment, body)
        return not finding.accepted_by

    def _with_successors(
        self, thread: Marked, own: Finding | None, spare: list[Finding]
    ) -> list[Finding]:
        """Fixed on one cluster, a fault may show in other words or at other lines on the rest."""
        findings = [own] if own else []
        if "fixed" in thread.fields:
            return findings
        places = set(thread.fields.get("places", "").split())
        for each in list(spare):
            taken = {name for finding in findings for name in finding.clusters}
            is_elsewhere = not findings or (each.clusters and taken.isdisjoint(each.clusters))
            if is_elsewhere and not places.isdisjoint(self._places(each, *each.related)):
                spare.remove(each)
                findings.append(each)
        return findings

    def _places(self, finding: Finding, *others: Location) -> list[str]:
        """A rule at a line, which is known again if it has been either moved or edited."""
        places = []
        for at in filter(None, (finding.location, *others)):
            places.append(digest(finding.rule, at.file, at.line))
            if at.side == "head" and self.hunks.find(at):
                text = self.hunks.text(at.file, at.line, at.line)
                places.append(digest(finding.rule, at.file, text))
        return places

    def _places_to_keep(self, finding: Finding, earlier: dict[str, str]) -> list[str]:
        """Its own line, and the one where its thread began if that still takes part."""
        known = set(earlier.get("places", "").split())
        unplaced = replace(finding, location=None)
        began = (at for at in finding.related if known.intersection(self._places(unplaced, at)))
        return self._places(finding, *islice(began, 1))

    def _alike(self, finding: Finding) -> list[Finding]:
        return [f for f in self.report.findings if f.new and _causes(f) & _causes(finding)]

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
        self, findings: list[Finding], earlier: dict[str, str], suggest: bool
    ) -> tuple[str, str]:
        """Explains the first finding, and names the clusters of the others."""
        here = {name for each in self._alike(findings[0]) for name in each.clusters}
        finding = replace(findings[0], clusters=tuple(sorted(here)))
        also = sorted({name for each in findings for name in each.clusters} - here)
        scope = ErrorScope.read(earlier)
        for each in (finding, *findings[1:]):
            scope = scope.joined(ErrorScope.of(each))
        unsure = scope.clusters.intersection(scope.unchecked(self.report) or ())
        hidden = sorted(unsure.difference(here, also))
        fix = "" if finding.accepted_by else self._fix(finding, suggest)
        text = f"{_not_checked(hidden)}\n\n{_SAID}\n\n" if hidden else ""
        link = partial(self.conversation.link, self.report.revisions)
        text += markdown.finding(finding, link, markdown.rule_urls(self.report, self.report_url))
        text += f"\n\n{_also_on(also)}" if also else ""
        # What follows this mark is dropped once the finding has gone.
        advice = "\n\n".join(filter(None, [fix, self._how_to_accept(finding)]))
        text += f"\n\n{_FIX}\n\n{advice}" if advice else ""
        fields = {"finding": finding.key, "lines": earlier.get("lines", ""), **scope.fields()}
        fields["places"] = " ".join(self._places_to_keep(finding, earlier))
        fields |= {"accepted": "1"} if finding.accepted_by else {}
        content = digest(markdown.finding(finding), advice, hidden, fields, *also)
        return self.conversation.mark("thread", text, **fields, digest=content), content

    def _how_to_accept(self, finding: Finding) -> str:
        if not finding.holds:
            return ""
        if prefix := self.conversation.prefix:
            command = code(f"{prefix} accept")
            return markup.text(f"If it is meant, {command} accepts all that the summary holds.")
        return "If it is meant, the summary says how to accept it."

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


def _also_on(clusters: list[str]) -> str:
    where = markup.text(listing(clusters))
    return f"**Also on {where}.** The summary has the line and the fix for each cluster."


def _causes(finding: Finding) -> set[object]:
    """One line can fail in other words on each cluster, and is still one thing to fix."""
    return {finding.key, finding.identity, (finding.rule, finding.location or finding.key)}
