"""Post-build substitution fails, or quietly does what nobody meant."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ci_bot.core.findings import Fix, Location
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, dotted, value_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value, source_line, trim_lines
from ci_bot.core.yaml.parser import YamlError, parse
from ci_bot.core.yaml.values import load
from ci_bot.flux.expressions import ExpressionError, errors_in
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import OPT_OUT, QUOTE, Resolved, Use, substitute
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Draft,
    Inventory,
    Manifest,
    Rendering,
    Trait,
    check,
    error,
    faults,
    locate,
    named,
    warning,
)
from ci_bot.rules.api.lines import (
    lead_for,
    locate_offset,
    locate_spec,
    locate_use,
    locate_variable,
    spot,
)

_LIKE_A_SECRET = re.compile("PASS(WORD)?$|TOKEN$|SECRET$|_KEY$", re.I)

SUBSTITUTION_SYNTAX = error(
    "substitution-syntax",
    summary="Flux cannot parse a `${…}` expression",
    example="`${FILES[@]}` in a script",
    remedy="write `$${FILES[@]}`, or switch substitution off for the object",
)
SUBSTITUTION_BREAKS_YAML = error(
    "substitution-breaks-yaml",
    summary="A variable's value breaks the YAML around it",
    example='`host: "${HOST}"` with `*.example.com`: kustomize drops the quotes',
    remedy="write `\"${quote:='}${HOST}${quote:='}\"`",
)
UNDEFINED_IN_STRICT_MODE = error(
    "undefined-variable-strict",
    summary="An undefined variable fails a cluster with strict substitution",
    example="a dashboard's `${DS_PROMETHEUS}` on Flux 2.9, where that is the default",
    remedy="define it, or write `$${DS_PROMETHEUS}`",
    traits=Trait.OF_VARIABLES | Trait.OF_FLAGS | Trait.PER_OBJECT,
)
UNDEFINED_VARIABLE = warning(
    "undefined-variable",
    summary="An undefined variable becomes nothing",
    example="a dashboard's `${DS_PROMETHEUS}` becomes nothing",
    remedy="define it, or write `$${DS_PROMETHEUS}`",
    traits=Trait.PER_OBJECT,
    follows_from=echoes.warns_at_an_error,
)
VARIABLE_SOURCE_MISSING = error(
    "variable-source-missing",
    summary="What `substituteFrom` names will not exist",
    example="the ConfigMap that `substituteFrom` names is renamed, or gets a hash",
    remedy="use the new name; `disableNameSuffixHash: true`",
    traits=Trait.OF_VARIABLES,
)
BAD_VARIABLE_NAME = error(
    "bad-variable-name",
    summary="A key of a variable source is no valid variable name",
    example="the key `ca.crt` in a `substituteFrom` ConfigMap, used or not",
    remedy="move the key to another object",
    traits=Trait.OF_VARIABLES,
)

_OPT_OUT = f"the annotation `{OPT_OUT}: disabled`"
# What makes kustomize print a text in double quotes, and how to be rid of it.
_TRAILING_SPACE = re.compile(" +$", re.M)
_FORCES_DOUBLE_QUOTES = (
    (re.compile("\r"), "has a Windows line ending", "Save the file with Unix line endings."),
    (re.compile("\t"), "has a tab", "Write spaces in place of each tab in the text."),
    (re.compile("[\U00010000-\U0010ffff]"), "has an emoji", "Take each emoji out of the text."),
    (_TRAILING_SPACE, "ends in a space", "Remove the space at the end of {lines}."),
)
_QUOTES = ('"', "'")


@check.failure
def failed_substitution(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    for fault in rendering.faults:
        match fault:
            case faults.BadExpression():
                yield _bad_expression(view, fault)
            case faults.BrokenBySubstitution():
                yield _broken_yaml(view, rendering, fault)
            case faults.UndefinedVariable():
                yield _undefined(view, rendering, fault.manifest, fault.use, strict=True)
            case faults.VariableSourceMissing():
                yield _source_missing(rendering, fault)
            case faults.BadVariableName(variable=variable):
                yield BAD_VARIABLE_NAME.at(
                    locate_variable(variable) or locate_spec(rendering.kustomization, "postBuild"),
                    f"{code(variable.name)} is not a valid variable name, which fails the "
                    "Kustomization even if nothing uses it.",
                    "Use only letters, digits and `_`, or move the key to an object that "
                    "`substituteFrom` does not name.",
                    related={"what reads it": locate_spec(rendering.kustomization, "postBuild")},
                )


def blanked_variables(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    """Without strict mode, an undefined variable becomes nothing."""
    failing = {f.use.name for f in rendering.faults if isinstance(f, faults.UndefinedVariable)}
    for manifest in rendering.manifests.values():
        undefined = [
            u for u in manifest.uses if u.resolved is Resolved.UNDEFINED and has_effect(manifest, u)
        ]
        for use in {use.name: use for use in reversed(undefined)}.values():
            if use.name not in failing and not _is_only_described(manifest, use):
                # Strict mode gets here only if a snapshot is what lacks the variable.
                strict = bool(rendering.variables.snapshot_at) and view.cluster.flux.strict
                yield _undefined(view, rendering, manifest, use, strict=strict)


def has_effect(manifest: Manifest, use: Use) -> bool:
    """kustomize drops YAML's own comments, so one that is left is a script's or a config file's."""
    text, start = manifest.built.text, use.expression.start
    line = text[text.rfind("\n", 0, start) + 1 : start]
    return use.needed and not re.match(r" *#( |$)", line)


