"""`spamlr forget`."""

import click

from spamlr.cli.inputs import InputReader
from spamlr.cli.options import PATH_TYPE, home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import confirm_action, format_count
lazy from spamlr.service.forget import forget_all, forget_paths


@click.command("forget")
@click.argument("paths", nargs=-1, type=PATH_TYPE, metavar="PATH...")
@click.option("--all", "all_messages", is_flag=True, help="Unlearn everything.")
@json_option
@home_option
def forget_mail(paths: tuple[str, ...], all_messages: bool, as_json: bool) -> None:
    """Unlearn messages, and remove their text from the store.

    A PATH also stands for whatever was learned from it and is no longer there.

    \b
    Example:
      spamlr forget private.eml inbox.mbox:17
      spamlr forget --all
    """
    if bool(paths) == all_messages:
        raise click.UsageError("give either the PATH of the messages to forget, or --all")
    repository = open_repository()
    if all_messages:
        status = repository.get_model().status
        if message_count := status.spam + status.ham:
            total = format_count(message_count, "learned message")
            confirm_action(f"Forget all {total}? This cannot be undone.")
        result = forget_all(repository)
    else:
        result = forget_paths(repository, paths)

    reader = InputReader(repository.directory)
    for skipped in result.skipped:
        reader.record_skipped(skipped)
    if as_json:
        print_json(forgotten=result.forgotten, unknown=result.unknown)
    else:
        suffix = f"; {result.unknown:,} had not been learned" if result.unknown else ""
        click.echo(f"Forgot {format_count(result.forgotten, 'message')}{suffix}.")
    reader.report_skipped()
