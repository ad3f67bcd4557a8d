"""`spamlr block`."""

import click

from spamlr.cli.sender_rules import add_sender_parameters, manage_sender_rules


@click.command("block")
@add_sender_parameters
def block_senders(senders: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Always call these senders' mail spam.

    A SENDER is an address with its +tags, a domain with its subdomains, or a top-level domain
    such as '*.top'. With none, it shows the list.

    \b
    Example:
      spamlr block deals.example
    """
    manage_sender_rules("spam", senders, remove, as_json)
