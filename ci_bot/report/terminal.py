"""The report for a terminal or a log."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ci_bot.core.findings import Finding
from ci_bot.core.report import Action, ObjectDiff, Report
from ci_bot.core.text import code, printable
from ci_bot.report import wording
from ci_bot.report.headline import phrases, tone
from ci_bot.report.outline import Outline
from ci_bot.report.wording import spans, unmarked, visible

_COLORS = {
    "error": "red",
    "held": "magenta",
    "warning": "yellow",
    "notice": "blue",
    "pass": "green",
}
_SIGNS = {"error": "✗", "held": "!", "warning": "!", "notice": "i", "pass": "✓"}
_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}
_ACTIONS = {
    Action.ADDED: ("+", "green"),
    Action.CHANGED: ("~", "yellow"),
    Action.REMOVED: ("-", "red"),
    Action.ORPHANED: ("?", "yellow"),
}
_NAMED_CLUSTERS = 12
_SCREENFUL = 40
_MOST_POINTS = 10
_NARROWEST, _WIDEST_COLUMN = 40, 56
_RECALLED_ERRORS = 5
# GitHub Actions obeys these in a job's log.
_LOG_COMMAND = re.compile(r"^[ \t]*:(?=:)|##(?=\[)", re.MULTILINE)


def render(report: Report, *, color: bool = False, width: int = 100) -> str:
    """Prose is wrapped at `width`, or not at all if that is 0. Diffs and paths never are."""
    text = "\n".join(_Screen(report, color, width).lines()) + "\n"
    return without_log_commands(text)


def without_log_commands(text: str) -> str:
    return _LOG_COMMAND.sub(r"\g<0>\\", text)


class _Screen:
    def __init__(self, report: Report, color: bool, width: int) -> None:
        self.report = report
        self.outline = Outline.of(report)
        self.color = color
        self.width = max(width, _NARROWEST) if width else 0

    def lines(self) -> list[str]:
        lines = [*self.verdict(), *self.body(), ""]
        if len(lines) > _SCREENFUL:  # the top has scrolled away
            lines += self.verdict()
            for error in self.outline.errors[:_RECALLED_ERRORS]:
                lines.append(f"  {self.heading(error)}")
        if self.report.holding:
            lines += self.prose("If what is held is meant, put this line in a commit message:")
            lines.append(f"  {wording.accepting_line(self.report)}")
        if self.report.rules:
            lines += self.prose("`ci-bot rules ID` explains a rule.", dim=True)
        return lines + self.prose(wording.comparison(self.report), dim=True)

    def verdict(self) -> list[str]:
        kind = tone(self.report, self.outline)
        line = " · ".join(phrases(self.report, self.outline))
        return self.prose(line, f"{_SIGNS[kind]} ", fg=_COLORS[kind], bold=True)

    def body(self) -> Iterator[str]:
        outline = self.outline
        for caveat in wording.caveats(self.report):
            yield from self.prose(caveat, "  ")
        yield from self.findings("", outline.errors + outline.held + outline.warnings)
        yield from self.digest()
        yield from self.upgrades()
        yield from self.versions()
        yield from self.changes()
        yield from self.findings(f"Already on {wording.target(self.report)}", outline.existing)
        yield from self.findings("Worth knowing", outline.notices)
        yield from self.findings("Not checked", outline.unchecked)

    def findings(self, title: str, findings: Sequence[Finding]) -> Iterator[str]:
        if title and findings:
            yield from self.title(f"{title} ({len(findings):,})")
        for finding in findings:
            yield ""
            yield self.heading(finding)
            if scope := wording.scope(finding, self.report, _NAMED_CLUSTERS):
                yield from self.prose(scope, "  ")
            yield from self.details(finding)

    def heading(self, finding: Finding) -> str:
        """Starts with file:line, which editors and terminals can follow."""
        place = finding.location
        kind = wording.tone_of(finding)
        severity = self.paint(kind, fg=_COLORS[kind], bold=True)
        parts = [severity, self.paint(f"[{printable(finding.rule)}]", dim=True)]
        if place:
            parts.insert(0, self.paint(f"{printable(str(place))}:", bold=True))
        if place and place.side == "base":
            parts.append(self.paint("(the line before this change)", dim=True))
        return " ".join(parts)

    def details(self, finding: Finding) -> Iterator[str]:
        if finding.excerpt:
            yield from self.source(
                finding.excerpt, finding.location.line if finding.location else 1
            )
        yield from self.prose(finding.message, "  ")
        yield from self.prose(finding.contrast, "  ")
        yield from self.prose(wording.acceptance(finding), "  ")
        yield from self.prose(wording.see_also(finding, _NAMED_CLUSTERS), "  ")
        yield from self.prose(finding.hint and f"Fix: {finding.hint}", "  ")
        if fix := finding.fix:
            yield from self.prose(f"`ci-bot check --fix` writes this in {code(fix.file)}:", "  ")
            yield from self.source(fix.text, fix.line, fg="green")

    def source(self, text: str, first_line: int, **style: Any) -> Iterator[str]:
        for number, line in enumerate(text.split("\n"), first_line):
            yield self.paint(f"  {number:>4} │ ", dim=True) + self.paint(visible(line), **style)

    def digest(self) -> Iterator[str]:
        """Of a single object, the diff says as much."""
        points = self.report.digest.points
        if points and (self.outline.changes[1:] or not points[-1].objects):
            yield from self.title("In short")
            for point in points[:_MOST_POINTS]:
                yield from self.prose(point.message, "  ")

    def upgrades(self) -> Iterator[str]:
        if self.report.upgrades:
            yield from self.title("Chart upgrades")
        for upgrade in self.report.upgrades:
            yield from self.prose(wording.upgrade_title(upgrade, self.report), "  ")
            for point in wording.upgrade_points(upgrade):
                yield from self.prose(point, "    ")

    def versions(self) -> Iterator[str]:
        rows = [
            (
                unmarked(wording.version_name(version)),
                printable(f"{version.before or 'none'} → {version.after or 'none'}")
                + (f" ({mark})" if (mark := wording.version_mark(version)) else ""),
                unmarked(wording.where(version.clusters, self.report))
                + (
                    f" (elsewhere {unmarked(wording.elsewhere(version))})" * bool(version.elsewhere)
                ),
            )
            for version in self.report.versions
        ]
        if not rows:
            return
        yield from self.title("Versions")
        # One long digest must not push every other row off the screen.
        names, moves = (
            min(max(len(row[column]) for row in rows), _WIDEST_COLUMN) for column in (0, 1)
        )
        for name, move, clusters in rows:
            yield f"  {name:{names}}  {self.paint(f'{move:{moves}}', bold=True)}  {clusters}"

    def changes(self) -> Iterator[str]:
        release = None
        if self.outline.changes:
            yield from self.title("Changes")
        for change in self.outline.changes:
            if change.release and change.release != release:
                yield ""
                chart = code(f"HelmRelease {change.release}")
                yield from self.prose(f"From the chart of {chart}:", "  ")
            release = change.release
            yield ""
            yield from self.change(change, "  " if release else "")

    def change(self, change: ObjectDiff, indent: str) -> Iterator[str]:
        sign, color = _ACTIONS[change.action]
        what = self.paint(f"{sign} {unmarked(wording.consequence(change))}", fg=color, bold=True)
        clusters = unmarked(wording.where(change.clusters, self.report, _NAMED_CLUSTERS))
        clusters += unmarked(wording.onward(change.destination))
        yield indent + " · ".join(filter(None, [what, wording.line_counts(change), clusters]))
        yield from self.prose(change.note, f"{indent}  ", dim=True)
        for line in filter(None, change.diff.split("\n")):
            yield f"{indent}  {self.paint(visible(line), fg=_DIFF_COLORS.get(line[0]))}"

    def title(self, message: str) -> list[str]:
        return ["", self.paint(unmarked(message), bold=True, underline=True)]

    def prose(self, message: str, lead: str = "", **style: Any) -> list[str]:
        """A message, wrapped. Its code is coloured or, without colour, keeps its backticks."""
        if not message:
            return []
        lines = _wrapped(message, self.width - len(lead)) if self.width else [printable(message)]
        in_code = False
        painted: list[str] = []
        for line in lines:
            runs = []
            for index, run in enumerate(line.split("`") if self.color else [line]):
                in_code ^= index > 0
                runs.append(self.paint(run, **({"fg": "cyan"} if in_code and not style else style)))
            start = self.paint(lead, **style) if lead.strip() and not painted else " " * len(lead)
            painted.append(start + "".join(runs))
        return painted

    def paint(self, text: str, **style: Any) -> str:
        return click.style(text, **style) if self.color and text and any(style.values()) else text


def _wrapped(message: str, width: int) -> list[str]:
    """Code that fits on a line stays in one piece, so that it can be copied."""
    glued = "".join(
        (f"`{run}`".replace(" ", "\0") if len(run) < width else f"`{run}`") if is_code else run
        for run, is_code in spans(message)
    )
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]
