"""The report as a comment. The wording is in templates/."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ci_bot.core.findings import Finding, Location
from ci_bot.core.report import ObjectDiff, Report
from ci_bot.core.text import code, count, listing
from ci_bot.report import markup, wording
from ci_bot.report.fitting import ALL, Detail, fit
from ci_bot.report.headline import phrases, tone
from ci_bot.report.messages import clipped
from ci_bot.report.outline import Outline, arranged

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
    return markup.text(message, {str(p): url for p in places if link and (url := link(p))})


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


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    # Fitting writes the same pieces many times.
    remembered = lru_cache(maxsize=4096)
    templates.filters.update(
        text=remembered(markup.text),
        with_links=markup.text,
        cell=markup.cell,
        html=remembered(markup.html),
        fenced=markup.fenced,
        address=markup.address,
        code=code,
        counted=count,
        listing=listing,
        clipped=clipped,
        place=_place,
        linked=_linked,
        diff=_diff,
        kinds=_kinds,
    )
    templates.globals.update(wording=wording, line_break="  ")
    return templates
