"""Remote bases and files. The build is pointed at copies, so that kustomize stays offline."""

import hashlib
import posixpath
import re
from concurrent.futures import Future
from functools import partial

from ci_bot.core.git.tree import Tree
from ci_bot.core.report import is_among
from ci_bot.core.text import code
from ci_bot.engine.artifacts.fetching import MixedArtifact, unfetched
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.builds.reads import Reference
from ci_bot.engine.cluster import Cluster
from ci_bot.engine.faults import NotChecked, RemoteFailed
from ci_bot.engine.manifest import Fault, Kustomization
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import Artifact, join
from ci_bot.flux.fetching.failures import Broken, Denied, FetchFailed, UnknownHost
from ci_bot.flux.sources import RemoteFiles, may_be_file, parse_remote_base, without_user

_FOLDER = ".remote"
_MOST_NESTING = 10
_WAYS = "from its own Kustomization or through `spec.include`; or copy the files here."
_USE_A_SOURCE = f"If it is private, use a GitRepository with a `secretRef`, {_WAYS}"


def start_remotes(cluster: Cluster, plan: Plan) -> dict[Reference, "Future[RemoteFiles]"]:
    outside = cluster.workshop.outside
    wanted = [each for each in plan.reads.remote if not _is_forbidden(cluster, each)]
    blobs = cluster.tree.blobs

    def start(written: str) -> "Future[RemoteFiles]":
        return outside.start(partial(outside.fetcher(blobs).remote, written))

    # Dozens of Kustomizations name the same one, and each hand-over to a thread costs a wait.
    return {
        each: outside.once(("remote", blobs, each.written), partial(start, each.written))
        for each in wanted
    }


def with_remotes(
    cluster: Cluster, kustomization: Kustomization, plan: Plan
) -> tuple[Plan, tuple[Fault, ...]]:
    for _ in range(_MOST_NESTING):
        fetched, faults = _fetched(cluster, plan)
        if not fetched:
            failed = [each for each in faults if isinstance(each, RemoteFailed)]
            passing = [each for each in faults if isinstance(each, NotChecked) and each.transient]
            return plan, (*failed, *passing[:1]) or (faults[0],)
        key = ("remotes", plan, *fetched)
        artifact = cluster.workshop.once(key, partial(_mounted, plan, fetched))
        is_2_9 = cluster.controller.is_2_9
        plan = cluster.workshop.plan(artifact, kustomization.spec, flux_2_9=is_2_9) or plan
        if not plan.reads.remote:
            return plan, _behind_links(plan)
    first = next(iter(plan.reads.remote))
    message = f"The remote {_shown(first)} is nested too deep, or is written over several lines."
    return plan, (NotChecked("remote", message, at=first),)


def _fetched(cluster: Cluster, plan: Plan) -> tuple[dict[Reference, RemoteFiles], list[Fault]]:
    started = start_remotes(cluster, plan)
    fetched: dict[Reference, RemoteFiles] = {}
    faults: list[Fault] = []
    for reference in plan.reads.remote:
        try:
            remote = started[reference].result() if reference in started else None
        except FetchFailed as failure:
            faults.append(_fault(cluster, reference, failure))
            continue
        if remote and (remote.path in remote.tree.files or not cluster.controller.no_remote_bases):
            fetched[reference] = remote
        else:
            message = (
                f"The remote base {_shown(reference)} is refused: this cluster's "
                "kustomize-controller runs with `--no-remote-bases`."
            )
            faults.append(RemoteFailed(reference, message, f"Use a GitRepository, {_WAYS}"))
    return fetched, faults


def _is_forbidden(cluster: Cluster, reference: Reference) -> bool:
    """The flag stops git. A single file is still fetched."""
    base = parse_remote_base(reference.written) if cluster.controller.no_remote_bases else None
    return bool(base) and not may_be_file(reference.written, likely=True)


