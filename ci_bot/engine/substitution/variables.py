"""Gathers a Kustomization's variables."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ci_bot.core import markers
from ci_bot.core.findings import Location
from ci_bot.core.markers import is_ciphertext
from ci_bot.core.objects import FieldPath, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.core.structs import struct
from ci_bot.engine.objects.faults import BadVariableName, VariableSourceMissing
from ci_bot.engine.objects.manifest import Fault, Kustomization, Manifest, Variable
from ci_bot.flux.secrets import as_value, secret_values
from ci_bot.flux.substitution import VARIABLE_NAME, Scope


@struct
class Gone:
    """A variable source that provably will not exist."""

    deleted: Manifest | None = None
    hashed: Manifest | None = None


@struct
class NotInSnapshot:
    """A source that neither git nor the snapshot has. It may have been made since."""

    at: Location


Answer = Manifest | Gone | NotInSnapshot | None


@dataclass
class Variables:
    by_name: dict[str, Variable] = field(default_factory=dict)
    # The entries of substituteFrom that git does not have.
    outside_git: dict[int, ObjectId] = field(default_factory=dict)
    # False if all depends on optional sources: with no variable, Flux substitutes nothing.
    certain: bool = False
    faults: list[Fault] = field(default_factory=list)
    # A line of the cluster's snapshot, if it takes that to know which variables there are.
    snapshot_at: Location | None = None

    @property
    def active(self) -> bool:
        return self.certain or bool(self.outside_git)

    @cached_property
    def scope(self) -> Scope:
        return Scope(
            {name: variable.value for name, variable in self.by_name.items()},
            frozenset(name for name, variable in self.by_name.items() if variable.secret),
            open=bool(self.outside_git),
        )


def sources_of(kustomization: Kustomization) -> list[ObjectId]:
    return [
        kustomization.id.beside("", text_at(entry, "kind"), text_at(entry, "name"))
        for entry in list_at(kustomization.spec, "postBuild", "substituteFrom")
    ]


def gather(
    kustomization: Kustomization, look_up: Callable[[ObjectId], Answer], supplied: Mapping[str, str]
) -> Variables:
    """`supplied` stands in for what git cannot show, and never hides a variable that is unset."""
    post_build = map_at(kustomization.spec, "postBuild")
    variables = Variables(certain=text_at(post_build, "substituteStrategy") == "Always")
    for index, wanted in enumerate(sources_of(kustomization)):
        optional = value_at(post_build, "substituteFrom", index, "optional") is True
        found = look_up(wanted)
        if isinstance(found, Manifest):
            variables.by_name |= {each.name: each for each in _held_by(found)}
            variables.snapshot_at = found.snapshot_at or variables.snapshot_at
        elif isinstance(found, NotInSnapshot) and optional:
            variables.snapshot_at = variables.snapshot_at or found.at
        elif not isinstance(found, Gone):
            variables.outside_git[index] = wanted
            variables.certain |= not optional
        elif not optional:
            variables.faults.append(
                VariableSourceMissing(index, wanted, found.deleted, found.hashed)
            )
    for name, value in map_at(post_build, "substitute").items():
        path = ("spec", "postBuild", "substitute", name)
        variables.by_name[name] = _variable(name, as_value(value), kustomization.manifest, path)
    for name, text in supplied.items():
        known = variables.by_name.get(name)
        if markers.is_unknown(known.value) if known else variables.outside_git:
            variables.by_name[name] = _variable(name, text, None, ())
    variables.certain |= bool(variables.by_name)
    variables.faults += [
        BadVariableName(variable)
        for name, variable in variables.by_name.items()
        if not VARIABLE_NAME.fullmatch(name) and not markers.is_unknown(name)
    ]
    return variables


def _held_by(holder: Manifest) -> Iterator[Variable]:
    if holder.id.kind == "Secret":
        for name, (place, text) in secret_values(holder.data).items():
            yield _variable(name, text, holder, (place, name))
    else:
        for name, value in map_at(holder.data, "data").items():
            yield _variable(name, as_value(value), holder, ("data", name))


def _variable(name: str, text: str | None, holder: Manifest | None, path: FieldPath) -> Variable:
    if text is None or is_ciphertext(text):
        return Variable(name, markers.unknown(name), False, holder, path)
    secret = holder is not None and (
        holder.id.kind == "Secret" or value_at(holder.masked, *path) != value_at(holder.data, *path)
    )
    return Variable(name, text.replace("\n", ""), secret, holder, path)
