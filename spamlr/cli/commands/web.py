"""`spamlr web`."""

import sys

import click

from spamlr.cli.options import home_option, open_repository
from spamlr.cli.terminal import print_message
lazy from spamlr.web.server import run_server


@click.command("web")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The loopback port. [default: 0, any free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@home_option
def serve_web_app(port: int, no_browser: bool) -> None:
    """Open the app in your browser, to check, train and triage without a terminal.

    It prints its address first. Whoever has that address can read your mail, so do not share it.

    \b
    Example:
      spamlr web
    """

    def announce_url(url: str) -> None:
        click.echo(url)
        sys.stdout.flush()
        print_message("The app is at that address until you stop it with Ctrl-C.")

    run_server(open_repository(), port, not no_browser, announce_url)
