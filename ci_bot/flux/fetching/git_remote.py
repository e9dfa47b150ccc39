"""Talks to one git server, through the real git."""

import os
import re
import signal
import ssl
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from ci_bot.core.folders import scratch_folder
from ci_bot.core.git.command import NOT_INSTALLED, GitError
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.failures import (
    Broken,
    Denied,
    FetchFailed,
    NoSuchRepository,
    NotAllowed,
    NotFound,
    Unavailable,
    Unreachable,
)
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.policy import Url
from ci_bot.flux.sources import without_user

_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_DISCOVERY = "/info/refs?service=git-upload-pack"
_SSH = re.compile(r"(?:ssh://(?:[^@/]+@)?([^:/]+)(?::\d+)?/|\w[\w.-]*@([\w.-]+):/?)(.+)")
_NO_SUCH_COMMIT = ("not our ref", "couldn't find remote ref", "no such remote ref")
_OUTAGE = re.compile(
    r"returned error: (5\d\d|408|429)|Connection (refused|reset)|Failed to connect|early EOF"
    r"|Empty reply|No space left|^\Z"
)
_DENIED = ("Authentication failed", "could not read Username", "error: 40", "Permission denied")
_COMMON = {
    "protocol.allow": "never",
    "protocol.version": "2",
    "core.hooksPath": os.devnull,
    "fetch.unpackLimit": "1",
    "fetch.uriProtocols": "",
    "maintenance.auto": "false",
    "gc.auto": "0",
}


def over_http(url: str) -> Url:
    """The service has no SSH key, but forges serve the same path over HTTPS."""
    if ssh := _SSH.fullmatch(url):
        return Url.parse(f"https://{ssh[1] or ssh[2]}/{ssh[3]}")
    if not url.lower().startswith(("http://", "https://")):
        raise Broken(
            f"{code(without_user(url))} is not a URL that Flux can clone",
            "Use `https://` or `ssh://`.",
        )
    return Url.parse(url)


