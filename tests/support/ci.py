"""Runs the Action's and the component's own steps, as far as they use their CI systems.

Unless a job is given a `source` to install, pip is left out and this checkout's ci-bot runs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

from ci_bot.core.tools.programs import HELM, KUSTOMIZE
from tests.support.forges.base import TOKEN
from tests.support.repos import Repo, git

ROOT = Path(__file__).parents[2]
VERSION = "v" + re.search(r'(?m)^version = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
_TERM = re.compile(r"'[^']*'|[\w-]+(?:\.[\w-]+)+|&&|\|\||!(?!=)")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


class Done(NamedTuple):
    returncode: int
    stdout: str
    stderr: str
    # What the job saved to its CI system's cache: folders by key.
    saved: dict


def run_job(request, commit, inputs=None, *, source=None, context=None, cache=None, **variables):
    """`source` is a Repo of ci-bot. `context` adds to GitHub's. `cache` is an earlier `saved`."""
    folder = Path(tempfile.mkdtemp(prefix="job-", dir=request.forge.folder))
    own = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "CI_MERGE_"))}
    job = (_Action if request.forge.name == "github" else _Component)(request, commit, folder)
    job.environment, job.variables, job.source = own, variables, source
    # Starting a server for each of these checks would only cost time.
    return job.run({"args": "--no-apiserver"} | (inputs or {}), context or {}, cache or {})


class _Job:
    def __init__(self, request, commit, folder):
        self.request, self.commit, self.folder = request, commit, folder
        self.forge, self.project = request.forge, request.project

    def clone(self, place, commit):
        git(self.folder, "clone", "--quiet", str(self.project.bare), str(place))
        git(place, "fetch", "--quiet", str(self.project.work.path), commit)
        git(place, "checkout", "--quiet", commit)

    def shell(self, command, place, variables):
        environment = self.environment | variables | self.variables
        return subprocess.run(command, cwd=place, env=environment, capture_output=True, text=True)

    def lend_programs(self):
        """To install them is the work of `source` jobs."""
        if not self.source:
            for each in (HELM, KUSTOMIZE):
                self.environment.setdefault(each.setting, str(each.path()))


