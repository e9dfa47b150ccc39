"""Slash commands: what each does, and the role that it needs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.report import ObjectDiff, Report
from ci_bot.core.text import code, count, listing
from ci_bot.engine.discovery.clusters import UnknownCluster
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import MergeRequest, Role, User
from ci_bot.report import markdown, markup
from ci_bot.report.wording import clipped
from ci_bot.review import explain
from ci_bot.review.pipeline import Options, review
from ci_bot.service.conversation.command_syntax import Call
from ci_bot.service.conversation.comments import Conversation
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.records import Override, Record

_LONGEST_REASON = 400
_COMMIT = re.compile("[0-9a-f]{7,64}")
# For the lines around a code block, and for what escaping adds to it.
_MARGIN = 2000
_LONGEST_CAUSE = 450
_NAMED_CLUSTERS = 20
# A cluster, a kind and a name.
_MOST_WORDS = 3


class Declined(CiBotError):
    """Its message is the answer."""


@dataclass(frozen=True)
class Invocation:
    job: JobContext
    request: MergeRequest
    user: User
    call: Call

    @property
    def conversation(self) -> Conversation:
        return self.job.conversation(self.request)

    @property
    def record(self) -> Record | None:
        record = self.job.records.get(self.request.number)
        return record if record and record.head == self.request.head else None

    @property
    def options(self) -> Options:
        return self.job.options_for(self.request)

    def spelled(self, command: str) -> str:
        return code(f"{self.job.prefix} {command}")

    def saw(self, record: Record) -> bool:
        """False if a push or a new result came between the comment and now."""
        return record.since <= self.job.task.received

    @contextmanager
    def comparison(self) -> Iterator[Comparison]:
        job, request = self.job, self.request
        if refusal := job.refusal(request, self.record):
            if refusal.can_override:  # no approval would help
                raise Declined(refusal.messages[0])
            raise Declined(
                "This commit comes from a fork. It is rendered only after someone with write "
                f"access comments {self.spelled('recheck')}."
            )
        with job.compare(job.fetch(request), request.head, request.target_branch) as change:
            try:
                yield change
            except UnknownCluster as error:  # most often, none was named
                raise Declined(f"{error} {_usage(self)}") from None


def recheck(invocation: Invocation) -> str:
    """Like `override`, it queues a review, which does the writing."""
    job, request, record = invocation.job, invocation.request, invocation.record
    commit = code(request.head[:7])
    if (refusal := job.refusal(request, record)) and not refusal.can_override:
        named = filter(_COMMIT.fullmatch, invocation.call.arguments)
        if not (record and invocation.saw(record) and all(map(request.head.startswith, named))):
            job.enqueue(EventKind.LOOK, number=request.number)
            raise Declined(
                f"The fork is at {commit}, which may not be the commit that you mean. Read it, "
                f"then comment {invocation.spelled('recheck')} again."
            )
        record.trusted = True
        job.records.put(request.number, record)
    job.enqueue(EventKind.RERUN, number=request.number, asked=True)
    return markup.text(f"Checking {commit} again. The status will show the result.")


def accept(invocation: Invocation) -> str:
    """Covers what its giver could see, whichever commit is the head by now."""
    job, request, record = invocation.job, invocation.request, invocation.record
    _refuse_a_bot(invocation)
    _refuse_if_skipped(invocation)
    holds = job.records.holds(request.number)
    seen = [stake for stake, since in holds.shown.items() if since <= job.task.received]
    is_later = bool(holds.waiting.keys() - seen)
    if not holds.waiting.keys() & seen:
        if is_later or not (record and record.settles(request)):
            raise _not_in_yet(invocation)
        # A first try of this job may have stored the acceptance, and died.
        if not set(record.errors).isdisjoint(holds.shown):
            job.enqueue(EventKind.REFRESH, number=request.number)
        if people := sorted({holds.accepted[stake] for stake in seen}):
            return markup.text(f"All that was held is accepted, by {listing(people)}.")
        rest = f" An error needs {invocation.spelled('override REASON')}." if record.errors else ""
        raise Declined(f"Nothing is held, so there is nothing to accept.{rest}")
    holds.accepted = dict.fromkeys(seen, invocation.user.name) | holds.accepted
    job.records.put_holds(request.number, holds)
    job.enqueue(EventKind.RERUN, number=request.number, asked=True)
    if is_later:
        return "Accepted what was held when you commented. More is held now, so read it again."
    return "Accepted. That outlasts a push, unless the push puts more at stake."


def _refuse_a_bot(invocation: Invocation) -> None:
    if invocation.job.is_bot(invocation.user):
        name = code(invocation.user.name)
        raise Declined(f"Only a person can accept what is held, and {name} is a bot's account.")


def _refuse_if_skipped(invocation: Invocation) -> None:
    if (record := invocation.record) and record.skipped:
        commit = code(record.head[:7])
        raise Declined(f"{commit} was not checked. Comment {invocation.spelled('recheck')} first.")


def _not_in_yet(invocation: Invocation) -> Declined:
    invocation.job.enqueue(EventKind.LOOK, number=invocation.request.number)
    commit = code(invocation.request.head[:7])
    return Declined(
        f"The result for {commit} was not in when you commented. Read it, then comment again."
    )


def override(invocation: Invocation) -> str:
    job, request, record = invocation.job, invocation.request, invocation.record
    commit = code(request.head[:7])
    if not invocation.call.rest:
        raise Declined(f"An override needs a reason: {invocation.spelled('override REASON')}.")
    if invocation.user.id == request.author.id and not job.settings.commands.author_may_override:
        raise Declined("Authors may not override their own changes here. Ask another maintainer.")
    _refuse_if_skipped(invocation)
    if not (record and record.settles(request) and invocation.saw(record)):
        raise _not_in_yet(invocation)
    if not record.errors:
        raise Declined(f"No error is reported for {commit}, so there is nothing to override.")
    if job.records.holds(request.number).waiting:
        _refuse_a_bot(invocation)
    reason = invocation.call.rest[:_LONGEST_REASON]
    record.override = Override(user=invocation.user.name, reason=reason, errors=record.errors)
    job.records.put(request.number, record)
    job.enqueue(EventKind.RERUN, number=request.number, asked=True)
    return markup.text(f"Overridden for {commit}. A new commit or a new error ends the override.")


def diff(invocation: Invocation) -> str:
    words = _cluster_first(invocation.call.arguments)
    if len(words) > _MOST_WORDS:
        raise Declined(f"Write it as {invocation.spelled('diff [cluster] [object]')}.")
    with invocation.comparison() as comparison:
        report = review(comparison, invocation.options)
    clusters, pattern = _filters(report, words)
    changes = [
        replace(change, clusters=shared)
        for change in report.changes
        if (shared := tuple(name for name in change.clusters if name in clusters))
        and _is_named(change, pattern)
    ]
    caveat = markup.text(_unbuilt(report, clusters))
    if changes:
        shown = markdown.changes(changes, limit=invocation.conversation.room - _MARGIN)
        return f"{shown}\n{caveat}".strip()
    if caveat:
        return f"{caveat}\n\nNothing else {'matches' if words else 'changes'}."
    if not words:
        return "No object changes."
    names = [*report.clusters, *(change.object.replace("/", " ", 1) for change in report.changes)]
    asked = " ".join(words[1:] if words[0] in clusters else words) or words[0]
    nearest = get_close_matches(asked, [name for name in names if name != asked], n=1)
    hint = f" Did you mean {code(nearest[0])}?" if nearest else ""
    return markup.text(f"No change matches {code(' '.join(words))}.{hint}")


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
    cluster, name = _cluster_and_object(invocation)
    with invocation.comparison() as comparison:
        manifest = explain.rendered(comparison, cluster, name, invocation.options)
    lines = manifest.removesuffix("\n").split("\n")
    shown, room = len(lines), invocation.conversation.room - _MARGIN
    while len((block := markup.fenced("\n".join(lines[:shown]), "yaml")).encode()) > room:
        shown = shown * 3 // 4
    command = code(f"ci-bot build --cluster {cluster}")
    rest = f"{count(len(lines) - shown, 'more line')} did not fit. {command} prints them."
    text = f"{_title(invocation, cluster, name)}\n\n{block}"
    return f"{text}\n\n{markup.text(rest)}" if shown < len(lines) else text


def why(invocation: Invocation) -> str:
    cluster, name = _cluster_and_object(invocation)
    with invocation.comparison() as comparison:
        steps = explain.why(comparison, cluster, name, invocation.options)
    text = _title(invocation, cluster, name) + "\n"
    for number, step in enumerate(steps, 1):
        line = f"\n{number}. {markup.text(step.message)}"
        if place := step.location:
            url = invocation.conversation.link(comparison.revisions, place)
            line += f" · {markup.link(str(place), url)}"
        if len((text + line).encode()) > invocation.conversation.room - _MARGIN:
            return f"{text}\n\n{count(len(steps) - number + 1, 'more step')} did not fit."
        text += line
    return text


def _cluster_first(words: list[str]) -> list[str]:
    """The summary writes "`Deployment shop/web` on `prod`". Several clusters are taken for all."""
    if "on" not in words[1:-1]:
        return words
    at = words.index("on", 1)
    named, clusters = words[:at], words[at + 1 :]
    return [*clusters, *named] if len(clusters) == 1 else named


def _filters(report: Report, words: list[str]) -> tuple[list[str], str]:
    """The first word is a cluster if one matches it, and otherwise the start of an object."""
    if matching := [name for name in report.clusters if words and _is_in(name, words[0])]:
        return matching, "/".join(words[1:])
    kinds = {change.object.partition("/")[0].lower() for change in report.changes}
    is_kind = len(words) == 2 and (words[0][0].isupper() or words[0].lower() in kinds)
    if len(words) > 1 and not is_kind:
        raise Declined(
            f"No cluster matches {code(words[0])}. Try {listing(report.clusters, _NAMED_CLUSTERS)}."
        )
    return list(report.clusters), "/".join(words)


def _is_in(cluster: str, pattern: str) -> bool:
    return fnmatchcase(cluster, pattern) or cluster.startswith(f"{pattern}/")


def _is_named(change: ObjectDiff, pattern: str) -> bool:
    """`web`, `Deployment/web` and `shop/*` all name `Deployment/shop/web`."""
    parts = iter(change.object.lower().split("/"))
    wanted = filter(None, pattern.lower().split("/"))
    return all(any(fnmatchcase(part, word) for part in parts) for word in wanted)


def _cluster_and_object(invocation: Invocation) -> tuple[str, str]:
    if len(words := _cluster_first(invocation.call.arguments)) < 2:
        raise Declined(_usage(invocation))
    return words[0], " ".join(words[1:])


def _usage(invocation: Invocation) -> str:
    usage = invocation.spelled(f"{invocation.call.name} CLUSTER OBJECT")
    return f"Write it as {usage}, with one cluster and an object such as `Deployment shop/web`."


def _title(invocation: Invocation, cluster: str, name: str) -> str:
    commit = code(invocation.request.head[:7])
    return markup.text(f"{code(name)} on {code(cluster)}, in a trial merge of {commit}:")


class Command(NamedTuple):
    run: Callable[[Invocation], str]
    role: Role
    arguments: str
    does: str


def _help(invocation: Invocation) -> str:
    rows = [
        f"| {invocation.spelled(f'{name} {c.arguments}'.strip())} | {c.does} | {WHO[c.role]} |"
        for name, c in COMMANDS.items()
    ]
    return "\n".join(["| command | does | who |", "| --- | --- | --- |", *rows])


COMMANDS: dict[str, Command] = {
    "help": Command(_help, Role.MEMBER, "", "lists the commands"),
    "recheck": Command(recheck, Role.WRITER, "", "reviews again; lets a fork's commit be rendered"),
    "diff": Command(diff, Role.MEMBER, "[cluster] [object]", "shows the full diff"),
    "render": Command(render, Role.MEMBER, "CLUSTER OBJECT", "shows the manifest, Secrets masked"),
    "why": Command(
        why, Role.MEMBER, "CLUSTER OBJECT", "lists the files and variables that made it"
    ),
    "accept": Command(accept, Role.WRITER, "", "lets what is held be merged"),
    "override": Command(
        override, Role.MAINTAINER, "REASON", "passes this commit with these errors and holds"
    ),
}
WHO = {
    Role.MEMBER: "members",
    Role.WRITER: "members with write access",
    Role.MAINTAINER: "maintainers",
}
