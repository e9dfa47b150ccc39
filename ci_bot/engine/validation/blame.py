"""Which line is to blame for a problem, and what may be said about its value."""

import json
import re
from functools import cached_property
from typing import Any

from ci_bot.core import markers
from ci_bot.core.findings import Location
from ci_bot.core.objects import FieldPath, differences, dotted, map_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code, printable
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest, Variable
from ci_bot.engine.substitution.variables import Variables
from ci_bot.engine.trace.bumps import bump_location, comes_from_values
from ci_bot.engine.trace.edited import edits, keys_of
from ci_bot.engine.trace.locate import PlannedBuild, lineage, locate, locate_value
from ci_bot.engine.validation.subjects import Subject
from ci_bot.flux.kustomize.replay import pointer
from ci_bot.flux.substitution import Use
from ci_bot.kube.apiserver.questions import Cause, When, scrubbed
from ci_bot.kube.judge import Problem
from ci_bot.kube.schemas.violations import Flaw, Violation, is_within, overlap

_LONGEST_VALUE = 80
_LONGEST_DETAIL = 400


@struct
class FieldValue:
    manifest: Manifest
    path: FieldPath

    @property
    def value(self) -> Any:
        return value_at(self.manifest.data, *self.path)

    @property
    def name(self) -> str:
        if not self.path:
            return "The object"
        return code(markers.for_people(markers.mask_all(dotted(self.path), self._key_secrets)))

    @property
    def is_secret(self) -> bool:
        return self._is_own_secret or self._holds_substituted_secret(self.path)

    @property
    def shown(self) -> str:
        """The value as code, or nothing if it is secret, long or not a scalar."""
        value = self.value
        if self.is_secret or not isinstance(value, str | int | float):
            return ""
        text = markers.for_people(value) if isinstance(value, str) else json.dumps(value)
        return code(text) if len(text) <= _LONGEST_VALUE else ""

    @cached_property
    def written(self) -> str:
        """The text before substitution, of this field or of the one that expanded into it."""
        for length in range(len(self.path), 0, -1):
            if (built := value_at(self.manifest.built.data, *self.path[:length])) is not None:
                return built if isinstance(built, str) else ""
        return ""

    @cached_property
    def uses(self) -> list[Use]:
        """The variables in it, the one that most likely decides its value first."""
        found = {
            use.name: use
            for use in self.manifest.uses
            if use.needed
            and " ".join(use.expression.text.split()) in " ".join(self.written.split())
        }
        return sorted(found.values(), key=lambda use: -len(use.expression.text))

    def retold(self, detail: str) -> str:
        """The server's words about this field, made safe to show."""
        secrets = self.manifest.secrets
        if self._is_own_secret or self._holds_substituted_secret(self.path[:-1]):
            detail = scrubbed(detail, secrets)
        detail = markers.for_people(markers.mask_all(detail, self._key_secrets))
        detail = re.sub(r"\s+", " ", detail.replace("`", ""))
        cut = detail if len(detail) <= _LONGEST_DETAIL else detail[: _LONGEST_DETAIL - 1] + "…"
        return code(printable(cut))

    @property
    def _key_secrets(self) -> list[str]:
        """Shorter ones occur in field names by chance, and masking those would give them away."""
        keys = [step for step in self.path if isinstance(step, str)]
        built = "" if self.manifest.made else self.manifest.built.text
        renamed = any(key not in built for key in keys)
        return [s for s in self.manifest.secrets if s not in built and (renamed or len(s) > 3)]

    @property
    def _is_own_secret(self) -> bool:
        harmless = self.path[:1] in (("type",), ("apiVersion",), ("kind",)) or (
            self.path[:1] == ("metadata",) and self.path[1:2] != ("annotations",)
        )
        return self.manifest.id.kind == "Secret" and not harmless

    def _holds_substituted_secret(self, path: FieldPath) -> bool:
        manifest = self.manifest
        return bool(manifest.secrets) and bool(
            value_at(manifest.masked, *path) != value_at(manifest.data, *path)
        )


