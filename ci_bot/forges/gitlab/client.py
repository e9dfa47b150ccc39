"""A project on GitLab."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from gitlab import Gitlab
from gitlab.utils import EncodedId

from ci_bot.core.config.service import Settings
from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.forges.errors import NOT_OFFERED, ForgeError, ForgeSession, tolerating
from ci_bot.forges.gitlab.status import PipelineStatuses, may_update
from ci_bot.forges.memory import FORGETFUL, Memory
from ci_bot.forges.protocol import (
    CiJob,
    Comment,
    Forge,
    Home,
    MergeRequest,
    NewThread,
    Pipeline,
    QueuedCommit,
    Remark,
    Role,
    Status,
    User,
    moment,
)

_ACCESS_LEVELS = {40: Role.MAINTAINER, 30: Role.WRITER, 10: Role.MEMBER, 0: Role.STRANGER}
_LONGEST_SUGGESTION = 101
_DEVELOPER = 30
# GitLab moves a project's last activity at most once an hour. This is that, and a sweep.
_ACTIVITY_SECONDS = 4500
# Saving a new note can take more than one write.
_SAVING_SECONDS = 1
_ACCOUNT_SECONDS = 24 * 3600


class GitLab(Forge):
    comment_limit = 1_000_000
    update_seconds = 62  # a note touches its merge request at most once a minute
    sheds_statuses = True
    _git_user, _file_route = "oauth2", "-/blob"
    request_form = "!", "-/merge_requests"

    def __init__(self, service: Settings, repository: str, memory: Memory = FORGETFUL) -> None:
        self._settings = settings = service.gitlab
        self._repository, self._memory = repository, memory
        self._status_name = service.status_name
        self.pipeline_wait = settings.pipeline_wait
        self._root = f"/projects/{EncodedId(repository)}"
        self._api = Gitlab(
            settings.url,
            private_token=self._token,
            session=ForgeSession(settings.verify_tls, memory),
            user_agent="ci-bot",
            keep_base_url=True,
        )

    @staticmethod
    def ci_job(environment: Mapping[str, str]) -> CiJob | None:
        def get(name: str) -> str:
            return environment.get(name, "")

        if not get("CI_MERGE_REQUEST_IID").isdecimal():
            return None
        settings = {"url": get("CI_SERVER_URL"), "ca_file": get("CI_SERVER_TLS_CA_FILE")}
        project = get("CI_MERGE_REQUEST_PROJECT_PATH") or get("CI_PROJECT_PATH")
        return CiJob(project, int(get("CI_MERGE_REQUEST_IID")), settings)

    @cached_property
    def me(self) -> User:
        account = self._api.http_request("get", "/user").json()
        return User(str(account["id"]), text_at(account, "username"))

    def repositories(self) -> dict[str, str]:
        query = {"min_access_level": _DEVELOPER, "archived": "false", "simple": "true"}
        listed = self._api.http_list("/projects", query, iterator=True, per_page=100)
        return {each["path_with_namespace"]: _activity(each) for each in listed}

    def home(self) -> Home:
        project = self.call("get", "")
        urls = text_at(project, "http_url_to_repo"), text_at(project, "ssh_url_to_repo")
        page = text_at(project, "web_url") or self._page
        return Home(page, text_at(project, "default_branch"), tuple(filter(None, urls)))

    def head_ref(self, number: int) -> str:
        return f"refs/merge-requests/{number}/head"

    def merge_request(self, number: int) -> MergeRequest:
        data = self.call("get", f"/merge_requests/{number}")
        request = _merge_request(data, self._page)
        if not (head := map_at(data, "head_pipeline")):
            return request
        project = head.get("project_id") or data["source_project_id"]
        pipeline, ref = Pipeline(project, head["id"], head["sha"]), text_at(head, "ref")
        if ref == f"refs/merge-requests/{number}/train":
            train = QueuedCommit(pipeline.commit, ref, request.target_branch, pipeline=pipeline)
            return replace(request, train=train)
        # Just after a push, the head pipeline is still that of the commit before.
        if pipeline.commit == request.head or (
            ref == f"refs/merge-requests/{number}/merge" and request.head in self._parents(pipeline)
        ):
            return replace(request, pipeline=pipeline)
        return request

    def open_merge_requests(self) -> list[MergeRequest]:
        listed = self.pages("/merge_requests", state="opened")
        return [_merge_request(data, self._page) for data in listed]

    def merged_request(self, commit: str, branch: str) -> MergeRequest | None:
        with tolerating(*NOT_OFFERED):
            for data in self.pages(f"/repository/commits/{commit}/merge_requests"):
                if (data["state"], data["target_branch"]) == ("merged", branch):
                    return _merge_request(data, self._page)
        return None

    def newest_pipelines(self, requests: Sequence[MergeRequest]) -> dict[int, int]:
        newest: dict[int, int] = {}
        with tolerating(*NOT_OFFERED):
            newest_first = self.call("get", "/pipelines?per_page=100") if requests else []
            for pipeline in (each for each in newest_first if each.get("source") != "external"):
                for request in requests:
                    is_its_own = pipeline["ref"].startswith(
                        f"refs/merge-requests/{request.number}/"
                    )
                    if is_its_own or pipeline["sha"] == request.head:
                        newest.setdefault(request.number, pipeline["id"])
        return newest

    def role(self, user: User) -> Role:
        with tolerating(404):
            level = self.call("get", f"/members/all/{user.id}")["access_level"]
            return next(role for least, role in _ACCESS_LEVELS.items() if level >= least)
        return Role.STRANGER

    def is_bot(self, user: User) -> bool:
        """Only the user's own entry tells, and GitLab allows few readings of those."""
        key = f"is-bot:{user.id}"
        if not (known := self._memory.recall(key)):
            known = b"yes"  # an account that cannot be read is not known to be a person's
            with tolerating(403, 404):
                account = self._api.http_request("get", f"/users/{user.id}").json()
                known = b"yes" if account.get("bot") else b"no"
            self._memory.remember(key, known, _ACCOUNT_SECONDS)
        return known == b"yes"

    def comments(self, request: MergeRequest) -> list[Comment]:
        notes = sorted(self.pages(f"{_path(request)}/notes"), key=lambda note: note["id"])
        return [_comment(request, n) for n in notes if not (n.get("system") or n.get("position"))]

    def inline_comments(self, request: MergeRequest) -> list[Comment]:
        return [
            comment
            for discussion in self.pages(f"{_path(request)}/discussions")
            if any(note.get("position") for note in discussion["notes"])
            for comment in _comments(request, discussion)
        ]

    def comment(self, request: MergeRequest, reference: str) -> Comment | None:
        thread, _, note = reference.partition("/")
        if thread:
            with tolerating(*NOT_OFFERED):
                discussion = self.call("get", f"{_path(request)}/discussions/{thread}")
                return next((c for c in _comments(request, discussion) if str(c.id) == note), None)
        return next((c for c in self.comments(request) if str(c.id) == note), None)

    def remarks(self, request: MergeRequest) -> list[Remark]:
        return [
            _remark(discussion, note)
            for discussion in self.pages(f"{_path(request)}/discussions")
            for note in discussion["notes"]
            if not note.get("system")
        ]

    def add_comment(self, request: MergeRequest, body: str) -> Comment:
        return _comment(request, self.call("post", f"{_path(request)}/notes", {"body": body}))

    def edit(self, request: MergeRequest, comment: Comment, body: str) -> None:
        self.call("put", f"{_path(request)}/notes/{comment.id}", {"body": body})

    def reply(self, request: MergeRequest, comment: Comment, body: str) -> None:
        # Answering a lone comment in place would make it an open thread, which can block merging.
        place = f"/discussions/{comment.thread}" if comment.thread else ""
        self.call("post", f"{_path(request)}{place}/notes", {"body": body})

    def react(self, request: MergeRequest, comment: Comment, accepted: bool) -> None:
        emoji = {"name": "eyes" if accepted else "confused"}
        self.call("post", f"{_path(request)}/notes/{comment.id}/award_emoji", emoji)

    def open_threads(self, request: MergeRequest, drafts: Sequence[NewThread]) -> None:
        commits = map_at(self.call("get", _path(request)), "diff_refs")
        if commits.get("head_sha") != request.head:
            raise ForgeError("GitLab has not yet made the diff of this commit.")
        for draft in drafts:
            line = draft.last
            place = {"new_path": line.path, "old_path": line.old_path, "position_type": "text"}
            numbers = {k: n for k, n in (("new_line", line.new), ("old_line", line.old)) if n}
            thread = {"body": draft.body, "position": commits | place | numbers}
            with tolerating(400):
                self.call("post", f"{_path(request)}/discussions", thread)

    def resolve(self, request: MergeRequest, comment: Comment, resolved: bool) -> None:
        with tolerating(304):
            path = f"{_path(request)}/discussions/{comment.thread}"
            self.call("put", path, {"resolved": resolved})

    def suggestion(self, lines: int) -> str | None:
        return f"suggestion:-{lines - 1}+0" if lines <= _LONGEST_SUGGESTION else None

    def set_status(self, request: MergeRequest, status: Status) -> str:
        if request.train:  # a newer pipeline would take the train's place
            return ""
        statuses, place = self._place(request)
        caveat = statuses.set(status, place)
        if request.pipeline and request.pipeline.commit != request.head:
            self.abandon_status(request.head, None)
        return caveat

    def shows(self, request: MergeRequest, status: Status) -> bool:
        request = self.merge_request(request.number)  # a listing has no pipelines
        statuses, place = self._place(request)
        return bool(request.train) or statuses.shows(status, place)

    def has_passed(self, request: MergeRequest) -> bool:
        return self._place(request)[0].has_passed()

    def requires_status(self, branch: str) -> bool:
        """The setting is the project's, for all its branches."""
        return bool(self.call("get", "").get("only_allow_merge_if_pipeline_succeeds"))

    def may_set_statuses(self, branch: str) -> bool:
        return may_update(self._api, self._root, branch)

    def set_queue_status(self, queued: QueuedCommit, status: Status) -> None:
        assert queued.pipeline
        self._statuses(queued.pipeline.project, queued.commit).set(status, queued.pipeline)

    def abandon_status(self, commit: str, pipeline: Pipeline | None) -> None:
        with tolerating(403, 404):
            if pipeline:
                self._statuses(pipeline.project, pipeline.commit).abandon()
            self._statuses(self._repository, commit).abandon()

    def set_branch_status(self, branch: str, commit: str, status: Status) -> None:
        self._statuses(self._repository, commit).set(status, branch)

    def commit_comments(self, commit: str) -> list[Comment]:
        listed = self.pages(f"/repository/commits/{commit}/comments")
        return [self._commit_comment(commit, _user(map_at(c, "author")), c["note"]) for c in listed]

    def add_commit_comment(self, commit: str, title: str, body: str) -> Comment:
        self.call("post", f"/repository/commits/{commit}/comments", {"note": body})
        return self._commit_comment(commit, self.me, body)

    def edit_commit_comment(self, commit: str, comment: Comment, body: str, is_open: bool) -> None:
        """Only as a note of a discussion does it have an id."""
        path = f"/repository/commits/{commit}/discussions"
        for discussion in self.pages(path):
            note = discussion["notes"][0]
            if note["body"] == comment.body and _user(map_at(note, "author")).id == self.me.id:
                self.call("put", f"{path}/{discussion['id']}/notes/{note['id']}", {"body": body})

    def _commit_comment(self, commit: str, author: User, body: str) -> Comment:
        return Comment(0, author, body, f"{self._page}/-/commit/{commit}")

    def _place(self, request: MergeRequest) -> tuple[PipelineStatuses, Pipeline | str]:
        if pipeline := request.pipeline:
            return self._statuses(pipeline.project, pipeline.commit), pipeline
        project = request.source_project or self._repository
        return self._statuses(project, request.head), request.source_branch

    def _statuses(self, project: int | str, commit: str) -> PipelineStatuses:
        return PipelineStatuses(self._api, self._status_name, project, commit)

    def _parents(self, pipeline: Pipeline) -> list[str]:
        with tolerating(404):
            return list(self.call("get", f"/repository/commits/{pipeline.commit}")["parent_ids"])
        return []

    def call(self, verb: str, path: str, body: Json | None = None) -> Any:
        return self._api.http_request(verb, self._root + path, post_data=body).json()

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        yield from self._api.http_list(self._root + path, query, iterator=True, per_page=100)


