"""What is known about a Kustomization before it is built, with its remote bases fetched."""

import hashlib
import posixpath
import re
from concurrent.futures import Future
from functools import partial

from ci_bot.core import markers
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import FieldPath, list_at, text_at
from ci_bot.core.report import is_among
from ci_bot.core.text import code, listing
from ci_bot.engine.artifacts.fetching import MixedArtifact, is_barred, unfetched
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.artifacts.tenancy import WITHHELD
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.objects.faults import BuildFailed, NotChecked, PathNotFound, RemoteFailed
from ci_bot.engine.objects.manifest import Fault, Kustomization
from ci_bot.engine.objects.rendering import Prepared
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import Artifact, clean, join
from ci_bot.flux.fetching.failures import Broken, Denied, FetchFailed, UnknownHost
from ci_bot.flux.installation import KUSTOMIZE
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import Reference
from ci_bot.flux.sources import RemoteFiles, may_be_file, parse_remote_base, without_user

_FOLDER = ".remote"
_MOST_NESTING = 10
_WAYS = "from its own Kustomization or through `spec.include`; or copy the files here."
_USE_A_SOURCE = f"If it is private, use a GitRepository with a `secretRef`, {_WAYS}"


def start_downloads(sources: Sources, kustomizations: list[Kustomization]) -> None:
    """So that they run side by side, rather than as each Kustomization is prepared."""
    cluster = sources.index.cluster
    if cluster.context.downloader.settings.offline:
        return
    for each in kustomizations:
        sources.start(each.source)
    for each in kustomizations:
        source = sources.resolve(each.source)
        if isinstance(source, Artifact):
            plan = cluster.context.plan(source, each.spec, flux_2_9=cluster.flux.minor >= 9)
            if plan and plan.reads.remote:
                start_remotes(cluster, each, plan)


def prepare(sources: Sources, kustomization: Kustomization) -> Prepared:
    cluster, source = sources.index.cluster, sources.resolve(kustomization.source)
    if sources.tenancy.withholds(kustomization):
        return Prepared(None, (WITHHELD,))
    if isinstance(source, Fault):
        return Prepared(None, (source,))
    if unknown := _unknown_place(kustomization):
        return Prepared(None, (unknown,))
    plan = cluster.context.plan(source, kustomization.spec, flux_2_9=cluster.flux.minor >= 9)
    path = clean(text_at(kustomization.spec, "path"))
    if elsewhere := _in_another_repository(sources, kustomization, path, plan):
        return Prepared(plan, (elsewhere,))
    if plan is None:
        return Prepared(None, (_doubt(cluster, kustomization, path) or PathNotFound(source),))
    if plan.reads.outside:
        return Prepared(plan, (BuildFailed(""),))
    faults: tuple[Fault, ...] = ()
    if plan.reads.remote:
        plan, faults = with_remotes(cluster, kustomization, plan)
        if plan.reads.outside:
            return Prepared(plan, (BuildFailed(""),))
    return Prepared(plan, (*faults, *map(_left_out, sealed_patches(kustomization, plan))))


def sealed_patches(kustomization: Kustomization, plan: Plan) -> tuple[Reference, ...]:
    """Flux decrypts these before it builds. A root whose spec is not known may do so too."""
    decrypts = text_at(kustomization.spec, "decryption", "provider") == "sops"
    return plan.sealed_patches if decrypts or kustomization.manifest is None else ()


def _left_out(patch: Reference) -> NotChecked:
    return NotChecked(
        "value",
        f"It was built without the patch {code(patch.written)}, which is encrypted as a whole.",
        "To have it checked, encrypt only its values, with `encrypted_regex`.",
        patch,
    )


def _doubt(cluster: Cluster, kustomization: Kustomization, path: str) -> NotChecked | None:
    """A path that this repository never had may show that the source is another one."""
    root = (cluster.previous or cluster).root
    if path not in root.unfound or kustomization.source != cluster.own_source.id:
        return None
    return NotChecked(
        "source",
        f"Its path {code(path)} is not in this repository, which its source "
        f"{code(kustomization.source)} was only inferred to be.",
        "If that is right, correct the path, and name the cluster in `.ci-bot.yaml`.",
        ("spec", "path"),
    )


def _unknown_place(kustomization: Kustomization) -> NotChecked | None:
    spec = kustomization.spec
    if "components" not in spec and not markers.is_unknown(spec.get("path")):
        return None
    components = range(len(list_at(kustomization.spec, "components")))
    fields: list[FieldPath] = [("path",), *(("components", index) for index in components)]
    for field in fields:
        if names := markers.unknown_names(text_at(kustomization.spec, *field)):
            return NotChecked(
                "value",
                f"Its {code(field[0])} depends on {listing(names)}, which git does not show.",
                "Supply the value under `variables` in `.ci-bot.yaml`.",
                ("spec", *field),
            )
    return None


