"""Runs Flux's controllers, and knows when they have nothing more to do."""

import json
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.core.tools.programs import FLUX
from conformance import node
from conformance.installation import APPLIER, HELM, SOURCE, WATCHER, Installation, documents
from conformance.kubernetes import Kubernetes, Mirror, RigError, object_id

REQUESTED = "reconcile.fluxcd.io/requestedAt"
_SOURCES = {
    "GitRepository": "apis/source.toolkit.fluxcd.io/v1/gitrepositories",
    "OCIRepository": "apis/source.toolkit.fluxcd.io/v1/ocirepositories",
    "HelmRepository": "apis/source.toolkit.fluxcd.io/v1/helmrepositories",
}
_CONSUMERS = {
    "HelmChart": "apis/source.toolkit.fluxcd.io/v1/helmcharts",
    "ArtifactGenerator": "apis/source.extensions.fluxcd.io/v1beta1/artifactgenerators",
    "Kustomization": "apis/kustomize.toolkit.fluxcd.io/v1/kustomizations",
    "HelmRelease": "apis/helm.toolkit.fluxcd.io/v2/helmreleases",
}
_RECONCILED = _SOURCES | _CONSUMERS
_OTHERS = {"Namespace": "api/v1/namespaces", "Event": "api/v1/events"}

_FLAGS = "--metrics-addr=0 --health-addr=0 --concurrent=64 --log-level=error"
_STORAGE_PORTS = {SOURCE: 9090, WATCHER: 9091}
# A health check looks every five seconds, and a Namespace is emptied after five.
_IDLE_SECONDS = 7
# The API server reads its admission policies once a second.
_POLICY_SECONDS = 2
_TICK = 0.2
# Two owners of one object never stop changing it.
_ROUNDS = 5
# A dependency can be Ready and still not do, as for a `readyExpr`.
_NUDGES = 4
_LONGEST_WAIT = 900
# Writing one of these, short of deleting it, changes nothing for what has been applied.
_SELF_CONTAINED = re.compile(
    r"[A-Z]|/registry/(deployments|statefulsets|cronjobs|jobs|services|ingress|networkpolicies"
    r"|horizontalpodautoscalers|poddisruptionbudgets|persistentvolumeclaims)/"
)
_COMES_AND_GOES = re.compile(
    r"/registry/(pods|replicasets|controllerrevisions|ipaddresses)/|.*/sh\.helm\.release\."
)
_BEFORE_A_BUILD = (
    *("DependencyNotReady", "ArtifactFailed", "AccessDenied"),
    *("InvalidCELExpression", "FeatureGateDisabled"),
)

_FURNITURE = """
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: rig
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: example.com/rig
allowVolumeExpansion: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rig}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: kustomize-controller, namespace: flux-system}
  - {kind: ServiceAccount, name: helm-controller, namespace: flux-system}
"""


