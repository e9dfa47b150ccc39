"""Everything that one review fetches."""

import re
from dataclasses import replace
from functools import cached_property, partial

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.tree import Tree
from ci_bot.core.images import Image
from ci_bot.core.text import code
from ci_bot.flux.fetching import archives, helm_index
from ci_bot.flux.fetching.downloads import Downloads
from ci_bot.flux.fetching.failures import (
    Broken,
    Denied,
    FetchFailed,
    MissingOrHidden,
    Unavailable,
    Unreachable,
)
from ci_bot.flux.fetching.files import CurrentFile, body_of
from ci_bot.flux.fetching.git import GitServer, submodule_urls
from ci_bot.flux.fetching.git_remote import over_http
from ci_bot.flux.fetching.http import Http
from ci_bot.flux.fetching.mirrors import mirrored, rewritten
from ci_bot.flux.fetching.oci import Registry
from ci_bot.flux.fetching.policy import Policy, Resolver, Url, system_resolver
from ci_bot.flux.fetching.semver import SemVer
from ci_bot.flux.sources import (
    Fetched,
    GitRef,
    OciRef,
    RemoteBase,
    RemoteFiles,
    has_file_ending,
    may_be_file,
    parse_remote_base,
)

_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html|\?xml)", re.I)
_LONGEST_FILE_NAME = 100  # well within what a file system takes
_DEEPEST_SUBMODULE = 10


