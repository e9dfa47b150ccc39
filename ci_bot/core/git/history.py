"""What came before a commit."""

import re
from typing import NamedTuple

from ci_bot.core.git.repository import Repository

_MOST_VERSIONS = 50


class Step(NamedTuple):
    """A commit of a branch, and the commit that the branch had before it."""

    commit: str
    parent: str
    date: str
    subject: str


def last_steps(repository: Repository, tip: str, most: int) -> list[Step]:
    """Newest first. A merge is one step. A commit whose parent the clone lacks is none."""
    options = ("--first-parent", f"--max-count={most}", "-z", "--no-show-signature")
    log = repository.git.run("log", *options, "--format=%H%n%P%n%cs%n%s", tip, "--")
    entries = (each.split("\n", 3) for each in log.split("\0") if each)
    return [Step(c, parents.split()[0], day, text) for c, parents, day, text in entries if parents]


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
