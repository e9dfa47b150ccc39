"""Problems that substitution causes, by what it does or by not running."""

import re
from collections.abc import Iterator

from ci_bot.core.findings import Fix
from ci_bot.core.matching import nearest
from ci_bot.core.objects import CRD, texts_in
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import rewrite_value
from ci_bot.flux.substitution import QUOTE, Resolved, opts_out
from ci_bot.rules.api import (
    Blame,
    Draft,
    FieldValue,
    Flaw,
    Inventory,
    Manifest,
    Violation,
    check,
    locate,
    type_name,
)
from ci_bot.rules.substitution.definitions import quoted_setting_of
from ci_bot.rules.substitution.failures import other_than_defining
from ci_bot.rules.validation.schema import (
    DEFAULT_NOT_SUBSTITUTED,
    LABELS_LOST,
    SUBSTITUTION_CHANGES_TYPE,
    SUBSTITUTION_NOT_RUN,
    Words,
    loss,
)

_PLACEHOLDER = re.compile(r"(?<!\$)\$\{(\w+)[^}]*\}")
_WITH_DEFAULT = re.compile(r"(?<!\$)\$\{\w+:=[^}]*\}")
# Text for some other program, which may well use the same syntax.
_FOR_OTHERS = {"args", "command", "data", "stringData", "patch", "script"}

_NEEDS_A_VARIABLE = (
    "Define any one variable under `postBuild.substitute`, such as `CLUSTER: name`, or write the "
    "value itself."
)


def caused_by_variables(blame: Blame, plain: Words) -> Words:
    """`plain` is what would be said if the value were written out."""
    about, value = blame.problem.about, blame.culprit.value
    if isinstance(about, Violation) and about.fault is Flaw.UNKNOWN_FIELD:
        return plain
    if blame.use:
        wanted_text = isinstance(about, Violation) and about.expected == "a string"
        wanted_text &= blame.use.resolved is not Resolved.UNDEFINED or value is not None
        return _changed_type(blame, plain) if wanted_text else _with_origin(blame, plain)
    left = _PLACEHOLDER.search(value) if isinstance(value, str) else None
    if not left or blame.variables.active or blame.subject.manifest.release:
        return plain
    shown = f"${{{left[1]}}}" if blame.culprit.is_secret else left[0]
    return Words(
        SUBSTITUTION_NOT_RUN,
        f"{blame.culprit.name} is rejected, because {_left_alone(blame.culprit.manifest, shown)}",
        _NEEDS_A_VARIABLE,
    )


def _left_alone(manifest: Manifest, placeholder: str) -> str:
    return (
        f"{code(placeholder)} stays as it is: Kustomization {code(manifest.owner.label)} defines "
        "no variable in `postBuild`, so Flux substitutes nothing, not even defaults."
    )


@check.each()
def unused_defaults(manifest: Manifest, cluster: Inventory) -> Iterator[Draft]:
    if manifest.release or ":=" not in manifest.document.text or opts_out(manifest.data):
        return
    for path, text in () if cluster.variables(manifest.owner).active else texts_in(manifest.data):
        found, field = _WITH_DEFAULT.search(text), FieldValue(manifest, path)
        is_described = manifest.id.group_kind == CRD and path[-1] == "description"
        is_for_others = "\n" in text or not _FOR_OTHERS.isdisjoint(path)
        if found and not (is_described or is_for_others or field.is_secret):
            yield DEFAULT_NOT_SUBSTITUTED.at(
                manifest.at(*path),
                f"In {field.name}, {_left_alone(manifest, found[0])}",
                _NEEDS_A_VARIABLE,
                key=f"{manifest.label} {found[0]}",
                related={"its Kustomization": locate(manifest.owner, "postBuild")},
            )


def _origin(blame: Blame) -> str:
    assert blame.use
    name = code(blame.use.name)
    if blame.use.resolved is Resolved.UNDEFINED:
        return f"{name} is not defined."
    if blame.use.resolved is not Resolved.SET:
        return f"{name} is not set, so its default is used."
    return (
        f"{name} is set at {code(blame.set_at)}." if blame.set_at else f"{name} is set outside git."
    )


def _with_origin(blame: Blame, plain: Words) -> Words:
    assert blame.use
    source = f"The value comes from {code('${' + blame.use.name + '}')}."
    words = plain._replace(message=f"{plain.message} {source} {_origin(blame)}")
    if blame.use.resolved is Resolved.UNDEFINED:
        return words._replace(hint=_define(blame))
    return words


def _define(blame: Blame) -> str:
    assert blame.use
    if advice := other_than_defining(blame.subject.manifest, blame.use, blame.variables.by_name):
        return advice
    close = nearest(blame.use.name, blame.variables.by_name)
    start = f"Did you mean {code(close)}? Otherwise define" if close else "Define"
    return f"{start} {code(blame.use.name)} in `postBuild`, or give it a default."


def _changed_type(blame: Blame, plain: Words) -> Words:
    assert blame.use
    field, name = blame.field, blame.use.name
    placeholder = f"${{{name}}}"
    message = (
        f"{field.name} must be a string, but {code(placeholder)} makes it "
        f"{type_name(field.value)}: kustomize removes the quotes before Flux substitutes. "
        + _origin(blame)
    )
    rule = SUBSTITUTION_CHANGES_TYPE
    if plain.rule is LABELS_LOST:
        rule, message = plain.rule, f"{message} {loss(field)}"
    # The two ways to put quotes back do not mix, so only one is offered: the one already in use.
    model = quoted_setting_of(blame.view, name) if field.written == placeholder else None
    if blame.set_at and (model or (blame.location == blame.set_at and _is_only_used_alone(blame))):
        example = "…" if field.is_secret or not field.shown else blame.use.result
        like = f", as {code(model)} does" if model else ""
        hint = f"Put quotes inside the value{like}: " + code(f"{name}: \"'{example}'\"") + "."
        fix = _quotes_inside(blame)
        return Words(rule, message, hint, fix, place=blame.set_at, fix_keeps_strings=True)
    whole = placeholder if field.is_secret or len(field.written) > 60 else field.written
    where = "" if blame.location == blame.written_at else f" at {code(blame.written_at)}"
    hint = f"Write {code(QUOTE + whole + QUOTE)}{where}, which puts quotes back."
    quoted = f'"{QUOTE}{field.written}{QUOTE}"'
    fix = rewrite_value(blame.view.tree, blame.written_at, field.written.__eq__, quoted)
    return Words(rule, message, hint, fix, fix_keeps_strings=True)


def _quotes_inside(blame: Blame) -> Fix | None:
    variable = blame.variable
    if not variable or variable.secret:
        return None
    return rewrite_value(
        blame.view.tree, blame.set_at, variable.value.__eq__, f"\"'{variable.value}'\""
    )


def _is_only_used_alone(blame: Blame) -> bool:
    """Inside longer text, quotes in a value would stay. Others may use one from a ConfigMap."""
    variable, owner = blame.variable, blame.subject.manifest.owner
    if not variable or variable.holder is not owner.manifest or not variable.value:
        return False
    mention = re.compile(rf"\$\{{#?{re.escape(variable.name)}\b")
    return all(
        text == f"${{{variable.name}}}"
        for manifest in blame.view.render(owner).manifests.values()
        if any(use.name == variable.name for use in manifest.uses)
        for _, text in texts_in(manifest.built.data)
        if mention.search(text)
    )
