"""Runs kustomize on a staged copy of just what a build reads, within limits."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import staged
from ci_bot.core.memo import memoized
from ci_bot.core.objects import ObjectId, map_at
from ci_bot.core.structs import struct
from ci_bot.core.tools.programs import KUSTOMIZE
from ci_bot.core.tools.runner import SHORT_GO_RUN, cores, run_confined
from ci_bot.core.yaml.printing import as_json
from ci_bot.core.yaml.values import load_maps
from ci_bot.engine.builds.documents import Document, split_output
from ci_bot.engine.builds.limits import check_input, check_output
from ci_bot.engine.builds.outputs import Outputs
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import join
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.kustomize.plan import Plan

_NOT_FOUND = re.compile(r"(?:lstat|open) /([^:]+): no such file")
# Errors are compared, and Go prints addresses that differ from run to run.
_ADDRESS = re.compile(r"\b0x[0-9a-f]{9,}")
# Each level of nesting quotes the message once more.
_ESCAPED_QUOTE = re.compile(r'(?<!\\)\\+"')
_NAME = ".ci-bot-merge-schema.json"
_MERGING = {"patches", "patchesStrategicMerge", "transformers"}
_MOST_IN_A_BATCH = 120
_Result = TypeVar("_Result")


@struct
class Build:
    documents: tuple[Document, ...] = ()
    # kustomize's own words, which may quote a Secret. Paths start at the artifact's root.
    error: str | None = None

    def may_give(self, kind: str, name: str = "") -> bool:
        """Whether substitution, or a ResourceSet, could make such an object of the output."""
        return any(
            (built == kind or "$" in built) and (not name or name in names or "$" in names)
            for built, names in self._names_by_kind.items()
        )

    @cached_property
    def _names_by_kind(self) -> dict[str, set[str]]:
        """`$` stands for any kind or name."""
        names: dict[str, set[str]] = {}
        for identity in (each.id for each in self.documents):
            if identity.group_kind == RESOURCE_SET:
                return {"$": {"$"}}
            name = "$" if "$" in identity.name else identity.name
            names.setdefault(identity.kind, set()).add(name)
        return names


class Builder:
    """Builds equal plans once: across sides, clusters and runs."""

    def __init__(
        self, on_progress: Callable[[int, int], None] | None = None, shortcuts: bool = True
    ) -> None:
        self._cache, self._shortcuts = Outputs(), shortcuts
        self._tool = KUSTOMIZE.identity()
        # One more than there are cores, since a thread also stages files and reads output.
        self._pool = ThreadPoolExecutor(cores() + 1, thread_name_prefix="build")
        self._builds: dict[str, Future[Build]] = {}
        self._lock = threading.Lock()
        self._on_progress = on_progress
        self._streams: list[tuple[Plan, Sequence[Document]]] = []
        self._finished = 0
        # The folder of each build that the cache did not have.
        self.ran: list[str] = []

    def build(self, plan: Plan) -> Build:
        """Raises `OverLimit`."""
        return self.start(plan).result()

    def start(self, plan: Plan) -> "Future[Build]":
        assert not plan.reads.outside, "such a plan must be refused"
        with self._lock:
            if plan.digest not in self._builds:
                self._builds[plan.digest] = self._cached(plan) or self._submit(plan)
            return self._builds[plan.digest]

    def in_turn(self, work: Callable[[], _Result]) -> Future[_Result]:
        """For another tool's run, which then queues for a core with the builds."""
        return self._pool.submit(work)

    def reprinted(
        self, stream: Sequence[Document], plan_of: Callable[[Sequence[Document]], Plan]
    ) -> Build:
        """A build that only reads and prints. All that wait for a core by then share one run."""
        plan = plan_of(stream)
        with self._lock:
            if plan.digest not in self._builds:
                self._builds[plan.digest] = found = self._cached(plan) or Future()
                if not found.done():
                    self._streams.append((plan, stream))
                    self._pool.submit(self._reprint, plan_of)
        return self._builds[plan.digest].result()

    def _reprint(self, plan_of: Callable[[Sequence[Document]], Plan]) -> None:
        batch: dict[Plan, set[ObjectId]] = {}
        together: list[Document] = []
        with self._lock:
            for plan, stream in list(self._streams):
                ids = {_as_kustomize_sees(each) for each in stream}
                fits = len(together) + len(stream) <= _MOST_IN_A_BATCH
                if not batch or (fits and all(map(ids.isdisjoint, batch.values()))):
                    self._streams.remove((plan, stream))
                    batch[plan] = ids
                    together += stream
        printed: tuple[Document, ...] | str = ""
        if len(batch) > 1:
            with suppress(CiBotError, OSError):  # each is then built alone, and says why
                whole = plan_of(together)
                printed = _run(whole, whole.inputs)
        is_whole = not isinstance(printed, str) and len(printed) == len(together)
        for plan, ids in batch.items():
            try:
                own = tuple(
                    e for e in printed if isinstance(e, Document) and _as_kustomize_sees(e) in ids
                )
                if is_whole and len(own) == len(ids):
                    self._cache.put(self._tool + plan.digest, own)
                    self._builds[plan.digest].set_result(Build(own))
                else:
                    self.ran.append(plan.folder)
                    self._builds[plan.digest].set_result(self._build(plan))
            except Exception as error:  # for the thread that waits
                self._builds[plan.digest].set_exception(error)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _cached(self, plan: Plan) -> "Future[Build] | None":
        if not self._shortcuts or (stored := self._cache.get(self._tool + plan.digest)) is None:
            return None
        done: Future[Build] = Future()
        done.set_result(_as_build(stored))
        return done

    def _submit(self, plan: Plan) -> "Future[Build]":
        self.ran.append(plan.folder)
        return self._pool.submit(self._build, plan)

    def _build(self, plan: Plan) -> Build:
        result = _run(plan, plan.inputs, self._shortcuts)
        if _misses_a_file(plan, result):
            # The digest does not cover what was read, so this result is not kept.
            result = _run(plan, plan.artifact.tree.files, self._shortcuts)
        elif self._shortcuts:
            self._cache.put(self._tool + plan.digest, result)
        self._finished += 1
        if self._on_progress:
            self._on_progress(self._finished, len(self.ran))
        return _as_build(result)


