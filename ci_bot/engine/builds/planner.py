"""Plans the builds of one artifact, each distinct one once."""

import posixpath

from ci_bot.core.objects import Json, list_at, text_at
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.builds.reads import FileRole, Reads, Reference, ReferenceWalker
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import Artifact, clean

_Key = tuple[str, bool, str]


class Planner:
    def __init__(self, artifact: Artifact, other_side: "Planner | None" = None) -> None:
        """Plans of `other_side` are taken over where the two artifacts do not differ for them."""
        self._artifact = artifact
        self._reader = ReferenceWalker(artifact.tree)
        self._plans: dict[_Key, Plan] = {}
        self._theirs = other_side._plans if other_side else {}
        ours, theirs = artifact.tree, (other_side or self)._artifact.tree
        self._edited = ours.changed_paths(theirs) if other_side else set()
        # What only one side has, with every folder above it.
        self._reshaped: set[str] = set()
        for path in (p for p in self._edited if (p in ours.files) != (p in theirs.files)):
            while path not in self._reshaped:
                self._reshaped.add(path)
                path = posixpath.dirname(path)

    def plan(self, spec: Json, *, flux_2_9: bool = False) -> Plan | None:
        """None if the artifact has no such folder."""
        folder = clean(text_at(spec, "path"))
        if not self._artifact.tree.is_folder(folder):
            return None
        shaping = {name: spec[name] for name in kustomization_file.BUILD_FIELDS if spec.get(name)}
        key = (folder, flux_2_9, repr(shaping) if shaping.keys() - {"path"} else "")
        if key not in self._plans:
            plan = self._taken_over(key, shaping) or self._planned(folder, shaping, flux_2_9)
            self._plans.setdefault(key, plan)
        return self._plans[key]

    def _taken_over(self, key: _Key, spec: Json) -> Plan | None:
        theirs = self._theirs.get(key)
        if theirs is None or theirs.reads.anything or not self._edited.isdisjoint(theirs.inputs):
            return None
        if self._reshaped:
            named = (reference.target for reference in theirs.reads.references)
            if spec.get("ignoreMissingComponents") or not self._reshaped.isdisjoint(
                [theirs.folder, *named]
            ):
                return None
        # With all that it has worked out from its files, which are the same.
        plan = object.__new__(Plan)
        vars(plan).update(vars(theirs), artifact=self._artifact)
        return plan

    def _planned(self, folder: str, spec: Json, flux_2_9: bool) -> Plan:
        tree = self._artifact.tree
        files = kustomization_file.files_in(tree, folder)
        file = files[0] if files else None
        own = (
            kustomization_file.read(tree.read(file))
            if file
            else kustomization_file.generated(tree, folder)
        )
        reads = self._reader.follow(own or {}, folder, file, (folder,))
        reads.files |= {(each, FileRole.OTHER) for each in files}
        components = self._components(spec, folder, reads)
        fields = None
        if own is not None:
            fields = kustomization_file.with_spec(own, spec, components, flux_2_9=flux_2_9)
        return Plan(self._artifact, folder, file, own, fields, reads)

    def _components(self, spec: Json, folder: str, reads: Reads) -> list[str]:
        kept = []
        for index, entry in enumerate(map(text_at, list_at(spec, "components"))):
            reference = Reference(
                FileRole.COMPONENT, entry, folder, None, ("spec", "components", index)
            )
            tree = self._artifact.tree
            exists = tree.is_folder(reference.target) or reference.target in tree.files
            if "://" in entry or entry.startswith(("/", "git@")):
                reads.outside[reference] = None
            elif exists or not spec.get("ignoreMissingComponents"):
                self._reader.add(reads, reference, (folder,))
                kept.append(entry)
        return kept
