"""One inline thread for each cause: opened once, kept current, and resolved when it is fixed."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from ci_bot.core.findings import Finding, Severity
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.report import Report
from ci_bot.core.text import code, listing
from ci_bot.forges.errors import Refused
from ci_bot.forges.model import Draft
from ci_bot.report import markdown, markup
from ci_bot.service.conversation.anchors import Anchor, anchor
from ci_bot.service.conversation.audience import Audience
from ci_bot.service.conversation.coverage import Scope
from ci_bot.service.conversation.markers import Marked, digest

log = logging.getLogger(__name__)

_LONGEST_FIX = 10_000
# What was reported stands between these two.
_SAID, _FIX = "<!-- ci-bot:said -->", "<!-- ci-bot:fix -->"


def update(audience: Audience, report: Report, hunks: Hunks, report_url: str = "") -> None:
    """The summary has every finding, so a forge that refuses threads does not fail the review."""
    try:
        _Threads(audience, report, hunks, report_url).update()
    except Refused as refusal:
        log.warning("Inline threads were not updated. %s", refusal)


@dataclass(frozen=True)
class _Threads:
    audience: Audience
    report: Report
    hunks: Hunks
    report_url: str

    def update(self) -> None:
        forge, request = self.audience.forge, self.audience.request
        marked = self.audience.own(forge.inline_comments(request), "thread")
        new = [finding for finding in reversed(self.report.findings) if finding.new]
        current = {name: finding for finding in new for name in finding.ids}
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
        room = max(0, self.audience.settings.threads.limit - len(kept))
        if drafts := [draft for _, draft in zip(range(room), self._drafts(kept), strict=False)]:
            forge.open_threads(request, drafts)

    def _drafts(self, kept: list[Finding]) -> Iterator[Draft]:
        wanted = {Severity.ERROR}
        if self.audience.settings.threads.warnings:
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
                yield Draft(self._body(finding, lines, bool(lines))[0], place.last, place.first)

    def _keep(self, thread: Marked, finding: Finding) -> None:
        # A thread stays on the lines where it began. A suggestion for others would damage them.
        lines, place = thread.fields.get("lines", ""), anchor(finding, self.hunks)
        in_place = bool(lines and place and lines == self._lines_under(finding, place))
        body, content = self._body(finding, lines, in_place, Scope.read(thread.fields))
        if "fixed" in thread.fields:
            self._resolve(thread, False)
        if content != thread.fields.get("digest"):
            self.audience.forge.edit(self.audience.request, thread.comment, body)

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
            commit = self.audience.request.head[:7]
            text = (
                f"✅ **Fixed** as of {code(commit)}\n\n"
                f"<details><summary>What was reported</summary>\n\n{said}\n\n</details>"
            )
            changed = {"digest": "", "fixed": commit}
        fields = {key: value for key, value in thread.fields.items() if key != "name"} | changed
        body = self.audience.mark("thread", text, **fields)
        self.audience.forge.edit(self.audience.request, thread.comment, body)

    def _doubt(self, thread: Marked) -> str:
        """Why an error that this change no longer brings is not known to be fixed."""
        if any(thread.fields.get("finding") in each.ids for each in self.report.findings):
            target = code(self.audience.request.target_branch)
            return "**Not fixed.** " + markup.text(
                f"It no longer blocks, since {target} has it too."
            )
        clusters = Scope.read(thread.fields).unchecked(self.report)
        return "" if clusters is None else _not_checked(clusters)

    def _resolve(self, thread: Marked, resolved: bool) -> None:
        try:
            self.audience.forge.resolve(self.audience.request, thread.comment, resolved)
        except Refused as refusal:
            log.warning("The bot may not resolve threads, so it only edits them. %s", refusal)

    def _lines_under(self, finding: Finding, place: Anchor) -> str:
        if not (place.fits_fix and (fix := finding.fix)):
            return ""
        return digest(fix.file, self.hunks.text(fix.file, fix.line, fix.last_line))

    def _body(
        self, finding: Finding, lines: str, suggest: bool, earlier: Scope | None = None
    ) -> tuple[str, str]:
        alike = (f for f in self.report.findings if f.new and _causes(f) & _causes(finding))
        finding = replace(finding, clusters=tuple(sorted({c for f in alike for c in f.clusters})))
        scope = Scope.of(finding).joined(earlier) if earlier else Scope.of(finding)
        unsure = scope.clusters.intersection(scope.unchecked(self.report) or ())
        hidden = sorted(unsure.difference(finding.clusters))
        fix = self._fix(finding, suggest)
        text = f"{_not_checked(hidden)}\n\n{_SAID}\n\n" if hidden else ""
        link = partial(self.audience.link, self.report.revisions)
        text += markdown.finding(finding, link, markdown.rule_urls(self.report, self.report_url))
        text += f"\n\n{_FIX}\n\n{fix}" if fix else ""
        fields = {"finding": finding.key, "lines": lines, **scope.fields()}
        fields["places"] = " ".join(self._places(finding))
        content = digest(markdown.finding(finding), fix, hidden, fields)
        return self.audience.mark("thread", text, **fields, digest=content), content

    def _fix(self, finding: Finding, suggest: bool) -> str:
        if not (fix := finding.fix) or len(fix.text) > _LONGEST_FIX:
            return ""
        if suggest and (language := self.audience.forge.suggestion(fix.last_line - fix.line + 1)):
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
    return {*finding.ids, (finding.rule, finding.location or finding.key)}
