"""Post-build substitution of one object's text."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import cached_property

from ci_bot.core import markers
from ci_bot.core.memo import memoized
from ci_bot.core.objects import text_at
from ci_bot.core.structs import struct
from ci_bot.flux.expressions import (
    DEFAULTS,
    Expression,
    ExpressionError,
    OperatorCrash,
    apply_operator,
    longest_result,
    split,
)

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
OPT_OUT = "kustomize.toolkit.fluxcd.io/substitute"
# kustomize leaves this alone, and Flux turns it into a quote. The variable need not exist.
QUOTE = "${quote:='}"

# Kubernetes takes no object of even a tenth of this.
_MOST_TEXT = 32 << 20
_TOO_MUCH_TEXT = f"substitution makes the object larger than {_MOST_TEXT >> 20} MiB"
_NAMED = re.compile(r"\$\{#?(\w+)")
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,200}")


@struct
class Scope:
    """The variables of one Kustomization. A value that cannot be known is a marker."""

    values: Mapping[str, str]
    # The names whose values come from a Secret.
    secret: frozenset[str] = frozenset()
    # A source outside git may define any other name.
    open: bool = False


class Resolved(Enum):
    SET = auto()
    DEFAULT = auto()
    # The default, unless a source outside git sets the variable.
    ASSUMED_DEFAULT = auto()
    UNKNOWN = auto()
    UNDEFINED = auto()


@struct
class Use:
    expression: Expression
    resolved: Resolved
    result: str
    secret: bool
    # False inside a default that was not needed.
    needed: bool = True

    @property
    def name(self) -> str:
        return self.expression.name


@struct
class Substituted:
    text: str
    # The same, with a mask for each result that comes from a Secret.
    masked: str
    uses: tuple[Use, ...]

    @cached_property
    def only_words(self) -> bool:
        """Whether every result is a plain word, which cannot change the shape of the YAML."""
        return all(_is_word(use.result) and "\n" not in use.expression.text for use in self.uses)


def _is_word(text: str) -> bool:
    # It could complete `null`, which is no valid key, or `.inf` or `.nan`, which JSON lacks.
    return (
        bool(_WORD.fullmatch(text)) and text.lower() not in "null" and text.lower() not in "infnan"
    )


def opts_out(data: object) -> bool:
    places = ("labels", "annotations")
    return any(text_at(data, "metadata", place, OPT_OUT) == "disabled" for place in places)


def substitute(text: str, scope: Scope) -> Substituted:
    """Raises `ExpressionError`. Strict mode is the caller's: see the undefined uses."""
    names = _names_in(text)
    values = tuple((name, scope.values[name]) for name in names if name in scope.values)
    return _substituted(text, values, scope.secret.intersection(names), scope.open)


class _Uses(list[Use]):
    # The length of all results so far.
    size = 0


@memoized
def _names_in(text: str) -> tuple[str, ...]:
    return tuple(set(_NAMED.findall(text)))


@memoized
def _substituted(
    text: str, values: tuple[tuple[str, str], ...], secret: frozenset[str], is_open: bool
) -> Substituted:
    """Both sides, and most clusters, give one text the same values."""
    scope = Scope(dict(values), secret, is_open)
    uses = _Uses()
    real, masked = [], []
    for part in split(text):
        if isinstance(part, str):
            real.append(part)
            masked.append(part)
            continue
        use = _evaluate(part, scope, uses, text, needed=True)
        hide = use.secret and use.resolved is not Resolved.UNKNOWN
        real.append(use.result)
        masked.append(markers.mask(use.result, use.name) if hide else use.result)
    return Substituted("".join(real), "".join(masked), tuple(uses))


def _evaluate(expression: Expression, scope: Scope, uses: _Uses, text: str, *, needed: bool) -> Use:
    value = scope.values.get(expression.name)
    is_default = expression.operator in DEFAULTS
    arguments_count = not (is_default and value)
    arguments, inner = [], []
    for argument in expression.arguments:
        if not isinstance(argument, str):
            inner.append(_evaluate(argument, scope, uses, text, needed=needed and arguments_count))
        arguments.append(argument if isinstance(argument, str) else inner[-1].result)
    resolved = _resolved(value, is_default, scope.open)
    transforms = expression.operator and not is_default
    if transforms and any(map(markers.is_unknown, [value, *arguments])):
        resolved, value = Resolved.UNKNOWN, None
    uses.size += longest_result(expression.operator, value or "", arguments)
    if uses.size > _MOST_TEXT:
        raise ExpressionError(_TOO_MUCH_TEXT, text, expression.start)
    if resolved is Resolved.UNKNOWN:
        result = value or markers.unknown(expression.name)
    else:
        try:
            result = apply_operator(expression.operator, value or "", arguments)
        except OperatorCrash:
            raise ExpressionError("slice bounds out of range", text, expression.start) from None
    from_secret = expression.name in scope.secret and bool(value)
    secret = from_secret or (arguments_count and any(use.secret for use in inner))
    uses.append(Use(expression, resolved, result, secret, needed))
    return uses[-1]


def _resolved(value: str | None, has_default: bool, scope_is_open: bool) -> Resolved:
    if value:
        return Resolved.UNKNOWN if markers.unknown_names(value) else Resolved.SET
    may_be_set = value is None and scope_is_open
    if has_default:
        return Resolved.ASSUMED_DEFAULT if may_be_set else Resolved.DEFAULT
    if value is None:
        return Resolved.UNKNOWN if may_be_set else Resolved.UNDEFINED
    return Resolved.SET
