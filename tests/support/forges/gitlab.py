"""A stand-in for a self-managed GitLab with its own CA, a URL prefix and subgroups.

It keeps state and refuses what GitLab refuses. "Pipelines must succeed" is on.
"""

import re
import time
from dataclasses import dataclass, field

from flask import Blueprint, g, request
from markdown_it import MarkdownIt

from tests.support.forges import base
from tests.support.forges.base import (
    BOT,
    MARKED_BOT,
    NAMED_BOT,
    SECRET,
    TOKEN,
    USERS,
    Note,
    Shown,
    Thread,
    next_id,
    refuse,
    stamp,
)
from tests.support.forges.tls import certificate
from tests.support.repos import git

LEVELS = {BOT: 30, "maintainer": 40, "author": 30, "reader": 20, MARKED_BOT: 40, NAMED_BOT: 30}
STATES = {"running": "pending", "failed": "failure", "canceled": "cancelled"}
QUICK_ACTION = re.compile(r"^/(approve|close|rebase|draft|ready|target_branch|label|merge)\b", re.I)
FORK = 1
api = Blueprint("api", __name__)


@dataclass
class Pipeline:
    sha: str
    ref: str
    project_id: int
    id: int = field(default_factory=next_id)
    # The bot's.
    jobs: list = field(default_factory=list)
    # The states of CI's own jobs, and the pipeline's state for as long as it has no job at all.
    ci_jobs: tuple = ()
    without_jobs: str = "created"
    source: str = "merge_request_event"

    @property
    def latest(self):
        """A newer job of the same name hides the older."""
        own = [{"id": 0, "name": "test", "status": state} for state in self.ci_jobs]
        return [*own, *{job["name"]: job for job in self.jobs}.values()]

    @property
    def state(self):
        """Worked out from the jobs alone, whatever it was before the first one came."""
        states = {job["status"] for job in self.latest}
        if not states:
            return self.without_jobs
        if states & {"pending", "running"}:
            return "running"
        return next(each for each in ("failed", "canceled", "success", "skipped") if each in states)


class MergeRequest(base.Request):
    @property
    def ref(self):
        return f"refs/merge-requests/{self.number}/head"

    def touch(self):
        if time.time() - self.updated > 60:
            self.updated = time.time()

    @property
    def head_pipeline(self):
        """Merge-request pipelines beat the others. After a push, it is still the old one."""
        source = FORK if self.fork else self.project.id
        own = [p for p in self.project.pipelines if p.ref.startswith(self.ref[:-4])]
        branch = [
            p for p in self.project.pipelines if (p.ref, p.project_id) == (self.branch, source)
        ]
        return (own or branch or [None])[-1]

    def json(self, alone=True):
        listed = {
            "iid": self.number,
            "state": "opened" if self.is_open else "merged" if self.merge_commit else "closed",
            "sha": self.head,
            "author": user_json(self.author),
            "draft": self.draft,
            "labels": self.labels,
            "updated_at": stamp(self.updated, "milliseconds"),
            "source_branch": self.branch,
            "target_branch": self.target,
            "source_project_id": FORK if self.fork else self.project.id,
            "target_project_id": self.project.id,
            "web_url": f"{self.forge.url}/{self.project.path}/-/merge_requests/{self.number}",
        }
        if not alone:
            return listed
        pipeline = self.head_pipeline
        head = pipeline and {k: getattr(pipeline, k) for k in ("id", "sha", "ref", "project_id")}
        return listed | {"head_pipeline": head, "diff_refs": self.diff_refs()}

    def diff_refs(self):
        common = git(self.project.bare, "merge-base", f"refs/heads/{self.target}", self.head)
        return {"base_sha": common, "start_sha": common, "head_sha": self.head}

    def announce(self, what):
        action = "update" if what in ("push", "retarget", "edit", "label") else what
        details = {"iid": self.number, "action": action, "last_commit": {"id": self.head}}
        self.project.send("Merge Request Hook", "merge_request", object_attributes=details)

    def announce_note(self, note, thread, edited=False):
        details = {
            "id": note.id,
            "note": note.body,
            "action": "update" if edited else "create",
            "noteable_type": "MergeRequest",
            "discussion_id": thread.id if thread else f"{note.id:040x}",
        }
        about = {"iid": self.number}
        self.project.send("Note Hook", "note", object_attributes=details, merge_request=about)

    def run_pipeline(self, kind="head", ahead=None, ci_jobs=("success",), without_jobs="created"):
        """`kind` is head, merge (merged results) or train."""
        commit, ref = self.head, f"refs/merge-requests/{self.number}/{kind}"
        if kind != "head":
            commit = self.project.merged(ahead or self.project.tip(), self.head)
            self.project.upload(commit, ref)
        pipeline = Pipeline(
            commit, ref, self.project.id, ci_jobs=ci_jobs, without_jobs=without_jobs
        )
        self.project.pipelines.append(pipeline)
        details = {"id": pipeline.id, "sha": commit, "source": "merge_request_event"}
        about = self.json(alone=False)
        self.project.send(
            "Pipeline Hook", "pipeline", object_attributes=details, merge_request=about
        )
        return pipeline

    def status(self, commit=None):
        """Without a commit, only a status in the head pipeline counts."""
        if commit:
            pipelines = [p for p in self.project.pipelines if p.sha == commit]
        else:
            head = self.head_pipeline
            is_current = head and (head.sha == self.head or head.ref.endswith(("/merge", "/train")))
            pipelines = [head] if is_current else []
        if not (jobs := [job for pipeline in pipelines for job in pipeline.jobs]):
            return None
        return shown(jobs[-1])

    def can_merge(self):
        return bool(self.status()) and self.head_pipeline.state == "success"

    def discussions(self):
        lone = [(Thread(f"{note.id:040x}", [note]), True) for note in self.notes]
        every = sorted(
            [*lone, *((t, False) for t in self.all_threads)], key=lambda t: t[0].notes[0].id
        )
        system = note_json(Note(1, BOT, "added 1 commit")) | {"system": True}
        return [{"id": "0" * 40, "individual_note": True, "notes": [system]}] + [
            {"id": t.id, "individual_note": alone, "notes": [note_json(n, t) for n in t.notes]}
            for t, alone in every
        ]


