"""What GitHub and Gitea share: Gitea describes pull requests and comments in GitHub's words."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ci_bot.core.objects import Json, map_at, text_at, value_at
from ci_bot.forges.model import (
    CiJob,
    Comment,
    Home,
    MergeRequest,
    Pipeline,
    QueuedCommit,
    Status,
    User,
)
from ci_bot.forges.statuses import RestApi


class Statuses(Protocol):
    def set(self, commit: str, status: Status, number: int | None = None) -> None: ...

    def shows(self, commit: str, status: Status) -> bool: ...

    def abandon(self, commit: str) -> None: ...


class PullRequests:
    """The part of `Forge` that is the same on both."""

    pipeline_wait = 0

    def __init__(self, api: RestApi, statuses: Statuses, page: str) -> None:
        self._rest, self._statuses, self._page = api, statuses, page

    def home(self) -> Home:
        about = self._rest.call("GET", "")
        urls = tuple(filter(None, (text_at(about, key) for key in ("clone_url", "ssh_url"))))
        page = text_at(about, "html_url") or self._page
        return Home(page, text_at(about, "default_branch"), urls)

    def head_ref(self, number: int) -> str:
        return f"refs/pull/{number}/head"

    def merge_request(self, number: int) -> MergeRequest:
        return _merge_request(self._rest.call("GET", f"/pulls/{number}"), self._page)

    def open_merge_requests(self) -> list[MergeRequest]:
        return [_merge_request(p, self._page) for p in self._rest.pages("/pulls", state="open")]

    def add_comment(self, request: MergeRequest, body: str) -> Comment:
        path = f"/issues/{request.number}/comments"
        return comment(self._rest.call("POST", path, {"body": body}))

    def set_status(self, request: MergeRequest, status: Status) -> str:
        self._statuses.set(request.head, status, request.number)
        return ""

    def shows(self, request: MergeRequest, status: Status) -> bool:
        return self._statuses.shows(request.head, status)

    def set_queue_status(self, queued: QueuedCommit, status: Status) -> None:
        self._statuses.set(queued.commit, status)

    def abandon_status(self, commit: str, pipeline: Pipeline | None) -> None:
        self._statuses.abandon(commit)

    def set_branch_status(self, branch: str, commit: str, status: Status) -> None:
        self._statuses.set(commit, status)


def workflow_job(environment: Mapping[str, str]) -> CiJob | None:
    """None unless this is a workflow that runs for a pull request."""
    if not (event := environment.get("GITHUB_EVENT_PATH")):
        return None
    try:
        number = int(value_at(json.loads(Path(event).read_bytes()), "pull_request", "number"))
    except (ValueError, TypeError):
        return None
    names = {"url": "GITHUB_SERVER_URL", "api_url": "GITHUB_API_URL", "token": "GITHUB_TOKEN"}
    settings = {setting: environment.get(name, "") for setting, name in names.items()}
    return CiJob(environment.get("GITHUB_REPOSITORY", ""), number, settings)


def _merge_request(pull: Json, page: str) -> MergeRequest:
    """`page` is the repository's, for an answer that does not name it."""
    source, target = map_at(pull, "head", "repo"), map_at(pull, "base", "repo")
    key = "id" if "id" in source else "full_name"
    return MergeRequest(
        number=pull["number"],
        is_open=pull["state"] == "open",
        head=pull["head"]["sha"],
        target_branch=pull["base"]["ref"],
        author=user(text_at(pull, "user", "login")),
        # A fork that was deleted has no repository.
        from_fork=key not in source or source[key] != target.get(key),
        home=text_at(target, "html_url") or page,
    )


def comment(data: Json, thread: str = "") -> Comment:
    author = user(text_at(data, "user", "login"))
    return Comment(data["id"], author, text_at(data, "body"), text_at(data, "html_url"), thread)


def user(login: str) -> User:
    return User(login.lower(), login)
