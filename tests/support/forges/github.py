"""A stand-in for GitHub Enterprise Server that keeps state, and refuses what GitHub refuses."""

import hashlib
import hmac
import json
import re
import time
from pathlib import Path

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from flask import Blueprint, g, jsonify, make_response, request

from tests.support.forges import base, openapi
from tests.support.forges.base import (
    BOT,
    MARKED_BOT,
    NAMED_BOT,
    SECRET,
    TOKEN,
    Note,
    Shown,
    Thread,
    next_id,
    refuse,
    stamp,
)

APP_ID = 77
RIGHTS = {
    "maintainer": ("write", "maintain"),
    "author": ("write", "write"),
    "reader": ("read", "read"),
    MARKED_BOT: ("write", "maintain"),
    NAMED_BOT: ("write", "write"),
}
ACTIONS = {"open": "opened", "push": "synchronize", "retarget": "edited"}
ACTIONS |= {"close": "closed", "reopen": "reopened", "label": "labeled"}
api = Blueprint("api", __name__)
repo = Blueprint("repo", __name__)


class PullRequest(base.Request):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.review_texts = []

    def review(self, user, text):
        self.review_texts.append(note := Note(next_id(), user, text))
        self.touch()
        submitted = {"action": "submitted", "review": self.review_json(note)}
        self.project.send("pull_request_review", pull_request=self.json(), **submitted)
        return note

    def review_json(self, note):
        url = f"{self.project.url}/pull/{self.number}#pullrequestreview-{note.id}"
        shared = {key: self.note_json(note)[key] for key in ("id", "node_id", "body", "user")}
        return shared | {"html_url": url, "submitted_at": stamp(note.created)}

    @property
    def ref(self):
        return f"refs/pull/{self.number}/head"

    def json(self):
        target = {"id": self.project.id, "html_url": f"{self.forge.url}/{self.project.path}"}
        return {
            "number": self.number,
            "state": "open" if self.is_open else "closed",
            "user": user_json(self.author),
            "merged_at": stamp(self.updated) if self.merge_commit else None,
            "draft": self.draft,
            "labels": [{"name": name} for name in self.labels],
            "updated_at": stamp(self.updated),
            "head": {
                "sha": self.head,
                "ref": self.branch,
                "repo": {"id": 1} if self.fork else target,
            },
            "base": {"ref": self.target, "repo": target},
        }

    def note_json(self, note, thread=None):
        login = self.forge.login if note.author == BOT else note.author
        url = f"{self.forge.url}/{self.project.path}/pull/{self.number}#issuecomment-{note.id}"
        reply = {"in_reply_to_id": thread.id} if thread and thread.id != note.id else {}
        times = {
            "created_at": stamp(note.created),
            "updated_at": stamp(note.edited or note.created),
        }
        ids = {"id": note.id, "node_id": f"C_{note.id}", "html_url": url}
        return ids | {"body": note.body, "user": user_json(login)} | reply | times

    def announce(self, what):
        changes = {"changes": {"base": {"ref": {"from": "main"}}}} if what == "retarget" else {}
        self.project.send("pull_request", action=ACTIONS[what], pull_request=self.json(), **changes)

    def announce_note(self, note, thread, edited=False):
        action = "edited" if edited else "created"
        common = {"action": action, "comment": self.note_json(note, thread)}
        if thread:
            self.project.send("pull_request_review_comment", pull_request=self.json(), **common)
        else:
            issue = {"number": self.number, "pull_request": {}}
            self.project.send("issue_comment", issue=issue, **common)

    def status(self, commit=None):
        return self.project.status(commit or self.head, "ci-bot")

    def can_merge(self):
        return bool(self.status()) and self.status().state == "success"

    def enqueue(self, ahead=None):
        """Adds it to the merge queue, and returns the commit made for it."""
        base_commit = ahead or self.project.tip()
        commit = self.project.merged(base_commit, self.head)
        ref = f"refs/heads/gh-readonly-queue/main/pr-{self.number}-{base_commit}"
        self.project.upload(commit, ref)
        group = {"head_sha": commit, "head_ref": ref, "base_sha": base_commit}
        self.project.send("merge_group", action="checks_requested", merge_group=group)
        return commit

    def thread_at(self, comment):
        """None unless the lines are in one hunk of the diff."""
        column = 2 if comment.get("side") == "LEFT" else 3
        hunks = {line[column]: line[4] for line in self.diff() if line[1] == comment["path"]}
        last, first = comment["line"], comment.get("start_line")
        if last not in hunks or (first and (first >= last or hunks.get(first) != hunks[last])):
            return None
        note = Note(next_id(), BOT, checked(comment["body"]))
        lines = (None, last) if column == 2 else (last, None)
        return Thread(note.id, [note], comment["path"], *lines, first)


