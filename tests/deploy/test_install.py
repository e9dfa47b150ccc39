"""ci-bot as its users install it: into a new environment, outside the checkout.

TEST_THOROUGH=1 has pip install the dependencies too, and runs the commands from both.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
import requests
from packaging.requirements import Requirement

from ci_bot.cli.demo.changes import CHANGES
from ci_bot.cli.demo.gitea import free_port
from tests.support.bot import eventually
from tests.support.ci import VERSION, run_job
from tests.support.data import THOROUGH
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.repos import Repo, git
from tests.support.service import hosted, summary
from tests.support.small_fleet import BROKEN, FILES

ROOT = Path(__file__).parents[2]
PACKAGES = ("ci_bot", "workers")


def run(*command, folder, status=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def lend_dependencies(libraries):
    """Links in our copies of just those that the package declares."""
    wanted, seen = [(*metadata.distributions(path=[str(libraries)]), "")], set()
    for package, extra in wanted:
        for needed in map(Requirement, package.requires or ()):
            applies = not needed.marker or needed.marker.evaluate({"extra": extra})
            if str(needed) in seen or not applies:
                continue
            seen.add(str(needed))
            ours = metadata.distribution(needed.name)
            wanted += [(ours, each) for each in ("", *needed.extras)]
            for top in {file.parts[0] for file in ours.files} - {"..", "__pycache__"}:
                if not (libraries / top).exists():
                    (libraries / top).symlink_to(ours.locate_file(top))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of what this one would hold with everything committed."""
    copy = Repo(tmp_path_factory.mktemp("source"))
    listed = git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = [path for path in listed.split("\0") if (ROOT / path).is_file()]
    copy.commit({path: (ROOT / path).read_bytes() for path in files})
    return copy


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, source, tmp_path_factory):
    """The folder of the environment."""
    folder = tmp_path_factory.mktemp("installed") / request.param
    pip = [sys.executable, "-m", "pip"]
    package = f"git+{source.path.as_uri()}"
    if request.param == "wheel":
        run(*pip, "wheel", "--no-deps", source.path, folder=folder.parent)
        [package] = folder.parent.glob("*.whl")
    venv.create(folder, symlinks=True)
    options = ["--constraint", ROOT / "constraints.txt"] if THOROUGH else ["--no-deps"]
    run(*pip, "--python", folder / "bin/python", "install", *options, package, folder=folder)
    if not THOROUGH:
        lend_dependencies(*folder.glob("lib/*/site-packages"))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
            patch.delenv(name, raising=False)
        yield folder
    shutil.rmtree(folder)


def test_every_file_of_the_packages_is_installed(installed, source):
    [libraries] = installed.glob("lib/*/site-packages")
    files = source.git("ls-files", *PACKAGES).splitlines()
    where = "import ci_bot; print(ci_bot.__file__)"

    assert [path for path in files if not (libraries / path).is_file()] == []
    assert run(installed / "bin/python", "-c", where, folder=installed).startswith(str(libraries))


@pytest.fixture
def program(installed):
    if installed.name == "git" and not THOROUGH:
        pytest.skip("it has the files of the wheel; TEST_THOROUGH=1 runs them here too")
    return installed / "bin/ci-bot"


def test_check(program, repo):
    repo.commit(FILES)
    repo.write(BROKEN)
    command = [program, "check", "--offline", "--no-apiserver", "--format"]

    assert json.loads(run(*command, "json", folder=repo.path, status=1))["verdict"] == "fail"
    assert "cache.yaml" in run(*command, "html", folder=repo.path, status=1)


def test_version(program):
    assert run(program, "--version", folder=program.parent).split()[-1] == VERSION.removeprefix("v")


@pytest.mark.skipif(not THOROUGH, reason="it installs everything anew; set TEST_THOROUGH=1")
@pytest.mark.parametrize("name", ["github", "gitlab"])
def test_a_cold_ci_job_installs_comments_and_fails(name, source, tmp_path):
    (home := tmp_path / "home").mkdir()
    with GitHub(tmp_path, as_app=False) if name == "github" else GitLab(tmp_path) as forge:
        request = hosted(forge, tmp_path).open(BROKEN)
        done = run_job(request, request.head, {"args": ""}, source=source, HOME=str(home))
        assert done.returncode == 1, done.stderr
        assert "cache.yaml" in summary(request)
    [programs] = (folder for key, folder in done.saved.items() if "programs" in key)
    assert list(programs.glob("*/bin/kustomize"))
    assert not list(programs.glob("*/bin/helm"))


def test_serve(program, tmp_path):
    port, log = free_port(), tmp_path / "log"
    settings = {"PORT": port, "WORKERS": 1, "APISERVER": False, "VALKEY_DIR": tmp_path / "valkey"}
    environment = os.environ | {f"CI_BOT_{name}": str(value) for name, value in settings.items()}
    with log.open("w") as output:
        command = [program, "serve"]
        serve = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=output)
    try:
        words = ("is ready", "Listening")
        eventually(lambda: serve.poll() is not None or all(w in log.read_text() for w in words))
        assert serve.poll() is None, log.read_text()
        assert requests.get(f"http://127.0.0.1:{port}/readyz", timeout=60).ok
    finally:
        serve.send_signal(signal.SIGINT)
        assert serve.wait(120) == 0, log.read_text()


def test_the_demo_gets_every_verdict_right_and_leaves_nothing(program, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CI_BOT_REDIS_URL", "the user's own, which the demo must not touch")

    said = run(program, "demo", "--once", folder=tmp_path)

    assert all(change.title in said for change in CHANGES)
    assert "thread on apps/database.yaml:7" in said
    assert list(tmp_path.iterdir()) == []
