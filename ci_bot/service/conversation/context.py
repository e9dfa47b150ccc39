"""Everything that a job works with: the forge, the mirrors and the store."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from errno import ENOSPC
from functools import cached_property, partial

from redis import Redis

from ci_bot.core.config.service import ForgeSettings, Settings
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.command import GitError
from ci_bot.core.git.comparison import Comparison, HostFleet, compare
from ci_bot.core.git.mirror import Mirror, MirrorFetchFailed
from ci_bot.core.git.repository import Repository, open_repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.report import Report
from ci_bot.core.text import code
from ci_bot.core.tools import confine
from ci_bot.forges.errors import Refused
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import Forge, Home, MergeRequest, User
from ci_bot.forges.registry import connect
from ci_bot.report import html, json, markdown
from ci_bot.review.pipeline import Options
from ci_bot.service import metrics
from ci_bot.service.conversation import verdicts
from ci_bot.service.conversation.comments import Conversation
from ci_bot.service.conversation.names import any_is_in
from ci_bot.service.store.allowance import Allowance
from ci_bot.service.store.records import Record, Records, put_banner, put_page
from ci_bot.service.store.roster import Roster
from ci_bot.service.store.tasks import Task, Tasks

# Renovate, Dependabot and Updatecli, which often run with a person's token.
_BRANCHES_OF_BOTS = ("renovate/*", "dependabot/*", "dependabot-*", "updatecli_*")


class FleetUnreadable(CiBotError):
    pass


class FleetCopy:
    """A tenant's fleet. Each branch is fetched once, so that all of a job sees the same commit."""

    def __init__(self, forge: Forge, path: str, branch: str) -> None:
        try:
            default, self.mirror = forge.home().default_branch, Mirror(forge.remote)
        except Refused as refusal:
            raise FleetUnreadable(
                f"The bot cannot read the fleet {code(path)} ({refusal.status}). Give it read "
                "access, or correct `fleets` in `app.yaml`."
            ) from None
        self.tip = self.mirror.fetch(branch or default)
        self._tips = {branch or default: self.tip}
        self._lock = threading.Lock()

    def within(self, repository: Repository, tenant_urls: tuple[str, ...]) -> HostFleet:
        def on_branch(branch: str) -> Tree | None:
            with self._lock:
                tip = self._tip_of(branch)
                return repository.tree(tip) if tip else None

        repository.borrow(self.mirror.path)
        repository.blobs.verify_trees(self.tip)
        return HostFleet(repository.tree(self.tip), tenant_urls, on_branch)

    def _tip_of(self, branch: str) -> str:
        if branch not in self._tips:
            try:
                self._tips[branch] = self.mirror.fetch(branch)
            except MirrorFetchFailed as failure:
                if "couldn't find remote ref" not in str(failure):
                    raise
                self._tips[branch] = ""
        return self._tips[branch]


