"""Finds the ConfigMaps and Secrets that substituteFrom names, as the cluster will have them."""

from dataclasses import replace

from ci_bot.core.objects import ObjectId, map_at
from ci_bot.core.report import Action
from ci_bot.engine.artifacts.preparation import sealed_patches
from ci_bot.engine.builds.documents import document
from ci_bot.engine.diff.pruning import prune_outcome
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.inventory.snapshot import in_snapshot
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.substitution.variables import Answer, Gone, NotInSnapshot
from ci_bot.flux.expressions import ExpressionError
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.relations import BUILT_IN, made_by
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import Scope, substitute

# Kinds that hold whole objects, in any shape.
_TEMPLATES = (RESOURCE_SET, ("isindir.github.com", "SopsSecret"))


class VariableSources:
    """While a cluster is walked, an answer may come from a Kustomization that is not found yet.

    So the walk is repeated with what `settle` learns at its end, until no answer changes.
    """

    def __init__(self, index: ObjectIndex, previous: "VariableSources | None") -> None:
        self._previous = previous
        self._index = index
        self._learned: dict[ObjectId, Answer] = {}
        self._given: dict[ObjectId, Answer] = {}
        self._walking = True

    def look_up(self, wanted: ObjectId) -> Answer:
        if not self._walking:
            return self._answer(wanted)
        if wanted not in self._given:
            known = self._learned
            self._given[wanted] = known[wanted] if wanted in known else self._first_guess(wanted)
        return self._given[wanted]

    def restart(self) -> None:
        self._given, self._walking = {}, True

    def settle(self) -> bool:
        """Whether the answers given during the walk were right."""
        self._walking = False
        self._learned = {wanted: self._answer(wanted) for wanted in self._given}
        return all(
            _essence(self._learned[w]) == _essence(given) for w, given in self._given.items()
        )

    def _answer(self, wanted: ObjectId) -> Answer:
        if found := self._in_git(wanted):
            return found
        live = self._previous.look_up(wanted) if self._previous else None
        if isinstance(live, Manifest) and live.snapshot_at:
            live = None
        if isinstance(live, Manifest) and prune_outcome(live, self._index) is not Action.REMOVED:
            return live
        hashed = self._with_hash(wanted)
        deleted = live if isinstance(live, Manifest) else None
        if (deleted or hashed) and not self.may_be_produced(wanted):
            return Gone(deleted, hashed)
        # What makes it may be changing, and then the snapshot is behind.
        answer = None if deleted or hashed else self._by_snapshot(wanted)
        return None if answer and self.may_be_produced(wanted, by_its_name=True) else answer

    def _first_guess(self, wanted: ObjectId) -> Answer:
        return self._in_git(wanted) or self._by_snapshot(wanted)

    def _by_snapshot(self, wanted: ObjectId) -> Manifest | NotInSnapshot | None:
        snapshot = self._index.cluster.snapshot
        if snapshot and snapshot.has(wanted) is False:
            return NotInSnapshot(snapshot.place_of(wanted))
        return in_snapshot(self._index, wanted)

    def _in_git(self, wanted: ObjectId) -> Manifest | None:
        index = self._index
        for each in index.candidates(wanted.kind, wanted.name):
            if not index.has_built(each, wanted.kind, wanted.name):
                continue
            if not index.is_rendering(each):
                if found := index.render(each).manifests.get(wanted):
                    return self._as_filled(found)
                continue
            # It takes variables from its own output, which the cluster has from an earlier pass.
            plan, documents = index.prepared(each).plan, index.built(each).build.documents
            for built in documents:
                if plan and built.id.on(each.destination) == wanted:
                    return _with_unknown_values(Manifest(each, plan, built, built))
        return index.followed.get(wanted)

    def _as_filled(self, found: Manifest) -> Manifest | None:
        """The operator fills what a ResourceSet makes from another object, if it is told to."""
        if found.id.kind == "Secret" and sealed_patches(found.owner, found.plan):
            return None  # one of them may add to it
        notes = map_at(found.data, "metadata", "annotations") if found.made else {}
        if copied := found.copied_from:
            namespace, _, name = copied.partition("/")
            original = self._index.applied(found.id._replace(namespace=namespace, name=name))
            return original if isinstance(original, Manifest) and not original.made else None
        return None if f"{RESOURCE_SET[0]}/convertKubeConfigFrom" in notes else found

    def _with_hash(self, wanted: ObjectId) -> Manifest | None:
        for each in self._index.candidates(wanted.kind, wanted.name):
            plan, documents = (
                self._index.prepared(each).plan,
                self._index.built(each).build.documents,
            )
            for built in documents:
                unhashed = built.id._replace(name=without_hash(built.id.name))
                if (
                    plan
                    and built.id.name != wanted.name
                    and unhashed.on(each.destination) == wanted
                ):
                    return Manifest(each, plan, built, built)
        return None

    def may_be_produced(self, wanted: ObjectId, *, by_its_name: bool = False) -> bool:
        """Whether a controller in the cluster could make this ConfigMap or Secret.

        `by_its_name` builds only the Kustomizations whose files spell that out.
        """
        index = self._index

        def of_kind(group: str, kind: str) -> list[Manifest]:
            plans = ((each, index.prepared(each).plan) for each in index.candidates(kind))
            naming = (each for each, plan in plans if plan and plan.mentions(kind, wanted.name))
            return index.applied_of_kind(group, kind, list(naming) if by_its_name else None)

        for row in (*BUILT_IN, *index.cluster.settings.references):
            if row.relation != "makes" or row.target_kind not in ("ConfigMap", "Secret"):
                continue
            for maker in of_kind(row.group, row.kind):
                made = made_by(row, maker.id, maker.data)
                if any((e.name, e.destination) == (wanted.name, wanted.destination) for e in made):
                    return True
        templates = (each for kind in _TEMPLATES for each in of_kind(*kind))
        return any(wanted.name in each.document.text for each in templates)


def _with_unknown_values(manifest: Manifest) -> Manifest:
    try:
        text = substitute(manifest.built.text, Scope({}, open=True)).text
    except ExpressionError:
        return manifest
    return (
        replace(manifest, document=document(text, True))
        if text != manifest.built.text
        else manifest
    )


def _essence(answer: Answer) -> object:
    return answer.document.text if isinstance(answer, Manifest) else type(answer)
