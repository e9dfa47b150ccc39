"""What one cluster is on one side of a change, and where it starts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ci_bot.core.config.settings import FILE_NAME, ClusterSettings
from ci_bot.core.errors import OverLimit
from ci_bot.core.findings import Location, Side
from ci_bot.core.git.comparison import HostFleet
from ci_bot.core.git.tree import Tree
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import parse
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.objects.faults import NotChecked
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.artifact import clean
from ci_bot.flux.installation import Installation
from ci_bot.flux.sources import Ref, named_ref, ref_of
from ci_bot.kube.apiserver.server import served_version
from ci_bot.kube.schemas.catalog import Version, parse_version, shipped_version
from ci_bot.kube.snapshot import CLUSTER_FILE, Snapshot

DEFAULT_NAME = "flux-system"


@struct
class Root:
    """A first guess at the root Kustomization. What the cluster renders then corrects it."""

    # In the repository. The Kustomization's own path starts from `top`.
    path: str
    kustomization: Json
    declared_at: Location | None
    # The GitRepository, where it is known before anything is built.
    source: Json | None = None
    # The spec of the FluxInstance that creates both.
    instance: Json | None = None
    # The folder that its source is made from.
    top: str = ""
    # What it rests on, if git does not state all of it. Follows "is inferred:" in a sentence.
    inferred: str = ""
    # Git has no trace of the Kustomization, so its spec and its source's name are made up.
    is_guess: bool = False
    # Paths that the guessed source is asked for, and that this repository does not have.
    unfound: frozenset[str] = frozenset()


def with_unseen_variables(kustomization: Json, origin: str) -> Json:
    """Whatever makes or alters it outside git may give it variables. Their values are unknown."""
    spec = map_at(kustomization, "spec")
    entry = {"kind": "ConfigMap", "name": origin, "optional": True}
    sources = [*list_at(spec, "postBuild", "substituteFrom"), entry]
    post_build = map_at(spec, "postBuild") | {"substituteFrom": sources}
    return kustomization | {"spec": spec | {"postBuild": post_build}}


def path_in_source(folder: str, top: str) -> str:
    return folder.removeprefix(top).removeprefix("/")


def root_kustomization(
    path: str, name: str = DEFAULT_NAME, namespace: str = DEFAULT_NAME, spec: Json | None = None
) -> Json:
    defaults = {"prune": True, "sourceRef": {"kind": "GitRepository", "name": name}}
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": name, "namespace": namespace},
        "spec": defaults | (spec or {}) | {"path": f"./{path}"},
    }


def instance_spec(data: Json) -> Json:
    """The spec of a FluxInstance, which may also be the values of its chart."""
    if text_at(data, "kind") == "FluxInstance":
        return map_at(data, "spec")
    values = chart_values(data)
    return map_at(values, "instance") if map_at(values, "instance", "sync") else {}


def chart_values(data: Json) -> Json:
    """What a HelmRelease, a ConfigMap or a values file has for the flux-instance chart."""
    match text_at(data, "kind"):
        case "HelmRelease":
            return map_at(data, "spec", "values")
        case "ConfigMap":
            texts = (text_at(each) for each in map_at(data, "data").values())
            parsed = (parse(text.encode(errors="replace")) for text in texts if "instance:" in text)
            return next((map_at(node.value()) for each in parsed for node in each.documents), {})
    return data


def instance_root(data: Json, path: str, declared_at: Location | None, top: str = "") -> Root:
    """The source and the Kustomization that the operator makes from `spec.sync`."""
    spec = instance_spec(data)
    sync = map_at(spec, "sync")
    namespace = text_at(data, "spec", "targetNamespace") or ObjectId.of(data).namespace
    namespace = namespace or DEFAULT_NAME
    name, kind = text_at(sync, "name") or namespace, text_at(sync, "kind") or "GitRepository"
    source_spec: Json = {"url": text_at(sync, "url")}
    if written := text_at(sync, "ref"):
        ref = named_ref(written)
        source_spec["ref"] = {"name": written} if "refs/" in written else {"branch": ref.name}
    source = {
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": source_spec,
    }
    reference = {"sourceRef": {"kind": kind, "name": name}}
    kustomization = root_kustomization(path_in_source(path, top), name, namespace, reference)
    return Root(path, kustomization, declared_at, source, spec, top)


@struct
class OwnSource:
    """The root's source, which is this repository."""

    id: ObjectId
    spec: Json
    manifest: Manifest | None = None

    @property
    def ref(self) -> Ref | None:
        """None where git does not show it."""
        if self.id.kind != "GitRepository" or not text_at(self.spec, "url"):
            return None
        ref = ref_of(self.spec)
        return None if is_unknown(ref.name) or "${" in ref.name else ref