def _as_kustomize_sees(printed: Document) -> ObjectId:
    return printed.id._replace(namespace=printed.id.namespace or "default")


def _as_build(result: tuple[Document, ...] | str) -> Build:
    if isinstance(result, str):
        return Build(error=_ESCAPED_QUOTE.sub('"', _ADDRESS.sub("0x", result)))
    return Build(result)


def _misses_a_file(plan: Plan, result: tuple[Document, ...] | str) -> bool:
    if not isinstance(result, str):
        return False
    tree = plan.artifact.tree
    return any(p in tree.files or tree.is_folder(p) for p in _NOT_FOUND.findall(result))


def _run(plan: Plan, paths: Iterable[str], small_schema: bool = True) -> tuple[Document, ...] | str:
    tree = plan.artifact.tree
    tree.blobs.load(tree.files[path] for path in paths)
    files = {path: tree.read(path) for path in paths} | plan.written
    files |= (files_for(plan) if small_schema else {}) | _with_merge_keys(plan, files)
    check_input(plan, files)
    with staged("build", files, (plan.folder, *plan.reads.folders)) as stage:
        arguments = ["build", "--load-restrictor", "LoadRestrictionsNone", str(stage / plan.folder)]
        outcome = run_confined(KUSTOMIZE.path(), arguments, stage, environment=SHORT_GO_RUN)
    if outcome.ok:
        check_output(plan, outcome.stdout)
        return split_output(outcome.stdout)
    lines = outcome.stderr.replace(str(stage), "").splitlines()
    said = "\n".join(line for line in lines if not line.startswith("# Warning"))
    return said.removeprefix("Error: ")


def files_for(plan: Plan) -> dict[str, bytes]:
    """What to write over a staged build so that it uses the small schema, where that is safe."""
    used = {name for fields in plan.all_fields for name in fields}
    # The user's own kustomize may have other merge keys.
    if os.environ.get(KUSTOMIZE.setting) or plan.fields is None:
        return {}
    if used.isdisjoint(_MERGING) or "openapi" in used:
        return {}
    top = as_json(plan.fields | {"openapi": {"path": _NAME}})
    return {
        plan.file or join(plan.folder, kustomization_file.NAMES[0]): top.encode(
            errors="surrogateescape"
        ),
        join(plan.folder, _NAME): _schema(),
    }


def _with_merge_keys(plan: Plan, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """kustomize takes an `openapi` file instead of its own schemas. The controller takes both."""
    merged = {}
    for path in (e.target for e in plan.reads.references if e.field == ("openapi", "path")):
        for own in load_maps(files.get(path, b""))[:1]:
            definitions = json.loads(_schema())["definitions"] | map_at(own, "definitions")
            merged[path] = as_json(own | {"definitions": definitions}).encode()
    return merged


@memoized
def _schema() -> bytes:
    return Path(__file__).with_name("merge_schema.json").read_bytes()
