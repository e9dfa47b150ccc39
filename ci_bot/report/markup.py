"""Markdown in which other people's text stays text.

Forges look for mentions, references, emoji and addresses after they have parsed the Markdown, so
a backslash does not stop them. They do leave code alone: any word that could mean something to a
forge is therefore written as code.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from itertools import groupby
from urllib.parse import quote

from ci_bot.core.text import printable
from ci_bot.report.wording import spans, visible_lines

# Invisible. It breaks up the few sequences that have a meaning even inside code.
_JOINER = "\u2060"

_WORD = re.compile(r"""([("']*)(\S*[^\s.,;:!?)"']|)([.,;:!?)"']*)(\s*)""")
_ACTIVE = re.compile(
    r"""
      [@#!$&~^*`<>\[\]{}|\\:] | %. | ^/
    | (?i: www\. | gh-\d | (?<![a-z0-9]) [0-9a-f]{7,64} (?![a-z0-9]) )  # address, issue, commit
    | (?<![A-Z]) (?!UTF-) [A-Z][A-Z0-9_]+ -\d                           # an outside tracker's issue
    """,
    re.VERBOSE,
)
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=:]))")


def text(message: str, links: Mapping[str, str] | None = None) -> str:
    """One line from a message, whose backticks mark code. `links` has addresses for some code."""
    return _line(spans(message), links or {})


def plain(user_text: str) -> str:
    """One line from raw text, in which nothing is markup."""
    return _line([(printable(" ".join(user_text.split())), False)], {})


def cell(message: str) -> str:
    """Like `text`, for a table, where a bar ends the cell even inside code."""
    return text(message).replace("|", r"\|")


def html(message: str) -> str:
    """Like `text`, for the inside of an HTML element such as <summary>."""
    return "".join(
        f"<code>{escape(run, quote=False)}</code>" if is_code else run
        for run, is_code in _defused(spans(message))
    )


def link(label: str, url: str) -> str:
    """A link whose text is the raw `label`, as code."""
    # At the start of a paragraph, "[…]:" would define a link instead.
    label = _code(printable(label)).replace("]:", f"]{_JOINER}:")
    return f"[{label}]({address(url)})"


def address(url: str) -> str:
    """A URL that cannot end the link that it is put in."""
    return quote(url, safe="%/:?#=&@+,;", errors="replace")


def fenced(text: str, language: str = "") -> str:
    """A code block. Only a suggestion, which the forge will commit, is kept to the letter."""
    if not language.startswith("suggestion"):
        text = _without_markers(visible_lines(text))
        # GitHub's parser counts a fence's length only so far.
        text = text.replace("`" * 32, "`" * 32 + _JOINER)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = [fence + re.sub(r"[^\w:+-]", "", language), *text.split("\n"), fence]
    # Markdown takes a fence's indentation off its lines. GitLab's own scans for quick actions and
    # quotes, which in some versions lose track of fences, only look at the start of a line.
    indent = " " if any(line.startswith(("/", ">>>")) for line in lines) else ""
    return "\n".join(indent + line for line in lines)


def _line(runs: Iterable[tuple[str, bool]], links: Mapping[str, str]) -> str:
    parts = []
    for run, is_code in _defused(runs):
        if not is_code:
            parts.append(run.replace("_", r"\_"))
        elif run in links and not "".join(parts).endswith("!"):
            parts.append(link(run, links[run]))
        else:
            parts.append(_code(run))
    return _BLOCK_START.sub(r"\1\\", "".join(parts).strip())


def _defused(runs: Iterable[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """The same runs, with active words turned into code and touching runs joined."""
    pieces = (piece for run in runs for piece in ([run] if run[1] else _words(run[0])) if piece[0])
    for is_code, group in groupby(pieces, key=lambda piece: piece[1]):
        yield "".join(run for run, _ in group), is_code


def _words(prose: str) -> Iterator[tuple[str, bool]]:
    for opening, word, closing, space in _WORD.findall(prose):
        yield opening, False
        yield word, bool(_ACTIVE.search(word) or (word.endswith("%") and '"' in closing))
        yield closing + space, False


def _code(run: str) -> str:
    run = _without_markers(run).replace("`", "'")
    # Markdown drops one space from each end of code that has both.
    padded = run.startswith(" ") and run.endswith(" ") and run.strip()
    return f"` {run} `" if padded else f"`{run or ' '}`"


def _without_markers(text: str) -> str:
    """The bot finds its hidden markers in a comment's source, where code would not hide one."""
    return text.replace("<!--", f"<!{_JOINER}--")
