"""What a Kustomization or a HelmRelease gives, and what keeps it from giving more."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ObjectId
from ci_bot.engine.builds.salvage import Salvage
from ci_bot.engine.objects import faults
from ci_bot.engine.objects.faults import NotChecked, SetNotRendered
from ci_bot.engine.objects.manifest import Fault, Kustomization, Manifest, ReleaseInputs
from ci_bot.engine.substitution.variables import Variables
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.kustomization_file import BUILD_FIELDS
from ci_bot.flux.kustomize.plan import Plan


class Prepared(NamedTuple):
    plan: Plan | None
    # With any of these, it is built only in part, if at all.
    faults: tuple[Fault, ...] = ()

    @property
    def is_broken(self) -> bool:
        """It fails in a way that also hides which files it was meant to read."""
        if self.plan is None:
            return not isinstance(self.faults[0], NotChecked)
        return bool(self.plan.reads.missing) or not all(
            (self.plan.fields is not None, *self.plan.reads.kustomizations.values())
        )


class LastBuilt(NamedTuple):
    """A failing Kustomization at the last commit that built."""

    tree: Tree
    manifests: dict[ObjectId, Manifest]
    # The folders that it and its descendants read then.
    folders: set[str]


class _Fallible:
    faults: list[Fault]

    @property
    def ok(self) -> bool:
        return not self.faults

    @property
    def status(self) -> Literal["rendered", "failed", "not-checked"]:
        if self.ok:
            return "rendered"
        unknown = all(isinstance(fault, faults.NotChecked) for fault in self.faults)
        return "not-checked" if unknown else "failed"


@dataclass(eq=False)
class Rendering(_Fallible):
    kustomization: Kustomization
    plan: Plan | None = None
    variables: Variables = field(default_factory=Variables)
    # With faults, only those that came through, and Flux applies none of them.
    manifests: dict[ObjectId, Manifest] = field(default_factory=dict)
    # Objects whose name is no longer a string. Flux leaves them out without a word.
    dropped: list[Manifest] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # Of its ResourceSets. The Kustomization itself applies all the same.
    set_faults: list[SetNotRendered] = field(default_factory=list)
    # The objects that a fault concerns, as built.
    left_out: list[Manifest] = field(default_factory=list)
    salvage: Salvage | None = None
    # Its faults were built around, so its objects are compared and checked none the less.
    partial: bool = False
    # The objects that only the last commit that built has. The cluster keeps them.
    kept: set[ObjectId] = field(default_factory=set)
    last_built: LastBuilt | None = None
    # A fault hides something that the base does not hide in the very same form.
    hides_more: bool = True

    @property
    def is_shown(self) -> bool:
        return self.ok or self.partial

    @property
    def shows_removals(self) -> bool:
        """Whether an object that the base has, and this lacks, is really gone."""
        return self.ok or (self.partial and not self.hides_more)

    @property
    def current(self) -> list[Manifest]:
        """The objects that this commit is seen to give."""
        return [m for i, m in self.manifests.items() if self.is_shown and i not in self.kept]

    def of_kind(self, kind: str) -> list[Manifest]:
        """Once it is finished. Each object of a large build may ask about its neighbours."""
        return self._by_kind.get(kind, [])

    @cached_property
    def _by_kind(self) -> dict[str, list[Manifest]]:
        found: dict[str, list[Manifest]] = {}
        for identity, manifest in self.manifests.items():
            found.setdefault(identity.kind, []).append(manifest)
        return found

    @property
    def needs_outside_files(self) -> bool:
        """Whether files that git does not have were to go into its build."""
        return any(map(faults.is_about_outside_files, self.faults))

    def may_hide(self, kind: str) -> bool:
        """Whether it could have an object of this kind besides those that it shows."""
        if self.ok:
            return bool(self.set_faults)
        if self.plan is None:
            return not isinstance(self.faults[0], faults.PathNotFound)
        return not self.partial or self.needs_outside_files or self.may_hide_in_git(kind)

    def may_hide_in_git(self, kind: str) -> bool:
        """Whether a file or an object that was left out could hold one."""
        kinds = {each.built.id.kind for each in self.left_out}
        in_files = self.salvage is not None and self.salvage.may_hide(kind)
        return in_files or not kinds.isdisjoint((kind, RESOURCE_SET[1]))

    def unseen(self) -> set[object]:
        """What its faults hide, in terms that are equal on two sides that hide the same."""
        if self.ok:
            return set()
        found: set[object] = {each.built.text for each in self.left_out}
        if self.salvage:
            return found.union(self.salvage.unseen())
        if self.plan is None or any(isinstance(f, faults.BuildFailed) for f in self.faults):
            spec = self.kustomization.spec
            found.add(self.plan.digest if self.plan else repr(list(map(spec.get, BUILD_FIELDS))))
        return found


@dataclass(eq=False)
class Release(ReleaseInputs, _Fallible):
    manifests: dict[ObjectId, Manifest] = field(default_factory=dict)
    # With any of these, there are no objects.
    faults: list[Fault] = field(default_factory=list)
    # What was left out, so that there could be objects.
    doubts: list[NotChecked] = field(default_factory=list)
    # What Helm may do with it, the likeliest first. It fails only if each of them does.
    actions: tuple[str, ...] = ()
    # With `preserveValues`, the values.yaml of the chart that it is upgraded from.
    kept_defaults: bytes | None = None
    # Whether an upgrade changes the CRDs of crds/ that exist. None if git does not show it.
    updates_crds: bool | None = False
    # A line of the cluster's snapshot without which it might not fail.
    snapshot_fact: Location | None = None
    # The hooks that have the kind and name of one of its plain objects.
    twins: tuple[Manifest, ...] = ()
    # Its chart asks whether the cluster has APIs that a CRD would bring.
    asks_for_apis: bool = False
