"""What the charts of one side make. A chart is run only if it could make what is asked for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from ci_bot.core.errors import OverLimit
from ci_bot.core.objects import ANY, CRD, Json, ObjectId, map_at
from ci_bot.engine.charts.releases import FEW, ChartCrd, Releases
from ci_bot.engine.inventory.chart_words import could_make, could_make_unseen
from ci_bot.engine.inventory.relations import Relations
from ci_bot.engine.inventory.release_list import Listed, ReleaseList
from ci_bot.engine.inventory.summaries import OWN, BuildSummaries, by_kind, digest, ids_in
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release
from ci_bot.kube.schemas.catalog import defined_kind, served_versions


class Charts:
    def __init__(self, releases: Releases, summaries: BuildSummaries, relations: Relations) -> None:
        self._releases, self._relations, self._file = releases, relations, summaries.file
        self._cluster = releases.index.cluster
        self.list = ReleaseList(releases.index, summaries)
        self._opened: dict[ObjectId, Release | None] = {}
        self._by_kind: dict[tuple[str, str], list[Listed]] = {}
        # The releases whose chart cannot be had now, and for which an earlier one stood in.
        self.stood_in: list[Release] = []

    def holding(self, pattern: ObjectId) -> Iterator[Manifest]:
        """Those of the same namespace or a like name first, since one may be all that is wanted."""
        for release in self.having(OWN, pattern, [pattern]):
            yield from (each for each in release.manifests.values() if each.id.fits(pattern))

    def having(self, which: str, pattern: ObjectId, shapes: list[ObjectId]) -> Iterator[Release]:
        """The releases whose summary has such an id. That takes an object of one of the shapes."""
        if not self.can_see:
            return
        possible = self._perhaps_with(which, pattern.kind)
        there = [e for e in possible if pattern.destination in (ANY, e.home.destination)]
        likely = [each for each in there if _is_likely(each, pattern)]
        for batch in (likely, [each for each in there if not _is_likely(each, pattern)]):
            unknown = [each for each in batch if self._summary(each, which) is None]
            self._open_all(self._able(unknown, shapes))
            for each in batch:
                if self._has(each, which, pattern) and (release := self._open(each)):
                    yield release

    def summarise(self, which: str) -> None:
        for each in self.list.releases if self.can_see else ():
            if self._summary(each, which) is None and self._open(each):
                self._has(each, which, each.id)

    def unseen(self, pattern: ObjectId) -> list[Release]:
        """Those that could make such an object out of sight: without their chart, or all values."""
        there = [e for e in self.list.releases if pattern.destination in (ANY, e.home.destination)]
        open_ones = [each for each in there if not self._file.facts(each.key).get("is whole")]
        able = self._able(open_ones, [pattern]) if self.can_see else open_ones
        found = []
        for listed in able:
            inputs = self._inputs(listed)
            if not inputs.loaded:
                found += [inputs] if could_make_unseen(inputs, pattern) else []
            elif not (release := self._open(listed)) or _lacks_values(release):
                # No run can show what other values would make, so this is no shortcut.
                found += [inputs] if not inputs.ok or could_make(inputs, pattern) else []
        return found

    def values_outside_git(self) -> list[ObjectId]:
        """What a `valuesFrom` names, and only a chart, if anything in git, can make."""
        listed = self.list.releases if self.can_see else []
        followed = (each for each in self._releases.index.followed if not each.group)
        return [*followed, *(wanted for each in listed for wanted in each.lacks)]

    def crds(self, groups: set[str], destination: str) -> list[ChartCrd]:
        """As charts give them that are told only what git shows, so none waits for another."""
        if not self.can_see:
            return []
        there = [each for each in self.list.releases if each.home.destination == destination]
        unknown = [each for each in there if "crds" not in self._file.facts(each.key)]
        able = self._able(unknown, _crds_of(groups))
        manifests = list(map(self.list.manifest, able))
        for listed, outcome in zip(able, self._releases.first_runs(manifests), strict=True):
            made = (each for each in outcome.objects if each.real.id.group_kind == CRD)
            crds = [[_outline(each.real.data), each.from_crds_folder] for each in made]
            if not outcome.faults and self._releases.chart_is_loaded(self.list.manifest(listed)):
                self._file.keep(listed.key, "crds", crds)
        return [
            ChartCrd(each.id, *crd)
            for each in there
            for crd in self._file.facts(each.key).get("crds", ())
            if defined_kind(crd[0])[0] in groups
        ]

    def knows_crds(self, groups: set[str]) -> bool:
        """Whether `crds` would look into no more than the few charts that a change brings."""
        questions = list(map(_question, _crds_of(groups)))
        known = (self._file.facts(each.key) for each in self.list.releases)
        settled = ("crds" in e or all(e.get(q) is False for q in questions) for e in known)
        return sum(not each for each in settled) <= FEW

    def unfetched(self, destination: str) -> list[Manifest]:
        there = (each for each in self.list.releases if each.home.destination == destination)
        doubtful = [self.list.manifest(e) for e in there if not self._file.facts(e.key)]
        self._releases.start_charts(doubtful)
        return [each for each in doubtful if self._releases.chart_is_unseen(each)]

    @cached_property
    def can_see(self) -> bool:
        """Offline with an empty cache, only a chart in git can be had."""
        has_own = self._cluster.tree.ending_in("Chart.yaml", ".tgz") or self._cluster.host
        context = self._cluster.context
        return bool(has_own) or not (context.shortcuts and context.downloader.has_nothing)

    @cached_property
    def _apis(self) -> str:
        """Stands for the CRDs that the cluster has, on which some charts' output depends."""
        index = self._releases.index
        plans = (index.prepared(each).plan for each in index.candidates(CRD[1]))
        charts = [(each.id, each.inputs) for each in self._able(self.list.releases, _crds_of({""}))]
        return digest([each.digest for each in plans if each], charts)

    def _perhaps_with(self, which: str, kind: str) -> list[Listed]:
        """Once for each kind, since it is asked of every namespace in turn."""
        if (which, kind) not in self._by_kind:
            summaries = ((each, self._summary(each, which)) for each in self.list.releases)
            found = [each for each, ids in summaries if ids is None or kind in (ANY, *ids)]
            self._by_kind[which, kind] = found
        return self._by_kind[which, kind]

    def _summary(self, release: Listed, which: str) -> Json | None:
        facts = self._file.facts(release.key)
        is_current = "apis" not in facts or facts["apis"] == self._apis
        return facts.get(which) if is_current else None

    def _has(self, listed: Listed, which: str, pattern: ObjectId) -> bool:
        summary = self._summary(listed, which)
        if summary is None and (release := self._opened.get(listed.id)):
            summary = by_kind(self._relations, release.manifests.values(), which)
            if release not in self.stood_in:
                self._keep(listed, release, which, summary)
        return any(each.fits(pattern) for each in ids_in(summary or {}, pattern.kind))

    def _keep(self, listed: Listed, release: Release, which: str, summary: Json) -> None:
        facts = self._file.facts(listed.key)
        if release.asks_for_apis and facts.get("apis") != self._apis:
            for name in [name for name, each in facts.items() if isinstance(each, dict)]:
                del facts[name]
            facts["apis"] = self._apis
        self._file.keep(listed.key, which, summary)
        self._file.keep(listed.key, "is whole", not _lacks_values(release))

    def _able(self, releases: list[Listed], shapes: list[ObjectId]) -> list[Listed]:
        """Those that could make an object of one of these shapes, or whose chart is not seen."""
        questions = {_question(each): each for each in shapes}

        def answers(release: Listed) -> list[bool | None]:
            facts = self._file.facts(release.key)
            return [facts.get(each) for each in questions]

        unasked = [each for each in releases if None in answers(each)]
        self._releases.start_charts(map(self.list.manifest, unasked))
        for listed in unasked if self._cluster.context.shortcuts else ():
            if (inputs := self._inputs(listed)).loaded and inputs.ok:
                for question, shape in questions.items():
                    self._file.keep(listed.key, question, could_make(inputs, shape))
        return [each for each in releases if any(e is not False for e in answers(each))]

    def _inputs(self, release: Listed) -> Release:
        return self._releases.inputs(self.list.manifest(release))

    def _open_all(self, releases: Iterable[Listed]) -> None:
        fresh = [each for each in releases if each.id not in self._opened]
        self._releases.start_all(list(map(self.list.manifest, fresh)))
        for each in fresh:
            self._open(each)

    def _open(self, listed: Listed) -> Release | None:
        if listed.id not in self._opened:
            self._opened[listed.id] = None
            with suppress(OverLimit):  # a chart that the change does not reach must not end it
                release = self._releases.render(self.list.manifest(listed))
                if not release.loaded and (last := self._releases.as_last_resolved(release)):
                    self.stood_in.append(release := last)
                self._opened[listed.id] = release if release.ok else None
        return self._opened[listed.id]


def _is_likely(release: Listed, pattern: ObjectId) -> bool:
    return release.home.name == pattern.namespace or release.id.name in pattern.name


def _lacks_values(release: Release) -> bool:
    return any(not each.optional for each in release.values.absent) or bool(release.doubts)


def _question(shape: ObjectId) -> str:
    """All of a pattern that `could_make` reads."""
    group = shape.name.partition(".")[2] if shape.group_kind == CRD else shape.group
    return f"could make {shape.kind} {group} {shape.namespace}"


def _crds_of(groups: set[str]) -> list[ObjectId]:
    return [ObjectId(*CRD, "", f"*.{each}", ANY) for each in sorted(groups)]


def _outline(crd: Json) -> Json:
    """What it serves, without its schemas."""
    versions = [{"name": each, "served": True} for each in served_versions(crd)]
    spec = map_at(crd, "spec")
    return {"spec": {"group": spec.get("group"), "names": spec.get("names"), "versions": versions}}
