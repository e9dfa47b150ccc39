"""A new reference to an object that nothing makes.

Things are also made outside git, so absence alone is not enough: a near name must exist, or git
must plainly be where such things are defined, or the cluster's snapshot must lack it too.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

from ci_bot.core.matching import LIKE_A_TYPO, is_a_typo_of, typo_likeness
from ci_bot.core.objects import ObjectId, text_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change, Draft, check
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import KUSTOMIZATION, Manifest, Search, is_in_doubt, named
from ci_bot.rules.references.makers import is_made_by_kubernetes, makers_of, may_be_made_by
from ci_bot.rules.references.objects import BROKEN_REFERENCE, hash_hint
from ci_bot.rules.references.outside_git import may_be_brought, not_in_snapshot
from ci_bot.rules.references.table import Link, Table
from ci_bot.rules.references.targets import COPIED, is_root
from ci_bot.rules.references.unlisted import Unlisted, unlisted_in

# Being absent from git says little about these.
_OFTEN_MADE_OUTSIDE = (
    "Secret",
    "ConfigMap",
    "ServiceAccount",
    "PersistentVolumeClaim",
    "StorageClass",
    "IngressClass",
    "GatewayClass",
    "PriorityClass",
    "Role",
)
_NAME = ("metadata", "name")


@check.cluster
def absent_targets(change: Change) -> Iterator[Draft]:
    return _NewLinks(change).drafts()


class _NewLinks:
    """Here a `Link` also stands for a name that exists: an object's own, or its product's."""

    def __init__(self, change: Change) -> None:
        self.change, self.table = change, Table.of(change)
        self.head = Search(change.head, change.reached)
        self.base = Search(change.base, ()) if change.base else None
        self.snapshot = change.head.cluster.snapshot
        self.added = {each.id for each in change.with_action(Action.ADDED)}
        # What the change takes away is reported as that.
        before = [each.before for each in change.objects if each.before]
        self.earlier = {each.target for each in self._names_of(before)}

    def drafts(self) -> Iterator[Draft]:
        for each in self.change.objects:
            after = each.after
            if not after or self.change.was_hidden(after.owner.key) or is_in_doubt(after):
                continue
            links = {link.target: link for link in reversed(list(self.table.links(after)))}
            old = list(self.table.links(each.before)) if each.before else []
            for target, link in links.items():
                if any(target == one.target for one in old) or self._exists(target):
                    continue
                replaced = (self.change.head.named(e.target) for e in old if e.field == link.field)
                known = self._known(target, filter(None, replaced))
                # What the object names too was not meant by another of its references.
                known = [e for e in known if not any(map(e.target.is_named_by, links))]
                meant = self._meant(link, known)
                if self.snapshot and self.snapshot.has(target) is False:
                    if not may_be_brought(self.change, self.table, self.head, link):
                        yield not_in_snapshot(
                            self.snapshot, link, self._absent(link, meant, known) if meant else None
                        )
                    continue
                is_suspect = meant or self._is_defined_in_git(target)
                if is_suspect and not self._may_exist(link, is_near=bool(meant)):
                    yield self._absent(link, meant, known)
                elif (unlisted := self._left_out(link)) and not self._may_exist(link, is_near=True):
                    yield _not_applied(link, unlisted)

    @cached_property
    def _unlisted(self) -> list[Unlisted]:
        return list(unlisted_in(self.change, self.table))

    def _left_out(self, link: Link) -> Unlisted | None:
        """The exact name first."""
        wanted = link.target
        alike = (
            each
            for each in self._unlisted
            if each.target.kind == wanted.kind and each.target.namespace in ("", wanted.namespace)
            if each.target.name == wanted.name or _has_more_words(each.target.name, wanted.name)
        )
        return min(alike, key=lambda each: len(each.target.name), default=None)

    def _names_of(self, manifests: Iterable[Manifest]) -> Iterator[Link]:
        for each in manifests:
            yield Link(each, _NAME, each.id)
            yield from self.table.products(each)

    def _exists(self, target: ObjectId) -> bool:
        """As far as that is cheap to see."""
        head, base = self.head, self.change.base
        return bool(
            is_made_by_kubernetes(target)
            or is_root(head.view, target)
            or target in self.earlier
            or (self.snapshot and self.snapshot.has(target))
            or head.find(target, thorough=False)
            or makers_of(self.table, head, target)
            or (base and base.named(target))
        )

    def _known(self, target: ObjectId, replaced: Iterable[Manifest]) -> list[Link]:
        """The names that could be meant."""
        head, bare = self.head, target.kind.removeprefix("Cluster")
        kinds = [bare, f"Cluster{bare}", *self.table.kinds_that("makes", target.kind)]
        is_common = target.kind in (*_OFTEN_MADE_OUTSIDE, "Service")
        manifests = (
            *replaced,
            *head.at_hand(kinds),
            *head.in_git(kinds, target.namespace if is_common else ""),
            *head.made_by(head.namesakes(target), kinds),
        )
        # A name that a Secret's value went into must not become a hint.
        plain = (each for each in dict.fromkeys(manifests) if each.label == str(each.id))
        return [
            each
            for each in self._names_of(plain)
            if each.target.kind in kinds[:2] and each.target.destination == target.destination
        ]

    def _meant(self, link: Link, known: list[Link]) -> Link | None:
        target = link.target
        scores = {each: self._nearness(target, each) for each in known}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or not scores[best]:
            return self._key_of_the_others(link)
        return None if any(word in best.manifest.document.text for word in COPIED) else best

    def _nearness(self, target: ObjectId, known: Link) -> float:
        other, name = known.target, without_hash(known.target.name)
        if name == target.name:
            # Secrets and ConfigMaps of one name are usual in many namespaces.
            is_beside = other.namespace == target.namespace or known.manifest in self.change.reached
            return 1 if is_beside or target.kind not in _OFTEN_MADE_OUTSIDE else 0
        if (other.kind, other.namespace) != (target.kind, target.namespace):
            return 0
        if (score := typo_likeness(name, target.name)) >= LIKE_A_TYPO:
            return score
        mine, theirs = target.name.split("-"), name.split("-")
        if not set(mine) < set(theirs):
            return 0
        if target.kind in ("Secret", "ConfigMap"):
            # One app has many with related names, so it must be new, and of use to nothing else.
            is_new = known.manifest.id in self.added
            if not (is_new and _has_more_words(name, target.name)) or self._is_used(other):
                return 0
        elif target.kind in _OFTEN_MADE_OUTSIDE and target.kind != "PersistentVolumeClaim":
            return 0
        return LIKE_A_TYPO * len(mine) / len(theirs)

    def _is_used(self, made: ObjectId) -> bool:
        links = (link for each in self.change.reached for link in self.table.links(each))
        return any(each.names(made) for each in links)

    def _key_of_the_others(self, link: Link) -> Link | None:
        """A decryption key is rarely in git, but other Kustomizations show its name."""
        if link.manifest.id.group_kind != KUSTOMIZATION or not self.change.base:
            return None
        others = (each.manifest for each in self.change.base.kustomizations.values())
        for each in (one for other in filter(None, others) for one in self.table.links(other)):
            is_alike = each.field == link.field and each.target.home == link.target.home
            if is_alike and is_a_typo_of(each.target.name, link.target.name):
                return each
        return None

    def _is_defined_in_git(self, target: ObjectId) -> bool:
        head = self.head
        # A spoke has a root of its own, which the hub does not show.
        if target.kind in _OFTEN_MADE_OUTSIDE or target.destination:
            return False
        if target.kind == "Service":
            peers = head.within(target, [target.kind])
        else:
            peers = iter(self._peers(target))
        return any(peers) and head.view.sees_all(target.kind, target.name)

    def _peers(self, target: ObjectId) -> list[Manifest]:
        head, kinds = self.head, [target.kind]
        every = (*head.in_git(kinds), *head.made_by(head.namesakes(target), kinds))
        return [each for each in every if target.group in ("*", each.id.group)]

    def _may_exist(self, link: Link, *, is_near: bool) -> bool:
        head, table, target = self.head, self.table, link.target
        holders = map(head.view.render, head.view.candidates(target.kind, target.name))
        # A source or remote base that fails could hold anything. A near name outweighs that.
        for each in (each for each in holders if not each.ok):
            if not is_near or (each.plan and each.plan.may_hold(target.kind, target.name)):
                return True
        # Others that already rely on it suggest that it is made outside git.
        kinds = table.kinds_that("names", target.kind)
        users = self.base.in_git(kinds, target.name) if self.base else ()
        if any(other.target == target for user in users for other in table.links(user)):
            return True
        releases = head.releases_for(target)
        # Against a near name, a chart that cannot be seen counts only if it is new or a namesake.
        likely = [*head.namesakes(target), *(each for each in releases if each.id in self.added)]
        if head.find(target) or not head.shows_all_of(likely if is_near else releases):
            return True
        around = head.view.around(target.namespace or target.name)
        makers = (*self.change.reached, *around, *head.made_by(releases))
        # Of the object itself, only a request for a certificate counts.
        own = link.manifest.id if target.kind != "Secret" else None
        return may_be_made_by(table, target, (each for each in makers if each.id != own))

    def _absent(self, link: Link, meant: Link | None, known: list[Link]) -> Draft:
        manifest, target = link.manifest, link.target
        at, fix = locate(manifest, *link.field), None
        if meant is None:
            beside = sorted({e.target.name for e in known if e.target.home == target.home})
            hint = "Add it, or correct the name."
            hint += f" Git has {listing(beside)}." if beside else ""
        elif meant.target.kind != target.kind:
            hint = f"There is {_shown(meant)}: give the reference that `kind`."
        elif meant.target.namespace != target.namespace:
            hint = f"There is {_shown(meant)}, in another namespace."
        elif without_hash(meant.target.name) == target.name:
            hint = hash_hint(meant.manifest)
        else:
            hint = f"Did you mean {_shown(meant)}?"
            # A name that only shares words is too much of a guess for an edit.
            if is_a_typo_of(right := without_hash(meant.target.name), target.name):
                written = text_at(manifest.data, *link.field)
                fix = set_value(self.change.head.tree, at, written, right)
        wanted = code(f"{target.kind} {target.qualified_name}")
        return BROKEN_REFERENCE.at(
            at,
            f"{named(manifest)} names {wanted}, which nothing in git creates.",
            hint,
            object=manifest,
            key=f"{manifest.label} {wanted}",
            related={"the similar name": locate(meant.manifest, *meant.field) if meant else None},
            fix=fix,
        )


def _has_more_words(name: str, written: str) -> bool:
    """Such as `worker-config-prod` for `worker-prod`."""
    mine, theirs = written.split("-"), name.split("-")
    return set(mine) < set(theirs) and (mine[0], mine[-1]) == (theirs[0], theirs[-1])


def _not_applied(link: Link, unlisted: Unlisted) -> Draft:
    manifest, target, path = link.manifest, link.target, code(unlisted.path)
    wanted = code(f"{target.kind} {target.qualified_name}")
    hint = f"{path} defines it, but this cluster does not apply that file. List it."
    if unlisted.target.name != target.name:
        hint = f"Did you mean {code(unlisted.target.name)}? Then also list {path}, which has it."
    return BROKEN_REFERENCE.at(
        manifest.at(*link.field),
        f"{named(manifest)} names {wanted}, which nothing that the cluster applies creates.",
        hint,
        key=f"{manifest.label} {wanted}",
    )


def _shown(known: Link) -> str:
    if known.target == known.manifest.id:
        return named(known.manifest)
    name = code(f"{known.target.kind} {known.target.qualified_name}")
    return f"{name}, of {named(known.manifest)}"
