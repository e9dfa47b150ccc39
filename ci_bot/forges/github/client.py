"""A repository on GitHub."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from ci_bot.core.config.service import Settings
from ci_bot.core.git.mirror import Mirror
from ci_bot.core.objects import Json, value_at
from ci_bot.core.text import count
from ci_bot.forges import pulls
from ci_bot.forges.errors import tolerating
from ci_bot.forges.events import Event
from ci_bot.forges.github.api import GitHubApi
from ci_bot.forges.github.checks import CheckRuns, Protection
from ci_bot.forges.github.hooks import QUEUE_BRANCH, queue_event
from ci_bot.forges.memory import FORGETFUL, Memory
from ci_bot.forges.protocol import Comment, MergeRequest, NewThread, Remark, Role, User
from ci_bot.forges.pulls import CommitStatuses

_BAD_POSITION = 422
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
      }
    }
  }
}
"""
_LAST_EDIT = "query($id: ID!) { node(id: $id) { ... on Comment { lastEditedAt } } }"
_CHANGE = "mutation($id: ID!) { %s(input: {threadId: $id}) { thread { id } } }"


class GitHub(pulls.PullRequests):
    comment_limit = 65_536
    comments_on_commits = False  # it takes `contents: write`, which would also let the bot push
    _git_user, _file_route = "x-access-token", "blob"
    _api: GitHubApi

    def __init__(self, service: Settings, repository: str, memory: Memory = FORGETFUL) -> None:
        self._settings, self._repository = service.github, repository
        self._status_name = name = service.status_name
        self._api = GitHubApi(service.github, repository, memory, service.job_timeout)
        app = service.github.app_id
        self._statuses = CheckRuns(self._api, name, app) if app else CommitStatuses(self._api, name)

    @property
    def _token(self) -> str:
        return self._api.token

    @property
    def me(self) -> User:
        return pulls.user(self._api.login)

    def repositories(self) -> dict[str, str]:
        return {
            each["full_name"]: f"{each.get('pushed_at')} {each.get('open_issues_count')}"
            for each in self._api.repositories()
            if not (each.get("archived") or each.get("disabled"))
        }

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

    def remarks(self, request: MergeRequest) -> list[Remark]:
        pages, number = self._api.pages, request.number
        reviews = (each for each in pages(f"/pulls/{number}/reviews") if each.get("submitted_at"))
        return [
            *(pulls.remark("issue", each) for each in pages(f"/issues/{number}/comments")),
            *(pulls.remark("line", each) for each in pages(f"/pulls/{number}/comments")),
            *(pulls.remark("review", each, "submitted_at") for each in reviews),
        ]

    def was_edited(self, remark: Remark) -> bool:
        """`updated_at` cannot tell: it has whole seconds, and a review's text has none."""
        with tolerating(404):
            return bool(self._api.graphql(_LAST_EDIT, id=remark.node)["node"]["lastEditedAt"])
        return True

    def reply(self, request: MergeRequest, comment: Comment, body: str) -> None:
        if comment.thread:
            path = f"/pulls/{request.number}/comments/{comment.thread}/replies"
            self._api.call("POST", path, {"body": body})
        else:
            self.add_comment(request, body)

    def open_threads(self, request: MergeRequest, drafts: Sequence[NewThread]) -> None:
        path, commit = f"/pulls/{request.number}", {"commit_id": request.head}
        comments = [_on_lines(draft) for draft in drafts]
        review = {"event": "COMMENT", "body": f"{count(len(drafts), 'new finding')}."}
        with tolerating(_BAD_POSITION):
            self._api.call("POST", f"{path}/reviews", {**commit, **review, "comments": comments})
            return
        # One bad position discards the whole review, and GitHub does not say which.
        for comment in comments:
            with tolerating(_BAD_POSITION):
                self._api.call("POST", f"{path}/comments", commit | comment)

    def resolve(self, request: MergeRequest, comment: Comment, resolved: bool) -> None:
        for thread in _threads(self._api, self._repository, request.number):
            if str(value_at(thread, "comments", "nodes", 0, "fullDatabaseId")) == comment.thread:
                if thread["isResolved"] != resolved:
                    mutation = "resolveReviewThread" if resolved else "unresolveReviewThread"
                    self._api.graphql(_CHANGE % mutation, id=thread["id"])
                return

    def suggestion(self, lines: int) -> str | None:
        return "suggestion"

    def requires_status(self, branch: str) -> bool:
        return Protection(self._api, branch).requires(self._status_name)

    def queue_entries(self, branch: str) -> dict[str, int]:
        refs = Mirror(self.remote).remote_refs(f"refs/heads/gh-readonly-queue/{branch}/pr-*")
        named = ((commit, QUEUE_BRANCH.search(ref)) for ref, commit in refs.items())
        return {commit: int(parts["number"]) for commit, parts in named if parts}

    def queue_event(self, branch: str, commit: str) -> Event | None:
        if not QUEUE_BRANCH.match(branch):
            return None
        return queue_event(self._repository, f"refs/heads/{branch}", commit, "")

    def commit_comments(self, commit: str) -> list[Comment]:
        return [pulls.comment(c) for c in self._api.pages(f"/commits/{commit}/comments")]

    def add_commit_comment(self, commit: str, title: str, body: str) -> Comment:
        return pulls.comment(self._api.call("POST", f"/commits/{commit}/comments", {"body": body}))

    def edit_commit_comment(self, commit: str, comment: Comment, body: str, is_open: bool) -> None:
        self._api.call("PATCH", f"/comments/{comment.id}", {"body": body})

    def _path_of(self, comment: Comment) -> str:
        return f"/{'pulls' if comment.thread else 'issues'}/comments/{comment.id}"


def _inline(data: Json) -> Comment:
    return pulls.comment(data, thread=str(data.get("in_reply_to_id") or data["id"]))


def _threads(api: GitHubApi, repository: str, number: int) -> Iterator[Json]:
    owner, name = repository.split("/", 1)
    page: Json = {"hasNextPage": True, "endCursor": None}
    while page["hasNextPage"]:
        data = api.graphql(_THREADS, owner=owner, name=name, number=number, after=page["endCursor"])
        threads = data["repository"]["pullRequest"]["reviewThreads"]
        yield from threads["nodes"]
        page = threads["pageInfo"]


def _on_lines(draft: NewThread) -> Json:
    last = draft.last
    side = {"side": "RIGHT", "line": last.new} if last.new else {"side": "LEFT", "line": last.old}
    start = {"start_side": "RIGHT", "start_line": draft.first} if draft.first else {}
    return {"path": last.path, "body": draft.body, **side, **start}
