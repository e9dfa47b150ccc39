"""Charts from a Helm repository that is served over HTTP."""

import json
import re
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import urljoin

import yaml

from ci_bot.core.objects import list_at, map_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import Broken, NoSuchRepository, NotFound, Unavailable
from ci_bot.flux.fetching.files import CurrentFile
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.policy import Url
from ci_bot.flux.fetching.semver import Range, newest

_DEEPEST = 100
_ENTRIES = re.compile(rb"(?m)^entries: *\r?\n(?=( +)\S)")
_TOP_LEVEL = re.compile(rb"\n[^\s#]")
_NAME = re.compile(rb"""(["']?)([\w.+/-]+)\1: *(?:\[\]|null)?\s*""")


class _Entry(NamedTuple):
    version: str
    url: str
    digest: str
    created: str


# Where an index has each of those.
_FIELDS = (("version",), ("urls", 0), ("digest",), ("created",))


def locate(http: Http, downloads: Downloads, url: Url, chart: str, version: str) -> list[str]:
    """The version that Flux would choose, its URL, and what pins its content."""
    path, mark, query = str(url).partition("?")
    folder = path.rstrip("/") + "/"

    def index() -> CurrentFile:
        try:
            return CurrentFile(http, downloads, Url.parse(f"{folder}index.yaml{mark}{query}"))
        except NotFound:
            raise NoSuchRepository(
                f"there is no Helm repository at {code(path)}: it has no `index.yaml`",
                "Check the URL.",
            ) from None

    def resolve() -> str:
        question = ("helm versions", url, chart)
        file = downloads.once(("helm index", url), index)
        entries = downloads.once(question, lambda: _entries(downloads, file, chart, path))
        entry = _choose(entries, chart, version, path)
        if not (location := entry.url):
            raise Broken(f"the index of {code(path)} gives no URL for {code(chart)}")
        if "://" not in location:
            location = urljoin(folder, location) + mark + query
        return json.dumps([entry.version, location, entry.digest or entry.created])

    key = ("helm chart", str(url), chart, version)
    return list(json.loads(downloads.moving(key, resolve, version)))


def _entries(downloads: Downloads, index: CurrentFile, chart: str, url: str) -> list[_Entry]:
    """Read once for each content of the index."""
    if kept := downloads.read(("helm versions", index.digest, chart)):
        return [_Entry(*each) for each in json.loads(kept)]
    entries = [
        _Entry(*(text_at(each, *field) for field in _FIELDS))
        for each in _versions(index.read(), chart, url)
    ]
    downloads.write(("helm versions", index.digest, chart), json.dumps(entries).encode())
    return entries


def _choose(entries: list[_Entry], chart: str, wanted: str, url: str) -> _Entry:
    newest_first = sorted(entries, key=lambda entry: entry.created, reverse=True)
    by_version: dict[str, _Entry] = {}
    for entry in newest_first:
        by_version.setdefault(entry.version, entry)
    if not by_version:
        raise NotFound(f"{code(url)} has no chart {code(chart)}", "Check the chart's name.")
    if wanted and wanted in by_version:
        return by_version[wanted]
    if best := Range(wanted or "*").highest(by_version):
        return by_version[best]
    raise NotFound(
        f"{code(url)} has no version {code(wanted or '*')} of the chart {code(chart)}",
        f"Use one that exists. The newest are {listing(newest(by_version) or by_version)}.",
    )


def _versions(index: bytes, chart: str, url: str) -> list[Any]:
    """An index can have tens of megabytes, so parse only the chart's part where that is plain."""
    if parts := _parts(index):
        if chart not in parts:
            return []
        if entries := list_at(_parse(index[parts[chart]]), chart):
            return entries
    whole = _parse(index)
    if not isinstance(whole, dict) or "entries" not in whole:
        raise Unavailable(
            f"{code(url)} sent something that is not a Helm index, perhaps a sign-in page"
        )
    return list_at(map_at(whole, "entries"), chart)


def _parts(index: bytes) -> dict[str, slice]:
    """The lines of each chart. Empty unless every chart's name has a line to itself."""
    if not (entries := _ENTRIES.search(index)):
        return {}
    after = _TOP_LEVEL.search(index, entries.end())
    end = after.start() if after else len(index)
    # Whatever is indented as far as the first name is a name too, or starts an item of a list.
    lines = re.compile(rb"\n" + entries[1] + rb"(?![\s#]|-\s)(.*)")
    starts = {}
    for line in lines.finditer(index, entries.start(), end):
        if not (name := _NAME.fullmatch(line[1])):
            return {}
        starts[line.start()] = name[2].decode()
    return {starts[start]: slice(start, stop) for start, stop in pairwise([*starts, end])}


def _parse(content: bytes) -> Any:
    """All scalars stay text: the version 1.10 is not a number."""
    text = content.decode(errors="replace")
    try:
        if text.lstrip().startswith("{"):
            return json.loads(text, object_hook=_without_the_rest)
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):  # the C loader recurses without a limit
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > _DEEPEST:
                return None
        return yaml.load(text, yaml.CBaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


def _without_the_rest(mapping: dict[str, Any]) -> dict[str, Any]:
    """Most of a version's entry is descriptions, which would fill the memory."""
    is_a_version = isinstance(mapping.get("version"), str)
    return {field[0]: mapping.get(field[0]) for field in _FIELDS} if is_a_version else mapping
