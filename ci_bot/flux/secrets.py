"""The values that a Secret holds."""

import base64
import re

from ci_bot.core.markers import holds_ciphertext, is_unknown
from ci_bot.core.objects import Json, map_at, text_at
from ci_bot.core.yaml.scalars import as_text

_HASH_SUFFIX = re.compile(r"-[2456789bcdfghkmt]{10}$")
METADATA_FIELDS = frozenset(
    "name generateName namespace labels annotations finalizers ownerReferences uid "
    "resourceVersion creationTimestamp".split()
)


def looks_like_a_secret(data: Json) -> bool:
    """Also with a slip in its kind. The only other core kind with `data` is the ConfigMap."""
    kind = text_at(data, "kind").lower()
    is_core = data.get("apiVersion") == "v1" and "data" in data
    return kind == "secret" or (is_core and kind not in ("", "configmap"))


def without_hash(name: str) -> str:
    """The name that a generated ConfigMap or Secret had before kustomize added its hash."""
    return _HASH_SUFFIX.sub("", name)


def as_value(value: object) -> str:
    return as_text(value) if isinstance(value, str | int | float) else ""


def secret_values(data: Json) -> dict[str, tuple[str, str | None]]:
    """By key: the field that holds it, and its text if that can be known."""
    values = {key: ("data", _decoded(value)) for key, value in map_at(data, "data").items()}
    values |= {key: ("stringData", as_value(v)) for key, v in map_at(data, "stringData").items()}
    # A generator reads an encrypted env file as it is, with the entries that SOPS adds to it.
    from_encrypted_file = "sops_mac" in values
    return {
        key: (field, None if _is_opaque(text) else text)
        for key, (field, text) in values.items()
        if not (from_encrypted_file and key.startswith("sops_"))
    }


def has_encrypted_file(secret: Json) -> bool:
    data = map_at(secret, "data")
    return "sops_mac" in data or any(holds_ciphertext(_decoded(v) or "") for v in data.values())


def _is_opaque(text: str | None) -> bool:
    return text is None or is_unknown(text) or holds_ciphertext(text)


def _decoded(value: object) -> str | None:
    try:
        content = base64.b64decode(re.sub("[\r\n]", "", as_value(value)), validate=True)
    except ValueError:
        return None
    return content.decode(errors="surrogateescape")
