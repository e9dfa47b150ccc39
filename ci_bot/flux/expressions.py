"""The syntax of post-build substitution: text with `${…}` in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ci_bot.core.memo import memoized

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


@dataclass(frozen=True)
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
        written = re.match(r"\$\{[^}\n]{0,60}\}*", text[start : start + 80])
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
    scanner = _Scanner(text)
    while special := _SPECIAL.search(text, scanner.position):
        scanner = _Scanner(text)
        scanner.position = special.end() if special[0] == "$$" else special.start()
        try:
            if special[0] != "$$":
                scanner.expression()
        except ExpressionError as error:
            yield error
            scanner.position = max(scanner.position, special.end())


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._open: list[int] = []
        self.position = 0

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
