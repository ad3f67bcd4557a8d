"""`spamlr serve`."""

import click

from spamlr.cli.options import describe_model, home_option, open_repository
from spamlr.cli.terminal import print_message
lazy from spamlr.integrations.spamd_server import open_listener, run_server


@click.command("serve")
@click.option(
    "--socket", "socket_path", metavar="PATH", help="Listen on a Unix socket, for you alone."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="Listen on this loopback port."
)
@home_option
def serve_spamd(socket_path: str | None, port: int | None) -> None:
    """Answer spamc and Exim, in the spamd protocol.

    Any local user can reach a port, so there TELL is off and reports hold no words.

    \b
    Example:
      spamlr serve --socket ~/.spamlr.sock &
      spamc -U ~/.spamlr.sock -c < message.eml
    """
    if bool(socket_path) == (port is not None):
        raise click.UsageError("give either --socket PATH or --port N")
    repository = open_repository(may_create_store=bool(socket_path))
    status = repository.get_model().status
    print_message(f"Verdicts come from {describe_model(status)}.")
    if shortfall := status.describe_shortfall():
        print_message(f"Nothing is called spam until you train {shortfall}.")
    with open_listener(socket_path, port) as listener:
        address = socket_path or f"127.0.0.1:{listener.getsockname()[1]}"
        run_server(repository, listener, lambda: print_message(f"Listening on {address}."))
