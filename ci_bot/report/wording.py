"""Phrases that formats share, and how to read a message. The terminal cannot afford templates."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from ci_bot.core.findings import Finding, Location, Severity
from ci_bot.core.report import (
    ACCEPT_TRAILER,
    Action,
    ChartUpgrade,
    ObjectDiff,
    Report,
    VersionChange,
)
from ci_bot.core.text import code, count, listing, printable

_LONGEST_GIST = 200
_MOST_STAKES = 12
_NAMED_VERSIONS = 3


def spans(message: str) -> list[tuple[str, bool]]:
    """The runs of a message, each with whether it is code. A lone backtick is text."""
    runs = printable(message).split("`")
    if len(runs) % 2 == 0:
        runs[-2:] = ["`".join(runs[-2:])]
    return [(run, index % 2 == 1) for index, run in enumerate(runs) if run]


def unmarked(message: str) -> str:
    return "".join(run for run, _ in spans(message))


def clipped(message: str, length: int) -> str:
    """At most `length` characters and an ellipsis, with any open code closed."""
    if len(message) <= length:
        return message
    start = message[:length]
    return start + ("…`" if start.count("`") % 2 else "…")


def gist(finding: Finding) -> str:
    """The first sentence of its message."""
    sentence = re.match(r"(`[^`]*`|[^`])*?(?=\.\s|\.?$)", finding.message)
    return clipped(sentence[0] if sentence else finding.message, _LONGEST_GIST)


def tone_of(finding: Finding) -> str:
    return "held" if finding.holds else finding.severity


def acceptance(finding: Finding) -> str:
    return f"Accepted by {listing(finding.accepted_by)}." if finding.accepted_by else ""


def accepting_line(report: Report) -> str:
    """For a commit message. Where the stakes are few it names each, so it outlasts one's going."""
    stakes = [stake for each in report.holding for stake in each.stakes]
    ids = stakes if len(stakes) <= _MOST_STAKES else [each.seal for each in report.holding]
    return f"{ACCEPT_TRAILER}: {' '.join(ids)}"


def visible(line: str) -> str:
    """A line of a file with its control characters spelt out, apart from tabs."""
    return "\t".join(map(printable, line.split("\t")))


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.removesuffix("\n").split("\n")))


def target(report: Report) -> str:
    branch = report.revisions.target_branch
    return code(branch) if branch else "the base"


def where(clusters: Collection[str], report: Report | None = None, most: int = 5) -> str:
    """Name clusters briefly: "`dev` and `prod`", "all 8 clusters", "all clusters but `dev`"."""
    named = set(clusters)
    if report and len(named) > 2:
        others = [name for name in report.clusters if name not in named]
        reviewed = "reviewed clusters" if report.unaffected else "clusters"
        if not others:
            return f"all {len(named):,} {reviewed}"
        if len(named) > most and len(others) <= 2:
            return f"all {reviewed} but {listing(others)}"
    if report and named == {report.revisions.target_branch}:
        return f"cluster {listing(clusters)}"  # not the branch of that name
    if len(named) > most:
        return count(len(named), "cluster") + (f" ({listing(clusters, 4)})" if most > 1 else "")
    return listing(clusters, most)


def onward(*destinations: str) -> str:
    """Follows the name of a hub: " → `east/kubeconfig`"."""
    return f" → {listing(destinations)}" if any(destinations) else ""


def clusters_of(items: Iterable[Finding | ObjectDiff]) -> list[str]:
    return sorted({name for item in items for name in item.clusters})


def object_name(name: str) -> str:
    """Kind/namespace/name as people write it: `Kind namespace/name`."""
    return code(name.replace("/", " ", 1))


def subject(finding: Finding) -> str:
    """The object or the Kustomizations that a finding is about; empty if it is about neither."""
    if finding.object:
        return object_name(finding.object)
    if len(finding.kustomizations) > 1:
        return f"Kustomizations {listing(finding.kustomizations, 3)}"
    return "".join(object_name(f"Kustomization/{name}") for name in finding.kustomizations)


def scope(finding: Finding, report: Report | None = None, most: int = 5) -> str:
    """What a finding is about and on which clusters; empty if it names none of them."""
    clusters = finding.clusters and f"on {where(finding.clusters, report, most)}"
    return " ".join(filter(None, [subject(finding), clusters or ""])) + onward(
        *finding.destinations
    )


def see_also(finding: Finding, most: int = 5) -> str:
    """The related lines that the finding's own words do not name, and what each is."""
    said = finding.message + finding.contrast + finding.hint
    groups: dict[tuple[str, bool], list[Location]] = defaultdict(list)
    for location, role in finding.related_roles.items():
        if code(location) not in said:
            groups[role, location.side == "base"].append(location)
    parts = []
    for (role, is_old), locations in groups.items():
        lines = listing(locations, most) + (", before this change" if is_old else "")
        parts.append(f"{role} ({lines})" if role else lines)
    return f"See also {' and '.join(parts)}." if parts else ""


def explanation(finding: Finding) -> str:
    """A whole finding in one line, for formats that have one field for it."""
    about = scope(finding)
    parts = [
        finding.message,
        finding.contrast,
        about and f"({about})",
        finding.hint and f"Fix: {finding.hint}",
    ]
    return " ".join(filter(None, parts))


def consequence(change: ObjectDiff) -> str:
    name = object_name(change.object)
    return {
        Action.ADDED: f"Adds {name}",
        Action.CHANGED: name,
        Action.REMOVED: f"Deletes {name}",
        Action.ORPHANED: f"{name} stays but is no longer managed",
    }[change.action]


