"""The report as a comment, shortened until it fits. The wording is in templates/."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ci_bot.core.findings import Finding, Location
from ci_bot.core.report import ObjectDiff, Report
from ci_bot.core.text import code, count, listing
from ci_bot.report import markup, wording
from ci_bot.report.headline import phrases, tone
from ci_bot.report.outline import Outline, arranged
from ci_bot.report.wording import clipped

ALL = sys.maxsize


@dataclass(frozen=True)
class Detail:
    """How many of each thing a comment shows. What is left out is counted."""

    diff_lines: int = ALL  # of each diff
    diffs: int = ALL
    names: int = ALL  # changed objects, with a diff or without
    asides: int = ALL  # in each of: notices, not checked, already on the target branch
    versions: int = ALL
    explained_warnings: int = ALL
    warnings: int = ALL
    explained_holds: int = ALL
    holds: int = ALL
    characters: int = ALL  # of each message
    explained_errors: int = ALL  # the others have their place and cause
    described_errors: int = ALL  # the others have their place and rule
    errors: int = ALL

    @property
    def shortened(self) -> bool:
        return self != Detail()


# The least important detail goes first. Each is lowered to its floor before the next.
_SACRIFICES = (
    ("diff_lines", 12),
    ("diffs", 0),
    ("asides", 20),
    ("versions", 20),
    ("names", 0),
    ("asides", 0),
    ("versions", 0),
    ("explained_warnings", 0),
    ("warnings", 0),
    ("characters", 1000),
    ("explained_holds", 3),
    ("holds", 3),
    ("explained_errors", 3),
    ("described_errors", 3),
    ("explained_errors", 0),
    ("described_errors", 0),
    # The errors do not all fit even bare. Then three with their fix beat a few more names.
    ("explained_errors", 3),
    ("errors", 3),
    ("explained_errors", 0),
    ("explained_holds", 0),
    ("holds", 0),
    ("errors", 0),
)

Writer = Callable[[Detail], Iterable[str]]


def fit(write: Writer, limit: int | None) -> str | None:
    """The fullest text within `limit` bytes of UTF-8, or None if even the barest is longer."""
    detail = Detail()
    text = _within(write(detail), ALL if limit is None else limit)
    if text is not None or limit is None:
        return text
    for name, floor in _SACRIFICES:
        detail = replace(detail, **{name: floor})
        text = _within(write(detail), limit)
        if text is None:
            continue
        # Nothing takes less than a byte, so `limit` of anything is too much.
        enough, too_much = floor, limit
        while too_much - enough > 1:
            middle = min((enough + too_much) // 2, 2 * enough + 16)
            if (fuller := _within(write(replace(detail, **{name: middle})), limit)) is None:
                too_much = middle
            else:
                enough, text = middle, fuller
        return text
    return None


def _within(pieces: Iterable[str], limit: int) -> str | None:
    """Stops at the limit, so an attempt costs the same however large the report is."""
    kept = []
    for piece in pieces:
        limit -= len(piece.encode())
        if limit < 0:
            return None
        kept.append(piece)
    return "".join(kept)


Link = Callable[[Location], str]

_LONGEST_NOTE = 2000
_LONGEST_TRIMMED_LINE = 240
# Keeps a thread far below every forge's limit, with room for a suggestion.
_THREAD = Detail(characters=3000)


def render(
    report: Report,
    *,
    limit: int | None = None,
    link: Link | None = None,
    report_url: str | None = None,
    command: str | None = None,
    notes: Sequence[str] = (),
) -> str:
    """The summary comment, in at most `limit` bytes of UTF-8.

    `link` gives the address of a line, `command` is the prefix of slash commands, and `notes` are
    messages to show under the headline.
    """
    outline = Outline.of(report)
    headline = phrases(report, outline)
    text = _fitted(
        "summary.md.j2",
        limit,
        report=report,
        outline=outline,
        changes=outline.changes,
        headline=headline,
        tone=tone(report, outline),
        notes=[clipped(note, _LONGEST_NOTE) for note in notes],
        link=link,
        report_url=report_url,
        rule_urls=rule_urls(report, report_url),
        command=command,
    )
    return text or _cut(" · ".join(headline), limit or 0)


def rule_urls(report: Report, report_url: str | None) -> dict[str, str]:
    """Where the report's page explains each rule."""
    return {rule.id: f"{report_url}#rule-{rule.id}" for rule in report.rules} if report_url else {}


def finding(
    finding: Finding, link: Link | None = None, rule_urls: dict[str, str] | None = None
) -> str:
    """The body of an inline thread, to which a suggestion can be added."""
    template = _templates().get_template("thread.md.j2")
    return template.render(
        finding=finding, link=link, rule_urls=rule_urls or {}, report=None, detail=_THREAD
    ).strip()


def changes(changes: Sequence[ObjectDiff], *, limit: int | None) -> str:
    """Diffs alone, in at most `limit` bytes of UTF-8."""
    shown = arranged(changes)
    text = _fitted("diffs.md.j2", limit, changes=shown, report=None)
    return text or _cut(count(len(shown), "change"), limit or 0)


def _fitted(name: str, limit: int | None, **values: Any) -> str:
    template = _templates().get_template(name)
    text = fit(lambda detail: template.generate(values, detail=detail), limit)
    return text.rstrip() + "\n" if text else ""


def _cut(message: str, limit: int) -> str:
    """For a limit that not even a count of everything fits in."""
    shorter = (markup.text(clipped(message, length)) for length in range(len(message), 0, -1))
    return next((text for text in shorter if len(text.encode()) <= limit), "")


def _place(location: Location, link: Link | None) -> str:
    url = link(location) if link else ""
    return markup.link(str(location), url) if url else markup.text(code(location))


def _linked(message: str, finding: Finding, link: Link | None) -> str:
    """A finding's message, with links on the lines that it names."""
    places = [place for place in finding.related if code(place) in message]
    links = {code(p).strip("`"): url for p in places if link and (url := link(p))}
    return markup.text(message, links)


def _diff(diff: str, most_lines: int) -> tuple[str, int]:
    """A diff as a code block, and how many of its lines that leaves out."""
    if most_lines == ALL:
        return markup.fenced(diff, "diff"), 0
    lines = diff.removesuffix("\n").split("\n")
    shown = [
        line if len(line) <= _LONGEST_TRIMMED_LINE else line[:_LONGEST_TRIMMED_LINE] + "…"
        for line in lines[:most_lines]
    ]
    return markup.fenced("\n".join(shown), "diff"), len(lines) - len(shown)


def _kinds(changes: Sequence[ObjectDiff]) -> list[tuple[str, int]]:
    return Counter(change.object.partition("/")[0] for change in changes).most_common()


def template_environment(autoescape: bool) -> Environment:
    """Also for the HTML page."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=autoescape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.filters.update(code=code, listing=listing)
    templates.globals.update(wording=wording)
    return templates


@cache
def _templates() -> Environment:
    templates = template_environment(autoescape=False)
    # Fitting writes the same pieces many times.
    remembered = lru_cache(maxsize=4096)
    templates.filters.update(
        text=remembered(markup.text),
        with_links=markup.text,
        cell=markup.cell,
        html=remembered(markup.html),
        fenced=markup.fenced,
        address=markup.address,
        counted=count,
        clipped=clipped,
        place=_place,
        linked=_linked,
        diff=_diff,
        kinds=_kinds,
    )
    templates.globals.update(line_break="  ")
    return templates
