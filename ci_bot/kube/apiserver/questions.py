"""What a server is asked, and its answers as field paths and reasons that repeat no value."""

import hashlib
import json
import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from ci_bot.core.objects import CRD, FieldPath, Json, ObjectId, list_at, text_at, value_at
from ci_bot.core.structs import struct

if TYPE_CHECKING:
    from ci_bot.kube.apiserver.client import Answer

HIDDEN = "<hidden>"

_SHORT_WORD = 5
_STEP = re.compile(r"\[(?P<inside>(?:\"(?:[^\"\\]|\\.)*\"|[^\]])*)\]|\.?(?P<name>[^.\[]+)")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LABEL = re.compile(r"(Invalid value|Unsupported value|Duplicate value|Not found|Too many): ")
# The first comes on top of a real cause. The second is about a Namespace, and none is stored.
_BESIDE_THE_POINT = re.compile("validation rules were not checked|admin access")
_TYPED_PATCH = re.compile(r"failed to create typed \w+ object \(.*?\): (?:errors:\s+)?", re.DOTALL)
_WARNING = re.compile(r"(?:(?P<field>(?:spec|metadata)[.\[]\S+): )?(?P<detail>.*)", re.DOTALL)
# The server says the first of its own default, and the second of the formats that generators write.
_IDLE_WARNING = re.compile("SessionAffinity is ignored|unrecognized format")


def is_crd(data: Json) -> bool:
    return ObjectId.of(data).group_kind == CRD


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


class When(Enum):
    ALWAYS = auto()
    UPDATE = auto()  # a new object would be accepted: the field cannot change
    CREATE = auto()  # the object that exists is excused


@struct
class Cause:
    """One reason for a refusal. `detail` can still hold parts of values: see `scrubbed`."""

    # It may lead to a field that the object lacks.
    path: FieldPath
    # Kubernetes' own word: Invalid, Required, Forbidden, NotFound, Duplicate, …
    reason: str
    detail: str
    when: When = When.ALWAYS
    # Whether `force` would have Flux delete the object and create it again.
    triggers_force: bool = True


def causes_of(answer: "Answer", data: Json) -> tuple[Cause, ...]:
    if answer.ok:
        return ()
    listed = list_at(answer.body, "details", "causes") if answer.status == 422 else []
    causes = [_listed_cause(entry, data) for entry in listed]
    if not causes:
        return (_unlisted_cause(answer, data),)
    return tuple(dict.fromkeys(c for c in causes if not _BESIDE_THE_POINT.search(c.detail)))


def warnings_of(answer: "Answer", data: Json) -> tuple[Cause, ...]:
    """What the server remarks on an object that it accepts."""
    said = (_WARNING.fullmatch(each) for each in answer.warnings if not _IDLE_WARNING.search(each))
    return tuple(
        Cause(field_path(each["field"] or "", data), "Warning", each["detail"])
        for each in said
        if each and answer.ok
    )


def scrubbed(text: str, values: Iterable[str]) -> str:
    """Hide secret values, each word of them, and whatever the server put in quotes."""
    words = {word for value in values for word in (value, *re.split(r"[\W_]+", value)) if word}
    text = re.sub(rf"{_QUOTED}|U\+[0-9A-F]{{4,}} '.'|(?<=character )'.+?'", HIDDEN, text)
    if not words:
        return text
    # A short word counts only on its own, or no message would be left to read.
    patterns = [
        re.escape(word) if len(word) > _SHORT_WORD else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        for word in sorted(words, key=len, reverse=True)
    ]
    return re.sub("|".join([HIDDEN, *patterns]), HIDDEN, text, flags=re.IGNORECASE)


def _listed_cause(entry: Json, data: Json) -> Cause:
    field, message = text_at(entry, "field"), text_at(entry, "message")
    # Inside the server, a schema that all versions of a CRD share has a place of its own.
    field = re.sub(r"^spec\.validation(?=\.openAPIV3Schema)", "spec.versions[0].schema", field)
    path = () if field in ("<nil>", "[]") else field_path(field, data)
    shown = ""
    if label := _LABEL.match(message):
        shown, message = _split_value(message[label.end() :])
        message = message or label[1].lower()
    message = re.sub(r"^((Required value|Forbidden|Too long): |Required value$)", "", message)
    message = message.removeprefix(f"{field} in body ").partition("\n")[0]
    # A Job's labels must hold its uid, which only this server has given it.
    message = re.sub(r"'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}'", "the object's uid", message)
    reason = text_at(entry, "reason").removeprefix("FieldValue")
    return Cause(_narrowed(path, data, shown), reason, _without_examples(message))


