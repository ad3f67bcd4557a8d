"""`spamlr allow`."""

import click

from spamlr.cli.sender_rules import add_sender_parameters, manage_sender_rules


@click.command("allow")
@add_sender_parameters
def allow_senders(senders: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Never call these senders' mail spam, unless your server finds it forged.

    A SENDER is an address with its +tags, a domain with its subdomains, or a top-level domain
    such as '*.top'. With none, it shows the list.

    \b
    Example:
      spamlr allow pat@example.org school.example
    """
    manage_sender_rules("ham", senders, remove, as_json)