class Fetcher:
    """Safe across threads. Every method raises `FetchFailed`, and the same one when asked again."""

    def __init__(
        self,
        settings: SourceSettings,
        blobs: Blobs,
        resolver: Resolver = system_resolver,
        *,
        anonymous: bool = False,
    ) -> None:
        if anonymous:  # what counts is whether the original lets anyone in
            settings = replace(settings.without_credentials(), mirrors=())
        self.settings = settings
        self._blobs = blobs
        self._resolver = resolver
        self._as_user = settings.own_machine and not anonymous
        self._http = Http(self.settings, Policy(self.settings, resolver))
        is_without_git_logins = settings.own_machine and anonymous
        scope = "user without credentials" if is_without_git_logins else settings.reach
        self._downloads = Downloads(scope, settings.offline)
        self._once = self._downloads.once

    def git(self, url: str, ref: GitRef, submodules: bool = False, depth: int = 0) -> Fetched:
        with mirrored(url, self.settings) as asked:
            server = GitServer(self._http, self._downloads, asked, self._as_user)
            commit = server.resolve(ref)
            tree = self._once(("tree", url, commit), lambda: server.tree(commit, self._blobs))
        self._keep_as_last(("git", url), commit)
        if submodules and tree.submodules:
            key = ("with submodules", url, commit, depth)
            return Fetched(self._once(key, lambda: self._with_submodules(tree, url, depth)), commit)
        return Fetched(tree, commit)

    def _with_submodules(self, tree: Tree, url: str, depth: int) -> Tree:
        if depth >= _DEEPEST_SUBMODULE:
            raise Unavailable(f"its submodules are nested more than {_DEEPEST_SUBMODULE} deep")
        files, symlinks = dict(tree.files), set(tree.symlinks)
        for path, address in submodule_urls(tree, url).items():
            inner = self.git(address, GitRef(tree.submodules[path]), True, depth + 1).tree
            files |= {f"{path}/{name}": blob for name, blob in inner.files.items()}
            symlinks |= {f"{path}/{name}" for name in inner.symlinks}
            archives.check_size(0, len(files), self.settings)
        return Tree(files, tree.blobs, frozenset(symlinks))

    def oci(self, url: str, ref: OciRef, media_type: str = "", insecure: bool = False) -> Fetched:
        def pull() -> Fetched:
            with mirrored(url, self.settings) as asked:
                registry = self._registry(asked, insecure)
                layer = registry.pull(ref, (media_type,) if media_type else ())
            tag = "" if "@" in ref.tag else layer.tag
            tree = self._unpacked(layer.content)
            self._keep_as_last(("oci", url, media_type), f"{tag}@{layer.digest}")
            return Fetched(tree, layer.digest, tag)

        return self._once(("artifact", url, ref, media_type, insecure), pull)

    def chart(self, repository: str, name: str, version: str, insecure: bool = False) -> Fetched:
        """A chart of a Helm repository, HTTP or OCI. The tree starts at the chart's folder."""

        def pull() -> Fetched:
            if repository.startswith("oci://"):
                with mirrored(f"{repository.rstrip('/')}/{name}", self.settings) as url:
                    chosen, archive = self._oci_chart(url, version, insecure)
            else:
                with mirrored(repository, self.settings) as url:
                    chosen, archive = self._indexed_chart(url, name, version)
            tree = self.unpack(archive)
            self._keep_as_last(("chart", repository, name), chosen, archive)
            return Fetched(tree, chosen)

        return self._once(("chart", repository, name, version, insecure), pull)

    def file(self, url: str) -> bytes:
        with mirrored(url, self.settings) as asked:
            address = Url.parse(asked)
            current = partial(CurrentFile, self._http, self._downloads, address)
            return self._once(address, lambda: current().read())

    def may_ask_about(self, image: Image) -> bool:
        """A reserved name stands in an example, unless it is that of a mirror."""
        asked = self._repository_of(image)
        try:
            is_reserved = Url.parse(asked.replace("oci", "https", 1)).is_reserved
            return not is_reserved or asked != f"oci://{image.host}/{image.path}"
        except Broken:  # such as a port beyond 65535
            return False

    def image(self, image: Image) -> None:
        """Raises `NotFound` if its registry says so. The answer is kept for this review only."""
        url = self._repository_of(image)
        self._once(("image", image), lambda: self._registry(url, False).look_up(image.version))

    @property
    def denied_hosts(self) -> set[str]:
        """Those that have asked for credentials so far."""
        return self._http.denied

    def remote(self, entry: str) -> RemoteFiles:
        """As kustomize-controller gets it: as a file or by git, with no credentials."""
        return self._once(("remote", entry), lambda: self._anonymous._remote(entry))

    def unpack(self, archive: bytes) -> Tree:
        """A packaged chart."""
        return chart_folder(self._unpacked(archive))

    def close(self) -> None:
        self._http.close()
        if "_anonymous" in self.__dict__:
            self._anonymous.close()

    @cached_property
    def _anonymous(self) -> "Fetcher":
        return Fetcher(self.settings, self._blobs, self._resolver, anonymous=True)

    def _keep_as_last(self, source: tuple[str, ...], revision: str, archive: bytes = b"") -> None:
        """For `LastResolved`."""
        if not self.settings.offline:
            self._downloads.update(("last", *source), f"{revision}\n".encode() + archive)

    def _remote(self, entry: str) -> RemoteFiles:
        base = None if has_file_ending(entry) and may_be_file(entry) else parse_remote_base(entry)
        ways = [partial(self._remote_file, entry)] if may_be_file(entry) else []
        if base:
            place = 1 if may_be_file(entry, likely=True) else 0
            ways.insert(place, partial(self._remote_folder, base))
        if not ways:
            raise Broken("it is not a URL that kustomize-controller can fetch")
        try:
            return ways[0]()
        except FetchFailed as failure:
            if len(ways) == 1 or isinstance(failure, Unreachable):
                raise
            try:
                return ways[1]()
            except (MissingOrHidden, Unavailable) as second:
                # Where there is no such file, what git says is the more telling.
                by_git = base and not base.explicit and isinstance(second, Unavailable)
                raise (second if by_git else failure) from None

    def _remote_file(self, url: str) -> RemoteFiles:
        content = self.file(url)
        if _WEB_PAGE.match(content):
            raise Denied(
                f"{code(Url.parse(url).authority)} sends a web page, such as one to sign in"
            )
        name = Url.parse(url).target.partition("?")[0].rpartition("/")[2]
        name = name[-_LONGEST_FILE_NAME:].strip(".") or "file"
        return RemoteFiles(Tree.of({name: content}, self._blobs), name)

    def _remote_folder(self, base: RemoteBase) -> RemoteFiles:
        if base.over_ssh:
            self._http.policy.check_name(over_http(base.repository))
            raise Denied("SSH asks for credentials")
        tree = self.git(base.repository, GitRef(loose=base.ref), base.submodules).tree
        if not tree.is_folder(base.folder):
            raise Broken(f"it has no folder {code(base.folder)} at {code(base.ref)}")
        return RemoteFiles(tree, base.folder)

    def _repository_of(self, image: Image) -> str:
        return rewritten(f"oci://{image.host}/{image.path}", self.settings)

    def _registry(self, url: str, insecure: bool) -> Registry:
        key = ("registry", url, insecure)
        return self._once(key, lambda: Registry(self._http, self._downloads, url, insecure))

    def _oci_chart(self, url: str, version: str, insecure: bool) -> tuple[str, bytes]:
        exact = OciRef(tag=version.replace("+", "_"))
        # Helm lists only the tags that are strict versions, so a range never finds v1.2.3.
        ranged = OciRef(semver=version or "*", semver_filter="^[0-9]")
        ref = exact if SemVer.parse(version) else ranged
        layer = self._registry(url, insecure).pull(ref, _CHART_LAYERS)
        return layer.tag.replace("_", "+"), layer.content

    def _indexed_chart(self, repository: str, name: str, version: str) -> tuple[str, bytes]:
        url = Url.parse(repository)
        self._http.policy.check_name(url)
        chosen, location, pin = helm_index.locate(self._http, self._downloads, url, name, version)
        if location.startswith("oci://"):
            raise Broken(
                f"the index gives an `oci://` URL for version {code(chosen)}, which Flux does not "
                "follow from an HTTP repository",
                "Use a HelmRepository with `type: oci`, or an OCIRepository, for that registry.",
            )
        with mirrored(location, self.settings) as asked:
            download = partial(self._archive, Url.parse(asked))
            return chosen, self._downloads.fixed(("chart", asked, pin), download)

    def _archive(self, url: Url) -> bytes:
        content = body_of(self._http, self._http.request(url), url)
        if not content.startswith(archives.GZIP):
            raise Unavailable(f"{code(url.authority)} sent no chart, perhaps a sign-in page")
        return content

    def _unpacked(self, archive: bytes) -> Tree:
        return Tree.of(archives.unpack(archive, self.settings), self._blobs)


def chart_folder(package: Tree) -> Tree:
    """Helm drops the first folder of every path in a package, whatever its name."""
    files = {path.partition("/")[2]: blob for path, blob in package.files.items() if "/" in path}
    if "Chart.yaml" not in files:
        raise Broken("the archive is not a packaged Helm chart: it has no `Chart.yaml`")
    if any(path.rpartition("/")[0] in files for path in files):
        raise Broken("the archive holds one name both as a file and as a folder")
    files.pop(".helmignore", None)  # it was applied when the chart was packaged
    return replace(package, files=files)
