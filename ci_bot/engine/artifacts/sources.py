"""From a sourceRef to its artifact."""

from dataclasses import replace
from functools import partial

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId, map_at, text_at
from ci_bot.core.text import code
from ci_bot.engine.artifacts.fetching import (
    DOWNLOADS,
    Checkout,
    download,
    fault_of,
    ref_field,
    unknown_place,
)
from ci_bot.engine.artifacts.generators import Generator
from ci_bot.engine.artifacts.tenancy import Tenancy
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.faults import NotChecked, SourceNotFound
from ci_bot.engine.objects.manifest import Fault, Manifest
from ci_bot.flux.artifact import Artifact, archive_folder
from ci_bot.flux.fetching.failures import FetchFailed
from ci_bot.flux.kinds import GENERATOR
from ci_bot.flux.sources import GitRef, Ref, ref_of, repository_key

_MAP_IT = "If it holds a folder of this repository, say so under `sources` in `.ci-bot.yaml`."


class Sources:
    def __init__(self, index: ObjectIndex) -> None:
        self.index, self._cluster = index, index.cluster
        self._resolved: dict[ObjectId, Artifact | Fault] = {}
        self._resolving: set[ObjectId] = set()
        self._gaps: dict[ObjectId, dict[str, NotChecked]] = {}
        self._generators: dict[Manifest, Generator] = {}
        # The commit or digest of each source that was fetched.
        self.revisions: dict[ObjectId, str] = {}
        # Whether any source besides the root's takes the branch that is merged into.
        self.other_source_follows_target = False
        self.tenancy = Tenancy(index.cluster)

    def resolve(self, wanted: ObjectId) -> Artifact | Fault:
        if wanted in self._resolved:
            for holders in (self.tenancy.of_the_fleet, self.tenancy.of_the_tenant):
                holders.update(self._resolving if wanted in holders else ())
            return self._resolved[wanted]
        if wanted in self._resolving:
            return NotChecked("source", f"Its source {code(wanted)} is made from itself.")
        self._resolving.add(wanted)
        result = self._resolve(wanted)
        self._resolving.remove(wanted)
        if not any(isinstance(f, SourceNotFound) for f in (result, *self.gaps(wanted).values())):
            self._resolved[wanted] = result
        return result

    def gaps(self, wanted: ObjectId) -> dict[str, NotChecked]:
        """The folders of an artifact that other repositories fill, where those were not fetched."""
        return self._gaps.get(wanted, {})

    def start(self, wanted: ObjectId) -> None:
        """Begin a download that will be asked for, so that several run side by side."""
        cluster = self._cluster
        if wanted in self._resolved or wanted.kind not in DOWNLOADS or self.may_be_local(wanted):
            return
        source = self.index.applied(wanted)
        if source and not _unknown_place(source):
            downloader = cluster.context.downloader
            downloader.start(partial(download, downloader, cluster.tree.blobs, source))

    def may_be_local(self, wanted: ObjectId) -> bool:
        """Whether its files can be this repository's. Fetches nothing."""
        if self._is_the_roots(wanted) or self._mapped(wanted) is not None:
            return True
        found = self.index.applied(wanted) if wanted.kind == "GitRepository" else None
        is_own = found and (self._is_this_repository(found) or self.tenancy.names_the_tenant(found))
        return is_own or wanted.kind == "ExternalArtifact"

    def _resolve(self, wanted: ObjectId) -> Artifact | Fault:
        cluster, own = self._cluster, self._cluster.own_source
        if (folder := self._mapped(wanted)) is not None:
            return self._folder(folder)
        if self._is_the_roots(wanted):
            if cluster.root.top:
                return self._folder(cluster.root.top)
            return self._own(
                Checkout(cluster, self.resolve, wanted, own.spec, own.manifest), cluster.own_tree
            )
        if wanted.kind == "ExternalArtifact":
            return self._generated(wanted)
        source = self.index.applied(wanted)
        if not source:
            return _not_found(wanted)
        if wanted.kind not in DOWNLOADS:
            reason = f"ci-bot does not fetch a {code(wanted.kind)}."
            message = f"Its source is {code(source.label)}, and {reason}"
            return NotChecked("source", message, _MAP_IT, reason=reason)
        checkout = Checkout(cluster, self.resolve, wanted, map_at(source.data, "spec"), source)
        if self._is_this_repository(source) and (tree := self._under_review(checkout.spec)):
            return self._own(checkout, tree)
        if self.tenancy.names_the_tenant(source):
            self.tenancy.of_the_tenant |= self._resolving
            if ref_of(checkout.spec) == Ref("branch", cluster.target_branch):
                return self._checkout(checkout, cluster.tree)
        return _unknown_place(source) or self._fetched(checkout, source)

    def _is_the_roots(self, wanted: ObjectId) -> bool:
        """A spoke's own Flux is taken to be bootstrapped as the hub's is, unless git differs."""
        if wanted.on("") != self._cluster.own_source.id:
            return False
        return not wanted.destination or not self.index.applied(wanted)

    def _mapped(self, wanted: ObjectId) -> str | None:
        for mapped in self._cluster.settings.sources:
            if (mapped.kind, mapped.namespace or wanted.namespace, mapped.name) == (
                wanted.kind,
                wanted.namespace,
                wanted.name,
            ):
                return mapped.path
        return None

    def _folder(self, path: str) -> Artifact:
        tree, once = self._cluster.own_tree, self._cluster.context.once
        artifact = once(("folder", tree, path), lambda: archive_folder(tree, path))
        if not self._cluster.host:
            return artifact
        self.tenancy.of_the_fleet |= self._resolving
        return once(("foreign", artifact), lambda: replace(artifact, origins={}, drawn_from=()))

    def _own(self, checkout: Checkout, tree: Tree) -> Artifact | Fault:
        if self._cluster.host:
            self.tenancy.of_the_fleet |= self._resolving
        return self._checkout(checkout, tree, is_own=not self._cluster.host)

    def _is_this_repository(self, source: Manifest) -> bool:
        key = repository_key(text_at(source.data, "spec", "url"))
        own = repository_key(text_at(self._cluster.own_source.spec, "url"))
        return source.id.kind == "GitRepository" and bool(key) and key == own

    def _under_review(self, spec: Json) -> Tree | None:
        cluster, ref = self._cluster, ref_of(spec)
        if ref == Ref("branch", cluster.target_branch) and not cluster.host:
            self.other_source_follows_target = True
            return cluster.tree
        return cluster.own_tree if ref == cluster.own_source.ref else None

    def _fetched(self, checkout: Checkout, source: Manifest) -> Artifact | Fault:
        downloader, spec = self._cluster.context.downloader, checkout.spec
        try:
            is_own = self._is_this_repository(source)
            if is_own and self._cluster.host:
                self.tenancy.of_the_fleet |= self._resolving
                is_own = False
            tree = downloader.own_tree(GitRef.of(spec.get("ref"))) if is_own else None
            if tree is None:
                fetched = download(downloader, self._cluster.tree.blobs, source)
                tree, self.revisions[source.id] = fetched.tree, f"{fetched.tag}@{fetched.revision}"
        except FetchFailed as failure:
            what = f"The source {code(source.label)}"
            return fault_of(failure, what, source, (source, ref_field(source)))
        return self._checkout(checkout, tree, is_own=False)

    def _checkout(self, checkout: Checkout, tree: Tree, is_own: bool = True) -> Artifact | Fault:
        self._gaps[checkout.id] = checkout.gaps
        return checkout.artifact(tree, is_own=is_own)

    def generator(self, manifest: Manifest) -> Generator:
        fresh = Generator(manifest, self._cluster, self.resolve, self.may_be_local)
        return self._generators.setdefault(manifest, fresh)

    def generators(self) -> list[Generator]:
        return list(map(self.generator, self.index.applied_of_kind(*GENERATOR)))

    def _generated(self, wanted: ObjectId) -> Artifact | Fault:
        for generator in self.generators():
            if generator.may_make(wanted) and (made := generator.artifact(wanted)):
                return made
        return _not_found(wanted)


def _not_found(wanted: ObjectId) -> SourceNotFound:
    said = f"source {code(wanted)} is not defined in git."
    return SourceNotFound("source", f"Its {said}", _MAP_IT, reason=f"Their {said}", wanted=wanted)


def _unknown_place(source: Manifest) -> NotChecked | None:
    spec = map_at(source.data, "spec")
    return unknown_place(source.label, spec.get("url"), spec.get("ref"))
