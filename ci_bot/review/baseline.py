"""Tells what a change brings from what the target branch has already.

A finding is old if the base has the same fault, or if the change only lifts what hid it.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from ci_bot.core.findings import Finding, Location, Severity
from ci_bot.core.git.tree import same_line
from ci_bot.core.objects import map_at, walk
from ci_bot.core.structs import struct
from ci_bot.core.text import listing
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.releases import ReleaseChange
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.trace.locate import PlannedBuild, locate
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.kustomize.reads import Reference
from ci_bot.rules.api import Draft, Trait, has_trait


@struct
class Baseline:
    change: Change

    def of_state(self, checked: Callable[[Inventory], list[Finding]]) -> list[Finding]:
        base, after = self.change.base, checked(self.change.head)
        found = _marked(after, checked(base) if base and after else [])
        return [each for each in found if each.new or self.change.everything]

    def of_kustomization(
        self,
        rendering: Rendering,
        after: list[Finding],
        checked: Callable[[Inventory, Rendering], list[Finding]],
    ) -> list[Finding]:
        base, old = self.change.base, self.change.counterpart(rendering) if after else None
        return _marked(after, checked(base, old) if base and old else [])

    def of_release(
        self,
        release: ReleaseChange,
        checked: Callable[[Inventory, Release], list[Draft]],
        findings: Callable[[Inventory, list[Draft]], list[Finding]],
    ) -> list[Finding]:
        head, base, new = self.change.head, self.change.base, release.after
        if new is None or not (after := checked(head, new)):
            return []
        former = (
            release.before.manifest if release.before else self.change.predecessor(new.manifest)
        )
        old = release.before or (base and former and base.releases.render(former))
        before = checked(base, old) if base and old else []
        if former:  # it may have had another name
            before = [
                replace(e, key=e.key.replace(former.label, new.manifest.label)) for e in before
            ]
        return _marked(findings(head, after), findings(head, before))

    def of_object(
        self,
        manifest: Manifest,
        checked: Callable[[Manifest, Inventory], Iterable[Draft]],
        findings: Callable[[Inventory, list[Draft]], list[Finding]],
    ) -> list[Finding]:
        head, base = self.change.head, self.change.base
        if not (after := list(checked(manifest, head))):
            return []
        former = self.change.predecessor(manifest)
        if base and former is manifest:
            former = base.get(manifest.id)
        drafts = checked(former, base) if base and former and former.is_applied else ()
        # It may have had another name.
        before = [
            replace(e, key=e.key.replace(former.label, manifest.label)) for e in drafts if former
        ]
        return _marked(findings(head, after), findings(head, before))

    def unless_uncovered(self, finding: Finding) -> Finding:
        """A failure on the base hides later faults. Its repair is not to blame for those."""
        if not finding.new or finding.unchecked or finding.severity is Severity.NOTICE:
            return finding
        keys = [key for key in finding.kustomizations if key in self.change.after]
        was_hidden = self._is_of_a_repaired_chart(finding) or any(
            self._was_hidden(key, finding) for key in keys
        )
        return (
            replace(finding, new=False) if was_hidden and self._is_untouched(finding) else finding
        )

    def if_suspended(self, finding: Finding) -> Finding:
        """Flux fails only once it runs the Kustomization again."""
        change, keys = self.change, set(finding.kustomizations)
        if finding.severity is not Severity.ERROR or finding.unchecked or not keys:
            return finding
        if finding.new and keys <= change.suspended and not self._is_of_a_running_release(finding):
            return _held(finding, f"That shows once {listing(keys)} is resumed.")
        return replace(finding, new=True) if keys & change.resumed else finding

    def _is_of_a_running_release(self, finding: Finding) -> bool:
        running = (e.after for e in self.change.releases if not self.change.is_held_up(e))
        return any(
            finding.object == each.label
            for release in filter(None, running)
            for each in (release.manifest, *release.manifests.values())
        )

    def of_a_chart(self, finding: Finding) -> Finding:
        """What we rendered may not be the real thing: a newer chart, or without some values."""
        for each in self.change.releases if finding.severity is Severity.ERROR else ():
            if not (release := each.after) or finding.unchecked:
                continue
            is_made = any(made.label == finding.object for made in release.manifests.values())
            is_its_own = is_made or finding.object == release.manifest.label
            is_of_the_chart = is_made or (is_its_own and has_trait(finding, Trait.OF_CHART))
            if is_its_own and each.waits_for_a_version and finding.new:
                said = f"{finding.message} That shows once the chart's version changes."
                return replace(finding, message=said, severity=Severity.WARNING)
            if is_of_the_chart and each.is_behind_git and finding.new:
                return _held(finding, "That is with the chart as it was at its last new version.")
            if is_of_the_chart and is_suspended(release.manifest.data) and finding.new:
                return _held(finding, "That shows once the release is resumed.")
            if not is_made or all(absent.optional for absent in release.values.absent):
                continue
            if _blames_an_inline_value(release.manifest, finding):
                return finding
            said = f"{finding.message} Values that git does not show may set this right."
            unsure = replace(finding, message=said, fix=None)
            if finding.new and each.has_the_same_unknowns:
                return unsure.as_hold()
            return replace(unsure, severity=Severity.NOTICE, unchecked=True)
        return finding

    def _is_of_a_repaired_chart(self, finding: Finding) -> bool:
        """An error there is the repair's own: the release would go on failing."""
        return finding.severity is Severity.WARNING and any(
            manifest.label == finding.object
            for each in self.change.releases
            if each.after and each.before and each.before.status == "failed"
            for manifest in each.after.manifests.values()
        )

    def _was_hidden(self, key: str, finding: Finding) -> bool:
        # What was only not checked on the base may well be running.
        old, file = self.change.nearest_on_base(key), finding.file
        if old is None or old.status != "failed" or not self._was_listed(key, file):
            return False
        now = self.change.head.rendered(old.kustomization.key) or self.change.after[key]
        if old.unseen() <= now.unseen():
            return False
        if old.last_built and old.last_built.tree.files.get(
            file
        ) == self.change.head.tree.files.get(file):
            return False  # it ran as it is, so something else has broken it
        if old.plan is None or now.kustomization.key != key:
            return True
        if not finding.object and old.salvage and any(e.doubtful for e in old.salvage.failures):
            return True
        left_out = {each.built.id for each in old.left_out}
        if any(
            m.label == finding.object and m.built.id in left_out for m in now.manifests.values()
        ):
            return True
        hidden = old.salvage.hidden_files if old.salvage else set()
        return file not in old.plan.in_repository(old.plan.inputs.keys() - hidden)

    def _was_listed(self, key: str, file: str) -> bool:
        """Whether lines that the base has too lead all the way to a file."""
        owner = self.change.head.kustomizations[key]
        plan, path_at = self.change.head.prepared(owner).plan, locate(owner, "path")
        if not self._is_old_line(path_at):
            return False
        parent = None if self.change.head.on_base(owner) else owner.parent
        if parent and path_at and not self._was_listed(parent.key, path_at.file):
            return False
        if plan is None or file not in plan.files_read:
            return True

        def is_old(reference: Reference) -> bool:
            if reference.file is None and reference.field[0] != "spec":  # Flux finds it by itself
                return True
            return self._is_old_line(
                PlannedBuild(owner, plan).reference_at(reference), reference.written
            )

        return file in plan.in_repository(plan.files_through(is_old))

    def _is_old_line(self, at: Location | None, entry: str = "") -> bool:
        """An entry's line may be the very one that the change repairs, so its text is enough."""
        assert self.change.base
        base, head = self.change.base.tree, self.change.head.tree
        if at is None or same_line(head, base, at.file, at.line):
            return True
        pattern = rf"^[^#\n]*(?<![\w./-]){re.escape(entry)}(?![\w./-])"
        return bool(
            entry and at.file in base.files and re.search(pattern, base.text(at.file), re.M)
        )

    def _is_untouched(self, finding: Finding) -> bool:
        """An edit anywhere in a file can cause an error in it, such as of a field that is gone."""
        assert self.change.base
        before, after = self.change.base.tree.files, self.change.head.tree.files
        places = [place for place in (finding.location, *finding.related) if place]
        if finding.severity is Severity.WARNING and finding.object:
            return bool(places) and all(p.side == "head" and self._is_old_line(p) for p in places)
        return bool(places) and all(before.get(p.file) == after.get(p.file) for p in places)


