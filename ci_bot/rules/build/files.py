"""Files and objects that a build cannot use. kustomize names one at most, often without a place."""

import json
import re
from collections.abc import Callable, Iterator

from ci_bot.core.findings import Location
from ci_bot.core.matching import nearest
from ci_bot.core.objects import dotted
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import rename_key, set_value, start_document
from ci_bot.core.yaml.parser import Node, YamlError, likely_cause, parse
from ci_bot.flux.kustomization_file import FIELDS, misfits
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import FileRole
from ci_bot.rules.api import (
    Draft,
    Inventory,
    PlannedBuild,
    Rendering,
    check,
    error,
    faults,
    locate,
    named,
    warning,
)

INVALID_YAML = error(
    "invalid-yaml",
    summary="A file of a build is not valid YAML",
    example="a tab as indentation, an unclosed quote, conflict markers",
    remedy="mend the line",
)
DUPLICATE_KEY = error(
    "duplicate-key",
    summary="A map has the same key twice",
    example="a container with two `env:` keys",
    remedy="join them",
)
KEY_NOT_A_STRING = error(
    "key-not-a-string",
    summary="A key is a number, a boolean or a map",
    example="`6379: default/cache`",
    remedy='`"6379": default/cache`',
)
NOT_A_MANIFEST = error(
    "not-a-manifest",
    summary="A file of a build is not a Kubernetes object",
    example="a values file in a folder without `kustomization.yaml`; no `apiVersion`",
    remedy="add a `kustomization.yaml` or a `.sourceignore` line; add the field",
)
DUPLICATE_OBJECT = error(
    "duplicate-object",
    summary="One Kustomization has an object twice",
    example="a patch is listed under `resources`, so the object exists twice",
    remedy="list it under `patches`",
)
INVALID_KUSTOMIZATION = error(
    "invalid-kustomization",
    summary="kustomize refuses a `kustomization.yaml`",
    example="`namespce:` or `newTag: 1.10` in a nested `kustomization.yaml`",
    remedy="correct the field; quote the value",
)

_REMEDIES = {
    "tab character": "Indent with spaces.",
    "mapping values are not allowed": "Quote a value with `: ` in it, or mend the indentation.",
    "did not find expected key": "Line it up with the keys beside it, and check the quotes.",
    "did not find expected '-'": "Line it up with the list's other items.",
    "could not find expected ':'": "Add the colon, with a space after it.",
    "did not find expected ',' or": "Close the bracket, or quote the value.",
    "unexpected end of stream": "Close the quote.",
    "unexpected document indicator": "Close the quote.",
    "unknown escape": "Use single quotes, or double the backslash.",
    "cannot start any token": "Quote the value.",
    "alias": "Quote a value that starts with `*`. An anchor counts only in its own document.",
    "control characters": "Remove the character, or save the file as UTF-8.",
}
# kustomize reads keys as YAML 1.2, where `on` and `yes` are text.
_NOT_TEXT = re.compile(r"true|false|null|~|", re.I)

_At = Callable[[int], Location | None]
OBJECT_DROPPED = warning(
    "object-dropped",
    summary="Flux leaves out an object whose name is not a string",
    example="`name: ${ID}` with the value `123`: Flux leaves the object out",
    remedy="`name: id-${ID}`",
)


def broken_files(view: Inventory, rendering: Rendering, plan: Plan) -> Iterator[Draft]:
    tree = plan.artifact.tree
    resources = plan.reads.paths(FileRole.RESOURCE)
    scanned = {
        r.target for r in plan.reads.references if r.file is None and r.role is FileRole.RESOURCE
    }
    kustomizations = {*plan.reads.kustomizations, *filter(None, [plan.file])}
    for path in sorted(
        resources | kustomizations | plan.reads.paths(FileRole.PATCH, FileRole.PLUGIN)
    ):

        def at(line: int, path: str = path) -> Location | None:
            return PlannedBuild(rendering.kustomization, plan).file_at(path, line)

        content = tree.read(path)
        result = parse(content)
        only_first = path in kustomizations or content[:2] in (b"\xff\xfe", b"\xfe\xff")
        documents = result.documents
        # A first line that damage has made plain text is no document of its own.
        if result.error and documents and documents[-1].shape == "scalar":
            documents = documents[:-1]
        if result.error and not (only_first and documents):
            yield syntax_finding(result.error, tree.text(path), at, scanned=path in scanned)
        elif path in kustomizations:
            yield from _kustomization_faults(view, documents, at, strict=path != plan.file)
        for document in documents[: 1 if only_first else None] if path in resources else ():
            yield from _not_a_manifest(document, plan, at, scanned=path in scanned)
            yield from _bad_keys(view, document, at)


