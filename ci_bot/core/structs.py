"""Dataclasses that are quick to define, and that only mypy keeps from being changed.

`@dataclass(frozen=True)` compiles six methods for each class at every start of Python, which was a
quarter of a small review. Here only `__init__` is compiled.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def struct(cls: _Class) -> _Class:
    """Two are equal if their class and their fields are."""
    made: Any = entity(cls)
    compared: Callable[[object], object] = attrgetter(
        "__class__", *(each.name for each in fields(made) if each.compare)
    )

    def equals(self: object, other: object) -> bool:
        return type(other) is type(self) and compared(self) == compared(other)

    made.__eq__ = equals
    made.__hash__ = lambda self: hash(compared(self))
    return cls


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def entity(cls: _Class) -> _Class:
    """Each is equal only to itself."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` works one out, slowly
    made: Any = dataclass(cls, eq=False, repr=False)
    made.__repr__ = _with_fields
    return cls


def _with_fields(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