@dataclass(eq=False)
class Cluster:
    name: str
    root: Root
    tree: Tree
    context: BuildContext
    settings: ClusterSettings
    side: Side = "head"
    target_branch: str = ""
    # The same cluster on the base, which is what runs now.
    previous: "Cluster | None" = None
    # Where the cluster is defined, if `tree` is only a tenant's.
    host: HostFleet | None = None
    # The files that hold its snapshot: the target branch's. Its own, if None.
    target_tree: Tree | None = None
    # Says whether a branch is surely missing. A cluster that follows none is checked all the same.
    lacks_branch: Callable[[str], bool] = lambda _: False
    # Whether to look into every chart for Kustomizations. A change of prose alone reaches none.
    follows_charts: bool = True
    # The walk learns these from what the cluster renders.
    flux: Installation = field(default_factory=Installation)
    own_source: OwnSource = field(default_factory=lambda: OwnSource(ObjectId("", "", "", ""), {}))
    # What installs a webhook that alters Kustomizations, unless `patches` stands in for it.
    mutator: Manifest | None = None
    # kustomize's words, for each patch of .ci-bot.yaml or a FluxInstance that failed.
    failed_patches: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Git and the settings win. A snapshot fills in what they leave open."""
        home = self.host.tree if self.host else self.target_tree or self.tree
        stored = self.context.once(
            ("snapshot", home, self.name), lambda: Snapshot.of(home, self.name)
        )
        # Also one that cannot be used, to say so.
        self.stored_snapshot = stored
        self.snapshot = stored if stored and stored.is_usable else None
        if self.snapshot:
            version = self.settings.kubernetes_version or self.snapshot.kubernetes_version
            self.settings = replace(self.settings, kubernetes_version=version)
            self.root = self._root_in(self.snapshot) or self.root

    def _root_in(self, snapshot: Snapshot) -> Root | None:
        root, (kustomization, source) = self.root, snapshot.root
        is_stated = self.settings.root or (root.declared_at and root.declared_at.file != FILE_NAME)
        path = clean(text_at(kustomization, "spec", "path"))
        if is_stated or not kustomization or path != path_in_source(root.path, root.top):
            return None
        # It may have followed someone's branch for an hour. That must not end its reviews.
        spec = map_at(source, "spec")
        if self.target_branch and ref_of(spec) != Ref("branch", self.target_branch):
            spec = {key: value for key, value in spec.items() if key not in ("url", "ref")}
        at = snapshot.place(CLUSTER_FILE, "root")
        return Root(root.path, kustomization, at, source and source | {"spec": spec}, top=root.top)

    @property
    def kubernetes(self) -> Version:
        """As stated, or else that of our schemas, unless its Flux needs a later one."""
        assumed = max(shipped_version("kubernetes"), (1, self.flux.release.kubernetes))
        return parse_version(self.settings.kubernetes_version) or assumed

    @property
    def served_kubernetes(self) -> Version:
        """That of the server which judges the cluster's objects. It is installed if need be."""
        downloader = self.context.downloader
        served = partial(served_version, self.kubernetes, offline=downloader.settings.offline)
        return downloader.once(("served", self.kubernetes), served)

    @property
    def follows(self) -> Ref | None:
        """The ref that the root takes. None where nothing shows it."""
        return Ref("branch", self.settings.branch) if self.settings.branch else self.own_source.ref

    @property
    def follows_target(self) -> bool:
        ref = (self.previous or self).follows
        if ref is None or not self.target_branch or ref == Ref("branch", self.target_branch):
            return True
        return ref.kind == "branch" and not self.host and self.lacks_branch(ref.name)

    @property
    def own_tree(self) -> Tree:
        """The root's files. A merge does not change them if the cluster follows another ref."""
        if self.host:
            return self.host.tree
        return self.previous.tree if self.previous and not self.follows_target else self.tree

    @property
    def settings_tree(self) -> Tree:
        """Holds the folders that the cluster's settings name."""
        return self.host.tree if self.host else self.tree

    def flux_for(self, applier: ObjectId) -> Installation:
        """What is sent to a spoke is run by the spoke's own Flux, of which nothing is known."""
        if applier.destination:
            return Installation(strict_setting=self.flux.strict_setting)
        return self.flux

    def excuse(self, breach: OverLimit) -> NotChecked:
        """A breach ends the review, but not on the base: the change may be its repair."""
        if self.side == "head":
            raise breach
        return NotChecked("source", str(breach))
