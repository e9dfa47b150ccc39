"""References that any kind can hold, and that are known by their form and not by their place."""

import re
from collections.abc import Iterator

from ci_bot.core.objects import FieldPath, Json, ObjectId, text_at, value_at, walk

TARGET_KINDS = ("Secret", "ConfigMap", "Service", "Middleware")
# Traefik's name for a Middleware, NAMESPACE-NAME, cannot be taken apart again.
TRAEFIK_PROVIDER = "kubernetescrd"
_MIDDLEWARES = ("metadata", "annotations", "traefik.ingress.kubernetes.io/router.middlewares")

_REFERENCE = re.compile(r"(?:(secret|configMap)(?:Key)?|\w+(Secret|ConfigMap)Key)Ref")
_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
ADDRESS = re.compile(
    rf"(?<![\w}}⟧$%-])(?P<name>{_LABEL})\.(?P<namespace>{_LABEL})\.svc"
    r"(?:\.cluster\.local\.?)?(?::(?P<port>\d+)\b)?(?![\w.-])"
)
_SIGNS = ("Ref:", ".svc", f"@{TRAEFIK_PROVIDER}")
# These only describe other objects, or list names that nobody has to call.
_DESCRIBING = re.compile(
    r"CustomResourceDefinition|Secret|Certificate|Composition|.*(Policy|Template|Class|Task|Pipeline)"
)


def may_be_in(own: ObjectId, text: str) -> bool:
    is_fluxs = own.group.endswith((".fluxcd.io", "fluxcd.controlplane.io"))
    return not is_fluxs and any(e in text for e in _SIGNS) and not _DESCRIBING.fullmatch(own.kind)


def references(own: ObjectId, data: Json) -> Iterator[tuple[FieldPath, ObjectId, str]]:
    """Each with its field and its relation."""
    is_custom = "." in own.group and not own.group.endswith(".k8s.io")
    for path, value in walk(data):
        if path[0] == "metadata":
            continue
        if isinstance(value, str) and ".svc" in value:
            for found in ADDRESS.finditer(value):
                yield path, own.beside("", "Service", found["name"], found["namespace"]), "calls"
        elif is_custom and (form := _REFERENCE.fullmatch(str(path[-1]))):
            kind = "Secret" if (form[1] or form[2]).lower() == "secret" else "ConfigMap"
            target = own.beside("", kind, text_at(value, "name"), text_at(value, "namespace"))
            is_other_kind = text_at(value, "kind") not in ("", kind)
            if target.namespace and not is_other_kind and value_at(value, "optional") is not True:
                yield (*path, "name"), target, "names"
    for entry in map(str.strip, text_at(data, *_MIDDLEWARES).split(",")):
        name, _, provider = entry.partition("@")
        if provider == TRAEFIK_PROVIDER:
            yield _MIDDLEWARES, ObjectId(provider, "Middleware", "", name, own.destination), "names"
