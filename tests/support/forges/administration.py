"""The stand-ins, with what only an administrator or a browser may do."""

import json
from urllib.parse import urlencode

from flask import g, redirect, request

from tests.support.forges import github, gitlab
from tests.support.forges.base import SECRET, TOKEN, next_id, refuse

ADMIN_TOKEN = "admin-token-canary"


def only_for_an_admin():
    if not g.is_admin:
        refuse(403, "Forbidden")


def write_hook(hooks, id):
    only_for_an_admin()
    if id is None:
        hooks.append({"id": (id := next_id())})
    [hook] = [each for each in hooks if each["id"] == id]
    hook |= request.json
    return hook


class GitHub(github.GitHub):
    def __init__(self, folder, as_app):
        super().__init__(folder, as_app)
        self.manifests, self.rulesets = {}, []
        route, root = self.app.add_url_rule, "/api/v3/repos/team/<name>"
        route("/organizations/team/settings/apps/new", "new", self.new_app, methods=["POST"])
        route("/api/v3/app-manifests/<code>/conversions", "key", self.convert, methods=["POST"])
        route(f"{root}/hooks", "add", self.write_hook, methods=["POST"])
        route(f"{root}/hooks/<int:id>", "edit", self.write_hook, methods=["PATCH"])
        route(f"{root}/rulesets", "ruleset", self.add_ruleset, methods=["POST"])

    def authenticate(self):
        if request.endpoint in ("new", "key"):
            return None
        if is_admin := request.headers.get("Authorization", "").endswith(f" {ADMIN_TOKEN}"):
            request.environ["HTTP_AUTHORIZATION"] = f"token {self.token}"
        g.is_admin = is_admin
        return super().authenticate()

    def new_app(self):
        manifest, code = json.loads(request.form["manifest"]), str(next_id())
        if not manifest.get("url") or ("default_events" in manifest) > (
            "hook_attributes" in manifest
        ):
            refuse(422, "Invalid GitHub App configuration")
        self.manifests[code] = manifest
        back = urlencode({"code": code, "state": request.args["state"]})
        return redirect(f"{manifest['redirect_url']}?{back}")

    def convert(self, code):
        manifest = self.manifests.get(code) or refuse(404, "Not Found")
        return {
            "id": github.APP_ID,
            "html_url": f"{self.url}/github-apps/{manifest['name']}",
            "pem": self.settings["CI_BOT_GITHUB_PRIVATE_KEY"],
            "webhook_secret": SECRET if "hook_attributes" in manifest else None,
        }, 201

    def write_hook(self, name, id=None):
        return write_hook(self.projects[f"team/{name}"].hooks, id)

    def add_ruleset(self, name):
        github.only_on_a_paid_plan(self.projects[f"team/{name}"])
        only_for_an_admin()
        self.rulesets.append(ruleset := request.json)
        [ref], [rule] = ruleset["conditions"]["ref_name"]["include"], ruleset["rules"]
        names = [each["context"] for each in rule["parameters"]["required_status_checks"]]
        self.projects[f"team/{name}"].required[ref.removeprefix("refs/heads/")] = names
        return ruleset, 201


class GitLab(gitlab.GitLab):
    def __init__(self, folder):
        super().__init__(folder)
        route, root = self.app.add_url_rule, "/gitlab/api/v4/projects/team/platform/<name>"
        route(f"{root}/hooks", "add", self.write_hook, methods=["POST"])
        route(f"{root}/hooks/<int:id>", "edit", self.write_hook, methods=["PUT"])
        route(root, "settings", self.edit_project, methods=["PUT"])

    def authenticate(self):
        if is_admin := request.headers.get("PRIVATE-TOKEN") == ADMIN_TOKEN:
            request.environ["HTTP_PRIVATE_TOKEN"] = TOKEN
        g.is_admin = is_admin
        return super().authenticate()

    def write_hook(self, name, id=None):
        return write_hook(self.projects[f"team/platform/{name}"].hooks, id)

    def edit_project(self, name):
        only_for_an_admin()
        [(setting, value)] = request.json.items()
        assert setting == "only_allow_merge_if_pipeline_succeeds"
        self.projects[f"team/platform/{name}"].pipelines_must_succeed = value
        return {}