@struct
class Blame:
    view: Inventory
    subject: Subject
    problem: Problem

    @cached_property
    def field(self) -> FieldValue:
        """The one that the problem names."""
        return FieldValue(self.subject.manifest, self.problem.path)

    @cached_property
    def culprit(self) -> FieldValue:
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
        return FieldValue(self.subject.manifest, path)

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
        return locate(self.variable) if self.variable else None

    @cached_property
    def written_at(self) -> Location | None:
        manifest, path = self.subject.manifest, self.culprit.path
        if self.operation:
            return self.operation[0]
        common = map_at(manifest.owner.spec, "commonMetadata")
        if len(path) == 3 and path[0] == "metadata" and value_at(common, *path[1:]) is not None:
            return locate(manifest.owner, "commonMetadata", *path[1:])
        return locate(manifest, *path)

    @property
    def location(self) -> Location | None:
        edited = self._edited_value or self.bump or (self._changed_use and self.set_at)
        return edited or self._edit or self.written_at

    @cached_property
    def _edited_value(self) -> Location | None:
        """An update that a chart's value brings about, though a template writes the field."""
        before, manifest = self.subject.before, self.subject.manifest
        old, new = before and before.inputs, manifest.inputs
        if not (old and new and before):
            return None
        values, near = new.values.data, self.culprit.path[:-1]
        edits = list(differences(old.values.data, values))
        was, now = (repr(value_at(each.data, *near)) for each in (before, manifest))
        shown = [e for e in edits if (text := str(value_at(values, *e))) in now and text not in was]
        is_sole = len(edits) == 1 and not bump_location(self.view, before, manifest)
        path = next(iter(shown or (edits if is_sole else ())), None)
        is_update = self.problem.when is When.UPDATE
        return locate_value(new, path) if path and is_update else None

    @cached_property
    def bump(self) -> Location | None:
        """The line that chooses another chart, if the chart is the cause and no value is."""
        before, manifest = self.subject.before, self.subject.manifest
        at = bump_location(self.view, before, manifest) if before else None
        if not (at and before and manifest.inputs) or self._edited_value:
            return None
        if self.problem.when is When.UPDATE:
            return None if comes_from_values(self.view, before, manifest, self.culprit.path) else at
        return at if self.written_at == locate(manifest.inputs) else None

    @property
    def related(self) -> dict[str, Location | None]:
        manifest, about = self.subject.manifest, self.problem.about
        if self.bump:
            return {}
        other = None
        if isinstance(about, Violation) and about.fault is Flaw.DUPLICATE and about.meant_field:
            other = locate(manifest, *about.meant_field)
        elif not overlap(self.culprit.path, self.field.path):
            other = locate(manifest, *self.field.path)
        return {
            "where the field is written": self.written_at,
            "where the variable is set": self.set_at,
            "the other field": other,
        }

    @cached_property
    def operation(self) -> tuple[Location, str] | None:
        """The `path` of the JSON patch that made up an unknown field: its line and its text."""
        about, manifest = self.problem.about, self.subject.manifest
        if manifest.release or not isinstance(about, Violation):
            return None
        own = lineage(manifest) if about.fault is Flaw.UNKNOWN_FIELD else None
        patches = (
            PlannedBuild(manifest.owner, manifest.plan).replay(manifest.built.id.kind).patches
            if own
            else []
        )
        for patch in (each for each in reversed(patches) if own in each.selected):
            for index, item in enumerate(patch.spot.node.items):
                text, at = item.text_at("path"), patch.spot.at(index, "path").location
                if at and is_within(pointer(text), tuple(map(str, about.path))):
                    return at, text
        return None

    @cached_property
    def _edit(self) -> Location | None:
        """A field can go missing, or clash with another, through an edit in any of its files."""
        subject, about = self.subject, self.problem.about
        before, manifest = subject.before, subject.manifest
        is_direct = isinstance(about, Violation) and about.fault is not Flaw.REQUIRED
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
        old = FieldValue(self.subject.before, self.culprit.path)
        results = {use.name: use.result for use in self.subject.before.uses}
        changed = (use for use in self.culprit.uses if results.get(use.name) != use.result)
        return next(changed, None) if old.written == self.culprit.written else None
