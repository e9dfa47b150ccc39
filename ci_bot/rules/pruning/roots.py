"""A change that cuts a cluster off from git. No later commit can repair that."""

from collections.abc import Iterator

from ci_bot.core.objects import CRD, ObjectId, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.artifact import clean
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.installation import CONTROLLERS, KUSTOMIZE, SOURCE
from ci_bot.flux.metadata import deletes_its_objects
from ci_bot.flux.sources import repository_key, without_user
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    Inventory,
    Kustomization,
    Manifest,
    Place,
    check,
    error,
    hold,
    locate,
    named,
)

CUTS_OFF_CLUSTER = error(
    "cuts-off-cluster",
    summary="Flux will stop following git; held where that is not certain",
    example="the root's GitRepository, its Secret, or a controller of Flux is deleted",
    remedy="keep it; to hand it over, first merge `kustomize.toolkit.fluxcd.io/prune: disabled`",
)
PRUNES_ROOT = error(
    "prunes-root",
    summary="The root Kustomization deletes itself; held if something takes its place",
    example="a new `kustomization.yaml` in a cluster's folder leaves out `flux-system`",
    remedy="list `flux-system`",
)
CLUSTER_ABANDONED = hold(
    "cluster-abandoned",
    summary="A cluster loses the folder that its root builds",
    example="a cluster's folder is deleted or moved",
    remedy="if the cluster still runs, change its root's `path` first",
)
ROOT_OF_ANOTHER = hold(
    "root-of-another-cluster",
    summary="A new cluster's root has the path of another cluster",
    example="a cluster's folder is copied, and `gotk-sync.yaml` keeps its `path`",
    remedy="give it the path of its own folder",
)
ROOT_SOURCE_CHANGES = hold(
    "root-source-changes",
    summary="A cluster will take its files from elsewhere, or log in otherwise",
    example="the root's GitRepository gets another URL or `secretRef`",
    remedy="make sure that Flux can read what it will follow",
)
CLUSTER_LEAVES_BRANCH = hold(
    "cluster-leaves-branch",
    summary="A cluster will follow another ref; an error if there is no such branch",
    example="the root's source changes to another branch or a tag",
    remedy="check that ref separately",
)

_FOR_GOOD = "no later commit can repair it"
_LOGIN = (
    "secretRef",
    "certSecretRef",
    "proxySecretRef",
    "serviceAccountName",
    "provider",
    "verify",
)
_SYNCING_CRDS = ("kustomizations.kustomize.toolkit", "gitrepositories.source.toolkit")
_INSTALLERS = ("flux-operator", "flux-instance", "flux2", "flux2-sync")


@check.cluster
def deleted_foundations(change: Change) -> Iterator[Draft]:
    """One finding, for the surest of them."""
    base = change.base
    if base is None:
        return
    root = base.root
    removed = [e.manifest for e in change.with_action(Action.REMOVED) if not e.id.destination]
    found = [(gone, *part) for gone in removed if (part := _role(change, base, gone))]
    if not found:
        return
    gone, role, is_sure = min(found, key=lambda each: (not each[2], each[0].id != root.id))
    at = change.removal_of(gone)
    if gone.id == root.id:
        along = ", and with it all that it applies" if deletes_its_objects(root.spec) else ""
        draft = PRUNES_ROOT.at(
            gone.at(),
            f"The root Kustomization {code(root.label)} no longer renders itself, so Flux "
            f"deletes it{along}.",
            "List its folder, usually `flux-system`, in the cluster's `kustomization.yaml`. To "
            "hand it over to something else, first merge `prune: false` in its spec.",
            related={"what leaves it out": at},
        )
    else:
        outcome = "Flux then stops" if is_sure else "If Flux then stops"
        draft = CUTS_OFF_CLUSTER.at(
            at,
            f"Deletes {named(gone)}, {role}. {outcome} following git, "
            f"{'and ' if is_sure else ''}{_FOR_GOOD}.",
            "Keep it. To hand it over to something else, first merge the annotation "
            "`kustomize.toolkit.fluxcd.io/prune: disabled` on it.",
            object=gone,
            related={"its definition": gone.at()},
        )
    draft = draft.about(root).staking(each[0].label for each in found)
    yield draft if is_sure and not _has_a_successor(change, root) else draft.as_hold()


