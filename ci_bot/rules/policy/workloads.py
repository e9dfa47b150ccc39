"""The pods that an object asks for, and whether Flux waits for them."""

from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at, value_at
from ci_bot.flux.helm.release import is_hook, is_suspended, is_switched_off
from ci_bot.rules.api import Draft
from ci_bot.rules.api.objects import Manifest

POD, JOB, CRON_JOB = ("", "Pod"), ("batch", "Job"), ("batch", "CronJob")
TEMPLATES: dict[tuple[str, str], FieldPath] = {
    POD: (),
    ("", "ReplicationController"): ("spec", "template"),
    ("apps", "Deployment"): ("spec", "template"),
    ("apps", "StatefulSet"): ("spec", "template"),
    ("apps", "DaemonSet"): ("spec", "template"),
    ("apps", "ReplicaSet"): ("spec", "template"),
    JOB: ("spec", "template"),
    CRON_JOB: ("spec", "jobTemplate", "spec", "template"),
}


def template_of(manifest: Manifest) -> Json:
    return map_at(manifest.data, *TEMPLATES.get(manifest.id.group_kind, ()))


def replicas(manifest: Manifest) -> int:
    """The fewest pods that it runs."""
    written = value_at(manifest.data, "spec", "replicas")
    return written if isinstance(written, int) else 1


def makes_pods(manifest: Manifest) -> bool:
    is_paused = value_at(manifest.data, "spec", "suspend") is True
    is_workload = manifest.id.group_kind in TEMPLATES
    return is_workload and replicas(manifest) > 0 and not is_paused and is_applied(manifest)


def is_applied(manifest: Manifest) -> bool:
    """Not a hook for a test, a rollback or an uninstall."""
    events = text_at(manifest.data, "metadata", "annotations", "helm.sh/hook")
    return not (manifest.release and events) or "install" in events or "upgrade" in events


def makes_new_pods(manifest: Manifest, before: Manifest | None) -> bool:
    return (
        before is None
        or template_of(before) != template_of(manifest)
        or replicas(before) < replicas(manifest)
    )


def is_always_ready(manifest: Manifest) -> bool:
    """Flux and Helm leave a StatefulSet that is updated `OnDelete` to its owner."""
    spec = map_at(manifest.data, "spec")
    is_manual = text_at(spec, "updateStrategy", "type") == "OnDelete"
    return spec.get("replicas") == 0 or (is_manual and manifest.id.kind == "StatefulSet")


def is_waited_for(manifest: Manifest) -> bool:
    """Whether Flux fails if its pods never run."""
    kind = manifest.id.group_kind
    if kind == CRON_JOB or is_always_ready(manifest):
        return False
    if manifest.release:
        release = manifest.release.data
        if is_hook(manifest.data):
            return kind in (JOB, POD) and not is_suspended(release)
        skips_jobs = kind == JOB and is_switched_off(release, "disableWaitForJobs")
        return not (skips_jobs or is_switched_off(release, "disableWait") or is_suspended(release))
    spec = (
        map_at(manifest.resource_set.data, "spec") if manifest.resource_set else manifest.owner.spec
    )
    own = manifest.id.kind, manifest.id.namespace, manifest.id.name
    return spec.get("wait") is True or any(
        tuple(text_at(each, key) for key in ("kind", "namespace", "name")) == own
        for each in list_at(spec, "healthChecks")
    )


def consequence(manifest: Manifest) -> str:
    """A sentence, for a workload whose pods never run."""
    if not is_waited_for(manifest):
        return "Flux does not wait for it, and will not notice."
    return f"The {'release' if manifest.release else 'Kustomization'} waits for it, and fails."


def if_awaited(error: Draft, is_awaited: bool, *, is_sure: bool = True) -> Draft:
    """Pods that never run fail Flux only if it waits for them."""
    if not is_awaited:
        return error.as_warning()
    return error if is_sure else error.as_hold()
