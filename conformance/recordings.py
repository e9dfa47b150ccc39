"""What Flux did with a change, as data."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

import yaml

from ci_bot.core.objects import Json

FILE = Path(__file__).with_name("recordings.jsonl")
LIMITS = Path(__file__).with_name("limits.yaml")


@dataclass(frozen=True)
class Outcome:
    """On one cluster. Objects are named Kind/namespace/name."""

    failing_before: dict[str, str] = field(default_factory=dict)
    failing: dict[str, str] = field(default_factory=dict)
    # Failures that were over by the end.
    events: dict[str, str] = field(default_factory=dict)
    created: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    # The same content, but another owner of it or of some field.
    touched: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    recreated: list[str] = field(default_factory=list)
    # Claims and volumes that went, whoever had made them, and what went with its CRD.
    lost: list[str] = field(default_factory=list)

    @property
    def newly_failing(self) -> dict[str, str]:
        return {name: why for name, why in self.failing.items() if name not in self.failing_before}

    def as_json(self) -> Json:
        return {name: value for name, value in asdict(self).items() if value}


@dataclass(frozen=True)
class Recording:
    case: str
    digest: str
    clusters: dict[str, Outcome]

    def as_line(self) -> str:
        clusters = {name: outcome.as_json() for name, outcome in self.clusters.items()}
        fields = {"case": self.case, "digest": self.digest, "clusters": clusters}
        return json.dumps(fields, ensure_ascii=False) + "\n"

    @classmethod
    def from_line(cls, line: str) -> "Recording":
        fields = json.loads(line)
        clusters = {name: Outcome(**each) for name, each in fields["clusters"].items()}
        return cls(fields["case"], fields["digest"], clusters)


def digest(header: Json, files: Mapping[str, str]) -> str:
    """Of all in a case that Flux gets to see."""
    seen = [files, *(header.get(key) for key in ("bootstrap", "delete", "outside"))]
    return hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest()[:12]


@cache
def load(file: Path = FILE) -> dict[str, Recording]:
    lines = file.read_text().splitlines() if file.exists() else []
    return {each.case: each for each in map(Recording.from_line, lines)}


def save(recordings: Mapping[str, Recording], file: Path) -> None:
    file.write_text("".join(recordings[name].as_line() for name in sorted(recordings)))


@cache
def limits(section: str) -> dict[str, str]:
    """The reason for each name that a section of limits.yaml lists."""
    reasons = yaml.safe_load(LIMITS.read_text())[section]
    return {name: each["why"] for each in reasons for name in each["names"]}
