"""Objects that change hands, or have two owners."""

from collections.abc import Iterable, Iterator

from ci_bot.core.findings import Location
from ci_bot.core.objects import list_at, text_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.flux.artifact import clean
from ci_bot.flux.helm.release import is_hook, is_suspended
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.metadata import has_switch, is_ignored
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Change,
    Draft,
    Kustomization,
    Manifest,
    Trait,
    check,
    locate,
    named,
    spaced,
    warning,
)
from ci_bot.rules.pruning.data import loss, lost_with, protection

UNPROTECTED_MOVE = warning(
    "unprotected-move",
    summary="An object may be deleted on its way to a new owner",
    example="a claim moves to another Kustomization, or its Kustomization is renamed",
    remedy="first merge `prune: false` or `deletionPolicy: Orphan` on the old one",
)
TWO_OWNERS = warning(
    "two-owners",
    summary="Two Kustomizations or charts apply the same object",
    example="two Kustomizations apply one Namespace",
    remedy="keep it in one",
    traits=Trait.PER_OWNER,
    follows_from=echoes.of_a_shared_release,
)


@check.cluster
def unprotected_moves(change: Change) -> Iterator[Draft]:
    groups: dict[tuple[Kustomization, Kustomization], list[Manifest]] = {}
    for each in change.objects:
        if not each.moved or not each.before or each.before.made or each.manifest.made:
            continue
        if change.may_delete(each):
            groups.setdefault((each.before.owner, each.manifest.owner), []).append(each.manifest)
    for (old, new), manifests in groups.items():
        at_stake = _with_data(change, manifests)
        manifests.sort(key=lambda each: each.label not in at_stake)
        names = listing(map(spaced, manifests))
        at = locate(manifests[0])
        if old.key in change.head.kustomizations:
            cause = f"moves from {code(old.label)} to {code(new.label)}"
            annotation = protection(manifests[0])
            first = f"`prune: false` on {code(old.label)}, or the annotation {annotation}"
        else:
            cause = f"passes from {code(old.label)}, which is removed, to {code(new.label)}"
            first = f"`deletionPolicy: Orphan` on {code(old.label)}"
            if change.base and new.key not in change.base.kustomizations and new.manifest:
                at = locate(new.manifest, "metadata", "name")
        draft = UNPROTECTED_MOVE.at(
            at,
            f"Flux may delete and re-create what {cause}: {names}.{_lost(at_stake)}",
            f"First merge {first}, and make this change after that has been applied.",
            key=f"{old.label} {new.label}",
            related={"the old owner's `prune`": locate(old, "prune")},
        )
        # Once the old owner has deleted them, the new one has no right to make them again.
        grants = [e.label for e in manifests if _empowers(e, new)]
        yield draft.about(new).staking([*at_stake, *grants])


def _empowers(manifest: Manifest, owner: Kustomization) -> bool:
    """It is the account that a Kustomization applies as, or a binding of that account."""
    account = text_at(owner.spec, "serviceAccountName")
    subjects = [
        (text_at(e, "kind"), text_at(e, "name")) for e in list_at(manifest.data, "subjects")
    ]
    return ("ServiceAccount", account) in (*subjects, (manifest.id.kind, manifest.id.name))


def _with_data(change: Change, manifests: Iterable[Manifest]) -> list[str]:
    base, lost = change.base, []
    old = (change.predecessor(each) or each for each in manifests)
    for each in (each for live in old for each in change.taken_along(live)):
        assert base
        if each.id.group_kind == HELM_RELEASE and not is_suspended(each.data):
            lost += lost_with(base, change.installed(each))
        elif not each.release and loss(base, each):
            lost.append(each.label)
    return lost


def _lost(labels: list[str]) -> str:
    names = listing(each.replace("/", " ", 1) for each in labels)
    return f" That loses the data of {names}." if labels else ""


@check.cluster
def moves_of_resource_sets(change: Change) -> Iterator[Draft]:
    """Into a ResourceSet, out of one, or to one of another name: the same race."""
    sides = (*change.before.values(), *change.after.values())
    if not any(m.made for each in sides for m in each.manifests.values()):
        return
    now = {i: m for each in change.after.values() for i, m in each.manifests.items()}
    groups: dict[tuple[str, str], list[tuple[Manifest, Manifest]]] = {}
    for old in (m for each in change.before.values() for m in each.manifests.values()):
        new = now.get(old.id)
        if not new or not (old.made or new.made) or _applier(old) == _applier(new):
            continue
        is_kept = _applier(old) in map(_applier, change.head.copies(old.id))
        if not is_kept and change.head.prune_outcome(old) is Action.REMOVED:
            groups.setdefault((_applier(old), _applier(new)), []).append((old, new))
    for (source, destination), pairs in groups.items():
        at_stake = _with_data(change, (old for old, _ in pairs))
        pairs.sort(key=lambda pair: pair[0].label not in at_stake)
        old, new = pairs[0]
        draft = UNPROTECTED_MOVE.at(
            locate(new.resource_set or new, "metadata", "name"),
            f"Flux may delete and re-create what passes from {code(source)} to "
            f"{code(destination)}: {listing(spaced(each) for _, each in pairs)}." + _lost(at_stake),
            f"First merge the annotation {protection(old)} on the objects, and make this change "
            "after that has been applied.",
            key=f"{source} {destination}",
        )
        yield draft.about(new.owner).staking(at_stake)


