"""A patch whose target matches nothing, or is another app's object."""

import posixpath
import re
from collections.abc import Iterator

from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, dotted, text_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value
from ci_bot.core.yaml.parser import Node
from ci_bot.flux.kustomize.replay import AppliedPatch, Lineage
from ci_bot.flux.kustomize.writers import Spot, Writer
from ci_bot.rules.api import Draft, warning

PATCH_MATCHES_NOTHING = warning(
    "patch-matches-nothing",
    summary="A patch's target selects no object",
    example="a new `target` is misspelt, or its object is renamed; also in a post-renderer",
    remedy="correct the `target`",
)
PATCH_OVERWRITES = warning(
    "patch-overwrites-another",
    summary="A patch lands on another app's object",
    example="`mailer/prod.yaml` was copied from `web/prod.yaml`, and still names `web`",
    remedy="give it its own app's name",
)

_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


def unmatched(tree: Tree, patch: AppliedPatch, objects: list[Lineage]) -> Draft:
    target, entry = patch.target, patch.entry
    described = ", ".join(f"{key}: {value}" for key, value in target.items() if value)
    spot, hint, meant = _nearest_match(patch, objects)
    fix = None
    if meant:
        fix = set_value(tree, spot.location, spot.node.text, meant)
    return PATCH_MATCHES_NOTHING.at(
        spot.location or entry.location,
        f"This patch does nothing: no object in the build matches its target {code(described)}.",
        hint,
        related={"the patch": patch.spot.location},
        fix=fix,
    )


def _nearest_match(patch: AppliedPatch, objects: list[Lineage]) -> tuple[Spot, str, str | None]:
    """The part of the target that is to blame, advice, and the value that would match."""
    target, spot = patch.target, patch.entry.at("target")
    if patch.target and any(each.is_selected_by(target) for each in objects):
        return (
            spot,
            "The object gets that name or label, or is added, only after this patch has run. "
            "Patches run before `namespace`, `namePrefix` and `labels`: target it as its own "
            "file has it.",
            None,
        )
    for field in ("name", "kind", "namespace", "version", "group", "labelSelector"):
        others = [each for each in objects if each.is_selected_by(target | {field: ""})]
        if not target.get(field) or not others:
            continue
        values = sorted({value for each in others if (value := _value_of(each, field))})
        close = nearest(text_at(target, field), values)
        if close:
            return spot.at(field), f"Did you mean {code(close)}?", close
        if field != "name" or len(values) == 1:
            there = code(f"{others[0].kind} {others[0].names[0]}")
            return spot.at(field), f"Without `{field}` it would match {there}: correct it.", None
    return spot, "Correct the `target`, or remove the patch.", None


def _value_of(lineage: Lineage, field: str) -> str:
    group, _, version = lineage.api_version.rpartition("/")
    known = {"name": lineage.names[0], "kind": lineage.kind, "namespace": lineage.namespaces[0]}
    return (known | {"group": group, "version": version}).get(field, "")


def overwritten(tree: Tree, patch: AppliedPatch, objects: list[Lineage]) -> Draft | None:
    at = patch.spot.location
    if len(patch.selected) != 1 or not at:
        return None
    hit = patch.selected[0]
    peers = [each for each in objects if each.kind == hit.kind]
    meant = _app_of(at.file, peers, hit, patch)
    if meant is None or meant is hit:
        return None
    nodes = {node for _, node in patch.spot.node.walk()}
    patches = [each for each in hit.writers if each.role == "patch"]
    own = {k: v for each in patches if each.spot.node in nodes for k, v in _settings(each)}
    for other in (each for each in patches if each.spot.node not in nodes):
        place = other.spot.location
        clashes = [path for path, value in _settings(other) if own.get(path, value) != value]
        if not clashes or not place or _app_of(place.file, peers, hit, patch) not in (hit, None):
            continue
        name = (patch.entry.at("target") if patch.target else patch.spot.at("metadata")).at("name")
        return PATCH_OVERWRITES.at(
            name.location,
            f"This patch is filed under {code(meant.names[0])}, but it patches "
            f"{code(f'{hit.kind} {hit.names[0]}')}, where it clashes with {code(place.file)} over "
            f"{listing(map(dotted, clashes), most=3)}. The later of the two wins.",
            f"If it is meant for {code(meant.names[0])}, give it that name.",
            key=f"{hit.kind} {hit.names[0]}",
            related={"the other patch": place, "this patch's entry": patch.entry.location},
            fix=set_value(tree, name.location, hit.names[0], meant.names[0]),
        )
    return None


def _app_of(file: str, peers: list[Lineage], hit: Lineage, patch: AppliedPatch) -> Lineage | None:
    """The object that a patch file belongs with, going by its name and its folder."""
    folder, name = posixpath.split(file)
    listed_at = patch.entry.location
    # An overlay's own folder holds patches for any app.
    in_overlay = listed_at is not None and posixpath.dirname(listed_at.file) == folder
    is_inline = name.lower().startswith("kustomization")
    beside = [each for each in peers if _home(each) == folder]
    if hit in beside and not in_overlay:
        return hit
    for text in (name, "" if in_overlay and not is_inline else posixpath.basename(folder)):
        if named := [each for each in peers if _has_word(text, each.names[0])]:
            longest = max(named, key=lambda each: len(each.names[0]))
            # `shop` may well hold patches for `shop-worker`.
            is_family = hit.names[0].startswith(longest.names[0])
            return hit if is_family else longest
    return beside[0] if len(beside) == 1 and not in_overlay else None


def _has_word(text: str, word: str) -> bool:
    return bool(word) and re.search(rf"(?<![^._-]){re.escape(word)}(?![^._-])", text) is not None


def _home(lineage: Lineage) -> str | None:
    at = lineage.writers[0].spot.location
    return posixpath.dirname(at.file) if at else None


def _settings(writer: Writer) -> Iterator[tuple[FieldPath, object]]:
    if "-" not in writer.path:
        yield from _leaves(writer.spot.node, writer.path)


def _leaves(node: Node, path: FieldPath) -> Iterator[tuple[FieldPath, object]]:
    if node.shape == "map":
        for key, (_, value) in node.entries().items():
            yield from _leaves(value, (*path, key))
    elif node.items and all(item.text_at("name") for item in node.items):
        for item in node.items:
            yield from _leaves(item, (*path, item.text_at("name")))
    elif path not in _IDENTITY:
        yield path, node.value()
