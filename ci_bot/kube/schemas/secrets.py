"""The data of a Secret: `stringData` folded in, and the keys that its type needs."""

import base64
import json
from collections.abc import Iterator

from ci_bot.core.markers import holds_ciphertext, is_unknown
from ci_bot.core.objects import FieldPath, Json, map_at, text_at
from ci_bot.kube.schemas.violations import Flaw, Violation

_NEEDED_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}


def folded(secret: Json) -> Json:
    """Call it only when `stringData` holds nothing but strings."""
    if not (texts := map_at(secret, "stringData")):
        return secret
    encoded = {k: base64.b64encode(v.encode(errors="replace")).decode() for k, v in texts.items()}
    rest = {key: value for key, value in secret.items() if key != "stringData"}
    return rest | {"data": map_at(secret, "data") | encoded}


def as_written(path: FieldPath, secret: Json) -> FieldPath:
    """A path of the folded Secret, as a path of the one in the repository."""
    if path[:1] != ("data",) or "stringData" not in secret:
        return path
    in_text = len(path) > 1 and path[1] in map_at(secret, "stringData")
    return ("stringData", *path[1:]) if in_text or "data" not in secret else path


def encrypted_files(secret: Json) -> list[FieldPath]:
    """The keys into which a generator has put what SOPS encrypted."""
    data = map_at(secret, "data")
    return [
        ("data", key)
        for key, text in data.items()
        if holds_ciphertext(_decoded(text).decode(errors="replace"))
    ]


def missing_content(written: Json, sent: Json) -> Iterator[Violation]:
    data = map_at(sent, "data")
    for place in ("data", "stringData"):
        if any(map(is_unknown, [written.get(place), *map_at(written, place)])):
            return
    for key in _NEEDED_KEYS.get(text_at(sent, "type"), ()):
        path = as_written(("data", key), written)
        if key not in data:
            yield Violation(Flaw.REQUIRED, path)
        elif key.startswith(".docker") and not _is_json_map(_decoded(data[key])):
            yield Violation(Flaw.VALUE, path, "a JSON object")


def _decoded(text: object) -> bytes:
    try:
        return base64.b64decode(text) if isinstance(text, str) else b""
    except ValueError:
        return b""


def _is_json_map(content: bytes) -> bool:
    try:
        return isinstance(json.loads(content), dict | None)
    except (ValueError, RecursionError):
        return False
