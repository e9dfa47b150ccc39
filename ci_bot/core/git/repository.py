"""A repository that is read and never written."""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ci_bot.core.errors import OverLimit
from ci_bot.core.folders import scratch_folder
from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.command import Git, GitError, git_failure
from ci_bot.core.git.tree import SUBMODULE, SYMLINK, Tree

_LONGEST_LISTING = 128 << 20  # about a million files
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "ci-bot"), ("EMAIL", "ci-bot@localhost"))
}
_MOST_VERSIONS = 50


@contextmanager
def open_repository(path: Path) -> Iterator["Repository"]:
    """Open a checkout or a bare repository. Objects that git makes go to a temporary folder."""
    if not path.is_dir():
        raise GitError(f"{path} is not a folder.")
    places = ("--git-path", "objects", "--git-path", "index")
    found = Git(path).attempt("rev-parse", "--path-format=absolute", *places, "--show-cdup")
    if found.returncode:
        reason = found.stderr.removeprefix("fatal: ")
        raise git_failure(
            f"Cannot read {path.absolute()} as a git repository: {reason}", found.returncode
        )
    objects, index, *way_up = found.stdout.split("\n")
    with scratch_folder("git") as scratch:
        Path(scratch, "objects/info").mkdir(parents=True)
        Path(scratch, "objects/info/alternates").write_text(objects + "\n")
        variables = {
            "GIT_OBJECT_DIRECTORY": f"{scratch}/objects",
            "GIT_INDEX_FILE": f"{scratch}/index",
        }
        root = path.resolve().joinpath(*way_up).resolve()
        repository = Repository(Git(root, variables | _IDENTITY), Path(index))
        with closing(repository.blobs):
            yield repository


class Repository:
    def __init__(self, git: Git, index: Path) -> None:
        self.git = git
        self.blobs = Blobs(git)
        self._index = index
        self._trees: dict[str, Tree] = {}

    def borrow(self, bare: Path) -> None:
        """Make another repository's objects readable here. Call it before any blob is read."""
        with Path(self.git.variables["GIT_OBJECT_DIRECTORY"], "info/alternates").open("a") as file:
            file.write(f"{bare / 'objects'}\n")

    def commit(self, ref: str) -> str | None:
        return self.git.ask(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
        )

    def tree(self, revision: str) -> Tree:
        """The files of a commit or tree id."""
        if revision not in self._trees:
            self._trees[revision] = self._list(revision)
        return self._trees[revision]

    def trees(self, *revisions: str) -> list[Tree]:
        """Lists them side by side."""
        with ThreadPoolExecutor(len(revisions)) as pool:
            list(pool.map(self.tree, dict.fromkeys(revisions)))
        return [self.tree(each) for each in revisions]

    def working_tree(self) -> Tree:
        """The files of the checkout, uncommitted ones too. In a bare repository, those of HEAD."""
        is_bare = self.git.ask("rev-parse", "--is-bare-repository") == "true"
        return self.tree("HEAD" if is_bare else self.write_working_tree())

    def write_working_tree(self) -> str:
        """The id of the tree that `git add --all` would stage."""
        if self._index.exists():
            # The copy keeps its time, by which git tells which files it must read again.
            shutil.copy2(self._index, self.git.variables["GIT_INDEX_FILE"])
        options = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
        added = self.git.attempt(*options, "add", "--all")
        if added.returncode:
            raise git_failure(
                f"Cannot read the working tree of {self.git.folder}: {added.stderr}. "
                "To check a commit instead, name it with --head.",
                added.returncode,
            )
        return self.git.run(*options, "write-tree")

    def branch_of(self, ref: str) -> str | None:
        """The branch that a name such as `main` or `origin/main` stands for."""
        for full in (ref, f"refs/heads/{ref}", f"refs/remotes/{ref}", f"refs/remotes/origin/{ref}"):
            if full in self._branches:
                return _branch_name(self._branches[full] or full)
        return None

    @cached_property
    def is_shallow(self) -> bool:
        return self.git.ask("rev-parse", "--is-shallow-repository") == "true"

    def lacks_branch(self, name: str) -> bool:
        """Only if that is certain. A CI job's checkout has just the branches that it needs."""
        if self.branch_of(name):
            return False
        fetched = self.git.ask("config", "--get-all", "remote.origin.fetch")
        if fetched is None:
            return self.git.ask("rev-parse", "--is-bare-repository") == "false"
        return "refs/heads/*" in fetched and "refs/remotes/origin/HEAD" in self._branches

    @cached_property
    def default_ref(self) -> str | None:
        """The default branch; the remote's copy if there is one, since merges go there."""
        usual = [
            f"{place}/{name}"
            for place in ("refs/remotes/origin", "refs/heads")
            for name in ("HEAD", "main", "master", "trunk")
        ]
        for ref in usual:
            if ref in self._branches:
                return self._branches[ref] or ref
        return None

    @cached_property
    def _branches(self) -> dict[str, str]:
        """Each branch, with its target if it is symbolic."""
        listed = self.git.run(
            "for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes"
        )
        return {line.partition(" ")[0]: line.partition(" ")[2] for line in listed.splitlines()}

    def _list(self, revision: str) -> Tree:
        files, symlinks, submodules = {}, set(), {}
        for entry in self._listing(revision).split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            mode, _, blob = details.split(" ")
            if not {"", ".", ".."}.isdisjoint(path.split("/")):
                raise GitError(f"{revision} holds the path {path!r}, which git itself refuses.")
            if mode == SYMLINK:
                symlinks.add(path)
            elif mode == SUBMODULE:
                submodules[path] = blob
            else:
                files[path] = blob
        return Tree(files, self.blobs, frozenset(symlinks), submodules)

    def _listing(self, revision: str) -> str:
        """A few trees that hold each other can stand for billions of files."""
        with self.git.start("ls-tree", "-r", "-z", "--full-tree", revision) as process:
            assert process.stdout
            listed = process.stdout.read(_LONGEST_LISTING + 1)
            if len(listed) > _LONGEST_LISTING:
                process.kill()
                raise OverLimit(
                    f"{revision} holds too many files: their list is over "
                    f"{_LONGEST_LISTING >> 20} MiB long."
                )
            said = process.communicate()[1].decode(errors="replace").strip()
        if process.returncode:
            raise git_failure(
                f"git ls-tree failed in {self.git.folder}: {said}", process.returncode
            )
        return listed.decode(errors="surrogateescape")


