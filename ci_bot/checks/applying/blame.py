"""Which line is to blame for a problem: the field's, a patch's, or a variable's."""

import re
from dataclasses import dataclass
from functools import cached_property

from ci_bot.apiserver.causes import Cause, When
from ci_bot.checks.applying.fixes import Line
from ci_bot.checks.applying.judge import Problem
from ci_bot.checks.applying.subjects import Subject
from ci_bot.checks.applying.values import Field
from ci_bot.flux.substitution import Use
from ci_bot.model.findings import Location
from ci_bot.model.objects import FieldPath, map_at, value_at
from ci_bot.render.manifest import Variable
from ci_bot.render.variables import Variables
from ci_bot.render.view import ClusterView
from ci_bot.schemas.violations import Fault, Violation, is_within, overlap
from ci_bot.trace.differences import differences
from ci_bot.trace.edited import edits, keys_of
from ci_bot.trace.lineage import pointer
from ci_bot.trace.locate import (
    lineage,
    locate,
    locate_spec,
    locate_variable,
    replay,
)


@dataclass(frozen=True)
class Blame:
    view: ClusterView
    subject: Subject
    problem: Problem

    @cached_property
    def field(self) -> Field:
        """The one that the problem names."""
        return Field(self.subject.manifest, self.problem.path)

    @cached_property
    def culprit(self) -> Field:
        """The server often names a whole map, or the second of two fields that disagree."""
        cause, path = self.problem.about, self.problem.path
        if not isinstance(cause, Cause):
            return self.field
        inside = [each for each in self._changed if overlap(each, path)]
        if self.problem.when is When.UPDATE:
            # Its message lists the fields that may change.
            named = set(re.findall(r"\w+", cause.detail))
            inside.sort(key=lambda each: bool(named.intersection(each[len(path) :][:1])))
        if inside and len(inside[0]) > len(path):
            path = inside[0]
        elif not inside and len(self._changed) == 1:
            path = self._changed[0]
        return Field(self.subject.manifest, path)

    @property
    def variables(self) -> Variables:
        return self.view.render(self.subject.manifest.owner).variables

    @cached_property
    def use(self) -> Use | None:
        return self._changed_use or next(iter(self.culprit.uses), None)

    @property
    def variable(self) -> Variable | None:
        return self.variables.by_name.get(self.use.name) if self.use else None

    @cached_property
    def set_at(self) -> Location | None:
        return locate_variable(self.variable) if self.variable else None

    @cached_property
    def written_at(self) -> Location | None:
        manifest, path = self.subject.manifest, self.culprit.path
        if self.operation:
            return self.operation[0]
        common = map_at(manifest.owner.spec, "commonMetadata")
        if len(path) == 3 and path[0] == "metadata" and value_at(common, *path[1:]) is not None:
            return locate_spec(manifest.owner, "commonMetadata", *path[1:])
        return locate(manifest, *path)

    @property
    def location(self) -> Location | None:
        return (self._changed_use and self.set_at) or self._edit or self.written_at

    @property
    def related(self) -> tuple[Location | None, ...]:
        manifest, about = self.subject.manifest, self.problem.about
        other = None
        if isinstance(about, Violation) and about.fault is Fault.DUPLICATE and about.meant_field:
            other = locate(manifest, *about.meant_field)
        elif not overlap(self.culprit.path, self.field.path):
            other = locate(manifest, *self.field.path)
        return self.written_at, self.set_at, other

    @cached_property
    def operation(self) -> tuple[Location, str] | None:
        """The `path` of the JSON patch that made up an unknown field: its line and its text."""
        about, manifest = self.problem.about, self.subject.manifest
        if manifest.release or not isinstance(about, Violation):
            return None
        own = lineage(manifest) if about.fault is Fault.UNKNOWN_FIELD else None
        patches = (
            replay(manifest.owner, manifest.plan, manifest.built.id.kind).patches if own else []
        )
        for patch in (each for each in reversed(patches) if own in each.selected):
            for index, item in enumerate(patch.spot.node.items):
                text, at = item.text_at("path"), patch.spot.at(index, "path").location
                if at and is_within(pointer(text), tuple(map(str, about.path))):
                    return at, text
        return None

    def line(self, location: Location | None) -> Line:
        return Line.at(self.view.tree, location)

    @cached_property
    def _edit(self) -> Location | None:
        """A field can go missing, or clash with another, through an edit in any of its files."""
        subject, about = self.subject, self.problem.about
        before, manifest = subject.before, subject.manifest
        is_direct = isinstance(about, Violation) and about.fault is not Fault.REQUIRED
        if is_direct or not before or manifest.release or subject.redefined:
            return None
        results = {use.name: use.result for use in before.uses}
        if any(results.get(use.name, use.result) != use.result for use in manifest.uses):
            return None
        found, keys = edits(before, manifest), keys_of(self.culprit.path)
        near = found if len(found) == 1 else [each for each in found if overlap(each.keys, keys)]
        return near[0].location if len(near) == 1 else None

    @cached_property
    def _changed(self) -> list[FieldPath]:
        before = self.subject.before
        return list(differences(before.data, self.subject.manifest.data)) if before else []

    @cached_property
    def _changed_use(self) -> Use | None:
        """A variable whose value has changed, in a field that is written as it was."""
        if not self.subject.before:
            return None
        old = Field(self.subject.before, self.culprit.path)
        results = {use.name: use.result for use in self.subject.before.uses}
        changed = (use for use in self.culprit.uses if results.get(use.name) != use.result)
        return next(changed, None) if old.written == self.culprit.written else None
