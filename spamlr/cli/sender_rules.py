"""The shared implementation of `spamlr allow` and `spamlr block`."""

import click

from spamlr.cli.options import (
    CommandFunction,
    home_option,
    json_option,
    open_repository,
    print_json,
)
from spamlr.cli.terminal import confirm_action, print_message
from spamlr.mail.message import Label
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.sender_rules import is_shared_domain, normalize_rule_sender
lazy from spamlr.service.settings import set_sender_rules


def add_sender_parameters(command: CommandFunction) -> CommandFunction:
    """Add SENDER, `--remove`, `--json` and `--home` to `command`."""
    remove_option = click.option("--remove", is_flag=True, help="Take these off the list.")
    senders_argument = click.argument("senders", nargs=-1, metavar="[SENDER]...")
    return senders_argument(remove_option(json_option(home_option(command))))


def manage_sender_rules(
    label: Label, senders: tuple[str, ...], remove: bool, as_json: bool
) -> None:
    """Add or `remove` the `label` rules for `senders`. If `senders` is empty, list those rules."""
    if remove and not senders:
        raise click.UsageError("--remove needs at least one SENDER")
    action = "allowed" if label == "ham" else "blocked"
    requested = list(dict.fromkeys(map(normalize_rule_sender, senders)))
    if not remove and (shared := list(filter(is_shared_domain, requested))):
        verb = "Allow" if label == "ham" else "Block"
        confirm_action(f"Many unrelated people send from {', '.join(shared)}. {verb} them all?")
    repository = open_repository(may_create_store=bool(requested) and not remove)
    rules = repository.get_model().metadata.sender_rules
    existing = [sender for sender, rule_label in rules.items() if rule_label == label]
    if not requested:
        _print_senders(existing, "", as_json)
        if not existing:
            print_message(f"No sender is {action}.")
        return

    missing = [sender for sender in requested if remove and sender not in existing]
    if changed := [sender for sender in requested if sender not in missing]:
        set_sender_rules(repository, changed, None if remove else label)
    _print_senders(changed, f"No longer {action}: " if remove else f"{action.title()}: ", as_json)
    for sender in missing:
        print_message(f"{sender} was not {action}.")


def _print_senders(senders: list[str], prefix: str, as_json: bool) -> None:
    for sender in senders:
        if as_json:
            print_json(sender=sender)
        else:
            click.echo(prefix + sanitize_text(sender))
