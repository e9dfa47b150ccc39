"""What one cluster is, on one side of a change."""

from dataclasses import dataclass, field

from ci_bot.config.repository import ClusterSettings
from ci_bot.flux.git_refs import Ref, ref_of
from ci_bot.flux.markers import is_unknown
from ci_bot.git.comparison import Fleet
from ci_bot.git.tree import Tree
from ci_bot.model.errors import OverLimit
from ci_bot.model.findings import Side
from ci_bot.model.objects import Json, ObjectId, text_at
from ci_bot.render.controller import Controller
from ci_bot.render.faults import NotChecked
from ci_bot.render.manifest import Manifest
from ci_bot.render.roots import Root
from ci_bot.render.workshop import Workshop


@dataclass(frozen=True)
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
    workshop: Workshop
    settings: ClusterSettings
    side: Side = "head"
    target_branch: str = ""
    # The same cluster on the base, which is what runs now.
    previous: "Cluster | None" = None
    # Where the cluster is defined, if `tree` is only a tenant's.
    fleet: Fleet | None = None
    # The walk learns these three from what the cluster renders.
    controller: Controller = field(default_factory=Controller)
    own_source: OwnSource = field(default_factory=lambda: OwnSource(ObjectId("", "", "", ""), {}))
    # kustomize's words, for each patch of .ci-bot.yaml or a FluxInstance that failed.
    failed_patches: dict[str, str] = field(default_factory=dict)

    @property
    def follows(self) -> Ref | None:
        """The ref that the root takes. None where nothing shows it."""
        return Ref("branch", self.settings.branch) if self.settings.branch else self.own_source.ref

    @property
    def follows_target(self) -> bool:
        ref = (self.previous or self).follows
        return ref is None or not self.target_branch or ref == Ref("branch", self.target_branch)

    @property
    def own_tree(self) -> Tree:
        """The root's files. A merge does not change them if the cluster follows another ref."""
        if self.fleet:
            return self.fleet.tree
        return self.previous.tree if self.previous and not self.follows_target else self.tree

    @property
    def settings_tree(self) -> Tree:
        """Holds the folders that the cluster's settings name."""
        return self.fleet.tree if self.fleet else self.tree

    def excuse(self, breach: OverLimit) -> NotChecked:
        """A breach ends the review, but not on the base: the change may be its repair."""
        if self.side == "head":
            raise breach
        return NotChecked("source", str(breach))
