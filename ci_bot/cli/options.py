"""What several commands take, and the progress line that they share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.repository import open_repository
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.flux.artifact import clean

repository = click.argument("repo", type=click.Path(path_type=Path), default=".")
offline = click.option("--offline", is_flag=True, help="Fetch nothing; use only what is cached.")
clusters = click.option(
    "--cluster", "clusters", metavar="NAME", multiple=True, help="Only this cluster; repeatable."
)
paths = click.option(
    "--path",
    "paths",
    metavar="DIR",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Only the roots in this folder, or else the folder itself as a root; repeatable.",
)
no_apiserver = click.option(
    "--no-apiserver", is_flag=True, help="Do not validate with a throw-away API server."
)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def output_format(*names: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    return click.option(
        "--format", "output_format", type=click.Choice(names), default=names[0], show_default=True
    )


@contextmanager
def progress() -> Iterator[Callable[[int, int], None] | None]:
    """One line on a terminal's stderr, which is wiped at the end."""
    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield lambda done, known: click.echo(
            f"\r\x1b[KBuilding {done} of {known}", nl=False, err=True
        )
    finally:
        click.echo("\r\x1b[K", nl=False, err=True)


@contextmanager
def working_clusters(
    repo: Path, offline: bool, paths: Sequence[Path], *names: str
) -> Iterator[list[Inventory]]:
    """The clusters as the working tree defines them."""
    with (
        open_repository(repo) as opened,
        progress() as on_progress,
        BuildContext(
            for_the_command_line(offline), repository=opened, on_progress=on_progress
        ) as context,
    ):
        yield clusters_of(opened.working_tree(), context, names, folders_in(repo, paths))


def folders_in(repo: Path, paths: Sequence[Path]) -> tuple[str, ...]:
    """Each --path, which starts from REPO, as a path from the repository's top."""
    if not paths:
        return ()
    with open_repository(repo) as opened:
        top = opened.git.folder.resolve()
    folders = []
    for path in paths:
        folder = (repo / path).resolve()
        if not folder.is_relative_to(top):
            raise CiBotError(f"--path {path}: it is outside the repository {top}.")
        folders.append(clean(folder.relative_to(top).as_posix()))
    return tuple(folders)


def write(text: str) -> None:
    """Print a result as UTF-8, whatever the locale."""
    if text:
        sys.stdout.buffer.write(text.removesuffix("\n").encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()
