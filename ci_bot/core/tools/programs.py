"""Finds a pinned program, installing it on first need: from conda-forge, or else its makers."""

import fcntl
import os
import shutil
import sys
from pathlib import Path

from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import data_folder, private_folder
from ci_bot.core.structs import struct


class ProgramUnavailable(CiBotError):
    pass


@struct
class Program:
    name: str
    package: str
    version: str
    # The makers' own build for Linux and its checksums, and the processors on which it is taken
    # in place of conda-forge's.
    release: tuple[str, str] | None = None
    release_for: tuple[str, ...] = ("arm64",)

    @property
    def setting(self) -> str:
        """The environment variable that names the user's own binary."""
        return f"CI_BOT_{self.name.upper().replace('-', '_')}_PATH"

    def path(self) -> Path:
        if own := os.environ.get(self.setting):
            if found := shutil.which(own):
                return Path(found).resolve()
            raise ProgramUnavailable(f"{self.setting} is {own}, which is not a program.")
        if not self.is_installed:
            _install(self, self._prefix)
        return self._prefix / "bin" / self.name

    @property
    def is_installed(self) -> bool:
        return (self._prefix / _COMPLETE).exists()

    @property
    def is_at_hand(self) -> bool:
        """Whether to use it costs no download."""
        return bool(os.environ.get(self.setting)) or self.is_installed

    @property
    def _prefix(self) -> Path:
        return data_folder() / "programs" / f"{self.package}-{self.version}"

    def identity(self) -> str:
        """Changes whenever the program's output might. Costs no process and no download."""
        if not os.environ.get(self.setting):
            return f"{self.package}-{self.version}"
        binary = self.path()
        status = binary.stat()
        return f"{binary}:{status.st_size}:{status.st_mtime_ns}"


KUBERNETES_RELEASES = "https://dl.k8s.io"
_KUBERNETES = KUBERNETES_RELEASES + "/v{version}/bin/linux/{processor}/kube-apiserver"
_ETCD = "https://github.com/etcd-io/etcd/releases/download/v{version}"

KUSTOMIZE = Program("kustomize", "kustomize", "5.8.1")
HELM = Program("helm", "kubernetes-helm", "4.2.0")
KUBE_APISERVER = Program(
    "kube-apiserver", "kubernetes-server", "1.34.3", (_KUBERNETES, f"{_KUBERNETES}.sha256")
)
ETCD = Program(
    "etcd",
    "etcd",
    "3.4.16",
    (_ETCD + "/etcd-v{version}-linux-{processor}.tar.gz", f"{_ETCD}/SHA256SUMS"),
)
FLUX = Program("flux", "flux", "2.8.8")
KYVERNO = Program("kyverno", "kyverno-cli", "1.17.1")
CRANE = Program("crane", "crane", "0.21.6")  # a registry for the tests
VALKEY = Program("valkey-server", "valkey-server", "9.1.0")
GITEA = Program("gitea", "gitea", "1.25.5")

_COMPLETE = ".complete"
# As Go calls them.
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}


def processor() -> str:
    return _PROCESSORS.get(os.uname().machine, "")


def _install(program: Program, prefix: Path) -> None:
    if program == ETCD and (sys.platform, processor()) == ("darwin", "arm64"):
        raise ProgramUnavailable(
            f"conda-forge has no etcd for this Mac. Install one, and name it in {ETCD.setting}."
        )
    private_folder(prefix.parent)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / _COMPLETE).exists():
            return
        print(f"Installing {program.name} {program.version} into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        is_released = sys.platform == "linux" and processor() in program.release_for
        release = program.release if is_released else None
        try:
            if release:
                from ci_bot.core.tools import releases  # slow to import

                url, checksums = (
                    each.format(version=program.version, processor=processor()) for each in release
                )
                releases.download(url, checksums, prefix / "bin" / program.name)
            else:
                _download(program, prefix)
        except Exception as error:  # rattler's errors share no base class
            source = "its makers" if release else "conda-forge"
            raise ProgramUnavailable(
                f"Could not install {program.name} {program.version} from {source}: {error}. "
                f"Check the network, or set {program.setting} to a binary of your own."
            ) from error
        (prefix / _COMPLETE).touch()


def _download(program: Program, prefix: Path) -> None:
    import asyncio

    import rattler

    downloads = prefix.with_name(f"{prefix.name}.download")

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{program.package}=={program.version}"],
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # The server's package would bring the kubelet along.
        needed = [each for each in records if each.name.normalized != "kubernetes-node"]
        await rattler.install(needed, prefix, cache_dir=downloads, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    # It also holds the rest of the control plane, which would fill a CI job's cache.
    for other in prefix.glob("bin/kube-*"):
        if other.name != program.name:
            other.unlink()
