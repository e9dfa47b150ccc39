"""The whole report as one page that loads nothing else.

Findings are written here, so they can be read where scripts are blocked. The grid and the diffs
are data, which the scripts in page/ draw as far as they are looked at.
"""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from jinja2 import Environment
from markupsafe import Markup, escape

from ci_bot.core.findings import Finding, Location
from ci_bot.core.objects import Json
from ci_bot.core.report import ObjectDiff, Report, Revisions
from ci_bot.core.text import code, printable
from ci_bot.report import wording
from ci_bot.report.headline import headline, phrases, tone
from ci_bot.report.markdown import template_environment
from ci_bot.report.outline import Outline
from ci_bot.report.wording import spans, visible_lines

# Holds no hash, so that it also suits a page that an earlier release stored. Each page adds a
# second policy, which admits only its own script and style.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'"
)

_STYLES = ("frame.css", "content.css")
_SCRIPTS = ("elements.js", "diff.js", "grid.js", "changes.js", "filters.js")


@dataclass(frozen=True)
class Origin:
    """Where on its forge a report comes from."""

    repository: str
    home: str
    # From the repository's page, a commit, a path and a line to that line's address.
    line_url: Callable[[str, str, str, int], str]
    # The merge request as its forge writes it, such as "#12", and its page.
    request: str = ""
    request_url: str = ""

    def address(self, revisions: Revisions, at: Location) -> str:
        commit = revisions.base if at.side == "base" else revisions.head
        return _web(self.line_url(self.home, commit, at.file, at.line))


def render(report: Report, origin: Origin | None = None, notes: Sequence[str] = ()) -> str:
    """`notes` are messages to show under the headline."""

    def address(at: Location) -> str:
        return origin.address(report.revisions, at) if origin else ""

    def linked(message: str, finding: Finding) -> Markup:
        places = filter(None, (*finding.related, finding.location))
        return _message(message, {code(at).strip("`"): address(at) for at in places})

    outline = Outline.of(report)
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    data = json.dumps(_data(report, outline), separators=(",", ":"))
    page = _templates().get_template("page.html.j2")
    return page.render(
        report=report,
        outline=outline,
        origin=origin,
        notes=notes,
        address=address,
        linked=linked,
        title=headline(report),
        headline=phrases(report, outline),
        tone=tone(report, outline),
        policies=[CONTENT_SECURITY_POLICY, f"script-src {_hash(script)}; style-src {_hash(style)}"],
        style=Markup(style),
        script=Markup(script),
        # Only "<" could end the element that holds the data.
        data=Markup(data.replace("<", "\\u003c")),
    )


def with_banner(page: str, message: str) -> str:
    """For a page that is stored, also one from an earlier release."""
    banner = Markup('<p class="caveat banner" role="alert">{}</p>').format(_message(message))
    return page.replace("<body>", f"<body>\n{banner}", 1)


def notice(title: str, message: str) -> str:
    """A page in place of a report."""
    style = _joined(_STYLES[:1])
    page = _templates().get_template("notice.html.j2")
    return page.render(title=title, text=message, style=Markup(style))


def _data(report: Report, outline: Outline) -> Json:
    # Thousands of changes share a few sets of clusters.
    groups: dict[tuple[tuple[str, ...], str], int] = {}

    def described(change: ObjectDiff) -> Json:
        return {
            "action": change.action,
            "object": printable(change.object),
            "group": groups.setdefault((change.clusters, change.destination), len(groups)),
            "kustomization": printable(change.kustomization),
            "release": printable(change.release or ""),
            "note": spans(change.note),
            "diff": visible_lines(change.diff),
            "added": change.lines_added,
            "removed": change.lines_removed,
            "variants": list(map(described, change.variants)),
        }

    changes = list(map(described, outline.changes))
    grid: dict[str, dict[str, str]] = {}
    for cell in report.kustomizations:
        grid.setdefault(printable(cell.name), {})[printable(cell.cluster)] = cell.state
    return {
        "clusters": _names(report.clusters),
        "groups": [
            {
                "clusters": _names(group),
                "label": spans(wording.where(group, report) + wording.onward(destination)),
            }
            for group, destination in groups
        ],
        "grid": sorted(grid.items()),
        "changes": changes,
    }


def _names(names: Iterable[str]) -> list[str]:
    return [printable(name) for name in names]


def _message(message: str, links: Mapping[str, str] | None = None) -> Markup:
    """`links` has addresses for some of its code."""

    def as_code(run: str) -> Markup:
        shown, url = Markup("<code>{}</code>").format(run), (links or {}).get(run)
        return Markup('<a href="{}">{}</a>').format(url, shown) if url else shown

    return Markup().join(
        as_code(run) if is_code else escape(run) for run, is_code in spans(message)
    )


def _web(url: str) -> str:
    """The address comes from a forge's answer, and a link of another scheme could run a script."""
    return url if url.startswith(("https://", "http://")) else ""


def _joined(names: Iterable[str]) -> str:
    folder = files("ci_bot.report") / "page"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _templates() -> Environment:
    templates = template_environment(autoescape=True)
    templates.filters.update(
        message=_message,
        web=_web,
        visible=visible_lines,
        names=lambda names: json.dumps(_names(names)),
    )
    return templates
