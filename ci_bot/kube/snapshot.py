"""A cluster's facts, as the files under .ci-bot/clusters/NAME/.

    cluster.json          the format's version, Kubernetes, Flux, the root, and what was not read
    apis.json             the kinds of each API version
    crds/GROUP/KIND.json  one CRD each, so that a review reads only those that it needs
    objects/KIND.json     by namespace/name. No file means that the kind was not read

They are JSON since Flux would apply any YAML that it finds below a Kustomization's path.
"""

import json
from collections.abc import Iterator
from functools import cached_property

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.kube.schemas.catalog import defined_kind, parse_version

FOLDER = ".ci-bot/clusters"
VERSION = 1
CLUSTER_FILE, APIS_FILE = "cluster.json", "apis.json"
OWN_ENTRIES = (CLUSTER_FILE, APIS_FILE, "crds", "objects")
ADMISSION = "admissionregistration.k8s.io"

# The kinds that are listed, with their API version.
KINDS = {
    **dict.fromkeys(("Namespace", "ResourceQuota", "LimitRange"), "v1"),
    **dict.fromkeys(("ConfigMap", "Secret", "ServiceAccount"), "v1"),
    "StorageClass": "storage.k8s.io/v1",
    "IngressClass": "networking.k8s.io/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "ValidatingAdmissionPolicy": f"{ADMISSION}/v1",
    "ValidatingAdmissionPolicyBinding": f"{ADMISSION}/v1",
    "ValidatingWebhookConfiguration": f"{ADMISSION}/v1",
    "MutatingWebhookConfiguration": f"{ADMISSION}/v1",
}
_LINE_WIDTH = 100
# CRDs are most of a snapshot, and so deep that short lines would be half indentation.
_DENSE_LINE_WIDTH = 600


def folder_of(cluster: str) -> str:
    return f"{FOLDER}/{cluster}"


def is_in_a_snapshot(path: str) -> bool:
    return path.startswith(f"{FOLDER}/")


def objects_file(kind: str) -> str:
    return f"objects/{kind}.json"


def crd_file(group: str, kind: str) -> str:
    return f"crds/{group}/{kind}.json"


