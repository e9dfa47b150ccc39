"""What a schema finds wrong with an object. A violation never holds one of its values."""

from enum import Enum, auto

from ci_bot.core.objects import FieldPath
from ci_bot.core.structs import struct


class Applier(Enum):
    KUSTOMIZATION = auto()  # cleans built-in objects up before it sends them
    HELM = auto()  # sends them as they are


class Flaw(Enum):
    UNKNOWN_FIELD = auto()
    TYPE = auto()
    NULL = auto()
    REQUIRED = auto()
    VALUE = auto()  # not in an enum, no match for a pattern, beyond a limit
    QUANTITY = auto()
    BASE64 = auto()
    DUPLICATE = auto()
    NO_NAMESPACE = auto()
    LABEL_TYPE = auto()  # costs the object all of its labels


# The server cannot read such an object, so it says nothing about the rest of it.
_UNREADABLE = {
    Flaw.UNKNOWN_FIELD,
    Flaw.TYPE,
    Flaw.QUANTITY,
    Flaw.BASE64,
    Flaw.DUPLICATE,
    Flaw.NO_NAMESPACE,
}


@struct
class Violation:
    fault: Flaw
    path: FieldPath
    # Completes "it must be …".
    expected: str = ""
    # False if the object applies, but without this field.
    refused: bool = True
    # For an unknown field, the field that was probably meant. For a duplicate, the first entry.
    meant_field: FieldPath | None = None
    # An allowed value close to the one given.
    meant_value: str | None = None
    # The object is refused because `meant_field` is missing.
    meant_is_required: bool = False

    @property
    def unreadable(self) -> bool:
        return self.refused and self.fault in _UNREADABLE


def type_name(value: object) -> str:
    """What a value is, in the words that `Violation.expected` uses."""
    names = {
        bool: "a boolean",
        int: "a number",
        float: "a number",
        str: "a string",
        list: "a list",
        dict: "a map",
    }
    return names.get(type(value), "null")


def is_within(path: FieldPath, outer: FieldPath) -> bool:
    return path[: len(outer)] == outer


def overlap(first: FieldPath, second: FieldPath) -> bool:
    return is_within(first, second) or is_within(second, first)
