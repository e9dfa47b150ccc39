"""The pods that an object asks for, and whether Flux waits for them."""

from typing import NamedTuple

from ci_bot.core.objects import PODS, FieldPath, Json, ObjectId, map_at, text_at, value_at
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.helm.release import is_hook, is_suspended, is_switched_off
from ci_bot.flux.metadata import health_checks


class Workload(NamedTuple):
    """Any object can be asked. One of another kind makes no pods."""

    manifest: Manifest

    @property
    def path(self) -> FieldPath:
        return PODS.get(self.manifest.id.group_kind, ())

    @property
    def template(self) -> Json:
        return map_at(self.manifest.data, *self.path)

    @property
    def replicas(self) -> int:
        """The fewest pods that it runs."""
        written = value_at(self.manifest.data, "spec", "replicas")
        return written if isinstance(written, int) else 1

    @property
    def makes_pods(self) -> bool:
        own = self.manifest
        is_paused = value_at(own.data, "spec", "suspend") is True
        return own.id.group_kind in PODS and self.replicas > 0 and not is_paused and own.is_applied

    def makes_new_pods(self, before: Manifest | None) -> bool:
        old = before and Workload(before)
        return not old or old.template != self.template or old.replicas < self.replicas

    @property
    def needs_its_pods(self) -> bool:
        """To be ready. Neither Flux nor Helm waits for a StatefulSet updated `OnDelete`."""
        kind, strategy = self.manifest.id.kind, ("spec", "updateStrategy", "type")
        is_manual = kind == "StatefulSet" and text_at(self.manifest.data, *strategy) == "OnDelete"
        return self.makes_pods and not is_manual and kind not in ("CronJob", "Rollout")

    @property
    def is_waited_for(self) -> bool:
        """Whether Flux fails if its pods never run."""
        return self.needs_its_pods and self.is_watched

    @property
    def consequence(self) -> str:
        """A sentence, for pods that never run."""
        if not self.is_waited_for:
            return "Flux does not wait for it, and will not notice."
        applier = "release" if self.manifest.release else "Kustomization"
        return f"The {applier} waits for it, and fails."

    @property
    def is_watched(self) -> bool:
        """Whether whatever applies an object waits until it is ready."""
        manifest, own = self.manifest, self.manifest.id
        if manifest.release:
            release = manifest.release.data
            if is_hook(manifest.data):
                return own.kind in ("Job", "Pod") and not is_suspended(release)
            skips_jobs = own.kind == "Job" and is_switched_off(release, "disableWaitForJobs")
            return not (
                skips_jobs or is_switched_off(release, "disableWait") or is_suspended(release)
            )
        maker = manifest.resource_set
        spec = map_at(maker.data, "spec") if maker else manifest.owner.spec
        checked: list[ObjectId] = [each for _, each in health_checks(spec, own.destination)]
        return spec.get("wait") is True or own in checked