class _Action(_Job):
    def run(self, inputs, context, cache):
        action = yaml.safe_load((ROOT / "action.yml").read_text())
        request, self.cache, self.saved = self.request, cache, {}
        self.context = {
            "github.token": TOKEN,
            "github.sha": self.commit,
            "github.event_name": "pull_request",
            "github.event.repository.private": "true",
            "github.event.pull_request.head.sha": self.commit,
            "github.event.pull_request.user.login": request.author,
            "runner.temp": str(self.folder / "temp"),
            "runner.os": "Linux",
            "runner.arch": "X64",
        } | context
        for name, declared in action["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self.filled(declared["default"]))
        (event := self.folder / "event.json").write_text(
            json.dumps({"pull_request": request.json()})
        )
        given = {"SERVER_URL": self.forge.url, "API_URL": f"{self.forge.url}/api/v3"}
        given |= {"REPOSITORY": self.project.path, "BASE_REF": "main", "HEAD_REF": request.branch}
        given |= {"EVENT_PATH": event, "EVENT_NAME": self.context["github.event_name"]}
        given |= {"ACTION_PATH": self.source.path if self.source else ROOT}
        self.environment |= {f"GITHUB_{name}": str(value) for name, value in given.items()}
        self.environment["RUNNER_TEMP"] = self.context["runner.temp"]
        self.lend_programs()

        self.done = subprocess.CompletedProcess([], 0, "", "")
        for step in action["runs"]["steps"]:
            condition = step.get("if", "True")
            if ("always()" in condition or not self.done.returncode) and self.value(condition):
                outputs = self.use(step) if "uses" in step else self.script(step)
                for name, value in (outputs or {}).items():
                    self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return Done(self.done.returncode, self.done.stdout, self.done.stderr, self.saved)

    def value(self, expression):
        def as_python(term):
            word = term[0]
            return _OPERATORS.get(word) or (
                word if "'" in word else repr(self.context.get(word, ""))
            )

        functions = {"always": lambda: True, "endsWith": str.endswith}
        return eval(_TERM.sub(as_python, expression).strip(), functions)

    def filled(self, text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: self.value(found[1]), str(text))

    def use(self, step):
        given = {name: self.filled(value) for name, value in step["with"].items()}
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                assert given["fetch-depth"] == "0"
                self.clone(self.folder / given["path"], given["ref"])
            case "actions/setup-python":
                return {"python-path": sys.executable}
            case "actions/cache/restore":
                for key in (key for key in self.cache if key.startswith(given["restore-keys"])):
                    shutil.copytree(self.cache[key], given["path"], symlinks=True)
                    return {"cache-matched-key": key}
            case "actions/cache/save":
                if os.path.exists(given["path"]):
                    self.saved[given["key"]] = Path(given["path"])
            case other:
                raise AssertionError(other)
        return None

    def script(self, step):
        if step["id"] == "install" and not self.source:
            (self.folder / "temp/ci-bot").mkdir(parents=True)
            (self.folder / "temp/ci-bot/venv").symlink_to(sys.prefix)
            return None
        (output := self.folder / "output").write_text("")
        variables = {name: self.filled(value) for name, value in step["env"].items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        place = self.folder / step.get("working-directory", "")
        self.done = self.shell(command, place, variables | {"GITHUB_OUTPUT": str(output)})
        return dict(line.split("=", 1) for line in output.read_text().splitlines())


class _Component(_Job):
    def run(self, inputs, context, cache):
        header, body = yaml.safe_load_all((ROOT / "templates/ci-bot.yml").read_text())
        values = {name: each.get("default") for name, each in header["spec"]["inputs"].items()}
        values |= {"project": "tools/ci-bot"} | inputs
        text = re.sub(
            r"\$\[\[ inputs\.(\w+) \]\]", lambda found: values[found[1]], json.dumps(body)
        )
        job, place = json.loads(text)["ci-bot"], self.folder / "fleet"
        self.clone(place, self.commit)
        self.publish_the_bot(self.folder / "server/tools/ci-bot.git")
        self.lend_programs()

        given = {"SERVER_URL": self.forge.url, "SERVER_TLS_CA_FILE": self.forge.ca_file}
        given |= {"REPOSITORY_URL": f"file://{self.folder}/server/{self.project.path}.git"}
        given |= {"BOT_GITLAB_TOKEN": TOKEN, "MERGE_REQUEST_IID": str(self.request.number)}
        given |= {"PROJECT_PATH": self.project.path, "MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
        given |= {"MERGE_REQUEST_SOURCE_BRANCH_NAME": self.request.branch}
        variables = {f"CI_{name}": value for name, value in given.items()}
        variables |= {
            k: v.replace("$CI_PROJECT_DIR", str(place)) for k, v in job["variables"].items()
        }
        variables |= {"GITLAB_USER_LOGIN": self.request.author, "TMPDIR": str(self.folder)}
        clone, install = job["before_script"]
        steps = [clone, install if self.source else f'ln -s "{sys.prefix}" "$bot/venv"']
        done = self.shell(["sh", "-ec", "\n".join(steps + job["script"])], place, variables)
        folders = {each["key"]: place / path for each in job["cache"] for path in each["paths"]}
        saved = {key: folder for key, folder in folders.items() if folder.exists()}
        return Done(done.returncode, done.stdout, done.stderr, saved)

    def publish_the_bot(self, place):
        source = self.source or Repo(self.folder / "bot")
        if not self.source:
            source.commit({"constraints.txt": ""})
        git(self.folder, "clone", "--quiet", "--bare", str(source.path), str(place))
        git(place, "tag", VERSION)