def _branch_name(ref: str) -> str:
    return ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1]


class BranchCommit(NamedTuple):
    """A commit of a branch, and the commit that the branch had before it."""

    commit: str
    parent: str
    date: str
    subject: str


def last_commits(repository: Repository, tip: str, most: int) -> list[BranchCommit]:
    """Newest first. A merge is one step. A commit whose parent the clone lacks is none."""
    options = ("--first-parent", f"--max-count={most}", "-z", "--no-show-signature")
    log = repository.git.run("log", *options, "--format=%H%n%P%n%cs%n%s", tip, "--")
    entries = (each.split("\n", 3) for each in log.split("\0") if each)
    return [
        BranchCommit(c, parents.split()[0], day, text)
        for c, parents, day, text in entries
        if parents
    ]


def parents_and_paths(repository: Repository, tip: str, most: int) -> list[tuple[str, list[str]]]:
    """For each step, newest first: the commit before it, and the paths that it edits."""
    options = ("--first-parent", f"--max-count={most}", "--no-renames", "--no-show-signature")
    log = repository.git.run("log", *options, "-z", "--name-only", "--format=%x00%x00%P", tip, "--")
    entries = (each.lstrip("\0").split("\0") for each in log.split("\0\0"))
    return [
        (parents.split()[0], [path.removeprefix("\n") for path in paths])
        for parents, *paths in entries
        if re.fullmatch("[0-9a-f ]{40,}", parents)
    ]


def earlier_versions(repository: Repository, commit: str, path: str) -> list[bytes]:
    """A file's contents from a commit backwards, as far as this clone shows them."""
    options = (f"--max-count={_MOST_VERSIONS}", "--format=", "--raw", "--no-abbrev", "--root")
    along = ("--first-parent", "--no-renames", commit)
    log = repository.git.ask("log", *options, *along, "--", f":(literal){path}")
    entries = [line.split() for line in (log or "").split("\n") if line.startswith(":")]
    return [repository.blobs.read(b) for _, mode, _, b, *_ in entries if mode.startswith("100")]


def parents_where_dropped(repository: Repository, tip: str, word: str, most: int) -> list[str]:
    """Of the last few steps, the commit before each that alters how often a word occurs."""
    options = ("--first-parent", "--ignore-missing", "--no-patch", "--no-textconv", "--format=%P")
    log = repository.git.ask(
        "log", *options, "--no-show-signature", f"-S{word}", tip, f"^{tip}~{most}", "--"
    )
    return [line.split()[0] for line in (log or "").split("\n") if line]
