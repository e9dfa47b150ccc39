"""Runs kustomize on a staged copy of just what a build reads, within limits."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from ci_bot.core.errors import OverLimit
from ci_bot.core.folders import staged
from ci_bot.core.frozen import frozen
from ci_bot.core.git.blobs import refuse_oversize
from ci_bot.core.memo import memoized
from ci_bot.core.objects import map_at
from ci_bot.core.text import code
from ci_bot.core.tools import confine
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.programs import KUSTOMIZE
from ci_bot.core.tools.runner import SHORT_GO_RUN, cores, run_confined
from ci_bot.core.yaml.parser import MOST_DEPTH, YamlError, YamlOverLimit
from ci_bot.core.yaml.printing import as_json
from ci_bot.core.yaml.values import load_all, load_maps
from ci_bot.engine.builds.contents import count_objects
from ci_bot.engine.builds.documents import Document, document, split_output
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.builds.reads import FileRole
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import join
from ci_bot.flux.kinds import RESOURCE_SET

# kustomize's time grows with the square of their number, and for these nears its limit.
MOST_OBJECTS = 5_000

_ALIAS = re.compile(rb"\*(?<=[\s\[,]\*)[\w-]+[\s\],}]")
# With fewer, a file cannot grow much more than a thousandfold.
_MANY_ALIASES = 20
# kustomize prints block style, so deep nesting shows at the start of a line.
_SIGNS_OF_DEPTH = (" " * (MOST_DEPTH // 3), "- " * (MOST_DEPTH // 6))
_NOT_FOUND = re.compile(r"(?:lstat|open) /([^:]+): no such file")
# Errors are compared, and Go prints addresses that differ from run to run.
_ADDRESS = re.compile(r"\b0x[0-9a-f]{9,}")
# Each level of nesting quotes the message once more.
_ESCAPED_QUOTE = re.compile(r'(?<!\\)\\+"')
_NAME = ".ci-bot-merge-schema.json"
_MERGING = {"patches", "patchesStrategicMerge", "transformers"}
_LARGE = 8192


def check_input(plan: Plan, files: Mapping[str, bytes]) -> None:
    if plan.reads.anything and not confine.landlock_version():
        raise OverLimit(
            f"{_build(plan)} patches the configuration of a transformer or generator, which could "
            "then name any file. That is built only where Landlock confines kustomize."
        )
    refuse_oversize({path: files[path] for path in plan.reads.paths()})
    resources = plan.reads.paths(FileRole.RESOURCE)
    if sum(files[path].count(b"kind") for path in resources) > MOST_OBJECTS:
        _check_count(plan, sum(count_objects(files[path]) for path in resources))
    for path in sorted(resources | plan.reads.paths(FileRole.PATCH, FileRole.PLUGIN)):
        if len(_ALIAS.findall(files[path])) > _MANY_ALIASES and (error := _breach(files[path])):
            raise OverLimit(
                f"{code(f'{path}:{error.line}')} is past a limit: {error.problem}. Use fewer."
            )


def check_output(plan: Plan, output: str) -> None:
    texts = output.split("\n---\n")
    _check_count(plan, len(texts))
    for text in texts:
        if any(sign in text for sign in _SIGNS_OF_DEPTH) and (error := _breach(text)):
            raise OverLimit(f"{_build(plan)} has an object that is {error.problem}. Flatten it.")


def _check_count(plan: Plan, objects: int) -> None:
    if objects > MOST_OBJECTS:
        raise OverLimit(
            f"{_build(plan)} has over {MOST_OBJECTS:,} objects. Split it into Kustomizations."
        )


def _breach(text: str | bytes) -> YamlOverLimit | None:
    try:
        list(load_all(text))
    except YamlError as error:
        return error if isinstance(error, YamlOverLimit) else None
    return None


def _build(plan: Plan) -> str:
    return f"The build of {code(plan.folder or '.')}"


@frozen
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

    def __init__(self, on_progress: Callable[[int, int], None] | None = None) -> None:
        self._cache = Outputs()
        self._tool = KUSTOMIZE.identity()
        self._pool = ThreadPoolExecutor(cores(), thread_name_prefix="build")
        self._builds: dict[str, Future[Build]] = {}
        self._lock = threading.Lock()
        self._on_progress = on_progress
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

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _cached(self, plan: Plan) -> "Future[Build] | None":
        if (stored := self._cache.get(self._tool + plan.digest)) is None:
            return None
        done: Future[Build] = Future()
        done.set_result(_as_build(stored))
        return done

    def _submit(self, plan: Plan) -> "Future[Build]":
        self.ran.append(plan.folder)
        return self._pool.submit(self._build, plan)

    def _build(self, plan: Plan) -> Build:
        result = _run(plan, plan.inputs)
        if _misses_a_file(plan, result):
            # The digest does not cover what was read, so this result is not kept.
            result = _run(plan, plan.artifact.tree.files)
        else:
            self._cache.put(self._tool + plan.digest, result)
        self._finished += 1
        if self._on_progress:
            self._on_progress(self._finished, len(self.ran))
        return _as_build(result)


def _as_build(result: tuple[Document, ...] | str) -> Build:
    if isinstance(result, str):
        return Build(error=_ESCAPED_QUOTE.sub('"', _ADDRESS.sub("0x", result)))
    return Build(result)


def _misses_a_file(plan: Plan, result: tuple[Document, ...] | str) -> bool:
    if not isinstance(result, str):
        return False
    tree = plan.artifact.tree
    return any(p in tree.files or tree.is_folder(p) for p in _NOT_FOUND.findall(result))


def _run(plan: Plan, paths: Iterable[str]) -> tuple[Document, ...] | str:
    tree = plan.artifact.tree
    tree.blobs.load(tree.files[path] for path in paths)
    files = {path: tree.read(path) for path in paths} | plan.written
    files |= files_for(plan) | _with_merge_keys(plan, files)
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


class Outputs:
    """A result is a build's documents, or its error."""

    def __init__(self) -> None:
        self._builds, self._parts = Cache("builds-3"), Cache("parts-1")
        self._known: dict[str, Document] = {}

    def get(self, key: str) -> tuple[Document, ...] | str | None:
        if (stored := self._builds.get(key)) is None:
            return None
        entries = json.loads(stored)
        if isinstance(entries, str):
            return entries
        found = [document(e) if isinstance(e, str) else self._part(e["part"]) for e in entries]
        # A part can be evicted before the builds that have it.
        return None if None in found else tuple(filter(None, found))

    def put(self, key: str, result: tuple[Document, ...] | str) -> None:
        entries = result if isinstance(result, str) else list(map(self._entry, result))
        self._builds.put(key, json.dumps(entries).encode())

    def _entry(self, each: Document) -> str | dict[str, str]:
        if len(each.text) < _LARGE:
            return each.text
        content = each.text.encode()
        digest = hashlib.sha256(content).hexdigest()
        if digest not in self._known:
            self._parts.put(digest, content)
            self._known[digest] = each
        return {"part": digest}

    def _part(self, digest: str) -> Document | None:
        if digest not in self._known and (content := self._parts.get(digest)) is not None:
            self._known[digest] = document(content.decode())
        return self._known.get(digest)
