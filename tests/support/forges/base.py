"""What the stand-ins share: real git over HTTP, users, webhooks, and faults on demand."""

import base64
import itertools
import json
import logging
import os
import random
import re
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import requests
from flask import Flask, Response, abort, jsonify, make_response, request
from werkzeug.serving import make_server

from tests.support.repos import git

SECRET = "webhook-secret-canary"
TOKEN = "forge-token-canary"
BOT = "ci-bot"
# Bots with write access: one that GitHub and GitLab mark as such, and one that has only its name.
MARKED_BOT, NAMED_BOT = "updater", "update-bot"
_NAMES = BOT, "maintainer", "author", "reader", "stranger", MARKED_BOT, NAMED_BOT
USERS = {name: id for id, name in enumerate(_NAMES, 1)}

logging.getLogger("werkzeug").setLevel(logging.ERROR)
next_id = itertools.count(1000).__next__


def refuse(status, message, **more):
    abort(make_response(jsonify(message=message, **more), status))


def stamp(at, precision="seconds"):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


@dataclass
class Note:
    """A comment, as tests see it on any forge."""

    id: int
    author: str
    body: str
    reactions: list = field(default_factory=list)
    edits: int = 0
    created: float = field(default_factory=time.time, compare=False)
    edited: float = 0


@dataclass
class Thread:
    id: object
    notes: list
    path: str = ""
    line: int | None = None
    old_line: int | None = None
    first: int | None = None
    resolved: bool = False


@dataclass
class Shown:
    """A status. `state` is pending, success, failure or cancelled."""

    state: str
    description: str
    url: str = ""


@dataclass
class Fault:
    pattern: str
    status: int
    headers: dict
    times: int
    after_the_fact: bool
    body: dict | None


