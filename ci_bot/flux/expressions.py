"""The `${…}` of post-build substitution: its syntax, and what each operator does.

Go counts in bytes, so the operators do too.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from ci_bot.core.matching import matches
from ci_bot.core.memo import memoized
from ci_bot.core.structs import struct

DEFAULTS = ("=", ":=", ":-", ":+", ":?")
LENGTH = "length"

_SPECIAL = re.compile(r"\$[${]")
_NAME = re.compile(r"\w+")
_OPERATOR = re.compile(r":[-=+?]?|=|[,^]{1,2}|/[/#%]?|##?|%%?")
_UNTIL_BRACE = re.compile(r"(?:(?!\$\{)[^}])+")
_UNTIL_COLON = re.compile(r"(?:(?!\$\{)[^}:])+")
_SEARCHED = re.compile(r"(?:\$\$|\\[/\\]|(?!\$\{)[^/])+")
_REPLACEMENT = re.compile(r"(?:\$\$|\\[/\\]|(?!\$\{)[^}])+")
_ESCAPE = re.compile(r"\$(\$)|\\([/\\])")
_COLONS, _SLASHES, _BRACE = re.compile(":+"), re.compile("/+"), re.compile("}")
_MOST_NESTING = 50
# As much of a broken expression as a message quotes.
_BEGINNING, _LONGEST_SHOWN = re.compile(r"\$\{[^}\n]{0,60}\}*"), 80


@struct
class Expression:
    name: str
    operator: str
    arguments: tuple["str | Expression", ...]
    # Where its `${` is, and how it is written.
    start: int
    text: str


class ExpressionError(Exception):
    """`problem` is in Flux's own words."""

    def __init__(self, problem: str, text: str, start: int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.start = start
        written = _BEGINNING.match(text, start, start + _LONGEST_SHOWN)
        self.expression = written[0] if written else "${"


@memoized
def split(text: str) -> tuple[str | Expression, ...]:
    parts: list[str | Expression] = []
    scanner = _Scanner(text)
    while special := _SPECIAL.search(text, scanner.position):
        parts.append(text[scanner.position : special.start()])
        if special[0] == "$$":
            parts.append("$")
            scanner.position = special.end()
        else:
            scanner.position = special.start()
            parts.append(scanner.expression())
    return (*parts, text[scanner.position :])


def errors_in(text: str) -> Iterator[ExpressionError]:
    """Flux stops at the first. These are all that it would come to, as each is repaired."""
    position = 0
    while special := _SPECIAL.search(text, position):
        scanner = _Scanner(text, special.start())
        try:
            if special[0] != "$$":
                scanner.expression()
        except ExpressionError as error:
            yield error
        position = max(scanner.position, special.end())


class _Scanner:
    def __init__(self, text: str, position: int = 0) -> None:
        self._text = text
        self._open: list[int] = []
        self.position = position

    def expression(self) -> Expression:
        start = self.position
        self._open.append(start)
        if len(self._open) > _MOST_NESTING:
            raise self._error("substitutions are nested too deeply")
        self.position += 2
        arguments: list[str | Expression] = []
        if self._sees("#"):
            self.position += 1
            name, operator = self._need(_NAME, "bad substitution"), LENGTH
        else:
            name = self._need(_NAME, "unable to parse variable name")
            operator = self._take(_OPERATOR)
            arguments = self._arguments(operator)
        self._need(_BRACE, "bad substitution" if operator else "missing closing brace")
        self._open.pop()
        written = self._text[start : self.position]
        return Expression(name, operator, tuple(arguments), start, written)

    def _arguments(self, operator: str) -> list[str | Expression]:
        arguments = []
        if operator in DEFAULTS:
            while not self._sees("}"):
                arguments.append(self._argument(_UNTIL_BRACE))
        elif operator == ":":
            if not self._text[self.position : self.position + 1].isascii():
                raise self._error("bad substitution")
            arguments.append(self._argument(_UNTIL_COLON))
            if self._take(_COLONS):
                arguments.append(self._argument(_UNTIL_BRACE))
        elif operator.startswith("/"):
            arguments.append(self._argument(_SEARCHED, escapes=True))
            self._need(_SLASHES, "bad substitution")
            if not self._sees("}"):
                arguments.append(self._argument(_REPLACEMENT, escapes=True))
        elif operator.startswith(("#", "%")):
            arguments.append(self._argument(_UNTIL_BRACE))
        return arguments

    def _argument(self, shape: re.Pattern[str], *, escapes: bool = False) -> str | Expression:
        if self._sees("${"):
            return self.expression()
        text = self._need(shape, "unable to parse substitution within function")
        return _ESCAPE.sub(lambda match: match[1] or match[2], text) if escapes else text

    def _sees(self, text: str) -> bool:
        return self._text.startswith(text, self.position)

    def _take(self, shape: re.Pattern[str]) -> str:
        if not (match := shape.match(self._text, self.position)):
            return ""
        self.position = match.end()
        return match[0]

    def _need(self, shape: re.Pattern[str], problem: str) -> str:
        if not (text := self._take(shape)):
            raise self._error(problem)
        return text

    def _error(self, problem: str) -> ExpressionError:
        return ExpressionError(problem, self._text, self._open[-1])


class OperatorCrash(Exception):
    """Flux panics on this."""


def apply_operator(operator: str, value: str, arguments: Sequence[str]) -> str:
    if operator in DEFAULTS:
        return value or "".join(arguments)
    if operator == LENGTH:
        return str(len(_bytes(value)))
    if operator in ("^", "^^", ",", ",,"):
        reach = len(value) if len(operator) == 2 else 1
        return _recased(value[:reach], str.upper if "^" in operator else str.lower) + value[reach:]
    if operator == ":":
        return _sliced(value, arguments)
    if operator in ("#", "##"):
        return _without_prefix(value, arguments[0], longest=operator == "##")
    if operator in ("%", "%%"):
        # Flux reverses the pattern too, which is why `[a-z]` fails to match in a suffix.
        return _without_prefix(value[::-1], arguments[0][::-1], longest=operator == "%%")[::-1]
    if operator.startswith("/"):
        return _replaced(operator, value, *arguments)
    return value


def longest_result(operator: str, value: str, arguments: Sequence[str]) -> int:
    """Told without making it: nested replacements grow exponentially."""
    times = value.count(arguments[0]) if operator == "//" else 1
    return len(value) + times * sum(map(len, arguments))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _recased(text: str, change: Callable[[str], str]) -> str:
    """Letter for letter: Go has no ß to SS."""
    return "".join(change(c) if len(change(c)) == 1 else c for c in text)


def _sliced(value: str, arguments: Sequence[str]) -> str:
    if not all(re.fullmatch(r"[-+]?0*[0-9]{1,18}", each) for each in arguments):
        return value
    content = _bytes(value)
    start, *length = map(int, arguments)
    start = max(len(content) + start, 0) if start < 0 else start
    end = start + length[0] if length else len(content)
    if end < min(start, len(content)):
        raise OperatorCrash
    return _text(content[start:end])


def _without_prefix(value: str, pattern: str, *, longest: bool) -> str:
    content = _bytes(value)
    sizes = range(len(content), 0, -1) if longest else range(1, len(content) + 1)
    size = next((n for n in sizes if matches(pattern, _text(content[:n]))), 0)
    return _text(content[size:])


def _replaced(operator: str, value: str, old: str, new: str | None = None) -> str:
    if operator in ("/", "//"):
        return value.replace(old, new or "", -1 if operator == "//" else 1)
    if new is not None and operator == "/#" and value.startswith(old):
        return new + value.removeprefix(old)
    if new is not None and operator == "/%" and value.endswith(old):
        return value.removesuffix(old) + new
    return value
