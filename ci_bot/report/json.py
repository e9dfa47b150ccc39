"""The report for programs. Fields may be added, but never renamed or removed."""

import json

from ci_bot.core.findings import Finding, Location
from ci_bot.core.objects import Json
from ci_bot.core.report import ChartUpgrade, ObjectDiff, Report, VersionChange

SCHEMA = 1


def render(report: Report) -> str:
    revisions = report.revisions
    document = {
        "schema": SCHEMA,
        "verdict": report.verdict,
        "held": report.held,
        "routine": report.digest.routine,
        "touches": report.digest.touches,
        "summary": [each.message for each in report.digest.points],
        "revisions": {
            "base": revisions.base,
            "head": revisions.head or None,
            "target_branch": revisions.target_branch or None,
            "conflict": revisions.conflict,
        },
        "clusters": report.clusters,
        "unaffected": [{"name": each.name, "follows": each.follows} for each in report.unaffected],
        "findings": [finding_as_json(finding) for finding in report.findings],
        "changes": [_change(each) for each in report.changes if not each.is_deferred],
        "deferred": [_change(each) for each in report.changes if each.is_deferred],
        "versions": [_version(version) for version in report.versions],
        "upgrades": [_upgrade(upgrade) for upgrade in report.upgrades],
        "kustomizations": [
            {"cluster": each.cluster, "name": each.name, "state": each.state}
            for each in report.kustomizations
        ],
        "inputs": report.inputs,
        "files": [
            {"path": e.path, "state": e.state, "clusters": e.clusters, "reason": e.reason or None}
            for e in report.files
        ],
        "transient": report.transient,
    }
    return json.dumps(document, indent=2) + "\n"


def finding_as_json(finding: Finding) -> Json:
    fix = finding.fix
    return {
        "id": finding.identity,
        "key": finding.key,
        "rule": finding.rule,
        "severity": finding.severity,
        "new": finding.new,
        "holds": finding.holds,
        "accepted_by": finding.accepted_by,
        "unchecked": finding.unchecked,
        "clusters": finding.clusters,
        "destinations": finding.destinations,
        "kustomization": next(iter(finding.kustomizations), None),
        "kustomizations": finding.kustomizations,
        "object": finding.object,
        **_place(finding.location),
        "message": finding.message,
        "hint": finding.hint or None,
        "contrast": finding.contrast or None,
        "excerpt": finding.excerpt or None,
        "related": [
            _place(at) | {"role": role or None} for at, role in finding.related_roles.items()
        ],
        "fix": fix
        and {"file": fix.file, "line": fix.line, "last_line": fix.last_line, "text": fix.text},
    }


def _place(location: Location | None) -> Json:
    if location is None:
        return {"file": None, "line": None, "side": None}
    return {"file": location.file, "line": location.line, "side": location.side}


def _change(change: ObjectDiff) -> Json:
    return {
        "action": change.action,
        "object": change.object,
        "clusters": change.clusters,
        "destination": change.destination or None,
        "kustomization": change.kustomization or None,
        "release": change.release,
        "replaces": change.replaces,
        "replaced_by": change.replaced_by,
        "note": change.note or None,
        "diff": change.diff,
    }


def _upgrade(upgrade: ChartUpgrade) -> Json:
    return {
        "chart": upgrade.chart,
        "before": upgrade.before,
        "after": upgrade.after,
        "clusters": upgrade.clusters,
        "releases": upgrade.releases,
        "effects": upgrade.effects,
        "announced": upgrade.announced,
        "notes_url": upgrade.notes_url or None,
    }


def _version(version: VersionChange) -> Json:
    return {
        "kind": version.kind,
        "name": version.name,
        "before": version.before or None,
        "after": version.after or None,
        "major": version.major,
        "downgrade": version.downgrade,
        "elsewhere": dict(version.elsewhere),
        "clusters": version.clusters,
    }