class Project(base.Project):
    request_class = MergeRequest

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.pipelines, self.hooks, self.pipelines_must_succeed = [], None, True
        self.merge_trains = False
        # Protected branches, each with the least role that may merge into it.
        self.protected = {}

    def status(self, commit):
        jobs = [job for p in self.pipelines if (p.sha, p.ref) == (commit, "main") for job in p.jobs]
        assert all(job["name"] == "ci-bot/main" for job in jobs)
        if not jobs:
            return None
        return shown(jobs[-1])

    def send(self, event, kind, **payload):
        about = {"id": self.id, "path_with_namespace": self.path}
        self.forge.deliver(
            {"X-Gitlab-Event": event}, {"object_kind": kind, "project": about, **payload}
        )

    def announce_push(self, payload):
        self.send("Push Hook", "push", **payload)


class GitLab(base.StandIn):
    name, prefix = "gitlab", "/gitlab"

    def __init__(self, folder):
        self.ca_file, key_file = certificate(folder)
        super().__init__(folder, tls=(self.ca_file, key_file))
        self.quick_actions = []
        self.app.add_url_rule("/gitlab/api/v4/user", "user", lambda: user_json(BOT))
        self.app.add_url_rule("/gitlab/api/v4/users/<int:id>", "account", account)
        self.app.add_url_rule("/gitlab/api/v4/projects", "projects", projects)
        self.app.register_blueprint(api, url_prefix="/gitlab/api/v4/projects/<path:project>")

    @property
    def settings(self):
        own = {"URL": self.url, "TOKEN": TOKEN, "WEBHOOK_SECRET": SECRET, "CA_FILE": self.ca_file}
        return {f"CI_BOT_GITLAB_{k}": v for k, v in (own | {"PIPELINE_WAIT": "0"}).items()}

    def host(self, work, name="fleet"):
        return Project(self, f"team/platform/{name}-{next_id()}", work)

    def proof(self, body, delivery):
        return {"X-Gitlab-Token": SECRET, "Idempotency-Key": delivery}

    def may_fetch(self, user, password):
        return bool(user) and password == TOKEN

    def authenticate(self):
        g.forge, g.body = self, request.get_json(silent=True)
        if request.headers.get("PRIVATE-TOKEN") != TOKEN:
            refuse(401, "401 Unauthorized")


def projects():
    assert request.args["min_access_level"] == "30"  # or it would list every public project
    listed = [
        {"path_with_namespace": path, "last_activity_at": stamp(project.pushed, "milliseconds")}
        for path, project in list(g.forge.projects.items())
    ]
    return g.forge.page(listed, 20)


def account(id):
    """The author of a note or a merge request comes without `bot`."""
    [name] = [name for name in USERS if USERS[name] == id]
    return user_json(name) | {"bot": name in (BOT, MARKED_BOT)}


def shown(job):
    state = STATES.get(job["status"], job["status"])
    return Shown(state, job["description"], job.get("target_url", ""))


def user_json(name):
    return {"id": USERS[name], "username": name}


def note_json(note, thread=None):
    position = {"position": {"new_path": thread.path}} if thread and thread.path else {}
    return {
        "id": note.id,
        "body": note.body,
        "author": user_json(note.author),
        "system": False,
        "created_at": stamp(note.created, "milliseconds"),
        "updated_at": stamp(note.edited or note.created, "milliseconds"),
    } | position