@struct
class GitRemote:
    http: Http
    url: Url
    address: str  # as git is given it
    settings: Mapping[str, str] = field(repr=False)
    # Runs with the user's own configuration, credential helpers and SSH keys.
    as_user: bool = False

    @classmethod
    def guarded(cls, http: Http, url: str) -> "GitRemote":
        """Our own client follows the redirects; git is then held to the address they end at."""
        start = over_http(url)
        discovery = Url.parse(str(start).partition("?")[0].rstrip("/") + _DISCOVERY)
        try:
            response = http.request(discovery, {"Git-Protocol": "version=2"})
            kind = response.headers.get("content-type", "")
            if response.status == 404:
                raise NoSuchRepository(f"there is no repository at {code(start)}", "Check the URL.")
            if response.status != 200:
                raise http.refusal(response)
            if "git-upload-pack" not in kind or not response.url.target.endswith(_DISCOVERY):
                raise http.denial(start)  # a sign-in page
        except (NoSuchRepository, Denied):
            if _SSH.fullmatch(url):  # over SSH, the path and the login may be others
                raise failures.says_nothing_of_flux(http.denial(start)) from None
            raise
        final = Url.parse(str(response.url).removesuffix(_DISCOVERY))
        settings = {f"protocol.{final.scheme}.allow": "always", "http.followRedirects": "false"}
        settings["http.proxy"] = http.proxy(final)
        if not settings["http.proxy"] and ":" not in final.host:
            addresses = ",".join(f"[{a}]" if ":" in a else a for a in http.policy.addresses(final))
            settings["http.curloptResolve"] = f"{final.host}:{final.port}:{addresses}"
        if response.is_logged_in and (credential := http.policy.credential(final)):
            settings["http.extraHeader"] = f"Authorization: {credential.basic}"
        return cls(http, final, str(final), settings)

    @classmethod
    def of_the_user(cls, http: Http, url: str) -> "GitRemote":
        settings = {f"protocol.{name}.allow": "always" for name in ("https", "http", "ssh")}
        return cls(http, over_http(url), url, settings, as_user=True)

    def refs(self, everything: bool) -> dict[str, str]:
        """Commits by ref name: branches and tags, or `everything`."""
        with scratch_folder("fetch") as scratch:
            kinds = () if everything else ("--heads", "--tags")
            listed = self._retried(scratch, "ls-remote", *kinds, "--", self.address)
        pairs = [line.split("\t", 1) for line in listed.splitlines() if "\t" in line]
        # An annotated tag is followed by the commit that it points at.
        return {name.removesuffix("^{}"): commit for commit, name in pairs}

    def fetch(self, commit: str, folder: Path) -> None:
        """Make `folder` a bare repository that holds the commit."""
        self._run(folder, "init", "--quiet", "--bare", "--template=", ".")
        fetch = ("--git-dir=.", "fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        try:
            self._retried(folder, *fetch, "--depth=1", "--", self.address, commit)
        except _OnlyTips:
            every_ref = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            self._retried(folder, *fetch, "--", self.address, *every_ref)

    def _retried(self, folder: Path, *arguments: str) -> str:
        return self.http.retried(self.address, lambda: self._run(folder, *arguments))

    def _run(self, folder: Path, *arguments: str) -> str:
        with tempfile.TemporaryFile(dir=folder) as errors, (folder / "output").open("w+b") as out:
            try:
                process = subprocess.Popen(
                    ["git", *arguments],
                    cwd=folder,
                    env=self._environment(folder),
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=errors,
                    start_new_session=True,  # no terminal to ask on, and one group to end
                )
            except FileNotFoundError:
                raise GitError(NOT_INSTALLED) from None
            try:
                self._watch(process, folder)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            errors.seek(0)
            out.seek(0)
            if process.returncode:
                raise self._explained(errors.read(1 << 16).decode(errors="replace"), arguments[-1])
            return out.read().decode(errors="replace")

    def _watch(self, process: "subprocess.Popen[bytes]", folder: Path) -> None:
        deadline = time.monotonic() + self.http.settings.download_seconds
        running = True
        while running:
            try:
                process.wait(0.05)
                running = False
            except subprocess.TimeoutExpired:
                if time.monotonic() > deadline:
                    raise failures.too_slow(self.url.authority, self.http.settings) from None
            if _downloaded(folder) > self.http.settings.max_download_bytes:
                raise failures.too_large(self.url.authority, self.http.settings)

    def _environment(self, folder: Path) -> dict[str, str]:
        limits = self.http.settings
        settings = {**_COMMON, **self.settings, "http.lowSpeedLimit": "1"}
        settings["http.lowSpeedTime"] = str(max(1, round(limits.timeout_seconds)))
        if self.as_user:
            variables = {k: v for k, v in os.environ.items() if k not in _OF_A_REPOSITORY}
            variables.setdefault("GCM_INTERACTIVE", "never")
            variables["SSH_ASKPASS_REQUIRE"] = "never"
        else:
            variables = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(folder)}
            variables |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
            if bundle := _certificates(limits.ca_files, folder):
                settings["http.sslCAInfo"] = bundle
        first = int(variables.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(settings.items(), first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return variables | {
            "GIT_CONFIG_COUNT": str(first + len(settings)),
            "GIT_CEILING_DIRECTORIES": str(folder.parent),
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }

    def _explained(self, errors: str, wanted: str) -> FetchFailed:
        host = code(self.url.authority)
        if any(text in errors for text in _NO_SUCH_COMMIT):
            return NotFound(f"{code(self.url)} has no commit {code(wanted)}")
        if "unadvertised object" in errors:
            return _OnlyTips("the server hands out only the tips of its refs")
        if any(text in errors for text in _DENIED):
            return self.http.denial(self.url)
        if "not allowed" in errors:
            return NotAllowed(f"{host} asked for a transport that ci-bot does not use")
        if "too slow" in errors or "timed out" in errors:
            return failures.timed_out(self.url.authority, self.http.settings)
        # git's own words may hold whatever the server chose to send back, credentials included.
        is_outage = not self.as_user or _OUTAGE.search(errors)
        failure = Unreachable if is_outage else Denied
        return failure(f"git could not fetch from {host}", "Try again.")


class _OnlyTips(Unavailable):
    pass


def _downloaded(folder: Path) -> int:
    try:
        return sum(f.stat().st_size for f in (folder / "output", *folder.glob("objects/pack/*")))
    except FileNotFoundError:  # git renamed one just now
        return 0


def _certificates(extra: tuple[str, ...], folder: Path) -> str:
    """git takes one file of certificates, in place of the system's."""
    if not extra:
        return os.environ.get("SSL_CERT_FILE", "")
    files = filter(None, (ssl.get_default_verify_paths().cafile, *extra))
    bundle = folder / "certificates.pem"
    bundle.write_bytes(b"\n".join(Path(file).read_bytes() for file in files))
    return str(bundle)
