"""The commands that look closer: `diff`, `render` and `why`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import product

from ci_bot.core.findings import Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.report import ObjectDiff, Report
from ci_bot.core.text import code, count, listing
from ci_bot.engine.discovery.clusters import UnknownCluster
from ci_bot.report import markdown, markup
from ci_bot.report.wording import clipped
from ci_bot.review import explain
from ci_bot.review.pipeline import review
from ci_bot.service.conversation.command_syntax import Subject, subject
from ci_bot.service.conversation.invocation import Declined, Invocation

# For the lines around a code block, and for what escaping adds to it.
_MARGIN = 2000
_LONGEST_CAUSE = 450
_NAMED_CLUSTERS = 20
# A cluster, a kind and a name.
_MOST_WORDS = 3
# Of `render` and `why`, which answer for each cluster in turn.
_MOST_CLUSTERS = 5


def diff(invocation: Invocation) -> str:
    about = subject(invocation.call.arguments)
    if len(words := about.words) > _MOST_WORDS:
        raise Declined(f"Write it as {invocation.spelled('diff [cluster] [object]')}.")
    with invocation.comparison() as comparison:
        report = review(comparison, invocation.options)
    if about.clusters:
        clusters, pattern = _chosen(report.clusters, about), "/".join(words)
    else:
        clusters, pattern = _filters(report, words)
    changes = [
        replace(change, clusters=shared)
        for change in report.changes
        if (shared := tuple(name for name in change.clusters if name in clusters))
        and _is_named(change, pattern)
        and not change.is_noise
    ]
    caveat = markup.text(_unbuilt(report, clusters))
    if changes:
        shown = markdown.changes(changes, limit=invocation.conversation.room - _MARGIN)
        return f"{shown}\n{caveat}".strip()
    if caveat:
        return f"{caveat}\n\nNothing else {'matches' if words else 'changes'}."
    where = f" on {listing(clusters)}" if about.clusters else ""
    if not words:
        return markup.text(f"No object changes{where}.")
    names = [*report.clusters, *(change.object.replace("/", " ", 1) for change in report.changes)]
    asked = " ".join(words[1:] if words[0] in clusters else words) or words[0]
    nearest = get_close_matches(asked, [name for name in names if name != asked], n=1)
    hint = f" Did you mean {code(nearest[0])}?" if nearest else ""
    return markup.text(f"No change matches {code(' '.join(words))}{where}.{hint}")


def _unbuilt(report: Report, clusters: list[str]) -> str:
    """What has no diff because it fails. One that builds, and is then refused, has a diff."""
    built = {(name, each.kustomization) for each in report.changes for name in each.clusters}
    changed = {(name, each.object) for each in report.changes for name in each.clusters}
    # A change names its Kustomization on its first cluster only. An error names it on each.
    for each in report.findings:
        names = (name for name in each.clusters if (name, each.object) in changed)
        built.update(product(names, each.kustomizations))
    failed = [
        cell
        for cell in report.kustomizations
        if cell.state == "failed" and cell.cluster in clusters
        if (cell.cluster, cell.name) not in built
    ]
    if not failed:
        return ""
    owners = list(dict.fromkeys(cell.name for cell in failed))
    where = listing(dict.fromkeys(cell.cluster for cell in failed))
    errors = (
        e for e in report.findings if e.severity is Severity.ERROR and owners[0] in e.kustomizations
    )
    cause = next((f" {each.message}" for each in errors), "")
    return clipped(
        f"There is no diff for Kustomization {listing(owners)}, which fails on {where}.{cause}",
        _LONGEST_CAUSE,
    )


def render(invocation: Invocation) -> str:
    return _on_each_cluster(invocation, _rendered)


def why(invocation: Invocation) -> str:
    return _on_each_cluster(invocation, _explained)


def _on_each_cluster(
    invocation: Invocation, answer: Callable[[Invocation, Comparison, str, str, int], str]
) -> str:
    about = subject(invocation.call.arguments)
    if not about.clusters:
        about = Subject(about.words[1:], about.words[:1])
    if not (name := " ".join(about.words)):
        raise Declined(_usage(invocation))
    commit, parts = code(invocation.request.head[:7]), []
    with invocation.comparison() as comparison:
        clusters = list(about.clusters)
        if "*" in clusters:
            clusters = _chosen(review(comparison, invocation.options).clusters, about)
        shown, rest = clusters[:_MOST_CLUSTERS], clusters[_MOST_CLUSTERS:]
        room = invocation.conversation.room // max(len(shown), 1) - _MARGIN
        for cluster in shown:
            title = markup.text(f"{code(name)} on {code(cluster)}, in a trial merge of {commit}:")
            try:
                parts += [title, answer(invocation, comparison, cluster, name, room)]
            except UnknownCluster as error:  # most often, none was named
                raise Declined(f"{error} {_usage(invocation)}") from None
    if rest:
        parts.append(markup.text(f"That leaves out {listing(rest)}. Name a cluster to see it."))
    return "\n\n".join(parts)


def _rendered(
    invocation: Invocation, comparison: Comparison, cluster: str, name: str, room: int
) -> str:
    manifest = explain.rendered(comparison, cluster, name, invocation.options)
    lines = manifest.removesuffix("\n").split("\n")
    shown = len(lines)
    while len((block := markup.fenced("\n".join(lines[:shown]), "yaml")).encode()) > room:
        shown = shown * 3 // 4
    command = code(f"ci-bot build --cluster {cluster}")
    rest = f"{count(len(lines) - shown, 'more line')} did not fit. {command} prints them."
    return f"{block}\n\n{markup.text(rest)}" if shown < len(lines) else block


def _explained(
    invocation: Invocation, comparison: Comparison, cluster: str, name: str, room: int
) -> str:
    steps, text = explain.why(comparison, cluster, name, invocation.options), ""
    for number, step in enumerate(steps, 1):
        line = f"{number}. {markup.text(step.message)}"
        if place := step.location:
            url = invocation.conversation.link(comparison.revisions, place)
            line += f" · {markup.link(str(place), url)}"
        if len((text + line).encode()) > room:
            return f"{text}\n{count(len(steps) - number + 1, 'more step')} did not fit."
        text += f"{line}\n"
    return text.rstrip()


def _chosen(clusters: Sequence[str], about: Subject) -> list[str]:
    for pattern in about.clusters:
        if not any(_is_in(name, pattern) for name in clusters):
            raise _no_such_cluster(pattern, clusters)
    wanted = (name for name in clusters if any(_is_in(name, each) for each in about.clusters))
    return [name for name in wanted if name not in about.but]


def _no_such_cluster(pattern: str, clusters: Sequence[str]) -> Declined:
    return Declined(
        f"No cluster matches {code(pattern)}. Try {listing(clusters, _NAMED_CLUSTERS)}."
    )


def _filters(report: Report, words: Sequence[str]) -> tuple[list[str], str]:
    """The first word is a cluster if one matches it, and otherwise the start of an object."""
    if matching := [name for name in report.clusters if words and _is_in(name, words[0])]:
        return matching, "/".join(words[1:])
    kinds = {change.object.partition("/")[0].lower() for change in report.changes}
    is_kind = len(words) == 2 and (words[0][0].isupper() or words[0].lower() in kinds)
    if len(words) > 1 and not is_kind:
        raise _no_such_cluster(words[0], report.clusters)
    return list(report.clusters), "/".join(words)


def _is_in(cluster: str, pattern: str) -> bool:
    return fnmatchcase(cluster, pattern) or cluster.startswith(f"{pattern}/")


def _is_named(change: ObjectDiff, pattern: str) -> bool:
    """`web`, `Deployment/web` and `shop/*` all name `Deployment/shop/web`."""
    parts = iter(change.object.lower().split("/"))
    wanted = filter(None, pattern.lower().split("/"))
    return all(any(fnmatchcase(part, word) for part in parts) for word in wanted)


def _usage(invocation: Invocation) -> str:
    usage = invocation.spelled(f"{invocation.call.name} CLUSTER OBJECT")
    return f"Write it as {usage}, with a cluster and an object such as `Deployment shop/web`."
