"""`spamlr learned`."""

import sys

import click

from spamlr.cli.options import get_data_directory, home_option, json_option, print_json
from spamlr.cli.terminal import (
    colorize_text,
    escape_spreadsheet_formula,
    format_count,
    get_screen_width,
    pad_to_width,
    print_message,
    truncate_start,
)
from spamlr.mail.message import Label
from spamlr.mail.sanitize import sanitize_text
lazy from spamlr.service.history import StoredMessageSummary, search_stored_messages


@click.command("learned")
@click.argument("text", default="")
@click.option("--only", type=click.Choice(["spam", "ham"]), help="List only this label.")
@json_option
@home_option
def list_training_messages(text: str, only: Label | None, as_json: bool) -> None:
    """List the learned mail, or search its senders, subjects and text.

    Each source can be given to `train`, `forget` or `explain`. Piped, it prints label, source,
    sender and subject, separated by tabs.

    \b
    Example:
      spamlr learned --only spam invoice
    """
    message_count, available_width = 0, get_screen_width() - 8
    for summary in search_stored_messages(get_data_directory(), text, only):
        message_count += 1
        if as_json:
            print_json(**serialize_summary(summary))
        elif sys.stdout.isatty():
            _print_table_row(summary, available_width)
        else:
            _print_tsv_row(summary)
    sys.stdout.flush()
    print_message(f"{format_count(message_count, 'learned message')}.")


def serialize_summary(summary: StoredMessageSummary) -> dict[str, str]:
    """Return the `--json` object of a training message."""
    return {
        "source": summary.source,
        "label": summary.label,
        "sender": summary.sender,
        "subject": summary.subject,
    }


def _print_table_row(summary: StoredMessageSummary, available_width: int) -> None:
    cells = (
        colorize_text(summary.label, 4),
        pad_to_width(summary.subject, available_width * 3 // 5),
        pad_to_width(summary.sender, available_width * 2 // 5),
    )
    click.echo("  ".join(cells).rstrip())
    click.secho(f"      {truncate_start(summary.source, available_width)}", dim=True)


def _print_tsv_row(summary: StoredMessageSummary) -> None:
    fields = (
        summary.label,
        sanitize_text(summary.source),
        escape_spreadsheet_formula(summary.sender),
        escape_spreadsheet_formula(summary.subject),
    )
    sys.stdout.write("\t".join(fields) + "\n")
