"""kustomize fails, and its message is put into plain words."""

import re
from collections.abc import Iterator
from functools import cached_property

from ci_bot.core.findings import Location
from ci_bot.core.matching import nearest
from ci_bot.core.objects import text_at
from ci_bot.core.report import is_among
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.core.yaml.parser import parse
from ci_bot.flux.kustomize.plan import Culprit, Entry, Plan
from ci_bot.flux.kustomize.replay import AppliedPatch, Lineage
from ci_bot.flux.kustomize.writers import Spot
from ci_bot.rules.api import Draft, Inventory, PlannedBuild, Rendering, check, error, faults, locate
from ci_bot.rules.build.files import DUPLICATE_OBJECT, broken_files, syntax_finding
from ci_bot.rules.build.paths import broken_references

BUILD_FAILS = error(
    "build-fails",
    summary="kustomize fails for another reason",
    example="`helmCharts`; `behavior: merge` with nothing to merge into",
    remedy="correct the entry that the finding points at",
)
PATCH_TARGET_NOT_FOUND = error(
    "patch-target-not-found",
    summary="A patch names an object that the build does not have",
    example="a patch without `target` names a Deployment that was renamed",
    remedy="use the new name",
)
PATCH_FAILS = error(
    "patch-fails",
    summary="A patch cannot be applied",
    example="`op: replace` on a field that the object lacks",
    remedy="use `add`, and add its parent first",
)

# For each failure that needs no more than a place: how kustomize says it, and how we do.
KNOWN_FAILURES = (
    (
        r"must specify a target for JSON patch",
        PATCH_FAILS,
        "This JSON patch has no `target`.",
        "Add a `target` with the kind and name of the object to patch.",
    ),
    (
        r"unable to parse SM or JSON patch|illegally qualifies as both",
        PATCH_FAILS,
        "This patch is neither a list of operations nor an object with `kind` and `metadata.name`.",
        "Add what is missing; with a `target`, any name will do. A patch that starts with `[` "
        "must be strict JSON.",
    ),
    (
        r"apiVersion for \w+ should be|kind should be",
        BUILD_FAILS,
        "A `kustomization.yaml` here has the wrong `apiVersion` or `kind`.",
        "It needs `kustomize.config.k8s.io/v1beta1`, or `v1alpha1` for a Component. A Flux "
        "Kustomization belongs in a file with another name.",
    ),
    (
        r"must specify --enable-helm",
        BUILD_FAILS,
        "Flux does not run Helm inside kustomize, so `helmCharts` fails.",
        "Use a HelmRelease.",
    ),
    (
        r"external plugins disabled|plugin .* not found|unable to find plugin root",
        BUILD_FAILS,
        "Flux runs only kustomize's built-in plugins.",
        "Commit the plugin's output, or use a built-in transformer.",
    ),
    (
        r"does not exist; cannot merge or replace",
        BUILD_FAILS,
        "This generator is to merge or replace, but there is no object with its name and "
        "namespace.",
        "Match the name and namespace of the base's generator, or remove `behavior`.",
    ),
    (
        r"exists; .*behavior must be merge or replace",
        DUPLICATE_OBJECT,
        "This generator makes an object that the build already has.",
        "Add `behavior: merge` or `behavior: replace`, or choose another name.",
    ),
    (
        r"namespace transformation produces ID conflict",
        DUPLICATE_OBJECT,
        "This namespace gives two objects the same kind, namespace and name. It also renames every "
        "Namespace object.",
        "Rename one of them, or set namespaces on the objects themselves.",
    ),
    (
        r"resource with name .* does not match a config",
        BUILD_FAILS,
        "This `replicas` entry names no Deployment, StatefulSet or ReplicaSet of the build.",
        "Correct the name, or remove the entry.",
    ),
    (
        r"invalid literal source",
        BUILD_FAILS,
        "A literal of this generator has no `=`.",
        "Write each as `KEY=value`.",
    ),
)
HINTS_BY_FIELD = {
    "replacements": (
        "Check that its source and its targets exist; `options: {create: true}` adds a missing "
        "field."
    ),
    "patches": "Compare the patch with the object that it changes.",
}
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


