"""Which waits are over before they begin, since the target branch already runs."""

from ci_bot.core.objects import ANY, ObjectId, value_at
from ci_bot.flux.installation import KUSTOMIZE, controller_of
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.metadata import is_encrypted
from ci_bot.flux.sources import GROUP as SOURCES
from ci_bot.rules.api import Change, Inventory, Manifest
from ci_bot.rules.ordering import needs
from ci_bot.rules.ordering.graph import Graph, Step, Wait
from ci_bot.rules.ordering.needs import Why
from ci_bot.rules.policy.grants import account_of, rights_of

_ONLY_ON_A_REBUILD = "It works while the cluster has what it has now, but could not be rebuilt."
_ONLY_AFTER_A_FAULT = "It works while they are ready, and stops for good once one of them is not."
# With these doubts, this merge itself gets through.
HARMLESS_NOW = (_ONLY_ON_A_REBUILD, _ONLY_AFTER_A_FAULT)


class Running:
    def __init__(self, change: Change) -> None:
        self._change = change
        written = [each for each in change.objects if each.after]
        edited = {each.id for each in written if each.before}
        releases = [each.after for each in change.releases if each.after]
        self._added = {each.id for each in written if not each.before}
        self.head = Graph(change.head, change.after.values(), releases, edited, self._added)
        earlier = [each.before for each in change.releases if each.before]
        self._base = Graph(change.base, change.before.values(), earlier) if change.base else None
        # These are not ready until they have applied the change.
        self._busy = {i for each in written for i in (each.id, each.manifest.applier)}
        self._exists: dict[ObjectId, bool] = {}

    def is_new(self, wait: Wait) -> bool:
        """Whether the change brings this order, or the thing that is waited for."""
        if not self.may_be_new(wait):
            return False
        is_a_thing = not wait.is_order and wait.need.why is not Why.OWN_SPEC
        return not (self._base and is_a_thing and self._is_there(self._base, wait))

    def may_be_new(self, wait: Wait) -> bool:
        """As `is_new`, from what the change reaches alone."""
        if wait.need.why is Why.APPLIES_FIRST:
            return False
        if self._base is None:
            return True
        if wait.is_order:
            return wait.step.applier in self._busy and not any(
                each.is_order and each.on == wait.on for each in self._base.waits(wait.step)
            )
        if wait.need.why is Why.OWN_SPEC:
            before = self._base.applier(wait.step.applier)
            if before is None or before.manifest is None:
                return False
            return not value_at(before.data, "spec", "decryption", "provider")
        target = wait.need.target
        if wait.need.why is Why.OWNER:
            return target in self._added
        return target not in self._base.providers and target not in self._base.in_use

    def is_real(self, wait: Wait) -> bool:
        """Whether an empty cluster would wait here. This may build, so ask it only of a loop."""
        view, need, provider = self.head.view, wait.need, wait.provider
        if provider is None or need.why is Why.OWNER:
            return True
        if need.why is Why.OWN_SPEC:
            return self._base is not None and self.is_new(wait)
        # An OCI HelmRepository has no status. Only a release that pulls from it needs its Secret.
        is_static = need.holder and value_at(need.holder.data, "spec", "type") == "oci"
        if need.why is Why.READINESS and is_static and not wait.behind:
            return False
        if need.why is Why.ADMISSION and need.target.kind in _staged_first(view):
            return False
        if need.target.group_kind == needs.RIGHTS and not _has_only_that_binding(view, wait):
            return False
        if Why.SPEC in (need.why, wait.behind and wait.behind.why):
            # Whoever bootstraps a cluster supplies the root's source, and the first key.
            is_key = "decryption" in (wait.behind or need).field and is_encrypted(provider.data)
            if is_key or need.target == view.cluster.own_source.id:
                return False
        if need.why is Why.NAMESPACE and need.holder:
            is_of_flux = need.target == view.cluster.own_source.id.home
            if is_of_flux or view.is_namespaced(need.holder) is False:
                return False
        if need.why is Why.CRD and need.holder and _asks_for_the_api(need.holder):
            return False
        same = need.target if need.target.name else provider.id
        return all(each is provider or each.id != same for each in view.owners(same))

    def doubt(self, wait: Wait) -> str:
        """Why this wait may not hold the merge up. Empty if it will."""
        need = wait.need
        if wait.is_order:
            return self._doubt_of_order(wait)
        if need.why is Why.OWN_SPEC and need.holder and need.holder.id not in self._added:
            return "It fails on the target branch too, until the new spec is applied by hand."
        if need.why in (Why.APPLIES_FIRST, Why.OWN_SPEC):
            return ""
        if not self.is_new(wait):
            return _ONLY_ON_A_REBUILD
        if need.why is Why.OWNER:
            return ""
        # A new cluster is given things by hand, and a spoke has a root of its own.
        if self._base is None or need.target.destination:
            return "It comes up only if one of these is put there in some other way."
        if need.why is Why.SPEC and wait.on == wait.step and self._base.applier(wait.on.applier):
            return "It works only if the old spec is still in force when this commit is applied."
        if race := self._race(wait):
            return race
        made = (each.inputs for each in (need.holder, wait.provider) if each)
        if any(e and not e.values.is_certain for e in made):
            return "Values that git does not show may set this right."
        return ""

    def _race(self, wait: Wait) -> str:
        need, holder = wait.need, wait.need.holder
        if need.why is Why.HOOK and "initContainers" in need.field and need.target.kind == "Job":
            return "It gets by only if that container does not really wait for the Job."
        if holder and need.why is Why.WEBHOOK:
            ways = self.head.ways_from(wait.step, lambda each: each.need.why is not Why.WEBHOOK)
            if wait.step.ready or Step(holder.applier) not in ways:
                return "It comes up only if it is quicker than the webhook."
        elif holder and need.why is Why.READINESS:
            if wait.behind and not self.may_be_new(wait._replace(need=wait.behind)):
                return _ONLY_ON_A_REBUILD
            # Flux's own kinds, and a claim, say from the start that they are not ready.
            if not wait.behind and holder.id.group not in ("", SOURCES):
                return "It gets by only if Flux looks before that object has any status."
        return ""

    def _doubt_of_order(self, wait: Wait) -> str:
        need, view, other = wait.need, self.head.view, wait.on.applier
        if need.why is Why.DEPENDS_ON and need.holder:
            gates = view.cluster.flux[controller_of(other)].gates
            has_own_test = value_at(need.holder.data, *need.field[:-1], "readyExpr")
            if has_own_test and not gates.get("AdditiveCELDependencyCheck"):
                return "It comes up only if the `readyExpr` holds for something that is not ready."
        if self._base is None or other in self._busy:
            return ""
        # With the same source, Flux wants the other to have applied this very commit.
        both = (each for each in (wait.step.applier, other) if each.group_kind == KUSTOMIZATION)
        sources = [known.source for each in both if (known := view.kustomizations.get(each.key))]
        if len(sources) == 2 and sources[0] == sources[1]:
            return ""
        return _ONLY_AFTER_A_FAULT

    def _is_there(self, base: Graph, wait: Wait) -> bool:
        target = wait.need.target
        if target not in self._exists:
            self._exists[target] = (
                is_in_snapshot(self._change.head, target)
                or self._was_out_of_sight(wait)
                or _shows(base, wait)
            )
        return self._exists[target]

    def _was_out_of_sight(self, wait: Wait) -> bool:
        provider, base = wait.provider, self._change.base
        if provider is None or base is None:
            return False
        before = base.rendered(provider.owner.key)
        if before and before.status == "not-checked":
            return True
        releases = base.copies(provider.release.id) if provider.release else []
        return not all(base.releases.render(each).ok for each in releases)


