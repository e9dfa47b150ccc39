"""A new reference to an object that nothing makes.

Things are also made by hand, so absence alone is not enough. There must be a sign that git is where
this one was to come from, or the cluster's snapshot must lack it too.
"""

from collections.abc import Iterator
from functools import cache, partial

from ci_bot.core.matching import is_a_typo_of, nearest
from ci_bot.core.objects import ANY, PODS, ObjectId
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.relations import made_by
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change, Draft, Link, Unknown, check, locate, named
from ci_bot.rules.references.near import advice, is_short_for, meant_by, names_of
from ci_bot.rules.references.objects import BROKEN_REFERENCE, is_of_the_values
from ci_bot.rules.references.targets import concerned, held_before, is_relied_on

# That git has others of the kind says little about these.
_OFTEN_MADE_BY_HAND = ("Secret", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim", "Role")


@check.cluster
def absent_targets(change: Change) -> Iterator[Draft]:
    told, names = set(), cache(partial(_names_like, change))
    for relation in ("names", "calls", "values"):
        for link, is_new in concerned(change, relation, ()).items():
            user, target = link.manifest, link.target
            if not is_new or (user, target) in told or change.was_hidden(user.owner.key):
                continue
            told.add((user, target))
            # What the change takes away is reported as that.
            sides = filter(None, (change.head, change.base))
            is_judged = not user.is_in_doubt and is_of_the_values(link)
            if is_judged and not any(each.has(target) for each in sides):
                yield from _if_suspect(change, link, names(target._replace(name="")))


def _if_suspect(change: Change, link: Link, names: list[Link]) -> Iterator[Draft]:
    head, target, snapshot = change.head, link.target, change.head.cluster.snapshot
    # What the object names too was not meant by another of its references.
    others = [] if link.relation == "calls" else head.relations.links(link.manifest, link.relation)
    taken = {each.target.name for each in others}
    known = [
        e for e in names if e.target.name not in taken or not any(o.names(e.target) for o in others)
    ]
    meant = meant_by(target, known) or _new_and_idle(change, target, known) or _usual(change, link)
    if meant and link.relation == "values" and without_hash(meant.target.name) != meant.target.name:
        return  # a generator's hash is another rule's error
    unlisted = _unlisted(change, target)
    is_lacked = snapshot is not None and snapshot.has(target) is False
    held = held_before(change, link)
    # Operators often take over a Service or a Secret, but hardly a release's values.
    is_a_slip = bool(meant or unlisted or is_lacked or (held and link.relation == "values"))
    if not (is_a_slip or held or _comes_from_git(change, link, known)):
        return
    if not is_lacked and is_relied_on(change, link):
        return
    answer = head.find(target)
    if isinstance(answer, Unknown) and _may_bring(change, link, answer, is_a_slip, is_lacked):
        return
    wanted = named(target)
    at, fix, lacks = locate(link.manifest, *link.field), None, "nothing in git creates"
    if meant:
        hint, right = advice(target, meant), without_hash(meant.target.name)
        # A name that only shares words is too much of a guess for an edit.
        if is_a_typo_of(right, target.name):
            fix = set_value(head.tree, at, target.name, right)
    elif unlisted:
        hint, lacks = unlisted, "nothing that the cluster applies creates"
    else:
        beside = sorted({each.target.name for each in known if each.target.home == target.home})
        hint = "Add it, or correct the name." + (f" Git has {listing(beside)}." if beside else "")
    if snapshot and is_lacked:
        lacks = "neither git nor the cluster has"
        live = (each.name for each in snapshot.ids(target.kind) if each.home == target.home)
        if not meant and (close := nearest(target.name, live)):
            hint = f"Did you mean {code(close)}?"
    draft = BROKEN_REFERENCE.at(
        at,
        f"{named(link.manifest)} names {wanted}, which {lacks}.",
        hint,
        object=link.manifest,
        key=f"{link.manifest.label} {wanted}",
        related={
            "the similar name": meant.manifest.at(*meant.field) if meant else None,
            "the snapshot": snapshot.place_of(target) if snapshot and is_lacked else None,
        },
        fix=fix,
    )
    yield draft.holding(held or link.relation != "calls")


def _names_like(change: Change, target: ObjectId) -> list[Link]:
    """The names that could be meant, for a kind and a namespace."""
    head = change.head
    bare = target.kind.removeprefix("Cluster")
    kinds = [bare, f"Cluster{bare}"]
    is_common = target.kind in (*_OFTEN_MADE_BY_HAND, "Service")
    makers = head.relations.kinds_that("makes", target.kind)
    manifests = head.of_kinds([*kinds, *makers], target.home if is_common else None)
    written = (each.after for each in change.objects if each.after and each.id.kind in kinds)
    return [
        each
        for each in names_of(head, dict.fromkeys([*manifests, *written]))
        if each.target.kind in kinds and not each.manifest.snapshot_at
    ]


def _new_and_idle(change: Change, target: ObjectId, known: list[Link]) -> Link | None:
    """What the change adds under a longer name or in another namespace, and nothing uses."""
    for each in known:
        other, fate = each.target, change.by_id.get(each.manifest.id)
        name = without_hash(other.name)
        is_alike = name == target.name or (other.home == target.home and _is_fuller(name, target))
        if (
            is_alike
            and fate
            and fate.action is Action.ADDED
            and not change.head.referring_to(other)
        ):
            return each
    return None


def _is_fuller(name: str, target: ObjectId) -> bool:
    """Such as `worker-config-prod` for `worker-prod`."""
    mine, theirs = target.name.split("-"), name.split("-")
    return is_short_for(target.name, name) and (mine[0], mine[-1]) == (theirs[0], theirs[-1])


def _usual(change: Change, link: Link) -> Link | None:
    """A decryption key or a Secret of variables is rarely in git, but others show its name."""
    if link.manifest.id.group_kind != KUSTOMIZATION or not change.base:
        return None
    for other in change.base.kustomizations.values():
        for each in change.base.relations.links(other.manifest, link.relation):
            is_alike = each.target._replace(name=link.target.name) == link.target
            if is_alike and is_a_typo_of(each.target.name, link.target.name):
                return each
    return None


def _unlisted(change: Change, target: ObjectId) -> str:
    """Advice, if the change writes it in a new file that the cluster does not apply."""
    head = change.head
    added = head.tree.files.keys() - change.base.tree.files if change.base else set()
    read = (each.plan.files_read for each in change.after.values() if each.plan)
    for path in sorted(
        each for each in added.difference(*read) if each.endswith((".yaml", ".yml"))
    ):
        for data in load_maps(head.tree.read(path)):
            own = ObjectId.of(data)
            made = (e for row in head.relations.rows("makes", own) for e in made_by(row, own, data))
            # A kustomization or a variable may give the namespace.
            for each in (own, *made):
                is_there = each.namespace in ("", target.namespace) or "${" in each.namespace
                if each.kind != target.kind or not is_there:
                    continue
                if each.name == target.name:
                    return f"{code(path)} defines it, but is not applied here. List that file."
                if _is_fuller(each.name, target):
                    return f"Did you mean {code(each.name)}? Then also list its file, {code(path)}."
    return ""


def _comes_from_git(change: Change, link: Link, known: list[Link]) -> bool:
    """Whether git is plainly where this cluster has such objects from."""
    head, target = change.head, link.target
    if target.destination:  # a spoke has a root of its own, which the hub does not show
        return False
    if target.kind == "ServiceAccount" and link.manifest.id.group_kind in PODS:
        others = head.of_kinds({kind for _, kind in PODS}, target.home)
        links = (link for each in others for link in head.relations.links(each))
        accounts = {each.target for each in links if each.target.kind == target.kind} - {target}
        return bool(accounts) and all(map(head.get, accounts))
    if target.kind in _OFTEN_MADE_BY_HAND or target.kind.endswith("Class"):
        return False
    peers = (each.target for each in known if each.target.kind == target.kind)
    near = (each for each in peers if target.kind != "Service" or each.home == target.home)
    return any(ANY in (target.group, each.group) or each.group == target.group for each in near)


def _may_bring(
    change: Change, link: Link, unknown: Unknown, is_a_slip: bool, is_lacked: bool
) -> bool:
    """Against a likely slip, only what is new counts, or what makes things of such names."""
    if not is_a_slip:
        return True
    target, releases = link.target, [each.manifest for each in unknown.releases]
    if link.relation == "values":  # a release cannot make what it needs in order to run
        releases = [each for each in releases if each.id != link.manifest.id]
    altered = (each.after for each in change.releases if each.alters_inputs)
    touched = {each.manifest for each in altered if each} & {*releases}
    if touched or (unknown.operator and (not is_lacked or unknown.operator.id in change.by_id)):
        return True
    if is_lacked:  # what runs already would have made it by now
        return any(each.key in change.after for each in unknown.kustomizations)
    plans = (change.head.prepared(each).plan for each in unknown.kustomizations)
    return any(each.id.name in target.name for each in releases) or any(
        each and each.may_hold(target.kind, target.name) for each in plans
    )
