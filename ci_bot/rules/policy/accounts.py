"""What Flux applies as a service account, against the rights that git gives that account."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import differences, list_at, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.core.text import code, listing
from ci_bot.flux.helm.chart import VERSION_LABELS
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.installation import KUSTOMIZE
from ci_bot.flux.kinds import HELM_RELEASE, RESOURCE_SET
from ci_bot.flux.metadata import is_ignored
from ci_bot.rules.api import (
    RBAC,
    Access,
    AccessTrial,
    Change,
    Draft,
    Inventory,
    Kinds,
    KindSchema,
    Kustomization,
    Manifest,
    ObjectChange,
    Place,
    Validator,
    check,
    error,
    locate,
    spaced,
)
from ci_bot.rules.policy.gates import NEEDS_SERVER, not_tried, resource_of, without_server
from ci_bot.rules.policy.grants import Account, Rights, account_of, rights_of

ACCOUNT_LACKS_RIGHTS = error(
    "account-lacks-rights",
    summary="The service account that Flux applies as may not apply an object",
    example="a tenant's chart has a StorageClass, and its account is bound only in one namespace",
    remedy="bind the account to a role that allows it, or apply the object from elsewhere",
)

# A Kustomization, or a HelmRelease or ResourceSet.
Applier = Kustomization | Manifest
_UPDATE, _CREATE, _DELETE = ("get", "patch"), ("get", "create", "patch"), ("delete",)
_HELM_CREATE, _HELM_STORAGE = ("get", "create"), ("list", "create", "update")
_OF_HELM = {"secrets": "Helm's release Secret", "namespaces": "install.createNamespace"}
_OUTSIDE_GIT = "may have rights that git does not show"


@dataclass
class _Work:
    """What one applier has to do: for each object, the verbs that it takes."""

    verbs: dict[Manifest, tuple[str, ...]] = field(default_factory=dict)
    # Helm does nothing until the release changes.
    is_due: bool = True
    is_new_release: bool = False


@struct
class _Refusal:
    # None for what Helm itself needs: its record of the release, or the namespace.
    manifest: Manifest | None
    verb: str
    access: Access
    # A role that git does not show in full may allow it.
    is_doubtful: bool


@check.with_server
def missing_rights(change: Change, validator: Validator) -> Iterator[Draft]:
    head, base = change.head, change.base
    known: dict[Account, Rights] = {}
    for applier, work in _work(change, head, base).items():
        if account := _account(head, applier):
            if account not in known:
                known[account] = rights_of(head, account)
            if work.verbs and not known[account].is_admin:
                trial = _Trial(head, account, known[account], validator)
                yield from _judge(trial, applier, work, base)


def _account(view: Inventory, applier: Applier) -> Account | None:
    where = applier.sends_to if isinstance(applier, Manifest) else applier.destination
    return account_of(view, applier.data, where)


def _is_a_release(applier: Applier) -> bool:
    return applier.id.group_kind == HELM_RELEASE


def _objects(view: Inventory, applier: Applier) -> list[Manifest]:
    if isinstance(applier, Manifest) and not _is_a_release(applier):
        near = view.render(applier.owner).current
        return [each for each in near if each.resource_set and each.resource_set.id == applier.id]
    if isinstance(applier, Manifest):
        return [e for e in view.releases.render(applier).manifests.values() if e.is_applied]
    return [e for e in view.render(applier).current if not e.made and not is_ignored(e.data)]


def _counterpart(view: Inventory, applier: Applier) -> Applier | None:
    if isinstance(applier, Kustomization):
        return view.kustomizations.get(applier.key)
    return view.applied(applier.id)


def _appliers(view: Inventory) -> list[Applier]:
    every: list[Applier] = [
        *view.kustomizations.values(),
        *view.of_kind(*HELM_RELEASE),
        *view.of_kind(*RESOURCE_SET),
    ]
    return [each for each in every if _account(view, each)]


def _work(change: Change, head: Inventory, base: Inventory | None) -> dict[Applier, _Work]:
    found: dict[Applier, _Work] = defaultdict(_Work)
    view = head
    for manifest, before in change.applied:
        create = _HELM_CREATE if manifest.release else _CREATE
        maker = manifest.release or manifest.resource_set
        applier = maker or view.kustomizations[manifest.owner.key]
        found[applier].verbs[manifest] = _UPDATE if before else create
    for added in (each.manifest for each in change.with_action(Action.ADDED)):
        if _is_a_release(added) and added in found:
            found[added].is_new_release = True
    for gone in change.with_action(Action.REMOVED):
        if not gone.manifest.made and (owner := view.kustomizations.get(gone.manifest.owner.key)):
            found[owner].verbs[gone.manifest] = _DELETE
    for applier in _with_other_rights(change, head, base) if base else ():
        found[applier].is_due = bool(found[applier].verbs) or not _is_a_release(applier)
        found[applier].verbs = (
            dict.fromkeys(_objects(view, applier), _UPDATE) | found[applier].verbs
        )
    return found


def _with_other_rights(change: Change, head: Inventory, base: Inventory) -> Iterator[Applier]:
    """The appliers that get another account, or whose account loses a role."""
    edits_roles = any(map(_may_take_rights, change.objects))
    reached: list[Applier] = [each.kustomization for each in change.after.values()]
    reached += [each.after.manifest for each in change.releases if each.after]
    reached += [e.after for e in change.objects if e.after and e.id.group_kind == RESOURCE_SET]
    altered: dict[Account, bool] = {}
    for applier in dict.fromkeys([*reached, *(_appliers(head) if edits_roles else ())]):
        account = _account(head, applier)
        old = _counterpart(base, applier) if account else None
        if not account or not old:
            continue
        if edits_roles and account not in altered:
            then, now = rights_of(base, account), rights_of(head, account)
            lost = any(each not in now.grants for each in then.grants)
            lost |= any(each not in now.cluster_roles for each in then.cluster_roles)
            altered[account] = lost and not now.is_admin
        if altered.get(account) or _account(base, old) != account:
            yield applier


def _may_take_rights(change: ObjectChange) -> bool:
    """A chart's bump gives every role a new version label."""
    if change.id.group != RBAC or not change.before:
        return False
    paths = differences(change.before.data, change.after.data if change.after else {})
    return any(path[-1] not in VERSION_LABELS for path in paths)


