"""What differs on the clusters where a failing Kustomization works."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.findings import Finding, Severity
from ci_bot.core.objects import text_at
from ci_bot.core.text import code, listing
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.flux.artifact import clean
from ci_bot.flux.kustomization_file import BUILD_FIELDS
from ci_bot.rules.api import Trait, has_trait

# Each costs a build where the change does not reach it.
_MOST_UNREACHED = 8


def with_contrast(findings: list[Finding], change: FleetChange) -> Iterator[Finding]:
    failing: dict[str, set[str]] = {}
    for each in (each for each in findings if each.severity is Severity.ERROR):
        for key in each.kustomizations:
            failing.setdefault(key, set()).update(each.clusters)
    for each in findings:
        is_live = has_trait(each, Trait.LIVE)
        if each.blocks and each.kustomizations and not each.unchecked and not is_live:
            excluded = set().union(*(failing[key] for key in each.kustomizations))
            yield replace(each, contrast=_contrast(each, change.clusters, excluded))
        else:
            yield each


def _contrast(finding: Finding, clusters: Sequence[Change], also_failing: set[str]) -> str:
    """`also_failing` has the clusters where the same Kustomization has any error."""
    failing = next((each for each in clusters if each.name in finding.clusters), None)
    labelled = (
        (r for r in failing.after.values() if r.kustomization.label in finding.kustomizations)
        if failing
        else iter(())
    )
    broken = next(labelled, None)
    if failing is None or broken is None:
        return ""
    others = [each for each in clusters if each.name not in also_failing]
    working = list(_working(others, broken, finding))
    if not working:
        return ""
    peer, rendering = working[0]
    names = listing(each.name for each, _ in working)
    is_strict = has_trait(finding, Trait.OF_VARIABLES) and has_trait(finding, Trait.OF_FLAGS)
    differences = list(_differences(finding, broken, rendering))
    if is_strict and not peer.head.cluster.flux.strict:
        differences.insert(0, "strict substitution is off")
    if not differences:
        return f"It works on {names}."
    where = ", where" if len(working) == 1 else f". On {code(peer.name)},"
    return f"It works on {names}{where} {' and '.join(differences[:2])}."


def _working(
    clusters: Sequence[Change], broken: Rendering, finding: Finding
) -> Iterator[tuple[Change, Rendering]]:
    key, unreached = broken.kustomization.key, 0
    for cluster in clusters:
        rendering = cluster.after.get(key)
        # Where the change does not reach, no check has run, so only a build can be vouched for.
        if rendering is None and not broken.ok and key in cluster.head.kustomizations:
            unreached += 1
            if unreached <= _MOST_UNREACHED:
                rendering = cluster.head.render(cluster.head.kustomizations[key])
        if not rendering or not rendering.ok:
            continue
        if not broken.ok or any(
            each.label == finding.object for each in rendering.manifests.values()
        ):
            yield cluster, rendering


def _differences(finding: Finding, broken: Rendering, working: Rendering) -> Iterator[str]:
    ours, theirs = broken.kustomization.spec, working.kustomization.spec
    if broken.variables.active != working.variables.active and "${" in finding.message:
        yield f"{'variables are' if working.variables.active else 'nothing is'} substituted"
    for name in dict.fromkeys(re.findall(r"\$\{(\w+)", finding.message)):
        here, there = broken.variables.by_name.get(name), working.variables.by_name.get(name)
        if there and (here is None or here.value != there.value):
            hidden = (
                there.secret
                or markers.is_unknown(there.value)
                or (finding.object or "").startswith("Secret/")
            )
            yield f"{code(name)} " + (
                f"is {code(there.value)}"
                if not hidden
                else "has another value"
                if here
                else "is set"
            )
    if (
        clean(text_at(ours, "path")) != clean(text_at(theirs, "path"))
        and not working.kustomization.secrets_in_build
    ):
        yield f"it builds {code(text_at(theirs, 'path'))}"
    for name in BUILD_FIELDS[1:]:
        if ours.get(name) != theirs.get(name):
            yield f"its {code('spec.' + name)} {'differs' if theirs.get(name) else 'is not set'}"
    if broken.kustomization.source != working.kustomization.source:
        yield f"its source is {code(working.kustomization.source)}"
    if (
        ours.get("postBuild") != theirs.get("postBuild")
        and "${" not in finding.message
        and has_trait(finding, Trait.OF_VARIABLES)
    ):
        yield "its `spec.postBuild` differs"
