"""Where the bot is speaking."""

from collections.abc import Iterable
from dataclasses import dataclass

from ci_bot.core.config.service import Settings
from ci_bot.core.findings import Location
from ci_bot.core.report import Revisions
from ci_bot.forges.model import Comment, MergeRequest
from ci_bot.forges.protocol import Forge
from ci_bot.service.conversation import markers
from ci_bot.service.conversation.markers import Marked, Purpose


@dataclass(frozen=True)
class Audience:
    settings: Settings
    forge: Forge
    request: MergeRequest
    # Empty in a CI job, where nothing listens for commands.
    prefix: str = ""

    @property
    def room(self) -> int:
        """The bytes that a comment's text may take."""
        return self.forge.comment_limit - markers.ROOM

    def mark(self, purpose: Purpose, text: str, **fields: str) -> str:
        return markers.mark(purpose, text, name=self.settings.status_name, **fields)

    def own(self, comments: Iterable[Comment], purpose: Purpose) -> list[Marked]:
        return list(markers.find(comments, purpose, self.settings.status_name, self.forge.me))

    def link(self, revisions: Revisions, location: Location) -> str:
        commit = revisions.base if location.side == "base" else self.request.head
        return self.forge.line_url(self.request.home, commit, location.file, location.line)
