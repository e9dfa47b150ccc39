"""Harmless values in place of those that are encrypted or only known in the cluster."""

import base64
import re
import zlib

from ci_bot.core.markers import is_ciphertext
from ci_bot.core.objects import FieldPath, Json
from ci_bot.core.structs import struct
from ci_bot.kube.schemas.catalog import INT_OR_STRING
from ci_bot.kube.schemas.violations import is_within, overlap

_MARKER = re.compile(r"⟦[^⟧]*⟧?")
# Other fields refer to these, so a fault that is reported there may lie in the stand-in.
_REFERRED_TO = {"name", "labels", "selector", "matchLabels", "values"}


@struct
class StandIn:
    path: FieldPath
    # The part of the object whose validity may depend on the real value.
    reach: FieldPath
    # Tells stand-ins for different things apart.
    digest: int

    @property
    def is_referred_to(self) -> bool:
        return self.path[0] != "metadata" and not _REFERRED_TO.isdisjoint(self.path[-3:])

    def may_explain(self, path: FieldPath) -> bool:
        if is_within(path, ("metadata",)) and self.path[0] != "metadata":
            return False
        beside = self.reach[-1:] == ("*",) and path[:-1] == self.path[:-1]
        return beside or overlap(path, self.path) or is_within(path, self.reach)


def plain_text(text: str) -> str:
    """Fit for a name, label or host. The same variable gives the same text everywhere."""
    if is_ciphertext(text):
        return "x"
    return _MARKER.sub(lambda marker: f"x{zlib.crc32(marker[0].encode()) % 4096:03x}", text)


def stand_in(text: str, schema: Json, path: FieldPath) -> tuple[object, StandIn]:
    digest = 0 if is_ciphertext(text) else zlib.crc32(text.encode())
    kind, parent = schema.get("type"), path[:-1]
    value: object
    if schema.get("enum"):
        value, reach = schema["enum"][0], parent
    elif schema.get("format") == "quantity":
        value, reach = "1", path[:-2]  # a request is compared with its limit
    elif schema.get("format") == "byte":
        value, reach = base64.b64encode(b"{}").decode(), path
    elif kind in ("integer", "number") or schema.get(INT_OR_STRING):
        value, reach = schema.get("minimum", 1 + digest % 997), (*parent, "*")
    elif kind in ("boolean", "array", "object"):
        value, reach = {"boolean": False, "array": [], "object": {}}[kind], parent
    else:
        value, reach = plain_text(text), parent if path[-1] in ("type", "kind") else path
    return value, StandIn(path, reach, digest)
