"""An object of a kind whose CRD a chart changes, while the upgrade leaves the old one in place."""

from ci_bot.core.objects import FieldPath
from ci_bot.core.text import code
from ci_bot.rules.api import Draft, Kinds, KindSchema, Manifest, Release, hold, named

CRD_TOO_OLD = hold(
    "helm-crd-too-old",
    summary="An object needs a chart's new CRD, which the upgrade leaves as it is",
    example="a bump comes with an object that uses a field of the new version",
    remedy="set `upgrade.crds: CreateReplace`",
)


def misfit(manifest: Manifest, schema: object) -> FieldPath | None:
    """The first field that a schema refuses."""
    if not isinstance(schema, KindSchema):
        return ("apiVersion",)
    violations = Kinds.candidate(manifest, schema).validation.violations
    return next((each.path for each in violations if each.refused), None)


def too_old(manifest: Manifest, field: FieldPath, release: Release) -> Draft:
    verb = "may" if release.updates_crds is None else "does"
    return CRD_TOO_OLD.at(
        manifest.at(*field),
        f"{named(manifest)} fits only the new CRD of {code(manifest.id.kind)}, which the upgrade "
        f"of {named(release.manifest)} {verb} not apply. The old one refuses it.",
        "Unless something else applies the CRD, set `spec.upgrade.crds: CreateReplace`.",
        object=manifest,
    )
