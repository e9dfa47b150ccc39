"""Runs git."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from ci_bot.core.errors import CiBotError, Transient
from ci_bot.core.structs import struct

NOT_INSTALLED = "git is not installed. ci-bot needs git 2.38 or later."
_DISK_IS_FULL = re.compile("No space left on device|Out of diskspace|Disk quota exceeded")
# A git hook sets these for its own repository, which need not be the one asked about.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(CiBotError):
    pass


class GitStopped(GitError, Transient):
    """git gave no answer: it was killed, ran out of time, or met a full disk."""


def git_failure(message: str, status: int) -> GitError:
    """For a git that ended with this status. `message` quotes what it printed."""
    stopped = status < 0 or _DISK_IS_FULL.search(message)
    return GitStopped(message) if stopped else GitError(message)


@struct
class Git:
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    def start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        inherited = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
        quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        try:
            return subprocess.Popen(
                ["git", "-C", str(self.folder), *arguments],
                env={**inherited, **quiet, **self.variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            raise GitError(NOT_INSTALLED) from None

    def attempt(self, *arguments: str, timeout: float = 600) -> "subprocess.CompletedProcess[str]":
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                raise GitStopped(f"git {arguments[0]} did not finish in {timeout:g} s.") from None
        if process.returncode < 0:
            raise GitStopped(f"git {arguments[0]} was ended by signal {-process.returncode}.")
        return subprocess.CompletedProcess(
            arguments,
            process.returncode,
            stdout.decode(errors="surrogateescape").removesuffix("\n"),
            stderr.decode(errors="replace").strip(),
        )

    def run(self, *arguments: str, timeout: float = 600) -> str:
        done = self.attempt(*arguments, timeout=timeout)
        if done.returncode:
            raise git_failure(
                f"git {arguments[0]} failed in {self.folder}: {done.stderr}", done.returncode
            )
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """The output, or None if git says no."""
        done = self.attempt(*arguments)
        if done.returncode and _DISK_IS_FULL.search(done.stderr):
            raise GitStopped(f"git {arguments[0]} failed in {self.folder}: {done.stderr}")
        return None if done.returncode else done.stdout