def _role(change: Change, base: Inventory, gone: Manifest) -> tuple[str, bool] | None:
    """What an object is to the root, and whether Flux surely stops without it."""
    root, identity, table = base.root, gone.id, base.relations
    source, now = base.cluster.own_source, change.head.cluster.own_source
    homes = {base.cluster.flux.namespace, root.id.namespace, source.id.namespace}
    logins = {e.target for e in table.links(now.manifest)} if now.manifest else set()
    logins.add(now.id.beside("", "Secret", text_at(now.spec, "secretRef", "name")))
    if identity == root.id:
        return "the root", True
    if identity == source.id:
        return "the source of the root", now.id == source.id
    if identity.kind == "Namespace" and identity.name in homes:
        return "Flux's own namespace", True
    if identity in logins or not logins.isdisjoint(e.target for e in table.products(gone)):
        return "by which Flux logs in to git", identity in logins
    if identity.group_kind == CRD and identity.name.startswith(_SYNCING_CRDS):
        return "which defines the root or its source", True
    if identity.namespace in homes and identity.name in CONTROLLERS:
        is_vital = identity.kind == "Deployment" and identity.name in (KUSTOMIZE, SOURCE)
        return ("one of Flux's controllers", is_vital) if _is_needed(change, identity) else None
    if identity.kind == "ClusterRoleBinding" and identity.name.startswith("cluster-reconciler"):
        return "which gives Flux its rights", False
    if identity.kind == "FluxInstance" or _installs_flux(gone):
        return "which installs Flux", False
    return None


def _is_needed(change: Change, part: ObjectId) -> bool:
    if part.kind not in ("Deployment", "ServiceAccount"):
        return False
    has_releases = part.name == "helm-controller" and change.head.candidates("HelmRelease")
    return part.name in (KUSTOMIZE, SOURCE) or bool(has_releases)


def _installs_flux(gone: Manifest) -> bool:
    spec = gone.data.get("spec")
    chart = text_at(spec, "chart", "spec", "chart") or text_at(spec, "chartRef", "name")
    return gone.id.kind == "HelmRelease" and chart in _INSTALLERS


def _has_a_successor(change: Change, root: Kustomization) -> bool:
    """Flux Operator takes Flux over, or a Kustomization of another name builds the same folder."""
    folder = clean(text_at(root.spec, "path"))
    others = (each for each in change.head.kustomizations.values() if each.key != root.key)
    return (
        any(clean(text_at(each.spec, "path")) == folder for each in others)
        or any(change.head.of_kind("fluxcd.controlplane.io", "FluxInstance"))
        or any(_installs_flux(each.manifest) for each in change.with_action(Action.ADDED))
    )


@check.cluster
def stopped_foundations(change: Change) -> Iterator[Draft]:
    root = change.head.root
    for each in change.with_action(Action.CHANGED):
        old, new = each.before, each.manifest
        assert old
        is_controller = each.id.kind == "Deployment" and each.id.name in (KUSTOMIZE, SOURCE)
        if is_controller and not each.id.destination and _is_off(new) and not _is_off(old):
            yield CUTS_OFF_CLUSTER.at(
                new.at("spec", "replicas"),
                f"Scales {named(new)} to zero. Flux then stops following git, and {_FOR_GOOD}.",
                "Keep one replica.",
            )
        is_root = each.id in (root.id, change.head.cluster.own_source.id)
        if is_root and is_suspended(new.data) and not is_suspended(old.data):
            yield CUTS_OFF_CLUSTER.at(
                new.at("spec", "suspend"),
                f"Suspends {named(new)}, by which the cluster follows git. Only `flux resume` in "
                "the cluster can undo that.",
                "To pause an app, suspend its own Kustomization.",
            ).as_hold()


def _is_off(deployment: Manifest) -> bool:
    return bool(value_at(deployment.data, "spec", "replicas") == 0)


