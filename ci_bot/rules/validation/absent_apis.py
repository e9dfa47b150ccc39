"""An object of an API that the cluster lacks: by its snapshot, or since the name is a slip."""

from collections.abc import Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import ALIKE_FIELDS, is_a_typo_of, nearest
from ci_bot.core.objects import CRD, ObjectId, list_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.installation import controller_of
from ci_bot.rules.api import (
    APIS_FILE,
    Change,
    Draft,
    Kinds,
    Manifest,
    Subject,
    built_in_kinds,
    defined_kind,
    locate,
)
from ci_bot.rules.validation.schema import API_NOT_SERVED


def absent_api(change: Change, kinds: Kinds, subject: Subject) -> Iterator[Draft]:
    """For an object whose API nothing else rules out."""
    manifest, snapshot = subject.manifest, change.head.cluster.snapshot
    api_version, kind = text_at(manifest.data, "apiVersion"), manifest.id.kind
    if not snapshot or manifest.id.destination or controller_of(manifest.id):
        return
    if snapshot.serves(api_version, kind) is not False or is_unknown(f"{api_version} {kind}"):
        return
    if isinstance(kinds.definition(manifest.id), Manifest) or may_bring_anything(change):
        return
    group = manifest.id.group
    versions = [each for each in snapshot.apis or () if each.rpartition("/")[0] == group]
    if others := [each for each in versions if snapshot.serves(each, kind)]:
        hint = f"It serves {listing(others)}."
    elif close := nearest(kind, map(str, list_at(snapshot.apis, api_version)), ALIKE_FIELDS):
        hint = f"Did you mean {code(close)}?"
    else:
        hint = "Install what defines it first, or correct `apiVersion`."
    was_in_use = subject.before and text_at(subject.before.data, "apiVersion") == api_version
    draft = API_NOT_SERVED.at(
        manifest.at("apiVersion"),
        f"The cluster does not serve {code(kind)} in {code(api_version)}.",
        hint,
        key=f"{manifest.label} {api_version}",
        related={"what the cluster serves": snapshot.place(APIS_FILE, api_version)},
    )
    yield draft.as_hold().new_if(not was_in_use)


def mistyped(change: Change, subject: Subject) -> Draft | None:
    """For an object without a schema. A typo must not turn what was checked into what is not."""
    head, manifest, own = change.head, subject.manifest, subject.manifest.id
    if subject.before:
        return None
    crds = ObjectId(*CRD, "", f"*.{own.group}", own.destination)
    built_in = [(group, own.kind) for group, kinds in built_in_kinds().items() if own.kind in kinds]
    in_group = [defined_kind(each.data) for each in head.matching(crds)]
    gone = (each.id for each in change.objects if not each.after)
    former = [each.group_kind for each in gone if each.qualified_name == own.qualified_name]
    for group, kind in (*built_in, *in_group, *former):
        path, written, meant = (
            ("kind", own.kind, kind) if group == own.group else ("apiVersion", own.group, group)
        )
        # A whole part more makes another group, not a typo.
        is_a_typo = is_a_typo_of(written, meant) and written.count(".") <= meant.count(".")
        is_slip = written.lower() == meant.lower() or is_a_typo
        if not is_slip or written == meant or (path == "apiVersion" and kind != own.kind):
            continue
        if change.base and change.base.of_kind(*own.group_kind):
            return None
        at, api_version = locate(manifest, path), text_at(manifest.data, "apiVersion")
        draft = API_NOT_SERVED.at(
            at,
            f"The cluster does not serve {code(own.kind)} in {code(api_version)}.",
            f"Did you mean {code(meant)}?",
            object=manifest,
            key=f"{manifest.label} {api_version}",
            fix=set_value(head.tree, at, written, meant),
        )
        return draft if (group, kind) in (*built_in, *in_group) else draft.as_hold()
    return None


def may_bring_anything(change: Change) -> bool:
    """Whether it reaches a build or a chart whose output is not seen in full."""
    releases = (each.after for each in change.releases if each.after)
    return any(not each.ok or each.set_faults for each in change.after.values()) or any(
        not each.ok or each.values.absent for each in releases
    )
