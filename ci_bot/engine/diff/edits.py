"""The edits to an object's fields that are more than a new version, in words."""

import dataclasses
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

from ci_bot.core import markers
from ci_bot.core.objects import CRD, FieldPath, Json, list_at, text_at
from ci_bot.core.report import Point
from ci_bot.core.text import code, listing
from ci_bot.engine.diff.upgrades import named_briefly
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.helm.chart import VERSION_LABELS
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.secrets import without_hash

# By the group and kind of an object, or by the path of a field in any.
CONCERNS = {
    "rights": (
        r"rbac\.|/ServiceAccount$",
        r"ServiceAccountToken|serviceAccount|ecurityContext|host(Network|PID|IPC|Path)",
    ),
    "CRDs": (CRD[1], "^$"),
    "storage": (
        r"/PersistentVolume|storage\.k8s\.io|longhorn|ceph\.rook\.io|volsync",
        r"[vV]olumeClaim|\bstorage(?!Namespace)|\bpersistence\b",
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
_POD = re.compile(r"^spec\.(jobTemplate\.spec\.)?(template\.spec\.|(?=template\.))")
_PRIVATE = re.compile(r"passw|secret|token|credential|(api|access|private).?key", re.I)
_MONITORS = ("ServiceMonitor", "PodMonitor")
_LONGEST_VALUE = 60
_EDITS_IN_A_POINT = 4
# The gravest first.
_VERBS = ("grants", "takes away", "changes", "removes", "sets", "adds")
_ABSENT = object()


class Edit(NamedTuple):
    """Equal for the same edit in any object."""

    concern: str
    verb: str
    field: str
    values: str = ""

    @property
    def is_of_metadata(self) -> bool:
        return "metadata." in self.field


@dataclasses.dataclass
class Reach:
    """Where something happens."""

    objects: dict[str, Manifest] = dataclasses.field(default_factory=dict)
    clusters: set[str] = dataclasses.field(default_factory=set)

    def add(self, objects: Iterable[Manifest], clusters: set[str]) -> None:
        self.objects |= {each.label: each for each in objects}
        self.clusters |= clusters

    def told(self, changed: set[str], most: int = 4) -> str:
        """With its clusters, if the change has others."""
        only = f" on {listing(sorted(self.clusters), 3)}" if self.clusters != changed else ""
        return named_briefly(list(self.objects.values()), most) + only


def numbers_in(text: str) -> list[str]:
    return [each[0] for each in _NUMBERS.finditer(text)]


def edits_between(
    manifest: Manifest, old: Json | None, new: Json | None, moved: set[str]
) -> Iterator[Edit]:
    concern = concern_of(manifest)
    for path, was, now in _leaves(old, new, ()):
        field = ".".join(map(str, path))
        is_plain = not concern and manifest.id.kind not in ("Secret", "ConfigMap")
        if _is_a_version(field, was, now, moved, is_plain=is_plain):
            continue
        if manifest.release and manifest.id.kind in _MONITORS and path[-1] in VERSION_LABELS:
            continue  # it selects what the same chart labels
        parts = map(_quotable, map(str, path))
        name = code(markers.for_people(_POD.sub("", _for_any_container(".".join(parts)))))
        own = concern or next((k for k, v in CONCERNS.items() if re.search(v[1], field)), "")
        before, after = (_value(manifest, field, each) for each in (was, now))
        if path == ("rules",) and own == "rights" and (rights := list(_rights(was, now))):
            yield from rights
        elif now is _ABSENT:
            yield Edit(own, "removes", name)
        elif was in (_ABSENT, None) and (not after or path[-1] == f"[{now}]"):
            yield Edit(own, "adds", name)
        elif was is _ABSENT:
            yield Edit(own, "sets", name, f" to {after}")
        else:
            yield Edit(own, "changes", name, before and after and f" from {before} to {after}")


def _leaves(old: Any, new: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any, Any]]:
    """A list's entries go by their names. Without names, a list of another length is one value."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and path != ("rules",):
        if named := _by_names(old, new):
            old, new = named
        elif len(old) == len(new):
            old, new = (dict(enumerate(side)) for side in (old, new))
    if old in (_ABSENT, None) and isinstance(new, dict) and new and "[" not in str(path[-1:]):
        old = {}  # so that a new `securityContext` says what is in it
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _leaves(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    else:
        yield path, old, new


def _by_names(old: list[Any], new: list[Any]) -> tuple[Json, Json] | None:
    """If each entry has a name of its own, and those that stay keep their order."""

    def name(entry: Any) -> str:
        is_a_word = isinstance(entry, str) and len(old) != len(new)
        return f"[{entry if is_a_word else without_hash(text_at(entry, 'name'))}]"

    was, now = ({name(each): each for each in side} for side in (old, new))
    is_in_order = [each for each in was if each in now] == [each for each in now if each in was]
    are_named = "[]" not in was | now and (len(was), len(now)) == (len(old), len(new))
    return (was, now) if is_in_order and are_named else None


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
    if not any(each in old or each in new for each in moved):
        return False
    if not re.search("(?i)version|image|chart|tag", f"{field} {new}"):
        moved = {each for each in moved if each.count(".") > 1}  # `1.2` may be any number
    old, new = (_NUMBERS.sub(lambda n: "" if n[0] in moved else n[0], each) for each in (old, new))
    return old == new and type(was) is type(now)


def _value(manifest: Manifest, field: str, value: Any) -> str:
    if value is _ABSENT or manifest.id.kind == "Secret":
        return ""
    if isinstance(value, dict) and value.keys() == {"name", "value"}:  # the field has the name
        value = value["value"]
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    if not _is_short(text) or (not isinstance(value, bool) and _PRIVATE.search(f"{field} {text}")):
        return ""
    return code(markers.for_people(text or '""'))


def _quotable(part: str) -> str:
    """A list's entry can be named by its own text, such as an argument."""
    is_private = "=" in part and _PRIVATE.search(part)
    return "[…]" if part.startswith("[") and (is_private or not _is_short(part)) else part


def _is_short(text: str) -> bool:
    """A value is shown whole or not at all: the start of a password would escape masking."""
    return text.isprintable() and "\\" not in text and len(text) <= _LONGEST_VALUE


def _rights(before: Any, after: Any) -> Iterator[Edit]:
    old, new = (
        {
            (str(verb), str(resource))
            for each in list_at(rules)
            for verb, resource in product(list_at(each, "verbs"), list_at(each, "resources"))
        }
        for rules in (before, after)
    )
    for does, some in (("grants", new - old), ("takes away", old - new)):
        if some:
            verbs, resources = (sorted(set(e), key=_wide_first) for e in zip(*some, strict=True))
            yield Edit("rights", does, f"rights on {listing(resources, 4)} ({listing(verbs, 4)})")


def _wide_first(name: str) -> tuple[bool, str]:
    return name not in ("*", "secrets", "bind", "escalate", "impersonate"), name


def concern_of(manifest: Manifest) -> str:
    kind = "/".join(manifest.id.group_kind)
    return next((name for name, (of, _) in CONCERNS.items() if re.search(of, kind)), "")


def about_edits(edits: dict[Edit, Reach], changed: set[str]) -> Iterator[Point]:
    """One point for the grave edits that the same objects share, and one for their others."""
    variants = Counter(edit[:3] for edit in edits)
    merged: dict[Edit, Reach] = defaultdict(Reach)
    examples: dict[object, Edit] = {}
    for edit, reach in edits.items():
        example = edit._replace(values=edit.values and f", for example{edit.values}")
        is_varied = variants[edit[:3]] > 2
        key = examples.setdefault(edit[:3], example) if is_varied else edit
        merged[key].add(reach.objects.values(), reach.clusters)
    shared: dict[object, list[Edit]] = defaultdict(list)
    for edit in sorted(merged, key=lambda each: (each.is_of_metadata, _VERBS.index(each.verb))):
        reach = merged[edit]
        shared[not edit.concern, frozenset(reach.objects), frozenset(reach.clusters)].append(edit)

    def rank(some: list[Edit]) -> tuple[bool, bool, bool, int]:
        objects = merged[some[0]].objects
        # The author knows the values that were written, but not what the chart makes of them.
        is_input = all(each.id.group_kind == HELM_RELEASE for each in objects.values())
        return not some[0].concern, is_input, some[0].is_of_metadata, -len(objects)

    for some in sorted(shared.values(), key=rank):
        told = [f"{each.verb} {each.field}{each.values}" for each in some[:_EDITS_IN_A_POINT]]
        told += [f"and {len(some) - len(told):,} more"] if some[len(told) :] else []
        reach = merged[some[0]]
        yield Point(f"In {reach.told(changed, 2)}: {'; '.join(told)}.", tuple(reach.objects))
