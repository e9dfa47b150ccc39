"""Takes a snapshot: what a real cluster has, less what git shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.errors import CiBotError
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at
from ci_bot.engine.discovery.cluster import path_in_source
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.faults import first_transient
from ci_bot.flux import installers
from ci_bot.flux.artifact import clean
from ci_bot.flux.installation import CONTROLLERS
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.metadata import OWNER_NAME, OWNER_NAMESPACE
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.sources import source_named
from ci_bot.kube import snapshot
from ci_bot.kube.live.connection import Connection
from ci_bot.kube.live.facts import Facts, cut_down
from ci_bot.kube.schemas.catalog import defined_kind

_VERSION_LABEL = "app.kubernetes.io/version"
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")


class Taken(NamedTuple):
    # By their path in the snapshot's folder.
    files: dict[str, str]
    unread: dict[str, str]


def take(view: Inventory, connection: Connection) -> Taken:
    """`view` must not rest on an earlier snapshot, or two in a row could differ."""
    if outage := first_transient([f for each in view.render_all() for f in each.faults]):
        raise CiBotError(f"What git provides cannot be told just now. {outage.message}")
    facts = Facts(connection)
    facts.discover()
    kustomizations = facts.listed(*KUSTOMIZATION) or []
    root = _root(view, kustomizations)
    users = [*kustomizations, *(facts.listed(*HELM_RELEASE) or [])]
    files = {
        snapshot.objects_file(kind): each for kind, each in _objects(view, facts, users).items()
    }
    in_git = {each.id.name for each in view.applied_of_kind(*CRD) if not each.id.destination}
    for crd in facts.crds():
        group, kind = defined_kind(crd)
        # These become a path. Kubernetes allows no others.
        is_valid = _NAME.fullmatch(group) and _NAME.fullmatch(kind.lower())
        if is_valid and crd["metadata"]["name"] not in in_git:
            files[snapshot.crd_file(group, kind)] = crd
    files[snapshot.APIS_FILE] = facts.apis
    files[snapshot.CLUSTER_FILE] = {
        "version": snapshot.VERSION,
        "kubernetes": facts.kubernetes_version(),
        "flux": _flux(facts),
        "root": _with_its_source(facts, root) if root else {},
        "unread": facts.unread,
    }
    return Taken({path: snapshot.printed(data) for path, data in files.items()}, facts.unread)


def _objects(view: Inventory, facts: Facts, users: list[Json]) -> dict[str, Json]:
    """By kind. `users` are the cluster's Kustomizations and releases, some of which git hides."""
    found = {kind: each for kind in snapshot.KINDS if (each := facts.objects(kind)) is not None}
    users = [
        *users,
        *(each.data for each in view.kustomizations.values() if not each.id.destination),
    ]
    users += (each.data for each in view.applied_of_kind(*HELM_RELEASE) if not each.id.destination)
    for wanted in sorted({each for user in users for each in _named_by(user)}):
        is_valid = _NAME.fullmatch(wanted.name) and _NAME.fullmatch(wanted.namespace)
        is_outside_git = is_valid and not view.applied(wanted)
        if is_outside_git and (content := facts.config_map(wanted)):
            found.setdefault("ConfigMap", {})[wanted.qualified_name] = content
    # What git generates gets another name with each edit, which is no news of the cluster.
    for kind in found.keys() & {"ConfigMap", "Secret"}:
        generated = {
            _unhashed(each.id.qualified_name) for each in view.applied_of_kind("", kind)
        } - {""}
        found[kind] = {key: e for key, e in found[kind].items() if _unhashed(key) not in generated}
    return found


def _unhashed(name: str) -> str:
    """Empty if it has no hash."""
    return "" if without_hash(name) == name else without_hash(name)


def _named_by(user: Json) -> Iterator[ObjectId]:
    spec = map_at(user, "spec")
    for entry in (*list_at(spec, "postBuild", "substituteFrom"), *list_at(spec, "valuesFrom")):
        if text_at(entry, "kind") == "ConfigMap":
            yield ObjectId.of(user).beside("", "ConfigMap", text_at(entry, "name"))


def _root(view: Inventory, kustomizations: list[Json]) -> Json | None:
    """Also guards against the wrong kubeconfig, whose facts would mislead every review."""
    root, known = view.cluster.root, next(iter(view.kustomizations.values()))
    paths = {path_in_source(root.path, root.top), clean(text_at(known.spec, "path"))}
    tops = [each for each in kustomizations if _has_no_parent(each)]
    tops.sort(key=lambda each: (ObjectId.of(each) != known.id, ObjectId.of(each)))
    found = next((each for each in tops if clean(text_at(each, "spec", "path")) in paths), None)
    if not found and tops and ObjectId.of(tops[0]) == known.id and not any(map(is_unknown, paths)):
        raise CiBotError(
            f"This is not the cluster {view.name}: its Kustomization {known.label} builds "
            f"{text_at(tops[0], 'spec', 'path') or './'}, not ./{root.path}. "
            "Check --kubeconfig and --context."
        )
    return found


def _has_no_parent(kustomization: Json) -> bool:
    identity, labels = ObjectId.of(kustomization), map_at(kustomization, "metadata", "labels")
    owner = labels.get(OWNER_NAMESPACE), labels.get(OWNER_NAME)
    return owner in ((None, None), (identity.namespace, identity.name))


def _with_its_source(facts: Facts, root: Json) -> Json:
    wanted = source_named(ObjectId.of(root), map_at(root, "spec", "sourceRef"))
    sources = [
        each for each in facts.listed(*wanted.group_kind) or () if ObjectId.of(each) == wanted
    ]
    return {
        # `suspend` comes and goes with a person's hand.
        name: cut_down(each)
        | {"spec": facts.without_secrets({k: v for k, v in each["spec"].items() if k != "suspend"})}
        for name, each in zip(("kustomization", "source"), (root, *sources), strict=False)
    }


def _flux(facts: Facts) -> Json:
    deployments = facts.listed("apps", "Deployment") or []
    own = [each for each in deployments if ObjectId.of(each).name.startswith(CONTROLLERS)]
    homes = sorted({ObjectId.of(e).namespace for e in own if installers.of_deployments([e])})
    # Of several installations, none is surely the one that applies this repository.
    if len(homes) != 1:
        return {}
    own = sorted((e for e in own if ObjectId.of(e).namespace == homes[0]), key=ObjectId.of)
    controllers = [facts.without_secrets(_controller(each)) for each in own]
    found = installers.of_deployments(controllers)
    minor = found and found.shown_minor
    return {"version": f"2.{minor}" if minor else None, "controllers": controllers}


def _controller(deployment: Json) -> Json:
    manager = installers.manager_of(deployment)
    container = {key: manager[key] for key in ("name", "image", "args") if key in manager}
    pod = {"spec": {"containers": [container]}}
    return cut_down(deployment, labels=(_VERSION_LABEL,)) | {"spec": {"template": pod}}
