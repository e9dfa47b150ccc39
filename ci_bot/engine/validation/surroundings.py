"""What decides on a cluster's objects, found without building what cannot hold it."""

from collections.abc import Iterable
from typing import Self

from ci_bot.core.findings import Location
from ci_bot.core.frozen import frozen_unique
from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.inventory.snapshot import all_outside_git, in_snapshot, outside_git
from ci_bot.engine.objects.manifest import HELM_RELEASE, Kustomization, Manifest
from ci_bot.engine.objects.rendering import Release
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.metadata import is_ignored


@frozen_unique
class Surroundings:
    """One side of a change: all of git, what the charts that it reaches make, and the snapshot."""

    view: Inventory
    from_charts: list[Manifest]
    # What those charts made on the base. The snapshot must not bring it back.
    replaced: frozenset[ObjectId] = frozenset()

    @classmethod
    def after(cls, change: Change) -> Self:
        before = frozenset(m.id for m in _made_by(each.before for each in change.releases))
        return cls(change.head, _made_by(each.after for each in change.releases), before)

    @classmethod
    def before(cls, change: Change) -> Self | None:
        made = _made_by(each.before for each in change.releases)
        return cls(change.base, made) if change.base else None

    def of_kind(self, group: str, kind: str, word: str = "") -> list[Manifest]:
        """Without the snapshot's. With a word, it may leave out those that lack it."""
        found = self.view.mentioning([kind], word) if word else self.view.of_kind(group, kind)
        return [each for each in (*found, *self.from_charts) if each.id.group_kind == (group, kind)]

    def in_namespace(self, group: str, kind: str, namespace: ObjectId) -> list[Manifest]:
        word = "" if namespace.name == "default" else namespace.name
        found = (*self.of_kind(group, kind, word), *self.outside_git(group, kind, namespace.name))
        return [each for each in found if each.id.home == namespace]

    def outside_git(self, group: str, kind: str, namespace: str | None = None) -> list[Manifest]:
        """What only the cluster's snapshot has."""
        found = all_outside_git(self.view, group, kind, namespace)
        made = self.replaced.union(each.id for each in self.from_charts) if found else ()
        return [each for each in found if each.id not in made]

    def of_group(self, group: str) -> list[Manifest]:
        holders = (each for each in self.view.kustomizations.values() if self._uses(each, group))
        found = [manifest for each in holders for manifest in self.view.render(each).current]
        return [each for each in (*found, *self.from_charts) if each.id.group == group]

    def namespace(self, wanted: ObjectId, having: str = "") -> Manifest | None:
        """With `having`, nothing is built unless a file has that word."""
        holders = self.view.candidates(wanted.kind, wanted.name)
        is_worth_it = not having or self._any_has(holders, having)
        found = self.view.find(wanted) if is_worth_it else None
        if isinstance(found, Manifest):
            return found
        made = next((each for each in self.from_charts if each.id == wanted), None)
        live = None if made or wanted in self.replaced else in_snapshot(self.view, wanted)
        return outside_git(self.view, wanted) if live and having in live.document.text else made

    def snapshot_at(self, wanted: ObjectId) -> Location | None:
        """The line of a Namespace that only the snapshot has."""
        found = self.namespace(wanted) if self.view.cluster.snapshot else None
        return found.snapshot_at if found else None

    def labels_of(self, wanted: ObjectId) -> Json | None:
        """Of a Namespace. None if neither git nor the snapshot has it."""
        found = self.namespace(wanted)
        own = {"kubernetes.io/metadata.name": wanted.name}
        return map_at(found.applied(), "metadata", "labels") | own if found else None

    def releases_into(self, namespace: ObjectId) -> list[Release]:
        word = "" if namespace.name == "default" else namespace.name
        return self.view.releases.render_all(
            each
            for each in self.of_kind(*HELM_RELEASE, word)
            if (Identity.of(each.data).namespace, each.sends_to)
            == (namespace.name, namespace.destination)
            and not each.release
            and not is_ignored(each.data)
        )

    def _uses(self, kustomization: Kustomization, group: str) -> bool:
        plan = self.view.prepared(kustomization).plan
        return plan is not None and any(e.startswith(f"{group}/") for e in plan.api_groups)

    def _any_has(self, holders: list[Kustomization], word: str) -> bool:
        plans = [plan for each in holders if (plan := self.view.prepared(each).plan)]
        # To ask git for each plan's files in turn would take far longer.
        blobs = self.view.tree.blobs
        own = (plan for plan in plans if plan.artifact.tree.blobs is blobs)
        blobs.load(blob for plan in own for blob in plan.inputs.values())
        return any(e.has_word(word) for e in plans) or any(word in e.spec_text for e in holders)


def _made_by(releases: Iterable[Release | None]) -> list[Manifest]:
    return [manifest for each in releases if each for manifest in each.manifests.values()]


def will_have_namespace(change: Change, wanted: ObjectId) -> bool:
    """Whether a manifest, a chart that the change reaches, or Helm itself makes it."""
    side = Surroundings.after(change)
    return side.namespace(wanted) is not None or any(
        value_at(each.data, "spec", "install", "createNamespace") is True
        and Identity.of(each.data).namespace == wanted.name
        for each in side.of_kind(*HELM_RELEASE, wanted.name)
    )


def resource_of(kind: str, crd: Json | None = None) -> str:
    """Its name in a URL or a rule. Without a CRD, by the pattern that built-in kinds follow."""
    name = kind.lower()
    if crd or name == "endpoints":
        return text_at(crd, "spec", "names", "plural") or name
    if name.endswith("y") and not name.endswith(("ay", "ey")):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith("s") else f"{name}s"


def rules_match(rules: list[Json], identity: ObjectId) -> bool:
    """Whether the rules of a webhook, or of a policy in their form, cover applying an object."""
    wanted = {
        "apiGroups": (identity.group, "*"),
        "resources": (resource_of(identity.kind), "*", "*/*"),
        "operations": ("CREATE", "UPDATE", "*"),
    }
    return any(
        all(any(each in list_at(rule, field) for each in words) for field, words in wanted.items())
        for rule in rules
    )
