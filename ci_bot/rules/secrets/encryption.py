"""Secrets that are not encrypted, or that nothing will decrypt."""

import re
from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.markers import holds_ciphertext, is_ciphertext
from ci_bot.core.objects import dotted, map_at, text_at, walk
from ci_bot.core.redaction import is_password
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.metadata import is_encrypted
from ci_bot.flux.secrets import has_encrypted_file, secret_values, without_hash
from ci_bot.flux.sops import is_exempt
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    Inventory,
    Manifest,
    ObjectChange,
    Rendering,
    Trait,
    check,
    error,
    locate,
    locate_value,
    named,
    not_checked,
    warning,
)

PLAINTEXT_SECRET = warning(
    "plaintext-secret",
    summary="A Secret's value is committed without encryption",
    example="`stringData: {password: …}`; a Helm value that a chart puts into a Secret",
    remedy="encrypt it, and change the value",
)
SOPS_NOT_DECRYPTED = error(
    "sops-not-decrypted",
    summary="Nothing decrypts an encrypted Secret",
    example="its Kustomization has no `spec.decryption`",
    remedy="set `decryption: {provider: sops}` there; it is not inherited",
    traits=Trait.CURABLE,
)
CIPHERTEXT_APPLIED = warning(
    "ciphertext-applied",
    summary="Nothing decrypts a file, so its ciphertext is applied",
    example="an encrypted `secretGenerator` file, without `spec.decryption`",
    remedy="set `decryption: {provider: sops}` in its Kustomization",
)
DECRYPTION_NOT_CHECKED = not_checked(
    "decryption-not-checked",
    summary="Git does not show whether the root decrypts",
    example="an encrypted Secret under a root that git does not define",
    remedy="describe it under `clusters.NAME.root`",
)

_PUBLIC_KEY = re.compile(r".*\.(crt|pub)|known_hosts|user(name)?", re.I)
_MAY_BE_SECRET = re.compile(
    r"auth(?!ors?\b)|cred|dsn|hook|key|pass|pwd|secret|token|://\S*[@?]|[\w+/=-]{32}", re.I
)
# Its operator decrypts it in the cluster.
_SOPS_OPERATOR = "isindir.github.com"


@check.fleet
def plaintext_secrets(fleet: FleetChange) -> Iterator[Draft]:
    for change in fleet.clusters:
        for draft in (*_plaintext(change, fleet.comparison), *_in_values(change, fleet.comparison)):
            yield draft.on(change.name)


def _plaintext(change: Change, trees: Comparison) -> Iterator[Draft]:
    gone = (each.before for each in change.objects if each.before and each.id.kind == "Secret")
    committed = {text for each in gone for _, text in secret_values(each.built.data).values()}
    edited = (*change.with_action(Action.ADDED, Action.CHANGED), *change.held_back)
    for each in {each.manifest: each for each in edited}.values():
        manifest = each.manifest.in_git or each.manifest
        if each.id.group_kind != ("", "Secret") or manifest.release or is_encrypted(manifest.data):
            continue
        places = {
            key: locate(manifest, field, key)
            for key, (field, text) in secret_values(manifest.built.data).items()
            if text and text.strip() and text not in committed
            if "${" not in text and not _PUBLIC_KEY.fullmatch(key) and not _is_harmless(key, text)
        }
        if new := {key: at for key, at in places.items() if at and _is_new(each, trees, at)}:
            yield PLAINTEXT_SECRET.at(
                next(iter(new.values())),
                f"{named(manifest)} is committed without encryption: anyone who can read the "
                f"repository can read {listing(new)}.",
                "Encrypt it with SOPS or take it from a secret store, and change the value: "
                "git keeps this one.",
                object=manifest,
                key=without_hash(manifest.label),
            )


def _is_harmless(key: str, text: str) -> bool:
    """A file of settings, such as a chart's values, in which nothing looks like a credential."""
    documents = load_maps(text) if key.endswith((".yaml", ".yml")) else []
    return bool(documents) and not any(
        _MAY_BE_SECRET.search(f"{dotted(path)} {value}") or is_password(path, str(value))
        for data in documents
        for path, value in walk(data)
        if isinstance(value, str | int) and not isinstance(value, bool)
    )


