"""From a source object to its files, and from a failed download to a fault."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ci_bot.core import markers
from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import FieldPath, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.structs import entity
from ci_bot.core.text import code, listing
from ci_bot.engine.builds.context import Downloader
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.objects.faults import NotChecked, SourceFailed
from ci_bot.engine.objects.manifest import Fault, Manifest
from ci_bot.flux.artifact import Artifact, archive, clean, join
from ci_bot.flux.fetching.failures import (
    Broken,
    Cause,
    FetchFailed,
    MissingOrHidden,
    NoSuchRepository,
)
from ci_bot.flux.sources import Fetched, GitRef, OciRef, address_of, logs_in, winning_ref
from ci_bot.flux.substitution import Resolved

if TYPE_CHECKING:
    from ci_bot.flux.fetching.fetcher import Fetcher

SUPPLY_IT = "Supply the value under `variables` in `.ci-bot.yaml`."


@entity
class MixedArtifact(Artifact):
    """An artifact that some other source has added files to."""

    # Their paths in this repository; None for those that are not in it.
    added: Mapping[str, str | None] = field(default_factory=dict)

    def origin(self, path: str) -> str | None:
        return self.added[path] if path in self.added else super().origin(path)


# How each kind of source is fetched. Any other kind is reported as not checked.
DOWNLOADS: dict[str, Callable[["Fetcher", Json], Fetched]] = {
    "GitRepository": lambda fetcher, spec: fetcher.git(
        text_at(spec, "url"), GitRef.of(spec.get("ref"))
    ),
    "OCIRepository": lambda fetcher, spec: fetcher.oci(
        text_at(spec, "url"),
        OciRef.of(spec.get("ref")),
        text_at(spec, "layerSelector", "mediaType"),
        spec.get("insecure") is True,
    ),
}


def download(downloader: Downloader, blobs: Blobs, source: Manifest) -> Fetched:
    return DOWNLOADS[source.id.kind](downloader.fetcher(blobs), map_at(source.data, "spec"))


def unknown_place(label: str, *values: object) -> NotChecked | None:
    if names := markers.unknown_names(repr(values)):
        message = f"{code(label)} depends on {listing(names)}, which git does not show."
        return NotChecked("value", message, SUPPLY_IT)
    return None


def ref_field(source: Manifest) -> FieldPath:
    key, _ = winning_ref(source.id.kind, source.data.get("spec"))
    return ("spec", "ref", key) if key else ("spec", "url")


def fault_of(
    failure: FetchFailed, what: str, source: Manifest | None, at: tuple[Manifest | None, FieldPath]
) -> NotChecked | SourceFailed:
    """`what` names the thing in a sentence. `at` is the field that asks for this version of it."""
    holders = [each for each in (source, at[0]) if each]
    secrets = [secret for each in holders for secret in each.secrets]
    message, hint = (markers.mask_all(text, secrets) for text in (failure.message, failure.hint))
    guessed = any(
        use.resolved is Resolved.ASSUMED_DEFAULT and use.result and use.result in message
        for each in holders
        for use in each.uses
    )
    if source and isinstance(failure, MissingOrHidden) and logs_in(map_at(source.data, "spec")):
        reason = f"{message}, or it is hidden from ci-bot"
        hint = "Check the URL. If it is private, give ci-bot credentials for its host."
        return NotChecked(
            "source",
            f"{what} could not be fetched: {reason}.",
            hint,
            reason=unfetched(reason),
            is_barred=True,
        )
    if source and isinstance(failure, NoSuchRepository):
        at = source, ("spec", "url")
    if isinstance(failure, Broken) and not guessed:
        return SourceFailed(*at, f"{what} cannot be fetched: {message}.", hint)
    hint = SUPPLY_IT if isinstance(failure, Broken) else hint
    said = f"{what} could not be fetched: {message}."
    is_anonymous = source is not None and not logs_in(map_at(source.data, "spec"))
    is_refused = is_anonymous and failure.cause is Cause.REFUSED and not guessed
    return NotChecked(
        "source",
        said,
        hint,
        reason=unfetched(message),
        transient=failure.transient,
        is_barred=is_barred(failure) and not guessed,
        refused_at=address_of(source.data, at[0].data if at[0] else None)
        if source and is_refused
        else "",
    )


def is_barred(failure: FetchFailed) -> bool:
    return failure.cause is not Cause.OUT_OF_SIGHT and not failure.transient


def unfetched(cause: str) -> str:
    """As a reason that many may share."""
    return f"What they need could not be fetched: {cause}."


class _Part(NamedTuple):
    tree: Tree
    from_path: str
    to_path: str
    # None for a submodule, none of whose files is in this repository.
    artifact: Artifact | None = None


@dataclass
class Checkout:
    cluster: Cluster
    # Gives the artifact of another source.
    resolve: Callable[[ObjectId], Artifact | Fault]
    id: ObjectId
    spec: Json
    source: Manifest | None
    # The folders that another repository would fill, had it been fetched.
    gaps: dict[str, NotChecked] = field(default_factory=dict)

    def artifact(self, tree: Tree, *, is_own: bool) -> Artifact | Fault:
        """`is_own`: the files are those of the change under review."""
        sparse = tuple(map(text_at, list_at(self.spec, "sparseCheckout")))
        prefixes = tuple(each.removeprefix("./") for each in sparse)
        for index, folder in enumerate(sparse):
            path = clean(folder)
            files = [path] if path in tree.files else tree.files_under(path)
            if path and not any(each.startswith(prefixes) for each in files):
                return SourceFailed(
                    self.source,
                    ("spec", "sparseCheckout", index),
                    f"`sparseCheckout` lists {code(folder)}, which does not exist.",
                    "Correct the entry or remove it.",
                )
        parts: list[_Part] = []
        for folder, part in (*self._submodules(tree), *self._includes()):
            if isinstance(part, NotChecked):
                message = f"It needs {code(folder)}, which another repository fills. {part.message}"
                self.gaps[folder] = replace(part, message=message)
            elif isinstance(part, Fault):
                return part
            else:
                parts.append(part)
        context, ignore = self.cluster.context, text_at(self.spec, "ignore")
        if is_own and not parts:
            return context.artifact(tree, ignore, sparse)
        key = ("checkout", tree, is_own, ignore, sparse, *parts)
        return context.once(key, partial(_assembled, tree, is_own, parts, ignore, sparse))

    def _submodules(self, tree: Tree) -> list[tuple[str, _Part | Fault]]:
        if not tree.submodules or self.spec.get("recurseSubmodules") is not True:
            return []
        from ci_bot.flux.fetching.git import submodule_urls

        downloader = self.cluster.context.downloader
        fetcher = downloader.fetcher(tree.blobs)

        def fetch(path: str, url: str) -> _Part:
            return _Part(fetcher.git(url, GitRef(tree.submodules[path]), True).tree, "", path)

        urls = submodule_urls(tree, text_at(self.spec, "url"))
        started = {path: downloader.start(partial(fetch, path, url)) for path, url in urls.items()}
        return [(path, self._submodule(path, each.result)) for path, each in started.items()]

    def _submodule(self, path: str, result: Callable[[], _Part]) -> _Part | Fault:
        try:
            return result()
        except FetchFailed as failure:
            at = self.source, ("spec", "recurseSubmodules")
            return fault_of(failure, f"The submodule {code(path)}", self.source, at)

    def _includes(self) -> list[tuple[str, _Part | Fault]]:
        parts: list[tuple[str, _Part | Fault]] = []
        for index, entry in enumerate(list_at(self.spec, "include")):
            name = text_at(entry, "repository", "name")
            start, end = clean(text_at(entry, "fromPath")), clean(text_at(entry, "toPath") or name)
            found = self.resolve(self.id._replace(name=name))
            if isinstance(found, Fault):
                parts.append((end, found))
            elif found.tree.is_folder(start) or start in found.tree.files:
                parts.append((end, _Part(found.tree, start, end, found)))
            else:
                message = (
                    f"`include` takes {code(start)} from {code(name)}, which does not have it."
                )
                at = ("spec", "include", index, "fromPath")
                parts.append((end, SourceFailed(self.source, at, message, "Correct the path.")))
        return parts


def _assembled(
    tree: Tree, is_own: bool, parts: list[_Part], ignore: str, sparse: tuple[str, ...]
) -> Artifact:
    files = dict(tree.files)
    added: dict[str, str | None] = {}
    for inner, start, end, artifact in parts:
        for path in [start] if start in inner.files else inner.files_under(start):
            target = join(end, path[len(start) :].lstrip("/"))
            files[target] = inner.files[path]
            added[target] = artifact.origin(path) if artifact else None
    filled = {part.to_path for part in parts}
    left = {path: commit for path, commit in tree.submodules.items() if path not in filled}
    whole = Tree(files, tree.blobs, tree.symlinks, left)
    # A file cannot stay where a folder is put.
    whole = replace(whole, files={p: blob for p, blob in files.items() if not whole.is_folder(p)})
    kept = sparse and (*sparse, *(f"{folder}/" for folder in filled))
    made = archive(whole, ignore=ignore, sparse_folders=kept)
    drawn_from = tuple(each for part in parts if part.artifact for each in part.artifact.drawn_from)
    origins: dict[str, str] | None = None if is_own else {}
    return MixedArtifact(
        made.tree, whole, made.rules, origins, drawn_from, made.sparse_folders, added
    )