def _is_only_described(manifest: Manifest, use: Use) -> bool:
    """Flux's own CRDs explain substitution, with examples."""
    is_crd = manifest.id.kind == "CustomResourceDefinition"
    return is_crd and locate_use(manifest, use)[0][-1:] == ("description",)


def _bad_expression(view: Inventory, fault: faults.BadExpression) -> Draft:
    """One for an object: the first that the change brings or, failing that, the first."""
    manifest, known = fault.manifest, _bad_on_base(view, fault.manifest)
    brought = (each for each in errors_in(manifest.built.text) if each.expression not in known)
    error = next(brought, fault.error)
    written = error.expression
    path, at = locate_offset(manifest, error.start, written)
    secret = manifest.id.kind == "Secret" or bool(manifest.secrets)
    shown = "${…}" if secret else written
    draft = SUBSTITUTION_SYNTAX.at(
        at,
        f"Flux cannot substitute {code(shown)} in {named(manifest)}: {error.problem}.",
        f"If it is meant for the application, write {code('$' + shown)}, or give the object "
        f"{_OPT_OUT}.",
        object=manifest,
        key=f"{_stable_name(manifest)} {dotted(path)} {written}",
        fix=None if secret else set_value(view.tree, at, written, f"${written}"),
    )
    return draft.new_if(written not in known)


def _bad_on_base(view: Inventory, manifest: Manifest) -> set[str]:
    before = view.previous and view.previous.rendered(manifest.owner.key)
    return {
        error.expression
        for fault in (before.faults if before else ())
        if isinstance(fault, faults.BadExpression)
        and _stable_name(fault.manifest) == _stable_name(manifest)
        for error in errors_in(fault.manifest.built.text)
    }


def other_than_defining(manifest: Manifest, use: Use, defined: Iterable[str]) -> str:
    """Advice, where to define the variable would be wrong, or would leak a password."""
    name, text = use.name, manifest.built.text
    if manifest.id.kind == "Secret" or nearest(name, defined):
        return ""
    escape = f"write {code('$' + use.expression.text)}"
    if manifest.id.group_kind == KUSTOMIZATION:
        return (
            f"Its parent {code(manifest.owner.label)} substitutes this spec first. Define it in "
            f"the parent or, if it is for this Kustomization's own substitution, {escape}."
        )
    if _LIKE_A_SECRET.search(name) or re.search(rf"name: {name}$|^ *{name}: [^$]", text, re.M):
        return (
            f"It looks like the application's own, so {escape}, or give the object {_OPT_OUT}. "
            "Defining it in `postBuild` would write its value into the manifests."
        )
    return ""


def _undefined(
    view: Inventory, rendering: Rendering, manifest: Manifest, use: Use, *, strict: bool
) -> Draft:
    written = use.expression.text if manifest.id.kind != "Secret" else f"${{{use.name}}}"
    _, at = locate_use(manifest, use)
    lead = lead_for(view, rendering, use.name)
    close = nearest(use.name, rendering.variables.by_name)
    escape = f"write {code('$' + written)}"
    advice = (f"Did you mean {code(close)}? Otherwise define" if close else "Define") + (
        f" it in `postBuild`, or {escape} if it is meant for the application."
    )
    advice = other_than_defining(manifest, use, rendering.variables.by_name) or advice
    outcome = (
        "strict substitution fails the Kustomization" if strict else "Flux replaces it with nothing"
    )
    was = view.previous.cluster.flux if view.previous else None
    if strict and was and not was.strict and was.minor != view.cluster.flux.minor:
        outcome += ". That is the default from Flux 2.9, to which this change upgrades"
    return (
        (UNDEFINED_IN_STRICT_MODE if strict else UNDEFINED_VARIABLE)
        .at(
            at,
            f"{code(written)} is not defined, so {outcome}.",
            lead.advice if lead else advice,
            object=manifest,
            key=f"{_stable_name(manifest)} {use.name}",
            related={
                **({lead.role: lead.location} if lead else {}),
                "this Kustomization's variables": locate_spec(rendering.kustomization, "postBuild"),
            },
            fix=None
            if lead or close or manifest.id.kind == "Secret"
            else set_value(view.tree, at, written, f"${written}"),
        )
        .holding(view.cluster.flux_for(rendering.kustomization.id).may_be_strict)
    )


def _stable_name(manifest: Manifest) -> str:
    """A generated object's hash changes with every edit, which must not make an old fault new."""
    return without_hash(manifest.label)


def _source_missing(rendering: Rendering, fault: faults.VariableSourceMissing) -> Draft:
    at = locate_spec(rendering.kustomization, "postBuild", "substituteFrom", fault.index, "name")
    wanted = code(f"{fault.wanted.kind} {fault.wanted.qualified_name}")
    if fault.hashed:
        message = f"`substituteFrom` names {wanted}, but kustomize adds a hash to that name."
        hint = "Set `options: {disableNameSuffixHash: true}` on its generator."
    else:
        message = (
            f"`substituteFrom` names {wanted}, which this change renames or removes, so Flux "
            "deletes it."
        )
        hint = "Name the new one here, keep the old one, or mark the entry `optional: true`."
    other = fault.hashed or fault.deleted
    related = {"its definition": locate(other, "metadata", "name") if other else None}
    return VARIABLE_SOURCE_MISSING.at(at, message, hint, key=wanted, related=related)


def _broken_yaml(
    view: Inventory, rendering: Rendering, fault: faults.BrokenBySubstitution
) -> Draft:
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
    set_at = locate_variable(variable) if variable else None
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
        key=f"{_stable_name(manifest)} {dotted(path)} {use.name}",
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
