"""A source asks for a revision that cannot exist, whatever its server holds."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, dotted, map_at, text_at, value_at
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.fetching.failures import Broken
from ci_bot.flux.fetching.semver import Range
from ci_bot.flux.metadata import is_ignored
from ci_bot.flux.sources import source_named, winning_ref
from ci_bot.rules.api import Draft, Inventory, Manifest, Rendering, check, error, locate, named

SOURCE_NEVER_RESOLVES = error(
    "source-never-resolves",
    summary="A source asks for a revision that cannot exist",
    example="a digest without `sha256:`; `semver: latest`; a short commit id",
    remedy="correct the field",
)

_SIGNS = re.compile(r"^kind: (OCI|Git)Repository|HelmRepository|semver", re.M)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.A)
_COMMIT = re.compile(r"(.*[:/])?([0-9a-fA-F]{40}|[0-9a-fA-F]{64})")
_NOT_IN_A_GIT_REF = re.compile(r"[\s~^:?*\[\\]|\.\.|@\{|//|[./]$")
_RANGE_HINT = "Write a version such as `1.2.3`, or a range such as `1.x` or `>=1.2.0 <2.0.0`."


class _Objection(NamedTuple):
    field: FieldPath
    # Follows the value in a sentence.
    cause: str
    hint: str
    meant: str = ""


@check.kustomization
def unresolvable(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    for manifest in rendering.manifests.values():
        # Most objects need no parsing.
        if not manifest.id.group.endswith(".toolkit.fluxcd.io"):
            continue
        if not _SIGNS.search(manifest.document.text) or is_ignored(manifest.data):
            continue
        for field, cause, hint, meant in _flaws(view, manifest):
            written, at = text_at(manifest.data, *field), locate(manifest, *field)
            if is_unknown(written):
                continue
            # A URL may carry a password.
            shown = "" if field[-1] == "url" else f" {code(text_at(manifest.masked, *field))}"
            draft = SOURCE_NEVER_RESOLVES.at(
                at,
                f"{named(manifest)} can never become ready: its {code(dotted(field))}{shown} "
                f"{cause}.",
                hint,
                object=manifest,
                key=f"{manifest.label} {dotted(field)}{shown}",
                fix=set_value(view.tree, at, written, meant) if meant else None,
            )
            suspended = value_at(manifest.data, "spec", "suspend") is True
            yield draft.as_warning() if suspended else draft


def _flaws(view: Inventory, manifest: Manifest) -> Iterator[_Objection]:
    spec = map_at(manifest.data, "spec")
    match manifest.id.kind:
        case "OCIRepository":
            yield from _oci_url(text_at(spec, "url"))
            yield from _oci_ref(*winning_ref(manifest.id.kind, spec))
        case "GitRepository":
            yield from _git_ref(*winning_ref(manifest.id.kind, spec))
        case "HelmRelease":
            yield from _chart_version(view, manifest, ("spec", "chart", "spec"))
        case "HelmChart":
            yield from _chart_version(view, manifest, ("spec",))
        case "ImagePolicy":
            field = ("spec", "policy", "semver", "range")
            yield from _range(field, text_at(manifest.data, *field))


def _oci_url(url: str) -> Iterator[_Objection]:
    if re.match("oci://[^/]*/.*[:@]", url):
        yield _Objection(("spec", "url"), "has a tag or a digest", "Move that to `spec.ref`.")


def _oci_ref(name: str, text: str) -> Iterator[_Objection]:
    field = ("spec", "ref", name)
    if name == "semver":
        yield from _range(field, text)
    elif name == "digest" and _DIGEST.fullmatch(f"sha256:{text}"):
        yield _Objection(field, "lacks its algorithm", "Put `sha256:` before it.", f"sha256:{text}")
    elif name == "digest" and not _DIGEST.fullmatch(text.rpartition("@")[2]):
        yield _Objection(
            field, "is not a digest", "Write `sha256:` and 64 hex digits in lower case."
        )
    elif name == "tag" and not _TAG.fullmatch(tag := text.partition("@")[0]):
        if _TAG.fullmatch(meant := tag.replace("+", "_")):
            yield _Objection(
                field, "is not a tag", "In a registry, Helm writes `_` for `+`.", meant
            )
        else:
            hint = "A range belongs under `semver`, and a digest under `digest`."
            yield _Objection(field, "is not a tag", hint)


def _git_ref(name: str, text: str) -> Iterator[_Objection]:
    field = ("spec", "ref", name)
    if name == "semver":
        yield from _range(field, text)
    elif name == "commit" and not _COMMIT.fullmatch(text):
        yield _Objection(field, "is not a whole commit id", "Write all of its 40 hex digits.")
    elif name != "commit" and _NOT_IN_A_GIT_REF.search(text.removesuffix("^{}")):
        hint = "Name one branch or tag. A range of versions belongs under `semver`."
        yield _Objection(field, "is not a name that git allows", hint)


def _chart_version(view: Inventory, manifest: Manifest, place: FieldPath) -> Iterator[_Objection]:
    chart = map_at(manifest.data, *place)
    if text_at(chart, "sourceRef", "kind") != "HelmRepository":
        return
    for flaw in _range((*place, "version"), version := text_at(chart, "version")):
        if _TAG.fullmatch(version):  # a registry may have such a tag
            source = view.get(source_named(manifest.id, chart["sourceRef"]))
            if not source or text_at(source.data, "spec", "type") == "oci":
                return
        yield flaw


def _range(field: FieldPath, text: str) -> Iterator[_Objection]:
    try:
        Range(text or "*")
    except Broken:
        yield _Objection(field, "is neither a version nor a range of versions", _RANGE_HINT)