@dataclass(frozen=True)
class JobContext:
    settings: Settings
    valkey: Redis
    task: Task
    options: Options = field(default_factory=Options)

    @cached_property
    def forge(self) -> Forge:
        return self.connect(self.task.event.repository)

    def connect(self, repository: str, **changes: object) -> Forge:
        """To any repository of the same forge. `changes` are to the settings."""
        settings, name = self.settings.model_copy(update=changes), self.task.forge
        return connect(settings, name, repository, self._allowance(repository))

    @property
    def allowance(self) -> Allowance:
        return self._allowance(self.task.event.repository)

    def _allowance(self, repository: str) -> Allowance:
        return Allowance(self.valkey, self.settings, self.task.forge, repository)

    @cached_property
    def home(self) -> Home:
        return self.forge.home()

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.forge.remote)

    @cached_property
    def tips(self) -> dict[str, str]:
        """Of the forge's branches. Asking git costs no API call."""
        refs = self.mirror.remote_refs("refs/heads/*")
        return {ref.removeprefix("refs/heads/"): commit for ref, commit in refs.items()}

    @cached_property
    def host(self) -> FleetCopy | None:
        if not (named := self.own_settings.fleet_of(self.task.event.repository)):
            return None
        return FleetCopy(self.connect(named[0]), *named)

    @cached_property
    def records(self) -> Records:
        return Records(self.valkey, self.task.forge, self.task.event.repository)

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.valkey, self.task.forge)

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self.valkey)

    @property
    def prefix(self) -> str:
        """What slash commands start with."""
        return self.settings.commands.prefix

    @property
    def is_advisory(self) -> bool:
        return self.own_settings.is_advisory(self.task.event.repository)

    @property
    def is_watched(self) -> bool:
        return self.own_settings.watches(self.task.event.repository)

    def enqueue(self, kind: EventKind, **ids: object) -> None:
        """Queue a task that follows from this one."""
        self.tasks.add(self.task.then(kind, **ids))

    def conversation(self, request: MergeRequest) -> Conversation:
        return Conversation(self.settings, self.forge, request, self.prefix)

    def store_page(
        self,
        outcome: verdicts.Outcome,
        report_id: str,
        origin: html.Origin,
        notes: Sequence[str] = (),
    ) -> str:
        """The address of the full report, or nothing if there is none."""
        if not (isinstance(outcome, Report) and self.settings.public_url):
            self.supersede_page(report_id, "A later review of this commit gave no report.")
            return ""
        page, policy = html.render(outcome, origin, notes), html.CONTENT_SECURITY_POLICY
        link = partial(origin.address, outcome.revisions)
        others = {
            "json": json.render(outcome),
            "md": markdown.render(outcome, link=link, command=self.prefix, notes=notes),
        }
        put_page(self.valkey, report_id, page, policy, self.settings.report_days, **others)
        return f"{self.settings.public_url}/reports/{report_id}"

    def supersede_page(self, report_id: str, why: str) -> None:
        put_banner(self.valkey, report_id, f"This report is superseded. {why}")

    def retry_if_transient(self, outcome: verdicts.Outcome) -> None:
        if outcome.transient:
            self.tasks.try_again(self.task, verdicts.obstacle(outcome))

    def is_settled(self, request: MergeRequest, record: Record | None) -> bool:
        """What passed in advisory mode, or under laxer rules for holds, must not stay green."""
        if not (record and record.settles(request)):
            return False
        is_as_strict = record.unattended == self.is_unattended(request)
        return is_as_strict and record.advisory == self.is_advisory

    def is_bot(self, user: User) -> bool:
        return any_is_in([user.name], self.own_settings.bots) or self.forge.is_bot(user)

    def is_unattended(self, request: MergeRequest) -> bool:
        """Nobody is likely to read its comment."""
        return any_is_in([request.source_branch], _BRANCHES_OF_BOTS) or self.is_bot(request.author)

    def options_for(self, request: MergeRequest) -> Options:
        """A fork could name any private source and read it in the diff, even once it is let in."""
        options = replace(self.options, unattended=self.is_unattended(request))
        if request.from_fork:
            return replace(options, sources=options.sources.for_a_fork())
        # Only here, where it is known to be no fork's. A merge queue's commit may hold one.
        live = self.settings.live_clusters(self.task.forge, self.task.event.repository)
        return replace(options, live={each.cluster: each.access for each in live})

    def refusal(self, request: MergeRequest, record: Record | None) -> verdicts.NoReport | None:
        """Why the merge request's files may not be rendered."""
        if not request.from_fork:
            return None
        if not confine.landlock_version():
            return verdicts.unconfined(self.prefix)
        trusted = record and record.trusted and record.head == request.head
        if trusted or self.settings.render_forks:
            return None
        return verdicts.from_fork(self.prefix, request.head)

    def lacks_branch(self, name: str) -> bool:
        """Of a branch that a cluster follows. A tenant's clusters follow those of its fleet."""
        return (self.host.mirror if self.host else self.mirror).lacks_branch(name)

    def fetch(self, request: MergeRequest) -> str:
        """Returns the target's tip."""
        ref = self.forge.head_ref(request.number)
        with metrics.timed(self.valkey, "fetch"):
            return self.mirror.fetch(request.target_branch, ref, request.head)

    @contextmanager
    def fetching(self, request: MergeRequest) -> Iterator[Future[str]]:
        """Fetches while the block runs."""
        _ = self.mirror  # which may log in, and a forge's client serves one thread
        with ThreadPoolExecutor(1) as background:
            yield background.submit(self.fetch, request)

    @contextmanager
    def compare(self, base: str, head: str, branch: str) -> Iterator[Comparison]:
        with self.repository(base, head) as (repository, host):
            comparison = compare(repository, base, head, target_branch=branch)
            yield replace(comparison, host=host, is_absent=self.lacks_branch)

    @contextmanager
    def repository(self, *commits: str) -> Iterator[tuple[Repository, HostFleet | None]]:
        """The mirror, in which `commits` are whole, and for a tenant its fleet."""
        copy = self.host
        used = [self.mirror, copy.mirror] if copy else [self.mirror]
        mirrors = {each: each.made_at() for each in used}
        try:
            with open_repository(self.mirror.path) as repository:
                host = copy.within(repository, self._own_urls) if copy else None
                if any(commits):
                    repository.blobs.verify_trees(*filter(None, commits))
                yield repository, host
        except GitError as error:
            if (full := os.strerror(ENOSPC)) in str(error):
                raise OSError(ENOSPC, full) from error  # which may pass, so it is tried again
            if any(
                each.made_at() != made or each.discard_if_broken() for each, made in mirrors.items()
            ):
                raise MirrorFetchFailed("The bot's copy of the repository was damaged.") from error
            raise

    @property
    def _own_urls(self) -> tuple[str, ...]:
        return self.forge.remote.url, *self.home.clone_urls

    @property
    def own_settings(self) -> ForgeSettings:
        return self.settings.forge(self.task.forge)
