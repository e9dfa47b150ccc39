"""Has the server decide what an account may do with the rights that it is granted."""

import re
import secrets

from ci_bot.core.matching import labels_match
from ci_bot.core.objects import Json, list_at, map_at, text_at, value_at
from ci_bot.kube.apiserver.protocol import ServerUnavailable
from ci_bot.kube.apiserver.store import NotServed, Store, wait_until
from ci_bot.kube.apiserver.trials import RBAC, Access, AccessResult, AccessTrial

_CLUSTER_ROLES = f"/apis/{RBAC}/v1/clusterroles"
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_EVERYONE = "system:authenticated"
_ESCALATES = "attempting to grant RBAC permissions not currently held"
# Only an account with the verb `bind` may bind a role that is not there.
_NO_SUCH_ROLE = re.compile(r'^rolebindings\S* ".*" not found')


def try_access(store: Store, trial: AccessTrial) -> AccessResult:
    """The rights go to a user of a fresh name, so that no earlier trial's can count."""
    user = f"ci-bot-{secrets.token_hex(8)}"
    own = list_at(store.client.request("GET", _CLUSTER_ROLES).body, "items")
    roles = {text_at(each, "metadata", "name"): each for each in (*own, *trial.cluster_roles)}
    for position, grant in enumerate(trial.grants):
        rules = grant.rules or _rules(grant.cluster_role, roles, set())
        _grant(store, user, f"{user}-{position}", grant.namespace, rules)
    named = [each for each in trial.grants if each.cluster_role]
    return AccessResult(
        [_refused(store, user, each) for each in trial.accesses],
        [each.cluster_role for each in named if each.cluster_role not in roles],
        [e.namespace for e in named if map_at(roles.get(e.cluster_role), "aggregationRule")],
    )


def _rules(name: str, roles: dict[str, Json], seen: set[str]) -> list[Json]:
    """No controller runs that would aggregate `admin`, `edit` and their like."""
    seen.add(name)
    selectors = list_at(roles.get(name), "aggregationRule", "clusterRoleSelectors")
    rules = [] if selectors else list_at(roles.get(name), "rules")
    for other, role in roles.items():
        labels = map_at(role, "metadata", "labels")
        if other not in seen and any(labels_match(map_at(each), labels) for each in selectors):
            rules += _rules(other, roles, seen)
    return rules


def _grant(store: Store, user: str, name: str, namespace: str, rules: list[Json]) -> None:
    canary = {"apiGroups": [""], "resources": [name], "verbs": ["get"]}
    header: Json = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    role = header | {"kind": "ClusterRole", "rules": [*rules, canary]}
    binding = header | {
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    }
    if store.keep(role).ok and store.keep(binding).ok:
        wait_until(lambda: _may(store, user, "get", Access((), "", name, namespace, "")))


def _refused(store: Store, user: str, access: Access) -> str:
    if access.otherwise and _may(store, user, access.otherwise, access):
        return ""
    for verb in access.verbs:
        if not _may(store, user, verb, access):
            return verb
    try:
        answer = access.granting and store.dry_run_as(access.granting, user, _EVERYONE)
    except NotServed:
        return ""
    said = text_at(answer.body, "message") if answer else ""
    if _NO_SUCH_ROLE.search(said):
        return "bind"
    return "escalate" if _ESCALATES in said else ""


def _may(store: Store, user: str, verb: str, access: Access) -> bool:
    attributes = {"verb": verb, "group": access.group, "resource": access.resource}
    attributes |= {"namespace": access.namespace, "name": access.name}
    spec = {"user": user, "groups": [_EVERYONE], "resourceAttributes": attributes}
    answer = store.client.request("POST", _REVIEWS, {"spec": spec})
    if not answer.ok:
        raise ServerUnavailable(f"kube-apiserver answered with status {answer.status}")
    return value_at(answer.body, "status", "allowed") is True