def syntax_finding(error: YamlError, text: str, at: _At, *, scanned: bool = False) -> Draft:
    lines = text.split("\n")
    problem, line = error.problem, min(error.line, len(lines))
    # An opening that is never closed is only noticed further down.
    if (
        ("quoted scalar" in error.context and "unexpected" in problem)
        or "flow" in error.context
        or "simple key" in error.context
    ):
        line = min(error.context_line, len(lines))
    if damage := likely_cause(text, error, line):
        line, problem, remedy = damage
    else:
        remedies = (r for words, r in _REMEDIES.items() if words in problem + error.context)
        remedy = next(remedies, "Check the indentation and the quotes around this line.")
    if scanned and "{{" in text:
        remedy = "If this is a template, move it out of the folder or list it in `.sourceignore`."
    related = {"where that part of the file starts": at(error.context_line)}
    subject = f"{problem} {lines[line - 1].strip()}"
    return INVALID_YAML.at(
        at(line), f"This is not valid YAML: {problem}.", remedy, key=subject, related=related
    )


def _not_a_manifest(document: Node, plan: Plan, at: _At, *, scanned: bool) -> Iterator[Draft]:
    kind = document.text_at("kind")
    if kind.endswith("List") or (document.shape == "map" and not document.pairs):
        return
    if kind and document.text_at("metadata", "name"):
        return
    lacks = "`metadata.name`" if kind else "`kind`"
    if scanned and document.text_at("apiVersion").startswith("kustomize.config.k8s.io/"):
        yield NOT_A_MANIFEST.at(
            at(document.line),
            "This is a kustomization under another name, so Flux takes it for a manifest.",
            "Name it `kustomization.yaml`, in lower case.",
        )
    elif scanned and not (kind and document.at("metadata")):
        yield NOT_A_MANIFEST.at(
            at(document.line),
            f"This file is not a Kubernetes object (it has no {lacks}), but Flux reads every YAML "
            f"file below {code(plan.folder or '.')}, which has no `kustomization.yaml`.",
            "Add a `kustomization.yaml` that lists only the manifests, or list this file in "
            "`.sourceignore`.",
            key=f"{lacks} {next(iter(document.entries()), '')}",
        )
    else:
        yield NOT_A_MANIFEST.at(
            at(document.line_of("metadata") if kind else document.line),
            f"This {code(kind) if kind else 'document'} has no {lacks}.",
            f"Add {lacks}. If this is a patch or a values file, do not list it under `resources`.",
        )


def _next_object(document: Node) -> Node | None:
    """The first key of an object whose `---` was forgotten."""
    keys = [key for key, _ in document.pairs]
    texts = [key.text for key in keys]
    if min(texts.count("kind"), texts.count("metadata")) < 2:
        return None
    return next(key for index, key in enumerate(keys) if key.text in texts[:index])