class Snapshot:
    """Each file is parsed on first need. One that is damaged counts as not read."""

    def __init__(self, tree: Tree, cluster: str) -> None:
        self._tree, self.folder = tree, folder_of(cluster)
        self._parsed: dict[str, Json | None] = {}
        # What is wrong with the files that have been opened. Each follows the file's name.
        self.faults: dict[Location, str] = {}
        self._facts = self._open(CLUSTER_FILE) or {}
        version = self._facts.get("version")
        self.is_usable = version == VERSION
        if not self.is_usable and not self.faults:
            is_newer = isinstance(version, int) and version > VERSION
            self.faults[self.place(CLUSTER_FILE, "version")] = (
                f"has version {version} of the format, and this ci-bot reads version {VERSION}"
                if is_newer
                else "does not name the version of its format"
            )

    @classmethod
    def of(cls, tree: Tree, cluster: str) -> "Snapshot | None":
        return cls(tree, cluster) if f"{folder_of(cluster)}/{CLUSTER_FILE}" in tree.files else None

    @property
    def kubernetes_version(self) -> str:
        written = text_at(self._facts, "kubernetes")
        return written if parse_version(written) else ""

    @property
    def controllers(self) -> list[Json]:
        """Flux's Deployments, cut down to their images and flags."""
        return list(map(map_at, list_at(self._facts, "flux", "controllers")))

    @property
    def root(self) -> tuple[Json, Json]:
        """The Kustomization and its source."""
        return map_at(self._facts, "root", "kustomization"), map_at(self._facts, "root", "source")

    @cached_property
    def apis(self) -> Json | None:
        """The kinds of each API version, or None for one that did not answer."""
        return self._open(APIS_FILE)

    def serves(self, api_version: str, kind: str = "") -> bool | None:
        """None if that is not known."""
        if self.apis is None or self.apis.get(api_version, ()) is None:
            return None
        return kind in list_at(self.apis, api_version) if kind else api_version in self.apis

    def crd(self, group: str, kind: str) -> Json | None:
        found = self._open(crd_file(group, kind))
        is_it = ObjectId.of(found).group_kind == CRD and defined_kind(found) == (group, kind)
        return found if is_it else None

    def objects(self, kind: str) -> Json | None:
        """By namespace/name, without what that says. None if the kind was not read."""
        return self._open(objects_file(kind))

    def has(self, wanted: ObjectId) -> bool | None:
        """None if that is not known."""
        is_listed = wanted.kind in KINDS and wanted.group in ("*", group_of(wanted.kind))
        listed = self.objects(wanted.kind) if is_listed and not wanted.destination else None
        if listed is None or wanted.qualified_name in listed:
            return None if listed is None else True
        # Single ConfigMaps may be read by an account that may not list them.
        is_partial = wanted.kind == "ConfigMap" and "configmaps" in map_at(self._facts, "unread")
        return None if is_partial else False

    def ids(self, kind: str) -> Iterator[ObjectId]:
        for key in self.objects(kind) or ():
            namespace, _, name = key.rpartition("/")
            yield ObjectId(group_of(kind), kind, namespace, name)

    def get(self, wanted: ObjectId) -> Json | None:
        """With `apiVersion`, `kind` and name, as a manifest has them."""
        if not self.has(wanted):
            return None
        entry = map_at(value_at(self.objects(wanted.kind), wanted.qualified_name))
        names = {"name": wanted.name} | (
            {"namespace": wanted.namespace} if wanted.namespace else {}
        )
        metadata = map_at(entry, "metadata") | names
        return entry | {"apiVersion": KINDS[wanted.kind], "kind": wanted.kind, "metadata": metadata}

    def place(self, file: str, key: str = "") -> Location:
        """The line of a top-level key, or else the first."""
        path = f"{self.folder}/{file}"
        content = self._tree.read(path) if key and path in self._tree.files else b""
        offset = content.find(f"\n {json.dumps(key)}:".encode())
        return Location(path, content.count(b"\n", 0, offset + 1) + 1, "base")

    def place_of(self, wanted: ObjectId) -> Location:
        return self.place(objects_file(wanted.kind), wanted.qualified_name)

    def open_all(self) -> None:
        """To find every fault."""
        for name in self._tree.paths_within(self.folder):
            if name.endswith(".json") and name.partition("/")[0] in OWN_ENTRIES:
                self._open(name)

    @property
    def blobs(self) -> list[str]:
        """Stands for all of its content."""
        return [self._tree.files[each] for each in self._tree.files_under(self.folder)]

    def opened(self) -> list[Json]:
        return [each for each in self._parsed.values() if each]

    def _open(self, file: str) -> Json | None:
        path = f"{self.folder}/{file}"
        if path not in self._parsed and path in self._tree.files:
            data, line = None, 1
            try:
                data = json.loads(self._tree.read(path))
            except (ValueError, RecursionError) as error:
                line = getattr(error, "lineno", 1)
            if not isinstance(data, dict):
                data, self.faults[Location(path, line, "base")] = None, "is not a JSON object"
            self._parsed.setdefault(path, data)
        return self._parsed.get(path)


def group_of(kind: str) -> str:
    return KINDS[kind].rpartition("/")[0]


def printed(data: Json) -> str:
    """Sorted, with a line for each top-level key, and whatever is short on one line."""
    is_dense = ObjectId.of(data).group_kind == CRD
    return f"{_spread(data, '', is_dense)}\n" if data else "{}\n"


def _folded(value: object, indent: str, is_dense: bool) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":") if is_dense else None)
    width = _DENSE_LINE_WIDTH if is_dense else _LINE_WIDTH
    fits = len(text) <= width or not isinstance(value, dict | list)
    return text if fits else _spread(value, indent, is_dense)


def _spread(value: object, indent: str, is_dense: bool) -> str:
    inner = f"{indent} "
    if isinstance(value, dict):
        folded = {key: _folded(value[key], inner, is_dense) for key in sorted(value)}
        lines = [f"{inner}{json.dumps(key)}: {text}" for key, text in folded.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    lines = [inner + _folded(each, inner, is_dense) for each in list_at(value)]
    return "[\n" + ",\n".join(lines) + f"\n{indent}]"
