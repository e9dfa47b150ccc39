"""Everything that a job works with."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from errno import ENOSPC
from functools import cached_property

from redis import Redis

from ci_bot.core.config.service import ForgeSettings, Settings
from ci_bot.core.git.command import GitError
from ci_bot.core.git.comparison import Comparison, HostFleet, compare
from ci_bot.core.git.mirror import FetchFailed, Mirror
from ci_bot.core.git.repository import Repository, open_repository
from ci_bot.core.report import Report
from ci_bot.core.tools import confine
from ci_bot.forges.model import Home, MergeRequest
from ci_bot.forges.protocol import Forge
from ci_bot.forges.registry import connect
from ci_bot.report import html
from ci_bot.review.pipeline import Options
from ci_bot.service.conversation import verdicts
from ci_bot.service.conversation.audience import Audience
from ci_bot.service.conversation.fleets import FleetCopy
from ci_bot.service.store import counters, pages
from ci_bot.service.store.records import Record, Records
from ci_bot.service.store.tasks import Task, Tasks


@dataclass(frozen=True)
class Desk:
    settings: Settings
    valkey: Redis
    task: Task
    options: Options = field(default_factory=Options)

    @cached_property
    def forge(self) -> Forge:
        return connect(self.settings, self.task.forge, self.task.event.repository)

    @cached_property
    def home(self) -> Home:
        return self.forge.home()

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.forge.remote)

    @cached_property
    def fleet(self) -> FleetCopy | None:
        if not (named := self._own_settings.fleet_of(self.task.event.repository)):
            return None
        return FleetCopy(connect(self.settings, self.task.forge, named[0]), *named)

    @cached_property
    def records(self) -> Records:
        return Records(self.valkey, self.task.forge, self.task.event.repository)

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self.valkey)

    @property
    def is_advisory(self) -> bool:
        return self._own_settings.is_advisory(self.task.event.repository)

    @property
    def is_watched(self) -> bool:
        return self._own_settings.watches(self.task.event.repository)

    def stage(self, name: str) -> AbstractContextManager[None]:
        return counters.timed(self.valkey, name)

    def audience(self, request: MergeRequest) -> Audience:
        return Audience(self.settings, self.forge, request, self.settings.commands.prefix)

    def store_page(self, outcome: verdicts.Outcome, report_id: str) -> str:
        """The address of the full report, or nothing if there is none."""
        if not (isinstance(outcome, Report) and self.settings.public_url):
            return ""
        page, policy = html.render(outcome), html.CONTENT_SECURITY_POLICY
        pages.put(self.valkey, report_id, page, policy, self.settings.report_days)
        return f"{self.settings.public_url}/reports/{report_id}"

    def retry_if_transient(self, outcome: verdicts.Outcome) -> None:
        if outcome.transient:
            self.tasks.try_again(self.task, verdicts.obstacle(outcome))

    def is_settled(self, request: MergeRequest, record: Record | None) -> bool:
        """What passed only in advisory mode must not stay green once that ends."""
        return bool(record and record.settles(request) and record.advisory == self.is_advisory)

    def options_for(self, request: MergeRequest) -> Options:
        """A fork could name any private source and read it in the diff, even once it is let in."""
        if request.from_fork:
            return replace(self.options, sources=self.options.sources.for_a_fork())
        return self.options

    def refusal(self, request: MergeRequest, record: Record | None) -> verdicts.Problem | None:
        """Why the merge request's files may not be rendered."""
        prefix = self.settings.commands.prefix
        if not request.from_fork:
            return None
        if not confine.landlock_version():
            return verdicts.unconfined(prefix)
        trusted = record and record.trusted and record.head == request.head
        if trusted or self.settings.render_forks:
            return None
        return verdicts.from_fork(prefix, request.head)

    def lacks_branch(self, name: str) -> bool:
        """Of a branch that a cluster follows. A tenant's clusters follow those of its fleet."""
        return (self.fleet.mirror if self.fleet else self.mirror).lacks_branch(name)

    def fetch(self, request: MergeRequest) -> str:
        """Returns the target's tip."""
        ref = self.forge.head_ref(request.number)
        with self.stage("fetch"):
            return self.mirror.fetch(request.target_branch, ref, request.head)

    @contextmanager
    def compare(self, base: str, head: str, branch: str) -> Iterator[tuple[Repository, Comparison]]:
        with self.repository(base, head) as (repository, fleet):
            comparison = compare(repository, base, head, target_branch=branch)
            yield repository, replace(comparison, fleet=fleet, is_absent=self.lacks_branch)

    @contextmanager
    def repository(self, *commits: str) -> Iterator[tuple[Repository, HostFleet | None]]:
        """The mirror, in which `commits` are whole, and for a tenant its fleet."""
        copy = self.fleet
        mirrors = {
            each: each.made_at() for each in (self.mirror, copy.mirror if copy else None) if each
        }
        try:
            with open_repository(self.mirror.path) as repository:
                urls = (self.forge.remote.url, *self.home.clone_urls) if copy else ()
                fleet = copy.within(repository, urls) if copy else None
                for commit in filter(None, commits):
                    repository.blobs.verify_trees(commit)
                yield repository, fleet
        except GitError as error:
            if (full := os.strerror(ENOSPC)) in str(error):
                raise OSError(ENOSPC, full) from error  # which may pass, so it is tried again
            if any(
                each.made_at() != made or each.discard_if_broken() for each, made in mirrors.items()
            ):
                raise FetchFailed("The bot's copy of the repository was damaged.") from error
            raise

    @property
    def _own_settings(self) -> ForgeSettings:
        return self.settings.forge(self.task.forge)
