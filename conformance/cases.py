"""Records what Flux does with a case of tests/cases."""

import tempfile
from pathlib import Path
from typing import Any

from ci_bot.core.objects import list_at, map_at
from conformance.installation import (
    APPLIER,
    HELM,
    Files,
    Installation,
    Root,
    documents,
    installation,
    roots,
    write,
)
from conformance.kubernetes import RigError
from conformance.recordings import Outcome, Recording, digest
from conformance.rig import Rig, stand_in_crds
from tests.support.cases import Case


def record(rig: Rig, path: Path) -> Recording:
    case = Case.read(path)
    with tempfile.TemporaryDirectory() as folder:
        repo = case.unpack(Path(folder) / "fleet")
        rig.hosts.repositories = {"/team/fleet": repo.path}
        write(Path(folder) / "outside", case.side("outside"))
        rig.hosts.publish(sorted(Path(folder).glob("outside/charts/*")))
        trees: dict[str, Files] = {}
        for commit in repo.git("rev-list", "--reverse", "change").split():
            repo.git("switch", "--detach", commit)
            names = repo.git("ls-files", "-z").strip("\0").split("\0")
            trees[commit] = {name: (repo.path / name).read_text() for name in names if name}
        # Each cluster, with the commit at which it was started off.
        clusters: dict[str, tuple[str, Root]] = {}
        for commit, tree in trees.items():
            for name, root in roots(tree, map_at(case.header, "outside", "roots")).items():
                clusters.setdefault(name, (commit, root))
        if not clusters:
            raise RigError("It has no root. Name one under `outside.roots`.")
        outcomes = {
            name: _merge(rig, case, repo, trees, name, *start) for name, start in clusters.items()
        }
    return Recording(case.name, digest(case.header, case.files), outcomes)


def _merge(
    rig: Rig, case: Any, repo: Any, trees: dict[str, Files], cluster: str, first: str, root: Root
) -> Outcome:
    def controllers(commit: str) -> Installation:
        running = installation(trees[commit], cluster, root)
        if not any("HelmRelease" in text for text in case.files.values()):
            del running[HELM]  # it would only cost time
        return running

    *history, head = trees
    rig.flux.reset()
    kinds = list_at(case.header, "outside", "kinds")
    rig.kubernetes.apply(*stand_in_crds(trees[history[-1]], case.files, kinds))
    outside = {name: text for name, text in case.side("outside").items() if "/" not in name}
    rig.kubernetes.apply(*(each for _, each in documents(outside)))

    def push(commit: str) -> None:
        repo.git("branch", "--force", "main", commit)
        if commit == first:
            rig.kubernetes.apply(*root.manifests, manager=APPLIER)

    failing = {}
    for commit in history:
        rig.flux.install(controllers(commit))
        push(commit)
        failing = rig.settle_base()
    before = rig.state(failing)
    push(head)
    failing = rig.flux.settle()
    # Flux gets its new flags from the commit that it has just applied.
    if rig.flux.install(controllers(head)):
        failing = rig.flux.settle()
    return rig.outcome(before, rig.state(failing))
