"""How objects are adapted so that an empty server treats them as a real cluster would."""

import copy
from ipaddress import ip_address, ip_network

from ci_bot.core.objects import CRD, NAMESPACE, Json, ObjectId, list_at, map_at, text_at

SERVICE_RANGES = {4: ip_network("10.96.0.0/16"), 6: ip_network("fd00:96::/112")}
_FIRST_FIXED_ADDRESS = 16  # the server hands out higher ones

# A Namespace cannot be removed again. The others would make the server call out or judge later
# objects. None has a field that an update may not change.
_NEVER_STORED_GROUPS = {"admissionregistration.k8s.io", "apiregistration.k8s.io"}
_SET_BY_THE_SERVER = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)
# A cluster chooses these if the manifest does not. Writing them down later changes nothing.
_CHOSEN_FOR_A_SERVICE = ("clusterIP", "clusterIPs", "ipFamilies", "healthCheckNodePort")


def is_crd(data: Json) -> bool:
    return ObjectId.of(data)[:2] == CRD


def may_be_stored(data: Json) -> bool:
    group, kind = ObjectId.of(data).group_kind
    return group not in _NEVER_STORED_GROUPS and (group, kind) != NAMESPACE


def storable(data: Json) -> Json:
    """Without what would keep it from being deleted, or make the server call a webhook."""
    metadata = _without(map_at(data, "metadata"), "finalizers", *_SET_BY_THE_SERVER)
    return without_conversion(data) | {"metadata": metadata}


def without_conversion(data: Json) -> Json:
    return data | {"spec": _without(map_at(data, "spec"), "conversion")} if is_crd(data) else data


def bound_status(data: Json) -> Json | None:
    """The status of a claim in use. Only such a claim may grow."""
    if ObjectId.of(data)[:2] != ("", "PersistentVolumeClaim"):
        return None
    return {"phase": "Bound", "capacity": map_at(data, "spec", "resources", "requests")}


def portable(head: Json, base: Json | None) -> tuple[Json, Json | None]:
    """Both versions of an object, without what ties them to one cluster."""
    head, base = _without_history(head), base and _without_history(base)
    if ObjectId.of(head)[:2] != ("", "Service"):
        return head, base
    head, base = copy.deepcopy((head, base))
    spec, old_spec = map_at(head, "spec"), map_at(base, "spec")
    if not {"clusterIP", "clusterIPs"} & old_spec.keys():
        for field in _CHOSEN_FOR_A_SERVICE:
            if field in spec and spec[field] not in ("None", ["None"]):
                old_spec.setdefault(field, spec[field])
    addresses: dict[str, str] = {}
    for side in (old_spec, spec):
        if address := text_at(side, "clusterIP"):
            side["clusterIP"] = _in_range(address, addresses)
        if several := list_at(side, "clusterIPs"):
            side["clusterIPs"] = [_in_range(str(address), addresses) for address in several]
    return head, base


def _in_range(address: str, mapped: dict[str, str]) -> str:
    try:
        network = SERVICE_RANGES[ip_address(address).version]
    except ValueError:
        return address
    return mapped.setdefault(address, str(network[_FIRST_FIXED_ADDRESS + len(mapped) % 200]))


def _without_history(data: Json) -> Json:
    """A manifest copied from a cluster may name a version or id that only that cluster knows."""
    return data | {"metadata": _without(map_at(data, "metadata"), "resourceVersion", "uid")}


def _without(data: Json, *keys: str) -> Json:
    return {key: value for key, value in data.items() if key not in keys}
