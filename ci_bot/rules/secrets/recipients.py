"""A SOPS file that is encrypted for another key than the cluster's."""

from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import text_at
from ci_bot.core.text import code, count, listing
from ci_bot.flux.sops import sops_files_in
from ci_bot.rules.api import Change, Draft, Inventory, Kustomization, check, hold

SOPS_OTHER_RECIPIENT = hold(
    "sops-other-recipient",
    summary="A SOPS file shares no recipient with the cluster's other files",
    example="staging's Secret is copied into production's folder",
    remedy="run `sops updatekeys`, or encrypt it again",
)

_CIPHERTEXT = "ENC[AES256_GCM,"


@check.cluster
def foreign_recipients(change: Change) -> Iterator[Draft]:
    for key, after in change.after.items():
        owner, before = after.kustomization, change.before.get(key)
        if not change.base or not after.plan or not _key_of(owner) or change.was_hidden(key):
            continue
        tree = after.plan.artifact.tree
        arriving = set(tree.containing(_CIPHERTEXT, after.plan.inputs))
        if before and before.plan and _key_of(before.kustomization) == _key_of(owner):
            old = before.plan.artifact.tree
            kept = arriving.intersection(before.plan.inputs)
            arriving -= {e for e in kept if _recipients(old, e) == _recipients(tree, e)}
        if not arriving:
            continue
        # What the base had and the head has not may be the old key of a rotation.
        had, has = (_files_opened_with(side, owner) for side in (change.base, change.head))
        others = {path: each for path, each in had.items() if each and has.get(path) == each}
        known = {one for each in others.values() for one in each}
        for path in sorted(arriving.intersection(after.plan.files_read)):
            own = _recipients(tree, path)
            if own and known and own.isdisjoint(known):
                yield _foreign(tree, path, own, known, len(others)).about(owner)


def _key_of(kustomization: Kustomization) -> tuple[str, str] | None:
    spec = kustomization.spec
    if text_at(spec, "decryption", "provider") != "sops":
        return None
    return kustomization.id.namespace, text_at(spec, "decryption", "secretRef", "name")


def _files_opened_with(view: Inventory, like: Kustomization) -> dict[str, set[str]]:
    """The recipients of each file that is decrypted with the same Secret. Builds nothing."""
    plans = (e.plan for e in view.builds if _key_of(e.kustomization) == _key_of(like))
    files = {
        path: plan.artifact.tree
        for plan in plans
        for path in plan.artifact.tree.containing(_CIPHERTEXT, plan.inputs)
    }
    return {path: _recipients(tree, path) for path, tree in files.items()}


def _recipients(tree: Tree, path: str) -> set[str]:
    return {one for each in sops_files_in(tree.read(path)).values() for one in each.recipients}


def _foreign(tree: Tree, path: str, own: set[str], known: set[str], others: int) -> Draft:
    above = tree.text(path).partition(min(own))[0]
    return SOPS_OTHER_RECIPIENT.at(
        Location(path, above.rstrip("\n").count("\n") + 1),
        f"This file is encrypted for {listing(sorted(own), 2)}, and shares no recipient with the "
        f"{count(others, 'other file')} that the same key Secret opens. Unless that holds both "
        "keys, Flux cannot decrypt it.",
        f"Encrypt it for {listing(sorted(known), 2)}, as with {code(f'sops updatekeys {path}')}.",
        key="recipients",
    )
