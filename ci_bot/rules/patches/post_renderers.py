"""A post-renderer's patch whose target is not among the chart's objects."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.matching import nearest
from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.flux.kustomize.replay import Lineage
from ci_bot.rules.api import Draft, FleetChange, Inventory, Release, check, locate, named
from ci_bot.rules.patches.targets import PATCH_MATCHES_NOTHING

# Each is one more build.
_MOST_EXPERIMENTS = 20
# `target:` itself, and its usual fields.
_LINES_OF_A_TARGET = 4


class _Patch(NamedTuple):
    view: Inventory
    release: Release
    renderer: int
    position: int
    entry: Json

    @property
    def target(self) -> Json:
        return map_at(self.entry, "target")

    @property
    def location(self) -> Location | None:
        field = ("postRenderers", self.renderer, "kustomize", "patches", self.position, "target")
        return locate(self.release.manifest, "spec", *field)


@check.fleet
def idle_patches(fleet: FleetChange) -> Iterator[Draft]:
    """A patch that several releases share is idle only if it is so in all of them."""
    every: list[_Patch] = []
    suspects: list[_Patch] = []
    for change in fleet.clusters:
        for each in change.releases:
            old = [p.target for p in _patches(change.head, each.before)]
            every += (patches := list(_patches(change.head, each.after)))
            for patch in (p for p in patches if not _selected(p.release, p.target)):
                is_old = patch.target in old
                lost_its_target = is_old and _selected(each.before, patch.target)
                if lost_its_target or (not is_old and _is_written(fleet, patch.location)):
                    suspects.append(patch)
    if not suspects or fleet.narrowed:
        return
    uses: dict[Location | None, list[_Patch]] = defaultdict(list)
    for patch in every:
        uses[patch.location].append(patch)
    for at in islice(dict.fromkeys(each.location for each in suspects), _MOST_EXPERIMENTS):
        if uses[at] and all(map(_is_idle, uses[at])):
            yield from (_unmatched(each) for each in uses[at])


def _patches(view: Inventory, release: Release | None) -> Iterator[_Patch]:
    renderers = list_at(release.manifest.data, "spec", "postRenderers") if release else []
    for number, renderer in enumerate(renderers):
        for index, entry in enumerate(list_at(renderer, "kustomize", "patches")):
            if release and map_at(entry, "target"):
                yield _Patch(view, release, number, index, entry)


def _selected(release: Release | None, target: Json) -> list[Lineage]:
    objects = (
        Lineage(
            text_at(each.data, "apiVersion"),
            each.id.kind,
            [each.id.name],
            [each.id.namespace],
            labels={k: str(v) for k, v in map_at(each.data, "metadata", "labels").items()},
        )
        for each in (release.manifests.values() if release else ())
    )
    return [each for each in objects if each.is_selected_by(target | {"annotationSelector": ""})]


def _is_written(fleet: FleetChange, at: Location | None) -> bool:
    """Not a shared patch that reaches one more release."""
    writes = fleet.comparison.writes_line
    return at is not None and any(
        writes(at.file, at.line + below) for below in range(_LINES_OF_A_TARGET)
    )


def _is_idle(patch: _Patch) -> bool:
    """Whether the real run gives the same without it: a patch can delete or rename its target."""
    release = patch.release
    if not release.ok or not release.values.is_certain or _selected(release, patch.target):
        return False
    renderers = list(list_at(release.manifest.data, "spec", "postRenderers"))
    steps = map_at(renderers, patch.renderer, "kustomize")
    others = [each for each in steps["patches"] if each is not patch.entry]
    renderers[patch.renderer] = {"kustomize": steps | {"patches": others}}
    without = patch.view.releases.with_post_renderers(release, renderers)
    old, new = ({i: m.data for i, m in each.manifests.items()} for each in (release, without))
    return without.ok and old == new


def _unmatched(patch: _Patch) -> Draft:
    manifest, target = patch.release.manifest, patch.target
    described = ", ".join(f"{key}: {value}" for key, value in target.items() if value)
    names = [each.names[0] for each in _selected(patch.release, target | {"name": ""})]
    close = names[0] if len(names) == 1 else nearest(text_at(target, "name"), names)
    hint = "Correct the `target`, or remove the patch."
    if close and not patch.release.values.secrets:
        hint = f"Did you mean {code(close)}?"
    message = (
        f"This patch does nothing: no object of the chart of {named(manifest)} matches its target "
        f"{code(described)}."
    )
    draft = PATCH_MATCHES_NOTHING.at(patch.location, message, hint, object=manifest)
    return draft.on(patch.view.name).about(manifest.owner)
