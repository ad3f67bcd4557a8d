"""Printing the results of a sync."""

import click

from spamlr.cli.terminal import (
    colorize_text,
    format_count,
    get_screen_width,
    pad_to_width,
    print_message,
)
from spamlr.imap.sync.summary import ReportedMessage, SyncSummary
from spamlr.mail.sanitize import sanitize_text
from spamlr.service.model_repository import ModelRepository


def print_reported_messages(summary: SyncSummary) -> None:
    """Print the messages that were moved, would be moved, or need the user's review."""
    sections: dict[str, list[ReportedMessage]] = {
        "In Junk, but looks like ham (`--trust-junk` learns it anyway):": summary.held["spam"],
        "Kept, but looks like spam, so not learned (`spamlr review` asks):": summary.held["ham"],
        "Left in the Inbox:": summary.left_in_inbox,
    }
    for folder, entries in summary.would_move.items():
        sections[f"Would move to {folder} (`imap sync --move` does it):"] = entries
    for folder, entries in summary.moved.items():
        remedy = " (`spamlr imap undo` puts them back)" * (folder != "Inbox")
        sections[f"Moved to {folder}{remedy}:"] = entries
    for title, entries in sections.items():
        if entries:
            click.secho(sanitize_text(title), bold=True)
        for entry in entries:
            available_width = get_screen_width() - 20
            sender_width = available_width // 3
            cells = (
                colorize_text(entry.verdict.verdict, 6),
                f"{entry.verdict.probability:.4f}",
                pad_to_width(entry.sender, sender_width),
                pad_to_width(entry.subject, available_width - sender_width),
            )
            click.echo("  ".join(("", *cells)).rstrip())


def print_totals(repository: ModelRepository, summary: SyncSummary) -> None:
    """Print the counts of `summary`, and any download limit or training shortfall."""
    moved_count, trained = sum(map(len, summary.moved.values())), summary.trained_counts
    click.echo(
        f"Learned {trained['spam']:,} spam and {trained['ham']:,} ham, "
        f"classified {format_count(summary.classified_count, 'new message')}, "
        f"moved {moved_count:,}."
    )
    if summary.deferred_count:
        deferred = format_count(summary.deferred_count, "message")
        print_message(
            f"The daily download limit is reached; a later sync reads the other {deferred}."
        )
    print_shortfall(repository)


def print_training_counts(summary: SyncSummary) -> None:
    """Print the nonzero training counts of `summary`, if there are any."""
    if counts := [f"{count:,} {label}" for label, count in summary.trained_counts.items() if count]:
        click.echo(f"Learned {' and '.join(counts)}.")


def print_shortfall(repository: ModelRepository) -> None:
    """Print how much more training live mail requires, if any."""
    if shortfall := repository.get_model().status.describe_shortfall():
        print_message(f"Nothing is called spam or moved until spamlr has learned {shortfall}.")


def print_account_heading(name: str) -> None:
    """Print the account `name`, to separate the output of several accounts."""
    click.secho(sanitize_text(name), bold=True, underline=True)
