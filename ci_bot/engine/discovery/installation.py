"""Finds a cluster's Flux among what the cluster applies."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at
from ci_bot.engine.discovery.cluster import chart_values, instance_spec
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux import installers
from ci_bot.flux.helm.release import BadValues, merge, read_values
from ci_bot.flux.installation import CONTROLLERS, KUSTOMIZE, Installation
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.sources import source_named

_COMPONENTS_FILE = "gotk-components.yaml"
_MUTATING_CHART = "kustomize-mutating-webhook"
_OWN_CRD = ObjectId(*CRD, "", f"kustomizations.{KUSTOMIZATION[0]}")


def installation_of(index: ObjectIndex, root_instance: Json | None) -> Installation:
    """`root_instance` is the spec of the FluxInstance that makes the root, if one does."""
    if root_instance is not None:
        # The chart's values can be split between a file and the HelmRelease.
        for release in _mentioning(index, HELM_RELEASE[1], "flux-instance"):
            if list_at(release.data, "spec", "valuesFrom") and not release.sends_to:
                root_instance = merge(root_instance, map_at(_values(index, release), "instance"))
        found = installers.of_instance(root_instance, index.cluster.own_source.id.namespace)
    else:
        found = next(filter(None, _shown(index)), Installation())
    snapshot = index.cluster.snapshot
    if (
        snapshot
        and not found.is_certain
        and (live := installers.of_deployments(snapshot.controllers))
    ):
        # What git says of the flags stands, since the change may be editing them.
        only_version = replace(found, shown_minor=live.shown_minor)
        found = only_version if found.controllers else replace(live, is_whole=True)
        found = replace(found, from_snapshot=True)
    return found.configured(index.cluster.settings)


def mutator_of(index: ObjectIndex) -> Manifest | None:
    """A webhook for Kustomizations, or the release of the chart that is commonly used for one."""
    for each in _mentioning(index, "MutatingWebhookConfiguration", KUSTOMIZATION[0]):
        rules = (rule for hook in list_at(each.data, "webhooks") for rule in list_at(hook, "rules"))
        if any(KUSTOMIZATION[0] in list_at(rule, "apiGroups") for rule in rules):
            return each
    releases = _mentioning(index, HELM_RELEASE[1], _MUTATING_CHART)
    return next((each for each in releases if _MUTATING_CHART in each.document.text), None)


def _shown(index: ObjectIndex) -> Iterator[Installation | None]:
    """The surest first."""
    for each in _mentioning(index, "FluxInstance", "distribution"):
        yield installers.of_instance(instance_spec(each.data), each.id.namespace)
    for each in _mentioning(index, "Deployment", KUSTOMIZE):
        if each.id.name == KUSTOMIZE:
            yield _of_deployments(index, each)
    for each in _mentioning(index, "OCIRepository", installers.ARTIFACT):
        if text_at(each.data, "spec", "url").endswith(f"/{installers.ARTIFACT}"):
            users = (k for k in index.kustomizations.values() if k.source == each.id)
            yield from (
                installers.of_artifact(each.data, k.data) for k in users if not k.destination
            )
    # The chart's bare name is also in the URL of a schema that many files have in a comment.
    starts = ("chart: ", 'chart: "', "chart: '", "charts/")
    for word in (*(start + installers.CHART for start in starts), "flux-instance"):
        releases = _mentioning(index, HELM_RELEASE[1], word)
        yield from (_of_chart(index, each) for each in releases if not each.sends_to)
    for owner in index.kustomizations.values():
        if not owner.destination and (plan := index.prepared(owner).plan):
            yield from (installers.of_remote_base(each.written) for each in plan.reads.remote)
    tree, root = index.cluster.own_tree, index.cluster.root
    beside = posixpath.dirname(root.declared_at.file) if root.declared_at else root.path
    for folder in (beside, posixpath.join(root.path, "flux-system")):
        if (path := posixpath.join(folder, _COMPONENTS_FILE)) in tree.files:
            yield installers.of_unlisted(path, tree.read(path))


def _mentioning(index: ObjectIndex, kind: str, word: str) -> Iterator[Manifest]:
    for each in index.candidates(kind):
        plan = index.prepared(each).plan
        if plan and not each.destination and plan.mentions(kind, word):
            yield from (m for m in index.render(each).manifests.values() if m.id.kind == kind)


def _of_deployments(index: ObjectIndex, own: Manifest) -> Installation | None:
    holders = index.candidates("Deployment")
    plans = ((each, index.prepared(each).plan) for each in holders if not each.destination)
    # Shards and further controllers may have a Kustomization of their own.
    likely = [
        k for k, plan in plans if plan and plan.mentions("Deployment", "watch-all-namespaces")
    ]
    deployments = index.applied_of_kind("apps", "Deployment", within=[own.owner, *likely])
    found = installers.of_deployments(
        each.data
        for each in deployments
        if each.id.namespace == own.id.namespace and each.id.name.startswith(CONTROLLERS)
    )
    # Without the CRDs, this is only an excerpt of what runs.
    return found and replace(found, is_whole=_OWN_CRD in index.render(own.owner).manifests)


def _of_chart(index: ObjectIndex, release: Manifest) -> Installation | None:
    chart = map_at(release.data, "spec", "chart", "spec")
    name, version = text_at(chart, "chart"), text_at(chart, "version") or "*"
    if reference := map_at(release.data, "spec", "chartRef"):
        source = index.applied(source_named(release.id, reference))
        spec = map_at(source.data, "spec") if source else {}
        name = posixpath.basename(text_at(spec, "url"))
        version = text_at(spec, "ref", "semver") or text_at(spec, "ref", "tag")
    if name == "flux-instance" and (spec := map_at(_values(index, release), "instance")):
        return installers.of_instance(spec, release.id.namespace)
    if name == installers.CHART:
        return installers.of_chart(_values(index, release), version)
    return None


def _values(index: ObjectIndex, release: Manifest) -> Json:
    values: Json = {}
    for entry in list_at(release.data, "spec", "valuesFrom"):
        holder = index.applied(
            release.id.beside("", text_at(entry, "kind"), text_at(entry, "name"))
        )
        if holder and holder.id.kind == "ConfigMap":
            text = text_at(holder.data, "data", text_at(entry, "valuesKey") or "values.yaml")
            with suppress(BadValues):  # the release's own check reports it
                values = merge(values, read_values(text))
    return merge(values, chart_values(release.data))
