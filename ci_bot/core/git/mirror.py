"""A bare copy of a forge's repository, kept between jobs and shared by a host's workers."""

import base64
import fcntl
import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from functools import cached_property
from pathlib import Path

from ci_bot.core.folders import cache_folder, private_folder, scratch_folder
from ci_bot.core.git.command import Git, GitError
from ci_bot.core.structs import struct
from ci_bot.core.text import code

# What a fetch says when the objects that it builds on cannot be read.
_UNREADABLE = re.compile("corrupt|unpack-objects|index-pack|object file")
# What fsck says of an object that is intact but was written oddly. A new copy would have it too.
_ONLY_ODD = re.compile("error in |warning|notice")
_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


class MirrorFetchFailed(GitError):
    """Worth another try later: forges go down, and their refs lag behind their webhooks."""


@struct
class Remote:
    url: str
    user: str
    token: str = field(repr=False)
    ca_file: Path | None = None

    @property
    def variables(self) -> dict[str, str]:
        """Settings go in the environment, so the token is in no URL, argument or file."""
        login = base64.b64encode(f"{self.user}:{self.token}".encode()).decode()
        config = {
            f"http.{self.url}.extraHeader": f"Authorization: Basic {login}",
            "credential.helper": "",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "120",
            # A job's processes end with it, so housekeeping cannot run in the background.
            "gc.autoDetach": "false",
            "maintenance.autoDetach": "false",
        }
        variables = {"GIT_ALLOW_PROTOCOL": "http:https", "GIT_CONFIG_COUNT": str(len(config))}
        for index, (key, value) in enumerate(config.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        if self.ca_file:
            variables["GIT_SSL_CAINFO"] = str(self.ca_file.absolute())
        return variables


class Mirror:
    def __init__(self, remote: Remote) -> None:
        name = hashlib.sha256(remote.url.encode()).hexdigest()[:24]
        self.path = private_folder(cache_folder()) / "mirrors" / f"{name}.git"
        self._url = remote.url
        self._git = Git(self.path, {**remote.variables, "GIT_DIR": str(self.path)})

    def fetch(self, branch: str, ref: str = "", commit: str = "") -> str:
        """Return the tip of `branch`, after making sure that `commit` is here, from `ref`."""
        with self._locked():
            try:
                return self._update(branch, ref, commit)
            except GitError as error:
                if self._is_sound(read_everything=bool(_UNREADABLE.search(str(error)))):
                    raise
            shutil.rmtree(self.path, ignore_errors=True)
            return self._update(branch, ref, commit)

    @contextmanager
    def snapshot(self, ref: str, commit: str) -> Iterator[Path]:
        """A throw-away repository with the files of `commit`, from `ref`, and no history."""
        with scratch_folder("snapshot") as path:
            git = Git(path, {**self._git.variables, "GIT_DIR": str(path)})
            git.run("init", "--bare", "--quiet", "--template=")
            for wanted in (ref, commit):
                source = ("--end-of-options", self._url, wanted)
                done = git.attempt("fetch", *_FETCH_OPTIONS, "--depth=1", *source)
                if git.ask("cat-file", "-e", f"{commit}^{{commit}}") is not None:
                    break
            else:
                raise MirrorFetchFailed(f"Cannot fetch from {code(self._url)}: {code(done.stderr)}")
            yield path

    def forget(self, ref: str) -> None:
        """git's housekeeping then removes what only it reached."""
        self._drop({_own_ref(ref)} & self._own_refs())

    def keep_only(self, refs: Iterable[str]) -> None:
        self._drop(self._own_refs() - set(map(_own_ref, refs)))

    def _own_refs(self) -> set[str]:
        if not self.path.exists():
            return set()
        return set((self._git.ask("for-each-ref", "--format=%(refname)") or "").split())

    def _drop(self, own_refs: set[str]) -> None:
        for ref in own_refs:
            with suppress(OSError, GitError), self._locked():  # the next sweep tries again
                self._git.run("update-ref", "-d", ref)

    def discard(self) -> None:
        if self.path.exists():
            with self._locked():
                shutil.rmtree(self.path, ignore_errors=True)

    def discard_if_broken(self) -> bool:
        with self._locked():
            if broken := not self._is_sound(read_everything=True):
                shutil.rmtree(self.path, ignore_errors=True)
            return broken

    def made_at(self) -> int | None:
        """Changes when the copy is fetched anew, as another worker may do during a review."""
        with suppress(OSError):
            return (self.path / "HEAD").stat().st_mtime_ns
        return None

    def parents(self, commit: str) -> list[str]:
        return self._git.run("rev-parse", f"{commit}^@").split()

    def probe(self, branch: str) -> None:
        """Fails if the branch could not be fetched."""
        if not self.remote_refs(f"refs/heads/{branch}"):
            raise MirrorFetchFailed(
                f"Cannot fetch from {code(self._url)}: {code(f'no branch {branch}')}"
            )

    def remote_refs(self, pattern: str) -> dict[str, str]:
        """The forge's refs that match, with their commits. Writes nothing."""
        git = Git(Path("/"), self._git.variables)
        done = git.attempt("ls-remote", "--end-of-options", self._url, pattern, timeout=60)
        if done.returncode:
            raise MirrorFetchFailed(f"Cannot fetch from {code(self._url)}: {code(done.stderr)}")
        lines = (line.split("\t") for line in done.stdout.split("\n") if line)
        return {ref: commit for commit, ref in lines}

    def lacks_branch(self, name: str) -> bool:
        """On the forge, when first asked. An outage raises, and is no answer."""
        return f"refs/heads/{name}" not in self._remote_branches

    @cached_property
    def _remote_branches(self) -> dict[str, str]:
        return self.remote_refs("refs/heads/*")

    def last_tip(self, branch: str) -> str:
        """As of the last fetch. Empty if there was none."""
        return self._git.ask("rev-parse", "--verify", _own_ref(f"refs/heads/{branch}")) or ""

    def has(self, commit: str) -> bool:
        return bool(commit) and self._has(commit)

    def commits_since(self, before: str, tip: str) -> list[str]:
        """The tips that the branch has had, oldest first."""
        return self._git.run("rev-list", "--first-parent", "--reverse", tip, f"^{before}").split()

    def messages_since(self, before: str, tip: str) -> str:
        return self._git.run("log", "--first-parent", "--format=%B", tip, f"^{before}")

    def _update(self, branch: str, ref: str, commit: str) -> str:
        if not self.path.exists():
            self.path.mkdir()
            if (done := self._git.attempt("init", "--bare", "--quiet", "--template=")).returncode:
                raise MirrorFetchFailed(
                    f"Cannot make a copy of the repository: {code(done.stderr)}"
                )
        tip = _own_ref(f"refs/heads/{branch}")
        wanted = [f"+refs/heads/{branch}:{tip}"]
        if not commit or self._has(commit):
            self._fetch(*wanted)
        elif not (self._try(*wanted, f"+{ref}:{_own_ref(ref)}") and self._has(commit)):
            self._fetch(*wanted, f"+{commit}:{_own_ref(ref)}")
        return self._git.run("rev-parse", "--verify", tip)

    def _has(self, commit: str) -> bool:
        """With its history: a fetch that was killed can leave a commit without it."""
        walk = ("rev-list", "--quiet", "--objects", f"{commit}^{{commit}}", "--not", "--all")
        return self._git.ask(*walk) is not None

    def _try(self, *refspecs: str) -> bool:
        try:
            self._fetch(*refspecs)
        except MirrorFetchFailed:
            return False
        return True

    def _fetch(self, *refspecs: str) -> None:
        done = self._git.attempt("fetch", *_FETCH_OPTIONS, "--end-of-options", self._url, *refspecs)
        if done.returncode:
            raise MirrorFetchFailed(f"Cannot fetch from {code(self._url)}: {code(done.stderr)}")

    def _is_sound(self, read_everything: bool) -> bool:
        # Every writer holds our lock, so one of git's own was left by a process that was killed.
        if any(self.path.rglob("*.lock")):
            return False
        depth = "--full" if read_everything else "--connectivity-only"
        done = self._git.attempt("fsck", "--no-dangling", depth)
        complaints = [*done.stdout.splitlines(), *done.stderr.splitlines()]
        return not done.returncode or all(map(_ONLY_ODD.match, complaints))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        private_folder(self.path.parent)
        with self.path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _own_ref(ref: str) -> str:
    """Flat names, since a branch `a` that was deleted would be in the way of a later `a/b`."""
    return f"refs/ci-bot/{hashlib.sha256(ref.encode()).hexdigest()[:24]}"
