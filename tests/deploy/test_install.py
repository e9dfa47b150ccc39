"""ci-bot as its users install it: into a new environment, outside the checkout.

TEST_THOROUGH=1 gives each environment dependencies of its own, and runs the demo from both.
"""

import json
import os
import shutil
import signal
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import requests

from ci_bot.cli.demo.gitea import free_port
from tests.support.bot import eventually
from tests.support.repos import Repo, git
from tests.support.small_fleet import BROKEN, FILES

ROOT = Path(__file__).parents[2]
THOROUGH = bool(os.environ.get("TEST_THOROUGH"))
PACKAGES = ("ci_bot", "workers")


def run(*command, folder, status=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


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
    # The wheel gets just the dependencies that it declares. The other may borrow ours.
    borrows = request.param == "git" and not THOROUGH
    options = ["--no-deps"] if borrows else ["--constraint", ROOT / "constraints.txt"]
    install = ["--python", folder / "bin/python", "install", "--no-compile", *options, package]
    run(*pip, *install, folder=folder)
    if borrows:
        [libraries] = folder.glob("lib/*/site-packages")
        (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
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


def test_check(installed, repo):
    repo.commit(FILES)
    repo.write(BROKEN)
    command = [installed / "bin/ci-bot", "check", "--offline", "--no-apiserver", "--format"]

    assert json.loads(run(*command, "json", folder=repo.path, status=1))["verdict"] == "fail"
    assert "cache.yaml" in run(*command, "html", folder=repo.path, status=1)


def test_serve(installed, tmp_path):
    port, log = free_port(), tmp_path / "log"
    settings = {"PORT": port, "WORKERS": 1, "APISERVER": False, "VALKEY_DIR": tmp_path / "valkey"}
    environment = os.environ | {f"CI_BOT_{name}": str(value) for name, value in settings.items()}
    with log.open("w") as output:
        command = [installed / "bin/ci-bot", "serve"]
        serve = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=output)
    try:
        words = ("is ready", "Listening")
        eventually(lambda: serve.poll() is not None or all(w in log.read_text() for w in words))
        assert serve.poll() is None, log.read_text()
        assert requests.get(f"http://127.0.0.1:{port}/readyz", timeout=60).ok
    finally:
        serve.send_signal(signal.SIGINT)
        assert serve.wait(120) == 0, log.read_text()


def test_demo(installed, tmp_path):
    if installed.name == "git" and not THOROUGH:
        pytest.skip("the wheel runs the demo; TEST_THOROUGH=1 runs it here too")

    assert "apps/database.yaml" in run(installed / "bin/ci-bot", "demo", "--once", folder=tmp_path)
