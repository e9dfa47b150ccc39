"""A change that waits, since something on its way to the cluster is suspended."""

from collections.abc import Iterator

from ci_bot.core.objects import value_at
from ci_bot.core.text import code, listing
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.metadata import dependencies_of
from ci_bot.rules.api import Change, Draft, check, warning
from ci_bot.rules.api.lines import locate, locate_spec
from ci_bot.rules.api.objects import ClusterView, Kustomization, Manifest, named, spaced

SUSPENDED = warning(
    "suspended",
    summary="The change waits behind something that is suspended",
    example="an object changes under a Kustomization with `suspend: true`",
    remedy="resume when it is to take effect",
)

_RESUME = "Remove `suspend: true` when the change is to take effect."


@check.cluster
def suspended(change: Change) -> Iterator[Draft]:
    for owner, manifests in _changes_by_owner(change).items():
        # A Kustomization that is added suspended is meant to wait.
        if is_suspended(owner.data) and owner.key in change.before:
            yield SUSPENDED.at(
                locate_spec(owner, "suspend"),
                f"Kustomization {code(owner.label)} is suspended, so the change to "
                f"{listing(map(spaced, manifests))} is not applied until it is resumed.",
                _RESUME,
                key=owner.label,
                related=(locate(manifests[0]),),
            ).about(owner)


@check.cluster
def held_by_a_dependency(change: Change) -> Iterator[Draft]:
    """A dependency with the same source must have applied this very commit."""
    held: dict[Kustomization, dict[Kustomization, Manifest]] = {}
    for owner, manifests in _changes_by_owner(change).items():
        sleeper = None if is_suspended(owner.data) else _suspended_dependency(change.head, owner)
        if sleeper and change.head.sources.may_be_local(owner.source):
            held.setdefault(sleeper, {})[owner] = manifests[0]
    for sleeper, waiting in held.items():
        yield SUSPENDED.at(
            locate_spec(sleeper, "suspend"),
            f"The change to {listing(each.label for each in waiting)} is not applied: it waits, "
            f"through `dependsOn`, for Kustomization {code(sleeper.label)}, which is suspended.",
            _RESUME,
            key=f"depends on {sleeper.label}",
            related=(locate(next(iter(waiting.values()))),),
        ).about(sleeper)


def _changes_by_owner(change: Change) -> dict[Kustomization, list[Manifest]]:
    found: dict[Kustomization, list[Manifest]] = {}
    for each in change.objects:
        if owner := change.head.kustomizations.get(each.manifest.owner.key):
            found.setdefault(owner, []).append(each.manifest)
    return found


def _suspended_dependency(view: ClusterView, dependant: Kustomization) -> Kustomization | None:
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
