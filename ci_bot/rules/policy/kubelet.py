"""Containers that the API server accepts, and that no kubelet starts."""

from collections.abc import Iterator

from ci_bot.core.objects import FieldPath, containers_in, map_at, text_at
from ci_bot.core.text import code
from ci_bot.rules.api import Change, Draft, check, error
from ci_bot.rules.api.objects import Manifest, named
from ci_bot.rules.policy.gates import has_unseen_values, judged, may_be_mutated
from ci_bot.rules.policy.workloads import (
    TEMPLATES,
    consequence,
    if_awaited,
    is_waited_for,
    makes_pods,
    template_of,
)

CONTAINER_CANNOT_START = error(
    "container-cannot-start",
    summary="The kubelet refuses a container; a warning if Flux does not wait for it",
    example="`runAsUser: 0` in a pod with `runAsNonRoot: true`",
    remedy="run it as another user",
)


@check.cluster
def refused_containers(change: Change) -> Iterator[Draft]:
    for manifest, before in judged(change):
        if not makes_pods(manifest):
            continue
        known = {key for key, *_ in _refusals(before)} if before and makes_pods(before) else set()
        for key, path, reason, hint in _refusals(manifest):
            draft = CONTAINER_CANNOT_START.at(
                manifest.at(*TEMPLATES[manifest.id.group_kind], *path),
                f"The kubelet will not start the container {code(key[0])} of {named(manifest)}: "
                f"{reason}. {consequence(manifest)}",
                hint,
                key=f"{manifest.label} {' '.join(key)}",
            ).new_if(key not in known)
            is_sure = not has_unseen_values(manifest) and not may_be_mutated(change, manifest)
            yield if_awaited(draft, draft.new and is_waited_for(manifest), is_sure=is_sure)


def _refusals(manifest: Manifest) -> Iterator[tuple[tuple[str, str], FieldPath, str, str]]:
    template = template_of(manifest)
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
