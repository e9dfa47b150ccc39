"""Pulls from an OCI registry."""

import hashlib
import json
import re
from contextlib import suppress
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlencode, urljoin

from ci_bot.core.config.sources import Credential
from ci_bot.core.images import DOCKER_HUB
from ci_bot.core.matching import matcher
from ci_bot.core.objects import list_at, text_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code, listing
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import (
    BadDownload,
    Broken,
    Denied,
    NoSuchRepository,
    NotAllowed,
    NotFound,
    Unavailable,
    Unreachable,
    Untrusted,
)
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.policy import Response, Url
from ci_bot.flux.fetching.semver import Range, newest
from ci_bot.flux.sources import OciRef, without_user

_MANIFEST_TYPES = ", ".join(
    f"application/vnd.{name}+json"
    for name in (
        "oci.image.manifest.v1",
        "oci.image.index.v1",
        "docker.distribution.manifest.v2",
        "docker.distribution.manifest.list.v2",
    )
)
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_MOST_PAGES = 200
# Harbor has a code of its own.
_NO_MANIFEST = {"MANIFEST_UNKNOWN", "NOT_FOUND"}


@struct
class PulledLayer:
    content: bytes
    tag: str
    digest: str  # of the manifest


class Registry:
    """One repository in a registry."""

    def __init__(self, http: Http, downloads: Downloads, url: str, insecure: bool) -> None:
        self._http = http
        self._downloads = downloads
        self._shown = without_user(url).rstrip("/")
        host, _, self._name = self._shown.removeprefix("oci://").partition("/")
        if not url.startswith("oci://") or not _NAME.fullmatch(self._name):
            raise Broken(
                f"{code(self._shown)} is not the URL of an OCI repository",
                "Write `oci://host/name` in lower case, without a tag.",
            )
        if host in DOCKER_HUB:
            host = "registry-1.docker.io"
            self._name = self._name if "/" in self._name else f"library/{self._name}"
        self._base = Url.parse(f"https://{host}/v2/{self._name}/")
        http.policy.check_name(self._base)
        self._plain = Url.parse(f"http://{host}/v2/{self._name}/")
        self._may_be_plain = insecure or self._base.is_loopback
        self._authorization = ""
        # The service that issues the registry's tokens, if our login was kept from it.
        self._stranger: Url | None = None

    def pull(self, ref: OciRef, media_types: tuple[str, ...] = ()) -> PulledLayer:
        """The first layer of one of these types, or the first of all."""
        if ref.digest:
            tag, digest = "", ref.digest
        elif "@" in ref.tag and not ref.semver:  # a tag that is pinned
            tag, _, digest = ref.tag.partition("@")
        else:
            key = ("oci tag", self._shown, repr(ref))
            version = "" if ref.semver else ref.tag.replace("_", "+")
            found = self._downloads.moving(key, lambda: self._resolve(ref), version)
            tag, digest = found.split("@")
        manifest = _json(self._content("manifests", digest))
        if choices := list_at(manifest, "manifests"):
            usual = [m for m in choices if text_at(m, "platform", "architecture") == "amd64"]
            manifest = _json(self._content("manifests", text_at((usual or choices)[0], "digest")))
        layers = list_at(manifest, "layers")
        for layer in layers:
            if not media_types or text_at(layer, "mediaType") in media_types:
                return PulledLayer(self._content("blobs", text_at(layer, "digest")), tag, digest)
        present = listing(text_at(layer, "mediaType") for layer in layers)
        wanted = f" of type {code(media_types[0])}" if media_types else ""
        raise Broken(
            f"{code(f'{self._shown}:{tag or digest}')} has no layer{wanted}",
            f"Its layers are of type {present}." if present else "",
        )

    def look_up(self, version: str) -> None:
        """Raises `NotFound` only on the registry's own word: any web server can answer 404."""
        response = self._request(f"manifests/{version}", "HEAD")
        if response.status == 200 and "docker-content-digest" in response.headers:
            return
        response = self._request(f"manifests/{version}")
        answer = _json(response.body)
        if response.status == 200 and value_at(answer, "schemaVersion"):
            return
        codes = {text_at(each, "code") for each in list_at(answer, "errors")}
        name = code(self._shown.removeprefix("oci://"))
        if response.status == 404 and "NAME_UNKNOWN" in codes:
            raise NoSuchRepository(f"the registry shows no repository {name}")
        if response.status == 404 and codes & _NO_MANIFEST:
            if _DIGEST.fullmatch(version):
                raise NotFound(f"{name} has no such digest")
            raise NotFound(f"{name} has no tag {code(version)}", self._nearest_tags(version))
        if response.status in (200, 404):
            raise Unavailable(f"{code(self._base.authority)} does not answer as a registry does")
        raise self._refusal(response)

    def _nearest_tags(self, wanted: str) -> str:
        try:
            tags = self._tags()
        except (Unavailable, NotFound):
            return ""
        close = get_close_matches(wanted, tags) or newest(tags)
        return f"Use one that exists. The nearest: {listing(close)}." if close else ""

    def _resolve(self, ref: OciRef) -> str:
        tag = self._highest(ref) if ref.semver else ref.tag or "latest"
        if not _TAG.fullmatch(tag):
            raise Broken(f"{code(tag)} is not a valid tag", "In a tag, write `_` for `+`.")
        digest = self._downloads.once(("oci digest", self._shown, tag), lambda: self._digest(tag))
        return f"{tag}@{digest}"

    def _digest(self, tag: str) -> str:
        # Registries count a GET against their rate limit, and a HEAD not.
        response = self._request(f"manifests/{tag}", "HEAD")
        digest = response.headers.get("docker-content-digest", "")
        if response.status == 200 and _DIGEST.fullmatch(digest):
            return digest
        response = self._request(f"manifests/{tag}")
        if response.status == 404 and b"NAME_UNKNOWN" not in response.body:
            with suppress(Unavailable):
                self._tags()  # fails in the same way if the whole repository is not to be seen
            raise NotFound(f"{code(self._shown)} has no tag {code(tag)}", self._suggestion())
        return f"sha256:{hashlib.sha256(self._body(response)).hexdigest()}"

    def _highest(self, ref: OciRef) -> str:
        wanted = Range(ref.semver)
        if not (passes := matcher(ref.semver_filter, whole=False)):
            raise Unavailable(f"ci-bot cannot read the filter {code(ref.semver_filter)}")
        tags = filter(passes, self._tags())
        if best := wanted.highest(tag.replace("_", "+") for tag in tags):
            return best.replace("+", "_")
        raise NotFound(
            f"no tag of {code(self._shown)} matches {code(ref.semver)}", self._suggestion()
        )

    def _suggestion(self) -> str:
        try:
            latest = newest(self._tags())
        except (Unavailable, NotFound):
            return ""
        return f"Use one that exists. The newest are {listing(latest)}." if latest else ""

    def _tags(self) -> list[str]:
        return self._downloads.once(("oci tags", self._shown), self._list_tags)

    def _list_tags(self) -> list[str]:
        tags: list[str] = []
        page = "tags/list?n=1000"
        for _ in range(_MOST_PAGES):
            response = self._request(page)
            tags += map(str, list_at(_json(self._body(response)), "tags"))
            following = re.match(r"\s*<[^>?]*(\?[^>]*)>", response.headers.get("link", ""))
            if not following:
                return tags
            page = f"tags/list{following[1]}"
        raise Unavailable(f"{code(self._shown)} has too many tags to list")

    def _content(self, kind: str, digest: str) -> bytes:
        if not _DIGEST.fullmatch(digest):
            raise Broken(f"{code(digest)} is not a digest", "Write `sha256:` and 64 hex digits.")

        def download() -> bytes:
            response = self._request(f"{kind}/{digest}")
            if response.status == 404 and b"NAME_UNKNOWN" not in response.body:
                raise NotFound(f"{code(self._shown)} has no digest {code(digest)}")
            algorithm, _, expected = digest.partition(":")
            if hashlib.new(algorithm, self._body(response)).hexdigest() != expected:
                raise BadDownload(f"what {code(self._shown)} sent does not have its digest")
            return response.body

        return self._downloads.fixed(("oci", self._shown, digest), download)

    def _body(self, response: Response) -> bytes:
        if response.status == 404:
            raise NoSuchRepository(f"there is no repository {code(self._shown)}", "Check the URL.")
        if response.status != 200:
            raise self._refusal(response)
        return response.body

    def _refusal(self, response: Response) -> Unavailable:
        if self._stranger and response.status in (401, 403):
            return self._login_not_sent(self._stranger)
        return self._http.refusal(response)

    def _login_not_sent(self, service: Url) -> Denied:
        registry, other = code(self._base.authority), code(service.authority)
        self._http.denied.add(service.authority)
        return Denied(
            f"{registry} takes its logins at {other}, to which ci-bot sent none",
            f"List the credentials of {registry} for {other} too, in "
            f"{self._http.settings.name('credentials')}.",
        )

    def _request(self, path: str, method: str = "GET") -> Response:
        base = self._base
        try:
            response = self._send(base, path, method)
        except (Untrusted, NotAllowed, Unreachable) as failure:
            if not self._may_be_plain or base == self._plain:
                raise
            try:
                response = self._send(self._plain, path, method)
            except NotAllowed:
                if isinstance(failure, Unreachable):
                    raise failure from None
                raise
            if self._base != self._plain:
                self._authorization = ""
            self._base = base = self._plain
        if response.status == 401 and response.url.origin == base.origin:
            self._authorization = self._sign_in(response.headers.get("www-authenticate", ""))
            response = self._send(base, path, method)
        return response

    def _send(self, base: Url, path: str, method: str) -> Response:
        accept = {"Accept": _MANIFEST_TYPES} if path.startswith("manifests") else {}
        # What was granted over TLS is not repeated in clear.
        granted = self._authorization if base == self._base else ""
        url = Url.parse(f"{base}{path}")
        return self._http.request(url, accept, method=method, authorization=granted)

    def _sign_in(self, challenge: str) -> str:
        own = self._http.policy.credential(self._base)
        details = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer") or "realm" not in details:
            if own is None:
                raise self._http.denial(self._base)
            return own.basic
        query = {"service": details.get("service", ""), "scope": f"repository:{self._name}:pull"}
        realm = urljoin(str(self._base), details["realm"])
        url = Url.parse(f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}")
        login = own.basic if own and self._may_see_the_login(url, own) else ""
        self._stranger = url if own and not login else None
        response = self._http.request(url, authorization=login)
        # An expired login must not hide what is public.
        if login and response.status in (401, 403):
            response = self._http.request(url, authorization="")
        if response.status in (401, 403):
            raise self._login_not_sent(url) if self._stranger else self._http.denial(self._base)
        answer = _json(response.body)
        token = text_at(answer, "token") or text_at(answer, "access_token")
        if response.status != 200 or not re.fullmatch(r"[!-~]+", token):
            raise Unavailable(f"{code(url.authority)} gave no token for {code(self._shown)}")
        return f"Bearer {token}"

    def _may_see_the_login(self, service: Url, own: Credential) -> bool:
        """Only the registry's own login is ever sent, since the token goes to the registry."""
        # GitLab's registry is on another port of its host, or on `registry.` in front of its name.
        is_at_home = self._base.host in (service.host, f"registry.{service.host}")
        theirs = self._http.policy.credential(service)
        return (is_at_home and service.scheme == "https") or bool(
            theirs and theirs.basic == own.basic
        )


def _json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
