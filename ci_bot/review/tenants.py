"""What a tenant's review may say. The tenant's repository can be public, and the fleet private.

A finding about another team's object keeps only its rule. In any other, each name or value is
withheld that only the fleet has. No rule has to know of this.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from ci_bot.core.findings import Finding
from ci_bot.core.objects import walk
from ci_bot.core.report import Digest, ObjectDiff
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest

WITHHELD = "<withheld>"
_WORD = re.compile(r"\w(?:[\w.-]*\w)?")
_CODE = re.compile(r"`[^`]*`")
# Below these, the keys are the author's own words too.
_FREE_KEYS = {"data", "stringData", "binaryData", "labels", "annotations", "substitute", "values"}
_COMMON = {"true", "false", "enabled", "disabled", "default", "flux-system", "keep", "Orphan"}


class Withholder:
    def __init__(self, fleet: FleetChange) -> None:
        self._fleet = fleet
        self._sides = [side for e in fleet.clusters for side in (e.base, e.head) if side]

    def finding(self, finding: Finding) -> Finding:
        if finding.object and finding.object not in self._labels and self._is_foreign(finding):
            from ci_bot.rules.api import all_rules

            rule = all_rules().get(finding.rule)
            what = f" {rule.summary}." if rule else ""
            return replace(
                finding,
                message=f"An object of the fleet, which is not shown here, is affected.{what}",
                hint="Ask those who run the fleet to review it.",
                object=None,
                kustomizations=(),
                detail="",
                contrast="",
                fix=None,
                variants=(),
            )
        return replace(
            finding,
            message=self.text(finding.message),
            hint=self.text(finding.hint),
            detail=self.text(finding.detail),
            contrast=self.text(finding.contrast),
            object=finding.object if finding.object in self._labels else None,
            kustomizations=tuple(e for e in finding.kustomizations if self.is_public(e)),
            destinations=tuple(filter(self.is_public, finding.destinations)),
            fix=finding.fix if finding.fix and self.is_public(finding.fix.text) else None,
            variants=tuple(map(self.finding, finding.variants)),
        )

    def change(self, change: ObjectDiff) -> ObjectDiff:
        if change.object in self._labels:
            shown = self.is_public(change.kustomization)
            return change if shown else replace(change, kustomization="")
        kind, note = change.object.partition("/")[0], "It is the fleet's, and is not shown here."
        hidden = ObjectDiff(change.action, f"{kind}/{WITHHELD}", change.clusters, "", note=note)
        return replace(hidden, is_deferred=change.is_deferred, is_noise=change.is_noise)

    def digest(self, digest: Digest) -> Digest:
        own = (each for each in digest.points if self._labels.issuperset(each.objects))
        return replace(digest, points=tuple(own))

    def text(self, message: str) -> str:
        """Only code in a message comes from a repository."""
        return _CODE.sub(lambda span: self._without_private(span[0]), message)

    def is_public(self, text: str) -> bool:
        return self._without_private(text) == text

    def _without_private(self, text: str) -> str:
        words, sentences = self._private
        for each in sentences:
            if each in text or (len(text) > len(WITHHELD) * 2 and text.strip("`…") in each):
                return f"`{WITHHELD}`"
        return _WORD.sub(lambda word: WITHHELD if word[0] in words else word[0], text)

    def _is_foreign(self, finding: Finding) -> bool:
        return any(each.label == finding.object for each in self._objects[1])

    @cached_property
    def _objects(self) -> tuple[list[Manifest], list[Manifest]]:
        """The tenant's, and the fleet's."""
        own: list[Manifest] = []
        foreign: list[Manifest] = []
        for side in self._sides:
            for each in side.at_hand():
                (own if _is_the_tenants(side, each) else foreign).append(each)
        return own, foreign

    @cached_property
    def _labels(self) -> set[str]:
        return {each.label for each in self._objects[0]}

    @cached_property
    def _private(self) -> tuple[set[str], set[str]]:
        """Words, and texts of several words, that only the fleet has."""
        trees = self._fleet.comparison
        texts = [each.document.text for each in self._objects[0]]
        texts += (t.text(path) for t in (trees.base, trees.head) for path in t.ending_in("ml"))
        texts += (*trees.head.files, *self._fleet.names)
        for side in self._sides:
            shown = filter(side.sources.tenancy.may_show, side.kustomizations.values())
            texts += (f"{each.label} {each.source} {each.spec.get('path')}" for each in shown)
        texts += (each.release.label for each in self._objects[0] if each.release)
        public = _COMMON.union(*map(_WORD.findall, texts))
        words: set[str] = set()
        sentences: set[str] = set()
        for text in _texts_in(self._fleets_data()):
            found = _WORD.findall(text)
            is_prose = len(text.split()) > 1
            words.update(each for each in found if not (is_prose and each.isalpha()))
            if is_prose and not public.issuperset(found):
                sentences.add(" ".join(text.split()))
        return words - public, sentences

    def _fleets_data(self) -> Iterator[object]:
        yield from (each.data for each in self._objects[1])
        for side in self._sides:
            yield from (each.data for each in side.kustomizations.values())
            for each in side.cluster.snapshot.opened() if side.cluster.snapshot else ():
                yield [each, list(each)]  # its keys are names


def _is_the_tenants(side: Inventory, manifest: Manifest) -> bool:
    tenancy, request = side.sources.tenancy, manifest.inputs.request if manifest.inputs else None
    is_of_its_chart = request is not None and request.source in tenancy.of_the_tenant
    return is_of_its_chart or (not manifest.snapshot_at and tenancy.may_show(manifest.owner))


def _texts_in(objects: Iterable[object]) -> Iterator[str]:
    for path, value in (each for data in objects for each in walk(data)):
        if path[-1] in ("kind", "apiVersion", "description", "type"):
            continue
        if isinstance(value, str | int) and not isinstance(value, bool):
            yield str(value)
        if not _FREE_KEYS.isdisjoint(path[:-1]):
            yield str(path[-1])
