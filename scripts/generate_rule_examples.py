"""Writes ci_bot/cli/rule_examples.yaml from the cases, since the installed command has no tests.

python -m scripts.generate_rule_examples

A case's head has the finding and its base does not, so the diff from head to base mends it.
"""

import re
from collections.abc import Iterator
from difflib import unified_diff
from typing import Any, NamedTuple

import yaml

from ci_bot.cli.rules import EXAMPLES
from ci_bot.rules.api import all_rules
from tests.support.cases import Case
from tests.support.repos import bootstrap

_CONTEXT = 2
# A longer diff is cut down to the lines at the finding.
_MOST_LINES = 20
_AROUND = 5
_WIDEST = 100


class Row(NamedTuple):
    file: str
    # On the head. A line that only the base has takes the number of the next one.
    line: int
    text: str


class Example(NamedTuple):
    """The least is the best."""

    # The base lacks its files, so there is nothing mended to show.
    is_only_failing: bool
    has_other_findings: bool
    is_cut: bool
    length: int
    case: str
    diff: str


def examples() -> str:
    found: dict[str, list[Example]] = {}
    for case in Case.all():
        findings = case.header["expect"].get("findings", [])
        if case.side("earlier") or not all(each.get("new", True) for each in findings):
            continue  # its base is broken too
        for wanted in filter(_can_be_mended, findings):
            found.setdefault(wanted["rule"], []).extend(_examples(case, wanted))
    best = {rule: min(some) for rule, some in found.items() if some}
    shown = {
        rule: {"case": each.case, "is_mended": not each.is_only_failing, "diff": each.diff}
        for rule, each in best.items()
    }
    return "# Written by `make format`.\n" + yaml.dump(shown, Dumper=_Dumper, allow_unicode=True)


def _can_be_mended(wanted: dict[str, Any]) -> bool:
    """A notice tells of no fault, and neither does a check that was hindered."""
    rule = all_rules().get(wanted.get("rule", ""))
    return bool(rule and not rule.unchecked and wanted["severity"] != "notice")


def _examples(case: Case, wanted: dict[str, Any]) -> Iterator[Example]:
    hunks = list(_hunks(case))
    if 0 < sum(map(len, hunks)) <= _MOST_LINES:
        whole = _example(case, hunks, is_cut=False)
        # A new file says little if the fault is in what it names, such as a chart.
        if not whole.is_only_failing or any(_is_at(row, wanted) for e in hunks for row in e):
            yield whole
        return
    for hunk in hunks:
        if at := [index for index, row in enumerate(hunk) if _is_at(row, wanted)]:
            near = hunk[max(at[0] - _AROUND, 0) : at[-1] + _AROUND + 1]
            for rows in (each for each in (hunk, near) if len(each) <= _MOST_LINES):
                yield _example(case, [rows], is_cut=True)


def _example(case: Case, hunks: list[list[Row]], *, is_cut: bool) -> Example:
    lines = [line for hunk in hunks for line in (f"# {hunk[0].file}", *(e.text for e in hunk))]
    is_only_failing = all(row.text.startswith("-") for hunk in hunks for row in hunk)
    rules = {each.get("rule") for each in case.header["expect"]["findings"]}
    diff = "".join(f"{_legible(line)}\n" for line in lines)
    return Example(is_only_failing, len(rules) > 1, is_cut, len(lines), case.name, diff)


def _legible(line: str) -> str:
    """A space at the end of a line can be the whole fault."""
    text = line.rstrip(" ")
    text += "␣" * (len(line) - len(text)) if text else ""
    return f"{text[:_WIDEST]}…" if text[_WIDEST:] else text


def _hunks(case: Case) -> Iterator[list[Row]]:
    base = bootstrap(*case.header.get("bootstrap", [])) | case.side("earlier") | case.side("base")
    deleted = tuple(f"{each.rstrip('/')}/" for each in case.header.get("delete", []))
    head = {file: text for file, text in base.items() if not f"{file}/".startswith(deleted)}
    head |= case.side("head")
    for file in sorted(base | head):
        failing, mended = (side.get(file, "").splitlines() for side in (head, base))
        diff = "\n".join(unified_diff(failing, mended, n=_CONTEXT, lineterm=""))
        for start, body in re.findall(r"^@@ -(\d+).*\n((?:[ +-].*\n?)+)", diff, re.MULTILINE):
            line, rows = int(start), []
            for text in body.splitlines():
                rows.append(Row(file, line, text))
                line += not text.startswith("+")
            yield rows


def _is_at(row: Row, wanted: dict[str, Any]) -> bool:
    """Without a line in `at`, what the finding mentions shows the place."""
    if row.text.startswith(" "):
        return False
    for place in wanted.get("at", [row.file]):
        file, _, lines = place.partition(":")
        first, _, last = lines.partition("-")
        if file == row.file and lines and int(first) <= row.line <= int(last or first):
            return True
        words = wanted.get("mentions", []) if file == row.file and not lines else []
        if any(re.search(str(each), row.text) for each in words):
            return True
    return False


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


if __name__ == "__main__":
    EXAMPLES.write_text(examples(), encoding="utf-8")
