"""Which objects go to a real cluster, in what form, and what may be repeated of a refusal."""

import base64
import re
from contextlib import suppress

from ci_bot.core.markers import holds_ciphertext, is_unknown
from ci_bot.core.objects import CRD, NAMESPACE, Json, map_at
from ci_bot.core.redaction import SHORTEST, looks_like_a_password
from ci_bot.core.report import Action
from ci_bot.core.text import code
from ci_bot.flux.helm.release import Identity, is_hook
from ci_bot.flux.installation import HELM, KUSTOMIZE, controller_of
from ci_bot.flux.metadata import is_encrypted, with_metadata
from ci_bot.flux.secrets import has_encrypted_file
from ci_bot.flux.substitution import Resolved
from ci_bot.rules.api import (
    HIDDEN,
    Cause,
    Change,
    DryRun,
    Inventory,
    Kinds,
    KindSchema,
    Manifest,
    defined_kind,
    scrubbed,
)

# Each follows "since".
UNKNOWN_VALUES = "git does not show all values"
NEEDS_THE_CHANGE = "the namespace or the CRD is yet to come"
FOR_A_SPOKE = "a `kubeConfig` names another cluster"

_SPEAKER = re.compile(r"admission webhook \"[^\"]*\" |ValidatingAdmissionPolicy '.*?' denied ")
_TOKEN = re.compile(r"""(?<!\w)'[^']*'(?!\w)|[^\s"'`,;:()\[\]{}]+""")


def why_left_out(change: Change, manifest: Manifest) -> str:
    """Empty if the cluster, as it is now, can judge it."""
    if manifest.id.destination:
        return FOR_A_SPOKE
    if has_unknown_values(change.head, manifest):
        return UNKNOWN_VALUES
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        if each.id.group_kind == NAMESPACE:
            if each.id == manifest.id.home and not each.before:
                return NEEDS_THE_CHANGE
        elif each.id.group_kind == CRD:
            data = each.manifest.data
            is_altered = not each.before or each.before.data.get("spec") != data.get("spec")
            if is_altered and defined_kind(data) == manifest.id.group_kind:
                return NEEDS_THE_CHANGE
    upgrades_flux = change.base and change.base.cluster.flux.minor != change.head.cluster.flux.minor
    return NEEDS_THE_CHANGE if upgrades_flux and controller_of(manifest.id) else ""


def has_unknown_values(view: Inventory, manifest: Manifest) -> bool:
    text, data = manifest.document.text, manifest.data
    if is_unknown(text) or holds_ciphertext(text) or is_encrypted(data) or manifest.copied_from:
        return True
    if manifest.id.kind == "Secret" and has_encrypted_file(data):
        return True
    holders = [manifest, *filter(None, [manifest.resource_set])]
    if manifest.inputs:
        values = manifest.inputs.values
        if not values.is_certain:
            return True
        holders += (each.holder for each in values.layers)
    examples = view.cluster.settings.variables
    return view.render(manifest.owner).needs_outside_files or any(
        use.resolved is Resolved.ASSUMED_DEFAULT or examples.get(use.name) == use.result
        for holder in holders
        for use in holder.uses
    )


def as_flux_sends(kinds: Kinds, manifest: Manifest) -> DryRun | None:
    """None for what is not applied over the live object: Helm deletes a hook first."""
    if manifest.is_from_crds_folder or (manifest.release and is_hook(manifest.data)):
        return None
    schema = kinds.schema(manifest)
    if isinstance(schema, KindSchema):
        data = Kinds.candidate(manifest, schema).validation.sent
    else:
        whole = manifest.labelled
        data = {key: value for key, value in whole.items() if key != "status"}
    data = manifest.with_owner(data)
    if manifest.release:
        return DryRun(_as_helm_sends(manifest.release, data), HELM)
    return DryRun(data, "flux-operator" if manifest.resource_set else KUSTOMIZE)


def _as_helm_sends(release: Manifest, data: Json) -> Json:
    own = Identity.of(release.data)
    notes = {"meta.helm.sh/release-name": own.name, "meta.helm.sh/release-namespace": own.namespace}
    data = with_metadata(data, {"app.kubernetes.io/managed-by": "Helm"}, notes)
    return data | {"metadata": {"namespace": own.namespace} | data["metadata"]}


def retold(manifest: Manifest, cause: Cause) -> str:
    """As code. A webhook may quote the object, and also the values that are live."""
    words = " ".join(cause.detail.split()) or cause.reason
    if manifest.id.kind != "Secret" and not manifest.secrets:
        own = manifest.document.text
        return code(_TOKEN.sub(lambda e: HIDDEN if _is_live_password(e[0], own) else e[0], words))
    speaker = _SPEAKER.match(words)
    start = speaker.end() if speaker else 0
    rest = words[start:]
    names = {manifest.id.name, manifest.id.namespace, manifest.id.kind, manifest.id.group}
    for name in names.union(*(map_at(manifest.data, each) for each in ("data", "stringData"))):
        rest = rest.replace(f'"{name}"', name).replace(f"'{name}'", name) if name else rest
    rest = scrubbed(rest, manifest.secrets)
    rest = _TOKEN.sub(
        lambda e: HIDDEN if e[0] not in names and _may_be_a_value(e[0]) else e[0], rest
    )
    return code(words[:start] + rest)


def _is_live_password(token: str, sent: str) -> bool:
    """A policy or a CRD's rule may quote the live object. A URL or a path is only advice."""
    bare = token.strip("'.")
    return "/" not in bare and bare not in sent and looks_like_a_password(bare)


def _may_be_a_value(token: str) -> bool:
    if token.startswith("'") or looks_like_a_password(token):
        return True
    with suppress(ValueError):
        text = base64.b64decode(token, validate=True).decode("ascii")
        return len(text) >= SHORTEST and text.strip().isprintable()
    return False
