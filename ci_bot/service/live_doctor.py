"""Checks the account of each live dry run, with a dry run."""

from collections.abc import Iterator

from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.config.service import LiveCluster
from ci_bot.flux.installation import KUSTOMIZE
from ci_bot.forges.audit import Diagnosis
from ci_bot.kube.dry_runs import DRY_RUN_ONLY, POLICY_PROBE, DryRun, Outcome
from ci_bot.kube.live.connection import Connection, Unreachable
from ci_bot.kube.live.dry_run import dry_run

_PROBE = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": POLICY_PROBE, "namespace": "default"},
}
_INSTALL = "Apply deploy/clusters/live.yaml, and use its account (docs/live.md)."


def live_clusters(settings: list[LiveCluster]) -> Iterator[Diagnosis]:
    for each in settings:
        yield _examined(f"cluster {each.cluster} of {each.repository}", each.access)


def _examined(subject: str, access: Kubeconfig) -> Diagnosis:
    """A real write would be the proof, so the policy also refuses one name, to show itself."""
    try:
        with Connection(access) as connection:
            reply = dry_run(connection, DryRun(_PROBE, KUSTOMIZE))
    except Unreachable as failure:
        return Diagnosis(
            "problem", subject, f"It {failure}.", f"Check {access.file} and the network."
        )
    if any(DRY_RUN_ONLY in each.detail and POLICY_PROBE in each.detail for each in reply.causes):
        return Diagnosis("ok", subject, "It takes dry runs, and its policy refuses real writes.")
    if reply.outcome is Outcome.NOT_ASKED:
        ill = "The account lacks the verbs `create` and `patch`, which a dry run needs."
    elif reply.outcome is Outcome.ACCEPTED:
        ill = f"The account could really write: the policy {DRY_RUN_ONLY} does not hold it."
    else:
        ill = (
            f"It {reply.why or 'refuses a ConfigMap for another reason'}, so the policy is untried."
        )
        return Diagnosis("warning", subject, ill, _INSTALL)
    return Diagnosis("problem", subject, ill, _INSTALL)
