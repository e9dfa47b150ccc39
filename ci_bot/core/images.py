"""References to container images, as the kubelet reads them."""

import re
from typing import NamedTuple

# One registry under several names.
DOCKER_HUB = frozenset({"docker.io", "index.docker.io", "registry-1.docker.io"})

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?")
_STEP = re.compile(r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_LONGEST_NAME = 255


class InvalidImage(ValueError):
    """Its text is a clause that says why."""


class Image(NamedTuple):
    host: str
    path: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "Image":
        rest, at, digest = text.partition("@")
        host, slash, path = rest.partition("/")
        is_host = "." in host or ":" in host or host == "localhost" or host != host.lower()
        if not (slash and is_host):
            host, path = "docker.io", rest
        path, colon, tag = path.partition(":")
        if at and not _DIGEST.fullmatch(digest):
            raise InvalidImage("a digest is `sha256:` and 64 hex digits")
        if colon and not tag:
            raise InvalidImage("its tag is empty")
        if colon and not _TAG.fullmatch(tag):
            raise InvalidImage(
                "a tag has up to 128 letters, digits, `_`, `.` and `-`, and does not start with "
                "the last two"
            )
        steps = [host] if not _HOST.fullmatch(host) else []
        if len(path) > _LONGEST_NAME or not all(map(_STEP.fullmatch, steps + path.split("/"))):
            raise InvalidImage(
                "a name has lower-case letters and digits, with `/`, `.`, `_` or `-` between them, "
                "and no scheme"
            )
        if host in DOCKER_HUB:
            host, path = "docker.io", path if "/" in path else f"library/{path}"
        return cls(host, path, tag, digest)

    @property
    def version(self) -> str:
        """What is pulled. Beside a digest, a tag is only a comment."""
        return self.digest or self.tag or "latest"
