"""What one server holds: dry runs, objects that are stored for a moment, and CRDs.

Objects are adapted so that an empty server treats them as a real cluster would.
"""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator
from ipaddress import ip_address
from urllib.parse import quote

from ci_bot.core.objects import NAMESPACE, Json, ObjectId, list_at, map_at, text_at
from ci_bot.kube.apiserver.client import Answer, Client
from ci_bot.kube.apiserver.protocol import SERVICE_RANGES, ServerUnavailable
from ci_bot.kube.apiserver.questions import digest, is_crd

_FIRST_FIXED_ADDRESS, _FIXED_ADDRESSES = 16, 200  # the server hands out higher ones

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
_APPLY = "?fieldManager=kustomize-controller&force=true"
_AT_ONCE = "?propagationPolicy=Background&gracePeriodSeconds=0"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_AS_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
_PATIENCE_SECONDS = 30


def version_of(data: Json) -> str:
    return text_at(data, "apiVersion").rpartition("/")[2]


def may_be_stored(data: Json) -> bool:
    identity = ObjectId.of(data)
    return identity.group not in _NEVER_STORED_GROUPS and identity.group_kind != NAMESPACE


def storable(data: Json) -> Json:
    """Without what would keep it from being deleted, or make the server call a webhook."""
    metadata = _without(map_at(data, "metadata"), "finalizers", *_SET_BY_THE_SERVER)
    return without_conversion(data) | {"metadata": metadata}


def without_conversion(data: Json) -> Json:
    return data | {"spec": _without(map_at(data, "spec"), "conversion")} if is_crd(data) else data


def bound_status(data: Json) -> Json | None:
    """The status of a claim in use. Only such a claim may grow."""
    if ObjectId.of(data).group_kind != ("", "PersistentVolumeClaim"):
        return None
    return {"phase": "Bound", "capacity": map_at(data, "spec", "resources", "requests")}


def portable(head: Json, base: Json | None) -> tuple[Json, Json | None]:
    """Both versions of an object, without what ties them to one cluster."""
    head, base = _without_history(head), base and _without_history(base)
    if ObjectId.of(head).group_kind != ("", "Service"):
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
    place = _FIRST_FIXED_ADDRESS + len(mapped) % _FIXED_ADDRESSES
    return mapped.setdefault(address, str(network[place]))


def _without_history(data: Json) -> Json:
    """A manifest copied from a cluster may name a version or id that only that cluster knows."""
    return data | {"metadata": _without(map_at(data, "metadata"), "resourceVersion", "uid")}


def _without(data: Json, *keys: str) -> Json:
    return {key: value for key, value in data.items() if key not in keys}


class NotServed(Exception):
    """This server cannot be made to know the object's kind."""


