"""What the rest of the service may ask of a forge."""

from collections.abc import Sequence
from typing import Protocol

from ci_bot.core.git.mirror import Remote
from ci_bot.forges.model import (
    Comment,
    Draft,
    Home,
    MergeRequest,
    Pipeline,
    QueuedCommit,
    Role,
    Status,
    User,
)


class Forge(Protocol):
    """One repository on a forge. No call waits out a limit or repeats a write: it raises."""

    # The longest comment, in bytes.
    comment_limit: int
    # Seconds that a first status waits for CI to make the pipeline that it belongs in.
    pipeline_wait: int

    @property
    def me(self) -> User: ...

    @property
    def remote(self) -> Remote: ...

    def home(self) -> Home: ...

    def head_ref(self, number: int) -> str: ...

    def line_url(self, home: str, commit: str, path: str, line: int) -> str: ...

    def merge_request(self, number: int) -> MergeRequest: ...

    def open_merge_requests(self) -> list[MergeRequest]:
        """Without their pipelines."""

    def role(self, user: User) -> Role: ...

    def comments(self, request: MergeRequest) -> list[Comment]:
        """Those that are not on a line, oldest first."""

    def inline_comments(self, request: MergeRequest) -> list[Comment]:
        """Replies included, oldest first."""

    def comment(self, request: MergeRequest, reference: str) -> Comment | None:
        """The one that a webhook named, unless it has been deleted."""

    def add_comment(self, request: MergeRequest, body: str) -> Comment: ...

    def edit(self, request: MergeRequest, comment: Comment, body: str) -> None: ...

    def reply(self, request: MergeRequest, comment: Comment, body: str) -> None:
        """In the comment's thread if it has one, or else in the conversation."""

    def react(self, request: MergeRequest, comment: Comment, accepted: bool) -> None: ...

    def open_threads(self, request: MergeRequest, drafts: Sequence[Draft]) -> None:
        """Leaves out those whose place the forge refuses."""

    def resolve(self, request: MergeRequest, comment: Comment, resolved: bool) -> None: ...

    def suggestion(self, lines: int) -> str | None:
        """The fence language that replaces a thread's lines with one click, if there is one."""

    def set_status(self, request: MergeRequest, status: Status) -> str:
        """Writes nothing if it is shown already. Returns why a pass would not be shown, if so."""

    def shows(self, request: MergeRequest, status: Status) -> bool:
        """Whether `set_status` would have nothing to do. True if the forge does not tell."""

    def requires_status(self, branch: str) -> bool:
        """Whether merges into the branch wait for the bot's status."""

    def queue_entries(self, branch: str) -> dict[str, int]:
        """The commits of a queue that may merge several at once, and their merge requests."""

    def set_queue_status(self, queued: QueuedCommit, status: Status) -> None: ...

    def abandon_status(self, commit: str, pipeline: Pipeline | None) -> None:
        """Finish a status that is still pending, without passing it."""

    def set_branch_status(self, branch: str, commit: str, status: Status) -> None: ...

    def commit_comments(self, commit: str) -> list[Comment]: ...

    def add_commit_comment(self, commit: str, title: str, body: str) -> Comment:
        """`title` is for a forge that has no such comments, and opens an issue instead."""

    def edit_commit_comment(self, commit: str, comment: Comment, body: str, is_open: bool) -> None:
        """`is_open` is for an issue, which is closed once what it reported has been repaired."""
