"""Which HelmReleases a change can reach. No other chart is fetched for the diff."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import filterfalse

from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches
from ci_bot.core.memo import memoized
from ci_bot.core.objects import ObjectId, map_at, value_at
from ci_bot.engine.artifacts.fetching import CONTENT_FIELDS
from ci_bot.engine.charts.loading import SOURCES, first_request, request_of
from ci_bot.engine.charts.values import value_sources
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import (
    HELM_RELEASE,
    ChartRequest,
    Kustomization,
    LoadedChart,
    Manifest,
)
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.flux.artifact import IGNORE_FILE
from ci_bot.flux.helm.release import post_render_strategy
from ci_bot.flux.installation import HELM
from ci_bot.flux.metadata import is_ignored
from ci_bot.flux.secrets import as_value, without_hash
from ci_bot.kube.snapshot import is_in_a_snapshot

Pair = tuple[Manifest | None, Manifest | None]
# A Kustomization's files must have all of these words to be worth building.
Words = tuple[str, ...]

_MANIFESTS = (".yaml", ".yml", ".json", "Kustomization")
_VARIABLE_NAME = re.compile(rb"""(?:name|chart)["']?: *["']?([^\s"',]*\$\{[^\s"',]*)""")
_VARIABLE = re.compile(r"\$\{(\w*)[^}]*\}?")


def reached_releases(
    base: Inventory | None,
    head: Inventory,
    sides: tuple[dict[str, Rendering], dict[str, Rendering]],
    objects: list[ObjectChange],
    everything: bool,
) -> list[Pair]:
    old, new = (_releases_in(side.values()) for side in sides)
    if base is None or everything or _for_helm(base) != _for_helm(head):
        return [(old.get(identity), new.get(identity)) for identity in new | old]
    changed = set(_changed_ids(head, objects))
    by_files = head.cluster.context.once(
        ("chart words", base.tree, head.tree), lambda: list(_file_words(base.tree, head.tree))
    )
    if not _may_use_values_files(head):
        by_files = [each for each in by_files if each[0] != "valuesFiles"]
    words = [*by_files, *map(_words_for, changed)]
    if by_files or any(each.group != "" for each in changed):
        indirect = (("ExternalArtifact", "ArtifactGenerator"), ("HelmChart", "HelmChart"))
        words += [(word,) for word, maker in indirect if head.candidates(maker)]
        words += [(mapped.name,) for mapped in head.cluster.settings.sources]
    others = [k for k in head.candidates(HELM_RELEASE[1]) if k.key not in sides[1]] if words else []
    others = [each for each in others if _may_mention(head, each, words)]
    head.prefetch(others)
    # The change does not reach these Kustomizations, so both sides have the same releases.
    new |= _releases_in(map(head.render, others))
    old |= _releases_in(base.render(base.kustomizations[each.key]) for each in others)
    look_at_files = bool(by_files or changed)
    return [
        (before, after)
        for before, after in ((old.get(identity), new.get(identity)) for identity in new | old)
        if not (before and after)
        or before.data.get("spec") != after.data.get("spec")
        or not changed.isdisjoint(_references(head, after) if changed else ())
        or (look_at_files and _own_chart_differs(base, head, before, after))
    ]


def _for_helm(view: Inventory) -> object:
    flux = view.cluster.flux
    tracks_digests = not flux[HELM].gates.get("DisableChartDigestTracking")
    return view.cluster.settings, tracks_digests, post_render_strategy({}, flux)


def _may_use_values_files(view: Inventory) -> bool:
    plans = (view.prepared(each).plan for each in view.kustomizations.values())
    trees = {plan.artifact.tree for plan in plans if plan}
    return any(_holding(view, tree, "valuesFiles") for tree in trees)


def _releases_in(renderings: Iterable[Rendering]) -> dict[ObjectId, Manifest]:
    manifests = (m for each in renderings if each.is_shown for m in each.manifests.values())
    return {
        each.id: each
        for each in manifests
        if each.id.group_kind == HELM_RELEASE and not is_ignored(each.data)
    }


def _changed_ids(head: Inventory, objects: list[ObjectChange]) -> Iterator[ObjectId]:
    """Of the sources, ConfigMaps and Secrets that a release could use."""
    for each in objects:
        identity, sides = each.id, (each.before, each.after)
        if identity.group_kind in (("", "ConfigMap"), ("", "Secret")):
            yield from (identity, identity._replace(name=without_hash(identity.name)))
        elif identity.kind in ("HelmChart", "ArtifactGenerator"):
            yield identity
        elif identity.group == SOURCES:
            old, new = (m and [value_at(m.data, "spec", f) for f in CONTENT_FIELDS] for m in sides)
            if old != new:
                yield identity
                yield from _including(head, identity)


def _including(head: Inventory, source: ObjectId) -> Iterator[ObjectId]:
    if source.kind == "GitRepository":
        for each in head.of_kind(SOURCES, source.kind):
            if source.name in repr(value_at(each.data, "spec", "include")):
                yield each.id


def _words_for(changed: ObjectId) -> Words:
    return ("valuesFrom", changed.name) if changed.group == "" else (changed.kind, changed.name)


def _references(view: Inventory, release: Manifest) -> list[ObjectId]:
    requests = first_request(release), request_of(view, release)
    return value_sources(release) + [
        each.source for each in requests if isinstance(each, ChartRequest)
    ]


def _file_words(base: Tree, head: Tree) -> Iterator[Words]:
    paths = base.changed_paths(head)
    charts = {
        folder for path in paths for side in (base, head) for folder in _charts_of(side, path)
    }
    charts |= {path for path in paths if path.endswith(".tgz")}
    charts |= {path for path, _ in base.submodules.items() ^ head.submodules.items()}
    for folder in _with_dependants(head, charts):
        yield (posixpath.basename(folder) or "GitRepository",)
    for name in {posixpath.basename(path) for path in paths}:
        yield ("GitRepository",) if name == IGNORE_FILE else ("valuesFiles", name)


def _charts_of(tree: Tree, path: str) -> Iterator[str]:
    while path:
        path = posixpath.dirname(path)
        if posixpath.join(path, "Chart.yaml") in tree.files:
            yield path


def _with_dependants(tree: Tree, charts: set[str]) -> set[str]:
    lists = (
        [p for p in tree.files if p.endswith(("Chart.yaml", "requirements.yaml"))] if charts else []
    )
    names = [posixpath.basename(each) for each in charts]
    texts = {path: tree.text(path) for path in lists}
    using = (p for p, text in texts.items() if "file://" in text and any(n in text for n in names))
    return charts | set(map(posixpath.dirname, using))


def _may_mention(view: Inventory, kustomization: Kustomization, words: list[Words]) -> bool:
    plan = view.prepared(kustomization).plan
    if plan is None or plan.fields is None:
        return True
    tree, spec = plan.artifact.tree, kustomization.spec_text
    known = map_at(kustomization.spec, "postBuild", "substitute")

    def is_written(word: str) -> bool:
        return word in spec or not _holding(view, tree, word).isdisjoint(plan.inputs)

    @cache
    def patterns() -> set[str]:
        """Names with variables, each with a star for those that its spec does not set."""
        files = _holding(view, tree, "${").intersection(plan.inputs)
        texts = [spec.encode(errors="replace"), *map(tree.read, files)]
        named = (name for text in texts for name in _variable_names(text))
        return {_VARIABLE.sub(lambda v: as_value(known.get(v[1])) or "*", name) for name in named}

    def may_be_named(word: str) -> bool:
        if is_written(word) or plan.renames:
            return True
        return any(matches(posixpath.basename(each), word) for each in patterns())

    return any(
        all(map(is_written, each[:-1]))
        and (is_written(each[-1]) if _is_literal(each) else may_be_named(each[-1]))
        for each in words
    )


def _holding(view: Inventory, tree: Tree, word: str) -> frozenset[str]:
    """The manifests that have a word in them."""

    def search() -> frozenset[str]:
        paths = filterfalse(is_in_a_snapshot, tree.ending_in(*_MANIFESTS))
        return frozenset(tree.containing(word, paths))

    return view.cluster.context.once(("holding", tree, word), search)


def _is_literal(words: Words) -> bool:
    return words[-1] in ("ExternalArtifact", "HelmChart", "GitRepository")


@memoized
def _variable_names(content: bytes) -> list[str]:
    found = _VARIABLE_NAME.findall(content) if b"${" in content else []
    return [name.decode(errors="replace") for name in found]


def _own_chart_differs(base: Inventory, head: Inventory, before: Manifest, after: Manifest) -> bool:
    request = request_of(head, after)
    if not isinstance(request, ChartRequest) or not head.sources.may_be_local(request.source):
        return False
    old, new = base.releases.chart(before), head.releases.chart(after)
    if isinstance(old, LoadedChart) and isinstance(new, LoadedChart):
        return old.chart.tree.files != new.chart.tree.files
    # Without a chart to compare, the files that it would be made of decide.
    folder = posixpath.normpath(str(request.spec.get("chart") or "."))
    touched = (p for p in base.tree.changed_paths(head.tree) if p.startswith(f"{folder}/"))
    return type(old) is not type(new) or any(touched)
