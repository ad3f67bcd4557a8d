"""`spamlr train`."""

from collections.abc import Iterable, Sequence

import click

from spamlr.cli.inputs import FolderLabel, InputReader, LabeledPathsCommand, add_labeled_inputs
from spamlr.cli.options import describe_model, home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import (
    confirm_action,
    format_count,
    print_message,
    track_progress,
    truncate_end,
)
from spamlr.model.labels import MIN_BULK_RELABEL_COUNT
from spamlr.sources.types import Skipped, SourceItem
lazy from spamlr.service.train import HeldMessage, train_messages

MAX_LISTED_HELD_COUNT = 10


@click.command("train", cls=LabeledPathsCommand)
@add_labeled_inputs
@click.option(
    "--vocabulary",
    "vocabulary_limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many tokens the model may use; remembered. [default: 10000]",
)
@click.option(
    "--dry-run", is_flag=True, help="Show which folder would be taken as what; learn nothing."
)
@json_option
@home_option
def train_model(
    corpora: tuple[str, ...],
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    vocabulary_limit: int | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Add mail to what is learned, and refit the model.

    A CORPUS carries its own labels: a mail folder or export with Junk and Inbox in it, a folder
    with spam and ham subfolders, an index file, or a CSV. Labels given with --spam and --ham
    outrank a corpus's.

    \b
    Example:
      spamlr train --spam junk/*.eml --ham inbox/*.eml
      spamlr train --dry-run takeout.zip
      spamlr train ~/Maildir
    """
    if not (corpora or spam or ham or vocabulary_limit):
        raise click.UsageError("no training input; give a CORPUS, or --spam PATH and --ham PATH")
    repository = open_repository(may_create_store=not dry_run)
    reader = InputReader(repository.directory)
    items = track_progress(
        reader.read_labeled_paths(corpora, spam, ham),
        "Messages read",
        "" if dry_run else "Fitting…",
    )
    if dry_run:
        _preview_labels(reader, items, as_json)
        return

    result = train_messages(
        repository, items, vocabulary_limit=vocabulary_limit, confirm_relabel=_confirm_relabel
    )
    for line in reader.format_folder_table():
        print_message(line)
    for skipped in result.skipped:
        reader.record_skipped(skipped)
    if result.held:
        _print_held_messages(result.held)
    if result.overruled:
        overruled = format_count(result.overruled, "message")
        print_message(f"Kept your own label on {overruled}, against the folder's.")
    if result.relabelled >= MIN_BULK_RELABEL_COUNT:
        print_message("If that relabelling was a slip, `spamlr undo` takes it back.")
    print_message(f"Verdicts now come from {describe_model(repository.get_model().status)}.")
    counts = {
        "new": result.new,
        "known": result.known,
        "relabelled": result.relabelled,
        "skipped": len(result.skipped),
    }
    try:
        reader.report_skipped()
    finally:  # the counts are the last line, even if the exit status is 1
        if as_json:
            print_json(**counts)
        else:
            click.echo(", ".join(f"{count:,} {name}" for name, count in counts.items()) + ".")


def _preview_labels(reader: InputReader, items: Iterable[SourceItem], as_json: bool) -> None:
    """Consume `items`, and print the label and message count of each mail folder."""
    for item in items:
        if isinstance(item, Skipped):
            reader.record_skipped(item)
        elif item.by_user:  # `reader` counts only the folders of a corpus
            reader.folder_counts[FolderLabel(str(item.label), item.folder, "")] += 1
    if as_json:
        for key, message_count in reader.folder_counts.items():
            print_json(folder=key.folder, label=key.label, messages=message_count, why=key.reason)
    else:
        for line in reader.format_folder_table():
            click.echo(line)
    reader.report_skipped()


def _confirm_relabel(relabel_count: int) -> bool:
    total = format_count(relabel_count, "learned message")
    return confirm_action(f"This gives {total} the opposite label. Go on?")


def _print_held_messages(held: Sequence[HeldMessage]) -> None:
    print_message(
        f"Held back {format_count(len(held), 'message')} that the model finds in the wrong folder. "
        "Label them with `spamlr review` on the same path, or with --spam and --ham:"
    )
    for message in held[:MAX_LISTED_HELD_COUNT]:
        subject = truncate_end(message.subject, 40)
        print_message(f"  {message.verdict.probability:.4f} {subject} ({message.source})")
    if omitted_count := len(held[MAX_LISTED_HELD_COUNT:]):
        print_message(f"  and {omitted_count:,} more")
