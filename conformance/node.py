"""Stands in for a node: a pod runs unless a Secret, ConfigMap, key or claim of its is missing."""

import re

from ci_bot.core.objects import Json, list_at, map_at
from conformance.kubernetes import Kubernetes, Mirror

WATCHED = {
    "Pod": "api/v1/pods?fieldSelector=status.phase=Pending",
    "PersistentVolumeClaim": "api/v1/persistentvolumeclaims",
    "ConfigMap": "api/v1/configmaps",
    "Secret": "api/v1/secrets?fieldSelector=type!=helm.sh/release.v1",
    "Deployment": "apis/apps/v1/deployments",
    "StatefulSet": "apis/apps/v1/statefulsets",
}
_KINDS = {
    "secret": "Secret",
    "configMap": "ConfigMap",
    "persistentVolumeClaim": "PersistentVolumeClaim",
}


class Node:
    def __init__(self, kubernetes: Kubernetes, mirror: Mirror) -> None:
        self._kubernetes, self._mirror = kubernetes, mirror
        self._answered: set[str] = set()

    def play(self) -> None:
        for claim in self._mirror.all("PersistentVolumeClaim").values():
            if claim["status"]["phase"] == "Pending":
                bound = {"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]}
                self._set_status("persistentvolumeclaims", claim, bound)
        for pod in self._mirror.all("Pod").values():
            if not self.lacks(pod):
                ends = pod["spec"]["restartPolicy"] != "Always"
                since = "2020-01-01T00:00:00Z"
                ready = {"type": "Ready", "status": str(not ends), "lastTransitionTime": since}
                phase = "Succeeded" if ends else "Running"
                self._set_status("pods", pod, {"phase": phase, "conditions": [ready]})

    def lacks(self, pod: Json) -> str:
        """The first thing that keeps a pod from starting."""
        spec = pod["spec"]
        holders = list(list_at(spec, "volumes"))
        for volume in list_at(spec, "volumes"):
            holders += list_at(volume, "projected", "sources")
        for container in [*spec["containers"], *list_at(spec, "initContainers")]:
            holders += list_at(container, "envFrom")
            holders += [map_at(each, "valueFrom") for each in list_at(container, "env")]
        for holder in holders:
            for field, reference in holder.items():
                kind = _KINDS.get(re.sub("(Key)?Ref$", "", field))
                if kind and (lack := self._missing(kind, pod["metadata"]["namespace"], reference)):
                    return lack
        return ""

    def _missing(self, kind: str, namespace: str, reference: Json) -> str:
        name = reference.get("name") or reference.get("secretName") or reference.get("claimName")
        if not name or reference.get("optional") or name == "kube-root-ca.crt":
            return ""
        found = self._mirror.get(kind, namespace, name)
        if not found:
            return f"{kind} {name}"
        keys = [each["key"] for each in [reference, *list_at(reference, "items")] if "key" in each]
        has = map_at(found, "data") | map_at(found, "binaryData")
        return next((f"the key {key} of {kind} {name}" for key in keys if key not in has), "")

    def _set_status(self, plural: str, each: Json, status: Json) -> None:
        about = each["metadata"]
        if about["uid"] not in self._answered:
            self._answered.add(about["uid"])
            path = f"api/v1/namespaces/{about['namespace']}/{plural}/{about['name']}/status"
            self._kubernetes.call("PATCH", path, {"status": status})


def is_rolled_out(workload: Json) -> bool:
    spec, status = workload["spec"], workload["status"]
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return False
    strategy = map_at(spec, "updateStrategy")
    by_hand = strategy.get("type") == "OnDelete" or map_at(strategy, "rollingUpdate").get(
        "partition"
    )
    if spec.get("paused") or by_hand:
        return True
    counts = ("replicas", "updatedReplicas", "readyReplicas")
    return all(status.get(each, 0) == spec["replicas"] for each in counts)
