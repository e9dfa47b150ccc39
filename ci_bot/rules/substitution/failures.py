"""Post-build substitution fails, or quietly does what nobody meant."""

import re
from collections.abc import Iterable, Iterator

from ci_bot.core.matching import nearest
from ci_bot.core.objects import dotted
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import escape_variable
from ci_bot.flux.expressions import errors_in
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.substitution import OPT_OUT, Resolved, Use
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
    locate_use,
    named,
    warning,
)
from ci_bot.rules.substitution.definitions import lead_for
from ci_bot.rules.substitution.quoting import broken_yaml, stable_name

_LIKE_A_SECRET = re.compile("PASS(WORD)?$|TOKEN$|SECRET$|_KEY$", re.I)

SUBSTITUTION_SYNTAX = error(
    "substitution-syntax",
    summary="Flux cannot parse a `${…}` expression",
    example="`${FILES[@]}` in a script",
    remedy="write `$${FILES[@]}`, or switch substitution off for the object",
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


@check.failure
def failed_substitution(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    for fault in rendering.faults:
        match fault:
            case faults.BadExpression():
                yield _bad_expression(view, fault)
            case faults.BrokenBySubstitution():
                yield broken_yaml(view, rendering, fault)
            case faults.UndefinedVariable():
                yield _undefined(view, rendering, fault.manifest, fault.use, strict=True)
            case faults.VariableSourceMissing():
                yield _source_missing(rendering, fault)
            case faults.BadVariableName(variable=variable):
                yield BAD_VARIABLE_NAME.at(
                    locate(variable) or locate(rendering.kustomization, "postBuild"),
                    f"{code(variable.name)} is not a valid variable name, which fails the "
                    "Kustomization even if nothing uses it.",
                    "Use only letters, digits and `_`, or move the key to an object that "
                    "`substituteFrom` does not name.",
                    related={"what reads it": locate(rendering.kustomization, "postBuild")},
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
    path, at = locate_use(manifest, error)
    secret = manifest.id.kind == "Secret" or bool(manifest.secrets)
    shown = "${…}" if secret else written
    draft = SUBSTITUTION_SYNTAX.at(
        at,
        f"Flux cannot substitute {code(shown)} in {named(manifest)}: {error.problem}.",
        f"If it is meant for the application, write {code('$' + shown)}, or give the object "
        f"{_OPT_OUT}.",
        object=manifest,
        key=f"{stable_name(manifest)} {dotted(path)} {written}",
        fix=None if secret else escape_variable(view.tree, at, written),
    )
    return draft.new_if(written not in known)


def _bad_on_base(view: Inventory, manifest: Manifest) -> set[str]:
    before = view.previous and view.previous.rendered(manifest.owner.key)
    return {
        error.expression
        for fault in (before.faults if before else ())
        if isinstance(fault, faults.BadExpression)
        and stable_name(fault.manifest) == stable_name(manifest)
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
            key=f"{stable_name(manifest)} {use.name}",
            related={
                **({lead.role: lead.location} if lead else {}),
                "this Kustomization's variables": locate(rendering.kustomization, "postBuild"),
            },
            fix=None
            if lead or close or manifest.id.kind == "Secret"
            else escape_variable(view.tree, at, written),
        )
        .holding(view.cluster.flux_for(rendering.kustomization.id).may_be_strict)
    )


def _source_missing(rendering: Rendering, fault: faults.VariableSourceMissing) -> Draft:
    at = locate(rendering.kustomization, "postBuild", "substituteFrom", fault.index, "name")
    wanted = named(fault.wanted)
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