def _in_another_repository(
    sources: Sources, kustomization: Kustomization, path: str, plan: Plan | None
) -> NotChecked | None:
    if plan and plan.file and not plan.reads.missing:
        return None
    wanted = [path, *(reference.target for reference in plan.reads.missing)] if plan else [path]
    scanned = plan is None or plan.file is None
    for folder, gap in sources.gaps(kustomization.source).items():
        if any(is_among(each, [folder]) for each in wanted) or (
            scanned and is_among(folder, [path])
        ):
            return gap
    return None


def start_remotes(
    cluster: Cluster, kustomization: Kustomization, plan: Plan
) -> dict[Reference, "Future[RemoteFiles]"]:
    downloader = cluster.context.downloader
    is_open = _takes_remote_bases(cluster, kustomization)
    wanted = [each for each in plan.reads.remote if is_open or not _is_a_base(each)]
    blobs = cluster.tree.blobs

    def start(written: str) -> "Future[RemoteFiles]":
        return downloader.start(partial(downloader.fetcher(blobs).remote, written))

    # Dozens of Kustomizations name the same one, and each hand-over to a thread costs a wait.
    return {
        each: downloader.once(("remote", blobs, each.written), partial(start, each.written))
        for each in wanted
    }


def with_remotes(
    cluster: Cluster, kustomization: Kustomization, plan: Plan
) -> tuple[Plan, tuple[Fault, ...]]:
    for _ in range(_MOST_NESTING):
        fetched, faults = _fetched(cluster, kustomization, plan)
        if not fetched:
            failed = [each for each in faults if isinstance(each, RemoteFailed)]
            passing = [each for each in faults if isinstance(each, NotChecked) and each.transient]
            return plan, (*failed, *passing[:1]) or (faults[0],)
        key = ("remotes", plan, *fetched)
        artifact = cluster.context.once(key, partial(_mounted, plan, fetched))
        is_2_9 = cluster.flux.minor >= 9
        plan = cluster.context.plan(artifact, kustomization.spec, flux_2_9=is_2_9) or plan
        if not plan.reads.remote:
            return plan, _behind_links(plan)
    first = next(iter(plan.reads.remote))
    message = f"The remote {_shown(first)} is nested too deep, or is written over several lines."
    return plan, (NotChecked("remote", message, at=first),)


def _fetched(
    cluster: Cluster, kustomization: Kustomization, plan: Plan
) -> tuple[dict[Reference, RemoteFiles], list[Fault]]:
    started = start_remotes(cluster, kustomization, plan)
    fetched: dict[Reference, RemoteFiles] = {}
    faults: list[Fault] = []
    for reference in plan.reads.remote:
        try:
            remote = started[reference].result() if reference in started else None
        except FetchFailed as failure:
            faults.append(_fault(cluster, reference, failure))
            continue
        if remote and (
            remote.path in remote.tree.files or _takes_remote_bases(cluster, kustomization)
        ):
            fetched[reference] = remote
        else:
            message = (
                f"The remote base {_shown(reference)} is refused: this cluster's "
                "kustomize-controller runs with `--no-remote-bases`."
            )
            faults.append(RemoteFailed(reference, message, f"Use a GitRepository, {_WAYS}"))
    return fetched, faults


def _takes_remote_bases(cluster: Cluster, kustomization: Kustomization) -> bool:
    return not cluster.flux_for(kustomization.id)[KUSTOMIZE].has("no-remote-bases")


def _is_a_base(reference: Reference) -> bool:
    """The flag stops git. A single file is still fetched."""
    base = parse_remote_base(reference.written)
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
        laptop = (
            " Whatever works on a laptop, it has no credentials."
            if isinstance(failure, Denied)
            else ""
        )
        message = f"{start}: {failure.message}.{laptop}"
        return RemoteFailed(reference, message, f"Check the URL. {_USE_A_SOURCE}")
    message = f"The remote {_shown(reference)} could not be fetched: {failure.message}."
    hint = _USE_A_SOURCE if isinstance(failure, Denied) else failure.hint
    reason, is_held = unfetched(failure.message), is_barred(failure) and _is_new(cluster, reference)
    return NotChecked("remote", message, hint, reference, reason, failure.transient, is_held)


def _is_new(cluster: Cluster, reference: Reference) -> bool:
    base = cluster.context.downloader.base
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
