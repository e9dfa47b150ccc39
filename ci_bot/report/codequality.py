"""The findings as a GitLab Code Quality report."""

import json

from ci_bot.core.findings import Finding, Severity
from ci_bot.core.report import Report
from ci_bot.report.annotations import annotations

_SEVERITIES = {Severity.ERROR: "major", Severity.WARNING: "minor", Severity.NOTICE: "info"}


def render(report: Report) -> str:
    issues = [
        {
            "check_name": finding.rule,
            "description": message if finding.new else f"Not new in this change: {message}",
            "fingerprint": fingerprint,
            "severity": _severity(finding),
            "location": {"path": location.file, "lines": {"begin": location.line}},
        }
        for finding, location, message, fingerprint in annotations(report)
    ]
    return json.dumps(issues, indent=2) + "\n"


def _severity(finding: Finding) -> str:
    return "blocker" if finding.blocks or finding.holds else _SEVERITIES[finding.severity]