def is_in_snapshot(view: Inventory, target: ObjectId) -> bool:
    """A target without a name stands for its kind's CRD."""
    snapshot = view.cluster.snapshot
    if not snapshot or target.destination:
        return False
    return bool(snapshot.has(target) if target.name else snapshot.crd(*target.group_kind))


def _staged_first(view: Inventory) -> str:
    return view.cluster.flux[KUSTOMIZE].value("custom-apply-stage-kinds")


def _has_only_that_binding(view: Inventory, wait: Wait) -> bool:
    applier = wait.need.holder
    account = account_of(view, applier.data, applier.id.destination) if applier else None
    bindings = rights_of(view, account).bindings if account else None
    return bindings is not None and all(each is wait.provider for each in bindings)


def _shows(base: Graph, wait: Wait) -> bool:
    """Whether the target branch has a thing, or relies on it, beyond what the change reaches."""
    view, target = base.view, wait.need.target
    if wait.need.why is Why.CRD:
        definers = view.owners(wait.provider.id) if wait.provider else []
        is_defined = any(target in needs.brings(base.view, each) for each in definers)
        in_use = (each.id.destination for each in view.of_kind(*target.group_kind))
        return is_defined or target.destination in in_use or bool(view.crd(target))
    if wait.need.why is Why.OWNER:
        return bool(view.owners(target))
    if target.group_kind == needs.RIGHTS:
        account = target._replace(group="", kind="ServiceAccount")
        return bool(view.referring_to(account))
    is_inhabited = target.kind == "Namespace" and view.of_kind(ANY, ANY, target)
    return bool(view.has(target) or is_inhabited or view.referring_to(target))


def _asks_for_the_api(manifest: Manifest) -> bool:
    """A chart that consults `.Capabilities` leaves out what the cluster does not serve yet."""
    loaded = manifest.inputs and manifest.inputs.loaded
    if loaded is None:
        return False
    tree = loaded.chart.tree
    asking = list(tree.containing("APIVersions", list(tree.files)))
    return any(tree.containing(manifest.id.group, asking))
