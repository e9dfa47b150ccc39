"""kustomize fails."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ci_bot.checks.building.known_failures import (
    BUILD_FAILS,
    DUPLICATE_OBJECT,
    HINTS_BY_FIELD,
    KNOWN_FAILURES,
    PATCH_FAILS,
    PATCH_TARGET_NOT_FOUND,
)
from ci_bot.checks.building.references import broken_references
from ci_bot.checks.building.source_files import broken_files, syntax_finding
from ci_bot.config.repository_file import nearest
from ci_bot.model.findings import Finding, Location
from ci_bot.model.objects import text_at
from ci_bot.model.report import is_among
from ci_bot.model.text import code
from ci_bot.render.builds.culprit import Culprit, find_culprit
from ci_bot.render.builds.plan import Plan
from ci_bot.render.faults import BuildFailed, NotChecked
from ci_bot.render.manifest import Kustomization
from ci_bot.render.rendering import Rendering
from ci_bot.render.view import ClusterView
from ci_bot.trace.lineage import Lineage
from ci_bot.trace.locate import locate_file, locate_reference, locate_spec, replay, top_spot
from ci_bot.trace.replay import AppliedPatch, kustomization_spot
from ci_bot.trace.secrecy import scrubbed, secrets_in_sources
from ci_bot.trace.writers import Spot, parsed

_ID = r"(?P<kind>\w+)\.[^/\s]*/(?P<name>[^\s\";']+)\.(?P<namespace>[^.\s\";':]+)"
_NO_TARGET = re.compile(
    rf"(?:no matches for Id|no resource matches strategic merge patch) \"?{_ID}"
)
_TWICE = re.compile(rf"already registered id: {_ID}")
_POINTER = re.compile(
    r"(?:missing (?:path|key): |for path: |testing value )['\"]?(?P<path>[^\s'\":]+)"
)
_WAY_THERE = re.compile(
    r".*(?:accumulation of path '[^']*'|with config: `.*`"
    r"|accumulating (?:resources|components)|resolve to a file'): ",
    re.S,
)
_DUMP = re.compile(r"(?:map\[|&?\w+\.\w+\{|\[patch: \"|from \[).*", re.S)


def failed_builds(view: ClusterView, rendering: Rendering) -> Iterator[Finding]:
    plan, rest = rendering.plan, rendering.salvage
    failed = [each for each in rendering.faults if isinstance(each, BuildFailed)]
    needs_remote = any(isinstance(f, NotChecked) and f.cause == "remote" for f in rendering.faults)
    if plan is None or not (failed or needs_remote):
        return
    # These fail the build whatever a remote file holds.
    evident = [
        *broken_references(view, rendering, plan),
        *broken_files(view, rendering, plan),
    ]
    yield from evident
    places = {each.location for each in evident if each.location}
    for each in rest.failures if rest else ():
        if not rest or each.doubtful:
            continue
        failure = _Failure(view, rendering, plan, each.error, each.culprit)
        files = plan.in_repository(rest.files_behind(each.culprit.entry))
        is_said = any(at.file in files or at == failure.entry.location for at in places)
        if not is_said:
            yield failure.explained()
    if failed and failed[0].output and not evident and not (rest and rest.failures):
        culprit = find_culprit(view.cluster.workshop.builder, plan, failed[0].output)
        yield _Failure(view, rendering, plan, failed[0].output, culprit).explained()


@dataclass(frozen=True)
class _Failure:
    view: ClusterView
    rendering: Rendering
    plan: Plan
    output: str
    culprit: Culprit | None

    def explained(self) -> Finding:
        culprit, entry = self.culprit, self.entry
        if twice := _TWICE.search(self.output):
            return self._duplicate(twice, entry)
        if missing := _NO_TARGET.search(self.output):
            return self._no_target(missing, entry)
        if pointer := _POINTER.search(self.output):
            return self._bad_pointer(pointer["path"], entry)
        text = entry.at("patch")
        if "\n" in text.node.text and (error := parsed(text.node.text).error):
            return syntax_finding(error, text.node.text, text.inner_place())
        at = self._location(culprit, entry)
        for pattern, rule, message, hint in KNOWN_FAILURES:
            if re.search(pattern, self.output):
                return rule.at(at, message, hint, subject=self._words())
        step = str(culprit.entry.field[0]) if culprit else ""
        return BUILD_FAILS.at(
            at,
            f"kustomize fails{f' at this entry of {code(step)}' if step else ''}: "
            f"{code(self._words())}.",
            HINTS_BY_FIELD.get(
                step,
                f"{code('kustomize build ' + (self.plan.folder or '.'))} shows the whole message.",
            ),
        )

    @cached_property
    def entry(self) -> Spot:
        kustomization = self.rendering.kustomization
        file, field = self.culprit.entry if self.culprit else (None, ())
        if file:
            return kustomization_spot(self.plan, file, kustomization.side)(field)
        return top_spot(kustomization, self.plan, field)

    def _location(self, culprit: Culprit | None, entry: Spot) -> Location | None:
        kustomization = self.rendering.kustomization
        if culprit and culprit.resource:
            return locate_file(kustomization, self.plan, culprit.resource)
        return entry.location or locate_spec(kustomization, "path")

    def _words(self) -> str:
        """The cause in kustomize's words, without the way there and without any object's text."""
        cause = _DUMP.sub("…", _WAY_THERE.sub("", self.output.partition("\ngoroutine ")[0]))
        secrets = [*secrets_in_sources(self.plan), *self.rendering.kustomization.secrets_in_build]
        return " ".join(re.sub(r"line \d+: ", "", scrubbed(cause, secrets)).split())

    def _patches(self, entry: Spot) -> list[AppliedPatch]:
        patches = replay(self.rendering.kustomization, self.plan).patches
        return [patch for patch in patches if patch.entry.location == entry.location]

    def _objects(self, kind: str) -> list[Lineage]:
        objects = replay(self.rendering.kustomization, self.plan).objects
        return [each for each in objects if each.kind == kind]

    @cached_property
    def _on_base(self) -> tuple[Kustomization, Plan] | None:
        base = self.view.previous
        owner = base.kustomizations.get(self.rendering.kustomization.key) if base else None
        plan = base.prepared(owner).plan if base and owner else None
        return (owner, plan) if owner and plan else None

    def _objects_on_base(self, kind: str) -> list[Lineage]:
        objects = replay(*self._on_base).objects if self._on_base else []
        return [each for each in objects if each.kind == kind]

    def _removal(self, gone: Lineage) -> Location | None:
        """The entry that no longer lists an object or, failing that, where it was defined."""
        assert self._on_base
        owner, plan = self._on_base
        defined = gone.writers[0].spot.at("metadata", "name").location
        kept = {each.target for each in self.plan.reads.references}
        for each in (each for each in plan.reads.references if each.target not in kept):
            if defined and is_among(defined.file, [each.target]):
                return locate_reference(owner, plan, each)
        return defined

    def _duplicate(self, twice: re.Match[str], entry: Spot) -> Finding:
        same = [each for each in self._objects(twice["kind"]) if twice["name"] in each.names]
        same = [each for each in same if twice["namespace"] in each.namespaces] or same
        places = list(
            dict.fromkeys(each.writers[0].spot.at("metadata", "name").location for each in same)
        )
        name = code(_named(twice))
        if len(places) > 1:
            message = f"{name} is defined twice in one build."
            hint = (
                "Remove or rename one. To change an object of a base, list the file under "
                "`patches`."
            )
            return DUPLICATE_OBJECT.at(
                places[-1], message, hint, subject=name, related=tuple(places[:-1])
            )
        message = f"{name} is included twice in one build."
        return DUPLICATE_OBJECT.at(
            entry.location, message, "List it only once.", subject=name, related=tuple(places)
        )

    def _no_target(self, missing: re.Match[str], entry: Spot) -> Finding:
        patches = (patch.spot.at("metadata", "name") for patch in self._patches(entry))
        at = next((each for each in patches if each.node.text == missing["name"]), entry)
        others = {each.names[-1]: each for each in self._objects(missing["kind"])}
        others |= {each.names[0]: each for each in others.values()}
        close = nearest(missing["name"], others) or (
            next(iter(others)) if len(others) == 1 else None
        )
        hint = "Correct the patch's kind, name and namespace, or remove it."
        before = {n: each for each in self._objects_on_base(missing["kind"]) for n in each.names}
        removed = before.get(missing["name"]) if missing["name"] not in others else None
        if removed:
            close = next((name for name in others if name not in before), None)
            hint = "This change takes it out of the build. Remove the patch too, or keep it."
        if close == missing["name"]:
            found = others[missing["name"]]
            namespace = code(found.namespaces[0]) if found.namespaces[0] else "no namespace"
            hint = (
                f"The object has {code(found.api_version)} and {namespace} where it is defined, "
                "and patches run "
                "before `namespace` and `targetNamespace`. Make the patch agree, or give it a "
                "`target`."
            )
        elif close:
            hint = (
                f"The build has {code(missing['kind'] + ' ' + close)}. Use that name, or remove "
                "the patch."
            )
        return PATCH_TARGET_NOT_FOUND.at(
            at.location or entry.location,
            f"This patch is for {code(_named(missing))}, which the build does not have.",
            hint,
            related=(
                others[close].writers[0].spot.at("metadata", "name").location if close else None,
                self._removal(removed) if removed and not close else None,
                entry.location,
            ),
        )

    def _bad_pointer(self, path: str, entry: Spot) -> Finding:
        patches = self._patches(entry)
        operations = (
            p.spot.at(index, "path") for p in patches for index in range(len(p.spot.node.items))
        )
        at = next((each for each in operations if each.node.text == path), entry)
        selected = [each for patch in patches for each in patch.selected]
        kind = text_at(patches[0].target, "kind") if patches else ""
        whose = (
            code(f"{selected[0].kind} {selected[0].names[-1]}")
            if len(selected) == 1
            else f"one {kind or 'object'} that it selects"
            if kind.isalnum() or not kind
            else "one object that it selects"
        )
        if "testing value" in self.output:
            message, hint = (
                f"This patch's test of {code(path)} fails on {whose}.",
                "Update the test, or remove it.",
            )
        else:
            message = f"This patch cannot change {code(path)}: {whose} has no such place."
            hint = (
                "`replace` and `remove` need the field, and `add` needs its parent. Add that "
                "first, or use a strategic-merge patch."
            )
            if not path.startswith("/"):
                hint = f"A path starts with a slash: {code('/' + path)}."
        related = (
            selected[0].writers[0].spot.location if len(selected) == 1 else None,
            entry.location,
        )
        return PATCH_FAILS.at(
            at.location or entry.location, message, hint, subject=path, related=related
        )


def _named(identity: re.Match[str]) -> str:
    namespace = "" if identity["namespace"] == "[noNs]" else f"{identity['namespace']}/"
    return f"{identity['kind']} {namespace}{identity['name']}"
