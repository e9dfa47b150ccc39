"""The files of another git repository at a ref."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import TypeVar

from ci_bot.core.folders import scratch_folder
from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.command import Git
from ci_bot.core.git.tree import SUBMODULE, SYMLINK, Tree
from ci_bot.core.text import code, listing
from ci_bot.flux.fetching import archives
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import (
    Broken,
    Denied,
    NoAnswer,
    NoSuchRepository,
    NotFound,
    Unavailable,
    Untrusted,
)
from ci_bot.flux.fetching.git_remote import GitRemote, over_http
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.semver import Range, newest
from ci_bot.flux.sources import GitRef, without_user

T = TypeVar("T")

_SHA256_DIGITS = 64
# What a commit holds besides files. git allows no path under .git, so this one is free.
_OTHER_ENTRIES = ".git/entries.json"


def commit_of_ref(refs: Mapping[str, str], ref: GitRef, url: str) -> str:
    """The commit that a ref stands for, among commits by full ref name."""
    tags = [name.removeprefix("refs/tags/") for name in refs if name.startswith("refs/tags/")]
    names = ref.names
    if ref.semver and not ref.name:
        names = [f"refs/tags/{Range(ref.semver).highest(tags) or ''}"]
    for name in names:
        if name in refs:
            return refs[name]
    kind, _, wanted = str(ref).rpartition(" " if not ref.semver else f" {ref.semver}")
    latest = newest(tags) if ref.semver or ref.tag or ref.loose else []
    hint = "Use one that exists."
    if latest:
        hint += f" The newest tags are {listing(latest)}."
    raise NotFound(f"{code(without_user(url))} has no {kind} {code(wanted or ref.semver)}", hint)


class GitServer:
    """One repository."""

    def __init__(self, http: Http, downloads: Downloads, url: str, as_user: bool) -> None:
        self._http = http
        self._downloads = downloads
        self._url = url
        self._shown = without_user(url)
        self._as_user = as_user

    def resolve(self, ref: GitRef) -> str:
        self._http.policy.check_name(over_http(self._url))
        if ref.pinned:
            return ref.pinned
        if len(ref.commit) == _SHA256_DIGITS:
            raise Unavailable("ci-bot does not fetch from repositories that use SHA-256")
        if ref.commit:
            raise Broken(f"{code(ref.commit)} is not a full commit id", "Write all 40 digits.")
        usual = ("refs/heads/", "refs/tags/")
        everything = ref.loose == "HEAD" or any(
            name.startswith(("refs/", "pull/", "merge-requests/")) and not name.startswith(usual)
            for name in (ref.name, ref.loose)
        )

        def refs() -> dict[str, str]:
            question = ("git refs", self._url, everything)
            return self._downloads.once(question, lambda: self._ask(lambda r: r.refs(everything)))

        key = ("git ref", self._shown, repr(ref))
        version = "" if ref.semver else ref.names[0].removeprefix("refs/tags/")
        return self._downloads.moving(key, lambda: commit_of_ref(refs(), ref, self._url), version)

    def tree(self, commit: str, blobs: Blobs) -> Tree:
        key = ("git", self._shown, commit)
        archive = self._downloads.fixed(key, lambda: self._ask(lambda r: self._download(r, commit)))
        files = archives.unpack(archive, self._http.settings)
        symlinks, submodules = json.loads(files.pop(_OTHER_ENTRIES))
        return Tree({}, blobs, frozenset(symlinks), submodules).with_files(files)

    def _ask(self, question: Callable[[GitRemote], T]) -> T:
        try:
            guarded = partial(GitRemote.guarded, self._http, self._url)
            return question(self._downloads.once(("git remote", self._url), guarded))
        except (Denied, NoSuchRepository, Untrusted, NoAnswer) as failure:
            over_ssh = not self._url.lower().startswith("http")
            if not self._as_user or (isinstance(failure, NoAnswer) and not over_ssh):
                raise
            try:
                return question(GitRemote.of_the_user(self._http, self._url))
            except Unavailable:
                raise failure from None

    def _download(self, remote: GitRemote, commit: str) -> bytes:
        with scratch_folder("fetch") as scratch:
            remote.fetch(commit, scratch)
            git = Git(scratch, {"GIT_DIR": str(scratch)})
            listed = git.ask("ls-tree", "-r", "-z", "--long", commit)
            if listed is None:
                raise NotFound(f"{code(self._shown)} has no commit {code(commit)}")
            return archives.pack(self._read(git, listed))

    def _read(self, git: Git, listed: str) -> dict[str, bytes]:
        files, symlinks, submodules, total = {}, [], {}, 0
        for entry in listed.split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            mode, _, blob, size = details.split()
            if archives.inside(path) != path or ".git" in path.split("/"):
                raise Broken(f"{code(self._shown)} holds the path {code(path)}, which git refuses")
            if mode == SYMLINK:
                symlinks.append(path)
            elif mode == SUBMODULE:
                submodules[path] = blob
            else:
                files[path] = blob
                total += int(size)
        archives.check_size(total, len(files), self._http.settings)
        with closing(Blobs(git)) as blobs:
            blobs.load(files.values())
            contents = {path: blobs.read(blob) for path, blob in files.items()}
        return contents | {_OTHER_ENTRIES: json.dumps([symlinks, submodules]).encode()}


def submodule_urls(tree: Tree, parent: str) -> dict[str, str]:
    """By path, from .gitmodules. A relative URL starts at the parent's."""
    text = tree.text(".gitmodules") if ".gitmodules" in tree.files else ""
    urls = {}
    for section in re.split(r"(?m)^\s*\[", text):
        values = dict(re.findall(r'(?m)^[ \t]*(path|url)[ \t]*=[ \t]*"?([^"\r\n]*)', section))
        path, url = values.get("path", "").strip(), values.get("url", "").strip()
        if url.startswith(("./", "../")):
            start, path_there = re.findall(r"(?s)((?:\w+://)?[^/]*)(.*)", parent)[0]
            url = start + posixpath.normpath(f"/{path_there.lstrip('/')}/{url}")
        if path in tree.submodules and url:
            urls[path] = url
    return urls
