"""`spamlr review`."""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import click

from spamlr.cli.explanation_view import iter_clue_lines, iter_summary_lines, iter_text_lines
from spamlr.cli.inputs import InputReader
from spamlr.cli.options import PATH_TYPE, home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import (
    format_count,
    get_screen_width,
    pad_to_width,
    print_message,
    track_progress,
    truncate_start,
)
from spamlr.imap.state.types import Side
from spamlr.mail.message import Label
from spamlr.service.classification import classify_message
from spamlr.service.explanation import VerdictReport
from spamlr.service.model_repository import ModelRepository
lazy from spamlr.service.review import ReviewQueue
lazy from spamlr.service.triage import list_doubtful_mail, load_mail

_KEY_BINDINGS = {
    "s": "spam",
    "h": "ham",
    "g": "ham",
    " ": "skip",
    "k": "skip",
    "b": "back",
    "q": "quit",
}
# Each terminal's codes for the arrow and page keys. Windows's start with 0xE0.
_SCROLL_KEYS = {
    **dict.fromkeys(("\x1b[A", "\x1bOA", "\xe0H"), "up"),
    **dict.fromkeys(("\x1b[B", "\x1bOB", "\xe0P"), "down"),
    **dict.fromkeys(("\x1b[5~", "\xe0I"), "page up"),
    **dict.fromkeys(("\x1b[6~", "\xe0Q"), "page down"),
}
_KEY_PATTERN = r"(?s)\x1b[\[O][\d;]*.|\xe0.|."
_PROMPT = "[s] spam  [h] ham  [space] skip  [b] back  [↑↓] scroll  [q] quit"
_PLACE_WARNINGS = {
    Side.INBOX: "NOT IN UNSURE: this is in your Inbox. [s] would move it to Junk.",
    Side.JUNK: "NOT IN UNSURE: your provider put this in Junk. [h] would move it out.",
    Side.FILED: "NOT IN UNSURE: you have filed this in a folder of your own.",
}
MAX_CLUE_COUNT, MIN_TEXT_LINE_COUNT, MAX_TEXT_LINE_COUNT = 3, 5, 2000


@click.command("review")
@click.argument("paths", nargs=-1, type=PATH_TYPE, metavar="[PATH]...")
@json_option
@home_option
def review_messages(paths: tuple[str, ...], as_json: bool) -> None:
    """Train it one key at a time, starting with the mail that it doubts most.

    With no PATH it takes your IMAP accounts' unsure mail, and what was held back from training.
    Each answer is kept at once, and `spamlr undo` takes back the whole review.

    \b
    Example:
      spamlr review ~/Maildir
    """
    if not sys.stdin.isatty():
        raise click.UsageError("review needs a terminal; in a script, use train --spam and --ham")
    repository = open_repository(may_create_store=True)
    reader = InputReader(repository.directory)
    doubtful = [] if paths else [m for m in list_doubtful_mail(repository) if not m.is_junked]
    if paths:
        queue = ReviewQueue(repository, track_progress(reader.read_paths(paths), "Messages read"))
    else:
        queue = ReviewQueue(repository, [load_mail(repository, item) for item in doubtful])
    if not queue:
        hint = "" if paths else " Give a PATH, or run `spamlr imap sync`."
        print_message(f"There is nothing to review.{hint}")
    answers: dict[int, Label] = {}
    with suppress(KeyboardInterrupt, EOFError):
        warnings = {item.source: _PLACE_WARNINGS.get(item.side, "") for item in doubtful}
        _collect_answers(repository, queue, answers, warnings)
    queue.finish_review()

    spam_count = list(answers.values()).count("spam")
    ham_count = len(answers) - spam_count
    if as_json:
        print_json(spam=spam_count, ham=ham_count)
    elif queue:
        click.echo(f"\nLearned {spam_count:,} spam and {ham_count:,} ham.")
        if answers and not paths:
            print_message("The next `imap sync --move` puts each where it belongs.")
    for skipped in queue.skipped:
        reader.record_skipped(skipped)
    reader.report_skipped()


def _collect_answers(
    repository: ModelRepository,
    queue: ReviewQueue,
    answers: dict[int, Label],
    warnings: dict[str, str],
) -> None:
    """Prompt for each message. `answers` is updated in place, so that it survives Ctrl-C."""
    sys.setswitchinterval(1e-4)  # else the background refit's hold on the GIL delays each key
    index, first_unseen, actions = 0, 0, _iter_key_actions()
    while index < len(queue):
        queue.update_order(first_unseen)
        first_unseen = max(first_unseen, index + 1)
        mail = queue[index]
        answer_note = f", answered {answers[index]}" if index in answers else ""
        heading = f"{index + 1:,} of {len(queue):,}{answer_note}  "
        place = truncate_start(mail.folder or mail.source, get_screen_width() - len(heading))
        heading_lines = [click.style(heading + place, bold=True)]
        if warning := warnings.get(mail.source):
            warning = pad_to_width(warning, get_screen_width())
            heading_lines.append(click.style(warning, bold=True, reverse=True))
        model = repository.get_model()  # a background refit may have replaced it
        report = VerdictReport(classify_message(model, mail.parse_content()))
        match action := _show_message(heading_lines, report, actions):
            case "spam" | "ham":
                answers[index] = "spam" if action == "spam" else "ham"
                queue.record_answer(index, answers[index])
            case "skip" if index in answers:
                queue.record_answer(index, None)
                del answers[index]
            case "quit":
                return
        index = max(0, index - 1) if action == "back" else index + 1


def _show_message(heading_lines: list[str], report: VerdictReport, actions: Iterator[str]) -> str:
    """Fill the screen with `report`, scroll it on request, and return the first other action."""
    width, offset = get_screen_width(), 0
    height = max(5, shutil.get_terminal_size().lines - len(heading_lines) - 2)
    summary, clues = (
        list(iter_summary_lines(report, width)),
        list(iter_clue_lines(report, width, MAX_CLUE_COUNT)),
    )
    text = list(islice(iter_text_lines(report, width), MAX_TEXT_LINE_COUNT))
    # The first screen has the clues under as much text as fits. The rest of the text follows.
    split = max(MIN_TEXT_LINE_COUNT, height - len(summary) - len(clues))
    lines = [*summary, *text[:split], *clues, *[""] * bool(text[split:]), *text[split:]]
    steps = {"up": -1, "down": 1, "page up": 1 - height, "page down": height - 1}
    while True:
        visible = lines[offset : offset + height]
        below_count = len(lines) - offset - len(visible)
        more = click.style(f"↓ {format_count(below_count, 'more line')}", dim=True) * bool(
            below_count
        )
        click.clear()
        click.echo(
            "\n".join((*heading_lines, *visible, *[""] * (height - len(visible)), more, _PROMPT)),
            nl=False,
        )
        if (action := next(actions)) not in steps:
            return action
        offset = max(0, min(offset + steps[action], len(lines) - height))


def _iter_key_actions() -> Iterator[str]:
    """Yield each bound key's action. An escape sequence counts as one key."""
    while True:
        for key in re.findall(_KEY_PATTERN, click.getchar()):
            if action := _SCROLL_KEYS.get(key) or _KEY_BINDINGS.get(key.lower()):
                yield action