@struct
class _Trial:
    side: Inventory
    account: Account
    rights: Rights
    validator: Validator

    def refusals(self, applier: Applier, work: _Work) -> list[_Refusal] | None:
        """None without a server."""
        view = self.side
        kinds = self.validator.kinds(view)
        asked: list[tuple[Manifest | None, Access]] = [
            (each, access)
            for each, verbs in work.verbs.items()
            if (access := _access(each, verbs, kinds))
        ]
        if _is_a_release(applier):
            own = Identity.of(applier.data)
            asked.append((None, Access(_HELM_STORAGE, "", "secrets", own.storage_namespace, "")))
            makes_it = value_at(applier.data, "spec", "install", "createNamespace") is True
            if makes_it and work.is_new_release:
                # Helm creates or applies it, even if it is there.
                access = Access(("patch",), "", "namespaces", own.namespace, own.namespace)
                asked.append((None, access._replace(otherwise="create")))
        trial = AccessTrial(self.rights.grants, self.rights.cluster_roles, [e for _, e in asked])
        result = self.validator.try_access(view, trial)
        if result is None:
            return None
        found = []
        for (manifest, access), verb in zip(asked, result.refused, strict=True):
            if verb and (verb != "bind" or _comes_with_its_role(view, manifest, work)):
                # The chart that brings a CRD often adds its kind to `admin` and `edit`.
                may_grow = not {"", access.namespace}.isdisjoint(result.open_ended)
                may_grow = may_grow and _needs_custom_rights(manifest, verb, kinds)
                doubt = may_grow or self.rights.is_partial or bool(result.missing)
                found.append(_Refusal(manifest, verb, access, doubt))
        return found

    @property
    def is_in_git(self) -> bool:
        """Whether git is where this account gets its rights."""
        view, account = self.side, self.account
        if account.destination or any(view.blind_spots("RoleBinding")):
            return False
        if self.rights.bindings or (account.is_default and account.name == "default"):
            return True
        return view.get(account.id) is not None


def _comes_with_its_role(view: Inventory, binding: Manifest | None, work: _Work) -> bool:
    """A Kustomization tries both out before it applies either. The server lacks every Role."""
    staged = view.cluster.flux[KUSTOMIZE].value("custom-apply-stage-kinds").split(",")
    if not binding or binding.made or f"{RBAC}/Role" in map(str.strip, staged):
        return False
    kind, name = (text_at(binding.data, "roleRef", key) for key in ("kind", "name"))
    role = binding.id.beside(RBAC, kind, name)
    new = (each for each, verbs in work.verbs.items() if verbs == _CREATE)
    is_moved = view.previous is not None and bool(view.previous.owners(role))
    return kind == "Role" and any(each.id == role for each in new) and not is_moved


def _access(manifest: Manifest, verbs: tuple[str, ...], kinds: Kinds) -> Access | None:
    """None for a kind without a schema, which is reported as such."""
    schema, identity = kinds.schema(manifest), manifest.id
    if not isinstance(schema, KindSchema) or is_unknown(identity.qualified_name):
        return None
    namespace = identity.namespace if schema.namespaced else ""
    if schema.namespaced and not namespace:
        return None
    if identity.kind == "Namespace":  # a request for one counts as being inside it
        namespace = identity.name
    grants = identity.group == RBAC and verbs != _DELETE
    sent = Kinds.candidate(manifest, schema).validation.sent if grants else None
    resource = resource_of(identity.kind, schema.crd)
    return Access(verbs, identity.group, resource, namespace, identity.name, sent)


