"""What is wrong, where, and how to fix it."""

import hashlib
from collections.abc import Mapping
from dataclasses import field, replace
from enum import StrEnum
from typing import Literal, NamedTuple

from ci_bot.core.structs import struct

Side = Literal["head", "base"]

# The rule for what should have been checked, and was not.
COULD_NOT_CHECK = "could-not-check"


class Severity(StrEnum):
    ERROR = "error"  # Flux would fail
    WARNING = "warning"  # it applies, but probably does harm or not what was meant
    NOTICE = "notice"  # not checked, or worth knowing


class Location(NamedTuple):
    """A line of the repository: on the head, or on the base for what the head does not have."""

    file: str
    line: int = 1
    side: Side = "head"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Fix(NamedTuple):
    """Replaces whole lines of a file on the head."""

    file: str
    line: int
    last_line: int
    text: str  # without a final line break


@struct
class Finding:
    rule: str
    severity: Severity
    message: str
    hint: str = ""
    location: Location | None = None
    # Other lines that take part, such as the one that sets a variable.
    related: tuple[Location, ...] = ()
    # What each of those is, in words that follow "See also".
    roles: tuple[str, ...] = field(default=(), kw_only=True)
    clusters: tuple[str, ...] = ()
    kustomizations: tuple[str, ...] = ()
    # The kubeconfigs by which those clusters send the object to others.
    destinations: tuple[str, ...] = field(default=(), kw_only=True)
    object: str | None = None
    new: bool = True
    # Says that something was not checked, rather than that it is wrong.
    unchecked: bool = False
    # The changed files that it leaves unchecked.
    unseen: tuple[str, ...] = ()
    # A passing fault is the cause, so another attempt may give a real answer.
    transient: bool = False
    # Its draft's `key`, or else its message: the same when its line moves. Never shown.
    subject: str = ""
    # Where `subject` comes from the message: the same, without any of its prose.
    facts: str = ""
    # The source line, with Secret values masked.
    excerpt: str = ""
    # What differs on the clusters where it works.
    contrast: str = ""
    # A sentence about this object alone. Findings that differ only in it become one.
    detail: str = field(default="", kw_only=True)
    # A rule proposes it. A report keeps it only if it cured the finding in a copy.
    fix: Fix | None = None
    # The fix only adds quotes, so its proof also asks that it changes no string on any cluster.
    fix_keeps_strings: bool = field(default=False, kw_only=True)
    # If it holds the merge: an id for each thing that is at stake, on each cluster.
    stakes: tuple[str, ...] = field(default=(), kw_only=True)
    # Who has accepted all of those.
    accepted_by: tuple[str, ...] = field(default=(), kw_only=True)
    # Where its words differ between its clusters: the finding as each of those has it.
    variants: tuple["Finding", ...] = field(default=(), kw_only=True, compare=False)

    @property
    def file(self) -> str:
        return self.location.file if self.location else ""

    def is_about_owner_of(self, other: "Finding") -> bool:
        return [self.object] == [f"Kustomization/{each}" for each in other.kustomizations]

    @property
    def related_roles(self) -> dict[Location, str]:
        return dict.fromkeys(self.related, "") | dict(zip(self.related, self.roles, strict=False))

    @property
    def identity(self) -> str:
        """The same for the same fault, across pushes and wherever its line moves."""
        parts = (self.rule, self.file, self.subject)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    @property
    def key(self) -> str:
        """As `identity`, and also the same however a later release words the message."""
        return replace(self, subject=self.facts).identity if self.facts else self.identity

    @property
    def ids(self) -> set[str]:
        """All by which a stored thread or override may know it.

        The release that stored it may have shown the finding at what is now a related line.
        """
        placed = [self, *(replace(self, location=each) for each in self.related)]
        return {name for each in placed for name in (each.key, each.identity)}

    @property
    def blocks(self) -> bool:
        return self.new and self.severity is Severity.ERROR

    @property
    def holds(self) -> bool:
        """The merge waits for a person to accept it."""
        return bool(self.stakes) and not self.accepted_by

    @property
    def seal(self) -> str:
        """One id for all of its stakes."""
        return stake_id(*self.stakes)

    def as_hold(self) -> "Finding":
        """For an error on one cluster that turns out not to be certain."""
        stakes = (stake_id(self.key, *self.clusters),)
        return replace(self, severity=Severity.WARNING, stakes=stakes)

    def accepted(self, words: Mapping[str, str]) -> "Finding":
        """`words` says who has accepted which stake, or which seal."""
        covered = [self.seal] if self.seal in words else self.stakes
        if not all(each in words for each in covered):
            return self
        return replace(self, accepted_by=tuple(sorted({words[each] for each in covered})))


def stake_id(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


@struct
class RuleText:
    """What a reader is told about a kind of finding. Its id is part of the public contract."""

    id: str
    severity: Severity
    summary: str
    example: str
    remedy: str
    # A new finding of it waits for a person's word.
    holds: bool = False
