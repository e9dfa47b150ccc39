"""The types that Go's YAML 1.1 parser gives to bare text."""

import math
import re
import struct

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(["", "~", *_spellings("null")]),
    **dict.fromkeys(_spellings("y", "yes", "on", "true"), True),
    **dict.fromkeys(_spellings("n", "no", "off", "false"), False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{f"{sign}.{word}": math.inf for sign in ("", "+") for word in _spellings("inf")},
    **{f"-.{word}": -math.inf for word in _spellings("inf")},
}
_NUMBER_STARTS = frozenset("0123456789+-.")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")
# From here on, JSON writes a whole number with an exponent.
_LARGEST_PLAIN = 1e21


def typed(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS or (text[0] == "." and not _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        number = int(digits, 8 if _OLD_OCTAL.fullmatch(digits) else 0)
        if -(2**63) <= number < (2**63 if digits[0] == "+" else 2**64):
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(value := float(digits)):
        return value
    return text


def through_json(value: Scalar, *, rounded: bool) -> Scalar:
    """A number after a trip through JSON. `rounded`: one that held it as a 64-bit float."""
    if rounded and type(value) is int and abs(value) > 2**53:
        value = float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_PLAIN:
        mantissa, _, exponent = repr(value).removesuffix(".0").partition("e")
        whole, _, fraction = mantissa.partition(".")
        number = int(whole + fraction) * 10 ** (int(exponent or 0) - len(fraction))
        return int(number) if -(2**63) <= number < 2**64 else value
    return value


def as_text(value: Scalar) -> str:
    """A number or boolean where Go wants a string: as a key, or in a typed field."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float):
        return str(value)
    # Go prints the shortest text that gives the same 32-bit float.
    single = _single(value)
    if not math.isfinite(single):
        return ".nan" if math.isnan(single) else "-.inf" if single < 0 else ".inf"
    precision = next(n for n in range(1, 10) if _single(float(f"{single:.{n}g}")) == single)
    shortest = float(f"{single:.{precision}g}")
    return f"{shortest:.{6 if abs(shortest) < 1e6 and precision < 6 else precision}g}"


def _single(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)
