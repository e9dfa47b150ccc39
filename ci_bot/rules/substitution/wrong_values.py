"""Substitution that succeeds with the wrong value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import ALIKE_PATHS, LIKE_A_TYPO, likeness
from ci_bot.core.objects import dotted, value_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import escape_variable, rename_key, set_value
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import OPT_OUT, Resolved, Use
from ci_bot.rules.api import (
    Draft,
    FleetChange,
    Inventory,
    Manifest,
    Rendering,
    Trait,
    Variable,
    check,
    hold,
    locate,
    locate_use,
    named,
    warning,
)
from ci_bot.rules.substitution import failures
from ci_bot.rules.substitution.definitions import setting_of

VARIABLE_FALLS_BACK = warning(
    "variable-falls-back",
    summary="A variable takes its default, while a similar one is set",
    example="`VOLSYNC_CAPACITY` is set, but the file now has `${BACKUP_CAPACITY:=5Gi}`",
    remedy="use one name in both places",
)
SCRIPT_VARIABLE_BLANKED = warning(
    "script-variable-blanked",
    summary="Flux blanks a variable of a shell script",
    example="`rm -rf ${DIR}/` in a script that Flux substitutes",
    remedy="write `$${DIR}`",
    traits=Trait.URGENT | Trait.PER_OBJECT,
)
QUOTED_TWICE = hold(
    "quoted-twice",
    summary="Quote marks end up inside a value",
    example="""`ID: '"123"'` is used as `${quote:='}${ID}${quote:='}`""",
    remedy="take the inner quotes out of the value",
)

_QUOTED = re.compile(r"""(['"]).*\1""")
_DEFAULTED = (Resolved.DEFAULT, Resolved.ASSUMED_DEFAULT)
# Names that the change itself swaps need little likeness; any others, nearly all their letters.
_LIKE_WHEN_SWAPPED = 0.5
_AMOUNT = re.compile(r"\d+(\.\d+)?[A-Za-z]{0,2}")
_SCRIPT_FIELDS = {"command", "args", "script"}


class _Fallback(NamedTuple):
    view: Inventory
    manifest: Manifest
    use: Use
    idle: Variable


@check.fleet
def fallbacks(fleet: FleetChange) -> Iterator[Draft]:
    """One finding for a shared file, however many Kustomizations still set the old name."""
    groups: dict[tuple[Location | None, str, str], list[_Fallback]] = defaultdict(list)
    for change in fleet.clusters:
        for key, after in change.after.items():
            before = change.before.get(key)
            if not after.ok or change.was_hidden(key):
                continue
            for manifest, use, idle in _fallbacks(before, after):
                set_before = before is not None and idle.name in before.variables.by_name
                at = None if set_before else locate(idle)
                place = at or locate_use(manifest, use)[1], use.name, idle.name
                groups[place].append(_Fallback(change.head, manifest, use, idle))
    for (at, _, _), group in groups.items():
        yield _worded(at, group)


def _fallbacks(
    before: Rendering | None, after: Rendering
) -> Iterator[tuple[Manifest, Use, Variable]]:
    defined, uses = after.variables.by_name, _uses(after)
    defaults = {
        use.name: (manifest, use)
        for manifest, use in reversed(uses)
        if use.resolved in _DEFAULTED and use.needed and use.name not in defined
    }
    if not defaults:
        return
    unused = defined.keys() - {use.name for _, use in uses}
    was_defined = before.variables.by_name if before else {}
    was_used = {use.name for _, use in _uses(before)} if before else set()
    for name, (manifest, use) in defaults.items():
        scores = {}
        for idle in (defined[each] for each in sorted(unused)):
            is_fresh = idle.name not in was_defined
            use_renamed = idle.name in was_used and not is_fresh and name not in was_used
            setting_renamed = is_fresh and name in was_defined and name in was_used
            # A shared ConfigMap holds many variables that only others use.
            is_own = idle.field[:1] == ("spec",)
            brought = idle.name in was_used or (is_own and (is_fresh or name not in was_used))
            needed = _LIKE_WHEN_SWAPPED if use_renamed or setting_renamed else LIKE_A_TYPO
            score = _likeness(name, idle.name)
            if is_own and name not in was_used and _stands_in_for(idle, use, after):
                needed = _LIKE_WHEN_SWAPPED
            if (brought or setting_renamed) and score >= needed and idle.value != use.result:
                scores[idle] = score
        if scores:
            yield manifest, use, max(scores, key=scores.__getitem__)


def _stands_in_for(idle: Variable, use: Use, rendering: Rendering) -> bool:
    """`VOLSYNC_CAPACITY: 50Gi` beside a new `${KOPIUR_CAPACITY:=5Gi}`: only the prefix differs."""
    ending = idle.name.partition("_")[2]
    if not ending or ending != use.name.partition("_")[2]:
        return False
    # One word says little, unless both values are amounts.
    if "_" not in ending and not all(map(_AMOUNT.fullmatch, (idle.value, use.result))):
        return False
    # What a parent patches into all its children is idle in most of them.
    set_at, own = locate(idle), rendering.kustomization.manifest
    defined_at = own and locate(own, "metadata", "name")
    return bool(set_at and defined_at and set_at.file == defined_at.file)


def _uses(rendering: Rendering) -> list[tuple[Manifest, Use]]:
    return [(each, use) for each in rendering.manifests.values() for use in each.uses]


def _likeness(one: str, other: str) -> float:
    same_ending = one.lower().rpartition("_")[2] == other.lower().rpartition("_")[2]
    return max(likeness(one, other), _LIKE_WHEN_SWAPPED if same_ending else 0)


def _worded(at: Location | None, group: list[_Fallback]) -> Draft:
    cluster, manifest, use, idle = group[0]
    hidden = any(e.manifest.id.kind == "Secret" or e.use.secret or e.idle.secret for e in group)
    values = sorted({each.idle.value for each in group})
    shown = not hidden and not any(map(is_unknown, [use.result, *values]))
    to_what = f" to {listing(values)}" if shown else ""
    where = " in git" if use.resolved is Resolved.ASSUMED_DEFAULT else ""
    settings = [locate(each.idle) for each in group]
    old, new = (idle.name, use.name) if at in settings else (use.name, idle.name)
    draft = VARIABLE_FALLS_BACK.at(
        at,
        f"{code(idle.name)} is set{to_what} but not used, while "
        f"{code(use.name)} is not set{where} and falls back to "
        f"{code(use.result) if shown else 'its default'}.",
        "Give the variable the same name where it is set and where it is used.",
        object=manifest if len({e.manifest.label for e in group}) == 1 else None,
        key=f"{idle.name} {use.name}",
        related={"where it is used": locate_use(manifest, use)[1], "where it is set": settings},
        fix=rename_key(cluster.tree, at, old, new) or set_value(cluster.tree, at, old, new),
    )
    owners = dict.fromkeys(each.manifest.owner for each in group)
    return draft.on(*sorted({each.view.name for each in group})).about(*owners)


@check.kustomization
def blanked_variables(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    """Undefined variables, with those of shell scripts told apart."""
    in_scripts = dict(_blanked_in_scripts(view, rendering))
    yield from in_scripts.values()
    others = failures.blanked_variables(view, rendering)
    yield from (each for each in others if each.key not in in_scripts)


def _blanked_in_scripts(view: Inventory, rendering: Rendering) -> Iterator[tuple[str, Draft]]:
    if view.cluster.flux_for(rendering.kustomization.id).strict:
        return  # nothing is blanked there: the Kustomization fails
    for manifest in rendering.manifests.values():
        for use in {
            use.name: use for use in reversed(manifest.uses) if failures.has_effect(manifest, use)
        }.values():
            undefined = use.resolved is Resolved.UNDEFINED
            # No source outside git is likely to define what the script assigns itself.
            is_own = (
                use.resolved is Resolved.UNKNOWN
                and use.name not in rendering.variables.by_name
                and _assigns(manifest.built.text, use.name)
            )
            if not (undefined or is_own):
                continue
            path, at = locate_use(manifest, use)
            text = str(value_at(manifest.built.data, *path))
            is_script = (
                text.startswith("#!")
                or not _SCRIPT_FIELDS.isdisjoint(path[-2:])
                or dotted(path).endswith((".sh", ".bash"))
            )
            if is_script and _is_meant_for_the_shell(rendering, use, text, undefined):
                subject = f"{without_hash(manifest.label)} {use.name}"
                yield subject, _blanked(view, manifest, use, at, subject)


def _is_meant_for_the_shell(rendering: Rendering, use: Use, script: str, undefined: bool) -> bool:
    misspelt = any(_likeness(use.name, each) >= ALIKE_PATHS for each in rendering.variables.by_name)
    return _assigns(script, use.name) or (undefined and not misspelt)


def _assigns(script: str, name: str) -> bool:
    word = re.escape(name)
    pattern = rf"(?<![\w-]){word}=(?![^\n]*\$\{{{word}\b)|\b(for|read( -\w+)*) {word}\b"
    return re.search(pattern, script) is not None


def _blanked(
    view: Inventory, manifest: Manifest, use: Use, at: Location | None, subject: str
) -> Draft:
    is_secret = manifest.id.kind == "Secret"
    written = f"${{{use.name}}}" if is_secret else use.expression.text
    # The escape would take the value from the clusters that have one.
    is_mechanical = not is_secret and not setting_of(view, use.name)
    return SCRIPT_VARIABLE_BLANKED.at(
        at,
        f"Flux replaces {code(written)} with nothing before the script in {named(manifest)} runs, "
        "so the shell never sees that variable.",
        f"Write {code('$' + written)}, or give the object the annotation `{OPT_OUT}: disabled`. "
        "If Flux should fill it in, define it in `postBuild`.",
        object=manifest,
        key=subject,
        fix=escape_variable(view.tree, at, written) if is_mechanical else None,
    ).holding(use.resolved is Resolved.UNDEFINED and view.cluster.flux.may_be_strict)


@check.kustomization
def doubled_quotes(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    """The two ways to keep a number a string do not mix."""
    for manifest in rendering.manifests.values():
        for before, use, after in zip(
            manifest.uses, manifest.uses[1:], manifest.uses[2:], strict=False
        ):
            is_wrapped = before.result == after.result in ("'", '"') and _adjoin(before, use)
            if not (is_wrapped and _adjoin(use, after) and _QUOTED.fullmatch(use.result)):
                continue
            variable = rendering.variables.by_name.get(use.name)
            used_at, set_at = locate_use(manifest, use)[1], variable and locate(variable)
            yield QUOTED_TWICE.at(
                set_at or used_at,
                f"{code(use.name)} has quotes inside its value, and {named(manifest)} puts quotes "
                "around it too, so the quote marks become part of the text.",
                "Take the inner quotes out of the value.",
                object=manifest,
                key=f"{without_hash(manifest.label)} {use.name}",
                related={"where it is used": used_at},
            )


def _adjoin(first: Use, second: Use) -> bool:
    return first.expression.start + len(first.expression.text) == second.expression.start
