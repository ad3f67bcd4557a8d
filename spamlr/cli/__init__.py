"""The `spamlr` command group. Each subcommand is a module of `spamlr.cli.commands`."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from spamlr import __version__
from spamlr.cli.options import home_option
from spamlr.cli.terminal import print_error
from spamlr.errors import describe_error
from spamlr.runtime import configure_runtime

_COMMAND_NAMES = (
    "web classify explain words train review allow block learned forget history undo status "
    "stats evaluate cutoffs filter serve imap".split()
)


class _LazyGroup(click.Group):
    """Imports a subcommand's module on first use, and reports any error in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMAND_NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Return the command `cmd_name`, which the module of the same name defines."""
        if cmd_name not in _COMMAND_NAMES:
            return None
        members = vars(import_module(f"spamlr.cli.commands.{cmd_name}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit:
            raise
        except KeyboardInterrupt:
            print_error("interrupted; no data is lost, so rerun the command to complete it")
        except Exception as error:
            print_error(describe_error(error))
        raise click.exceptions.Exit(1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@home_option
@click.version_option(__version__, prog_name="spamlr")
def cli() -> None:
    """A personal spam filter that explains every verdict.

    Ham is mail that you want, as opposed to spam.

    \b
    Example:
      spamlr web
      spamlr classify message.eml
      spamlr train --spam junk/*.eml --ham inbox/*.eml
      spamlr words
    """


def main() -> None:
    """Configure the process and its standard streams, and run the command line."""
    configure_runtime()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper) and sys.platform == "win32":
            stream.reconfigure(encoding="utf-8")  # a pipe defaults to the legacy code page
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="replace", write_through=False, line_buffering=sys.stdout.isatty()
        )
    cli(prog_name="spamlr")