def _bad_keys(view: Inventory, document: Node, at: _At) -> Iterator[Draft]:
    name = f"{document.text_at('kind')} {document.text_at('metadata', 'name')}".strip()
    if start := _next_object(document):
        yield DUPLICATE_KEY.at(
            at(start.line),
            f"Another object starts here, inside {code(name)}, so its keys are set twice.",
            "Put a line `---` before it.",
            key=f"{name} separator",
            fix=start_document(view.tree, at(start.line)),
        )
        return
    for path, node in document.walk():
        seen: dict[str, int] = {}
        for key, _ in node.pairs:
            where = f"{code(dotted(path))} of {code(name)}" if path else code(name)
            if key.shape != "scalar":
                yield KEY_NOT_A_STRING.at(
                    at(key.line),
                    f"A key in {where} is itself a map or a list, as a bare `{{{{ … }}}}` is to "
                    "YAML.",
                    "Put the value in quotes.",
                )
            elif key.text in seen:
                yield DUPLICATE_KEY.at(
                    at(key.line),
                    f"The key {code(key.text)} is set twice in {where}.",
                    "Join the two into one, or remove one.",
                    key=f"{name} {[step for step in path if isinstance(step, str)]} {key.text}",
                    related={"the first": at(seen[key.text])},
                )
            elif _is_not_text(key) and path[-2:] != ("metadata", "annotations"):
                quoted = json.dumps(key.text)
                yield KEY_NOT_A_STRING.at(
                    at(key.line),
                    f"The key {code(key.text)} in {where} is not a string, and kustomize "
                    "refuses it.",
                    f"Put it in quotes: {code(quoted)}.",
                    fix=rename_key(view.tree, at(key.line), key.text, quoted),
                )
            seen.setdefault(key.text, key.line)


def _is_not_text(key: Node) -> bool:
    if key.style or key.tag:
        return False
    return type(key.value()) in (int, float) or bool(_NOT_TEXT.fullmatch(key.text))


def _kustomization_faults(
    view: Inventory, documents: tuple[Node, ...], at: _At, *, strict: bool
) -> Iterator[Draft]:
    """Flux rewrites the file at spec.path, and so forgives much in that one alone."""
    root = documents[0] if documents else Node("map", 1, 0)
    if (
        strict
        and root.shape == "map"
        and all(
            value.is_null
            for name, (_, value) in root.entries().items()
            if name not in ("apiVersion", "kind")
        )
    ):
        yield INVALID_KUSTOMIZATION.at(
            at(root.line),
            "This kustomization is empty, which kustomize refuses.",
            "Write `resources: []`, or stop listing its folder.",
        )
    for path, key, node, shape in misfits(root, FIELDS, (), root):
        name = code(dotted(path)) if path else "The file"
        if node is None and strict:
            close = nearest(key.text, shape)
            yield INVALID_KUSTOMIZATION.at(
                at(key.line),
                f"{name} is not a field of a kustomization.",
                f"Did you mean {code(close)}?"
                if close
                else "Remove it, or correct its indentation.",
                key=f"unknown {key.text}",
                fix=rename_key(view.tree, at(key.line), key.text, close) if close else None,
            )
        elif node and shape is str and node.shape == "scalar" and strict:
            yield INVALID_KUSTOMIZATION.at(
                at(node.line),
                f"{name} must be a string, but YAML reads it as a number or a boolean.",
                "Put it in quotes.",
                fix=set_value(view.tree, at(node.line), node.text, f'"{node.text}"'),
            )
        elif node and (shape is not str or node.shape != "scalar"):
            wanted = (
                "a string" if shape is str else "a list" if isinstance(shape, list) else "a map"
            )
            hint = (
                "Start each item with `- `."
                if wanted == "a list"
                else "Check the indentation and the dashes."
            )
            yield INVALID_KUSTOMIZATION.at(at(key.line), f"{name} must be {wanted}.", hint)


@check.failure
def unusable_objects(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    for fault in rendering.faults:
        if isinstance(fault, faults.NoApiVersion):
            yield NOT_A_MANIFEST.at(
                fault.manifest.at("kind"),
                f"{named(fault.manifest)} has no `apiVersion`.",
                "Add it, and mind the capital V.",
            )
        elif isinstance(fault, faults.SameObjectTwice):
            yield DUPLICATE_OBJECT.at(
                fault.second.at("metadata", "name"),
                f"Two objects of one Kustomization end up as {named(fault.second)}.",
                "Give them different names, and check the variables in those.",
                related={"the other one": locate(fault.first, "metadata", "name")},
            )
    for manifest in rendering.dropped:
        yield OBJECT_DROPPED.at(
            locate(manifest, "metadata", "name"),
            f"Flux silently leaves out {code(manifest.built.id)}: its name or `apiVersion` is "
            "empty after substitution, or is not a string.",
            "Define its variable, or put some letters in it.",
        )