class Repository(base.Project):
    request_class = PullRequest

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.statuses, self.runs, self.reviews = {}, [], []
        self.hooks, self.rules = [], []
        # The checks that each branch requires.
        self.required = {}
        # The classic protection of main: `contexts`, `strict` and `queue`.
        self.classic = {}
        self.is_private_on_the_free_plan = False
        # Beyond what the App's manifest asks for.
        self.app_may_write_contents = False

    def status(self, commit, name="ci-bot/main"):
        if runs := [run for run in self.runs if (run["head_sha"], run["name"]) == (commit, name)]:
            run = runs[-1]
            state = run.get("conclusion") or "pending"
            return Shown(state, run["output"]["title"], run.get("details_url", ""))
        if statuses := [s for s in self.statuses.get(commit, []) if s["context"] == name]:
            state = statuses[-1]["state"].replace("error", "cancelled")
            return Shown(state, statuses[-1]["description"], statuses[-1].get("target_url", ""))
        return None

    def send(self, event, **payload):
        payload["repository"] = {"full_name": self.path}
        self.forge.deliver({"X-GitHub-Event": event}, payload)

    def announce_push(self, payload):
        self.send("push", **payload)


class GitHub(base.StandIn):
    name = "github"

    def __init__(self, folder, as_app):
        super().__init__(folder)
        self.key = rsa.generate_private_key(65537, 2048) if as_app else None
        self.token = f"ghs_{APP_ID}_{TOKEN}" if as_app else TOKEN
        self.login = f"{BOT}[bot]" if as_app else BOT
        # An App's tokens, each with its end and the repositories that it may read.
        self.tokens, self.installation = {}, 5
        # Enterprise Server has none unless they are turned on.
        self.limits = None
        self.app.after_request(self._metered)
        self.app.register_blueprint(api, url_prefix="/api")
        self.app.register_blueprint(repo, url_prefix="/api/v3/repos/<owner>/<name>")

    @property
    def settings(self):
        login = {"CI_BOT_GITHUB_TOKEN": TOKEN}
        if self.key:
            form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
            pem = self.key.private_bytes(*form, serialization.NoEncryption()).decode()
            login = {"CI_BOT_GITHUB_APP_ID": str(APP_ID), "CI_BOT_GITHUB_PRIVATE_KEY": pem}
        return {"CI_BOT_GITHUB_URL": self.url, "CI_BOT_GITHUB_WEBHOOK_SECRET": SECRET, **login}

    def host(self, work, name="fleet"):
        return Repository(self, f"team/{name}-{next_id()}", work)

    def proof(self, body, delivery):
        digest = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
        return {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": delivery}

    def may_fetch(self, user, password):
        return user == "x-access-token" and self._opens(password, request.view_args["project"])

    def _opens(self, token, path):
        ends, names = self.tokens.get(token, (0, ()))
        is_in_reach = not path or path.partition("/")[2] in names
        return token == self.token or (time.time() < ends and is_in_reach)

    def _metered(self, answer):
        """An ETag holds for one token only. "Not modified" is not counted."""
        if not g.get("is_metered"):
            return answer
        if request.method == "GET" and answer.status_code == 200:
            # GitHub's leaves out the link to a next page. Only ours can come after a short page.
            link = answer.headers.get("Link", "") * (self.longest_page < 100)
            seen = f"{request.headers['Authorization']} {link}".encode() + answer.get_data()
            tag = f'W/"{hashlib.sha256(seen).hexdigest()}"'
            if request.headers.get("If-None-Match") == tag:
                answer = make_response("", 304)
            answer.headers["ETag"] = tag
        if self.limits:
            if answer.status_code != 304:
                self.limits.count()
            answer.headers.update(self.limits.headers())
        return answer

    def authenticate(self):
        g.forge, g.body = self, request.get_json(silent=True)
        given = request.headers.get("Authorization", "").partition(" ")[2]
        if request.path.startswith("/api/v3/"):
            path, query = request.path.removeprefix("/api/v3"), request.args.to_dict()
            if why := openapi.fault(request.method, path, query, g.body):
                openapi.refusals.append(f"{request.method} {path}: {why}")
                refuse(422, f"Invalid request: {why}")
        if re.search("^/api/v3/app($|/)|/installation$", request.path):
            claims = jwt.decode(given, self.key.public_key(), ["RS256"], issuer=str(APP_ID))
            assert claims["exp"] - claims["iat"] <= 600
            return None
        if not self._opens(given, g.get("path")):
            refuse(401, "Bad credentials")
        is_rest = request.path != "/api/graphql"  # GraphQL has a limit of its own
        if self.limits and is_rest and (refusal := self.limits.refusal(request.method != "GET")):
            return jsonify(message=refusal[0]), 403, refusal[1]
        g.is_metered = is_rest
        return None


def user_json(login):
    is_app = login == MARKED_BOT or login.endswith("[bot]")
    return {"login": login, "type": "Bot" if is_app else "User"}


def checked(body):
    if len(body) > 65_536:
        refuse(422, "Validation Failed", errors=["Body is too long (maximum is 65536 characters)"])
    return body


@repo.url_value_preprocessor
def _name(_, values):
    g.path = f"{values.pop('owner')}/{values.pop('name')}"
    g.number = values.pop("number", None)


@repo.before_request
def _find():
    g.project = g.forge.projects.get(g.path) or refuse(404, "Not Found")
    g.pull = g.number and (g.project.requests.get(g.number) or refuse(404, "Not Found"))


@api.get("/v3/user")
def user():
    if g.forge.login.endswith("[bot]"):
        refuse(403, "Resource not accessible by integration")
    return {"login": BOT}


def _repositories():
    return [
        {
            "full_name": path,
            "pushed_at": stamp(project.pushed),
            "open_issues_count": sum(pull.is_open for pull in list(project.requests.values())),
        }
        for path, project in list(g.forge.projects.items())
    ]


@api.get("/v3/user/repos")
def own_repositories():
    user()
    return g.forge.page(_repositories(), 30)


@api.get("/v3/installation/repositories")
def granted_repositories():
    every = _repositories()
    return g.forge.page(every, 30, lambda page: {"total_count": len(every), "repositories": page})


@api.get("/v3/app/installations")
def installations():
    return g.forge.page([{"id": g.forge.installation, "suspended_at": None}], 30)


@api.get("/v3/app")
def app():
    return {"id": APP_ID, "slug": BOT}


@repo.get("/installation")
def installation():
    manifest = json.loads(
        (Path(__file__).parents[3] / "ci_bot/forges/github/app-manifest.json").read_text()
    )
    rights, events = manifest["default_permissions"], manifest["default_events"]
    return {"id": g.forge.installation, "permissions": rights, "events": events}


@api.get("/v3/app/hook/config")
def app_hook():
    return {"url": g.forge.webhook_url}


@repo.get("")
def repository():
    urls = {"clone_url": f"{g.project.url}.git", "ssh_url": f"git@ssh.example.com:{g.path}.git"}
    rights = {"permissions": {"push": not g.forge.key}}
    return {"html_url": g.project.url, "default_branch": "main"} | urls | rights


@repo.get("/hooks")
def hooks():
    return g.forge.page(g.project.hooks, 30)


@repo.get("/branches/<branch>")
def branch(branch):
    contexts = g.project.classic.get("contexts", []) if branch == "main" else []
    return {"protection": {"required_status_checks": {"contexts": contexts}}}


@repo.get("/branches/<branch>/protection/required_status_checks")
def classic_checks(branch):
    if not g.get("is_admin"):
        refuse(*((403, "Resource not accessible by integration") if g.forge.key else (404, "No")))
    return g.project.classic or refuse(404, "Branch not protected")


def only_on_a_paid_plan(project):
    if project.is_private_on_the_free_plan:
        refuse(403, "Upgrade to GitHub Pro or make this repository public to enable this feature.")


def only_with_write_access_to_contents():
    if g.forge.key and not g.project.app_may_write_contents:
        refuse(403, "Resource not accessible by integration")


@repo.get("/commits/<commit>/pulls")
def pulls_with(commit):
    return g.forge.page([each.json() for each in g.project.requests_with(commit)], 30)


@repo.get("/rules/branches/<branch>")
def rules(branch):
    only_on_a_paid_plan(g.project)
    required = [{"context": name} for name in g.project.required.get(branch, [])]
    checks = {"type": "required_status_checks", "parameters": {"required_status_checks": required}}
    return g.forge.page([checks, *g.project.rules], 30)


@repo.route("/commits/<commit>/comments", methods=["GET", "POST"])
def commit_comments(commit):
    notes = g.project.notes_on(commit)
    if request.method == "POST":
        only_with_write_access_to_contents()
        notes.append(Note(next_id(), BOT, checked(g.body["body"])))
    author, page = {"login": g.forge.login}, f"{g.project.url}/commit/{commit}#commitcomment"
    listed = [
        {"id": n.id, "body": n.body, "user": author, "html_url": f"{page}-{n.id}"} for n in notes
    ]
    return (listed[-1], 201) if request.method == "POST" else g.forge.page(listed, 30)


@repo.patch("/comments/<int:id>")
def edit_commit_comment(id):
    only_with_write_access_to_contents()
    [note] = [n for notes in g.project.commit_notes.values() for n in notes if n.id == id]
    note.body, note.edits = checked(g.body["body"]), note.edits + 1
    return {"id": id}


@api.post("/v3/app/installations/<int:id>/access_tokens")
def access_token(id):
    names = g.body.get("repositories", ())
    if id != g.forge.installation:
        refuse(404, "Not Found")
    if not {path.partition("/")[2] for path in list(g.forge.projects)}.issuperset(names):
        refuse(422, "There is at least one repository that does not exist or is not accessible")
    token, ends = f"{g.forge.token}_{next_id()}", time.time() + 3600
    g.forge.tokens[token] = ends, names
    return {"token": token, "expires_at": stamp(ends)}, 201


@repo.get("/pulls")
def pulls():
    return g.forge.page([p.json() for p in list(g.project.requests.values()) if p.is_open], 30)


@repo.get("/pulls/<int:number>")
def pull():
    return g.pull.json()


@repo.get("/collaborators/<login>/permission")
def permission(login):
    """The repository is public, so everyone may read."""
    return dict(zip(("permission", "role_name"), RIGHTS.get(login, ("read", "read")), strict=True))


@repo.get("/collaborators/<login>")
def collaborator(login):
    return ("", 204) if login in RIGHTS else refuse(404, "Not Found")


@repo.route("/issues/<int:number>/comments", methods=["GET", "POST"])
def comments():
    if request.method == "POST":
        return g.pull.note_json(g.pull.say(BOT, checked(g.body["body"]))), 201
    return g.forge.page([g.pull.note_json(note) for note in g.pull.notes], 30)


def _note(place, id):
    for pull in g.project.requests.values():
        inline = [(note, thread) for thread in pull.all_threads for note in thread.notes]
        for note, thread in inline if place == "pulls" else [(n, None) for n in pull.notes]:
            if note.id == id:
                return pull, note, thread
    return refuse(404, "Not Found")


@repo.route("/<any(issues, pulls):place>/comments/<int:id>", methods=["GET", "PATCH"])
def comment(place, id):
    pull, note, thread = _note(place, id)
    if request.method == "PATCH":
        pull.edit(note, checked(g.body["body"]))
    return pull.note_json(note, thread)


@repo.post("/<any(issues, pulls):place>/comments/<int:id>/reactions")
def react(place, id):
    note, content = _note(place, id)[1], g.body["content"]
    if content not in ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"):
        refuse(422, "Validation Failed")
    if content in note.reactions:
        return {}, 200
    note.reactions.append(content)
    return {}, 201


@repo.route("/pulls/<int:number>/comments", methods=["GET", "POST"])
def line_comments():
    if request.method == "GET":
        notes = [g.pull.note_json(note, t) for t in g.pull.all_threads for note in t.notes]
        return g.forge.page(sorted(notes, key=lambda note: note["id"]), 30)
    errors = [{"field": "pull_request_review_thread.line"}]
    thread = g.pull.thread_at(g.body) or refuse(422, "Validation Failed", errors=errors)
    g.pull.all_threads.append(thread)
    return g.pull.note_json(thread.notes[0], thread), 201


@repo.get("/pulls/<int:number>/reviews")
def reviews():
    return g.forge.page(list(map(g.pull.review_json, g.pull.review_texts)), 30)


@repo.get("/pulls/<int:number>/reviews/<int:id>")
def one_review(id):
    found = [note for note in g.pull.review_texts if note.id == id]
    return g.pull.review_json(found[0]) if found else refuse(404, "Not Found")


@repo.post("/pulls/<int:number>/reviews")
def review():
    assert (g.body["event"], g.body["commit_id"]) == ("COMMENT", g.pull.head)
    threads = [g.pull.thread_at(comment) for comment in g.body["comments"]]
    if not all(threads):
        refuse(422, "Unprocessable Entity", errors=["Line could not be resolved"])
    g.pull.all_threads += threads
    g.project.reviews.append(g.body)
    return {"id": next_id()}


@repo.post("/pulls/<int:number>/comments/<int:root>/replies")
def reply(root):
    thread = next((t for t in g.pull.all_threads if t.id == root), None) or refuse(404, "Not Found")
    return g.pull.note_json(g.pull.say(BOT, checked(g.body["body"]), thread), thread), 201


@api.post("/graphql")
def graphql():
    query, variables = g.body["query"], g.body["variables"]
    pulls = [pull for p in list(g.forge.projects.values()) for pull in list(p.requests.values())]
    if "viewer { login }" in query:
        return {"data": {"viewer": {"login": g.forge.login}}}
    if "lastEditedAt" in query:
        said = (
            p.notes + p.review_texts + [n for t in p.all_threads for n in t.notes] for p in pulls
        )
        [note] = [n for notes in said for n in notes if f"C_{n.id}" == variables["id"]]
        return {"data": {"node": {"lastEditedAt": stamp(note.edited) if note.edited else None}}}
    if mutation := re.search(r"(un)?resolveReviewThread(?=\(input: {threadId: \$id})", query):
        [thread] = [t for p in pulls for t in p.all_threads if f"PRRT_{t.id}" == variables["id"]]
        thread.resolved = not mutation[1]
        return {"data": {mutation[0]: {"thread": {"id": variables["id"]}}}}
    project = g.forge.projects[f"{variables['owner']}/{variables['name']}"]
    if "mergeQueue(branch: $branch)" in query:
        queue = {"id": "MQ_1"} if project.classic.get("queue") else None
        return {"data": {"repository": {"mergeQueue": queue}}}
    threads, at = project.requests[variables["number"]].all_threads, int(variables["after"] or 0)
    root = {"nodes": [{"fullDatabaseId": str(threads[at].id)}]}
    node = {"id": f"PRRT_{threads[at].id}", "isResolved": threads[at].resolved, "comments": root}
    page = {"hasNextPage": at + 1 < len(threads), "endCursor": str(at + 1)}
    found = {"reviewThreads": {"nodes": [node], "pageInfo": page}}
    return {"data": {"repository": {"pullRequest": found}}}


@repo.get("/commits/<commit>/statuses")
def statuses(commit):
    return g.forge.page(g.project.statuses.get(commit, [])[::-1], 30)


@repo.post("/statuses/<commit>")
def add_status(commit):
    text = g.body["description"]
    is_known = g.body["state"] in ("pending", "success", "failure", "error")
    if not is_known or len(text) > 140 or max(text) > "\uffff":
        refuse(422, "Validation Failed")
    g.project.statuses.setdefault(commit, []).append(g.body | {"id": next_id()})
    return g.body, 201


@repo.get("/commits/<commit>/check-runs")
def check_runs(commit):
    wanted = commit, request.args["check_name"]
    runs = [run for run in g.project.runs if (run["head_sha"], run["name"]) == wanted]
    return {"check_runs": runs[-1:]}


@repo.post("/check-runs")
@repo.patch("/check-runs/<int:id>")
def write_check_run(id=None):
    if not g.forge.key:
        refuse(403, "You must authenticate via a GitHub App.")
    output = g.body["output"]
    annotations = output.pop("annotations", [])
    too_long = len(output["summary"].encode()) > 65_535 or len(annotations) > 50
    if too_long or (g.body["status"] == "completed") != ("conclusion" in g.body):
        refuse(422, "Validation Failed")
    if id is None:
        g.project.runs.append({"id": (id := next_id()), "annotations": []})
    [run] = [run for run in g.project.runs if run["id"] == id]
    run |= g.body | {"annotations": run["annotations"] + annotations}
    return run, 201 if request.method == "POST" else 200