@check.failure
def failed_builds(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    plan, rest = rendering.plan, rendering.salvage
    failed = [each for each in rendering.faults if isinstance(each, faults.BuildFailed)]
    needs_remote = any(
        isinstance(f, faults.NotChecked) and f.cause == "remote" for f in rendering.faults
    )
    if plan is None or not (failed or needs_remote):
        return
    # These fail the build whatever a remote file holds.
    evident = [*broken_references(view, rendering, plan), *broken_files(view, rendering, plan)]
    yield from evident
    places = {each.location for each in evident if each.location}
    certain = [each for each in rest.failures if not each.doubtful] if rest else []
    for each in certain:
        assert rest
        failure = _Failure(view, rendering, plan, each.error, each.culprit)
        files = plan.in_repository(rest.files_behind(each.culprit.entry))
        is_said = any(at.file in files or at == failure.entry.location for at in places)
        if not is_said:
            yield failure.explained()
    if failed and failed[0].output and not evident and not (rest and rest.failures):
        culprit = view.culprit(plan, failed[0].output)
        yield _Failure(view, rendering, plan, failed[0].output, culprit).explained()


@struct
class _Failure:
    view: Inventory
    rendering: Rendering
    plan: Plan
    output: str
    culprit: Culprit | None

    def explained(self) -> Draft:
        culprit, entry = self.culprit, self.entry
        if twice := _TWICE.search(self.output):
            return self._duplicate(twice, entry)
        if missing := _NO_TARGET.search(self.output):
            return self._no_target(missing, entry)
        if pointer := _POINTER.search(self.output):
            return self._bad_pointer(pointer["path"], entry)
        text = entry.at("patch")
        if "\n" in text.node.text and (error := parse(text.node.text).error):
            return syntax_finding(error, text.node.text, text.inner_place())
        at = self._location(culprit, entry)
        for pattern, rule, message, hint in KNOWN_FAILURES:
            if re.search(pattern, self.output):
                return rule.at(at, message, hint, key=self._words())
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

    @property
    def build(self) -> PlannedBuild:
        return PlannedBuild(self.rendering.kustomization, self.plan)

    @cached_property
    def entry(self) -> Spot:
        entry = self.culprit.entry if self.culprit else Entry(None, ())
        return self.build.spot(entry)

    def _location(self, culprit: Culprit | None, entry: Spot) -> Location | None:
        kustomization = self.rendering.kustomization
        if culprit and culprit.resource:
            return self.build.file_at(culprit.resource)
        return entry.location or locate(kustomization, "path")

    def _words(self) -> str:
        """The cause in kustomize's words, without the way there and without any object's text."""
        cause = _DUMP.sub("…", _WAY_THERE.sub("", self.output.partition("\ngoroutine ")[0]))
        return " ".join(re.sub(r"line \d+: ", "", self.build.without_secrets(cause)).split())

    def _patches(self, entry: Spot) -> list[AppliedPatch]:
        patches = self.build.replay().patches
        return [patch for patch in patches if patch.entry.location == entry.location]

    def _objects(self, kind: str) -> list[Lineage]:
        objects = self.build.replay().objects
        return [each for each in objects if each.kind == kind]

    @cached_property
    def _on_base(self) -> PlannedBuild | None:
        base = self.view.previous
        owner = base.kustomizations.get(self.rendering.kustomization.key) if base else None
        plan = base.prepared(owner).plan if base and owner else None
        return PlannedBuild(owner, plan) if owner and plan else None

    def _objects_on_base(self, kind: str) -> list[Lineage]:
        objects = self._on_base.replay().objects if self._on_base else []
        return [each for each in objects if each.kind == kind]

    def _removal(self, gone: Lineage) -> Location | None:
        """The entry that no longer lists an object or, failing that, where it was defined."""
        assert self._on_base
        plan = self._on_base.plan
        defined = gone.writers[0].spot.at("metadata", "name").location
        kept = {each.target for each in self.plan.reads.references}
        for each in (each for each in plan.reads.references if each.target not in kept):
            if defined and is_among(defined.file, [each.target]):
                return self._on_base.reference_at(each)
        return defined

    def _duplicate(self, twice: re.Match[str], entry: Spot) -> Draft:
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
                places[-1], message, hint, key=name, related={"the other definition": places[:-1]}
            )
        message = f"{name} is included twice in one build."
        return DUPLICATE_OBJECT.at(
            entry.location,
            message,
            "List it only once.",
            key=name,
            related={"its definition": places},
        )

    def _no_target(self, missing: re.Match[str], entry: Spot) -> Draft:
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
            related={
                "the similar name": others[close].writers[0].spot.at("metadata", "name").location
                if close
                else None,
                "what removes it": self._removal(removed) if removed and not close else None,
                "the patch's entry": entry.location,
            },
        )

    def _bad_pointer(self, path: str, entry: Spot) -> Draft:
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
            if not path.startswith("/") and at is not entry:
                hint = f"A path starts with a slash: {code('/' + path)}."
        related = {
            "the object": selected[0].writers[0].spot.location if len(selected) == 1 else None,
            "the patch's entry": entry.location,
        }
        return PATCH_FAILS.at(
            at.location or entry.location, message, hint, key=path, related=related
        )


def _named(identity: re.Match[str]) -> str:
    namespace = "" if identity["namespace"] == "[noNs]" else f"{identity['namespace']}/"
    return f"{identity['kind']} {namespace}{identity['name']}"