def line_counts(change: ObjectDiff) -> str:
    counts = (("+", change.lines_added), ("−", change.lines_removed))
    return " ".join(f"{sign}{number:,}" for sign, number in counts if number)


def version_name(version: VersionChange) -> str:
    if version.kind == "replicas":
        return f"replicas of {object_name(version.name)}"
    if version.kind == "version":
        return f"version of {object_name(version.name)}"
    return f"{version.kind} {code(version.name)}"


def version_mark(version: VersionChange) -> str:
    return "downgrade" if version.downgrade else "major" if version.major else ""


def elsewhere(version: VersionChange) -> str:
    """What the other clusters run."""
    clusters = defaultdict(list)
    for name, runs in version.elsewhere:
        clusters[runs].append(name)
    return ", ".join(f"{code(runs)} on {listing(names, 3)}" for runs, names in clusters.items())


def version_lines(report: Report) -> list[tuple[str, str]]:
    """One line for the charts and one for the rest, each with the address of upgrade notes."""

    def told(version: VersionChange) -> str:
        is_untried = version.elsewhere and version.after not in dict(version.elsewhere).values()
        remarks = [version_mark(version), is_untried and f"elsewhere {elsewhere(version)}"]
        said = "; ".join(each for each in remarks if each)
        name = replace(version, name=_short_name(version))
        upgrades = (e for e in report.upgrades if (e.chart, e.after) == (name.name, name.after))
        releases = [each for e in upgrades if version.kind == "chart" for each in e.releases]
        is_everywhere = version.clusters == tuple(clusters_of(report.changes))
        return (
            f"{version_name(name)} {code(version.before)} → {code(version.after)}"
            + (f" in {count(len(releases), 'release')}" if releases[1:] else "")
            + ("" if is_everywhere else f" on {where(version.clusters, report)}")
            + (f" ({said})" if said else "")
        )

    charts = [each for each in report.versions if each.kind == "chart"]
    others = [each for each in report.versions if each.kind != "chart"]
    urls = [each.notes_url for each in report.upgrades]
    lines = []
    for rows, url in ((charts, urls[0] if len(urls) == 1 else ""), (others, "")):
        rows.sort(key=lambda each: not version_mark(each))
        rest = f", and {len(rows) - _NAMED_VERSIONS:,} more" if rows[_NAMED_VERSIONS:] else ""
        if line := ", ".join(map(told, rows[:_NAMED_VERSIONS])):
            lines.append((f"{line[0].upper()}{line[1:]}{rest}.", url))
    return lines


def _short_name(version: VersionChange) -> str:
    """An image keeps its owner: `rook/ceph` is not Ceph, and `controller` says nothing."""
    parts = version.name.split("/")
    if version.kind == "image":
        return "/".join((parts[1:] if "." in parts[0] and parts[1:] else parts)[-2:])
    return parts[-1] if version.kind == "chart" else version.name


def upgrade_title(upgrade: ChartUpgrade, report: Report) -> str:
    releases = upgrade.releases
    reached = count(len(releases), "release") if releases[1:] else listing(releases)
    return (
        f"Chart {code(upgrade.chart)} {code(upgrade.before)} → {code(upgrade.after)}, "
        f"in {reached} on {where(upgrade.clusters, report)}"
    )


def upgrade_points(upgrade: ChartUpgrade) -> list[str]:
    """The chart's words are code, like all text from outside."""
    if not upgrade.announced:
        return list(upgrade.effects)
    return [*upgrade.effects, f"The chart lists as its changes: {listing(upgrade.announced, 8)}."]


def comparison(report: Report) -> str:
    revisions = report.revisions
    head = code(revisions.head[:7]) if revisions.head else "the working tree"
    base = code(revisions.base[:7])
    if revisions.conflict:
        return f"Compared {head} with the merge base {base}"
    into = target(report) if revisions.target_branch else base
    if revisions.pushed:
        return f"{head}, as pushed to {into}"
    return f"Trial merge of {head} into {into}"


def caveats(report: Report) -> list[str]:
    """What a reader must know to take the rest of the report rightly."""
    sentences = []
    if report.revisions.conflict:
        sentences.append(
            f"This change conflicts with {target(report)}, so it was compared with the commit "
            "that it branched from. The result may differ once the conflict is resolved."
        )
    if not (report.clusters or report.unaffected or report.transient):
        sentences.append(
            "If this repository has clusters, name them in `.ci-bot.yaml`. "
            "`ci-bot init` writes a starter file."
        )
    old = (each for each in report.findings if not each.new and each.severity is Severity.ERROR)
    changed = {(name, each.kustomization) for each in report.changes for name in each.clusters}
    failing = {(name, key) for each in old for name in each.clusters for key in each.kustomizations}
    if stuck := sorted({key for _, key in changed & failing}):
        sentences.append(
            f"{listing(stuck, 3)} fails on {target(report)} already. Until that is repaired, Flux "
            "may apply nothing of this change there."
        )
    if report.unaffected:
        sentences.append(f"Not changed by this merge: {_followers(report)}.")
    return sentences


def _followers(report: Report, most: int = 5) -> str:
    by_ref = defaultdict(list)
    for cluster in report.unaffected:
        by_ref[cluster.follows].append(cluster.name)
    clauses = []
    for ref, names in list(by_ref.items())[:most]:
        kind, _, name = ref.partition(" ")
        followed = f"{kind} {code(name)}" if name else code(ref)
        clauses.append(f"{listing(names)} {'follow' if len(names) > 1 else 'follows'} {followed}")
    if rest := sum(map(len, list(by_ref.values())[most:])):
        clauses.append(f"and {rest:,} more on other refs")
    return "; ".join(clauses)
