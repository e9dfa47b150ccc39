"""Why a file or a folder is not in an artifact."""

import posixpath
from unicodedata import normalize

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import ALIKE_PATHS, nearest
from ci_bot.core.report import is_among
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.flux.artifact import Artifact, clean
from ci_bot.rules.api import Inventory


@struct
class Absence:
    # Follows the path in a sentence: "does not exist".
    cause: str
    remedy: str
    # The line that keeps it out, or where it used to be.
    location: Location | None = None
    # The path that was probably meant.
    meant: str | None = None
    role: str = "where it was"

    @property
    def related(self) -> dict[str, Location | None]:
        return {self.role: self.location}


def why_absent(view: Inventory, artifact: Artifact, path: str, *, is_folder: bool) -> Absence:
    whole = artifact.unfiltered
    if is_among(path, whole.symlinks):
        return Absence(
            "is reached through a symbolic link, and Flux leaves links out of its source",
            "Name the link's target instead.",
        )
    if is_among(path, whole.submodules):
        return Absence(
            "is in a submodule, which Flux leaves empty",
            "Set `recurseSubmodules: true` in the GitRepository.",
        )
    if is_folder and path in artifact.tree.files:
        return Absence("is a file, where a folder is needed", "Name its folder.")
    if left_out := path if path in whole.files else next(whole.files_under(path), None):
        return _excluded(view, artifact, path, left_out)
    if "\\" in path and _exists(artifact.tree, slashed := clean(path.replace("\\", "/"))):
        return Absence(
            "does not exist: to Flux a backslash is an ordinary character",
            "Write forward slashes.",
            meant=slashed,
        )
    return (
        _renamed(view, artifact, path)
        or _not_copied(view, artifact, path)
        or _misspelt(artifact.tree, path)
    )


def _exists(tree: Tree, path: str) -> bool:
    return path in tree.files or tree.is_folder(path)


def _excluded(view: Inventory, artifact: Artifact, path: str, file: str) -> Absence:
    pattern = artifact.rules.excluding(file)
    if pattern is None:
        return Absence(
            "is outside the source's `sparseCheckout`", "Add its folder to `sparseCheckout`."
        )
    if pattern.default:
        return Absence(
            f"is left out of the source: Flux ignores {code(pattern.text)} by default",
            f"Add the line {code('!/' + path)} to the top `.sourceignore`. Any "
            "pattern "
            "there switches all the default exclusions off, so repeat those that you need.",
        )
    where = "`.sourceignore`" if pattern.location else "the source's `spec.ignore`"
    return Absence(
        f"is left out of the source: the pattern {code(pattern.text)} in {where} excludes it",
        f"Narrow the pattern, or bring the path back with {code('!/' + path)} after it.",
        pattern.location._replace(side=view.cluster.side)
        if pattern.location and artifact.origins is None
        else None,
        role="the pattern",
    )


def _renamed(view: Inventory, artifact: Artifact, path: str) -> Absence | None:
    if artifact.origins is not None or not view.previous:
        return None
    before, after = view.previous.tree, artifact.tree
    files = [path] if path in before.files else list(before.files_under(path))
    if not files:
        return None
    added = {blob: name for name, blob in after.files.items() if name not in before.files}
    for file in files:
        inner = file[len(path) :]
        moved = added.get(before.files[file], "")
        if moved and moved.endswith(inner):
            meant = moved.removesuffix(inner)
            cause = f"is renamed to {code(meant)} by this change"
            return Absence(cause, "Use the new name here too.", Location(file, 1, "base"), meant)
    guess = _misspelt(after, path)
    return Absence(
        "is deleted by this change"
        + (", and git keeps no empty folder" if files != [path] else ""),
        guess.remedy
        if guess.meant and guess.meant not in before.files and not before.is_folder(guess.meant)
        else "Remove what refers to it, or bring it back.",
        Location(files[0], 1, "base"),
        guess.meant if guess.meant and not _exists(before, guess.meant) else None,
    )


def _not_copied(view: Inventory, artifact: Artifact, path: str) -> Absence | None:
    """The artifact holds only some folders, and the repository has this one beside them."""
    for inside, origin in (artifact.origins or {}).items():
        if origin.endswith(inside) and _exists(
            view.tree, found := origin.removesuffix(inside) + path
        ):
            return Absence(
                f"is not in the artifact: nothing copies {code(found)} into it",
                "Add a `copy` entry for it to the ArtifactGenerator.",
            )
    return None


def _misspelt(tree: Tree, path: str) -> Absence:
    meant = ""
    for name in path.split("/"):
        entries = {posixpath.basename(entry): entry for entry in tree.entries(meant)}
        close = nearest(name, entries, ALIKE_PATHS)
        if name not in entries and not close:
            return Absence(
                "does not exist", "Correct the path, commit the file, or remove the entry."
            )
        meant = entries.get(name) or entries[close or name]
    only_case = " (letter case counts)" if meant.lower() == path.lower() else ""
    if normalize("NFC", meant) == normalize("NFC", path) and meant != path:
        cause = "does not exist: git spells the accents of its name in another way, as macOS can"
        return Absence(cause, f"Rename {code(meant)} to a name without accents.", meant=meant)
    return Absence(f"does not exist{only_case}", f"Did you mean {code(meant)}?", meant=meant)