def _needs_custom_rights(manifest: Manifest | None, verb: str, kinds: Kinds) -> bool:
    """Whether it may take rights to a kind whose CRD is not among the cluster's plain files."""
    if manifest is None:
        return False
    if verb == "escalate":
        rules = list_at(manifest.data, "rules")
        return not rules or any("." in str(list_at(each, "apiGroups")) for each in rules)
    schema = kinds.schema(manifest)
    is_custom = isinstance(schema, KindSchema) and schema.crd is not None
    return is_custom and not kinds.view.crd_in_git(manifest.id)


def _judge(now: _Trial, applier: Applier, work: _Work, base: Inventory | None) -> Iterator[Draft]:
    account = now.account
    what = f"The service account {code(account.id.qualified_name)}"
    place = _place(applier)
    refusals = now.refusals(applier, work)
    if refusals is None:
        yield without_server(not_tried(place, what, NEEDS_SERVER, work.verbs), now.validator)
        return
    if not refusals:
        return
    then = _Trial(base, account, rights_of(base, account), now.validator) if base else None
    witness = _witness(base, applier, account) if base else None
    sure = [each for each in refusals if not each.is_doubtful]
    is_in_git = now.is_in_git or bool(then and then.rights.bindings and not account.destination)
    if then and witness and sure:
        # If the branch already does what git does not allow, the rights come from elsewhere.
        running = _Work(dict.fromkeys(_objects(then.side, witness), _UPDATE))
        if not is_in_git or any(not e.is_doubtful for e in then.refusals(witness, running) or ()):
            sure = []
    if not sure:
        objects = [each.manifest for each in refusals if each.manifest] or work.verbs
        yield not_tried(place, what, _OUTSIDE_GIT, objects)
        return
    draft = _finding(now, applier, sure, work)
    # helm-controller reads the release's record on every pass, also without an upgrade.
    is_felt = work.is_due or any(each.manifest is None for each in sure)
    # What goes with its Namespace may be gone before Flux tries to delete it.
    is_a_race = all(
        e.manifest and not now.side.has(e.manifest.id.home) and work.verbs[e.manifest] == _DELETE
        for e in sure
    )
    yield (
        draft
        if is_in_git and work.is_due and base and not is_a_race
        else draft.as_hold().holding(is_felt)
    )


def _witness(view: Inventory, applier: Applier, account: Account) -> Applier | None:
    """One that runs as this account on the target branch."""

    def runs_as_it(each: Applier | None) -> bool:
        own = _account(view, each) if each else None
        return own is not None and own.id == account.id

    same = _counterpart(view, applier)
    return same if runs_as_it(same) else next(filter(runs_as_it, _appliers(view)), None)


def _place(applier: Applier) -> Place:
    if isinstance(applier, Manifest):
        return applier.at("spec", "serviceAccountName")
    return locate(applier, "serviceAccountName")


def _finding(now: _Trial, applier: Applier, refusals: list[_Refusal], work: _Work) -> Draft:
    account, first, bindings = now.account, refusals[0], now.rights.bindings
    is_release = _is_a_release(applier)
    who = spaced(applier) if isinstance(applier, Manifest) else f"Kustomization {applier.label}"
    names = [spaced(e.manifest) if e.manifest else _OF_HELM[e.access.resource] for e in refusals]
    where = f"in {code(first.access.namespace)}" if first.access.namespace else "cluster-wide"
    if first.manifest and first.manifest.id.kind == "Namespace":
        where = "cluster-wide"
    cannot = f"may not {first.verb} {code(first.access.resource)} {where}"
    if first.verb == "escalate":
        cannot = "may not grant rights that it does not hold"
    hint = "Bind the account to a role that allows it, or set `serviceAccountName` to one that may."
    if first.verb == "bind":
        cannot = "may not bind a Role that does not exist yet, and both are tried out at once"
        hint = f"Merge the Role first, or set `--custom-apply-stage-kinds={RBAC}/Role`."
    how = ", the controller's default" if account.is_default else ""
    bound = listing(map(spaced, bindings), most=3) if bindings else "no binding"
    is_the_object = first.manifest and bindings and work.verbs[first.manifest] != _UPDATE
    draft = ACCOUNT_LACKS_RIGHTS.at(
        first.manifest.at("kind") if first.manifest and is_the_object else _place(applier),
        f"{code(who)} runs as the service account {code(account.id.qualified_name)}{how}, which "
        f"{cannot}. So {'Helm' if is_release else 'Flux'} is refused {listing(names, most=3)}"
        f"{'' if work.is_due else ' at the next upgrade'}. Git has {bound} for that account.",
        hint,
        key=who,
        related={"the account's roles": [each.at("roleRef") for each in bindings[:3]]},
    )
    return draft.about(applier.owner if isinstance(applier, Manifest) else applier)
