"""The result of a review. Nothing in it holds a Secret's value."""

from collections.abc import Collection, Mapping
from dataclasses import field, replace
from enum import StrEnum
from typing import Literal

from ci_bot.core.findings import COULD_NOT_CHECK, Finding, RuleText
from ci_bot.core.structs import struct

# In a commit message, followed by the ids of stakes.
ACCEPT_TRAILER = "Ci-bot-accept"

# Files that no build is likely to read.
PROSE = (".md", ".rst", ".adoc", ".png", ".svg", ".jpg")


class Action(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"  # Flux deletes it
    ORPHANED = "orphaned"  # gone from git, stays in the cluster


@struct
class ObjectDiff:
    """One object's diff, on all the clusters where it is the same."""

    action: Action
    object: str  # Kind/namespace/name
    clusters: tuple[str, ...]
    # Unified hunks, without file headers.
    diff: str
    kustomization: str = ""
    # A generated object whose hash changes is one addition and one removal. The addition names
    # what it replaces and is diffed against that; formats for people leave the removal out.
    replaces: str | None = None
    replaced_by: str | None = None
    # The HelmRelease whose chart made the object, as namespace/name.
    release: str | None = None
    # A message about the diff, such as what it leaves out.
    note: str = ""
    # The kubeconfig by which those clusters send it to another one, as namespace/name.
    destination: str = ""
    # Flux does not act on it now. The note says why.
    is_deferred: bool = False
    # Nothing but a chart's version labels change, so formats for people leave it out.
    is_noise: bool = False
    # Where a format shows one edit once, though the lines around it differ: each cluster's own.
    variants: tuple["ObjectDiff", ...] = field(default=(), compare=False)

    @property
    def lines_added(self) -> int:
        return sum(line.startswith("+") for line in self.diff.split("\n"))

    @property
    def lines_removed(self) -> int:
        return sum(line.startswith("-") for line in self.diff.split("\n"))


@struct
class VersionChange:
    """Deliberate work, which is listed and never warned about."""

    # A version is a custom object's own field. Replicas are scaled to zero.
    kind: Literal["image", "chart", "version", "replicas"]
    name: str
    before: str
    after: str
    clusters: tuple[str, ...]
    major: bool = False
    downgrade: bool = False
    # Each other cluster that has the same object, and what it runs after this change.
    elsewhere: tuple[tuple[str, str], ...] = ()


@struct
class ChartUpgrade:
    """What a new version of a chart does to all the releases that get it."""

    chart: str
    before: str
    after: str
    clusters: tuple[str, ...]
    releases: tuple[str, ...]  # namespace/name
    # Messages.
    effects: tuple[str, ...]
    # The new version's own list of changes, in its authors' words.
    announced: tuple[str, ...] = ()
    # Where its authors say how to upgrade.
    notes_url: str = ""


@struct
class Point:
    """One thing that a change does, to however many objects."""

    message: str
    objects: tuple[str, ...] = ()


@struct
class Digest:
    """What a change does, for a reader who will not open the diffs."""

    # Only images, versions and their labels change.
    routine: bool = False
    # Of: rights, CRDs, storage, networking, policies.
    touches: tuple[str, ...] = ()
    # The gravest first.
    points: tuple[Point, ...] = ()


@struct
class KustomizationState:
    """One cell of the grid of clusters by Kustomizations."""

    cluster: str
    name: str  # namespace/name
    state: Literal["unchanged", "changed", "failed", "not-checked"]


@struct
class FileState:
    """What became of one changed file."""

    path: str
    state: Literal["checked", "unread", "not-checked"]
    # Where it was checked or, if it was not, where that is so.
    clusters: tuple[str, ...] = ()
    reason: str = ""


@struct
class Revisions:
    """What was compared."""

    base: str  # commit id
    head: str  # commit id, or empty for a working tree with uncommitted changes
    target_branch: str = ""
    # The head does not merge cleanly, so it was compared with the merge base.
    conflict: bool = False
    # The head is on the target branch already, so nothing was merged.
    pushed: bool = False


@struct
class UnaffectedCluster:
    """A cluster that this merge cannot change, since it follows another ref."""

    name: str
    follows: str  # "branch production", "tag v1.2.0"


@struct
class Report:
    revisions: Revisions
    # The clusters that were reviewed.
    clusters: tuple[str, ...]
    # Worst first; new before old.
    findings: tuple[Finding, ...] = ()
    changes: tuple[ObjectDiff, ...] = ()
    unaffected: tuple[UnaffectedCluster, ...] = ()
    versions: tuple[VersionChange, ...] = ()
    kustomizations: tuple[KustomizationState, ...] = ()
    # The files and folders that were read.
    inputs: tuple[str, ...] = ()
    # The rules of its findings.
    rules: tuple[RuleText, ...] = ()
    files: tuple[FileState, ...] = ()
    # A passing fault was met, whatever the settings make of its finding.
    transient: bool = False
    seconds: float = 0.0
    upgrades: tuple[ChartUpgrade, ...] = ()
    digest: Digest = field(default_factory=Digest)

    @property
    def unfinished(self) -> tuple[Finding, ...]:
        """What should have been checked, and was not."""
        return tuple(each for each in self.findings if each.rule == COULD_NOT_CHECK)

    @property
    def unchecked_files(self) -> list[FileState]:
        return [each for each in self.files if each.state == "not-checked"]

    @property
    def is_mostly_unchecked(self) -> bool:
        checked = sum(each.state == "checked" for each in self.files)
        return len(self.unchecked_files) >= max(checked, 1)

    @property
    def verdict(self) -> Literal["pass", "fail"]:
        return "fail" if self.has_errors or self.holding else "pass"

    @property
    def has_errors(self) -> bool:
        return any(each.blocks for each in self.findings)

    @property
    def holding(self) -> list[Finding]:
        return [each for each in self.findings if each.holds]

    @property
    def held(self) -> bool:
        """All that it lacks is a person's word."""
        return bool(self.holding) and not self.has_errors

    def accepted(self, words: Mapping[str, str]) -> "Report":
        """`words` says who has accepted which stake."""
        return replace(self, findings=tuple(each.accepted(words) for each in self.findings))


def is_among(path: str, inputs: Collection[str]) -> bool:
    """Whether a path is one of `inputs`, or in a folder that is. The root folder is ""."""
    while path not in inputs:
        if not path:
            return False
        path = path.rpartition("/")[0]
    return True