def stored(body):
    """As GitLab saves a note: trimmed, and with its quick actions carried out."""
    if len(body) > 1_000_000:
        refuse(400, "400 Bad request - Note {:note=>[is too long]}")
    may_have_one = re.search(r"^\s*/", body, re.M)  # parsing a long note is slow
    for block in MarkdownIt().parse(body) if may_have_one else ():
        if block.type == "inline" and block.level == 1:
            g.forge.quick_actions += filter(QUICK_ACTION.match, block.content.split("\n"))
    return body.replace("\r", "").rstrip()


@api.url_value_preprocessor
def _name(_, values):
    g.name, g.number = values.pop("project"), values.pop("number", None)


@api.before_request
def _find():
    if g.name == str(FORK):
        refuse(403, "403 Forbidden")
    is_encoded = g.name.replace("/", "%2F") in request.environ["RAW_URI"]
    every = list(g.forge.projects.values())
    found = [p for p in every if g.name in (p.path, str(p.id)) and is_encoded]
    g.project = found[0] if found else refuse(404, "404 Project Not Found")
    g.request = g.number and (g.project.requests.get(g.number) or refuse(404, "404 Not found"))


@api.get("")
def project():
    return {
        "web_url": g.project.url,
        "default_branch": "main",
        "http_url_to_repo": f"{g.project.url}.git",
        "ssh_url_to_repo": f"git@ssh.example.com:{g.project.path}.git",
        "only_allow_merge_if_pipeline_succeeds": g.project.pipelines_must_succeed,
        "merge_method": "merge",
        "merge_trains_enabled": g.project.merge_trains,
    }


@api.get("/hooks")
def hooks():
    """None stands for a bot that is only a Developer."""
    return (
        refuse(403, "403 Forbidden")
        if g.project.hooks is None
        else g.forge.page(g.project.hooks, 20)
    )


@api.get("/repository/branches/<name>")
def branch(name):
    least = g.project.protected.get(name)
    return {"protected": bool(least), "can_push": not least, "developers_can_merge": least == 30}


@api.get("/protected_branches")
def protected_branches():
    rules = g.project.protected.items()
    listed = [{"name": n, "merge_access_levels": [{"access_level": least}]} for n, least in rules]
    return g.forge.page(listed, 20)


@api.route("/repository/commits/<commit>/comments", methods=["GET", "POST"])
def commit_comments(commit):
    notes = g.project.notes_on(commit)
    if request.method == "POST":
        notes.append(Note(next_id(), BOT, stored(g.body["note"])))
        return {}, 201
    return g.forge.page([{"note": n.body, "author": user_json(n.author)} for n in notes], 20)


@api.get("/repository/commits/<commit>/merge_requests")
def merge_requests_with(commit):
    return g.forge.page([each.json(alone=False) for each in g.project.requests_with(commit)], 20)


@api.get("/repository/commits/<commit>/discussions")
def commit_discussions(commit):
    notes = g.project.notes_on(commit)
    return g.forge.page([{"id": f"{n.id:040x}", "notes": [note_json(n)]} for n in notes], 20)


@api.put("/repository/commits/<commit>/discussions/<discussion>/notes/<int:id>")
def edit_commit_note(commit, discussion, id):
    [note] = [n for n in g.project.notes_on(commit) if n.id == id == int(discussion, 16)]
    note.body, note.edits = stored(g.body["body"]), note.edits + 1
    return note_json(note)


@api.get("/pipelines")
def pipelines():
    wanted = {key: request.args[key] for key in ("sha", "ref") if key in request.args}
    newest_first = [
        {"id": p.id, "status": p.state, "sha": p.sha, "ref": p.ref, "source": p.source}
        for p in g.project.pipelines[::-1]
    ]
    return g.forge.page([p for p in newest_first if p.items() >= wanted.items()], 20)


@api.get("/pipelines/<int:id>")
def pipeline(id):
    [found] = [p for p in g.project.pipelines if p.id == id]
    return {"id": id, "status": found.state}


@api.get("/merge_requests")
def merge_requests():
    every = list(g.project.requests.values())
    return g.forge.page([r.json(alone=False) for r in every if r.is_open], 20)


@api.get("/merge_requests/<int:number>")
def merge_request():
    return g.request.json()


@api.get("/members/all/<int:id>")
def member(id):
    levels = [level for name, level in LEVELS.items() if USERS[name] == id]
    return {"access_level": levels[0]} if levels else refuse(404, "404 Not found")


@api.get("/merge_requests/<int:number>/notes")
def notes():
    every = [note for discussion in g.request.discussions() for note in discussion["notes"]]
    return g.forge.page(sorted(every, key=lambda note: -note["id"]), 20)