def _split_value(text: str) -> tuple[str, str]:
    """The value that a message starts with, and the rest. It may be JSON or Go syntax."""
    depth = 0
    for token in re.finditer(rf"{_QUOTED}|[{{\[(]|[}}\])]|: ", text):
        if token[0] == ": " and depth <= 0:
            return text[: token.start()], text[token.end() :]
        if token[0] in ("{", "[", "("):
            depth += 1
        elif token[0] in ("}", "]", ")"):
            depth -= 1
    return text, ""


def _without_examples(message: str) -> str:
    return re.sub(r" \((e\.g\. |regex used for validation).*\)$", "", message)


def _narrowed(path: FieldPath, data: Json, shown: str) -> FieldPath:
    """The server names a map of labels, and shows the one key or value that it means."""
    entries = value_at(data, *path)
    if isinstance(entries, dict) and shown.startswith('"'):
        for key, value in entries.items():
            if shown in (json.dumps(text, ensure_ascii=False) for text in (key, value)):
                return (*path, key)
    is_name = shown == json.dumps(text_at(data, "metadata", "name"), ensure_ascii=False)
    # It copies a Job's name into labels, and finds it too long there.
    return ("metadata", "name") if is_name and "labels" in path else path


def _unlisted_cause(answer: "Answer", data: Json) -> Cause:
    """Faults in reading an object come as text, which may quote any part of it."""
    message = text_at(answer.body, "message") or f"HTTP status {answer.status}"
    path: FieldPath = ()
    if typed := _TYPED_PATCH.search(message):
        field, _, message = message[typed.end() :].partition("\n")[0].partition(": ")
        path = field_path(field, data)
    elif struct := re.search(r"Go struct field \w*\.(\S+) of type (\S+)", message):
        path, message = field_path(struct[1], data), f"cannot be read as {struct[2]}"
    message = re.sub(r",? got .*| for key .*", "", message.partition("\n")[0])
    return Cause(path, "Unreadable", message, triggers_force=answer.status in (409, 422))


def field_path(field: str, data: Json) -> FieldPath:
    """Reads `spec.ports[0].port`, `data[a.b]` and `.env[name="A"]` against the object."""
    path: list[str | int] = []
    value: Any = data
    while field and (found := _STEP.match(field)):
        step: str | int | None = found["name"] or found["inside"]
        length = found.end()
        if isinstance(value, list):
            step = _index(found["inside"] or "", value)
        elif isinstance(value, dict) and found["name"]:
            # A key of a map may hold dots itself.
            rest = field.removeprefix(".")
            keys = [key for key in value if re.match(rf"{re.escape(key)}($|[.\[])", rest)]
            step = max(keys, key=len, default=step)
            length = len(field) - len(rest) + len(str(step))
        if step in ("labels", "annotations") and isinstance(value_at(value, "metadata"), dict):
            path.append("metadata")  # left out for a pod template
            value = value["metadata"]
        if step is None or (value is None and str(step).isdecimal()):
            break
        if not isinstance(value, list | dict | None):
            break
        path.append(step)
        value, field = value_at(value, step), field[length:]
    return tuple(path)


def _index(inside: str, items: list[Any]) -> int | None:
    if inside.isdecimal():
        return int(inside) if int(inside) < len(items) else None
    wanted = re.findall(rf"(\w+)=({_QUOTED}|[^,]*)", inside)
    for index, item in enumerate(items):
        if wanted and all(str(value_at(item, k)) in (v.strip('"'), "None") for k, v in wanted):
            return index
    return None


@struct
class Question:
    """Objects are in the form in which they are applied."""

    head: Json
    # What the cluster holds now, if anything.
    base: Json | None = None
    # For a custom kind: its CRD after the change, and before it if that was different.
    crd: Json | None = None
    old_crd: Json | None = None
    kubernetes: tuple[int, int] | None = None


@struct
class Verdict:
    causes: tuple[Cause, ...] = ()
    # False if the server does not have the kind, or refuses its CRD.
    served: bool = True
    warnings: tuple[Cause, ...] = ()


class BoundPolicy(NamedTuple):
    """A policy's spec, without parameters, and the `matchResources` of a binding."""

    spec: Json
    match_resources: Json


@struct
class PolicyTrial:
    policies: list[BoundPolicy]
    # The metadata of each namespace that the objects are in.
    namespaces: dict[str, Json]
    questions: list[Question]


class Objection(NamedTuple):
    policy: int
    message: str


@struct
class PolicyTrialResult:
    # The policies that the server does not accept.
    invalid: frozenset[int]
    # For each question. None if the object never got as far as the policies.
    objections: list[list[Objection] | None]
