"""A repository on GitHub."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from ci_bot.core.config.service import Settings
from ci_bot.core.git.mirror import Mirror, Remote
from ci_bot.core.objects import Json
from ci_bot.forges import pulls
from ci_bot.forges.errors import tolerating
from ci_bot.forges.github import threads
from ci_bot.forges.github.api import Api
from ci_bot.forges.github.hooks import QUEUE_BRANCH
from ci_bot.forges.github.protection import Protection
from ci_bot.forges.github.status import CheckRuns
from ci_bot.forges.model import CiJob, Comment, Draft, MergeRequest, Role, User
from ci_bot.forges.statuses import CommitStatuses


class GitHub(pulls.PullRequests):
    comment_limit = 65_536

    def __init__(self, service: Settings, repository: str) -> None:
        settings, status_name = service.github, service.status_name
        self._settings = settings
        self._repository = repository
        self._status_name = status_name
        self._api = Api(settings, repository)
        statuses = (
            CheckRuns(self._api, status_name, settings.app_id)
            if settings.app_id
            else CommitStatuses(self._api, status_name)
        )
        super().__init__(self._api, statuses, f"{settings.url}/{repository}")

    @staticmethod
    def ci_job(environment: Mapping[str, str]) -> CiJob | None:
        return pulls.workflow_job(environment)

    @property
    def me(self) -> User:
        return pulls.user(self._api.login)

    @property
    def remote(self) -> Remote:
        url = f"{self._page}.git"
        return Remote(url, "x-access-token", self._api.token, self._settings.ca_file)

    def line_url(self, home: str, commit: str, path: str, line: int) -> str:
        return f"{home}/blob/{commit}/{quote(path, errors='surrogateescape')}#L{line}"

    def role(self, user: User) -> Role:
        path = f"/collaborators/{quote(user.name)}"
        with tolerating(404):
            rights = self._api.call("GET", f"{path}/permission")
            if rights["permission"] == "admin" or rights.get("role_name") == "maintain":
                return Role.MAINTAINER
            if rights["permission"] == "write":
                return Role.WRITER
            if rights["permission"] == "read":
                self._api.call("GET", path)  # on a public repository, strangers can read too
                return Role.MEMBER
        return Role.STRANGER

    def comments(self, request: MergeRequest) -> list[Comment]:
        return [pulls.comment(c) for c in self._api.pages(f"/issues/{request.number}/comments")]

    def inline_comments(self, request: MergeRequest) -> list[Comment]:
        return [_inline(c) for c in self._api.pages(f"/pulls/{request.number}/comments")]

    def comment(self, request: MergeRequest, reference: str) -> Comment | None:
        place, _, number = reference.partition("/")
        with tolerating(404):
            if place == "line":
                return _inline(self._api.call("GET", f"/pulls/comments/{number}"))
            path = f"/pulls/{request.number}/reviews" if place == "review" else "/issues/comments"
            return pulls.comment(self._api.call("GET", f"{path}/{number}"))
        return None

    def edit(self, request: MergeRequest, comment: Comment, body: str) -> None:
        self._api.call("PATCH", _path(comment), {"body": body})

    def reply(self, request: MergeRequest, comment: Comment, body: str) -> None:
        if comment.thread:
            path = f"/pulls/{request.number}/comments/{comment.thread}/replies"
            self._api.call("POST", path, {"body": body})
        else:
            self.add_comment(request, body)

    def react(self, request: MergeRequest, comment: Comment, accepted: bool) -> None:
        if "#pullrequestreview-" not in comment.url:  # a review's own text takes no reactions
            content = "eyes" if accepted else "confused"
            self._api.call("POST", f"{_path(comment)}/reactions", {"content": content})

    def open_threads(self, request: MergeRequest, drafts: Sequence[Draft]) -> None:
        threads.open_all(self._api, request, drafts)

    def resolve(self, request: MergeRequest, comment: Comment, resolved: bool) -> None:
        threads.resolve(self._api, self._repository, request.number, comment.thread, resolved)

    def suggestion(self, lines: int) -> str | None:
        return "suggestion"

    def requires_status(self, branch: str) -> bool:
        return Protection(self._api, branch).requires(self._status_name)

    def queue_entries(self, branch: str) -> dict[str, int]:
        refs = Mirror(self.remote).remote_refs(f"refs/heads/gh-readonly-queue/{branch}/pr-*")
        named = ((commit, QUEUE_BRANCH.search(ref)) for ref, commit in refs.items())
        return {commit: int(parts["number"]) for commit, parts in named if parts}

    def commit_comments(self, commit: str) -> list[Comment]:
        return [pulls.comment(c) for c in self._api.pages(f"/commits/{commit}/comments")]

    def add_commit_comment(self, commit: str, title: str, body: str) -> Comment:
        return pulls.comment(self._api.call("POST", f"/commits/{commit}/comments", {"body": body}))

    def edit_commit_comment(self, commit: str, comment: Comment, body: str, is_open: bool) -> None:
        self._api.call("PATCH", f"/comments/{comment.id}", {"body": body})


def _inline(data: Json) -> Comment:
    return pulls.comment(data, thread=str(data.get("in_reply_to_id") or data["id"]))


def _path(comment: Comment) -> str:
    return f"/{'pulls' if comment.thread else 'issues'}/comments/{comment.id}"
