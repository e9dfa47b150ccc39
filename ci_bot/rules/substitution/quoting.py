"""A variable's value breaks the YAML around it, and how to quote it."""

import re
from dataclasses import replace
from typing import NamedTuple

from ci_bot.core.findings import Fix, Location
from ci_bot.core.objects import FieldPath, dotted, value_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import source_line, trim_lines
from ci_bot.core.yaml.parser import YamlError, parse
from ci_bot.core.yaml.values import load
from ci_bot.flux.expressions import ExpressionError
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import QUOTE, Resolved, Use, substitute
from ci_bot.rules.api import (
    Draft,
    Inventory,
    Manifest,
    Rendering,
    error,
    faults,
    locate,
    locate_use,
    named,
    spot,
)
from ci_bot.rules.substitution.definitions import lead_for

SUBSTITUTION_BREAKS_YAML = error(
    "substitution-breaks-yaml",
    summary="A variable's value breaks the YAML around it",
    example='`host: "${HOST}"` with `*.example.com`: kustomize drops the quotes',
    remedy="write `\"${quote:='}${HOST}${quote:='}\"`",
)


# What makes kustomize print a text in double quotes, and how to be rid of it.
_TRAILING_SPACE = re.compile(" +$", re.M)
_FORCES_DOUBLE_QUOTES = (
    (re.compile("\r"), "has a Windows line ending", "Save the file with Unix line endings."),
    (re.compile("\t"), "has a tab", "Write spaces in place of each tab in the text."),
    (re.compile("[\U00010000-\U0010ffff]"), "has an emoji", "Take each emoji out of the text."),
    (_TRAILING_SPACE, "ends in a space", "Remove the space at the end of {lines}."),
)
_QUOTES = ('"', "'")


def stable_name(manifest: Manifest) -> str:
    """A generated object's hash changes with every edit, which must not make an old fault new."""
    return without_hash(manifest.label)


def broken_yaml(view: Inventory, rendering: Rendering, fault: faults.BrokenBySubstitution) -> Draft:
    manifest = fault.manifest
    use = _breaking_use(rendering, fault)
    if use is None:
        return SUBSTITUTION_BREAKS_YAML.at(
            manifest.at(),
            f"{named(manifest)} is no longer valid YAML after substitution: {fault.error.problem}.",
            "Check the values of its variables for quotes, `: ` and ` #`.",
        )
    path, at = locate_use(manifest, use)
    variable = rendering.variables.by_name.get(use.name)
    visible = not use.secret and manifest.id.kind != "Secret" and use.result
    value = (
        f"The value {code(use.result)}"
        if visible
        else "The value"
        if use.result
        else "The empty value"
    )
    set_at = locate(variable)
    why, hint, place, fix = _quoting_advice(view, manifest, use, path, set_at)
    if use.resolved is Resolved.UNDEFINED:
        lead = lead_for(view, rendering, use.name)
        why, hint = "It is not defined.", lead.advice if lead else "Define it in `postBuild`."
        place, fix = None, None
    return SUBSTITUTION_BREAKS_YAML.at(
        place or at,
        f"{value} of {code('${' + use.name + '}')} breaks the YAML of {named(manifest)} at "
        f"{code(dotted(path))}. {why}",
        hint,
        object=manifest,
        key=f"{stable_name(manifest)} {dotted(path)} {use.name}",
        related={"where the variable is used": at, "where it is set": set_at},
        fix=fix,
    )


def _breaking_use(rendering: Rendering, fault: faults.BrokenBySubstitution) -> Use | None:
    """The use that breaks the text when every later variable is given a harmless value."""
    manifest, scope = fault.manifest, rendering.variables.scope
    uses = [use for use in manifest.uses if use.needed]
    names = list(dict.fromkeys(use.name for use in uses))
    # A quote character only makes sense together with its partner.
    names = [name for name in names if scope.values.get(name) not in _QUOTES]
    for index, name in enumerate(names):
        harmless = dict.fromkeys(names[index + 1 :], "x")
        try:
            load(
                substitute(
                    manifest.built.text, replace(scope, values={**scope.values, **harmless})
                ).text
            )
        except YamlError as error:
            line = (
                error.context_line
                if error.context_line <= error.line and "scalar" in error.context
                else error.line
            )
            text = manifest.built.text
            own = (use for use in uses if use.name == name)
            return min(
                own, key=lambda use: abs(text.count("\n", 0, use.expression.start) + 1 - line)
            )
        except ExpressionError:
            return None
    return None


class _Advice(NamedTuple):
    why: str
    hint: str
    # The line to edit, if it is not the one that uses the variable.
    place: Location | None = None
    fix: Fix | None = None


def _quoting_advice(
    view: Inventory, manifest: Manifest, use: Use, path: FieldPath, set_at: Location | None
) -> _Advice:
    line = manifest.built.text.count("\n", 0, use.expression.start) + 1
    nodes = (node for root in parse(manifest.built.text).documents for _, node in root.walk())
    styles = (
        n.style
        for n in nodes
        if n.shape == "scalar" and n.line <= line <= n.last_line and "${" in n.text
    )
    style = next(styles, "")
    if style == '"':
        return _in_double_quotes(view, manifest, path)
    if style == "'":
        return _Advice(
            "kustomize prints this text in single quotes, which a `'` in the value ends.",
            "Write `''` for each `'` in the value, or make the text a block of several lines.",
        )
    text = str(value_at(manifest.built.data, *path))
    if any(
        each.result in _QUOTES and text.startswith(each.expression.text) for each in manifest.uses
    ):
        if use.result.startswith(_QUOTES) and use.result.endswith(use.result[0]):
            return _Advice(
                "It has quotes of its own, and the text puts quotes around it too.",
                "Take the inner quotes out of the value.",
                set_at,
            )
        return _Advice(
            "The text puts quotes around it, which the same quote in the value ends.",
            "Escape that quote in the value: `''` between single quotes, `\\\"` between double.",
            set_at,
        )
    quote = """${quote:="}""" if "'" in use.result and not use.secret else QUOTE
    return _Advice(
        "kustomize removes any quotes around a variable, so Flux reads the value as YAML syntax.",
        f"Put {code(quote)} before and after the whole text. Flux turns it into a quote.",
    )


def _in_double_quotes(view: Inventory, manifest: Manifest, path: FieldPath) -> _Advice:
    effect = "kustomize prints the text in double quotes, which a quote or a backslash then breaks."
    lines, found = str(value_at(manifest.built.data, *path)).split("\n"), spot(manifest, *path)
    for pattern, has, remedy in _FORCES_DOUBLE_QUOTES:
        numbers = [n for n, line in enumerate(lines, 1) if pattern.search(line)]
        if not numbers:
            continue
        # Only in a block or a file does each line of the text have a line of its own.
        places = [found.inner_place()(n) if found else None for n in numbers]
        own = [at for at in places if at and pattern.search(source_line(view.tree, at) or "")]
        if len(own) < len(places):
            return _Advice(f"A line of the text {has}, so {effect}", remedy.format(lines="it"))
        which = "this line"
        if len(own) > 1:
            which += f", and of {listing(own[1:])}"
        fix = trim_lines(view.tree, own[0], own[-1]) if pattern is _TRAILING_SPACE else None
        return _Advice(f"This line {has}, so {effect}", remedy.format(lines=which), own[0], fix)
    return _Advice(effect, 'Write `\\"` for each `"` in the value, and `\\\\` for each `\\`.')