@check.cluster
def redirected_roots(change: Change) -> Iterator[Draft]:
    if change.base is None:
        return
    old, new = (side.cluster.own_source for side in (change.base, change.head))
    was, now = text_at(old.spec, "url"), text_at(new.spec, "url")
    if was and now and repository_key(was) != repository_key(now):
        yield ROOT_SOURCE_CHANGES.at(
            _in_source(change.head, "url"),
            f"The cluster will take its files from {code(without_user(now))} instead of "
            f"{code(without_user(was))}. What is there was not checked, and if the address is "
            "wrong, no later commit here can repair it.",
            "Make sure that the repository is there, with this commit, and that Flux may read it.",
            key=repository_key(now),
        )
        return
    logins = [name for name in _LOGIN if old.spec.get(name) != new.spec.get(name)]
    if was.startswith("ssh") != now.startswith("ssh"):
        logins.append("url")
    if was and now and logins:
        yield ROOT_SOURCE_CHANGES.at(
            _in_source(change.head, logins[0]),
            f"Flux will reach this repository in another way, by {code('spec.' + logins[0])} of "
            f"the root's source. If that fails, {_FOR_GOOD}.",
            "Make sure that the cluster has what the new login needs.",
            key=f"login {[new.spec.get(name) for name in logins]}",
        )
    before, after = change.base.root, change.head.root
    for name in ("sourceRef", "path", "kubeConfig", "serviceAccountName"):
        if (
            _setting(before, name) != _setting(after, name)
            and not change.head.cluster.root.is_guess
        ):
            yield ROOT_SOURCE_CHANGES.at(
                locate(after, name),
                f"The root Kustomization {code(after.label)} gets another {code(name)}. If it "
                f"cannot apply itself then, {_FOR_GOOD}.",
                "Make sure that the root still builds its own definition, and may apply it.",
                key=f"{name} {_setting(after, name)}",
            )


def _setting(root: Kustomization, name: str) -> object:
    if name == "path":
        return clean(text_at(root.spec, name))
    return root.source if name == "sourceRef" else root.spec.get(name)


@check.fleet
def lost_clusters(fleet: FleetChange) -> Iterator[Draft]:
    for cluster in fleet.abandoned:
        yield CLUSTER_ABANDONED.at(
            locate(cluster.root, "path"),
            f"This change removes {code(cluster.cluster.root.path)}. If that cluster still runs, "
            "Flux fails there with `path not found`, deletes nothing, and takes no later change.",
            "Before moving the folder, change the root's `path` while the old folder still exists.",
        ).on(cluster.name)
    for each in fleet.clusters:
        before, after = each.base and each.base.cluster.follows, each.head.cluster.follows
        at = _in_source(each.head, "ref")
        if not after or not before or each.head.cluster.settings.branch:
            continue
        is_target = after.name == each.head.cluster.target_branch
        if after.kind == "branch" and not is_target and fleet.comparison.lacks_branch(after.name):
            draft = CUTS_OFF_CLUSTER.at(
                at,
                f"The root follows {code(after)}, which does not exist, so the cluster takes "
                "nothing from git.",
                "Correct the name, or push that branch first. Once Flux has applied the wrong "
                "name, it must be corrected in the cluster too.",
                key=str(after),
            )
            yield draft.new_if(before != after).on(each.name)
        elif before != after and not is_target:
            yield CLUSTER_LEAVES_BRANCH.at(
                at,
                f"The cluster will follow {code(after)} instead of {code(before)}. What that "
                "ref holds was not checked.",
                "Make sure that it exists, and that its root follows it too.",
            ).on(each.name)


def _in_source(view: Inventory, field: str) -> Place:
    source = view.cluster.own_source.manifest
    return source.at("spec", field) if source else locate(view.root, "path")


@check.fleet
def copied_roots(fleet: FleetChange) -> Iterator[Draft]:
    folders = {each.cluster.root.path: each.name for each in fleet.every_cluster}
    for view in (each.head for each in fleet.clusters if not each.base):
        own, written = view.cluster.root.path, text_at(view.root.spec, "path")
        if (other := folders.get(clean(written), view.name)) != view.name:
            at = locate(view.root, "path") if view.root.manifest else None
            at = view.cluster.root.declared_at or at
            yield ROOT_OF_ANOTHER.at(
                at,
                f"The root of {code(view.name)} has the `path` of {code(other)}, so it applies "
                f"that cluster's files, and none of {code(own)}.",
                f"Write {code(f'./{own}')}.",
                key=own,
                fix=set_value(view.tree, at, written, f"./{own}"),
            ).on(view.name)