@check.cluster
def removals_from_one_owner(change: Change) -> Iterator[Draft]:
    """The owner that lets go of a shared object deletes it, if it was the last to apply it."""
    moved = {each.before for each in change.objects if each.moved}
    for key, rendering in change.before.items():
        after = change.after.get(key)
        kept = after.manifests if after else {}
        for old in rendering.current:
            if old.id in kept or old in moved or not change.base:
                continue
            own = loss(change.base, old)
            if not (own or old.id.group_kind in (KUSTOMIZATION, HELM_RELEASE)):
                continue
            others = change.head.copies(old.id)
            if not (others and _contends(others[0]) and (at_stake := _with_data(change, [old]))):
                continue
            if change.head.prune_outcome(old) is Action.REMOVED:
                what = f", with {own}." if own else f".{_lost(at_stake)}"
                yield UNPROTECTED_MOVE.at(
                    old.at(),
                    f"Flux may delete {named(old)}{what} "
                    f"{code(others[0].owner.label)} still has it, but {code(old.owner.label)} "
                    "prunes it if it was the last to apply it.",
                    f"First merge the annotation {protection(old)} on every copy.",
                ).holding()


@check.cluster
def two_owners(change: Change) -> Iterator[Draft]:
    arrivals = (e.manifest for e in change.objects if e.action is Action.ADDED or e.moved)
    everything = (m for each in change.after.values() for m in each.manifests.values())
    manifests = {each.id: each for each in (everything if change.everything else arrivals)}
    for identity, manifest in manifests.items():
        copies = change.head.owners(identity)
        if len(copies) < 2 or len(copies := [e for e in copies if _contends(e)]) < 2:
            continue
        former = (change.predecessor(manifest) or manifest).id
        old = change.base.owners(former) if change.base else []
        known = set(map(_applier, old))
        if (
            len(known) > 1
            and len({each.document.text for each in copies}) == 1
            and not change.everything
        ):
            continue  # one more owner of what is shared already, and equal
        copies.sort(key=lambda each: _applier(each) not in known)
        slip, hint = _left_as_copied(change, copies[0], copies[-1])
        draft = TWO_OWNERS.at(
            slip or locate(copies[-1]),
            f"{named(manifest)} is applied by {listing(sorted(map(_applier, copies)))}. Each pass "
            "overwrites the other's labels and fields, and removing it from one can delete it.",
            hint
            or f"Keep it in one {'place' if any(e.release for e in copies) else 'Kustomization'}.",
            object=manifest,
            related={"where else it is applied": [locate(each) for each in copies[:-1]]},
        )
        # Each version of a Kustomization prunes what the other has applied.
        specs = [each.data.get("spec") for each in copies]
        draft = draft.holding(identity.group_kind == KUSTOMIZATION and specs[0] != specs[-1])
        yield draft.about(copies[-1].owner).new_if(len(copies) > len(known))


def _left_as_copied(
    change: Change, first: Manifest, second: Manifest
) -> tuple[Location | None, str]:
    """The line that a new Kustomization still shares with the one that it was copied from."""
    old, new = first.owner, second.owner
    if not change.base or new.key in change.base.kustomizations or old.key == new.key:
        return None, ""
    own = second.release or second
    variables = change.head.render(new).variables.by_name
    for use in own.uses:
        variable = variables.get(use.name)
        if (
            variable
            and variable.holder is new.manifest
            and use.expression.text in own.built.id.name
        ):
            return locate(variable), f"Give {code(use.name)} a value of its own."
    if (old.source, clean(text_at(old.spec, "path"))) == (
        new.source,
        clean(text_at(new.spec, "path")),
    ):
        return locate(new, "path"), f"This is the `path` of {code(old.label)}. Give it its own."
    return None, ""


def _applier(manifest: Manifest) -> str:
    maker = manifest.release or manifest.resource_set
    return spaced(maker) if maker else manifest.owner.label


def _contends(one: Manifest) -> bool:
    if one.release:
        yields = one.is_from_crds_folder or is_hook(one.data)
    else:
        written = (one.in_git or one).data
        yields = is_ignored(written) or has_switch(written, "ssa", "IfNotPresent")
    return not yields
