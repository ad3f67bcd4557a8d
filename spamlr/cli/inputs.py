"""Reading the PATH, CORPUS, --spam and --ham arguments, and reporting what was skipped."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

from spamlr.cli.options import PATH_TYPE, CommandFunction
from spamlr.cli.terminal import format_count, print_error, print_message, truncate_end
from spamlr.filesystem import quote_shell_argument
from spamlr.service.inputs import read_labeled_path, read_path
from spamlr.sources import discovery
from spamlr.sources.label_policy import CACHE_REASON, UNKNOWN_FOLDER_REASON, UNREAD_REASON
from spamlr.sources.types import (
    NO_MAIL_REASON,
    NOT_MAIL_REASON,
    Mail,
    Skipped,
    SourceItem,
    get_single_message,
)
from spamlr.store.data_directory import DataDirectory

MAX_LISTED_FOLDER_COUNT = 12
_EOF_KEYS = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"


class LabeledPathsCommand(click.Command):
    """Lets `--spam` and `--ham` take every path up to the next option, as a glob expands."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Repeat the label option before each of its paths, since click takes one value each."""
        expanded_args: list[str] = []
        label_option = None
        for index, argument in enumerate(args):
            if argument.startswith("-") and argument != discovery.STDIN:
                option = argument.partition("=")[0]
                label_option = option if option in ("--spam", "--ham") else None
                has_value = index + 1 < len(args) and not args[index + 1].startswith("--")
                if argument == label_option and not has_value:
                    raise click.UsageError(
                        f"{label_option} needs at least one PATH after it, or - for stdin", ctx
                    )
            elif label_option and expanded_args[-1] != label_option:
                expanded_args.append(label_option)
            expanded_args.append(argument)
        return super().parse_args(ctx, expanded_args)


def add_labeled_inputs(command: CommandFunction) -> CommandFunction:
    """Add the CORPUS, `--spam` and `--ham` parameters of `train` and `evaluate` to `command`."""
    for label, help_text in ("ham", "These are ham."), ("spam", "These are spam."):
        command = click.option(
            f"--{label}", multiple=True, type=PATH_TYPE, metavar="PATH...", help=help_text
        )(command)
    return click.argument("corpora", nargs=-1, type=PATH_TYPE, metavar="[CORPUS]...")(command)


class FolderLabel(NamedTuple):
    """The label that messages in a mail folder got, and the reason if it is not obvious."""

    label: str
    folder: str
    reason: str


class InputReader:
    """Reads a command's paths, and counts the messages of each folder and the skipped items."""

    def __init__(self, directory: DataDirectory) -> None:
        self._directory = directory
        self._has_failures = False
        self._skip_counts: Counter[str] = Counter()
        self.folder_counts: Counter[FolderLabel] = Counter()

    def read_paths(self, paths: Iterable[str]) -> Iterator[SourceItem]:
        """Yield the messages at `paths`, or from stdin if `paths` is empty."""
        if not paths and sys.stdin.isatty():
            print_message(f"Type or paste a message, then press {_EOF_KEYS}.")
        return _require_mail(read_path(self._directory, p) for p in paths or [discovery.STDIN])

    def read_single_message(self, path: str | None) -> Mail:
        """Return the message at `path` or from stdin. Raise MailError unless there is just one."""
        return get_single_message(self.read_paths([path] if path else []), path or "stdin")

    def read_labeled_paths(
        self, corpora: Iterable[str], spam: Iterable[str], ham: Iterable[str]
    ) -> Iterator[SourceItem]:
        """Yield the labeled messages of `corpora`, and of the paths `spam` and `ham`."""
        for corpus in corpora:
            yield from self._read_corpus(corpus)
        if spam:
            yield from _require_mail(read_labeled_path(self._directory, p, "spam") for p in spam)
        if ham:
            yield from _require_mail(read_labeled_path(self._directory, p, "ham") for p in ham)

    def record_skipped(self, skipped: Skipped) -> None:
        """Print `skipped` if it is a failure, else count it under its reason."""
        if skipped.failed:
            self._has_failures = True
            print_error(f"{skipped.source}: {skipped.reason}")
        else:
            self._skip_counts[skipped.reason] += 1

    def format_folder_table(self) -> list[str]:
        """Return a line with the label and the message count of each mail folder."""
        return [
            f"{key.label:9}{self.folder_counts[key]:8,}  {truncate_end(key.folder, 200)}"
            + (f" ({key.reason})" if key.reason else "")
            for key in sorted(self.folder_counts, key=lambda key: (key.folder, key.reason))
        ]

    def report_skipped(self) -> None:
        """Summarize the skipped folders and items, and exit with status 1 if any was a failure."""
        unknown_folders = {
            key.folder for key in self.folder_counts if key.reason == UNKNOWN_FOLDER_REASON
        }
        if names := sorted(unknown_folders - {"."}):
            ellipsis = ", …" if len(names) > MAX_LISTED_FOLDER_COUNT else ""
            print_message(
                f"Left out {', '.join(names[:MAX_LISTED_FOLDER_COUNT])}{ellipsis}: "
                "any of these may be Junk, Trash or Sent. "
                "To include one, give its path after --ham or --spam."
            )
        if self._skip_counts:
            descriptions = (
                f"{format_count(count, 'file')} {'that is' if count == 1 else 'that are'} not mail"
                if reason == NOT_MAIL_REASON
                else f"{format_count(count, 'message')} {reason}"
                for reason, count in self._skip_counts.items()
            )
            print_message(f"Passed over {', '.join(descriptions)}.")
        if self._has_failures:
            raise click.exceptions.Exit(1)

    def _read_corpus(self, path: str) -> Iterator[SourceItem]:
        """Yield the items at `path`, then a failure if nothing in it has a label or failed."""
        has_label_or_failure = False
        for item in discovery.find_labeled_messages(path):
            if isinstance(item, Mail):
                key = FolderLabel(item.label or "no label", item.folder, item.reason)
                self.folder_counts[key] += 1
            has_label_or_failure |= bool(item.label) if isinstance(item, Mail) else item.failed
            yield item
        if not has_label_or_failure and all(
            key.reason not in (UNREAD_REASON, CACHE_REASON) for key in self.folder_counts
        ):
            argument = quote_shell_argument(path)
            yield Skipped(
                path,
                "not a corpus: it has no spam or ham labels; "
                f"use --spam {argument} or --ham {argument}",
            )


def _require_mail(streams: Iterable[Iterator[SourceItem]]) -> Iterator[SourceItem]:
    """Yield the items of `streams`, then a failure if none was a message or a failure."""
    last_source, has_mail_or_failure = "the input", False
    for stream in streams:
        for item in stream:
            if isinstance(item, Skipped) and not item.failed:
                last_source = item.source
            else:
                has_mail_or_failure = True
            yield item
    if not has_mail_or_failure:
        yield Skipped("stdin" if last_source == discovery.STDIN else last_source, NO_MAIL_REASON)
