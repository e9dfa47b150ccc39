"""Finds objects in git and in charts alike, and renders as few charts as it can."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product

from ci_bot.core.errors import OverLimit
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ObjectId, text_at
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import HELM_RELEASE, FromChart, Manifest
from ci_bot.engine.objects.rendering import Release
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.metadata import is_ignored

# They say nothing of which chart makes a thing.
_COMMON_WORDS = {"", "io", "k8s", "app", "secret", "secrets", "config", "default", "system", "*"}


class Search:
    """One side of a cluster. Answers come lazily: what is at hand, then git, then charts.

    `place` is any id in the namespace and on the destination that are asked about.
    """

    def __init__(self, view: Inventory, at_hand: Iterable[Manifest]) -> None:
        self.view = view
        self._at_hand: dict[str, dict[ObjectId, Manifest]] = {}
        for each in at_hand:
            self._at_hand.setdefault(each.id.kind, {})[each.id] = each
        self._by_home: dict[tuple[str, str, bool], dict[ObjectId, list[Manifest]]] = {}
        self._in_git: dict[tuple[str, str], list[Manifest]] = {}
        self._releases: dict[Manifest, Release | None] = {}

    def at_hand(self, kinds: Iterable[str]) -> Iterator[Manifest]:
        """What the change has had rendered anyway."""
        return (each for kind in kinds for each in self._at_hand.get(kind, {}).values())

    def in_git(self, kinds: Iterable[str], word: str = "") -> Iterator[Manifest]:
        """From the builds that have the word in them. A file need not spell `default`."""
        word = "" if word == "default" else word
        for kind in kinds:
            if (kind, word) not in self._in_git:
                self._in_git[kind, word] = list(self.view.mentioning([kind], word))
            yield from self._in_git[kind, word]

    def find(self, target: ObjectId, *, thorough: bool = True) -> Manifest | None:
        """Unless `thorough`, only charts with a name like the target's are asked."""
        if known := self._at_hand.get(target.kind, {}).get(target) or self.view.named(target):
            return known
        releases = self.releases_for(target) if thorough else self.namesakes(target)
        made = self.made_by(releases, [target.kind])
        return next((each for each in made if each.id.is_named_by(target)), None)

    def within(self, place: ObjectId, kinds: Collection[str]) -> Iterator[Manifest]:
        """An object may come twice."""
        yield from self.near(place, kinds)
        made = self.made_by(self.releases_for(place), kinds)
        yield from (each for each in made if each.id.home == place.home)

    def near(self, place: ObjectId, kinds: Collection[str]) -> Iterator[Manifest]:
        """As `within`, without rendering any chart."""
        for in_git, kind in product((False, True), kinds):
            key = kind, place.namespace if in_git else "", in_git
            if key not in self._by_home:
                homes = self._by_home[key] = {}
                for each in self.in_git([kind], key[1]) if in_git else self.at_hand([kind]):
                    homes.setdefault(each.id.home, []).append(each)
            yield from self._by_home[key].get(place.home, ())

    def mentioning(self, kinds: Collection[str], word: str) -> list[Manifest]:
        """Of charts, only those are rendered that have the word in their values."""
        made = self.made_by(self.releases_with(word), kinds)
        found = (*made, *self.in_git(kinds, word), *self.at_hand(kinds))
        return list({each.id: each for each in found}.values())

    def releases_with(self, word: str) -> Iterator[Manifest]:
        for each in self._installed(word):
            if word in each.id.name or word in repr(self.view.releases.values(each).data):
                yield each

    def releases_for(self, target: ObjectId) -> list[Manifest]:
        """Those that could make it, the likeliest first."""
        if target.namespace:
            others = self._released_into(target)
        else:
            others = [e for e in self.releases_with(target.name) if _sends_to(e, target)]
        return list(dict.fromkeys([*self.namesakes(target), *others]))

    def namesakes(self, target: ObjectId) -> list[Manifest]:
        words = _words(target.name)
        if target.namespace:
            releases = self._released_into(target)
        else:
            releases = [each for each in self._installed("") if _sends_to(each, target)]
            words |= _words(target.group.partition(".")[0])
        alike = (each for each in releases if words & _words(f"{each.id.name}-{_chart(each)}"))
        return sorted(alike, key=lambda each: not target.name.startswith(each.id.name))

    def releases_of(self, word: str, place: ObjectId) -> list[Manifest]:
        """Those that have the word in their own name or their chart's."""
        releases = (each for each in self._installed(word) if _sends_to(each, place))
        return [each for each in releases if word in each.id.name or word in _chart(each)]

    def made_by(
        self, releases: Iterable[Manifest], kinds: Collection[str] | None = None
    ) -> Iterator[Manifest]:
        for release in filter(None, map(self._rendered, releases)):
            made = release.manifests.values()
            yield from (each for each in made if kinds is None or each.id.kind in kinds)

    def shows_all_of(self, releases: Iterable[Manifest]) -> bool:
        return all(each and not each.values.absent for each in map(self._rendered, releases))

    def _rendered(self, manifest: Manifest) -> Release | None:
        if manifest not in self._releases:
            try:
                release = self.view.releases.render(manifest)
                self._releases[manifest] = release if release.ok else None
            except OverLimit:  # a chart that the change does not reach must not stop its review
                self._releases[manifest] = None
        return self._releases[manifest]

    def _installed(self, word: str) -> Iterator[Manifest]:
        for each in self.in_git([HELM_RELEASE[1]], word):
            is_shown = self.view.render(each.owner).is_shown
            if each.id.group_kind == HELM_RELEASE and is_shown and not is_ignored(each.data):
                yield each

    def _released_into(self, place: ObjectId) -> list[Manifest]:
        homes = (
            (each, Identity.of(each.data).namespace) for each in self._installed(place.namespace)
        )
        return [
            each
            for each, home in homes
            if _sends_to(each, place) and (home == place.namespace or is_unknown(home))
        ]


def is_in_doubt(manifest: Manifest) -> bool:
    """A chart made it without some of its values, so the real one may differ."""
    return isinstance(manifest.made, FromChart) and bool(manifest.made.release.values.absent)


def _sends_to(release: Manifest, place: ObjectId) -> bool:
    return release.sends_to == place.destination


def _chart(release: Manifest) -> str:
    spec = release.data.get("spec")
    return text_at(spec, "chart", "spec", "chart").rpartition("/")[2] or text_at(
        spec, "chartRef", "name"
    )


def _words(name: str) -> set[str]:
    return set(name.split("-")) - _COMMON_WORDS
