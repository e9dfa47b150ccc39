"""Finds a pinned program, installing it from conda-forge on first need."""

import fcntl
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import data_folder, private_folder


class ProgramUnavailable(CiBotError):
    pass


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    version: str

    @property
    def setting(self) -> str:
        """The environment variable that names the user's own binary."""
        return f"CI_BOT_{self.name.upper().replace('-', '_')}_PATH"

    def path(self) -> Path:
        if own := os.environ.get(self.setting):
            if found := shutil.which(own):
                return Path(found).resolve()
            raise ProgramUnavailable(f"{self.setting} is {own}, which is not a program.")
        prefix = data_folder() / "programs" / f"{self.package}-{self.version}"
        if not (prefix / _COMPLETE).exists():
            _install(self, prefix)
        return prefix / "bin" / self.name

    def identity(self) -> str:
        """Changes whenever the program's output might. Costs no process and no download."""
        if not os.environ.get(self.setting):
            return f"{self.package}-{self.version}"
        binary = self.path()
        status = binary.stat()
        return f"{binary}:{status.st_size}:{status.st_mtime_ns}"


KUSTOMIZE = Program("kustomize", "kustomize", "5.8.1")
HELM = Program("helm", "kubernetes-helm", "4.2.0")
KUBE_APISERVER = Program("kube-apiserver", "kubernetes-server", "1.34.3")
ETCD = Program("etcd", "etcd", "3.4.16")
FLUX = Program("flux", "flux", "2.8.8")
KYVERNO = Program("kyverno", "kyverno-cli", "1.17.1")
CRANE = Program("crane", "crane", "0.21.6")  # a registry for the tests
VALKEY = Program("valkey-server", "valkey-server", "9.1.0")
GITEA = Program("gitea", "gitea", "1.25.5")

_COMPLETE = ".complete"


def _install(program: Program, prefix: Path) -> None:
    private_folder(prefix.parent)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / _COMPLETE).exists():
            return
        print(f"Installing {program.name} {program.version} into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            _download(program, prefix)
        except Exception as error:  # rattler's errors share no base class
            raise ProgramUnavailable(
                f"Could not install {program.name} {program.version} from conda-forge: {error}. "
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
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
