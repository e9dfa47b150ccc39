"""Keeps the one summary comment up to date."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ci_bot.core.report import Report
from ci_bot.core.text import code
from ci_bot.report import markdown, markup
from ci_bot.service.conversation.audience import Audience
from ci_bot.service.conversation.markers import digest


def show_report(
    audience: Audience, report: Report, notes: Sequence[str] = (), report_url: str = ""
) -> str:
    """Returns the comment's address, or nothing if no comment is due."""
    render = partial(
        markdown.render,
        limit=audience.room,
        report_url=report_url or None,
        command=audience.prefix or None,
        notes=notes,
    )
    # The same result, reached later or on a newer target, is not worth an edit.
    timeless = replace(report, seconds=0, revisions=replace(report.revisions, base="0" * 40))
    return _show(
        audience,
        render(report, link=partial(audience.link, report.revisions)),
        digest(render(timeless)),
        is_due=bool(report.findings or report.changes or notes),
    )


def show_problem(audience: Audience, title: str, messages: Sequence[str]) -> str:
    """In place of a report, which would otherwise stay up for a commit that it is not about."""
    footer = [audience.request.head[:7], *([f"{audience.prefix} help"] if audience.prefix else [])]
    paragraphs = [
        f"**❌ {markup.text(title)}**",
        *(markup.text(message[:2000]) for message in messages[:10]),
        f"<sub>{' · '.join(markup.text(code(part)) for part in footer)}</sub>",
    ]
    text = "\n\n".join(paragraphs)
    return _show(audience, text, digest(text), is_due=True)


def _show(audience: Audience, text: str, content: str, is_due: bool) -> str:
    forge, request = audience.forge, audience.request
    body = audience.mark("summary", text, digest=content)
    if not (existing := audience.own(forge.comments(request), "summary")):
        return forge.add_comment(request, body).url if is_due else ""
    if existing[0].fields.get("digest") != content:
        forge.edit(request, existing[0].comment, body)
    return existing[0].comment.url