def _path(request: MergeRequest) -> str:
    return f"/merge_requests/{request.number}"


def _merge_request(data: Json, page: str) -> MergeRequest:
    home = text_at(data, "web_url").rpartition("/merge_requests/")[0].removesuffix("/-")
    return MergeRequest(
        number=data["iid"],
        is_open=data["state"] in ("opened", "locked"),  # locked only while a merge is attempted
        head=data["sha"] or "",
        target_branch=data["target_branch"],
        author=_user(map_at(data, "author")),
        from_fork=data["source_project_id"] != data["target_project_id"],
        home=home or page,
        is_draft=bool(data.get("draft") or data.get("work_in_progress")),
        labels=tuple(list_at(data, "labels")),
        updated=moment(text_at(data, "updated_at")),
        source_branch=data["source_branch"],
        source_project=data["source_project_id"],
    )


def _activity(project: Json) -> str:
    last = text_at(project, "last_activity_at")
    return last if time.time() - moment(last) > _ACTIVITY_SECONDS else f"{last} {time.time()}"


def _remark(discussion: Json, note: Json) -> Remark:
    written, last = (moment(text_at(note, key)) for key in ("created_at", "updated_at"))
    reference = f"{discussion['id']}/{note['id']}"
    return Remark(reference, note["body"], written, last - written > _SAVING_SECONDS)


def _comments(request: MergeRequest, discussion: Json) -> list[Comment]:
    thread = "" if discussion.get("individual_note") else discussion["id"]
    return [_comment(request, n, thread) for n in discussion["notes"] if not n.get("system")]


def _comment(request: MergeRequest, note: Json, thread: str = "") -> Comment:
    url = f"{request.home}/-{_path(request)}#note_{note['id']}"
    return Comment(note["id"], _user(map_at(note, "author")), note["body"], url, thread)


def _user(data: Json) -> User:
    return User(str(data.get("id", "")), text_at(data, "username"))
