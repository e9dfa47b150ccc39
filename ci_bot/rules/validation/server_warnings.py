"""What the API server remarks on an object that it accepts."""

import re

from ci_bot.core import markers
from ci_bot.core.objects import by_names
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import rewrite_value
from ci_bot.rules.api import (
    Blame,
    Cause,
    Draft,
    FieldValue,
    Inventory,
    Manifest,
    Problem,
    Subject,
    named,
    notice,
    warning,
)

APISERVER_WARNING = warning(
    "apiserver-warning",
    summary="The API server accepts an object, with a warning",
    example="`memory: 512m`, which is half a byte",
    remedy="do as the server says; write `512Mi`",
)
APISERVER_DEPRECATION = notice(
    "apiserver-deprecation",
    summary="The API server calls a field or an API version deprecated",
    example="a node selector on `beta.kubernetes.io/os`",
    remedy="use the successor that the server names",
)


def identity(manifest: Manifest, remark: Cause) -> str:
    """The same on both sides, also when the field moves in its list. Holds no secret."""
    field = FieldValue(manifest, remark.path)
    words = re.sub(r"\[\d+\]", "", field.retold(remark.detail))
    return f"{'.'.join(by_names(manifest.masked, remark.path))} {words}"


def passed_on(view: Inventory, subject: Subject, remark: Cause) -> Draft:
    blame, manifest = Blame(view, subject, Problem(remark)), subject.manifest
    field, hint, fix = blame.field, "", None
    if "fractional byte" in remark.detail and re.fullmatch(r"`\d+m`", field.shown):
        meant = field.value.replace("m", "Mi")
        hint = f"`m` means thousandths of a byte. Did you mean {code(meant)}?"
        fix = rewrite_value(view.tree, blame.location, field.value.__eq__, meant)
    what = f"{field.name} of {named(manifest)}" if field.path else named(manifest)
    is_harmless = "deprecated" in remark.detail and "non-functional" not in remark.detail
    return (APISERVER_DEPRECATION if is_harmless else APISERVER_WARNING).at(
        blame.location,
        f"The API server warns about {what}: {field.retold(remark.detail)}.",
        hint,
        object=manifest,
        key=markers.mask_all(f"{manifest.label} {identity(manifest, remark)}", manifest.hidden),
        related=blame.related,
        fix=fix,
    )
