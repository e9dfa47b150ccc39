"""How a source or a remote base names its repository, and which revision it follows."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import parse_qs

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId, map_at, text_at
from ci_bot.core.structs import struct

GROUP = "source.toolkit.fluxcd.io"
# Each kind of source, with the fields of its `ref`. Of those that are set, the first wins.
REF_FIELDS = {
    "GitRepository": ("commit", "name", "semver", "tag", "branch"),
    "OCIRepository": ("digest", "semver", "tag"),
    "HelmRepository": (),
    "HelmChart": (),
    "Bucket": (),
}

# The fields of a source that decide what it gives.
CONTENT_FIELDS = (
    *("url", "type", "ref", "layerSelector", "insecure", "ignore", "include"),
    *("recurseSubmodules", "sparseCheckout"),
)
LOGIN_FIELDS = ("secretRef", "certSecretRef", "serviceAccountName", "proxySecretRef")

_URL = re.compile(
    r"(?:[\w+]+://)?(?:[^@/]*@)?(?P<host>[^/:]+)(?::\d+(?=/))?[/:]*(?P<path>.*)", re.S
)
_HOST = re.compile(
    r"(?:git::)?(?:"
    r"(?P<url>(?:https?|ssh)://[^/]+/)"
    r"|(?P<scp>[a-z][a-z0-9-]*@[^:/]+)[:/]"
    r"|github\.com[:/]"
    r")",
    re.IGNORECASE,
)


class Ref(NamedTuple):
    kind: str  # branch, tag, semver, commit or ref
    name: str

    def __str__(self) -> str:
        return f"{'version range' if self.kind == 'semver' else self.kind} {self.name}"


def winning_ref(kind: str, spec: object) -> tuple[str, str]:
    """The field of `ref` that counts, and its value. Both are empty if none is set."""
    fields = ((name, text_at(spec, "ref", name)) for name in REF_FIELDS.get(kind, ()))
    return next((each for each in fields if each[1]), ("", ""))


def ref_of(spec: object) -> Ref:
    """Of a GitRepository."""
    field, name = winning_ref("GitRepository", spec)
    return named_ref(name) if field == "name" else Ref(field or "branch", name or "master")


def named_ref(name: str) -> Ref:
    for prefix, kind in (("refs/heads/", "branch"), ("refs/tags/", "tag")):
        if name.startswith(prefix):
            return Ref(kind, name.removeprefix(prefix))
    return Ref("ref", name)


def repository_key(url: str) -> str:
    """The same for the HTTPS and SSH addresses of one repository."""
    if not (parts := _URL.fullmatch(url.strip().lower())):
        return ""
    host = parts["host"].removeprefix("ssh.").removeprefix("altssh.")
    path = parts["path"].rstrip("/").removesuffix(".git")
    # Azure DevOps and Bitbucket Server spell the path differently for each protocol.
    path = re.sub(r"^(v3|scm)/", "", path).replace("/_git/", "/")
    return f"{host}/{path}"


@struct
class GitRef:
    """A GitRepository's `spec.ref`. Of the fields that are set, the first counts."""

    commit: str = ""
    name: str = ""
    semver: str = ""
    tag: str = ""
    branch: str = ""
    # kustomize's `?ref=`: a commit, a tag, a branch or HEAD.
    loose: str = ""

    @classmethod
    def of(cls, ref: object) -> "GitRef":
        return cls(*(text_at(ref, key) for key in REF_FIELDS["GitRepository"]))

    @property
    def pinned(self) -> str:
        """The commit, if no server has to be asked for it."""
        commit = self.commit or self.loose
        return commit.lower() if re.fullmatch(r"[0-9a-fA-F]{40}", commit) else ""

    @property
    def names(self) -> list[str]:
        """The full names that it may stand for, unless it is a range."""
        if self.loose:
            return [self.loose, *(f"refs/{p}{self.loose}" for p in ("", "tags/", "heads/"))]
        if self.name:
            return [self.name]
        return [f"refs/tags/{self.tag}" if self.tag else f"refs/heads/{self.branch or 'master'}"]

    def __str__(self) -> str:
        kinds = {
            "commit": self.commit,
            "ref": self.name or self.loose,
            "tag that matches": self.semver,
            "tag": self.tag,
            "branch": self.branch or "master",
        }
        return next(f"{kind} {value}" for kind, value in kinds.items() if value)


@struct
class OciRef:
    """An OCIRepository's `spec.ref`. Of the fields that are set, the first counts."""

    digest: str = ""
    semver: str = ""
    tag: str = ""
    semver_filter: str = ""

    @classmethod
    def of(cls, ref: object) -> "OciRef":
        return cls(*(text_at(ref, key) for key in (*REF_FIELDS["OCIRepository"], "semverFilter")))


@struct
class Fetched:
    tree: Tree
    # A commit id, a manifest's digest or a chart's version.
    revision: str
    tag: str = ""  # of an OCI artifact that was found by its tag


@struct
class RemoteFiles:
    """What a URL in a kustomization.yaml stands for: a file or a folder of the tree."""

    tree: Tree
    path: str


def without_user(url: str) -> str:
    """A URL that may be shown: what stands before an @ can be a token."""
    scheme, separator, rest = url.partition("://")
    authority, slash, path = rest.partition("/")
    if scheme == "ssh" and ":" not in authority.rpartition("@")[0]:
        return url
    return scheme + separator + authority.rpartition("@")[2] + slash + path


@struct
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


def source_named(holder: ObjectId, reference: object) -> ObjectId:
    kind, name, namespace = (text_at(reference, key) for key in ("kind", "name", "namespace"))
    return holder.beside(GROUP, kind, name, namespace)


def logs_in(spec: Json) -> bool:
    return any(map(spec.get, LOGIN_FIELDS)) or spec.get("provider") not in (None, "generic")


def address_of(source: Json, user: Json | None) -> str:
    """What a host grants or refuses as a whole. In a registry, that is each chart."""
    url = text_at(source, "spec", "url").rstrip("/")
    if source.get("kind") != "HelmRepository" or not url.startswith("oci://") or not user:
        return url
    spec = map_at(user, "spec", "chart", "spec") or map_at(user, "spec")
    return f"{url}/{text_at(spec, 'chart')}"
