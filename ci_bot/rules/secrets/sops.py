"""A SOPS file that was edited by hand.

Each value is bound to the keys above it, so Flux cannot decrypt one that has moved. The MAC covers
all values in their order: `sops` checks it, and Flux does not.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import zip_longest

from ci_bot.core.findings import Location
from ci_bot.core.git.repository import earlier_versions
from ci_bot.core.objects import dotted, text_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import rename_key, set_value
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import FileRole
from ci_bot.flux.sops import SopsFile, SopsValue, is_exempt, sops_files_in
from ci_bot.rules.api import Draft, FleetChange, check, error, warning

SOPS_CANNOT_DECRYPT = error(
    "sops-cannot-decrypt",
    summary="A hand edit keeps Flux from decrypting a file",
    example="a key is renamed, moved, or added in plain text",
    remedy="undo it, which passes if the clone has the history, and use `sops edit`",
)
SOPS_MAC_MISMATCH = warning(
    "sops-mac-mismatch",
    summary="`sops` refuses a hand-edited file, though Flux applies it",
    example="a value is removed or reordered, or plain text changes",
    remedy="undo it, and use `sops edit`",
)

_MAY_BE_SEALED = re.compile(r"sops|enc|secret|\.env$", re.I)


@check.fleet
def hand_edits(fleet: FleetChange) -> Iterator[Draft]:
    for path in fleet.written_files:
        users = fleet.readers_of(path)
        if not users:
            continue
        for mac, sealed in sops_files_in(fleet.comparison.head.read(path)).items():
            draft = _damage(fleet, path, _original(fleet, path, mac), sealed)
            if not draft or _is_restored(fleet, path, mac, sealed):
                continue
            for owner, plan, cluster in users:
                if not _is_opened(fleet, plan, path):
                    continue
                # Without decryption the file is never opened, and another rule says so.
                if text_at(owner.spec, "decryption", "provider") == "sops":
                    yield draft.on(cluster).about(owner)
                elif owner.manifest is None:
                    yield draft.as_warning().on(cluster).about(owner)


def _is_opened(fleet: FleetChange, plan: Plan, path: str) -> bool:
    """Flux never decrypts a ConfigMap's file, or an object that is marked so."""
    roles = {role for file, role in plan.reads.files if plan.artifact.origin(file) == path}
    if roles == {FileRole.RESOURCE}:
        return not all(map(is_exempt, load_maps(fleet.comparison.head.read(path))))
    return roles != {FileRole.CONFIG_DATA}


def _original(fleet: FleetChange, path: str, mac: str) -> SopsFile | None:
    """What had this MAC on the base: the same file, or one that it is moved or copied from."""
    base, head = fleet.comparison.base, fleet.comparison.head
    files = [path]
    if path not in base.files:
        name = posixpath.basename(path)
        files = [
            each
            for each in base.files
            if each not in head.files or each.endswith(name) or _MAY_BE_SEALED.search(each)
        ]
    found = (sops_files_in(base.read(each)).get(mac) for each in base.containing(mac, files))
    return next(filter(None, found), None)


def _is_restored(fleet: FleetChange, path: str, mac: str, sealed: SopsFile) -> bool:
    """Undoing a hand edit looks like making one. Only the history tells them apart."""
    repository, commit = fleet.comparison.repository, fleet.comparison.revisions.base
    versions = earlier_versions(repository, commit, path) if repository else []
    same_mac = [found for each in versions if (found := sops_files_in(each).get(mac))]
    return len(same_mac) > 1 and _damage(fleet, path, same_mac[-1], sealed) is None


def _damage(fleet: FleetChange, path: str, old: SopsFile | None, new: SopsFile) -> Draft | None:
    redo = f"Undo the edit, and make it with {code(f'sops edit {path}')}."
    homes = {each.text: each.keys for each in old.values if each.is_encrypted} if old else {}
    known = set(old.layout) if old else set()
    fresh = [each for each in new.values if (each.keys, each.text) not in known]
    if moved := [each for each in fresh if each.text in homes]:
        first, home = moved[0], homes[moved[0].text]
        at = Location(path, first.line)
        return SOPS_CANNOT_DECRYPT.at(
            at,
            f"Flux cannot decrypt {_names(moved)}: SOPS binds a value to its key, and this "
            f"ciphertext was made for {code(dotted(home))}.",
            redo,
            key=dotted(first.keys),
            fix=rename_key(fleet.comparison.head, at, first.keys[-1], home[-1])
            or set_value(fleet.comparison.head, at, first.keys[-1], home[-1]),
        )
    if plain := [each for each in fresh if not each.is_encrypted and new.expects_ciphertext(each)]:
        return SOPS_CANNOT_DECRYPT.at(
            Location(path, plain[0].line),
            f"Flux cannot decrypt this file: it has plain text at {_names(plain)}, where SOPS "
            "expects ciphertext.",
            f"{redo} If the value is a secret, change it: git keeps this one.",
            key=dotted(plain[0].keys),
        )
    return _mac_mismatch(path, old, new, redo) if old else None


def _mac_mismatch(path: str, old: SopsFile, new: SopsFile, redo: str) -> Draft | None:
    pairs = zip_longest(old.under_mac, new.under_mac)
    differing = [now for was, now in pairs if not was or not now or was.text != now.text]
    if not differing:
        return None
    texts = {each.text for each in old.values}
    pasted = [each for each in new.values if each.is_encrypted and each.text not in texts]
    first = next(filter(None, [*pasted, *differing]), None)
    outcome = (
        f"Flux fails too if {_names(pasted)} comes from another file, which has another data key."
        if pasted
        else "Flux does not check the MAC, and still applies it."
    )
    return SOPS_MAC_MISMATCH.at(
        Location(path, first.line if first else max((e.line for e in new.values), default=1)),
        f"This file's values change but its MAC does not, so `sops` refuses to open it. {outcome}",
        redo,
        key="mac",
    )


def _names(values: list[SopsValue]) -> str:
    return listing(dict.fromkeys(dotted(each.keys) for each in values), most=3)
