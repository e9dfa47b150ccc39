"""Small facts about each build and release, kept by content, so that a warm question is a look-up.

A summary only says which builds and releases to open. Every answer is then read from the objects.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from ci_bot.core.objects import Json, ObjectId, list_at
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.programs import HELM, KUSTOMIZE
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.inventory.relations import Relations
from ci_bot.engine.objects.manifest import Kustomization, Manifest
from ci_bot.engine.substitution.sources import VariableSources
from ci_bot.engine.substitution.variables import sources_of
from ci_bot.flux.kinds import RESOURCE_SET

# Of a build's or a chart's objects: their own ids, those they refer to, and those they have made.
OWN, NAMED, MADE = "own", "named", "made"
# The API groups that their webhooks are called for.
CALLED_FOR = "called for"
# For each summary in use, how many older ones are kept, for other branches.
_SPARE = 2


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


class SummaryFile:
    """Those of one cluster, for both sides. A key is the digest of all that its facts rest on."""

    def __init__(self, name: str, is_kept: bool) -> None:
        self._cache, self._name = Cache("summaries-2") if is_kept else None, name
        self._stored: dict[str, Json] = json.loads((self._cache and self._cache.get(name)) or "{}")
        self._used: dict[str, Json] = {}
        self._has_news = False

    def facts(self, key: str) -> Json:
        if key not in self._used:
            self._used[key] = self._stored.pop(key, {})
        return self._used[key]

    def keep(self, key: str, name: str, fact: object) -> None:
        self.facts(key)[name] = fact
        self._has_news = True

    def save(self) -> None:
        if self._cache and self._has_news:
            spare = list(self._stored.items())[-_SPARE * len(self._used) :]
            self._cache.put(self._name, json.dumps(dict(spare) | self._used).encode())


def by_kind(relations: Relations, manifests: Iterable[Manifest], which: str) -> Json:
    """Ids as a summary holds them."""
    found: dict[str, dict[ObjectId, None]] = {}
    for each in manifests:
        if which == OWN:
            ids = [each.id]
        elif which == CALLED_FOR:
            rules = (e for hook in list_at(each.data, "webhooks") for e in list_at(hook, "rules"))
            groups = (str(group) for rule in rules for group in list_at(rule, "apiGroups"))
            names = (group.replace("*", "any") or "core" for group in groups)
            ids = [ObjectId("", each.id.kind, "", name, each.id.destination) for name in names]
        else:
            links = relations.products(each) if which == MADE else relations.all_links(each)
            ids = [link.target for link in links]
        for one in ids:
            found.setdefault(one.kind, {})[one] = None
    return {kind: list(ids) for kind, ids in found.items()}


def ids_in(summary: Json, kind: str) -> list[ObjectId]:
    kinds = summary.values() if kind == "*" else [summary.get(kind, ())]
    return [ObjectId(*each) for ids in kinds for each in ids]


class BuildSummaries:
    """Of the Kustomizations on one side."""

    def __init__(
        self, index: ObjectIndex, variables: VariableSources, relations: Relations
    ) -> None:
        self._index, self._variables, self._relations = index, variables, relations
        self._keys: dict[str, str] = {}
        self._sources: dict[ObjectId, str] = {}
        cluster = index.cluster
        name = f"{cluster.name} {cluster.root.path}"
        self.file = cluster.context.closing(
            ("summaries", name),
            lambda: SummaryFile(name, cluster.context.shortcuts),
            SummaryFile.save,
        )
        # Whose files the answers so far rest on.
        self.consulted: set[str] = set()

    @cached_property
    def common(self) -> str:
        """What bears on every build and chart of this side."""
        cluster = self._index.cluster
        snapshot = cluster.snapshot and cluster.snapshot.blobs
        tools = KUSTOMIZE.identity(), HELM.identity(), self._relations.rows_text
        return digest(tools, cluster.settings, cluster.flux, snapshot)

    def ids(self, owners: list[Kustomization], which: str, kind: str) -> list[list[ObjectId]]:
        def summarise(manifests: Iterable[Manifest]) -> Json:
            return by_kind(self._relations, manifests, which)

        return [ids_in(each, kind) for each in self.facts(owners, which, summarise)]

    def facts(
        self, owners: list[Kustomization], name: str, summarise: Callable[[list[Manifest]], Any]
    ) -> list[Any]:
        """One fact of each, from its objects if need be."""
        index, keys = self._index, list(map(self._key, owners))
        known = [self.file.facts(key) for key in keys]
        index.prefetch(
            owner for owner, facts in zip(owners, known, strict=True) if name not in facts
        )
        self.consulted.update(each.key for each in owners)
        found = []
        for owner, key, facts in zip(owners, keys, known, strict=True):
            if name in facts:
                found.append(facts[name])
                continue
            rendering = index.render(owner)
            manifests = list(rendering.manifests.values()) if rendering.is_shown else []
            found.append(summarise(manifests))
            if (
                rendering.ok
                and not rendering.last_built
                and not any(map(_rests_on_more, manifests))
            ):
                self.file.keep(key, name, found[-1])
        return found

    def _key(self, owner: Kustomization) -> str:
        if owner.key not in self._keys:
            plan, faults = self._index.prepared(owner)
            sources = list(map(self._source, sources_of(owner)))
            built = plan.digest if plan and not faults else None
            self._keys[owner.key] = digest(self.common, built, owner.key, owner.spec_text, sources)
        return self._keys[owner.key]

    def _source(self, wanted: ObjectId) -> str:
        if wanted not in self._sources:
            found = self._variables.look_up(wanted)
            text = found.document.text if isinstance(found, Manifest) else type(found).__name__
            self._sources[wanted] = digest(text)
        return self._sources[wanted]


def _rests_on_more(manifest: Manifest) -> bool:
    """On the inputs of a ResourceSet, or on the base's object."""
    return manifest.id.group_kind == RESOURCE_SET or manifest.in_git is not None
