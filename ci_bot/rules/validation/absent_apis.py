"""An object of an API that the cluster's snapshot lacks, and that the change does not bring."""

from collections.abc import Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import ALIKE_FIELDS, nearest
from ci_bot.core.objects import list_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.flux.installation import controller_of
from ci_bot.rules.api import Change, Draft
from ci_bot.rules.api.objects import Manifest
from ci_bot.rules.api.snapshots import APIS_FILE
from ci_bot.rules.api.validation import Kinds, Subject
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


def may_bring_anything(change: Change) -> bool:
    """Whether it reaches a build or a chart whose output is not seen in full."""
    releases = (each.after for each in change.releases if each.after)
    return any(not each.ok or each.set_faults for each in change.after.values()) or any(
        not each.ok or each.values.absent for each in releases
    )
