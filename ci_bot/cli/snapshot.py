"""ci-bot snapshot"""

import os
import shutil
from pathlib import Path

import click

from ci_bot.cli import options
from ci_bot.core.config.live import IN_CLUSTER, Kubeconfig
from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.repository import open_repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.text import count, printable
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.kube import snapshot


@click.command("snapshot")
@options.repository
@click.option("--cluster", metavar="NAME", required=True, help="As `ci-bot clusters` names it.")
@click.option(
    "--kubeconfig",
    metavar="FILE",
    help=f"Or `{IN_CLUSTER}`, for the pod's own account.  [default: as for kubectl]",
)
@click.option("--context", metavar="NAME", default="", help="[default: the current one]")
@options.offline
def command(repo: Path, cluster: str, kubeconfig: str | None, context: str, offline: bool) -> int:
    """Write what git cannot show of a cluster into .ci-bot/clusters/NAME/.

    It only reads the cluster, and never writes down a Secret's value.
    """
    # The client is slow to import, and `--help` loads every command.
    from ci_bot.engine.inventory.snapshot_taking import take
    from ci_bot.kube.live.connection import Connection, Unreachable

    access = Kubeconfig(kubeconfig or _default_kubeconfig(), context)
    with (
        open_repository(repo) as opened,
        BuildContext(for_the_command_line(offline), repository=opened) as builds,
    ):
        [view] = clusters_of(_without_snapshots(opened.working_tree()), builds, [cluster])
        folder = _folder(opened.git.folder, cluster)
        try:
            with Connection(access) as connection:
                files, unread = take(view, connection)
        except Unreachable as failure:
            # A value that is no path may be the file's content, set here by mistake.
            used = f" ({access.file})" if os.path.isfile(access.file) else ""
            message = f"The cluster {cluster} {failure}{used}. Nothing was written."
            raise CiBotError(message) from None
    outcome = "written" if _store(folder, files) else "unchanged"
    size = sum(map(len, files.values())) / 1000
    lines = [
        f"{snapshot.folder_of(cluster)}: {outcome}, {count(len(files), 'file')}, {size:,.0f} kB"
    ]
    lines += [f"Not read: {what} ({why})" for what, why in sorted(unread.items())]
    if outcome == "written":
        lines.append("Reviews use it once it is on the target branch.")
    options.write("\n".join(map(printable, lines)))
    return 0


def _default_kubeconfig() -> str:
    usual = Path("~/.kube/config").expanduser()
    is_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not usual.exists()
    return os.environ.get("KUBECONFIG") or (IN_CLUSTER if is_a_pod else str(usual))


def _without_snapshots(tree: Tree) -> Tree:
    files = {path: blob for path, blob in tree.files.items() if not snapshot.is_in_a_snapshot(path)}
    return Tree(files, tree.blobs, tree.symlinks, tree.submodules)


def _folder(top: Path, cluster: str) -> Path:
    folder = top.resolve() / snapshot.folder_of(cluster)
    if folder.resolve() != folder:
        raise CiBotError(f"{folder} leads elsewhere, by a symbolic link or by `..`.")
    return folder


def _store(folder: Path, files: dict[str, str]) -> bool:
    """Whether anything differs. Other entries stay: one may be the folder of another cluster."""
    entries = [folder / name for name in snapshot.OWN_ENTRIES]
    paths = (each for entry in entries for each in (entry, *entry.rglob("*")) if each.is_file())
    wanted = {folder / name: text.encode() for name, text in files.items()}
    if {each: each.read_bytes() for each in paths} == wanted:
        return False
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)
    # Last, since reviews pass over a folder that lacks it.
    for path in sorted(wanted, key=lambda each: each.name == snapshot.CLUSTER_FILE):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(wanted[path])
    return True
