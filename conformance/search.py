"""Many copies of a fleet share one cluster, and each takes an edit of its own at every step."""

import json
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from ci_bot.core.objects import Json
from conformance.edits import Tree, edited
from conformance.installation import APPLIER, installation, roots
from conformance.kubernetes import RigError
from conformance.recordings import Outcome
from conformance.rig import Rig, State, owners
from tests.support.cases import Case
from tests.support.repos import Repo

FLEETS = Path(__file__).with_name("fleets")
CLUSTER = "prod"
# In a fleet's namespaces and cluster-wide names. Each copy has a number of its own there.
MARK = "x00"
COPIES, STEPS = 16, 8
_DOES_NOT_BUILD = re.compile("kustomize build failed|failed to decode Kubernetes YAML")


@dataclass
class Step:
    edit: str
    # None deletes the file.
    files: dict[str, str | None]
    outcome: Outcome

    @property
    def builds(self) -> bool:
        return not _DOES_NOT_BUILD.search(" ".join(self.outcome.failing.values()))


@dataclass
class History:
    """One copy's commits, with what Flux made of each."""

    name: str
    start: Tree
    steps: list[Step] = field(default_factory=list)

    def tree(self, steps: int) -> Tree:
        tree: dict[str, str | None] = dict(self.start)
        for step in self.steps[:steps]:
            tree |= step.files
        return {name: text for name, text in tree.items() if text is not None}

    def as_line(self) -> str:
        steps = [[each.edit, each.files, each.outcome.as_json()] for each in self.steps]
        return json.dumps({"name": self.name, "start": self.start, "steps": steps}) + "\n"

    @classmethod
    def from_line(cls, line: str) -> "History":
        fields = json.loads(line)
        steps = [Step(edit, files, Outcome(**outcome)) for edit, files, outcome in fields["steps"]]
        return cls(fields["name"], fields["start"], steps)


class _Copy:
    def __init__(self, name: str, number: int, start: Tree, folder: Path) -> None:
        self.mark = f"x{number:02}"
        self.history = History(f"{name}-{number}", start)
        self.chance = Random(self.history.name)
        self.repo: Any = Repo(folder / self.mark)
        self.commit(dict(start))

    def marked(self, text: str) -> str:
        return text.replace(MARK, self.mark)

    def commit(self, files: dict[str, str | None]) -> None:
        self.repo.commit({name: text and self.marked(text) for name, text in files.items()})

    def next_edit(self, versions: dict[str, list[str]]) -> tuple[str, dict[str, str | None]]:
        """People mostly take back what has failed, and sometimes what has not."""
        steps = self.history.steps
        now = self.history.tree(len(steps))
        odds = (
            0
            if not steps or steps[-1].edit == "revert"
            else 0.9
            if steps[-1].outcome.failing
            else 0.1
        )
        if self.chance.random() < odds:
            tree, words = self.history.tree(len(steps) - 1), "revert"
        else:
            tree, words = edited(now, self.chance, versions)
        return words, {
            name: tree.get(name) for name in now | tree if tree.get(name) != now.get(name)
        }

    def its_part(self, state: State) -> State:
        objects = {
            name: each
            for name, each in state.objects.items()
            if self.mark in name or self.mark in " ".join(owners(each))
        }
        failing = {k: v for k, v in state.failing.items() if self.mark in k or k in objects}
        return State(failing, objects, state.last_event)

    def unmarked(self, outcome: Outcome) -> Outcome:
        fields: Json = json.loads(json.dumps(outcome.as_json()).replace(self.mark, MARK))
        return Outcome(**fields)


def _mark_in(name: str) -> str:
    return "".join(re.findall(r"\bx\d\d\b", name)[:1])


def try_batch(rig: Rig, name: str, charts: list[Path]) -> list[History]:
    """`name` is FLEET-SEED-NUMBER, and decides every edit."""
    fleet = name.partition("-")[0]
    start = Case.read(FLEETS / f"{fleet}.txtar").side("base")
    versions: dict[str, list[str]] = {}
    for archive in charts:
        chart, _, version = archive.stem.rpartition("-")
        if any(chart in text for text in start.values()):
            versions.setdefault(chart, []).append(version)
    root = roots(start, {})[CLUSTER]
    rig.flux.reset()
    with tempfile.TemporaryDirectory() as folder:
        copies = [_Copy(name, number, start, Path(folder)) for number in range(10, 10 + COPIES)]
        rig.hosts.repositories = {f"/team/{each.mark}": each.repo.path for each in copies}
        rig.flux.install(installation(start, CLUSTER, root))
        for copy in copies:
            rig.kubernetes.apply(
                *json.loads(copy.marked(json.dumps(root.manifests))), manager=APPLIER
            )
        before = rig.state(rig.flux.settle(_mark_in))
        if before.failing:
            raise RigError(f"The fleet is not healthy: {next(iter(before.failing.items()))}")
        for _ in range(STEPS):
            edits = [copy.next_edit(versions) for copy in copies]
            for copy, (_, files) in zip(copies, edits, strict=True):
                copy.commit(files)
            after = rig.state(rig.flux.settle(_mark_in))
            for copy, (words, files) in zip(copies, edits, strict=True):
                outcome = rig.outcome(copy.its_part(before), copy.its_part(after))
                copy.history.steps.append(Step(words, files, copy.unmarked(outcome)))
            before = after
    return [copy.history for copy in copies]
