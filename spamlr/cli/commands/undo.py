"""`spamlr undo`."""

import click

from spamlr.cli.options import home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import confirm_action, format_time, print_message
from spamlr.model.labels import MIN_BULK_RELABEL_COUNT
lazy from spamlr.service.history import find_undo_target, undo_last_run
lazy from spamlr.store.history import UndoTarget


@click.command("undo")
@json_option
@home_option
def undo_training(as_json: bool) -> None:
    """Take back the last run that trained anything. Repeat it to go further back.

    It never brings back forgotten mail. To put back mail that was moved, use `spamlr imap undo`.

    \b
    Example:
      spamlr undo
    """
    repository = open_repository()
    if target := find_undo_target(repository.directory):
        _confirm_undo(target)
    entry = target and undo_last_run(repository, target.run_id)
    if entry and entry.origin == "IMAP":
        print_message("No sync learns that mail again, until you run `spamlr imap sync --relearn`.")
    if as_json and entry:
        print_json(spam=entry.spam, ham=entry.ham, relabelled=entry.relabelled)
    elif as_json:
        print_json(spam=0, ham=0, relabelled=0)
    elif entry:
        click.echo(f"Took back the run of {format_time(entry.time)}: {entry.format_counts()}.")
    else:
        click.echo("There is nothing to take back.")


def _confirm_undo(target: UndoTarget) -> None:
    entry = target.entry
    if target.is_behind_forget:
        print_message("A `forget` cannot be undone, so this applies to the training before it.")
    if target.is_behind_forget or entry.spam + entry.ham >= MIN_BULK_RELABEL_COUNT:
        confirm_action(f"Undo the run of {format_time(entry.time)}, {entry.format_counts()}?")
