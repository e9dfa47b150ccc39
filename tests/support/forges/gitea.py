"""Drives a real Gitea with the same verbs as the stand-ins."""

import time

from ci_bot.cli.demo.gitea import ADMIN, BOT_SCOPES
from ci_bot.core.git.command import Git
from ci_bot.forges.errors import ForgeError
from tests.support.bot import eventually
from tests.support.forges import base
from tests.support.forges.base import BOT, NAMED_BOT, SECRET, Note, Shown, Thread, next_id


class Gitea:
    name = "gitea"

    def __init__(self, server, owner="team"):
        self.server, self.url, self.webhook_url, self.owner = server, server.url, None, owner

    @property
    def settings(self):
        own = {
            "URL": self.url,
            "TOKEN": self.server.token(BOT, BOT_SCOPES),
            "WEBHOOK_SECRET": SECRET,
        }
        return {f"CI_BOT_GITEA_{name}": value for name, value in own.items()}

    def host(self, work, name="fleet"):
        return Repository(self, work, name)


class Repository:
    commit = base.Project.commit

    def __init__(self, forge, work, name):
        self.forge, self.work, self.path = forge, work, f"{forge.owner}-{next_id()}/{name}-1"
        rights = {BOT: "admin", "author": "write", "reader": "read", NAMED_BOT: "write"}
        forge.server.host(self.path, rights, forge.webhook_url or forge.url, SECRET)
        if not forge.webhook_url:
            self.call("DELETE", f"/hooks/{self.call('GET', '/hooks')[0]['id']}")
        self.upload(work.git("rev-parse", "main"), "main")
        forge.server.protect(self.path, "ci-bot")
        self.fork = None

    def call(self, verb, path, body=None, user=ADMIN, **query):
        return self.forge.server.api(user, f"/repos/{self.path}").call(verb, path, body, **query)

    def upload(self, commit, branch, fork=False):
        remote = self.forge.server.remote(self.fork if fork else self.path)
        Git(self.work.path, remote.variables).run(
            "push", remote.url, f"+{commit}:refs/heads/{branch}"
        )

    def delete(self):
        self.call("DELETE", "")

    def tip(self):
        remote = self.forge.server.remote(self.path)
        Git(self.work.path, remote.variables).run("fetch", remote.url, "main")
        return self.work.git("rev-parse", "FETCH_HEAD")

    def open(self, files, fork=False, author="author", branch=""):
        head, branch = self.commit(self.tip(), files), branch or f"change-{next_id()}"
        if fork and not self.fork:
            self.fork = self.call("POST", "/forks", {"name": branch}, author)["full_name"]
        self.upload(head, branch, fork)
        wanted = {"base": "main", "head": f"{author}:{branch}" if fork else branch, "title": branch}
        number = self.call("POST", "/pulls", wanted, author)["number"]
        return PullRequest(self, number, branch, head, fork)

    def push(self, files, branch="main"):
        self.upload(commit := self.commit(self.tip(), files), branch)
        return commit

    def status(self, commit, name="ci-bot/main"):
        statuses = self.call("GET", f"/commits/{commit}/status")["statuses"] or []
        for status in (status for status in statuses if status["context"] == name):
            state = status["status"].replace("error", "cancelled")
            return Shown(state, status["description"], status["target_url"])
        return None

    def notes_on(self, commit):
        issues = self.call("GET", "/issues", state="all", type="issues")
        return [note(issue) for issue in issues if commit[:7] in issue["title"]]


class PullRequest:
    def __init__(self, project, number, branch, head, fork):
        self.project, self.forge, self.call = project, project.forge, project.call
        self.number, self.branch, self.head, self.fork = number, branch, head, fork

    def push(self, files, onto=None):
        self.head = self.project.commit(onto or self.head, files)
        self.project.upload(self.head, self.branch, self.fork)

    def retarget(self, branch):
        self.call("PATCH", f"/pulls/{self.number}", {"base": branch})

    def set_open(self, is_open):
        self.call("PATCH", f"/pulls/{self.number}", {"state": "open" if is_open else "closed"})

    def status(self, commit=None):
        return self.project.status(commit or self.head, "ci-bot")

    def can_merge(self):
        """Really merges, if Gitea lets it."""

        def attempt():
            try:
                self.call("POST", f"/pulls/{self.number}/merge", {"Do": "merge"}, "author")
            except ForgeError as refusal:
                return "try again later" not in str(refusal) and str(refusal)
            return "merged"

        answer = eventually(attempt)
        assert answer == "merged" or "status checks" in answer or "is behind" in answer
        return answer == "merged"

    def merge(self):
        assert self.can_merge()
        return self.project.tip()

    def comments(self):
        return [note(data) for data in self.call("GET", f"/issues/{self.number}/comments")]

    def threads(self):
        reviews, threads = self.call("GET", f"/pulls/{self.number}/reviews"), {}
        for review in reviews:
            for data in self.call("GET", f"/pulls/{self.number}/reviews/{review['id']}/comments"):
                place = data["path"], data["position"] or None, data["original_position"] or None
                threads.setdefault(place, Thread(data["id"], [], *place)).notes.append(note(data))
        return sorted(threads.values(), key=lambda thread: thread.id)

    def say(self, user, text, thread=None):
        if not thread:
            return note(self.call("POST", f"/issues/{self.number}/comments", {"body": text}, user))
        comment = {"path": thread.path, "new_position": thread.line, "body": text}
        path = f"/pulls/{self.number}/reviews"
        review = self.call("POST", path, {"event": "COMMENT", "comments": [comment]}, user)
        return note(self.call("GET", f"{path}/{review['id']}/comments")[0])

    def label(self, *names):
        made = [self.call("POST", "/labels", {"name": name, "color": "#000000"}) for name in names]
        self.call("PUT", f"/issues/{self.number}/labels", {"labels": [each["id"] for each in made]})

    def edit(self, comment, text):
        if not self.forge.webhook_url:
            time.sleep(1.1)  # polling goes by the comment's times, which are whole seconds
        self.call("PATCH", f"/issues/comments/{comment.id}", {"body": text})

    def reactions(self, comment):
        listed = self.call("GET", f"/issues/comments/{comment.id}/reactions")
        return [reaction["content"] for reaction in listed or []]


def note(data):
    return Note(data["id"], data["user"]["login"], data["body"])
