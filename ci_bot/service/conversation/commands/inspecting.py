"""Commands that show more than the summary does."""

from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from ci_bot.core.report import ObjectDiff, Report
from ci_bot.core.text import code, count, listing
from ci_bot.report import markdown, markup
from ci_bot.review import explain
from ci_bot.review.pipeline import review
from ci_bot.service.conversation.commands.inquiry import Declined, Inquiry

# For the lines around a code block, and for what escaping adds to it.
_MARGIN = 2000


def diff(inquiry: Inquiry) -> str:
    words = inquiry.call.arguments
    if len(words) > 2:
        raise Declined(f"Write it as {inquiry.spelled('diff [cluster] [object]')}.")
    with inquiry.comparison() as comparison:
        report = review(comparison, inquiry.desk.options_for(inquiry.request))
    clusters, pattern = _filters(report, words)
    changes = [
        replace(change, clusters=shared)
        for change in report.changes
        if (shared := tuple(name for name in change.clusters if name in clusters))
        and _is_named(change, pattern)
    ]
    if changes:
        return markdown.changes(changes, limit=inquiry.audience.room)
    failed = [
        k.name for k in report.kustomizations if k.state == "failed" and k.cluster in clusters
    ]
    caveat = f" {listing(dict.fromkeys(failed))} could not be rendered." if failed else ""
    if not words:
        return markup.text(f"No object changes.{caveat}")
    names = [*report.clusters, *(change.object for change in report.changes)]
    nearest = get_close_matches(words[-1], [name for name in names if name not in words], n=1)
    hint = f" Did you mean {code(nearest[0])}?" if nearest else ""
    return markup.text(f"No change matches {code(' '.join(words))}.{hint}{caveat}")


def render(inquiry: Inquiry) -> str:
    cluster, name = _cluster_and_object(inquiry)
    with inquiry.comparison() as comparison:
        manifest = explain.rendered(
            comparison, cluster, name, inquiry.desk.options_for(inquiry.request)
        )
    lines = manifest.removesuffix("\n").split("\n")
    shown = len(lines)
    while len((block := markup.fenced("\n".join(lines[:shown]), "yaml")).encode()) > _room(inquiry):
        shown = shown * 3 // 4
    command = code(f"ci-bot build --cluster {cluster}")
    rest = f"{count(len(lines) - shown, 'more line')} did not fit. {command} prints them."
    parts = [_title(inquiry, cluster, name), block, markup.text(rest) * (shown < len(lines))]
    return "\n\n".join(filter(None, parts))


def why(inquiry: Inquiry) -> str:
    cluster, name = _cluster_and_object(inquiry)
    with inquiry.comparison() as comparison:
        steps = explain.why(comparison, cluster, name, inquiry.desk.options_for(inquiry.request))
    text = _title(inquiry, cluster, name) + "\n"
    for number, step in enumerate(steps, 1):
        line = f"\n{number}. {markup.text(step.message)}"
        if place := step.location:
            url = inquiry.audience.link(comparison.revisions, place)
            line += f" · {markup.link(str(place), url)}"
        if len((text + line).encode()) > _room(inquiry):
            return f"{text}\n\n{count(len(steps) - number + 1, 'more step')} did not fit."
        text += line
    return text


def _filters(report: Report, words: list[str]) -> tuple[list[str], str]:
    """A single word is a cluster if one matches it, and otherwise an object."""
    matching = [name for name in report.clusters if words and _is_in(name, words[0])]
    if len(words) == 2 and not matching:
        raise Declined(f"No cluster matches {code(words[0])}. Try {listing(report.clusters, 20)}.")
    if matching:
        return matching, "".join(words[1:])
    return list(report.clusters), "".join(words)


def _is_in(cluster: str, pattern: str) -> bool:
    return fnmatchcase(cluster, pattern) or cluster.startswith(f"{pattern}/")


def _is_named(change: ObjectDiff, pattern: str) -> bool:
    """`web`, `Deployment/web` and `shop/*` all name `Deployment/shop/web`."""
    parts = iter(change.object.lower().split("/"))
    wanted = filter(None, pattern.lower().split("/"))
    return all(any(fnmatchcase(part, word) for part in parts) for word in wanted)


def _cluster_and_object(inquiry: Inquiry) -> tuple[str, str]:
    if len(words := inquiry.call.arguments) < 2:
        usage = inquiry.spelled(f"{inquiry.call.name} CLUSTER OBJECT")
        raise Declined(f"Write it as {usage}, with an object such as `Deployment/shop/web`.")
    return words[0], "/".join(words[1:])  # the summary writes `Deployment shop/web`


def _title(inquiry: Inquiry, cluster: str, name: str) -> str:
    commit = code(inquiry.request.head[:7])
    return markup.text(f"{code(name)} on {code(cluster)}, once {commit} is merged:")


def _room(inquiry: Inquiry) -> int:
    return inquiry.audience.room - _MARGIN
