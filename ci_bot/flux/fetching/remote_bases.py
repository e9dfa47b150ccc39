"""The forms in which a kustomization.yaml names something outside its repository."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import parse_qs

_HOST = re.compile(
    r"(?:git::)?(?:"
    r"(?P<url>(?:https?|ssh)://[^/]+/)"
    r"|(?P<scp>[a-z][a-z0-9-]*@[^:/]+)[:/]"
    r"|github\.com[:/]"
    r")",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class RemoteBase:
    """A folder of a git repository."""

    repository: str
    folder: str
    ref: str
    submodules: bool
    # The URL says where the repository's name ends, so it is no link to a file.
    explicit: bool

    @property
    def over_ssh(self) -> bool:
        return not self.repository.lower().startswith("http")


def may_be_file(entry: str, likely: bool = False) -> bool:
    """`likely`: and nothing in it says that it is a repository."""
    if not entry.lower().startswith(("http://", "https://")):
        return False
    base = parse_remote_base(entry)
    return not likely or has_file_ending(entry) or not (base and base.explicit)


def has_file_ending(entry: str) -> bool:
    return entry.partition("?")[0].endswith((".yaml", ".yml", ".json"))


def parse_remote_base(entry: str) -> RemoteBase | None:
    address, _, query = entry.partition("?")
    if not (host := _HOST.match(address)):
        return None
    path = address[host.end() :]
    marked = (
        re.fullmatch(r"(.*?_git/[^/]*)(.*)", path)
        or re.fullmatch(r"(.*?)//(.*)", path)
        or re.fullmatch(r"(.*?\.git)(.*)", path)
    )
    parts = marked or re.fullmatch(r"([^/]*/[^/]*)(.*)", path)
    if not parts or not parts[1]:
        return None
    folder = posixpath.normpath(parts[2].lstrip("/"))
    if folder.split("/")[0] == "..":
        return None
    options = {name: values[0] for name, values in parse_qs(query).items()}
    prefix = host["url"] or (f"{host['scp']}:" if host["scp"] else "https://github.com/")
    ref = options.get("ref") or options.get("version") or ""
    return RemoteBase(
        repository=prefix + parts[1],
        folder="" if folder == "." else folder,
        ref=ref or "HEAD",
        submodules=options.get("submodules", "").lower() not in ("0", "f", "false"),
        explicit=bool(marked or ref),
    )
