"""Charts from a Helm repository that is served over HTTP."""

import json
import re
from typing import Any
from urllib.parse import urljoin

import yaml

from ci_bot.core.objects import list_at, map_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import Broken, NoSuchRepository, NotFound, Unavailable
from ci_bot.flux.fetching.files import current_file
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.policy import Url
from ci_bot.flux.fetching.semver import Range, newest

_DEEPEST = 100


def locate(http: Http, downloads: Downloads, url: Url, chart: str, version: str) -> list[str]:
    """The version that Flux would choose, its URL, and what pins its content."""
    path, mark, query = str(url).partition("?")
    folder = path.rstrip("/") + "/"

    def index() -> bytes:
        try:
            return current_file(http, downloads, Url.parse(f"{folder}index.yaml{mark}{query}"))
        except NotFound:
            raise NoSuchRepository(
                f"there is no Helm repository at {code(path)}: it has no `index.yaml`",
                "Check the URL.",
            ) from None

    def resolve() -> str:
        text = downloads.once(("helm index", url), index).decode(errors="replace")
        entry = _choose(_versions(text, chart, path), chart, version, path)
        if not (location := text_at(entry, "urls", 0)):
            raise Broken(f"the index of {code(path)} gives no URL for {code(chart)}")
        if "://" not in location:
            location = urljoin(folder, location) + mark + query
        pin = text_at(entry, "digest") or text_at(entry, "created")
        return json.dumps([text_at(entry, "version"), location, pin])

    return list(json.loads(downloads.moving(("helm chart", str(url), chart, version), resolve)))


def _choose(entries: list[Any], chart: str, wanted: str, url: str) -> Any:
    newest_first = sorted(entries, key=lambda entry: text_at(entry, "created"), reverse=True)
    by_version: dict[str, Any] = {}
    for entry in newest_first:
        by_version.setdefault(text_at(entry, "version"), entry)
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


def _versions(index: str, chart: str, url: str) -> list[Any]:
    """An index can have tens of megabytes, so parse only the chart's part where that is plain."""
    part = re.search(
        rf"(?m)^  {re.escape(chart)}:\n(?:(?:  - |   ).*\n|\n)++(?= {{0,2}}\w|\Z)", index + "\n"
    )
    if part and (entries := list_at(_parse(part[0]), chart)):
        return entries
    whole = _parse(index)
    if not isinstance(whole, dict) or "entries" not in whole:
        raise Unavailable(
            f"{code(url)} sent something that is not a Helm index, perhaps a sign-in page"
        )
    return list_at(map_at(whole, "entries"), chart)


def _parse(text: str) -> Any:
    """All scalars stay text: the version 1.10 is not a number."""
    try:
        if text.lstrip().startswith("{"):
            return json.loads(text)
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
