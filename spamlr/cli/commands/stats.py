"""`spamlr stats`."""

import click

from spamlr.cli.options import get_data_directory, home_option, json_option, print_json
from spamlr.cli.terminal import colorize_text, format_count, print_message
from spamlr.service.statistics import compute_statistics


@click.command("stats")
@click.option("--days", type=click.IntRange(1, 36_500), default=7, metavar="N", help="[default: 7]")
@json_option
@home_option
def show_statistics(days: int, as_json: bool) -> None:
    """Show what happened to live mail, and how much of it you corrected.

    \b
    Example:
      spamlr stats --days 30
    """
    counts = compute_statistics(get_data_directory(), days)
    if as_json:
        print_json(**counts._asdict())
        return
    total = counts.spam + counts.unsure + counts.ham
    click.echo(f"In the last {format_count(days, 'day')}: {format_count(total, 'live message')}.")
    if not total:
        print_message("Mail counts once `imap`, `filter`, `serve` or spamlr-bogofilter sees it.")
        return
    for verdict, title, count, note in (
        ("spam", "Junked", counts.spam, f"you rescued {counts.false_positives:,}"),
        ("unsure", "Unsure", counts.unsure, ""),
        ("ham", "Delivered", counts.ham, f"you junked {counts.false_negatives:,}"),
    ):
        click.echo(
            f"{colorize_text(verdict, 10, title)}{count:7,} {count / total:5.0%}  {note}".rstrip()
        )
