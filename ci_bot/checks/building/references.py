"""A kustomization names a file or a folder that the build cannot use."""

import posixpath
from collections.abc import Iterator

from ci_bot.checks.building.absence import why_absent
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import clean
from ci_bot.model.findings import Finding, Location, Rule, Severity
from ci_bot.model.objects import text_at
from ci_bot.model.text import code, listing
from ci_bot.render.builds.plan import Plan
from ci_bot.render.builds.references import Reference, Role
from ci_bot.render.faults import PathNotFound, SourceFailed
from ci_bot.render.rendering import Rendering
from ci_bot.render.view import ClusterView
from ci_bot.trace.edits import replacing
from ci_bot.trace.locate import locate, locate_file, locate_reference, locate_spec
from ci_bot.trace.writers import parsed

PATH_NOT_FOUND = Rule("path-not-found", Severity.ERROR)
SOURCE_FAILS = Rule("source-fails", Severity.ERROR)
FILE_NOT_FOUND = Rule("file-not-found", Severity.ERROR)
PATH_OUTSIDE = Rule("path-outside-source", Severity.ERROR)
BAD_REFERENCE = Rule("bad-reference", Severity.ERROR)


def broken_sources(view: ClusterView, rendering: Rendering) -> Iterator[Finding]:
    kustomization = rendering.kustomization
    for fault in rendering.faults:
        if isinstance(fault, SourceFailed):
            at = locate(fault.source, *fault.field) if fault.source else None
            at = at or _beside_the_root(view, fault)
            yield SOURCE_FAILS.at(
                at or locate_spec(kustomization, "sourceRef"), fault.message, fault.hint
            )
        elif isinstance(fault, PathNotFound):
            written = text_at(kustomization.spec, "path")
            at = locate_spec(kustomization, "path")
            absence = why_absent(view, fault.artifact, clean(written), is_folder=True)
            yield PATH_NOT_FOUND.at(
                at,
                f"The path {code(written)} of Kustomization {code(kustomization.label)} "
                f"{absence.cause}.",
                absence.remedy,
                subject=clean(written),
                related=(absence.location,),
                fix=(absence.meant and replacing(view.tree, at, written, f"./{absence.meant}"))
                or None,
            )


def _beside_the_root(view: ClusterView, fault: SourceFailed) -> Location | None:
    """When the root's own source fails, nothing renders it. Bootstrap writes both in one file."""
    root = view.cluster.root.declared_at
    if not root or not fault.field or root.file not in view.tree.files:
        return None
    for document in parsed(view.tree.read(root.file)).documents:
        if document.text_at("kind") == view.cluster.own_source.id.kind and document.at(
            *fault.field
        ):
            return root._replace(line=document.line_of(*fault.field))
    return None


def broken_references(view: ClusterView, rendering: Rendering, plan: Plan) -> Iterator[Finding]:
    def at(reference: Reference) -> Location | None:
        return locate_reference(rendering.kustomization, plan, reference)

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
                locate_file(rendering.kustomization, plan, others[0]),
                f"{code(folder or '.')} has more than one kustomization file: "
                f"{listing(map(posixpath.basename, [first, *others]))}.",
                "Keep one of them.",
            )


def _missing(view: ClusterView, plan: Plan, reference: Reference, at: Location | None) -> Finding:
    is_folder = reference.role is Role.COMPONENT
    absence = why_absent(view, plan.artifact, reference.target, is_folder=is_folder)
    fix = None
    if absence.meant:
        relative = posixpath.relpath(f"/{absence.meant}", f"/{reference.folder}")
        relative = "./" * (reference.written.startswith("./") and relative[0] != ".") + relative
        fix = replacing(view.tree, at, reference.written, relative)
    return FILE_NOT_FOUND.at(
        at,
        f"{code(reference.written)} is listed, but {code(reference.target)} {absence.cause}.",
        absence.remedy,
        subject=reference.written,
        related=(absence.location,),
        fix=fix,
    )


def _misuse(plan: Plan, reference: Reference) -> tuple[str, str] | None:
    """The message and the hint for a path that exists, but is the wrong sort of thing."""
    tree, name, role = plan.artifact.tree, code(reference.written), reference.role
    if reference in plan.reads.outside or reference in plan.reads.remote:
        return None
    if reference in plan.reads.circular:
        return f"{name} leads back to the kustomization that lists it.", "Break the circle."
    if reference.target in tree.files and role is Role.COMPONENT:
        return f"The component {name} is a file.", "Name its folder, or list it under `resources`."
    if not tree.is_folder(reference.target):
        return None
    if role not in (Role.RESOURCE, Role.COMPONENT, Role.PLUGIN):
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
    if fields and role is Role.COMPONENT and not is_component:
        return (
            f"{name} is listed under `components`, but is not a Component.",
            "List it under `resources`, or give it `kind: Component` and "
            "`apiVersion: kustomize.config.k8s.io/v1alpha1`.",
        )
    if role is not Role.RESOURCE or not is_component:
        return None
    if reference.file is None:
        return (
            f"The Component {name} is picked up as a resource, since {code(plan.folder or '.')} "
            "has no `kustomization.yaml`.",
            "Move the Component out of that folder, or add a `kustomization.yaml` there.",
        )
    return f"{name} is a Component, but is listed as a resource.", "List it under `components`."