@api.post("/merge_requests/<int:number>/notes")
def add_note():
    return note_json(g.request.say(BOT, stored(g.body["body"]))), 201


def _note(id):
    notes = [*g.request.notes, *(note for thread in g.request.all_threads for note in thread.notes)]
    return next((note for note in notes if note.id == id), None) or refuse(404, "404 Not found")


def _thread(id):
    return next((t for t in g.request.all_threads if t.id == id), None) or refuse(404, "404")


@api.put("/merge_requests/<int:number>/notes/<int:id>")
def edit_note(id):
    if (note := _note(id)).author != BOT:
        refuse(403, "403 Forbidden")
    g.request.edit(note, stored(g.body["body"]))
    return note_json(note)


@api.post("/merge_requests/<int:number>/notes/<int:id>/award_emoji")
def award(id):
    if g.body["name"] in _note(id).reactions:
        refuse(404, "404 Award Emoji Name has already been taken Not Found")
    _note(id).reactions.append(g.body["name"])
    return {}, 201


@api.route("/merge_requests/<int:number>/discussions", methods=["GET", "POST"])
def discussions():
    if request.method == "GET":
        return g.forge.page(g.request.discussions(), 20)
    at = g.body["position"]
    assert at.items() >= (g.request.diff_refs() | {"position_type": "text"}).items()
    line = at["old_path"], at["new_path"], at.get("old_line"), at.get("new_line")
    if line not in [shown[:4] for shown in g.request.diff()]:
        refuse(400, '400 Bad request - Note {:line_code=>["must be a valid line code"]}')
    note = Note(next_id(), BOT, stored(g.body["body"]))
    above = re.search(r"`suggestion:-([1-9]\d*)\+0", note.body)
    first = line[3] - int(above[1]) if above else None
    g.request.all_threads.append(
        Thread(f"{note.id:040x}", [note], line[1], line[3], line[2], first)
    )
    return {}, 201


@api.route("/merge_requests/<int:number>/discussions/<id>", methods=["GET", "PUT"])
def discussion(id):
    if request.method == "PUT":
        _thread(id).resolved = g.body["resolved"]
        g.request.announce("edit")
    return next((d for d in g.request.discussions() if d["id"] == id), None) or refuse(404, "404")


@api.post("/merge_requests/<int:number>/discussions/<id>/notes")
def reply(id):
    return note_json(g.request.say(BOT, stored(g.body["body"]), _thread(id))), 201


@api.get("/repository/commits/<commit>")
def commit(commit):
    return {"parent_ids": git(g.project.bare, "rev-parse", f"{commit}^@").split()}


@api.get("/repository/commits/<commit>/statuses")
def statuses(commit):
    pipelines = [p for p in g.project.pipelines if p.sha == commit]
    jobs = [job | {"pipeline_id": p.id, "ref": p.ref} for p in pipelines for job in p.latest]
    return g.forge.page(jobs, 20)


def _pipeline(commit, id, ref):
    fitting = [
        pipeline
        for pipeline in g.project.pipelines
        if pipeline.sha == commit and id in (None, pipeline.id) and ref in (None, pipeline.ref)
    ]
    if fitting:
        return fitting[-1]
    if id or not ref:
        refuse(404, "404 Pipeline for pipeline_id, sha and ref Not Found")
    g.project.pipelines.append(Pipeline(commit, ref, g.project.id, source="external"))
    return g.project.pipelines[-1]


@api.post("/statuses/<commit>")
def add_status(commit):
    state = g.body["state"]
    if state not in ("pending", "running", "success", "failed", "canceled", "skipped"):
        refuse(400, "state does not have a valid value")
    texts = {key: g.body[key] for key in ("name", "description", "target_url") if key in g.body}
    if any(len(text) > 255 for text in texts.values()):
        refuse(400, {"description": ["is too long (maximum is 255 characters)"]})
    pipeline = _pipeline(commit, g.body.get("pipeline_id"), g.body.get("ref"))
    if g.project.protected.get(pipeline.ref, 0) > LEVELS[BOT]:
        refuse(403, "403 Forbidden")  # only now, so a pipeline that was made for it stays
    jobs = pipeline.jobs
    is_open = jobs and jobs[-1]["status"] in ("pending", "running")
    if not (is_open and jobs[-1]["name"] == texts["name"]):
        jobs.append({"id": next_id()})
    elif state == "pending" or (
        jobs[-1]["status"] == "running" and state in ("running", "skipped")
    ):
        refuse(400, f"Cannot transition status via :enqueue from :{jobs[-1]['status']}")
    jobs[-1] |= texts | {"status": state}
    return jobs[-1], 201
