"""The `ci-bot` command."""

import atexit
import gc
import os
import pkgutil
import signal
import sys

import click

from ci_bot.core.errors import CiBotError

COULD_NOT_RUN = 2

# Each is loaded on use, so that `check` starts fast.
_COMMANDS = {
    "check": "check:command",
    "build": "build:command",
    "clusters": "clusters:command",
    "snapshot": "snapshot:command",
    "replay": "replay:command",
    "rules": "rules:command",
    "init": "init:command",
    "setup": "setup.run:command",
    "serve": "serve:serve",
    "web": "serve:web",
    "worker": "serve:worker",
    "doctor": "doctor:command",
    "demo": "demo.run:command",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{_COMMANDS[cmd_name]}")
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="flux-ci-bot", prog_name="ci-bot")
def cli() -> None:
    """See what Flux will do on each cluster, and whether it will work, before you merge."""


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        # git's file names and our output are UTF-8, whatever the locale says.
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})
    # Unwind as on Ctrl-C, so that temporary folders and child processes go too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A review makes many small objects and keeps them all, so early collections find nothing.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        sys.exit(cli.main(prog_name="ci-bot", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except (CiBotError, OSError) as error:
        click.echo(f"ci-bot: {error}", err=True)
    except Exception as error:
        # Exit status 1 means "the change is wrong", so a fault of ours must not end that way.
        if os.environ.get("CI_BOT_DEBUG"):
            raise
        click.echo(
            f"ci-bot: internal error ({type(error).__name__}). "
            "Set CI_BOT_DEBUG=1 for the traceback, and please report it.",
            err=True,
        )
    sys.exit(COULD_NOT_RUN)
