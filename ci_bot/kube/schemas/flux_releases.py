"""Flux's APIs as one release has them, from the shipped schemas and the table of releases."""

import copy

from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json
from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.flux_table import RELEASES, FluxRelease

OLDEST, NEWEST = min(RELEASES), max(RELEASES)

# The release that stopped serving an API version.
REMOVED_IN = {
    each.replace("/", ".toolkit.fluxcd.io/"): minor
    for minor, release in RELEASES.items()
    for each in release.removes.split()
}
# The release that first served a Kind/version, and the version to use before that.
SERVED_SINCE = {
    name: (minor, earlier)
    for minor, release in RELEASES.items()
    for name, earlier in release.serves.items()
}


def nearest_release(minor: int) -> FluxRelease:
    return RELEASES[min(max(minor, OLDEST), NEWEST)]


def brought_by(kind: str, field: str) -> int | None:
    """The release that added a field of `spec`, if it came after the oldest."""
    for minor, release in RELEASES.items():
        if field in (*release.fields.get(kind, "").split(), *release.edits.get(kind, ())):
            return minor
    return None


@memoized
def crd_of(group: str, kind: str, minor: int, inline_source: str = "") -> Json:
    """A shipped CRD as one release has it. A HelmRelease's chart may be an `inline_source`."""
    crd = copy.deepcopy(catalog.flux_crds(group)[kind])
    versions = {each["name"]: each for each in crd["spec"]["versions"]}
    for name, (since, earlier) in SERVED_SINCE.items():
        of, _, new = name.partition("/")
        if of == kind and since <= minor and new not in versions:
            versions[new] = copy.deepcopy(versions[earlier]) | {"name": new, "storage": False}
    crd["spec"]["versions"] = list(versions.values())
    for name, version in versions.items():
        spec = _spec_of(version)
        for since, release in RELEASES.items():
            edits = release.edits.get(kind, {}) | release.edits.get(f"{kind}/{name}", {})
            lacking = dict.fromkeys(release.fields.get(kind, "").split())
            for field, schema in (edits if since <= minor else lacking).items():
                _set(spec, field, schema)
        if inline_source and "kind" in spec["properties"]["chart"]["properties"]:
            source = crd_of("source.toolkit.fluxcd.io", inline_source, minor)
            _set(
                spec, "chart.spec", _spec_of(source["spec"]["versions"][0]) | {"required": ["url"]}
            )
    return crd


def _spec_of(version: Json) -> Json:
    spec: Json = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    return spec


def _set(holder: Json, field: str, schema: Json | None) -> None:
    *way, name = field.split(".")
    for step in way:
        holder = holder.get("properties", {}).get(step, {})
        holder = holder.get("items", holder)
    fields = holder.get("properties", {})
    if schema and "also" in schema:
        fields[name]["enum"] += schema["also"]
    elif schema:
        fields[name] = schema
    elif fields.pop(name, None):
        # A rule that reads a field which is not there does not compile.
        rules = holder.get("x-kubernetes-validations", [])
        rules[:] = [each for each in rules if name not in each["rule"]]