def _held(finding: Finding, why: str) -> Finding:
    return replace(finding, message=f"{finding.message} {why}").as_hold()


def _blames_an_inline_value(release: Manifest, finding: Finding) -> bool:
    """`spec.values` wins over `valuesFrom`, so nothing outside git can mend it."""
    return any(
        (
            (f"{path[-1]}`" in finding.message and "required" not in finding.message)
            or f"`{value}`" in finding.message
        )
        and locate(release, "spec", "values", *path) == finding.location
        for path, value in walk(map_at(release.data, "spec", "values"))
    )


def _marked(after: Iterable[Finding], before: Iterable[Finding]) -> list[Finding]:
    """Each old finding excuses one of the head's: the same fault, wherever its line has moved."""
    findings = list(dict.fromkeys(after))
    old = list(dict.fromkeys(before))
    unclaimed = list(old)
    for same_file in (True, False):
        keys = [_key(each, same_file) for each in unclaimed]
        for index, finding in enumerate(findings):
            if finding.new and (key := _key(finding, same_file)) in keys:
                del unclaimed[keys.index(key)], keys[keys.index(key)]
                findings[index] = replace(finding, new=False)
    # A shared line that was warned about already is no news for one more object that it reaches.
    warned = {
        (e.location and e.location[:2], e.message) for e in old if e.severity is Severity.WARNING
    }
    return [
        replace(each, new=False)
        if (each.location and each.location[:2], each.message) in warned
        else each
        for each in findings
    ]


def _key(finding: Finding, with_file: bool) -> tuple[str, str, str]:
    return finding.rule, finding.subject, finding.file if with_file else ""


def inherited(
    findings: Iterable[Finding], against_the_tip: Iterable[Finding], resumed: set[str]
) -> list[Finding]:
    """A repair is compared with what last built, but errors merged since then are not its own."""

    def cause(finding: Finding) -> object:
        # Not the line: the blame falls on an edited one, and other lines count as edited.
        return finding.object or finding.rule, finding.clusters

    brought = {cause(each) for each in against_the_tip if each.blocks}
    return [
        replace(each, new=False)
        if each.blocks
        and not each.transient
        and cause(each) not in brought
        and resumed.isdisjoint(each.kustomizations)
        else each
        for each in findings
    ]
