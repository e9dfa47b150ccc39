"""Single files by URL. Apart from `downloads`, which every review imports, to start faster."""

import hashlib
import json
from contextlib import suppress

from ci_bot.core.text import code
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import MissingOrHidden
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.policy import Response, Url


class CurrentFile:
    """A file that may change. It is downloaded only if the server says that it has."""

    def __init__(self, http: Http, downloads: Downloads, url: Url) -> None:
        http.policy.check_name(url)
        self._http, self._downloads, self._url = http, downloads, url
        self._content: bytes | None = None
        # Apart from the content, which may be large and is often not needed.
        kept = downloads.read(("file state", str(url)))
        self.digest: str
        self.digest, conditions = json.loads(kept) if kept else ("", {})
        if not (kept and http.settings.offline):
            self._ask(conditions)

    def read(self) -> bytes:
        if self._content is None:
            kept = self._downloads.read(("file content", str(self._url)))
            if kept is not None and hashlib.sha256(kept).hexdigest() == self.digest:
                self._content = kept
            else:
                self._ask({})
        assert self._content is not None
        return self._content

    def _ask(self, conditions: dict[str, str]) -> None:
        response = self._http.request(self._url, {"Accept-Encoding": "gzip", **conditions})
        if response.status == 304 and conditions:
            return
        self._content = body_of(self._http, response, self._url)
        self.digest = hashlib.sha256(self._content).hexdigest()
        self._downloads.write(("file content", str(self._url)), self._content)
        state = json.dumps([self.digest, _conditions(response)])
        self._downloads.write(("file state", str(self._url)), state.encode())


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
