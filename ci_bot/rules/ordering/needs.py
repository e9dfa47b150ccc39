"""What must be in the cluster before an object can be applied or can run, and what brings it."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from ci_bot.core.objects import (
    CRD,
    NAMESPACE,
    FieldPath,
    Json,
    ObjectId,
    containers_in,
    list_at,
    text_at,
    value_at,
)
from ci_bot.flux.helm.release import hook_events
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.sources import GROUP as SOURCES
from ci_bot.flux.sources import source_named
from ci_bot.rules.api import RBAC, Inventory, Link, Manifest, Workload, defined_kind, is_built_in


class Why(Enum):
    # The order that the author wrote.
    DEPENDS_ON = auto()
    WAIT = auto()
    HEALTH_CHECK = auto()
    # Something has to exist.
    APPLIES_FIRST = auto()
    OWNER = auto()
    SPEC = auto()
    OWN_SPEC = auto()
    NAMESPACE = auto()
    CRD = auto()
    ADMISSION = auto()
    WEBHOOK = auto()
    POD = auto()
    READINESS = auto()
    HOOK = auto()
    CHECKED_OBJECT = auto()


class Need(NamedTuple):
    why: Why
    # For a CRD, the kind alone, without a name.
    target: ObjectId
    # The object and field that ask for it. None for a root that git does not define.
    holder: Manifest | None
    field: FieldPath


_COMPOSITE = ("apiextensions.crossplane.io", "CompositeResourceDefinition")
# Kinds whose controller makes a CRD of them, the field that names its kind, and its usual group.
_DEFINERS = (
    (
        ("templates.gatekeeper.sh", "ConstraintTemplate"),
        ("spec", "crd", "spec", "names", "kind"),
        "constraints.gatekeeper.sh",
    ),
    (_COMPOSITE, ("spec", "names", "kind"), ""),
    (_COMPOSITE, ("spec", "claimNames", "kind"), ""),
    (("kro.run", "ResourceGraphDefinition"), ("spec", "schema", "kind"), "kro.run"),
)
_ACCOUNT = ("spec", "serviceAccountName")
_ALWAYS_THERE = ("", "default", "kube-system", "kube-public", "kube-node-lease")
# These are not ready, and make nothing, without what they name.
_DEPENDANT_KINDS = ("PersistentVolumeClaim", "ExternalSecret", "Certificate")
# No object: it stands for whichever binding gives a service account its rights.
RIGHTS = (RBAC, "rights")


def kind_of(instance: ObjectId) -> ObjectId:
    return instance._replace(namespace="", name="")


def brings(view: Inventory, manifest: Manifest) -> Iterator[ObjectId]:
    """The object itself, and what a controller makes of it."""
    own, data = manifest.id, manifest.data
    yield own._replace(namespace="") if own.group_kind == NAMESPACE else own
    yield from (each.target for each in view.relations.products(manifest))
    if own.group_kind == CRD:
        yield ObjectId(*defined_kind(data), "", "", own.destination)
    for subject in list_at(data, "subjects") if own.group == RBAC else ():
        if text_at(subject, "kind") == "ServiceAccount":
            yield own.beside(*RIGHTS, text_at(subject, "name"), text_at(subject, "namespace"))
    for definer, field, usual_group in _DEFINERS:
        if own.group_kind == definer and (kind := text_at(data, *field)):
            group = text_at(data, "spec", "group") or text_at(data, "spec", "schema", "group")
            yield ObjectId(group or usual_group, kind, "", "", own.destination)


def to_be_applied(manifest: Manifest) -> Iterator[Need]:
    own = manifest.id
    if own.namespace not in _ALWAYS_THERE:
        yield Need(Why.NAMESPACE, own.home, manifest, ("metadata", "namespace"))
    if not is_built_in(*own.group_kind) and not own.group.endswith(".toolkit.fluxcd.io"):
        yield Need(Why.CRD, kind_of(own), manifest, ("kind",))
    # Admission looks it up even in a dry run. Helm has none, and creates the account first.
    account = text_at(manifest.data, *_ACCOUNT)
    if own.group_kind == ("", "Pod") and account not in ("", "default") and not manifest.release:
        yield Need(Why.ADMISSION, own.beside("", "ServiceAccount", account), manifest, _ACCOUNT)


def to_run(view: Inventory, manifest: Manifest) -> Iterator[Need]:
    if manifest.id.kind in _DEPENDANT_KINDS or manifest.id.group == SOURCES:
        yield from (
            Need(Why.READINESS, e.target, manifest, e.field) for e in view.relations.links(manifest)
        )
    elif Workload(manifest).needs_its_pods:
        used = (each for each in view.relations.links(manifest) if not _starts_without(each))
        yield from (Need(Why.POD, each.target, manifest, each.field) for each in used)


def _starts_without(link: Link) -> bool:
    """The kubelet pulls without a secret that is missing, and skips a volume that none mounts."""
    if "volumes" not in link.field or link.target.kind == "PersistentVolumeClaim":
        return "imagePullSecrets" in link.field
    data = link.manifest.data
    name = text_at(data, *link.field[: link.field.index("volumes") + 2], "name")
    mounts = (m for _, each in containers_in(data) for m in list_at(each, "volumeMounts"))
    return all(text_at(each, "name") != name for each in mounts)


def waits_for_job(workload: Manifest, job: Manifest) -> FieldPath:
    """The init container that names a Job in its command, as `kubectl wait` does."""
    name = re.compile(rf"(?<![\w-]){re.escape(job.id.name)}(?![\w-])")
    for path, container in containers_in(workload.data) if job.id.kind == "Job" else ():
        words = str([container.get("command"), container.get("args")])
        if "initContainers" in path and "job" in words.lower() and name.search(words):
            return path
    return ()


def runs_at(manifest: Manifest, event: str) -> bool:
    """Whether it is a Helm hook for an event, such as `pre-install`."""
    return manifest.release is not None and event in hook_events(manifest.data)


def of_spec(own: ObjectId, data: Json, holder: Manifest | None) -> Iterator[Need]:
    """What a Kustomization or a HelmRelease reads before it applies anything."""
    for path in (("sourceRef",), ("chartRef",), ("chart", "spec", "sourceRef")):
        if reference := value_at(data, "spec", *path):
            yield Need(Why.SPEC, source_named(own, reference), holder, ("spec", *path, "name"))
    for sources in (("postBuild", "substituteFrom"), ("valuesFrom",)):
        for index, entry in enumerate(list_at(data, "spec", *sources)):
            if value_at(entry, "optional") is not True:
                target = own.beside("", text_at(entry, "kind"), text_at(entry, "name"))
                yield Need(Why.SPEC, target, holder, ("spec", *sources, index, "name"))
    for section in ("decryption", "kubeConfig"):
        field = ("spec", section, "secretRef", "name")
        if name := text_at(data, *field):
            yield Need(Why.SPEC, own.beside("", "Secret", name), holder, field)
    if (name := text_at(data, *_ACCOUNT)) and not value_at(data, "spec", "kubeConfig"):
        yield Need(Why.SPEC, own.beside(*RIGHTS, name), holder, _ACCOUNT)


def is_applier(identity: ObjectId) -> bool:
    return identity.group_kind in (KUSTOMIZATION, HELM_RELEASE)
