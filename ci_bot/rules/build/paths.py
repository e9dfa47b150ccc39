"""A kustomization names a file or a folder that the build cannot use."""

import posixpath
from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.objects import text_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value
from ci_bot.core.yaml.parser import parse
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import clean
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import FileRole, Reference
from ci_bot.rules import echoes
from ci_bot.rules.api import Draft, Inventory, PlannedBuild, Rendering, check, error, faults, locate
from ci_bot.rules.build.absence import why_absent

PATH_NOT_FOUND = error(
    "path-not-found",
    summary="A Kustomization's `path` is not in its source",
    example="`spec.path: ./apps\\prod`, or the folder's last file is deleted",
    remedy="correct the path, or remove the Kustomization",
)
SOURCE_FAILS = error(
    "source-fails",
    summary="A source gives no artifact",
    example="an ArtifactGenerator copies `@repo/app/**`, which matches nothing",
    remedy="correct or remove the entry",
    follows_from=echoes.of_a_hopeless_source,
)
FILE_NOT_FOUND = error(
    "file-not-found",
    summary="A kustomization lists a file that the build does not have",
    example="a listed file was renamed, is a symbolic link, or is a `.zip` that Flux ignores",
    remedy="list the real file, or add `!name` to `.sourceignore`",
)
PATH_OUTSIDE = error(
    "path-outside-source",
    summary="A kustomization reaches outside its source",
    example="`resources: [../../../etc/app.yaml]`",
    remedy="keep the file in the repository",
)
BAD_REFERENCE = error(
    "bad-reference",
    summary="A listed path is the wrong sort of thing",
    example="a Component under `resources`; a folder without `kustomization.yaml`; a circle",
    remedy="list it in the right field; add the file; break the circle",
)


@check.failure
def broken_sources(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    kustomization = rendering.kustomization
    for fault in rendering.faults:
        if isinstance(fault, faults.SourceFailed):
            at = locate(fault.source, *fault.field) if fault.source else None
            at = at or _beside_the_root(view, fault)
            yield SOURCE_FAILS.at(
                at or locate(kustomization, "sourceRef"), fault.message, fault.hint
            )
        elif isinstance(fault, faults.PathNotFound):
            written = text_at(kustomization.spec, "path")
            at = locate(kustomization, "path")
            absence = why_absent(view, fault.artifact, clean(written), is_folder=True)
            yield PATH_NOT_FOUND.at(
                at,
                f"The path {code(written)} of Kustomization {code(kustomization.label)} "
                f"{absence.cause}.",
                absence.remedy,
                key=clean(written),
                related=absence.related,
                fix=(absence.meant and set_value(view.tree, at, written, f"./{absence.meant}"))
                or None,
            )


def _beside_the_root(view: Inventory, fault: faults.SourceFailed) -> Location | None:
    """When the root's own source fails, nothing renders it. Bootstrap writes both in one file."""
    root = view.cluster.root.declared_at
    if not root or not fault.field or root.file not in view.tree.files:
        return None
    for document in parse(view.tree.read(root.file)).documents:
        if document.text_at("kind") == view.cluster.own_source.id.kind and document.at(
            *fault.field
        ):
            return root._replace(line=document.line_of(*fault.field))
    return None


def broken_references(view: Inventory, rendering: Rendering, plan: Plan) -> Iterator[Draft]:
    def at(reference: Reference) -> Location | None:
        return PlannedBuild(rendering.kustomization, plan).reference_at(reference)

    for reference in plan.reads.outside:
        yield PATH_OUTSIDE.at(
            at(reference),
            f"{code(reference.written)} is not inside the source, and Flux reads nothing else.",
            "Use a relative path that stays inside the repository.",
        )
    for reference in plan.reads.missing:
        yield _missing(view, plan, reference, at(reference))
    for reference in plan.reads.references:
        if problem := _misuse(plan, reference):
            yield BAD_REFERENCE.at(at(reference), *problem)
    for folder in sorted({plan.folder, *plan.reads.folders}):
        first, *others = kustomization_file.files_in(plan.artifact.tree, folder) or [""]
        if others:
            yield BAD_REFERENCE.at(
                PlannedBuild(rendering.kustomization, plan).file_at(others[0]),
                f"{code(folder or '.')} has more than one kustomization file: "
                f"{listing(map(posixpath.basename, [first, *others]))}.",
                "Keep one of them.",
            )


def _missing(view: Inventory, plan: Plan, reference: Reference, at: Location | None) -> Draft:
    is_folder = reference.role is FileRole.COMPONENT
    absence = why_absent(view, plan.artifact, reference.target, is_folder=is_folder)
    fix = None
    if absence.meant:
        relative = posixpath.relpath(f"/{absence.meant}", f"/{reference.folder}")
        relative = (
            "./" if reference.written.startswith("./") and relative[0] != "." else ""
        ) + relative
        fix = set_value(view.tree, at, reference.written, relative)
    return FILE_NOT_FOUND.at(
        at,
        f"{code(reference.written)} is listed, but {code(reference.target)} {absence.cause}.",
        absence.remedy,
        key=reference.written,
        related=absence.related,
        fix=fix,
    )


def _misuse(plan: Plan, reference: Reference) -> tuple[str, str] | None:
    """The message and the hint for a path that exists, but is the wrong sort of thing."""
    tree, name, role = plan.artifact.tree, code(reference.written), reference.role
    if reference in plan.reads.outside or reference in plan.reads.remote:
        return None
    if reference in plan.reads.circular:
        return f"{name} leads back to the kustomization that lists it.", "Break the circle."
    if reference.target in tree.files and role is FileRole.COMPONENT:
        return f"The component {name} is a file.", "Name its folder, or list it under `resources`."
    if not tree.is_folder(reference.target):
        return None
    if role not in (FileRole.RESOURCE, FileRole.COMPONENT, FileRole.PLUGIN):
        return f"{name} is a folder, where a file is needed.", "Name the file."
    files = kustomization_file.files_in(tree, reference.target)
    if not files:
        return (
            f"The folder {name} has no `kustomization.yaml`. Flux generates one only at "
            "`spec.path`.",
            "Add a `kustomization.yaml` there, or list the files one by one.",
        )
    fields = kustomization_file.read(tree.read(files[0]))
    is_component = text_at(fields, "kind") == "Component"
    if fields and role is FileRole.COMPONENT and not is_component:
        return (
            f"{name} is listed under `components`, but is not a Component.",
            "List it under `resources`, or give it `kind: Component` and "
            "`apiVersion: kustomize.config.k8s.io/v1alpha1`.",
        )
    if role is not FileRole.RESOURCE or not is_component:
        return None
    if reference.file is None:
        return (
            f"The Component {name} is picked up as a resource, since {code(plan.folder or '.')} "
            "has no `kustomization.yaml`.",
            "Move the Component out of that folder, or add a `kustomization.yaml` there.",
        )
    return f"{name} is a Component, but is listed as a resource.", "List it under `components`."
