"""A Namespace or CRD is deleted from under objects that stay in git."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.checks.hindrances import hindered, hindrance_to
from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux.metadata import is_ignored
from ci_bot.helm.release import Identity, is_suspended
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.objects import CRD, NAMESPACE, value_at
from ci_bot.model.report import Action
from ci_bot.model.text import count
from ci_bot.render.index import Missing
from ci_bot.render.manifest import HELM_RELEASE, Manifest
from ci_bot.render.scope import is_namespaced
from ci_bot.render.view import ClusterView
from ci_bot.schemas.catalog import defined_kind
from ci_bot.trace.locate import locate

DELETED_WHILE_USED = Rule("deleted-while-used", Severity.ERROR)

# Kubernetes, or whatever installs Flux, keeps these.
_KEPT = ("default", "flux-system", "kube-node-lease", "kube-public", "kube-system")


def deleted_while_used(change: ClusterChange) -> Iterator[Finding]:
    removed = [e.manifest for e in change.with_action(Action.REMOVED)]
    removed = [each for each in removed if each.id.group_kind in (NAMESPACE, CRD)]
    # A chart that was not rendered may be the new home of any of them.
    if not removed or not all(each.after.ok for each in change.releases if each.after):
        return
    arrivals = {each.id for each in change.objects if each.after}
    for gone in (each for each in removed if each.id not in arrivals):
        is_namespace = gone.id.group_kind == NAMESPACE
        users = (_residents if is_namespace else _instances)(change.head, gone)
        if not (applied := _applied_beside(gone, users)):
            continue
        finding = _finding(gone, applied, "in it" if is_namespace else "of its kind")
        if _stays_away(change.head, gone):
            yield finding
        elif hindrance := hindrance_to(change.head, gone.id.kind, gone.id.name):
            message = (
                f"Deletes {named(gone)}, which is in use, and may or may not have another home."
            )
            yield hindered(replace(finding, message=message), hindrance)


def _residents(view: ClusterView, namespace: Manifest) -> list[Manifest]:
    name = namespace.id.name
    if name in _KEPT:
        return []
    around = list(view.around(name))
    releases = (each.data for each in around if each.id.group_kind == HELM_RELEASE)
    if any(
        value_at(each, "spec", "install", "createNamespace") and Identity.of(each).namespace == name
        for each in releases
    ):
        return []
    return [each for each in around if each.id.namespace == name and is_namespaced(each, view)]


def _instances(view: ClusterView, crd: Manifest) -> list[Manifest]:
    group, kind = defined_kind(crd.data)
    return [] if group.endswith(".toolkit.fluxcd.io") else view.of_kind(group, kind)


def _applied_beside(gone: Manifest, users: Iterable[Manifest]) -> list[Manifest]:
    return [
        each
        for each in users
        if each.owner.spec.get("kubeConfig") == gone.owner.spec.get("kubeConfig")
        and not is_suspended(each.owner.data)
        and not is_ignored(each.data)
    ]


def _stays_away(view: ClusterView, gone: Manifest) -> bool:
    is_crd = gone.id.group_kind == CRD
    found = view.crd(*defined_kind(gone.data)) if is_crd else view.find(gone.id)
    return found is Missing.ABSENT


def _finding(gone: Manifest, users: list[Manifest], relation: str) -> Finding:
    first, *others = users
    more = f" and {count(len(others), 'other object')}" if others else ""
    return DELETED_WHILE_USED.at(
        locate(gone),
        f"Deletes {named(gone)} and every object {relation}, but git still has "
        f"{named(first)}{more}. Flux then fails to apply {'them' if others else 'it'}.",
        f"Keep the {gone.id.kind}, or remove the objects {relation} too.",
        object=gone.label,
        related=tuple(locate(each) for each in users[:3]),
    ).about(gone.owner.label)
