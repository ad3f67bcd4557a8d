"""Terminal output: columns, colors, bars and progress. Mail text goes through `sanitize_text`."""

import os
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import zip_longest
lazy import textwrap

import click

from spamlr.mail.sanitize import sanitize_text

VERDICT_COLORS = {"spam": "red", "unsure": "yellow", "ham": "green"}
ISO_8601_FORMAT = "%Y-%m-%dT%H:%M:%S%z"
_CLEAR_LINE = "\r\x1b[K"


def print_message(message: str) -> None:
    """Print the sanitized `message` to stderr. On a terminal it replaces the progress line."""
    message = sanitize_text(message)
    if sys.stderr.isatty():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        message = _CLEAR_LINE + textwrap.fill(
            message, width, break_long_words=False, break_on_hyphens=False
        )
    click.echo(message, err=True)


def print_error(message: str) -> None:
    """Print `message` to stderr, prefixed with the program name."""
    print_message(f"spamlr: {message}")


def colorize_text(verdict: str, width: int = 0, text: str | None = None, bold: bool = False) -> str:
    """Return `text`, by default `verdict`, in the verdict's color. click strips it for a pipe."""
    text = (verdict if text is None else text).ljust(width)
    if os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=VERDICT_COLORS[verdict], bold=bold or None)


def get_screen_width() -> int:
    """Return the terminal's column count or, for a pipe, $COLUMNS or 110. It is at least 60."""
    if sys.stdout.isatty():
        return max(60, os.get_terminal_size().columns or 80)
    columns = os.environ.get("COLUMNS", "")
    return max(60, int(columns)) if columns.isdecimal() else 110


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    return sum(map(_get_character_width, text))


def _get_character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def pad_to_width(text: str, width: int) -> str:
    """Sanitize `text`, and truncate or pad it to exactly `width` columns."""
    text = sanitize_text(text)[: 4 * width]
    widths = [_get_character_width(character) for character in text]
    if sum(widths) > width:
        while sum(widths) >= width:
            widths.pop()
        text, widths = text[: len(widths)] + "…", [*widths, 1]
    return text + " " * (width - sum(widths))


def truncate_end(text: str, width: int) -> str:
    """Sanitize `text`, and replace its end with an ellipsis if it exceeds `width` columns."""
    return pad_to_width(text, width).rstrip()


def truncate_start(path: str, width: int) -> str:
    """Sanitize `path`, and replace its start with an ellipsis if it exceeds `width` columns."""
    path = sanitize_text(path)
    return path if get_display_width(path) <= width else truncate_end(path[::-1], width)[::-1]


def escape_spreadsheet_formula(text: str) -> str:
    """Sanitize `text`, and prefix an apostrophe if a spreadsheet could evaluate it."""
    return sanitize_text(f"'{text}" if text.lstrip().startswith(tuple('"=+@-')) else text)


def confirm_action(question: str) -> bool:
    """On a terminal, ask `question`, and exit with status 1 on no. Return whether it was asked."""
    is_attended = sys.stdin.isatty() and sys.stderr.isatty()
    if is_attended and not click.confirm(question, err=True):
        print_message("Nothing was changed.")
        raise click.exceptions.Exit(1)
    return is_attended


def draw_bar(value: float, max_magnitude: float, width: int = 8) -> str:
    """Return a bar that fills `width` at `max_magnitude`: red if `value` > 0, else green."""
    length = round(width * abs(value) / max_magnitude) if max_magnitude else 0
    return colorize_text("spam" if value > 0 else "ham", width, "█" * length)


def print_columns(left: list[str], right: list[str]) -> None:
    """Print two columns, each as wide as its first line, or stack them on a narrow screen."""
    left_width, right_width = (len(click.unstyle(lines[0])) for lines in (left, right))
    if left_width + 2 + right_width > get_screen_width():
        click.echo("\n".join(map(str.rstrip, (*left, "", *right))))
        return
    for cells in zip_longest(left, right, fillvalue=" " * left_width):
        click.echo("  ".join(cells).rstrip())


def format_time(timestamp: float, time_format: str = "%Y-%m-%d %H:%M") -> str:
    """Format the Unix `timestamp` in the local time zone."""
    return time.strftime(time_format, time.localtime(timestamp))


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun`, such as "1 message" or "2,000 messages"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def track_progress[T](items: Iterable[T], label: str, final_message: str = "") -> Iterator[T]:
    """Yield `items`, and print their count to stderr: every 0.2 s on a terminal, else 10 s.

    `final_message` follows the last item, but only if a count was printed.
    """
    is_terminal = sys.stderr.isatty()
    prefix, interval_seconds = (_CLEAR_LINE, 0.2) if is_terminal else ("", 10)
    next_update, has_printed = time.monotonic() + interval_seconds, False
    for count, item in enumerate(items):
        if time.monotonic() > next_update:
            click.echo(f"{prefix}{label}: {count:,}", nl=not is_terminal, err=True)
            next_update, has_printed = time.monotonic() + interval_seconds, True
        yield item
    if has_printed and (is_terminal or final_message):
        click.echo(prefix + final_message, nl=not is_terminal, err=True)
