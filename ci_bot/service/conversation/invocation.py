"""A slash command as it was given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.text import code
from ci_bot.forges.protocol import MergeRequest, User
from ci_bot.review.pipeline import Options
from ci_bot.service.conversation.command_syntax import Call
from ci_bot.service.conversation.comments import Conversation
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.records import Record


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
            yield change
