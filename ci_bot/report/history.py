"""What `ci-bot replay` found in a branch's history."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import click

from ci_bot.core.findings import COULD_NOT_CHECK, Finding, Severity
from ci_bot.core.git.repository import BranchCommit
from ci_bot.core.report import FileState
from ci_bot.core.text import count, printable
from ci_bot.report.json import SCHEMA, finding_as_json
from ci_bot.report.terminal import without_log_commands
from ci_bot.report.wording import tone_of

_Verdict = Literal["blocked", "held", "warned", "passed", "not-checked"]
_COLORS = {
    "blocked": "red",
    "error": "red",
    "held": "magenta",
    "warned": "yellow",
    "warning": "yellow",
}


@dataclass(frozen=True)
class Replayed:
    step: BranchCommit
    # Only what the commit brought.
    findings: tuple[Finding, ...] = ()
    # Why it could not be checked.
    failure: str = ""
    # The changed files that were not checked, if they are most of the change.
    unseen: tuple[FileState, ...] = ()

    @property
    def loud(self) -> list[Finding]:
        return [
            each for each in self.findings if each.severity is not Severity.NOTICE or each.holds
        ]

    @property
    def is_partial(self) -> bool:
        return any(each.unchecked for each in self.findings)

    @property
    def verdict(self) -> _Verdict:
        if any(each.blocks and each.rule != COULD_NOT_CHECK for each in self.findings):
            return "blocked"
        if self.failure or any(each.blocks for each in self.findings):
            return "not-checked"
        if any(each.holds for each in self.findings):
            return "held"
        if self.loud:
            return "warned"
        return "not-checked" if self.unseen else "passed"


class _Tally(NamedTuple):
    rule: str
    severity: Severity
    findings: int
    commits: int
    holds: bool


def as_json(branch: str, results: Sequence[Replayed]) -> str:
    document = {
        "schema": SCHEMA,
        "branch": branch,
        "totals": {"commits": len(results), **_totals(results)},
        "rules": [each._asdict() for each in _tallies(results)],
        "commits": [
            {
                **each.step._asdict(),
                "verdict": each.verdict,
                "failure": each.failure or None,
                "unchecked_files": [file.path for file in each.unseen],
                "findings": [finding_as_json(finding) for finding in each.findings],
            }
            for each in results
        ],
    }
    return json.dumps(document, indent=2)


def for_a_terminal(branch: str, results: Sequence[Replayed], *, color: bool = False) -> str:
    text = "\n".join(
        [*(line for each in results for line in _commit(each)), *_summary(branch, results)]
    )
    return without_log_commands(text if color else click.unstyle(text))


def _commit(result: Replayed) -> Iterator[str]:
    if result.verdict == "passed":
        return
    step = result.step
    verdict = click.style(
        result.verdict.replace("-", " "), fg=_COLORS.get(result.verdict), bold=True
    )
    yield f"{step.commit[:10]} {step.date} {verdict}  {printable(step.subject)}"
    if result.failure:
        yield f"  {printable(result.failure)}"
    if result.unseen and not result.loud:
        yield f"  {printable(result.unseen[0].path)}: {printable(result.unseen[0].reason)}"
    for each in result.loud:
        place = f"{printable(str(each.location))}: " if each.location else ""
        severity = click.style(tone_of(each), fg=_COLORS[tone_of(each)])
        yield f"  {place}{severity} [{printable(each.rule)}]"
        yield f"    {printable(each.message)}"
    yield ""


def _summary(branch: str, results: Sequence[Replayed]) -> Iterator[str]:
    if tallies := _tallies(results):
        width = max(len(each.rule) for each in tallies)
        yield click.style(f"{'rule':{width}}  severity  findings  commits", bold=True)
        for rule, severity, findings, commits, holds in tallies:
            kind = "held" if holds else severity
            yield f"{printable(rule):{width}}  {kind:8}  {findings:8}  {commits:7}"
        yield ""
    totals = _totals(results)
    parts = [
        f"{totals['blocked']} would have been blocked",
        f"{totals['held']} held",
        f"{totals['warned']} warned about",
        f"{totals['passed']} passed",
    ]
    if totals["not-checked"]:
        parts.append(f"{totals['not-checked']} could not be checked")
    where = f" on {printable(branch)}" if branch else ""
    yield click.style(f"Of {count(len(results), 'commit')}{where}: {', '.join(parts)}.", bold=True)
    if partial := sum(each.is_partial for each in results):
        yield f"In {count(partial, 'commit')}, something was not checked."
    if tallies or partial:
        yield "For the details of one: ci-bot check --base COMMIT^ --head COMMIT"


def _totals(results: Sequence[Replayed]) -> dict[str, int]:
    verdicts = [each.verdict for each in results]
    return {name: verdicts.count(name) for name in get_args(_Verdict)}


def _tallies(results: Sequence[Replayed]) -> list[_Tally]:
    commits: dict[tuple[str, Severity, bool], list[str]] = {}
    for result in results:
        for each in result.loud:
            commits.setdefault((each.rule, each.severity, each.holds), []).append(
                result.step.commit
            )
    tallies = (
        _Tally(rule, severity, len(some), len(set(some)), holds)
        for (rule, severity, holds), some in commits.items()
    )
    return sorted(
        tallies, key=lambda t: (t.severity is not Severity.ERROR, not t.holds, -t.findings, t.rule)
    )
