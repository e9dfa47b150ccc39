"""What a command is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.text import code
from ci_bot.forges.model import MergeRequest, User
from ci_bot.service.conversation.audience import Audience
from ci_bot.service.conversation.commands.parsing import Call
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.store.records import Record


class Declined(CiBotError):
    """Its message is the answer."""


@dataclass(frozen=True)
class Inquiry:
    desk: Desk
    request: MergeRequest
    user: User
    call: Call

    @property
    def audience(self) -> Audience:
        return self.desk.audience(self.request)

    @property
    def record(self) -> Record | None:
        record = self.desk.records.get(self.request.number)
        return record if record and record.head == self.request.head else None

    def spelled(self, command: str) -> str:
        return code(f"{self.desk.settings.commands.prefix} {command}")

    def saw(self, record: Record) -> bool:
        """False if a push or a new result came between the comment and now."""
        return record.since <= self.desk.task.received

    @contextmanager
    def comparison(self) -> Iterator[Comparison]:
        desk, request = self.desk, self.request
        if refusal := desk.refusal(request, self.record):
            if refusal.can_override:  # no approval would help
                raise Declined(refusal.messages[0])
            raise Declined(
                "This commit comes from a fork. It is rendered only after someone with write "
                f"access comments {self.spelled('recheck')}."
            )
        with desk.compare(desk.fetch(request), request.head, request.target_branch) as (_, change):
            yield change
