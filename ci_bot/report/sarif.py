"""The findings as SARIF 2.1.0, which GitHub code scanning and editors read."""

import json
import re
from importlib.metadata import version
from urllib.parse import quote

from ci_bot.core.findings import Fix, Location, RuleText, Severity
from ci_bot.core.objects import Json
from ci_bot.core.report import Report
from ci_bot.report.annotations import Annotation, annotations

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTICE: "note"}


def render(report: Report) -> str:
    rules = sorted({finding.rule for finding in report.findings})
    texts = {text.id: text for text in report.rules}
    driver = {
        "name": "ci-bot",
        "version": version("flux-ci-bot"),
        "rules": [_rule(rule, texts.get(rule)) for rule in rules],
    }
    document = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": driver},
                "results": [_result(annotation) for annotation in annotations(report)],
                "properties": {"verdict": report.verdict, "held": report.held},
            }
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _rule(rule: str, text: RuleText | None) -> Json:
    """GitHub requires all three texts. A house rule has none, so it gets general ones."""
    title = rule.replace("-", " ").capitalize()
    summary = f"{title}, in what Flux would apply after this change."
    advice = "The message gives the cause, the clusters and the fix."
    if text:
        summary = text.summary
        advice = f"{summary}\n\nExample: {text.example}\n\nFix: {text.remedy}"
    return {
        "id": rule,
        "shortDescription": {"text": title},
        "fullDescription": {"text": summary},
        "help": {"text": advice},
    }


def _result(annotation: Annotation) -> Json:
    finding = annotation.finding
    result: Json = {
        "ruleId": finding.rule,
        "level": "error" if finding.holds else _LEVELS[finding.severity],
        "message": {"text": _without_links(annotation.message)},
        "locations": [_location(annotation.location)],
        "partialFingerprints": {"ciBotFinding/v1": annotation.fingerprint},
        "baselineState": "new" if finding.new else "unchanged",
        "properties": {"clusters": finding.clusters, "object": finding.object},
    }
    if related := [each for each in finding.related_roles.items() if each[0].side == "head"]:
        result["relatedLocations"] = [
            {"id": number, **_location(location), **({"message": {"text": role}} if role else {})}
            for number, (location, role) in enumerate(related, 1)
        ]
    if finding.fix:
        result["fixes"] = [_fix(finding.fix)]
    return result


def _without_links(message: str) -> str:
    """Even SARIF's plain text has links, written as in Markdown."""
    return re.sub(r"[\[\]\\]", r"\\\g<0>", message) if "](" in message else message


def _location(location: Location) -> Json:
    region = {"startLine": max(location.line, 1)}
    return {"physicalLocation": {"artifactLocation": _artifact(location.file), "region": region}}


def _fix(fix: Fix) -> Json:
    # A region without columns is whole lines, less the last line break.
    replacement = {
        "deletedRegion": {"startLine": fix.line, "endLine": fix.last_line},
        "insertedContent": {"text": fix.text},
    }
    change = {"artifactLocation": _artifact(fix.file), "replacements": [replacement]}
    return {"artifactChanges": [change]}


def _artifact(file: str) -> Json:
    return {"uri": quote(file, errors="surrogateescape"), "uriBaseId": "%SRCROOT%"}
