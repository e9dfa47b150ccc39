"""A change that waits, since something on its way to the cluster is suspended."""

from collections.abc import Collection, Iterator

from ci_bot.core.objects import ObjectId, text_at, value_at
from ci_bot.core.report import Action, is_among
from ci_bot.core.text import code, listing
from ci_bot.flux import sources
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.helm.resource_sets import is_disabled
from ci_bot.flux.kinds import GENERATOR
from ci_bot.flux.metadata import dependencies_of
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Kustomization,
    Manifest,
    Workload,
    check,
    locate,
    named,
    spaced,
    warning,
)

SUSPENDED = warning(
    "suspended",
    summary="The change waits behind something that is suspended",
    example="an object changes under a Kustomization with `suspend: true`",
    remedy="resume when it is to take effect",
)

_RESUME = "Remove `suspend: true` when the change is to take effect."
_ENABLE = "Remove `reconcile: disabled` when the change is to take effect."


@check.cluster
def suspended(change: Change) -> Iterator[Draft]:
    for owner, manifests in _changes_by_owner(change).items():
        # A Kustomization that is added suspended is meant to wait.
        if is_suspended(owner.data) and owner.key in change.before:
            yield SUSPENDED.at(
                locate(owner, "suspend"),
                f"Kustomization {code(owner.label)} is suspended, so the change to "
                f"{listing(map(spaced, manifests))} is not applied until it is resumed.",
                _RESUME,
                key=owner.label,
                related={"what is held back": locate(manifests[0])},
            ).about(owner)


@check.cluster
def held_by_a_dependency(change: Change) -> Iterator[Draft]:
    """A dependency with the same source must have applied this very commit."""
    held: dict[Kustomization, dict[Kustomization, Manifest]] = {}
    # A Kustomization's own new spec waits too.
    edited = {
        known: [each.manifest]
        for each in change.with_action(Action.ADDED, Action.CHANGED)
        if (known := change.head.kustomizations.get(each.id.key)) and known.id == each.id
    }
    for owner, manifests in (edited | _changes_by_owner(change)).items():
        sleeper = None if is_suspended(owner.data) else _suspended_dependency(change.head, owner)
        if sleeper and change.head.sources.may_be_local(owner.source):
            held.setdefault(sleeper, {})[owner] = manifests[0]
    yield from _newly_suspended(change, held)
    for sleeper, waiting in held.items():
        draft = SUSPENDED.at(
            locate(sleeper, "suspend"),
            f"The change to {listing(each.label for each in waiting)} is not applied: it waits, "
            f"through `dependsOn`, for Kustomization {code(sleeper.label)}, which is suspended.",
            _RESUME,
            key=f"depends on {sleeper.label}",
            related={"what is held back": locate(next(iter(waiting.values())))},
        )
        yield draft.about(sleeper).holding()


def _newly_suspended(change: Change, told: Collection[Kustomization]) -> Iterator[Draft]:
    for key, rendering in change.after.items():
        sleeper, head = rendering.kustomization, change.head
        is_new = is_suspended(sleeper.data) and key not in change.suspended and sleeper not in told
        others = head.kustomizations.values() if is_new else ()
        running = (each for each in others if not is_suspended(each.data))
        if waiting := [e.label for e in running if _suspended_dependency(head, e) is sleeper]:
            draft = SUSPENDED.at(
                locate(sleeper, "suspend"),
                f"While Kustomization {code(sleeper.label)} is suspended, {listing(waiting)} "
                "cannot become ready: a dependency must have applied the same commit.",
                "Suspend what depends on it too, or take it out of `dependsOn`.",
                key=f"depends on {sleeper.label}",
            )
            yield draft.about(sleeper).holding()


@check.each("Deployment")
def paused_rollout(deployment: Manifest, _: Inventory) -> Iterator[Draft]:
    is_paused = value_at(deployment.data, "spec", "paused") is True
    if (
        is_paused and Workload(deployment).is_watched and not deployment.release
    ):  # Helm may not wait
        yield SUSPENDED.at(
            deployment.at("spec", "paused"),
            f"{named(deployment)} is paused, and Flux waits for a rollout that does not end.",
            "Remove `paused: true`, or stop waiting for it.",
        ).holding()


def _changes_by_owner(change: Change) -> dict[Kustomization, list[Manifest]]:
    found: dict[Kustomization, list[Manifest]] = {}
    for each in change.objects:
        if owner := change.head.kustomizations.get(each.manifest.owner.key):
            found.setdefault(owner, []).append(each.manifest)
    return found


