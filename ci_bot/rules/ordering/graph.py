"""What waits for what, on one side of a change.

Each Kustomization and HelmRelease has two steps: it is applied, and then it is ready. The graph is
that of an empty cluster. It knows the spec of every Kustomization, but only the objects that the
change reaches: anything else is on the target branch, and keeps nobody waiting.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ci_bot.core.objects import CRD, NAMESPACE, Json, ObjectId, map_at, text_at
from ci_bot.flux.helm.release import is_hook, is_switched_off
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.metadata import dependencies_of, health_checks, is_encrypted
from ci_bot.rules.api import Inventory, Kustomization, Link, Manifest, Release, Rendering, Workload
from ci_bot.rules.ordering import needs, webhooks
from ci_bot.rules.ordering.needs import Need, Why


class Step(NamedTuple):
    applier: ObjectId
    ready: bool = False


class Wait(NamedTuple):
    step: Step
    on: Step
    need: Need
    # The object that brings what is needed. None if only readiness is.
    provider: Manifest | None = None
    # What the step itself needs, if this need is that of the object which makes it.
    behind: Need | None = None

    @property
    def is_order(self) -> bool:
        return self.need.why in (Why.DEPENDS_ON, Why.WAIT, Why.HEALTH_CHECK)


class Applier(NamedTuple):
    id: ObjectId
    data: Json
    manifest: Manifest | None


class Graph:
    def __init__(
        self,
        view: Inventory,
        renderings: Iterable[Rendering],
        releases: Iterable[Release],
        edited: Collection[ObjectId] = (),
        added: Collection[ObjectId] = (),
    ) -> None:
        self.view, self._edited, self._added = view, edited, added
        self.objects: dict[ObjectId, list[Manifest]] = {
            **{each.kustomization.id: each.current for each in renderings},
            **{each.manifest.id: list(each.manifests.values()) for each in releases},
        }
        self._waits: dict[Step, list[Wait]] = {}

    def applier(self, identity: ObjectId) -> Applier | None:
        if identity.group_kind == KUSTOMIZATION and identity.key in self.view.kustomizations:
            known = self.view.kustomizations[identity.key]
            return Applier(identity, known.data, known.manifest)
        found = self._by_id.get(identity) or self.view.applied(identity)
        return Applier(identity, found.data, found) if found else None

    def waits(self, step: Step) -> list[Wait]:
        if step not in self._waits:
            applier = self.applier(step.applier)
            gather = self._before_ready if step.ready else self._before_applying
            self._waits[step] = list(gather(applier)) if applier else []
        return self._waits[step]

    def ways_from(self, start: Step, holds: Callable[[Wait], bool]) -> dict[Step, list[Wait]]:
        """The shortest way to each step that this one waits for."""
        ways: dict[Step, list[Wait]] = {start: []}
        queue = [start]
        for step in queue:
            for wait in self.waits(step):
                if wait.on not in ways and holds(wait):
                    ways[wait.on] = [*ways[step], wait]
                    queue.append(wait.on)
        return ways

    def rings(self, starts: Iterable[Step]) -> dict[Step, set[Step]]:
        """For each step from these on, those that it waits for and that wait for it (Kosaraju)."""
        finished: list[Step] = []
        waiters: dict[Step, list[Step]] = defaultdict(list)
        seen: set[Step] = set()
        stack = [(each, False) for each in starts]
        while stack:
            step, is_done = stack.pop()
            if is_done:
                finished.append(step)
            elif step not in seen:
                seen.add(step)
                stack.append((step, True))
                for wait in self.waits(step):
                    waiters[wait.on].append(step)
                    stack.append((wait.on, False))
        rings: dict[Step, set[Step]] = {}
        for first in reversed(finished):
            ring, queue = set[Step](), [first]
            for step in (each for each in queue if each not in rings):
                ring.add(step)
                rings[step] = ring
                queue += waiters[step]
        return rings

    @cached_property
    def providers(self) -> dict[ObjectId, list[Manifest]]:
        found = defaultdict(list)
        for manifest in (each for each in self._all() if each.is_applied):
            for each in needs.brings(self.view, manifest):
                found[each].append(manifest)
        return dict(found)

    @cached_property
    def in_use(self) -> set[ObjectId]:
        """Whatever these objects, and any Kustomization, cannot do without."""
        found = [
            need
            for each in self.view.kustomizations.values()
            for need in needs.of_spec(each.id, each.data, None)
        ]
        for each in self._all():
            found += (*needs.to_be_applied(each), *needs.to_run(self.view, each))
            if each.id.group_kind == HELM_RELEASE:
                found += needs.of_spec(each.id, each.data, each)
        return {each.target for each in found} | {each.target for each in self._webhooks}

    def _all(self) -> Iterator[Manifest]:
        return (each for some in self.objects.values() for each in some)

    @cached_property
    def _by_id(self) -> dict[ObjectId, Manifest]:
        return {each.id: each for each in self._all()}

    @cached_property
    def _webhooks(self) -> list[Link]:
        return [link for each in self._all() for link in webhooks.servers(self.view, each)]

    @cached_property
    def _children(self) -> dict[ObjectId, list[Kustomization]]:
        found = defaultdict(list)
        for each in self.view.kustomizations.values():
            if each.parent:
                found[each.parent.id].append(each)
        return found

    def _applied_by(self, applier: ObjectId) -> list[Manifest]:
        return [each for each in self.objects.get(applier, ()) if each.is_applied]

    def _before_applying(self, applier: Applier) -> Iterator[Wait]:
        own, data, manifest = applier
        step = Step(own)
        for index, other in enumerate(dependencies_of(own, data)):
            field = ("spec", "dependsOn", index, "name")
            yield Wait(step, Step(other, True), Need(Why.DEPENDS_ON, other, manifest, field))
        if manifest and manifest.applier != own:
            need = Need(Why.OWNER, own, manifest, ("metadata", "name"))
            yield Wait(step, Step(manifest.applier), need, manifest)
        for need in needs.of_spec(own, data, manifest):
            yield from self._for(step, need)
        for each in self._applied_by(own):
            # What a ResourceSet makes is applied later, by the operator.
            for need in () if each.resource_set else needs.to_be_applied(each):
                yield from self._for(step, need)
        yield from self._for_hooks(step, data)
        yield from self._for_webhooks(step)
        if manifest and manifest.applier == own and text_at(data, "spec", "decryption", "provider"):
            for each in self._applied_by(own):
                if each.id.group_kind == ("", "Secret") and is_encrypted(each.data):
                    yield Wait(step, step, Need(Why.OWN_SPEC, own, each, ("sops",)), manifest)

    def _before_ready(self, applier: Applier) -> Iterator[Wait]:
        own, data, manifest = applier
        step, spec = Step(own, True), map_at(data, "spec")
        yield Wait(step, Step(own), Need(Why.APPLIES_FIRST, own, manifest, ()))
        watched = [
            each
            for each in self._applied_by(own)
            if Workload(each).is_watched and not each.resource_set
        ]
        if spec.get("wait") is True:
            children = (each.manifest for each in self._children[own] if each.manifest)
            for each in dict.fromkeys((*watched, *children)):
                if needs.is_applier(each.id) and each.id != own and Workload(each).is_watched:
                    need = Need(Why.WAIT, each.id, manifest, ("spec", "wait"))
                    yield Wait(step, Step(each.id, True), need)
        known = self.view.kustomizations.get(own.key) if own.group_kind == KUSTOMIZATION else None
        for field, target in health_checks(spec, known.destination) if known else ():
            if not needs.is_applier(target):
                yield from self._for(step, Need(Why.CHECKED_OBJECT, target, manifest, field))
                watched += filter(None, [self._by_id.get(target)])
            elif target != own:
                yield Wait(
                    step, Step(target, True), Need(Why.HEALTH_CHECK, target, manifest, field)
                )
        for each in watched:
            for need in needs.to_run(self.view, each):
                yield from self._for(step, need)
        yield from self._for_hooks(step, data)
        yield from self._for_webhooks(step)

    def _for_hooks(self, step: Step, release: Json) -> Iterator[Wait]:
        """Helm runs `pre-` hooks, applies and waits for the rest, and then runs `post-` hooks."""
        if step.applier.group_kind != HELM_RELEASE or is_switched_off(release, "disableHooks"):
            return
        action = "install" if step.applier in self._added else "upgrade"
        own = self._applied_by(step.applier)
        early = [each for each in own if needs.runs_at(each, f"pre-{action}")]
        if step.ready:
            users = [e for e in own if not is_hook(e.data) and Workload(e).is_watched]
            late = [e for e in own if needs.runs_at(e, f"post-{action}") and e not in early]
        else:
            users = [each for each in early if each.id.kind in ("Job", "Pod")]
            late = [each for each in own if not is_hook(each.data)]
        for user, hook in (each for each in product(users, late) if step.ready):
            if field := needs.waits_for_job(user, hook):
                yield Wait(step, step, Need(Why.HOOK, hook.id, user, field), hook)
        for need in (e for user in users if late for e in needs.to_run(self.view, user)):
            providers = self.providers.get(need.target, [])
            if need.why is Why.POD and len(providers) == 1 and providers[0] in late:
                yield Wait(step, step, need._replace(why=Why.HOOK), providers[0])

    def _for_webhooks(self, step: Step) -> Iterator[Wait]:
        """Only for the applier of a webhook's Service: any other gets through once that runs."""
        for server in self._webhooks:
            service = self._by_id.get(server.target)
            if not service or service.applier != step.applier:
                continue
            # What comes together with the webhook is applied before it, but its pods come later.
            if not step.ready and server.manifest.applier == step.applier:
                continue
            is_held_up = webhooks.intercepts_own_pods if step.ready else webhooks.intercepts
            if any(is_held_up(self.view, server, each) for each in self._applied_by(step.applier)):
                need = Need(Why.WEBHOOK, server.target, server.manifest, server.field)
                yield Wait(step, step, need, service)

    def _for(self, step: Step, need: Need, way: tuple[ObjectId, ...] = ()) -> Iterator[Wait]:
        """Of two that bring the same thing either will do, so neither is waited for."""
        providers = self.providers.get(need.target, [])
        if len(providers) != 1:
            return
        provider = providers[0]
        makes_namespace = need.why is Why.NAMESPACE and provider.id.group_kind == HELM_RELEASE
        on = Step(provider.id if makes_namespace else provider.applier)
        if on == step and (makes_namespace or _comes_first(provider, need)):
            return
        yield Wait(step, on, need, provider)
        # A Secret that an ExternalSecret makes needs the store too. The root's source is given.
        is_used = need.why in (Why.POD, Why.SPEC, Why.READINESS) and provider.id not in way
        if is_used and provider.id != self.view.cluster.own_source.id:
            for further in needs.to_run(self.view, provider):
                if further.why is Why.READINESS:
                    passed = self._for(step, further, (*way, provider.id))
                    yield from (wait._replace(behind=need) for wait in passed)
        if release := provider.release:
            # An upgrade brings it only once the release's new spec, source and values are there.
            read = (each.target for each in needs.of_spec(release.id, release.data, None))
            for each in filter(self._edited.__contains__, (release.id, *read)):
                if edited := self._by_id.get(each):
                    yield Wait(step, Step(edited.applier), need, provider)


def _comes_first(provider: Manifest, need: Need) -> bool:
    """Whether an applier sends this before its other objects. The rest is checked all at once."""
    if need.why is Why.CRD and provider.release and need.holder:
        return provider.is_from_crds_folder or is_hook(provider.data) or is_hook(need.holder.data)
    return provider.id.group_kind in (CRD, NAMESPACE) and not provider.resource_set
