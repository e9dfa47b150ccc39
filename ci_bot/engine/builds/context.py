"""What the two sides and all clusters of one review share, so that nothing is done twice."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ci_bot.core.config.sources import OFFLINE, SourceSettings
from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.runner import cores
from ci_bot.engine.builds.builder import Builder
from ci_bot.engine.builds.documents import Document
from ci_bot.flux.artifact import Artifact, archive
from ci_bot.flux.fetching.downloads import AskOnce
from ci_bot.flux.fetching.semver import Range
from ci_bot.flux.kustomize.plan import Plan, Planner
from ci_bot.flux.sources import GitRef

if TYPE_CHECKING:
    from ci_bot.flux.fetching.fetcher import Fetcher

_Made = TypeVar("_Made")
_Result = TypeVar("_Result")
_DOWNLOADS_AT_ONCE = 8


class BuildContext:
    def __init__(
        self,
        sources: SourceSettings = OFFLINE,
        *,
        repository: Repository | None = None,
        base: Tree | None = None,
        on_progress: Callable[[int, int], None] | None = None,
        shortcuts: bool = True,
    ) -> None:
        # Without them, everything is built, rendered and sent to the server. Tests compare the two.
        self.shortcuts = shortcuts
        self._at_the_end = ExitStack()
        self.builder = Builder(on_progress, shortcuts)
        self.downloader = Downloader(sources, repository, base)
        # These mostly wait for the builder's threads. The more do, the larger are its batches.
        self.templating = ThreadPoolExecutor(cores() * 8, thread_name_prefix="helm")
        self._made: dict[Hashable, Any] = {}
        self._first_planner: Planner | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> "BuildContext":
        return self

    def __exit__(self, *_: object) -> None:
        self.templating.shutdown(cancel_futures=True)
        self.downloader.close()
        self.builder.close()
        self._at_the_end.close()

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """For quick work only: other threads wait meanwhile."""
        if key not in self._made:
            with self._lock:
                if key not in self._made:
                    self._made[key] = make()
        made: _Made = self._made[key]
        return made

    def closing(
        self, key: Hashable, make: Callable[[], _Made], close: Callable[[_Made], None]
    ) -> _Made:
        """As `once`, for what has work to do when the review ends."""

        def opened() -> _Made:
            self._at_the_end.callback(close, made := make())
            return made

        return self.once(key, opened)

    def artifact(self, tree: Tree, ignore: str = "", sparse: tuple[str, ...] = ()) -> Artifact:
        return self.once(
            ("artifact", tree, ignore, sparse),
            lambda: archive(tree, ignore=ignore, sparse_folders=sparse),
        )

    def plan(self, artifact: Artifact, spec: Json, *, flux_2_9: bool = False) -> Plan | None:
        planner = self.once(("planner", artifact), lambda: self._planner(artifact))
        return planner.plan(spec, flux_2_9=flux_2_9)

    def _planner(self, artifact: Artifact) -> Planner:
        """The first artifact is the base's, and most of its plans hold for the head too."""
        is_alike = self.shortcuts and artifact.origins is None
        planner = Planner(artifact, self._first_planner if is_alike else None)
        self._first_planner = self._first_planner or planner
        return planner


class Downloader:
    def __init__(
        self, settings: SourceSettings, repository: Repository | None, base: Tree | None
    ) -> None:
        self.settings = settings
        # The target branch's files, if a change is being reviewed.
        self.base = base
        # For slow work: only those who ask the same question wait.
        self.once = AskOnce()
        self._repository = repository
        self._fetchers: dict[Blobs, Fetcher] = {}
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE, thread_name_prefix="fetch")

    def fetcher(self, blobs: Blobs) -> "Fetcher":
        # TLS and HTTP are slow to import, and most reviews need neither.
        from ci_bot.flux.fetching.fetcher import Fetcher

        with self._lock:
            if blobs not in self._fetchers:
                self._fetchers[blobs] = Fetcher(self.settings, blobs)
            return self._fetchers[blobs]

    def last_resolved(self, blobs: Blobs) -> "Fetcher":
        from ci_bot.flux.fetching.last_resolved import LastResolved

        return self.once(("last resolved", blobs), lambda: LastResolved(self.settings, blobs))

    @property
    def denied_hosts(self) -> set[str]:
        return {host for each in self._fetchers.values() for host in each.denied_hosts}

    def start(self, work: Callable[[], _Result]) -> "Future[_Result]":
        return self._pool.submit(work)

    @cached_property
    def has_nothing(self) -> bool:
        return self.settings.offline and Cache("sources").is_empty()

    def own_tree(self, ref: GitRef) -> Tree | None:
        """This repository at another ref, if the clone has it."""
        repository = self._repository
        if repository is None:
            return None
        commit = self.once(("own commit", ref), lambda: _own_commit(repository, ref))
        return self.once(("own tree", commit), lambda: repository.tree(commit)) if commit else None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for fetcher in self._fetchers.values():
            fetcher.close()


def _own_commit(repository: Repository, ref: GitRef) -> str | None:
    if ref.commit:
        return repository.commit(ref.pinned) if ref.pinned else None
    listed = repository.git.run("for-each-ref", "--format=%(refname)").split("\n")
    name = ref.names[0]
    if ref.semver and not ref.name:
        tags = (each.removeprefix("refs/tags/") for each in listed)
        name = f"refs/tags/{Range(ref.semver).highest(tags) or ''}"
    # The remote's copy first: that is the one which the cluster follows.
    names = (name.replace("refs/heads/", "refs/remotes/origin/", 1), name)
    return next((repository.commit(each) for each in names if each in listed), None)


class PatchFailed(Exception):
    pass


def patched(context: BuildContext, objects: Sequence[Json], patches: Sequence[Json]) -> list[Json]:
    if not objects or not patches:
        return list(objects)
    built = transformed(context, list(map(Document.of, objects)), {"patches": list(patches)})
    results = {each.id: each.data for each in built}
    return [results.get(ObjectId.of(each), each) for each in objects]


def transformed(
    context: BuildContext, documents: Sequence[Document], steps: Json
) -> list[Document]:
    """`steps` has `patches` and `images`, as a Kustomization's spec does."""

    def plan_of(stream: Sequence[Document]) -> Plan:
        text = "---\n".join(each.text for each in stream)
        plan = Planner(archive(Tree.of({"objects.yaml": text}))).plan(steps)
        assert plan
        return plan

    if not documents:
        return []
    if steps or not context.shortcuts:
        build = context.builder.build(plan_of(documents))
    else:
        build = context.builder.reprinted(documents, plan_of)
    if build.error is not None:
        raise PatchFailed(build.error)
    return list(build.documents)