def _fault(cluster: Cluster, reference: Reference, failure: FetchFailed) -> Fault:
    start = f"kustomize-controller cannot fetch the remote {_shown(reference)}"
    if isinstance(failure, Broken):
        return RemoteFailed(reference, f"{start}: {failure.message}.", failure.hint or "Check it.")
    if isinstance(failure, Denied) and without_user(reference.written) != reference.written:
        message = (
            f"The URL of the remote {_shown(reference)} holds a login, which ci-bot never uses."
        )
        return NotChecked("remote", message, _USE_A_SOURCE, reference)
    # One that is in use already evidently works from the cluster's network.
    if isinstance(failure, Denied | UnknownHost) and _is_new(cluster, reference):
        laptop = " Whatever works on a laptop, it has no credentials." * isinstance(failure, Denied)
        message = f"{start}: {failure.message}.{laptop}"
        return RemoteFailed(reference, message, f"Check the URL. {_USE_A_SOURCE}")
    message = f"The remote {_shown(reference)} could not be fetched: {failure.message}."
    hint = _USE_A_SOURCE if isinstance(failure, Denied) else failure.hint
    return NotChecked(
        "remote", message, hint, reference, unfetched(failure.message), failure.transient
    )


def _is_new(cluster: Cluster, reference: Reference) -> bool:
    base = cluster.workshop.outside.base
    if base is None or cluster.side == "base":
        return False
    entry = _entry(reference.written)

    def has_it(tree: Tree) -> bool:
        files = tree.containing(reference.written, tree.ending_in(*kustomization_file.NAMES))
        return any(entry.search(tree.text(path)) for path in files)

    # An entry inside another remote base is in neither, and counts as old.
    return has_it(cluster.tree) and not has_it(base)


def _mounted(plan: Plan, fetched: dict[Reference, RemoteFiles]) -> Artifact:
    artifact = plan.artifact
    files, links = dict(artifact.tree.files), set(artifact.unfiltered.symlinks)
    added = dict(artifact.added) if isinstance(artifact, MixedArtifact) else {}
    edited: dict[str, str] = {}
    for reference, remote in fetched.items():
        folder = f"{_FOLDER}/{hashlib.sha256(ascii(reference.written).encode()).hexdigest()[:12]}"
        files |= {f"{folder}/{path}": blob for path, blob in remote.tree.files.items()}
        added |= dict.fromkeys(f"{folder}/{path}" for path in remote.tree.files)
        links |= {f"{folder}/{path}" for path in remote.tree.symlinks}
        if file := reference.file:
            # In the text, so that every line stays where it is.
            way = posixpath.relpath(f"/{join(folder, remote.path)}", f"/{reference.folder}")
            text = edited.get(file) or artifact.tree.text(file)
            edited[file] = _entry(reference.written).sub(way.replace("\\", r"\\"), text)
    if plan.file is None and not plan.folder:  # or Flux's scan of the root would find the copies
        [(name, content)] = plan.written.items()
        edited[name], added[name] = content.decode(errors="replace"), None
    tree = Tree(files, artifact.tree.blobs).with_files(edited)
    before = artifact.unfiltered
    whole = Tree({**before.files, **tree.files}, tree.blobs, frozenset(links), before.submodules)
    rest = artifact.rules, artifact.origins, artifact.drawn_from, artifact.sparse_folders
    return MixedArtifact(tree, whole, *rest, added)


def _behind_links(plan: Plan) -> tuple[Fault, ...]:
    """A clone has the symbolic links that an artifact lacks."""
    for reference in plan.reads.missing:
        target = reference.target
        if target.startswith(f"{_FOLDER}/") and is_among(target, plan.artifact.unfiltered.symlinks):
            message = f"A remote base reaches {code(reference.written)} through a symbolic link."
            return (NotChecked("remote", message, at=reference),)
    return ()


def _entry(written: str) -> re.Pattern[str]:
    return re.compile(rf"""(?<![^\s"'\[,=]){re.escape(written)}(?![^\s"',\]}}])""")


def _shown(reference: Reference) -> str:
    return code(without_user(reference.written))
