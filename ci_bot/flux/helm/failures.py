"""Reads helm's error messages."""

import re
from dataclasses import dataclass, field

from ci_bot.core.objects import FieldPath

_PLACE = re.compile(r"(?<![^\s(])([^\s(\"]+/templates/[^\s:\"]+)(?::(\d+))?")
_ACTION = re.compile(r'executing "[^"]*" at <(.*?)>:\s', re.S)
_OWN_MESSAGE = re.compile(r"(?:execution|parse) error (?:at|in) \([^)]*\): (.*)", re.S)
_VIOLATION = re.compile(r"( *)- at '(.*?)': (.*)")
_VALUE = re.compile(r"\.Values((?:\.\w+)+)")
_SCHEMA = "values don't meet the specifications of the schema"


@dataclass(frozen=True)
class ValuesViolation:
    chart: str
    path: FieldPath  # in that chart's values
    problem: str
    # It is part of a choice or a condition, which other values may decide.
    conditional: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class HelmFailure:
    problem: str
    # The templates that were running, outermost first, as helm names them, each with a line.
    places: tuple[tuple[str, int], ...] = ()
    # The action that failed, such as `.Values.image.tag`.
    action: str = ""
    violations: tuple[ValuesViolation, ...] = ()
    # The template fails whatever the values are.
    is_syntax_error: bool = False

    @property
    def needs_network(self) -> bool:
        """A values.schema.json may refer to a URL, which a confined helm cannot load."""
        return "failing loading" in self.problem or "HTTP request failed" in self.problem


def read_failure(stderr: str) -> HelmFailure:
    text = stderr[max(0, stderr.find("Error: ")) :].removeprefix("Error: ")
    text = text.partition("\nUse --debug flag")[0].strip()
    if text.startswith(_SCHEMA) and (violations := _violations(text)):
        return HelmFailure("the values do not fit `values.schema.json`", violations=violations)
    places = tuple((found[1], int(found[2] or 0)) for found in _PLACE.finditer(text))
    actions = list(_ACTION.finditer(text))
    syntax = text.startswith("parse error")
    if own := _OWN_MESSAGE.match(text):
        text = own[1]
    elif actions:
        text = text[actions[-1].end() :]
    elif text.startswith("YAML parse error"):
        text = "its output is not valid YAML: " + text.partition(": ")[2].rpartition("JSON: ")[2]
    return HelmFailure(
        " ".join(text.split()), places, actions[-1][1] if actions else "", (), syntax
    )


def values_in(template_text: str) -> list[FieldPath]:
    """The values that a piece of a template names."""
    return [tuple(path.split(".")[1:]) for path in _VALUE.findall(template_text)]


def _violations(text: str) -> tuple[ValuesViolation, ...]:
    found: dict[tuple[str, FieldPath], list[str]] = {}
    chart = ""
    lines = text.split("\n")[1:]
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not (entry := _VIOLATION.fullmatch(line)):
            chart = line.removesuffix(":") if line.endswith(":") else chart
            continue
        inner = _VIOLATION.fullmatch(following)
        if inner and len(inner[1]) > len(entry[1]):
            continue  # only a heading for those below
        steps = (step.replace("~1", "/").replace("~0", "~") for step in entry[2].split("/")[1:])
        path: FieldPath = tuple(int(step) if step.isdecimal() else step for step in steps)
        if extra := re.fullmatch(r"additional properties (.*) not allowed", entry[3]):
            for name in re.findall(r"'(.*?)'", extra[1]):
                found[chart, (*path, name)] = ["the chart has no such value"]
        else:
            found.setdefault((chart, path), []).append(entry[3])
    return tuple(
        ValuesViolation(chart, path, "; ".join(sorted(set(problems))), "Of' failed" in text)
        for (chart, path), problems in sorted(found.items(), key=repr)
    )
