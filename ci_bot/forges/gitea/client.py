"""A repository on Gitea or Forgejo."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any
from urllib.parse import quote

from ci_bot.core.config.service import ForgeSettings, Settings
from ci_bot.core.objects import Json, text_at, value_at
from ci_bot.forges import pulls
from ci_bot.forges.errors import ForgeSession, Refused, tolerating
from ci_bot.forges.events import fingerprint
from ci_bot.forges.memory import FORGETFUL, Memory
from ci_bot.forges.protocol import CiJob, Comment, MergeRequest, NewThread, Remark, Role, User
from ci_bot.forges.pulls import CommitStatuses

_ROLES = {"owner": Role.MAINTAINER, "admin": Role.MAINTAINER, "write": Role.WRITER}


class GiteaApi:
    def __init__(self, settings: ForgeSettings, root: str = "", memory: Memory = FORGETFUL) -> None:
        self._site, self._root = f"{settings.url}/api/v1", root
        self._session = ForgeSession(settings.verify_tls, memory)
        self._headers = {"Authorization": f"token {settings.token.get_secret_value()}"}

    def call(self, verb: str, path: str, body: Json | None = None, **query: object) -> Any:
        return self.call_outside_root(verb, self._root + path, body, **query)

    def call_outside_root(
        self, verb: str, path: str, body: Json | None = None, **query: object
    ) -> Any:
        answer = self._session.request(
            verb, self._site + path, json=body, params=query, headers=self._headers
        )
        return answer.json() if answer.content else None

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        # The server caps the page size, and not every list has a Link header.
        page = 1
        while items := self.call("GET", path, None, **query, limit=50, page=page):
            yield from items
            page += 1


class Gitea(pulls.PullRequests):
    _api: GiteaApi
    comment_limit = 262_144  # Gitea has none, but its pages slow down
    _git_user, _file_route = "ci-bot", "src/commit"
    request_form, replies_in_place = ("#", "pulls"), False

    def __init__(self, service: Settings, repository: str, memory: Memory = FORGETFUL) -> None:
        self._settings, self._repository = service.gitea, repository
        self._status_name = service.status_name
        self._api = GiteaApi(service.gitea, f"/repos/{repository}", memory)
        self._statuses = CommitStatuses(self._api, service.status_name)

    @staticmethod
    def ci_job(environment: Mapping[str, str]) -> CiJob | None:
        is_ours = environment.get("GITEA_ACTIONS") or environment.get("FORGEJO_ACTIONS")
        return pulls.workflow_job(environment) if is_ours else None

    @cached_property
    def me(self) -> User:
        return pulls.user(self._api.call_outside_root("GET", "/user")["login"])

    def repositories(self) -> dict[str, str]:
        return {
            each["full_name"]: f"{each['updated_at']} {each['open_pr_counter']}"
            for each in GiteaApi(self._settings).pages("/user/repos")
            if each["permissions"]["push"] and not each["archived"]
        }

    def _pulls_with(self, commit: str) -> Iterator[Json]:
        yield self._api.call("GET", f"/commits/{commit}/pull")

    def _is_from_outside(self, pull: Json) -> bool:
        """Whoever can read a repository can push to its `refs/for/`, which opens a request (AGit).

        That has no branch. Unless its author could have made one, it is as good as a fork.
        """
        if text_at(pull, "head", "ref") != self.head_ref(pull["number"]):
            return super()._is_from_outside(pull)
        with tolerating(403):
            author = pulls.user(text_at(pull, "user", "login"))
            return super()._is_from_outside(pull) or self.role(author) < Role.WRITER
        return True

    def role(self, user: User) -> Role:
        try:
            rights = self._api.call("GET", f"/collaborators/{quote(user.name)}/permission")
        except Refused as refusal:
            if refusal.status == 404:
                return Role.STRANGER
            message = "Gitea tells a user's rights only to a repository's administrators"
            raise Refused(f"{message}: make the bot one.", refusal.status) from refusal
        if rights["permission"] != "read":
            return _ROLES.get(rights["permission"], Role.STRANGER)
        # Anyone can read a public repository, but only its members can be asked for a review.
        members = {pulls.user(member["login"]) for member in self._api.call("GET", "/reviewers")}
        return Role.MEMBER if user in members else Role.STRANGER

    def comments(self, request: MergeRequest) -> list[Comment]:
        listed = self._api.call("GET", f"/issues/{request.number}/comments")  # never paged
        return [pulls.comment(comment) for comment in listed]

    def inline_comments(self, request: MergeRequest) -> list[Comment]:
        comments = [c for review in self._reviews(request) for c in self._of(request, review)]
        return sorted(comments, key=lambda comment: comment.id)

    def comment(self, request: MergeRequest, reference: str) -> Comment | None:
        place, _, number = reference.partition("/")
        if place == "review":
            return next((_text(r) for r in self._reviews(request) if str(r["id"]) == number), None)
        if place == "reviewer":
            user, _, text = number.partition("/")
            theirs = [r for r in self._reviews(request) if value_at(r, "user", "id") == int(user)]
            theirs.sort(key=lambda review: review["id"], reverse=True)
            if text:
                return next((_text(r) for r in theirs if fingerprint(r["body"]) == text), None)
            newest = self._of(request, theirs[0]) if theirs else []
            return max(newest, key=lambda comment: comment.id, default=None)
        with tolerating(404):
            if found := self._api.call("GET", f"/issues/comments/{number}"):
                return pulls.comment(found)
        # A reply in a thread is announced like any comment, but can be read only by its review.
        return next((c for c in self.inline_comments(request) if str(c.id) == number), None)

    def remarks(self, request: MergeRequest) -> list[Remark]:
        listed = self._api.call("GET", f"/issues/{request.number}/comments")
        reviews = self._reviews(request)
        listed += [data for review in reviews for data in self._on_lines(request, review)]
        # An edit of a review's text does not reach the API, which goes on giving the first.
        texts = [pulls.remark("review", review, "updated_at") for review in reviews]
        return [pulls.remark("issue", data) for data in listed] + texts

    def reply(self, request: MergeRequest, comment: Comment, body: str) -> None:
        if not comment.thread:
            self.add_comment(request, body)
            return
        # The API has no replies, but comments on one line are shown as one thread.
        new, old, path = comment.thread.split(":", 2)
        self._review(request, [_on_line(path, int(new), int(old), body)])

    def open_threads(self, request: MergeRequest, drafts: Sequence[NewThread]) -> None:
        lines = [_on_line(d.last.path, d.last.new or 0, d.last.old or 0, d.body) for d in drafts]
        self._review(request, lines)

    def resolve(self, request: MergeRequest, comment: Comment, resolved: bool) -> None:
        """Gitea 1.25 has no API for this: the edited comment is all that says it is fixed."""

    def requires_status(self, branch: str) -> bool:
        return requires(self._api.call("GET", f"/branches/{quote(branch)}"), self._status_name)

    def commit_comments(self, commit: str) -> list[Comment]:
        """Gitea has no comments on commits. The bot's issues stand in for them."""
        issues = self._api.pages("/issues", state="all", type="issues", created_by=self.me.name)
        return [_issue(issue) for issue in issues if commit in issue["body"]]

    def add_commit_comment(self, commit: str, title: str, body: str) -> Comment:
        return _issue(self._api.call("POST", "/issues", {"title": title, "body": body}))

    def edit_commit_comment(self, commit: str, comment: Comment, body: str, is_open: bool) -> None:
        issue = {"body": body, "state": "open" if is_open else "closed"}
        self._api.call("PATCH", f"/issues/{comment.id}", issue)

    def _reviews(self, request: MergeRequest) -> list[Json]:
        reviews = self._api.pages(f"/pulls/{request.number}/reviews")
        return [review for review in reviews if review["state"] != "PENDING"]

    def _of(self, request: MergeRequest, review: Json) -> list[Comment]:
        return [
            pulls.comment(data, f"{data['position']}:{data['original_position']}:{data['path']}")
            for data in self._on_lines(request, review)
        ]

    def _on_lines(self, request: MergeRequest, review: Json) -> list[Json]:
        path = f"/pulls/{request.number}/reviews/{review['id']}/comments"
        return list(self._api.call("GET", path)) if review["comments_count"] else []

    def _review(self, request: MergeRequest, comments: list[Json]) -> None:
        review = {"event": "COMMENT", "commit_id": request.head, "comments": comments}
        self._api.call("POST", f"/pulls/{request.number}/reviews", review)


def requires(protection: Json, name: str) -> bool:
    patterns = protection["status_check_contexts"] or ["*"]  # without any, every status must pass
    return bool(protection["enable_status_check"]) and any(fnmatchcase(name, p) for p in patterns)


def _text(review: Json) -> Comment:
    """Reviews are numbered apart from comments. Its address has the id of its text as a comment."""
    own = review["html_url"].rpartition("#issuecomment-")[2]
    return pulls.comment(review | {"id": int(own) if own.isdecimal() else -review["id"]})


def _issue(data: Json) -> Comment:
    return pulls.comment(data | {"id": data["number"]})


def _on_line(path: str, new: int, old: int, body: str) -> Json:
    return {"path": path, "body": body} | ({"new_position": new} if new else {"old_position": old})
