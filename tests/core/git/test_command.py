"""A git that gives no answer says nothing about the change."""

import os
import shutil

import pytest

from ci_bot.core.errors import Transient
from ci_bot.core.git.command import Git, GitError
from ci_bot.core.git.repository import open_repository

KILLED = "kill -KILL $$"
FULL = "echo 'fatal: unable to write: No space left on device' >&2; exit 128"
FULL_INDEX = "echo 'fatal: sha1 file write error. Out of diskspace' >&2; exit 128"


@pytest.fixture
def break_git(tmp_path, monkeypatch):
    def install(command, script):
        program = tmp_path / "bin/git"
        program.parent.mkdir()
        program.write_text(
            f'#!/bin/sh\ncase " $* " in *" {command} "*) {script};; esac\n'
            f'exec {shutil.which("git")} "$@"\n'
        )
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    return install


@pytest.mark.parametrize("script", [KILLED, FULL, FULL_INDEX])
@pytest.mark.parametrize(
    "command", ["--show-cdup", "--is-bare-repository", "add", "write-tree", "ls-tree"]
)
def test_a_kill_or_a_full_disk_is_transient_at_every_step(repo, break_git, command, script):
    repo.commit({"a.yaml": "a"})
    break_git(command, script)
    with pytest.raises(Transient), open_repository(repo.path) as repository:
        repository.working_tree()


def test_a_timeout_is_transient(tmp_path, break_git):
    break_git("status", "exec sleep 30")
    with pytest.raises(Transient, match="git status did not finish"):
        Git(tmp_path).run("status", timeout=0.1)


def test_a_refusal_is_an_answer(repo):
    repo.commit({"a.yaml": "a"})
    git = Git(repo.path)
    assert git.ask("rev-parse", "--verify", "nothing") is None
    with pytest.raises(GitError) as raised:
        git.run("rev-parse", "--verify", "nothing")
    assert not isinstance(raised.value, Transient)
