"""What a change does, in a few sentences, and whether that is routine."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ci_bot.core import markers
from ci_bot.core.objects import CRD, FieldPath, Json, list_at, text_at
from ci_bot.core.report import Action, Digest, Point, VersionChange
from ci_bot.core.text import code, count, listing
from ci_bot.engine.diff.changes import Differ
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.crds import CrdChange, gains_and_losses
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.upgrades import named_briefly
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.secrets import without_hash

# By the group and kind of an object, or by the path of a field in any.
_CONCERNS = {
    "rights": (
        r"rbac\.|/ServiceAccount$",
        r"ServiceAccountToken|serviceAccount|ecurityContext|host(Network|PID|IPC|Path)",
    ),
    "CRDs": (CRD[1], "^$"),
    "storage": (
        r"/PersistentVolume|storage\.k8s\.io|longhorn|ceph\.rook\.io|volsync",
        r"[vV]olumeClaim|\bstorage(Class)?|\bpersistence\b",
    ),
    "networking": (
        r"/(Service|Endpoints)$|networking\.|traefik|metallb|NetworkPolicy|Ingress",
        r"\b(hostPort|containerPort)\b",
    ),
    "policies": (
        r"admissionregistration|kyverno|gatekeeper|^policy/|/(ResourceQuota|LimitRange)$",
        r"pod-security\.kubernetes\.io",
    ),
}
_OF_AN_IMAGE = re.compile(r"([iI]mage(Name)?|image\.reference)$")
_OF_A_VERSION = re.compile(
    r"\.(tag|digest|semver|commit|version|(image|kubernetes|app)(Tag|Version))$"
)
_DIGEST = re.compile(r"[0-9a-f]{16,}|.*⟦.*")
_OF_CONTENT = re.compile(r"annotations\.[^ ]*(checksum|hash)", re.I)
_TAG = re.compile(r"(:[^:/@]+)?(@\S+)?$")
_NUMBERS = re.compile(r"\d+(\.\d+)+")
_POD = re.compile(r"^spec\.(jobTemplate\.spec\.)?template\.(spec\.)?")
_LONGEST_VALUE = 60
_ABSENT = object()


class _Edit(NamedTuple):
    """Equal for the same edit in any object."""

    words: str
    concern: str


def digest_of(fleet: FleetChange, differ: Differ, versions: tuple[VersionChange, ...]) -> Digest:
    changes = {
        (e.action, e.manifest.label, e.manifest.document): e
        for c in fleet.clusters
        for e in c.objects
    }
    moved = {n for row in versions for text in (row.before, row.after) for n in _numbers_in(text)}
    moved.update(
        n for c in fleet.clusters for text in _chart_versions(c) for n in _numbers_in(text)
    )
    by_action: dict[Action, dict[str, Manifest]] = defaultdict(dict)
    edits: dict[_Edit, dict[str, Manifest]] = defaultdict(dict)
    crds: dict[str, CrdChange] = {}
    restarted: dict[str, Manifest] = {}
    is_hiding = False
    for each in _with_hashes_paired(list(changes.values())):
        manifest = each.manifest
        if each.action is not Action.CHANGED:
            by_action[each.action][manifest.label] = manifest
            continue
        diff = differ.diff(each.before, each.after)
        if diff.crd and diff.text:
            crds[manifest.label] = diff.crd
        is_hiding |= diff.hides_fields
        if diff.restarts:
            restarted[manifest.label] = manifest
        for edit in _edits(manifest, *diff.sides, moved):
            edits[edit][manifest.label] = manifest
    whole = [manifest for some in by_action.values() for manifest in some.values()]
    concerns = {*map(_concern, whole), *(each.concern for each in edits), "CRDs" if crds else ""}
    ranked = sorted(edits.items(), key=lambda e: (not e[0].concern, -len(e[1]), _is_input(e[1])))
    points = [
        *_about("Deletes {}.", by_action[Action.REMOVED]),
        *_about("Stops managing {}.", by_action[Action.ORPHANED]),
        *_about("Adds {}.", by_action[Action.ADDED]),
        *([_about_crds(crds)] if crds else []),
        *(
            Point(f"{edit.words} in {named_briefly(list(some.values()), 2)}.", tuple(some))
            for edit, some in ranked
        ),
        *_about("Version labels alone restart the pods of {}.", restarted),
        *_waiting(fleet),
    ]
    is_scaled = any(row.kind == "replicas" for row in versions)
    routine = bool(changes) and not (whole or edits or crds or is_scaled or is_hiding)
    return Digest(routine, tuple(filter(concerns.__contains__, _CONCERNS)), tuple(points))


def _with_hashes_paired(changes: list[ObjectChange]) -> Iterator[ObjectChange]:
    """A generated object with a new hash in its name is one that is edited."""
    generated = (e for e in changes if without_hash(e.id.name) != e.id.name)
    sides = {(without_hash(e.manifest.label), bool(e.after)): e for e in generated}
    for each in changes:
        other = sides.get((without_hash(each.manifest.label), not each.after))
        if not other or each.action is Action.CHANGED:
            yield each
        elif each.after:
            yield ObjectChange(Action.CHANGED, other.manifest, each.after)


def _chart_versions(cluster: Change) -> Iterator[str]:
    for side in (side for each in cluster.releases for side in (each.before, each.after)):
        if side and side.loaded:
            yield f"{side.loaded.version} {side.loaded.chart.metadata.get('appVersion')}"


def _numbers_in(text: str) -> list[str]:
    return [each[0] for each in _NUMBERS.finditer(text)]


def _edits(
    manifest: Manifest, old: Json | None, new: Json | None, moved: set[str]
) -> Iterator[_Edit]:
    concern = _concern(manifest)
    for path, was, now in _leaves(old, new, ()):
        field = ".".join(map(str, path))
        if _is_a_version(
            field, was, now, moved, is_plain=not concern and manifest.id.kind != "Secret"
        ):
            continue
        name = code(markers.for_people(_POD.sub("", _for_any_container(field))))
        own = concern or next((k for k, v in _CONCERNS.items() if re.search(v[1], field)), "")
        before, after = (_value(manifest, each) for each in (was, now))
        if path == ("rules",) and own == "rights":
            words = _rights(was, now)
        elif _ABSENT in (was, now):
            words = (
                f"{name} is removed"
                if now is _ABSENT
                else f"{name} is set{after and ' to '}{after}"
            )
        else:
            words = (
                f"{name} goes from {before} to {after}" if before and after else f"{name} changes"
            )
        yield _Edit(words, own)


def _leaves(old: Any, new: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any, Any]]:
    """A list's entries go by their names. Without names, a list of another length is one value."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and path != ("rules",):
        if _go_by_names(old, new):
            old, new = (
                {f"[{without_hash(text_at(e, 'name'))}]": e for e in side} for side in (old, new)
            )
        elif len(old) == len(new):
            old, new = (dict(enumerate(side)) for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _leaves(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    else:
        yield path, old, new


def _go_by_names(old: list[Any], new: list[Any]) -> bool:
    """Each entry has a name of its own, and those that stay keep their order."""
    was, now = ([without_hash(text_at(each, "name")) for each in side] for side in (old, new))
    is_in_order = [each for each in was if each in now] == [each for each in now if each in was]
    return is_in_order and all(all(side) and len(set(side)) == len(side) for side in (was, now))


def _for_any_container(field: str) -> str:
    """So that the same edit to each workload's container is one."""
    return re.sub(r"(containers|Containers)\.\[[^\]]*\]", r"\1[]", field).replace(".[", "[")


def _is_a_version(field: str, was: Any, now: Any, moved: set[str], *, is_plain: bool) -> bool:
    if not all(isinstance(each, str | int | float) for each in (was, now)):
        return False
    old, new = str(was), str(now)
    is_a_checksum = _OF_CONTENT.search(field) and all(map(_DIGEST.fullmatch, (old, new)))
    if is_a_checksum or (old != new and without_hash(old) == without_hash(new)):
        return True  # it follows from another edit
    if re.search("[sS]elector|matchLabels", field):
        return False
    if _OF_AN_IMAGE.search(field):
        return _TAG.sub("", old) == _TAG.sub("", new)
    has_digits = all(re.search(r"\d", each) for each in (old, new))
    if is_plain and has_digits and _OF_A_VERSION.search(field):
        return True
    old, new = (_NUMBERS.sub(lambda n: "" if n[0] in moved else n[0], each) for each in (old, new))
    return old == new and type(was) is type(now)


def _value(manifest: Manifest, value: Any) -> str:
    """Whole or not at all: the start of a password would escape masking."""
    if value is _ABSENT or manifest.id.kind == "Secret":
        return ""
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    is_plain = text.isprintable() and "\\" not in text and len(text) <= _LONGEST_VALUE
    return code(markers.for_people(text or '""')) if is_plain else ""


def _rights(before: Any, after: Any) -> str:
    def granted(rules: Any) -> set[tuple[str, str]]:
        return {
            (str(resource), str(verb))
            for each in list_at(rules)
            for resource, verb in product(list_at(each, "resources"), list_at(each, "verbs"))
        }

    old, new = granted(before), granted(after)
    gained, lost = (sorted({name for name, _ in each}) for each in (new - old, old - new))
    parts = [
        f"{verb} on {listing(some, 4)}"
        for verb, some in (("gained", gained), ("lost", lost))
        if some
    ]
    return f"Rights are {' and '.join(parts)}" if parts else "`rules` changes"


def _concern(manifest: Manifest) -> str:
    kind = "/".join(manifest.id.group_kind)
    return next((name for name, (of, _) in _CONCERNS.items() if re.search(of, kind)), "")


def _is_input(objects: dict[str, Manifest]) -> bool:
    """The author knows the values that were written, but not what the chart makes of them."""
    return all(each.id.group_kind == HELM_RELEASE for each in objects.values())


def _about(sentence: str, objects: dict[str, Manifest]) -> Iterator[Point]:
    if objects:
        yield Point(sentence.format(named_briefly(list(objects.values()))), tuple(objects))


def _about_crds(crds: dict[str, CrdChange]) -> Point:
    changing = count(len(crds), "CRD changes", "CRDs change")
    return Point(f"{changing}: {gains_and_losses(list(crds.values()))}.", tuple(crds))


def _waiting(fleet: FleetChange) -> Iterator[Point]:
    """Through `dependsOn`, at any remove."""
    ahead: dict[str, None] = {}
    behind: dict[str, None] = {}
    for cluster in () if fleet.comparison.host else fleet.clusters:
        changed = {each.manifest.owner.key for each in cluster.objects}
        busy = [
            e.kustomization
            for k, e in cluster.after.items()
            if k in changed or e.status == "failed"
        ]
        dependants = defaultdict(list)
        for each in cluster.head.kustomizations.values() if busy else ():
            for entry in list_at(each.spec, "dependsOn"):
                name, namespace = text_at(entry, "name"), text_at(entry, "namespace")
                dependants[each.id.beside(*each.id.group_kind, name, namespace)].append(each)
        ahead |= dict.fromkeys(each.label for each in busy if each.id in dependants)
        while busy:
            found = dependants.pop(busy.pop().id, [])
            behind |= dict.fromkeys(each.label for each in found)
            busy += found
    if behind := dict.fromkeys(each for each in behind if each not in ahead):
        verb = "wait" if len(behind) > 1 else "waits"
        yield Point(f"{listing(behind, 4)} {verb} behind {listing(ahead, 3)}, by `dependsOn`.")
