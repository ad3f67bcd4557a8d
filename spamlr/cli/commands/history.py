"""`spamlr history`."""

import click

from spamlr.cli.options import get_data_directory, home_option, json_option, print_json
from spamlr.cli.terminal import (
    ISO_8601_FORMAT,
    format_time,
    get_screen_width,
    print_message,
    truncate_end,
)
from spamlr.sources.types import ACCOUNT_SOURCE_PREFIX
lazy from spamlr.imap.state.types import Move
lazy from spamlr.service.history import list_events
lazy from spamlr.store.history import HistoryEntry

_ACTION_VERBS = {"train": "Learned", "forget": "Forgot", "undo": "Took back"}


@click.command("history")
@json_option
@home_option
def show_history(as_json: bool) -> None:
    """Show what was learned, forgotten and moved, the newest first.

    Each move has a PATH that `explain`, `train` and `forget` accept.

    \b
    Example:
      spamlr history
    """
    events = list_events(get_data_directory())
    for event in events:
        if as_json:
            print_json(time=format_time(event.time, ISO_8601_FORMAT), **_serialize_event(event))
        else:
            description = truncate_end(_describe_event(event), get_screen_width() - 18)
            click.echo(f"{format_time(event.time)}  {description}")
            if isinstance(event, Move):
                click.echo(f"{'':18}{_describe_moved_message(event)}".rstrip())
    if not events:
        print_message("Nothing has been learned or moved yet.")


def _describe_event(event: HistoryEntry | Move) -> str:
    if isinstance(event, HistoryEntry):
        return f"{_ACTION_VERBS[event.action]} {event.format_counts()}"
    return f"Moved from {event.source} to {event.target}: {event.subject or '(no subject)'}"


def _describe_moved_message(move: Move) -> str:
    probability = "" if move.probability is None else f"{move.probability:.4f}  "
    details = f"{probability}{_get_path(move) or '(text no longer kept)'}  "
    return details + truncate_end(move.sender, max(20, get_screen_width() - 18 - len(details)))


def _get_path(move: Move) -> str | None:
    return move.message_id and ACCOUNT_SOURCE_PREFIX + move.message_id


def _serialize_event(event: HistoryEntry | Move) -> dict[str, object]:
    if isinstance(event, HistoryEntry):
        return {
            "action": event.action,
            "origin": event.origin,
            "spam": event.spam,
            "ham": event.ham,
            "relabelled": event.relabelled,
        }
    return {
        "source": event.source,
        "target": event.target,
        "sender": event.sender,
        "subject": event.subject,
        "action": "move",
        "probability": event.probability,
        "message": _get_path(event),
    }
