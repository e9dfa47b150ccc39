"""The one exit: whatever a review says passes through here last.

It masks by value. A Secret's own fields are masked by place, in `engine.diff.masking`.

A value that looks like a password is masked everywhere. Any other could be a common word, and is
masked only in what is said about the objects that hold it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ci_bot.core.findings import Finding
from ci_bot.core.redaction import Secrets, looks_like_a_password
from ci_bot.core.report import ObjectDiff, Point, Report
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects import secret_values
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.substitution.variables import sources_of
from ci_bot.review.tenants import Withholder


class Redactor:
    def __init__(
        self,
        fleet: FleetChange,
        renderings: Iterable[Rendering] = (),
        releases: Iterable[Release] = (),
    ) -> None:
        """It knows what the change reaches, and any other builds and releases that it is given."""
        self._fleet = fleet
        self._withholder = Withholder(fleet) if fleet.comparison.host else None
        # Values that are written in clear, by the object that shows them.
        self._in_clear: dict[str, set[str]] = defaultdict(set)
        self._manifests: list[Manifest] = []
        self._passwords: dict[Manifest, set[str]] = {}
        self._contents: dict[Rendering | Release, _Contents] = {}
        renderings, releases = [*renderings], [*releases]
        for change in fleet.clusters:
            releases += (side for e in change.releases for side in (e.before, e.after) if side)
            renderings += (*change.before.values(), *change.after.values())
        for rendering in renderings:
            self._learn_from_build(rendering)
        for release in releases:
            self._learn_from_release(release)

    def _learn_from_build(self, rendering: Rendering) -> None:
        for variable in secret_values.substituted_into_secrets(rendering):
            self._in_clear[variable.holder.label if variable.holder else ""].add(variable.value)
        # A variable that is named as a password, whose holder the change may not reach.
        holders = {each.holder for each in rendering.variables.by_name.values() if each.holder}
        for holder in holders - self._passwords.keys():
            self._passwords[holder] = set(secret_values.named_as_passwords(holder))
        passwords = set[str]().union(*(self._passwords[each] for each in holders))
        for each in _manifests_of(rendering):
            self._learn_from(each)
            if used := passwords.intersection(use.result for use in each.uses):
                self._in_clear[each.label] |= used

    def _learn_from_release(self, release: Release) -> None:
        values = {text for _, text in secret_values.put_into_secrets(release)}
        holders = [release.manifest, *(layer.holder for layer in release.values.layers)]
        for each in (*holders, *release.manifests.values()):
            self._learn_from(each)
        values.update(text for each in holders for text in self._in_clear[each.label])
        # A patch or a variable may have brought a value, and the chart copies it anywhere.
        owner = release.manifest.owner
        sources = [str(each) for each in sources_of(owner)] + [f"Kustomization/{owner.label}"]
        made = (each.label for each in (*holders, *release.manifests.values()))
        for label in (*sources, *made) if values else ():
            self._in_clear[label] |= values

    def _learn_from(self, manifest: Manifest) -> None:
        self._manifests.append(manifest)
        found = {
            *secret_values.slipped_values(manifest),
            *secret_values.named_as_passwords(manifest),
        }
        if found := found - {use.name for use in manifest.uses}:
            self._in_clear[manifest.label] |= found

    def report(self, report: Report) -> Report:
        text, withholder = self._everywhere.removed_from, self._withholder
        if withholder:
            versions = (e for e in report.versions if withholder.is_public(f"{e.name} {e.after}"))
            report = replace(
                report,
                changes=tuple(dict.fromkeys(map(withholder.change, report.changes))),
                versions=tuple(versions),
                upgrades=tuple(e for e in report.upgrades if withholder.is_public(repr(e))),
                digest=withholder.digest(report.digest),
            )
        return replace(
            report,
            findings=tuple(map(self.finding, report.findings)),
            changes=tuple(map(self._change, report.changes)),
            digest=replace(report.digest, points=tuple(map(self._point, report.digest.points))),
            upgrades=tuple(
                replace(each, effects=tuple(map(text, each.effects))) for each in report.upgrades
            ),
            versions=tuple(
                replace(
                    each,
                    name=text(each.name),
                    before=text(each.before),
                    after=text(each.after),
                    elsewhere=tuple((name, text(version)) for name, version in each.elsewhere),
                )
                for each in report.versions
            ),
        )

    def text(self, text: str, label: str) -> str:
        """An object's YAML, or a diff of it."""
        return self._everywhere.removed_from(Secrets(self._in_clear[label]).removed_from(text))

    def finding(self, finding: Finding) -> Finding:
        label, concerned = finding.object or "", Secrets(self._concerned(finding))

        def said(message: str) -> str:
            return self._everywhere.removed_from(concerned.removed_from_code(message))

        finding = self._withholder.finding(finding) if self._withholder else finding
        fix = finding.fix
        return replace(
            finding,
            message=said(finding.message),
            hint=said(finding.hint),
            detail=said(finding.detail),
            contrast=said(finding.contrast),
            excerpt=self.text(finding.excerpt, label),
            variants=tuple(map(self.finding, finding.variants)),
            # A suggestion repeats its line.
            fix=fix if fix and self.text(fix.text, label) == fix.text else None,
        )

    def _point(self, point: Point) -> Point:
        in_clear = Secrets(text for label in point.objects for text in self._in_clear[label])
        return replace(
            point, message=self._everywhere.removed_from(in_clear.removed_from(point.message))
        )

    def _change(self, change: ObjectDiff) -> ObjectDiff:
        note = self._everywhere.removed_from(change.note)
        return replace(change, diff=self.text(change.diff, change.object), note=note)

    @cached_property
    def _everywhere(self) -> Secrets:
        values = {text for some in self._in_clear.values() for text in some}
        for each in self._manifests:
            values.update(each.secrets, secret_values.own_values(each))
        names = "\n".join({each.built.id.qualified_name for each in self._manifests})
        return Secrets(each for each in values if looks_like_a_password(each) and each not in names)

    def _concerned(self, finding: Finding) -> Iterator[str]:
        changes = [each for each in self._fleet.clusters if each.name in finding.clusters]
        sides = [side for each in changes for side in (each.base, each.head) if side]
        renderings = [each for side in sides for each in _renderings(side, finding.kustomizations)]
        releases = [
            side for c in changes for e in c.releases for side in (e.before, e.after) if side
        ]
        built = [self._contents_of(each) for each in renderings]
        holders = built + [self._contents_of(each) for each in releases]
        own = [each for holder in holders for each in holder.by_label.get(finding.object or "", ())]
        yield from (text for each in renderings for text in each.kustomization.secrets_in_build)
        for plan in filter(None, (each.plan for each in renderings if not each.ok)):
            yield from secret_values.literals_among_files(plan)
        if at := finding.location:  # a file that does not parse gives no object to learn from
            tree = self._fleet.comparison.head if at.side == "head" else self._fleet.comparison.base
            is_broken = at.file in tree.files and not all(each.ok for each in renderings)
            yield from secret_values.passwords_in(tree.text(at.file)) if is_broken else ()
        written = "\n".join(each.built.text for each in own if not each.made)
        for secrets in (*(each.secrets for each in built), *(each.secrets for each in own)):
            yield from (text for text in secrets if text not in written)
        for each in own:
            yield from self._in_clear[each.label]
            yield from (text for text in secret_values.own_values(each) if text not in each.label)

    def _contents_of(self, holder: Rendering | Release) -> "_Contents":
        """Read once, however many findings there are."""
        if holder not in self._contents:
            contents = self._contents[holder] = _Contents({}, set())
            for each in _manifests_of(holder):
                contents.by_label.setdefault(each.label, []).append(each)
                contents.secrets.update(each.secrets)
        return self._contents[holder]


class _Contents(NamedTuple):
    by_label: dict[str, list[Manifest]]
    secrets: set[str]


def _manifests_of(rendering: Rendering | Release) -> list[Manifest]:
    if isinstance(rendering, Release):
        return list(rendering.manifests.values())
    held_back = (each.in_git for each in rendering.manifests.values() if each.in_git)
    return [*rendering.manifests.values(), *held_back, *rendering.left_out, *rendering.dropped]


def _renderings(view: Inventory, labels: tuple[str, ...]) -> Iterator[Rendering]:
    for each in view.kustomizations.values():
        if view.was_rendered(each) and each.label in labels:
            yield view.render(each)