class Store:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._built_in: dict[str, list[Json]] = {}
        self._crds: dict[str, tuple[str, Json]] = {}  # by name: a digest, and what was sent
        self._reduced: dict[tuple[int, str], tuple[Json, Json, str]] = {}  # CRDs are large
        self._refused_crds: set[str] = set()
        self._objects: set[str] = set()

    def dry_run(self, data: Json) -> Answer:
        path = self._path(data)
        if is_crd(data) and path not in self._objects:
            self._remove_crd(text_at(data, "metadata", "name"))
        return self._apply(path, data, "&dryRun=All")

    def dry_run_as(self, data: Json, user: str, group: str) -> Answer:
        return self.client.request(
            "PATCH",
            f"{self._path(data)}{_APPLY}&dryRun=All",
            data,
            content_type="application/apply-patch+yaml",
            acting_as={"User": user, "Group": group},
        )

    def keep(self, data: Json) -> Answer:
        """Store an object until the server is emptied."""
        answer = self.put(data)
        if answer.ok:
            self._objects.add(self._path(data))
        return answer

    def put(self, data: Json) -> Answer:
        """Store an object that the caller will remove itself."""
        return self._apply(self._path(data), data)

    @contextlib.contextmanager
    def holding(self, data: Json) -> Iterator[bool]:
        """Store an object for the length of the block. Yields whether that was possible."""
        path = self._path(data)
        if is_crd(data):
            self._remove_rivals(data)
        # The server's own objects, such as the Service `kubernetes`, must stay as they are.
        if not may_be_stored(data) or self.client.request("GET", path).ok:
            yield False
            return
        self._objects.add(path)
        stored = self._apply(path, storable(data)).ok
        if stored and is_crd(data):  # until then, even its scope may change
            wait_until(lambda: _is_settled(self.client.request("GET", path).body))
        if stored and (status := bound_status(data)):
            merge = "application/merge-patch+json"
            self.client.request("PATCH", f"{path}/status", {"status": status}, content_type=merge)
        try:
            yield stored
        except NotServed:
            self._delete(path)
            raise
        self._delete(path)

    def serve(self, crd: Json, version: str, *, keep_objects: bool = False) -> None:
        """Have the server judge a kind by this CRD from now on."""
        name = text_at(crd, "metadata", "name")
        if (id(crd), version) not in self._reduced:
            reduced = _for_version(crd, version)
            self._reduced[id(crd), version] = (crd, reduced, digest(reduced))
        _, crd, mark = self._reduced[id(crd), version]
        if name in self._crds and self._crds[name][0] == mark:
            return
        if mark in self._refused_crds:
            raise NotServed
        if not keep_objects:
            self._remove_rivals(crd)
        if not self._apply(f"{_CRDS}/{_segment(name)}", _marked(crd, mark)).ok:
            if not keep_objects:
                self._refused_crds.add(mark)
            raise NotServed
        self._crds[name] = (mark, crd)
        collection = _collection(crd, version)
        wait_until(
            lambda: (
                mark.encode() in self.client.request("GET", collection, accept=_AS_TABLE).content
            )
        )

    def empty(self) -> None:
        for path in list(self._objects):
            self._delete(path)
        for name in self._crds:  # all at once, since each takes a while
            self.client.request("DELETE", f"{_CRDS}/{_segment(name)}")
        for name in list(self._crds):
            self._remove_crd(name)

    def _apply(self, path: str, data: Json, options: str = "") -> Answer:
        patch = "application/apply-patch+yaml"
        return self.client.request("PATCH", f"{path}{_APPLY}{options}", data, content_type=patch)

    def _delete(self, path: str) -> None:
        answer = self.client.request("DELETE", path + _AT_ONCE)
        if not answer.ok or text_at(answer.body, "kind") != "Status":
            wait_until(lambda: self.client.request("GET", path).status in (400, 404))
        self._objects.discard(path)

    def _remove_crd(self, name: str) -> None:
        if name in self._crds:
            self._delete(f"{_CRDS}/{_segment(name)}")
            del self._crds[name]

    def _remove_rivals(self, crd: Json) -> None:
        """A CRD is not served while another of its group has one of its names."""
        self._remove_crd(text_at(crd, "metadata", "name"))
        for name, (_, other) in list(self._crds.items()):
            if _names(other) & _names(crd):
                self._remove_crd(name)

    def _path(self, data: Json) -> str:
        api_version, identity = text_at(data, "apiVersion"), ObjectId.of(data)
        if identity.group_kind == _PRIORITY_CLASS:  # the server's own come after it is first used
            wait_until(lambda: self.client.request("GET", "/readyz").ok)
        prefix = "/".join(map(_segment, api_version.split("/")))
        prefix = f"/apis/{prefix}" if identity.group else f"/api/{prefix}"
        plural, namespaced = self._resource(prefix, identity)
        if not identity.name or (namespaced and not identity.namespace):
            raise NotServed
        scope = f"/namespaces/{_segment(identity.namespace)}" if namespaced else ""
        return f"{prefix}{scope}/{_segment(plural)}/{_segment(identity.name)}"

    def _resource(self, prefix: str, identity: ObjectId) -> tuple[str, bool]:
        for _, crd in self._crds.values():
            names = map_at(crd, "spec", "names")
            if (text_at(crd, "spec", "group"), names.get("kind")) == identity.group_kind:
                return names["plural"], text_at(crd, "spec", "scope") == "Namespaced"
        if prefix not in self._built_in:
            self._built_in[prefix] = list_at(self.client.request("GET", prefix).body, "resources")
        for resource in self._built_in[prefix]:
            is_object = "/" not in resource["name"] and "patch" in resource["verbs"]
            if is_object and resource["kind"] == identity.kind:
                return resource["name"], resource["namespaced"]
        raise NotServed


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _is_settled(crd: Json) -> bool:
    states = {(c["type"], c["status"]) for c in list_at(crd, "status", "conditions")}
    return bool(states & {("Established", "True"), ("NamesAccepted", "False")})


def _names(crd: Json) -> set[tuple[str, str]]:
    names, group = map_at(crd, "spec", "names"), text_at(crd, "spec", "group")
    return {(group, text_at(names, role).lower()) for role in ("kind", "plural")}


def _collection(crd: Json, version: str) -> str:
    parts = (text_at(crd, "spec", "group"), version, text_at(crd, "spec", "names", "plural"))
    return "/apis/" + "/".join(map(_segment, parts))


def _for_version(crd: Json, version: str) -> Json:
    """All of a CRD that bears on its objects."""
    spec = dict(map_at(crd, "spec"))
    versions = [entry for entry in list_at(spec, "versions") if isinstance(entry, dict)]
    if not any(entry.get("name") == version and entry.get("served") for entry in versions):
        raise NotServed
    if text_at(spec.pop("conversion", None), "strategy") == "Webhook":
        # Without its webhook, storing an object as another version would lose fields.
        versions = [entry | {"storage": True} for entry in versions if entry["name"] == version]
    names = {role: text_at(spec, "names", role) for role in ("kind", "plural")}
    metadata = {
        "name": text_at(crd, "metadata", "name"),
        "annotations": {"api-approved.kubernetes.io": "unapproved, only for a dry run"},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec | {"names": names, "versions": versions},
    }


def _marked(crd: Json, mark: str) -> Json:
    """An old schema answers for a while after an update. A column shows when the new one does."""
    columns = [{"name": mark, "type": "string", "jsonPath": ".metadata.name"}]
    versions = [entry | {"additionalPrinterColumns": columns} for entry in crd["spec"]["versions"]]
    return crd | {"spec": crd["spec"] | {"versions": versions}}


def wait_until(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise ServerUnavailable(f"kube-apiserver did not settle in {_PATIENCE_SECONDS} s")
        time.sleep(0.01)
