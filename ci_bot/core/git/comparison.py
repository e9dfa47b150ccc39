"""What a review compares: the target's tip, and the result of merging the head into it."""

from collections.abc import Callable
from functools import cached_property

from ci_bot.core.git.command import GitError, git_failure
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import Tree, same_line
from ci_bot.core.report import PROSE, Revisions
from ci_bot.core.structs import struct

_CONFLICT, _BAD_USAGE = 1, 129


@struct
class HostFleet:
    """The repository whose clusters take the one under review, which has none of its own."""

    tree: Tree
    # The addresses by which a GitRepository names the repository under review.
    tenant_urls: tuple[str, ...]
    # Its files on a branch, for a cluster that follows another. None if there is no such branch.
    on_branch: Callable[[str], Tree | None] = lambda _: None


@struct
class Comparison:
    base: Tree
    # What the target branch will hold after the merge.
    head: Tree
    # The files as their author sees them; lines in a report refer to these.
    proposed: Tree
    # The commits. Its `head` is the author's, whose files are `proposed`.
    revisions: Revisions
    # For sources that take this repository at another ref.
    repository: Repository | None = None
    host: HostFleet | None = None
    # Asks the forge about a branch, where `repository` has only those that were fetched.
    is_absent: Callable[[str], bool] | None = None

    @cached_property
    def changed_paths(self) -> set[str]:
        return self.base.changed_paths(self.head)

    @property
    def is_only_prose(self) -> bool:
        return all(path.endswith(PROSE) for path in self.changed_paths)

    def lacks_branch(self, name: str) -> bool:
        if self.is_absent:
            return self.is_absent(name)
        return self.repository is not None and self.repository.lacks_branch(name)

    def may_lack_branch(self, name: str) -> bool:
        """A CI job's checkout has just the branches that it needs."""
        if self.is_absent:
            return self.is_absent(name)
        return self.repository is not None and not self.repository.branch_of(name)

    def writes_file(self, path: str) -> bool:
        """Whether the change gives the file its content, rather than leaving or moving it."""
        return self.head.files.get(path) not in self.base.files.values()

    def writes_line(self, path: str, line: int) -> bool:
        return self.writes_file(path) and same_line(self.head, self.base, path, line) is None


def compare(
    repository: Repository,
    base: str | None = None,
    head: str | None = None,
    target_branch: str | None = None,
) -> Comparison:
    """`base` defaults to the default branch, `head` to the working tree."""
    base = base or repository.default_ref
    if base is None:
        raise GitError(
            "Cannot tell the default branch: there is no origin/HEAD, main or master. Name the "
            "branch to compare with in --base; in a shallow clone, fetch it first."
        )
    base_commit = _commit(repository, base, "--base")
    head_commit = _commit(repository, head or "HEAD", "--head")
    proposed = head_commit if head else _with_uncommitted_changes(repository, head_commit)
    merge_base = _merge_base(repository, base_commit, proposed, base)
    merged = proposed if merge_base == base_commit else _merge(repository, base_commit, proposed)
    branch = (
        target_branch
        or repository.branch_of(base)
        or repository.branch_of(repository.default_ref or "")
    )
    revisions = Revisions(
        base=base_commit if merged else merge_base,
        head=head_commit if proposed == head_commit else "",
        target_branch=branch or "",
        conflict=merged is None,
    )
    before, after, as_written = repository.trees(revisions.base, merged or proposed, proposed)
    return Comparison(before, after, as_written, revisions, repository)


def _commit(repository: Repository, ref: str, option: str) -> str:
    if commit := repository.commit(ref) or repository.commit(f"origin/{ref}"):
        return commit
    remedy = (
        f"This clone is shallow: run `{_deepen(ref)}`."
        if repository.is_shallow
        else "Check the spelling, or fetch it first."
    )
    raise GitError(f"{option} {ref}: no such commit in {repository.git.folder}. {remedy}")


def _with_uncommitted_changes(repository: Repository, commit: str) -> str:
    tree = repository.write_working_tree()
    if tree == repository.git.run("rev-parse", f"{commit}^{{tree}}"):
        return commit
    return repository.git.run("commit-tree", "--no-gpg-sign", "-p", commit, "-m", "work", tree)


def _merge_base(repository: Repository, base: str, head: str, base_name: str) -> str:
    if found := repository.git.ask("merge-base", base, head):
        return found
    if repository.is_shallow:
        raise GitError(
            f"This clone is too shallow to hold the commit where the head left {base_name}. "
            "Run `git fetch --unshallow origin`, or clone with full history (fetch-depth: 0 in "
            "GitHub Actions, GIT_DEPTH: 0 in GitLab CI)."
        )
    raise GitError(f"The head and {base_name} share no history, so they cannot be merged.")


def _merge(repository: Repository, base: str, head: str) -> str | None:
    """The merged tree, or None on a conflict."""
    done = repository.git.attempt("merge-tree", "--write-tree", "--no-messages", base, head)
    if done.returncode == 0:
        return done.stdout
    if done.returncode == _CONFLICT and done.stdout:
        return None
    if done.returncode == _BAD_USAGE:
        raise GitError("This git cannot merge without a checkout. Install git 2.38 or later.")
    raise git_failure(f"git merge-tree failed: {done.stderr}", done.returncode)


def _deepen(ref: str) -> str:
    branch = ref.removeprefix("origin/")
    if not branch.replace("/", "").replace("-", "").replace(".", "").replace("_", "").isalnum():
        return "git fetch --unshallow origin"
    return f"git fetch --unshallow origin {branch}:refs/remotes/origin/{branch}"