class Flux:
    """`programs` holds the controllers, and their CRDs in crds/."""

    def __init__(self, kubernetes: Kubernetes, programs: Path) -> None:
        self.kubernetes, self._programs = kubernetes, programs
        self._running: Installation = {}
        # What waits in vain, with the status in which it does.
        self._stuck: dict[str, str] = {}
        crds = self._crds()
        self._watcher_crd = crds.pop("artifactgenerators.source.extensions.fluxcd.io")
        kubernetes.make_namespace("flux-system")
        kubernetes.apply(*crds.values(), *(each for _, each in documents({".yaml": _FURNITURE})))
        for _ in kubernetes.patiently("the controller manager"):
            account = kubernetes.call(
                "GET", "api/v1/namespaces/flux-system/serviceaccounts/default"
            )
            role = kubernetes.call("GET", "apis/rbac.authorization.k8s.io/v1/clusterroles/admin")
            if account.status == 200 and len(role.json().get("rules") or []) > 25:
                break
        kubernetes.remember_as_empty()
        self._mirror = Mirror(kubernetes, _RECONCILED | _OTHERS | node.WATCHED)
        self._node = node.Node(kubernetes, self._mirror)

    def _crds(self) -> dict[str, Json]:
        """Those of the controllers that do not run come from the flux command."""
        others = "notification-controller,image-reflector-controller,image-automation-controller"
        command = [str(FLUX.path()), "install", "--export", f"--components={others}"]
        texts = {"exported.yaml": subprocess.check_output(command, text=True)}
        texts |= {file.name: file.read_text() for file in (self._programs / "crds").iterdir()}
        crds = [each for _, each in documents(texts) if each["kind"] == "CustomResourceDefinition"]
        for crd in crds:
            crd["metadata"]["labels"] = {"rig": "true"}
        return {crd["metadata"]["name"]: crd for crd in crds}

    def reset(self) -> None:
        self.install({})
        self._stuck.clear()
        self.kubernetes.empty()
        for _ in self.kubernetes.patiently("the watches to catch up"):
            if not self._mirror.all(*_RECONCILED, "Deployment", "StatefulSet"):
                break
        for name in _STORAGE_PORTS:
            shutil.rmtree(self.kubernetes.folder / name, ignore_errors=True)

    def install(self, wanted: Installation) -> bool:
        """Whether any controller was started or stopped."""
        before, self._running = self._running, wanted
        if WATCHER in wanted and WATCHER not in before:
            self.kubernetes.apply(self._watcher_crd)
            for _ in self.kubernetes.patiently("source-watcher's CRD"):
                if self.kubernetes.call("GET", _CONSUMERS["ArtifactGenerator"]).status == 200:
                    break
        for name in before | wanted:
            if before.get(name) != wanted.get(name):
                self._restart(name)
        return before != wanted

    def _restart(self, name: str) -> None:
        self.kubernetes.stop(name)
        if name not in self._running:
            return
        flags = [*_FLAGS.split(), *self._running[name]]
        if name == APPLIER:
            # In place of the timeout, for which a trial cannot wait.
            flags.append("--feature-gates=CancelHealthCheckOnNewRevision=true")
        if port := _STORAGE_PORTS.get(name):
            (storage := self.kubernetes.folder / name).mkdir(exist_ok=True)
            flags += [f"--storage-path={storage}", f"--storage-addr=127.0.0.1:{port}"]
            flags += [f"--storage-adv-addr=127.0.0.1:{port}"]
        self.kubernetes.run(self._programs / name, flags)

    def settle(self, part_of: Callable[[str], str] = lambda _: "") -> dict[str, str]:
        """Has Flux fetch, and lets intervals pass until one changes nothing. Gives what fails.

        `part_of` divides names into parts that cannot affect each other, and so rest separately.
        """
        before = self._progress()
        releases = [name for name in self._stuck if name.startswith("HelmRelease/")]
        self._ask_again(_SOURCES, self._reconciled())
        self._wait()
        # They would see the new commit only after their timeout.
        if any(name in self._stuck for name in releases):
            self._restart(HELM)
            self._stuck = {k: v for k, v in self._stuck.items() if k not in releases}
            self._wait()
        for number in range(_ROUNDS):
            now = self._progress()
            changed = {name for name, _ in before ^ now}
            if number and not changed:
                break
            if any("admissionpolic" in name for name in changed):
                self._rest(_POLICY_SECONDS)
            self._ask_again(_CONSUMERS, self._affected(changed, dict(now).keys(), part_of))
            self._wait()
            before = now
        return self._failures()

    def _affected(
        self, changed: set[str], left: Collection[str], part_of: Callable[[str], str]
    ) -> set[str]:
        """What might fare otherwise at its next interval. Outside any part, that is everything."""
        felt = {name for name in changed if name not in left or not _SELF_CONTAINED.match(name)}
        shaken = {"", *(part_of(name) for name in felt if not _COMES_AND_GOES.match(name))}
        stirred = set(map(part_of, changed))
        return {
            name
            for name, each in self._reconciled().items()
            if part_of(name) in shaken or (part_of(name) in stirred and not _is_ready(each))
        }

    def _rest(self, seconds: float) -> None:
        while seconds > 0:
            time.sleep(_TICK)
            seconds -= _TICK * self.kubernetes.is_idle()

    def _progress(self) -> set[tuple[str, object]]:
        noise = re.compile(r"/registry/(events|\w+\.(toolkit|extensions)\.fluxcd\.io)/")
        written = self.kubernetes.revisions().items()
        states = {
            (name, (each["metadata"]["generation"], _ready(each).get("reason")))
            for name, each in self._mirror.all(*_RECONCILED).items()
        }
        return {*states, *(each for each in written if not noise.match(each[0]))}

    def _ask_again(self, kinds: Collection[str], due: Collection[str]) -> None:
        token, asked = str(time.time_ns()), {}
        for name, each in self._reconciled().items():
            if each["kind"] in kinds and name in due and name not in self._stuck:
                prefix, _, plural = _RECONCILED[each["kind"]].rpartition("/")
                about = each["metadata"]
                path = f"{prefix}/namespaces/{about['namespace']}/{plural}/{about['name']}"
                patch = {"metadata": {"annotations": {REQUESTED: token}}}
                if (answer := self.kubernetes.call("PATCH", path, patch)).status == 200:
                    asked[name] = version_of(answer.json())
        for _ in self.kubernetes.patiently("the watches to catch up"):
            now = self._mirror.all(*kinds)
            if all(version_of(now[name]) >= asked[name] for name in asked if name in now):
                return

    def _wait(self) -> None:
        seen: dict[str, str] = {}
        nudges: Counter[str] = Counter()
        idle, deadline = 0.0, time.monotonic() + _LONGEST_WAIT
        while True:
            self._node.play()
            # They would look again by themselves, but only after half a minute.
            if due := {name for name in self._may_go_on() if nudges[name] < _NUDGES}:
                nudges.update(due)
                self._ask_again(_CONSUMERS, due)
            busy = self._busy()
            is_at_rest = all(self._stuck.get(name) == status for name, status in busy.items())
            if is_at_rest and all(nudges[name] >= _NUDGES for name in self._may_go_on()):
                self._stuck = busy
                return
            if busy != seen:
                idle, seen = 0, busy
            elif self.kubernetes.is_idle():
                idle += _TICK
            if idle > _IDLE_SECONDS:
                self._stuck = busy
                return
            if time.monotonic() > deadline:
                raise RigError(f"Flux does not come to rest: {', '.join(busy)}")
            time.sleep(_TICK)

    def _reconciled(self) -> dict[str, Json]:
        return {
            name: each
            for name, each in self._mirror.all(*_RECONCILED).items()
            if not map_at(each, "spec").get("suspend") and text_at(each, "spec", "type") != "oci"
        }

    def _busy(self) -> dict[str, str]:
        """What is still under way, with how far it has come."""
        busy = {}
        for name, each in self._reconciled().items():
            if self._is_under_way(each):
                conditions = list_at(each, "status", "conditions")
                said = [scrubbed(condition["message"]) for condition in conditions]
                inputs = [each["metadata"]["generation"], self._revision_for(each)]
                busy[name] = json.dumps([said, inputs])
        for name, each in self._mirror.all("Deployment", "StatefulSet").items():
            if not node.is_rolled_out(each):
                counts = {key: n for key, n in each["status"].items() if isinstance(n, int)}
                busy[name] = json.dumps([each["metadata"]["generation"], counts])
        for name, each in self._mirror.all("Namespace").items():
            if each["status"]["phase"] == "Terminating":
                busy[name] = json.dumps(each["status"])
        return busy

    def _is_under_way(self, each: Json) -> bool:
        about, status, ready = each["metadata"], map_at(each, "status"), _ready(each)
        if "deletionTimestamp" in about or ready.get("status", "Unknown") == "Unknown":
            return True
        if _requested(each) not in ("", status.get("lastHandledReconcileAt")):
            return True
        if ready["status"] == "True":
            return ready.get("observedGeneration") != about["generation"] or self._lags(each)
        return ready["reason"] == "HealthCheckCanceled" or self._lags(each)

    def _lags(self, each: Json) -> bool:
        """It has built, and its source has a revision that it has yet to see."""
        tried = text_at(each, "status", "lastAttemptedRevision")
        is_held_up = _ready(each).get("reason") in _BEFORE_A_BUILD
        return not is_held_up and self._revision_for(each) not in ("", tried)

    def _revision_for(self, each: Json) -> str:
        if each["kind"] != "Kustomization":
            return ""
        source = self._referred(each, map_at(each, "spec", "sourceRef"))
        return text_at(source, "status", "artifact", "revision")

    def _may_go_on(self) -> Iterator[str]:
        """What has found a dependency not ready, which now is."""
        for name, each in self._reconciled().items():
            if _ready(each).get("reason") == "DependencyNotReady" and not self._is_under_way(each):
                needed = [self._referred(each, one) for one in list_at(each, "spec", "dependsOn")]
                if all(_is_ready(one) and not self._is_under_way(one) for one in needed):
                    yield name

    def _referred(self, each: Json, reference: Json) -> Json:
        namespace = reference.get("namespace") or each["metadata"]["namespace"]
        kind = text_at(reference, "kind") or each["kind"]
        return self._mirror.get(kind, namespace, text_at(reference, "name")) or {}

    def _failures(self) -> dict[str, str]:
        failing = {name: f"waits in vain: {self._obstacle(name)}" for name in self._stuck}
        for name, each in self._reconciled().items():
            if _ready(each).get("status") == "False":
                failing[name] = _ready(each)["message"]
        for name, process in self.kubernetes.processes.items():
            if process.poll() is not None:
                if name not in self._running:
                    raise RigError(f"{name} ended: {self.kubernetes.last_words(name)}")
                failing[f"Deployment/flux-system/{name}"] = self.kubernetes.last_words(name)
        return {name: scrubbed(message) for name, message in sorted(failing.items())}

    def _obstacle(self, name: str) -> str:
        kind, _, place = name.partition("/")
        if kind not in node.WATCHED:
            each = self._mirror.all(*_RECONCILED).get(name)
            messages = [condition["message"] for condition in list_at(each, "status", "conditions")]
            return str(messages[0]) if messages else "nothing acts on it"
        for pod_name, pod in self._mirror.all("Pod").items():
            if pod_name.startswith(f"Pod/{place}-") and (lack := self._node.lacks(pod)):
                return f"its pod lacks {lack}"
        for event in reversed(self.events()):
            subject = event["involvedObject"]
            is_its = f"{subject.get('namespace')}/{subject['name']}-".startswith(f"{place}-")
            if is_its and event["reason"] == "FailedCreate":
                return re.sub(r'pods "[^"]*"', "a pod", event["message"])
        return "it is not rolled out"

    def events(self) -> list[Json]:
        """Oldest first."""
        events = self._mirror.all("Event").values()
        return sorted(events, key=version_of)

    def warnings(self, since: int) -> dict[str, tuple[str, bool]]:
        """Each Flux object's last warning after `since`, and whether a success followed it."""
        found = {}
        for event in self.events():
            subject = event["involvedObject"]
            if subject["kind"] in _RECONCILED and version_of(event) > since:
                name = object_id({"kind": subject["kind"], "metadata": subject})
                if event["type"] == "Warning":
                    # A HelmRelease can be Ready at its old revision after an upgrade that failed.
                    lasts = event["reason"] in ("InstallFailed", "UpgradeFailed")
                    found[name] = (scrubbed(event["message"]), not lasts)
                elif name in found and event["reason"] in ("InstallSucceeded", "UpgradeSucceeded"):
                    found[name] = (found[name][0], True)
        return found


def _ready(each: Json) -> Json:
    conditions = list_at(each, "status", "conditions")
    return next((condition for condition in conditions if condition["type"] == "Ready"), {})


def _is_ready(each: Json) -> bool:
    return _ready(each).get("status") == "True"


def version_of(each: Json) -> int:
    return int(each["metadata"]["resourceVersion"])


def _requested(each: Json) -> str:
    return text_at(each, "metadata", "annotations", REQUESTED)


_VOLATILE = re.compile(
    r"(?<=after )[\d.]+[mµn]?s\b|/(?:tmp|dev/shm)/\S*?-\d{5,}|"
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{12,}\b|\d{4}-\d\d-\d\dT[\d:.]+Z"
    r"|(?<=udp 127\.0\.0\.1:)\d+"
)


def scrubbed(message: str) -> str:
    """Short, and the same in every run."""
    text = " ".join(_VOLATILE.sub("…", message.partition("Last Helm logs")[0]).split())
    return text if len(text) <= 320 else f"{text[:200]} … {text[-115:]}"
