"""Merges a change into a real cluster, and tells what came of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_bot.core.objects import Json, list_at, map_at, text_at
from conformance.flux import REQUESTED, Flux, version_of
from conformance.hosts import Hosts
from conformance.installation import Files, documents
from conformance.kubernetes import Kubernetes
from conformance.recordings import Outcome

_OWNER_LABEL = re.compile(r"(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?")
_BUILT_IN_GROUP = re.compile(
    r"[^.]*|(?!gateway\.|snapshot\.).*\.k8s\.io|.*\.(toolkit|extensions)\.fluxcd\.io"
)
_DATA = ("PersistentVolumeClaim", "PersistentVolume")


@dataclass(frozen=True)
class State:
    """Of a cluster that has come to rest."""

    failing: dict[str, str]
    objects: dict[str, Json]
    last_event: int


class Rig:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.hosts = Hosts(folder)
        self.kubernetes = Kubernetes(folder)
        self.kubernetes.start()
        self.flux = Flux(self.kubernetes, programs)

    def settle_base(self) -> dict[str, str]:
        """The target branch works, so a namespace that it needs was made outside git."""
        while True:
            failing = self.flux.settle()
            missing = set(re.findall(r'namespaces "([^"]+)" not found', " ".join(failing.values())))
            made = [name for name in missing if self.kubernetes.make_namespace(name)]
            if not made:
                return failing

    def state(self, failing: dict[str, str]) -> State:
        last_event = max(map(version_of, self.flux.events()), default=0)
        return State(failing, self.kubernetes.objects(), last_event)

    def outcome(self, before: State, after: State) -> Outcome:
        outcome = Outcome(before.failing, dict(after.failing))
        for name, (message, is_over) in sorted(self.flux.warnings(before.last_event).items()):
            if name in after.objects and name not in after.failing:
                (outcome.events if is_over else outcome.failing)[name] = message
        handed_over = {name for name, _ in _inventories(before) ^ _inventories(after)}
        for name in sorted(before.objects | after.objects):
            old, new = _alive(before.objects.get(name)), _alive(after.objects.get(name))
            if fate := _fate(old, new):
                getattr(outcome, fate).append(name)
            elif old and new and name in handed_over:
                outcome.touched.append(name)
            if old and not _is_same(old, new) and _is_data(old, before, after):
                outcome.lost.append(name)
        return outcome


def owners(each: Json | None) -> list[str]:
    """The names and namespaces of the Kustomization or HelmRelease that applied an object."""
    labels = map_at(each, "metadata", "labels")
    # helm-controller makes a HelmChart for its own use.
    is_own_chart = text_at(each, "kind") == "HelmChart" and "helm.toolkit.fluxcd.io/name" in labels
    is_derived = is_own_chart or list_at(each, "metadata", "ownerReferences")
    return [] if is_derived else [v for k, v in labels.items() if _OWNER_LABEL.fullmatch(k)]


def _inventories(state: State) -> set[tuple[str, str]]:
    """Objects and their owners. Where there are two, the labels name whichever came last."""
    pairs = set()
    for owner, each in state.objects.items():
        for entry in list_at(each, "status", "inventory", "entries"):
            namespace, name, *_, kind = entry["id"].split("_")
            pairs.add(("/".join(filter(None, [kind, namespace, name])), owner))
    return pairs


def _alive(each: Json | None) -> Json | None:
    return None if not each or "deletionTimestamp" in each["metadata"] else each


def _is_same(old: Json, new: Json | None) -> bool:
    return text_at(new, "metadata", "uid") == text_at(old, "metadata", "uid")


def _fate(old: Json | None, new: Json | None) -> str:
    if not old or not owners(old):
        return "created" if owners(new) else ""
    if not new:
        return "deleted"
    if not _is_same(old, new):
        return "recreated"
    if _content(old) != _content(new):
        return "changed"
    return "touched" if (owners(old), _applied(old)) != (owners(new), _applied(new)) else ""


def _content(each: Json) -> Json:
    written_by_others = (REQUESTED, "deployment.kubernetes.io/revision")
    labels, notes = (map_at(each, "metadata", key) for key in ("labels", "annotations"))
    return each | {
        "status": None,
        "metadata": [
            {key: value for key, value in labels.items() if not _OWNER_LABEL.fullmatch(key)},
            {key: value for key, value in notes.items() if key not in written_by_others},
        ],
    }


def _applied(each: Json) -> list[object]:
    managers = list_at(each, "metadata", "managedFields")
    return [(one["apiVersion"], one["fieldsV1"]) for one in managers if one["operation"] == "Apply"]


def _is_data(old: Json, before: State, after: State) -> bool:
    if old["kind"] in _DATA:
        return True
    return any(
        each["spec"]["names"]["kind"] == old["kind"] and not _alive(after.objects.get(name))
        for name, each in before.objects.items()
        if each["kind"] == "CustomResourceDefinition"
    )


def stand_in_crds(base: Files, everything: Files, stated: list[str]) -> Iterator[Json]:
    """For each foreign kind that the base uses and no file defines. They accept anything."""
    defined = {
        text_at(each, "spec", "group")
        for _, each in documents(everything, "CustomResourceDefinition")
        if each.get("kind") == "CustomResourceDefinition"
    }
    versions: dict[tuple[str, str], set[str]] = {}
    cluster_wide = set()
    for _, each in documents(base):
        group, _, version = text_at(each, "apiVersion").rpartition("/")
        if not _BUILT_IN_GROUP.fullmatch(group) and group not in defined and "kind" in each:
            versions.setdefault((group, each["kind"]), set()).add(version)
            if each["kind"].startswith("Cluster") and each["kind"] != "Cluster":
                cluster_wide.add(each["kind"])
    for each_kind in stated:
        group, version, kind = each_kind.split("/")
        versions.setdefault((group, kind), set()).add(version)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for (group, kind), names in versions.items():
        plural = f"{kind.lower()}s"
        approval = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
        yield {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}", "annotations": approval},
            "spec": {
                "group": group,
                "scope": "Cluster" if kind in cluster_wide else "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [
                    {"name": name, "served": True, "storage": name == min(names), "schema": schema}
                    for name in sorted(names)
                ],
            },
        }