def _suspended_dependency(view: Inventory, dependant: Kustomization) -> Kustomization | None:
    reached = [dependant]
    for each in reached:
        for index, wanted in enumerate(dependencies_of(each.id, each.data)):
            found = view.kustomizations.get(wanted.key)
            has_own_test = value_at(each.spec, "dependsOn", index, "readyExpr")
            if not found or has_own_test or found in reached or found.source != each.source:
                continue
            if is_suspended(found.data):
                return found
            reached.append(found)
    return None


@check.cluster
def suspended_releases(change: Change) -> Iterator[Draft]:
    altered = {each.manifest.release for each in change.objects}
    for each in change.releases:
        sides = [side.manifest for side in (each.before, each.after) if side]
        if len(sides) < 2 or altered.isdisjoint(sides) or not is_suspended(sides[1].data):
            continue
        yield SUSPENDED.at(
            sides[1].at("spec", "suspend"),
            f"{named(sides[1])} is suspended, so the change to its chart's objects is not applied "
            "until it is resumed.",
            _RESUME,
        )


@check.cluster
def suspended_sources(change: Change) -> Iterator[Draft]:
    waiting: dict[Manifest, list[str]] = {}
    for source, user in _given_new_files(change):
        for sleeper in _asleep(change, source, ()):
            waiting.setdefault(sleeper, []).append(user)
    for each in change.with_action(Action.CHANGED):
        sides = [side.data for side in (each.before, each.after) if side]
        is_source = each.id.group == sources.GROUP and sides[0].get("spec") != sides[1].get("spec")
        if is_source and all(map(is_suspended, sides)):
            waiting.setdefault(each.manifest, ["its spec"])
    for sleeper, users in waiting.items():
        is_generator = sleeper.id.group_kind == GENERATOR
        hint = _ENABLE if is_generator else _RESUME
        if sleeper.id == change.head.cluster.own_source.id:
            hint = "Git cannot resume the source that fetches it: run `flux resume source`."
        yield SUSPENDED.at(
            sleeper.at(*_switch(GENERATOR[0])) if is_generator else sleeper.at("spec", "suspend"),
            f"{named(sleeper)} is suspended and makes no new artifact, so the change to "
            f"{', '.join(users[:3])}{' and others' if users[3:] else ''} is not applied until it "
            "is resumed.",
            hint,
            key=sleeper.label,
        )


def _given_new_files(change: Change) -> Iterator[tuple[ObjectId, str]]:
    """Sources and their users. A change to a user's own spec needs no new artifact."""
    for owner in _changes_by_owner(change):
        old, new = (
            side[owner.key].plan if owner.key in side else None
            for side in (change.before, change.after)
        )
        if old and new and old.inputs != new.inputs:
            edited = old.artifact.tree.changed_paths(new.artifact.tree)
            if edited.isdisjoint({*old.inputs, *new.inputs}):
                continue
            yield owner.source, f"Kustomization {code(owner.label)}"
    for release in (each.after for each in change.releases if each.before):
        inputs = release.loaded.inputs if release and release.loaded else ()
        is_edited = inputs and any(is_among(path, inputs) for path in change.changed_files)
        if release and release.request and is_edited:
            yield release.request.source, named(release.manifest)


def _asleep(change: Change, source: ObjectId, way: tuple[ObjectId, ...]) -> Iterator[Manifest]:
    head = change.head
    if source.kind == "ExternalArtifact" and source not in way:
        for each in map(head.sources.generator, head.of_kind(*GENERATOR)):
            if not each.may_make(source):
                continue
            if text_at(each.manifest.data, *_switch(GENERATOR[0])).lower() == "disabled":
                yield each.manifest
            for inner in each.sources_of(source):
                yield from _asleep(change, inner, (*way, source))
        return
    found = head.applied(source)
    # The root's source has to fetch this very commit before it learns what the commit says of it.
    is_the_roots = source == head.cluster.own_source.id
    live = change.base.applied(source) if change.base and is_the_roots else found
    if found and live and is_suspended(live.data):
        yield found


@check.cluster
def disabled_sets(change: Change) -> Iterator[Draft]:
    waiting: dict[ObjectId, list[Manifest]] = {}
    for each in change.objects:
        if maker := each.manifest.resource_set:
            waiting.setdefault(maker.id, []).append(each.manifest)
    for identity, manifests in waiting.items():
        now = change.head.applied(identity)
        is_old = change.base and change.base.applied(identity)
        if is_old and now and is_disabled(now.data):
            yield SUSPENDED.at(
                now.at(*_switch(identity.group)),
                f"{named(now)} is suspended, so the change to {listing(map(spaced, manifests))} "
                "is not applied until it is resumed.",
                _ENABLE,
                key=now.label,
            )


def _switch(group: str) -> tuple[str, ...]:
    return "metadata", "annotations", f"{group}/reconcile"
