"""What GitHub and Gitea share: Gitea has GitHub's pull requests, comments and statuses."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from ci_bot.core.objects import Json, list_at, map_at, text_at, value_at
from ci_bot.forges.errors import NOT_OFFERED, tolerating
from ci_bot.forges.protocol import (
    SUPERSEDED,
    CiJob,
    Comment,
    Forge,
    Home,
    MergeRequest,
    Pipeline,
    QueuedCommit,
    Remark,
    State,
    Status,
    User,
    moment,
)

_LONGEST = 140


class RestApi(Protocol):
    def call(self, verb: str, path: str, body: Json | None = None, **query: object) -> Any: ...

    def pages(self, path: str, **query: object) -> Iterator[Json]: ...


class CommitStatuses:
    def __init__(self, api: RestApi, name: str) -> None:
        self._api, self._name = api, name
        self._made_pending: set[str] = set()

    def set(self, commit: str, status: Status, number: int | None = None) -> None:
        """The end of a review that we have just shown as pending is news, with no need to ask."""
        is_pending = status.state is State.PENDING
        is_news = commit in self._made_pending and not is_pending
        if is_news or self._latest(commit) != _written(status):
            self._post(commit, _written(status))
        if is_pending:
            self._made_pending.add(commit)
        else:
            self._made_pending.discard(commit)

    def shows(self, commit: str, status: Status) -> bool:
        return self._latest(commit) in (None, _written(status))

    def has_passed(self, commit: str) -> bool:
        latest = self._latest(commit)
        return latest is None or latest["state"] == State.SUCCESS

    def abandon(self, commit: str) -> None:
        if (latest := self._latest(commit)) and latest["state"] == State.PENDING:
            self._post(commit, {"state": "error", "description": SUPERSEDED})

    def _latest(self, commit: str) -> Json | None:
        """None if the forge does not tell."""
        with tolerating(*NOT_OFFERED):
            statuses = self._api.pages(f"/commits/{commit}/statuses")
            ours = [each for each in statuses if each["context"].lower() == self._name.lower()]
            latest: Json = max(ours, key=lambda status: status.get("id", 0), default={})
            state = text_at(latest, "state") or text_at(latest, "status")  # Gitea's word for it
            return _fields(state, text_at(latest, "description"), text_at(latest, "target_url"))
        return None

    def _post(self, commit: str, fields: Json) -> None:
        self._api.call("POST", f"/statuses/{commit}", {"context": self._name, **fields})


def _written(status: Status) -> Json:
    return _fields(status.state.value, status.short(_LONGEST), status.url)


def _fields(state: str, description: str, url: str) -> Json:
    return {"state": state, "description": description} | ({"target_url": url} if url else {})


class StatusWriter(Protocol):
    def set(self, commit: str, status: Status, number: int | None = None) -> None: ...

    def shows(self, commit: str, status: Status) -> bool: ...

    def has_passed(self, commit: str) -> bool: ...

    def abandon(self, commit: str) -> None: ...


class PullRequests(Forge):
    """The part of `Forge` that is the same on both."""

    _api: RestApi
    _statuses: StatusWriter

    def home(self) -> Home:
        about = self._api.call("GET", "")
        urls = tuple(filter(None, (text_at(about, key) for key in ("clone_url", "ssh_url"))))
        page = text_at(about, "html_url") or self._page
        return Home(page, text_at(about, "default_branch"), urls)

    def head_ref(self, number: int) -> str:
        return f"refs/pull/{number}/head"

    def merge_request(self, number: int) -> MergeRequest:
        return self._merge_request(self._api.call("GET", f"/pulls/{number}"))

    def open_merge_requests(self) -> list[MergeRequest]:
        return list(map(self._merge_request, self._api.pages("/pulls", state="open")))

    def merged_request(self, commit: str, branch: str) -> MergeRequest | None:
        with tolerating(*NOT_OFFERED):
            for pull in self._pulls_with(commit):
                if pull.get("merged_at") and pull["base"]["ref"] == branch:
                    return self._merge_request(pull)
        return None

    def _pulls_with(self, commit: str) -> Iterator[Json]:
        return self._api.pages(f"/commits/{commit}/pulls")

    def _merge_request(self, pull: Json) -> MergeRequest:
        return MergeRequest(
            number=pull["number"],
            is_open=pull["state"] == "open",
            head=pull["head"]["sha"],
            target_branch=pull["base"]["ref"],
            author=_author(pull),
            from_fork=self._is_from_outside(pull),
            home=text_at(pull, "base", "repo", "html_url") or self._page,
            is_draft=bool(pull.get("draft")),
            labels=tuple(text_at(label, "name") for label in list_at(pull, "labels")),
            updated=moment(text_at(pull, "updated_at")),
            source_branch=text_at(pull, "head", "ref"),
        )

    def _is_from_outside(self, pull: Json) -> bool:
        """A fork that was deleted has no repository."""
        source, target = map_at(pull, "head", "repo"), map_at(pull, "base", "repo")
        key = "id" if "id" in source else "full_name"
        return key not in source or source[key] != target.get(key)

    def add_comment(self, request: MergeRequest, body: str) -> Comment:
        path = f"/issues/{request.number}/comments"
        return comment(self._api.call("POST", path, {"body": body}))

    def edit(self, request: MergeRequest, comment: Comment, body: str) -> None:
        self._api.call("PATCH", self._path_of(comment), {"body": body})

    def react(self, request: MergeRequest, comment: Comment, accepted: bool) -> None:
        if "#pullrequestreview-" not in comment.url:  # a GitHub review's own text takes none
            content = "eyes" if accepted else "confused"
            self._api.call("POST", f"{self._path_of(comment)}/reactions", {"content": content})

    def _path_of(self, comment: Comment) -> str:
        return f"/issues/comments/{comment.id}"

    def set_status(self, request: MergeRequest, status: Status) -> str:
        self._statuses.set(request.head, status, request.number)
        return ""

    def shows(self, request: MergeRequest, status: Status) -> bool:
        return self._statuses.shows(request.head, status)

    def has_passed(self, request: MergeRequest) -> bool:
        return self._statuses.has_passed(request.head)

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


def comment(data: Json, thread: str = "") -> Comment:
    body, url = text_at(data, "body"), text_at(data, "html_url")
    return Comment(data["id"], _author(data), body, url, thread)


def remark(place: str, data: Json, written: str = "created_at") -> Remark:
    at, last = moment(text_at(data, written)), moment(text_at(data, "updated_at"))
    reference, body = f"{place}/{data['id']}", text_at(data, "body")
    return Remark(reference, body, at + 1, last > at, text_at(data, "node_id"))


def user(login: str, is_bot: bool = False) -> User:
    return User(login.lower(), login, is_bot)


def _author(data: Json) -> User:
    """GitHub marks an App's account. Gitea's own, as for Actions, have ids below zero."""
    account = map_at(data, "user")
    is_bot = account.get("type") == "Bot" or (account.get("id") or 0) < 0
    return user(text_at(account, "login"), is_bot)
