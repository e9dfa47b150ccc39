"""Findings for the formats that a forge pins to lines of the head."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.findings import Finding, Location
from ci_bot.core.report import Report
from ci_bot.report.wording import explanation

# Forges refuse a finding without a file. This is the one that speaks for the whole repository.
_NOWHERE = Location(".ci-bot.yaml")


class Annotation(NamedTuple):
    finding: Finding
    location: Location
    message: str
    # Unique in the report, since forges drop repeats, and the same wherever the line moves.
    fingerprint: str


def annotations(report: Report) -> Iterator[Annotation]:
    seen: Counter[str] = Counter()
    for finding in report.findings:
        identity = finding.identity
        seen[identity] += 1
        location, message = finding.location or _NOWHERE, explanation(finding)
        if location.side == "base":  # on the head, that number is some other line
            message = f"At line {location.line} before this change: {message}"
            location = Location(location.file)
        location = location._replace(line=max(location.line, 1))
        yield Annotation(finding, location, message, f"{identity}:{seen[identity]}")
