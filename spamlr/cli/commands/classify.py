"""`spamlr classify`."""

import sys
from collections import Counter
from typing import NamedTuple

import click

from spamlr.cli.inputs import InputReader
from spamlr.cli.options import (
    PATH_TYPE,
    describe_model,
    home_option,
    json_option,
    open_repository,
    print_json,
)
from spamlr.cli.terminal import (
    VERDICT_COLORS,
    colorize_text,
    escape_spreadsheet_formula,
    format_count,
    get_screen_width,
    pad_to_width,
    print_message,
    track_progress,
    truncate_start,
)
from spamlr.mail.sanitize import sanitize_text
from spamlr.service.classification import Judged, classify_items
from spamlr.sources.types import Skipped


@click.command("classify")
@click.argument("paths", nargs=-1, type=PATH_TYPE, metavar="[PATH]...")
@click.option("--only", type=click.Choice(list(VERDICT_COLORS)), help="List only this verdict.")
@json_option
@home_option
def classify_paths(paths: tuple[str, ...], only: str | None, as_json: bool) -> None:
    """Classify messages, folders and mailboxes, or stdin.

    Piped, it prints verdict, probability, source, sender and subject, separated by tabs.

    \b
    Example:
      spamlr classify message.eml ~/Maildir
      spamlr classify --only spam inbox.mbox
      echo "You have won the lottery" | spamlr classify
    """
    repository = open_repository()
    model, reader = repository.get_model(), InputReader(repository.directory)
    results = classify_items(model, reader.read_paths(paths), repository.worker_count)
    if sys.stdout.isatty():
        print_text_row = _VerdictTable().print_row
    else:
        print_text_row, results = _print_tsv_row, track_progress(results, "Messages classified")
    print_row = _print_json_row if as_json else print_text_row
    verdict_counts: Counter[str] = Counter()
    for result in results:
        if isinstance(result, Skipped):
            reader.record_skipped(result)
            continue
        verdict_counts[result.verdict.verdict] += 1
        if only in (None, result.verdict.verdict):
            print_row(result)
    sys.stdout.flush()
    if verdict_counts:
        total = format_count(verdict_counts.total(), "message")
        counts = ", ".join(f"{verdict_counts[name]:,} {name}" for name in VERDICT_COLORS)
        print_message(f"{total}: {counts}. Classified by {describe_model(model.status)}.")
    reader.report_skipped()


def _print_json_row(result: Judged) -> None:
    print_json(
        source=result.source,
        sender=result.sender,
        subject=result.subject,
        **result.verdict._asdict(),
    )


def _print_tsv_row(result: Judged) -> None:
    fields = (
        result.verdict.verdict,
        f"{result.verdict.probability:.4f}",
        sanitize_text(result.source),
        escape_spreadsheet_formula(result.sender.replace('"', "")),
        escape_spreadsheet_formula(result.subject),
    )
    sys.stdout.write("\t".join(fields) + "\n")


class _ColumnWidths(NamedTuple):
    sender: int
    subject: int
    source: int

    @classmethod
    def from_source(cls, source: str) -> _ColumnWidths:
        """Fit `source` if possible. On a narrow terminal it shrinks before the subject does."""
        available_width = get_screen_width() - 21
        source_width = min(max(len(source) + 4, 12), max(14, available_width - 60))
        text_width = min(90, available_width - source_width)
        return cls(text_width // 3, text_width - text_width // 3, available_width - text_width)

    def format_cells(self, sender: str, subject: str, source: str) -> str:
        return (
            f"{pad_to_width(sender, self.sender)}  {pad_to_width(subject, self.subject)} "
            f"{truncate_start(source, self.source)}"
        )


class _VerdictTable:
    """A streaming table. Its first row determines the column widths and prints the header."""

    def __init__(self) -> None:
        self._widths: _ColumnWidths | None = None

    def print_row(self, result: Judged) -> None:
        if not self._widths:
            self._widths = _ColumnWidths.from_source(result.source)
            titles = self._widths.format_cells("FROM", "SUBJECT", "SOURCE")
            click.secho(f"VERDICT P(SPAM)  {titles}", bold=True)
        display_name = result.sender.partition("<")[0].strip('" ') or result.sender
        cells = self._widths.format_cells(display_name, result.subject, result.source)
        verdict = result.verdict
        click.echo(f"{colorize_text(verdict.verdict, 7)} {verdict.probability:7.4f}  {cells}")
