"""Containers that the API server accepts, and that no kubelet starts."""

from collections.abc import Iterator

from ci_bot.core.objects import PODS, FieldPath, containers_in, map_at, text_at
from ci_bot.core.text import code
from ci_bot.rules.api import Draft, Inventory, Manifest, Workload, check, error, named
from ci_bot.rules.policy.gates import may_be_mutated

CONTAINER_CANNOT_START = error(
    "container-cannot-start",
    summary="The kubelet refuses a container; a warning if Flux does not wait for it",
    example="`runAsUser: 0` in a pod with `runAsNonRoot: true`",
    remedy="run it as another user",
)


@check.each(*{kind for _, kind in PODS})
def refused_containers(manifest: Manifest, cluster: Inventory) -> Iterator[Draft]:
    workload = Workload(manifest)
    for key, path, reason, hint in _refusals(manifest) if workload.makes_pods else ():
        draft = CONTAINER_CANNOT_START.at(
            manifest.at(*workload.path, *path),
            f"The kubelet will not start the container {code(key[0])} of {named(manifest)}: "
            f"{reason}. {workload.consequence}",
            hint,
            key=f"{manifest.label} {' '.join(key)}",
        )
        is_sure = not manifest.is_in_doubt and not may_be_mutated(cluster, manifest)
        yield draft.if_awaited(workload.is_waited_for, is_sure=is_sure)


def _refusals(manifest: Manifest) -> Iterator[tuple[tuple[str, str], FieldPath, str, str]]:
    template = Workload(manifest).template
    shared = map_at(template, "spec", "securityContext")
    for path, container in containers_in(template):
        name, own = text_at(container, "name"), map_at(container, "securityContext")
        context = shared | {key: value for key, value in own.items() if value is not None}
        if context.get("runAsNonRoot") is True and context.get("runAsUser") == 0:
            holder = path if own.get("runAsUser") == 0 else ("spec",)
            yield (
                (name, "root"),
                (*holder, "securityContext", "runAsUser"),
                "it runs as user 0 under `runAsNonRoot`",
                "Run it as another user, or set `runAsNonRoot: false` for this container.",
            )