def _in_values(change: Change, trees: Comparison) -> Iterator[Draft]:
    for each in change.releases:
        release = each.after
        if release is None:
            continue
        for path in each.new_passwords():
            at = locate_value(release, path)
            if at and at.file in trees.head.files and trees.writes_line(at.file, at.line):
                yield PLAINTEXT_SECRET.at(
                    at,
                    f"The chart of {named(release.manifest)} puts {code(dotted(path))} into a "
                    "Secret, but anyone who can read the repository can read it here.",
                    "Take it from an encrypted Secret with `valuesFrom`, and change the value: "
                    "git keeps this one.",
                    object=release.manifest,
                    key=f"{release.manifest.label} {dotted(path)}",
                )


def _is_new(change: ObjectChange, trees: Comparison, at: Location) -> bool:
    """Not for a file that is only moved, or that reaches one more cluster."""
    if at.file not in trees.head.files or not trees.writes_file(at.file):
        return False
    # A value of several lines can change below an unchanged key.
    return change.before is not None or trees.writes_line(at.file, at.line)


@check.kustomization
def undecrypted(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    owner = rendering.kustomization
    if text_at(owner.spec, "decryption", "provider") == "sops":
        return
    hint = (
        f"Set `decryption: {{provider: sops}}`, with the `secretRef` of the key, in "
        f"{code(owner.label)}. "
        "A parent's setting is not inherited."
    )
    described = (
        owner.manifest or view.cluster.root.instance is not None or view.cluster.settings.root
    )
    for manifest in rendering.manifests.values():
        is_secret = manifest.id.group_kind == ("", "Secret")
        if (
            manifest.release
            or not (is_secret or "sops" in manifest.document.text)
            or manifest.id.group == _SOPS_OPERATOR
            or _is_exempt(view, manifest)
        ):
            continue
        is_refused = is_secret and "sops" in manifest.data
        has_a_file = is_secret and has_encrypted_file(manifest.data)
        if not (is_refused or has_a_file or is_encrypted(manifest.data)):
            continue
        if not described:
            rule, outcome = DECRYPTION_NOT_CHECKED, "git does not show whether the root decrypts"
        elif is_refused:
            rule, outcome = SOPS_NOT_DECRYPTED, "its Kustomization does not decrypt, and so fails"
        else:
            rule, outcome = (
                CIPHERTEXT_APPLIED,
                "its Kustomization does not decrypt, and so sends the ciphertext",
            )
        yield rule.at(
            manifest.at("sops"),
            f"{named(manifest)} is encrypted with SOPS, but {outcome}.",
            hint,
            key=without_hash(manifest.label),
            related={"its Kustomization": locate(owner, "decryption")},
        )


@check.kustomization
def never_decrypted(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    """Whatever `spec.decryption` says."""
    for manifest in rendering.manifests.values():
        if manifest.release or manifest.id.group or "ENC[" not in manifest.document.text:
            continue
        data, name = map_at(manifest.data, "data"), without_hash(manifest.label)
        if manifest.id.kind == "Secret" and _is_exempt(view, manifest):
            if keys := [key for key, value in data.items() if is_ciphertext(value)]:
                yield SOPS_NOT_DECRYPTED.at(
                    manifest.at("data", keys[0]),
                    f"{named(manifest)} is marked `decrypt: disabled`, so its `data` stays "
                    "ciphertext, which is not base64.",
                    "Remove the annotation, or encrypt the values under `stringData`.",
                    key=name,
                )
        elif manifest.id.kind == "ConfigMap" and not is_encrypted(manifest.data):
            is_a_file = "sops_mac" in data or any("sops" in str(each) for each in data.values())
            keys = [key for key, value in data.items() if holds_ciphertext(str(value))]
            if keys and is_a_file and not is_exempt(manifest.data):
                yield CIPHERTEXT_APPLIED.at(
                    manifest.at("data", keys[0]),
                    f"{named(manifest)} holds a file that is encrypted with SOPS. Flux decrypts "
                    "such a file only for a Secret, and so sends the ciphertext.",
                    "List the file under `secretGenerator`, and read it from that Secret.",
                    key=name,
                )


def _is_exempt(view: Inventory, manifest: Manifest) -> bool:
    return view.cluster.flux.minor >= 8 and is_exempt(manifest.labelled)