class StandIn:
    name = prefix = ""
    longest_page = 7

    def __init__(self, folder, tls=None):
        self.folder, self.projects = Path(folder), {}
        self.webhook_url, self.last_webhook = None, None
        self.calls, self.faults, self.gates = [], [], []
        # Takes each webhook instead of the bot, and the share of calls that fail at random.
        self.courier, self.flakiness, self.chance = None, 0, random.Random(1)
        # Fields that no answer has.
        self.left_out = set()
        self.app = Flask(self.name)
        self.app.before_request(self._before)
        self.app.after_request(self._after)
        route = f"{self.prefix}/<path:project>.git/<path:rest>"
        self.app.add_url_rule(route, "git", self._git, methods=["GET", "POST"])
        self._server = make_server("127.0.0.1", 0, self.app, threaded=True, ssl_context=tls)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.port}{self.prefix}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def deliver(self, headers, payload):
        if self.webhook_url:
            body = json.dumps(payload).encode()
            headers = headers | self.proof(body, str(uuid.uuid4()))
            self.last_webhook = {"data": body, "headers": headers}
            if self.courier:
                self.courier(self.name, {"data": body, "headers": headers})
                return
            answer = requests.post(self.webhook_url, **self.last_webhook, timeout=60)
            assert answer.ok, answer.text

    def fail(self, pattern, status=502, headers=None, times=1, after_the_fact=False, body=None):
        """`after_the_fact`: the call takes effect, and only its answer is lost."""
        self.faults.append(Fault(pattern, status, headers or {}, times, after_the_fact, body))

    @contextmanager
    def holding(self, pattern):
        """Keeps matching calls waiting, and yields a semaphore that counts their arrivals."""
        gate = pattern, threading.Semaphore(0), threading.Event()
        self.gates.append(gate)
        try:
            yield gate[1]
        finally:
            self.gates.remove(gate)
            gate[2].set()

    def writes(self):
        ignored = "git-upload-pack|access_tokens"
        return [call for call in self.calls if not re.search(f"^GET |{ignored}", call)]

    def page(self, items, usual, wrap=lambda items: items):
        """Pages are short whatever is asked for, so that every list is really paged."""
        size = min(int(request.args.get("per_page", usual)), self.longest_page)
        number = int(request.args.get("page", 1))
        answer = jsonify(wrap(items[(number - 1) * size : number * size]))
        if number * size < len(items):
            query = urlencode(request.args.to_dict() | {"page": number + 1})
            path = request.environ["RAW_URI"].partition("?")[0]
            answer.headers["Link"] = f'<{request.host_url[:-1]}{path}?{query}>; rel="next"'
        return answer

    def _before(self):
        call = f"{request.method} {request.path}"
        self.calls.append(call)
        assert TOKEN not in request.url
        for pattern, arrivals, opened in list(self.gates):
            if re.search(pattern, call):
                arrivals.release()
                opened.wait(120)
        return self._fault(False) or (None if request.endpoint == "git" else self.authenticate())

    def _after(self, answer):
        if self.left_out and answer.is_json:
            kept = json.loads(answer.get_data(), object_hook=self._thinned)
            answer.set_data(json.dumps(kept))
        return self._fault(True) or answer

    def _thinned(self, fields):
        return {name: value for name, value in fields.items() if name not in self.left_out}

    def _fault(self, late):
        # Half of them fail before they take effect, and half after.
        if self.chance.random() < self.flakiness / 2:
            return Response("Try later", self.chance.choice([500, 502, 503]), mimetype="text/plain")
        for fault in self.faults:
            matches = re.search(fault.pattern, f"{request.method} {request.path}")
            if matches and fault.times and fault.after_the_fact == late:
                fault.times -= 1
                if fault.body:
                    return make_response(jsonify(fault.body), fault.status, fault.headers)
                return Response("Try later", fault.status, fault.headers, mimetype="text/plain")
        return None

    def _git(self, project, rest):
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if not self.may_fetch(*login.decode().partition(":")[::2]):
            return Response(status=401, headers={"WWW-Authenticate": "Basic"})
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/{project.lower()}.git/{rest}",
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": request.query_string.decode(),
            "CONTENT_TYPE": request.content_type or "",
            "HTTP_CONTENT_ENCODING": request.content_encoding or "",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        command = ["git", "http-backend"]
        done = subprocess.run(command, env=variables, input=request.get_data(), capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Response(body, headers.pop("Status", "200"), headers)


class Project:
    """A repository on a stand-in, and a clone in which the test works."""

    def __init__(self, forge, path, work):
        self.forge, self.path, self.work = forge, path, work
        self.id, self.requests, self.commit_notes = next_id(), {}, {}
        self.bare = forge.folder / f"{path}.git"
        git(work.path, "clone", "--quiet", "--bare", ".", str(self.bare))
        self.pushed = time.time()
        forge.projects[path] = self

    def upload(self, commit, ref):
        self.work.git("push", "--quiet", "--force", str(self.bare), f"{commit}:{ref}")
        self.pushed = time.time()

    def tip(self, branch="main"):
        return git(self.bare, "rev-parse", f"refs/heads/{branch}")

    def commit(self, parent, files):
        self.work.git("checkout", "--quiet", "--detach", parent)
        return self.work.commit(files, f"Change {next_id()}")

    def open(self, files, fork=False, author="author", **details):
        return self.propose(self.commit(self.tip(), files), fork, author, **details)

    def propose(self, commit, fork=False, author="author", **details):
        number = len(self.requests) + 1
        opened = self.request_class(self, number, fork, author)
        vars(opened).update(details)
        opened.move_to(commit)
        self.requests[number] = opened
        opened.announce("open")
        return opened

    def push(self, files, branch="main"):
        before = self.tip()
        self.upload(after := self.commit(before, files), f"refs/heads/{branch}")
        self.announce_push({"ref": f"refs/heads/{branch}", "before": before, "after": after})
        return after

    def delete(self):
        del self.forge.projects[self.path]

    def requests_with(self, commit):
        return [each for each in self.requests.values() if commit in (each.head, each.merge_commit)]

    def notes_on(self, commit):
        return self.commit_notes.setdefault(commit, [])

    @property
    def url(self):
        return f"{self.forge.url}/{self.path}"

    def merged(self, base, head):
        tree = self.work.git("merge-tree", "--write-tree", base, head)
        return self.work.git("commit-tree", "-p", base, "-p", head, "-m", "Merge", tree)


class Request:
    """A merge request on a stand-in."""

    def __init__(self, project, number, fork, author):
        self.project, self.forge, self.number = project, project.forge, number
        self.fork, self.author = fork, author
        self.branch, self.target, self.is_open, self.head = f"change-{number}", "main", True, ""
        self.notes, self.all_threads, self.merge_commit = [], [], ""
        self.draft, self.labels, self.updated = False, [], time.time()

    def touch(self):
        """For a new comment."""
        self.updated = time.time()

    def label(self, *labels):
        self.labels, self.updated = list(labels), time.time()
        self.announce("label")

    def move_to(self, commit):
        self.project.upload(commit, self.ref)
        self.head, self.updated = commit, time.time()

    def push(self, files, onto=None):
        self.move_to(self.project.commit(onto or self.head, files))
        self.announce("push")

    def retarget(self, branch):
        self.target = branch
        self.announce("retarget")

    def set_open(self, is_open):
        self.is_open = is_open
        self.announce("reopen" if is_open else "close")

    def merge(self):
        project, before = self.project, self.project.tip()
        self.merge_commit = after = project.merged(before, self.head)
        project.upload(after, "refs/heads/main")
        self.set_open(False)
        project.announce_push({"ref": "refs/heads/main", "before": before, "after": after})
        return after

    def comments(self):
        return list(self.notes)

    def threads(self):
        return list(self.all_threads)

    def say(self, user, text, thread=None):
        note = Note(next_id(), user, text)
        (thread.notes if thread else self.notes).append(note)
        self.touch()
        self.announce_note(note, thread)
        return note

    def edit(self, note, text):
        if note.author != BOT and not self.forge.webhook_url:
            time.sleep(1.1)  # polling goes by the note's times
        note.body, note.edits, note.edited = text, note.edits + 1, time.time()
        thread = next((t for t in self.all_threads if note in t.notes), None)
        self.announce_note(note, thread, edited=True)

    def reactions(self, note):
        return note.reactions

    def diff(self):
        """(old path, new path, old line, new line, hunk) for every line that the forge shows."""
        span = f"refs/heads/{self.target}...{self.head}"
        patch = git(self.project.bare, "-c", "core.quotePath=false", "diff", "-M", span)
        lines, paths, old, new = [], {}, None, None
        for hunk, text in enumerate(patch.split("\n")):
            if text.startswith("diff --git"):
                paths, old = {}, None
            elif old is None and text.startswith(("--- a/", "+++ b/")):
                paths[text[0]] = text[6:].rstrip("\t")
            elif header := re.match(r"@@ -(\d+)\S* \+(\d+)", text):
                old, new, current = int(header[1]), int(header[2]), hunk
            elif old is not None and text[:1] in (" ", "+", "-"):
                numbers = old if text[0] != "+" else None, new if text[0] != "-" else None
                names = paths.get("-") or paths["+"], paths.get("+") or paths["-"]
                lines.append((*names, *numbers, current))
                old, new = old + (text[0] != "+"), new + (text[0] != "-")
        return lines
