"""Single files by URL. Apart from `downloads`, which every review imports, to start faster."""

import json
from contextlib import suppress

from ci_bot.core.text import code
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import MissingOrHidden, Offline
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.policy import Response, Url


def current_file(http: Http, downloads: Downloads, url: Url) -> bytes:
    """A file that may change. It is downloaded only if the server says that it has."""
    http.policy.check_name(url)
    key = ("file", str(url))
    kept = downloads.read(key)
    conditions, _, content = (kept or b"{}").partition(b"\n")
    if http.settings.offline:
        if kept is None:
            raise Offline
        return content
    response = http.request(url, {"Accept-Encoding": "gzip", **json.loads(conditions)})
    if response.status == 304 and kept is not None:
        return content
    content = body_of(http, response, url)
    downloads.write(key, json.dumps(_conditions(response)).encode() + b"\n" + content)
    return content


def body_of(http: Http, response: Response, url: Url) -> bytes:
    if response.status in (404, 410):
        raise MissingOrHidden(f"{code(str(url).partition('?')[0])} does not exist")
    if response.status != 200:
        raise http.refusal(response)
    return response.body


def _conditions(response: Response) -> dict[str, str]:
    headers = response.headers
    if "etag" in headers:
        return {"If-None-Match": headers["etag"]}
    from email.utils import parsedate_to_datetime  # slow to import

    with suppress(KeyError, ValueError, TypeError):
        # Times count in seconds, so a file written in this one may yet change unnoticed.
        if parsedate_to_datetime(headers["last-modified"]) < parsedate_to_datetime(headers["date"]):
            return {"If-Modified-Since": headers["last-modified"]}
    return {}
