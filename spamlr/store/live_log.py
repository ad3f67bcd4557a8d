"""What happened to each live message, as one appended line: no lock is needed to deliver mail.

A line has the time, the outcome, the message's id and the account's tag, but no mail text.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
lazy import shutil

from spamlr.filesystem import create_private_directory, open_private_file
from spamlr.store.data_directory import DataDirectory

NO_ACCOUNT = "-"


class LiveEvent(NamedTuple):
    """One message's outcome: `spam` if it was junked, `unsure`, or `ham` if it was delivered."""

    time: float
    outcome: str
    id: str
    account_tag: str = NO_ACCOUNT


def append_events(directory: DataDirectory, events: Iterable[LiveEvent]) -> None:
    """Log `events` if the store exists and is writable. A failure must never affect delivery."""
    lines = "".join(f"{int(e.time)} {e.outcome} {e.id} {e.account_tag}\n" for e in events)
    with suppress(OSError):
        if lines and os.stat(directory.database_path).st_uid == getattr(os, "geteuid", int)():
            create_private_directory(directory.live_log_path)
            path = os.path.join(directory.live_log_path, _get_file_name(time.time()))
            with open(path, "ab", buffering=0, opener=open_private_file) as file:
                file.write(lines.encode())


def read_events(directory: DataDirectory, since: float = 0) -> list[LiveEvent]:
    """Return the last outcome of each message that was first logged from the time `since` on."""
    events: dict[str, LiveEvent] = {}
    with directory.translate_errors(), suppress(FileNotFoundError):
        for name in sorted(os.listdir(directory.live_log_path)):
            if name >= _get_file_name(since):
                with open(os.path.join(directory.live_log_path, name), encoding="latin-1") as file:
                    for fields in map(str.split, file):
                        with suppress(
                            ValueError, TypeError, IndexError
                        ):  # a full disk cut the line
                            event = LiveEvent(int(fields[0]), *fields[1:])
                            events[event.id] = event._replace(time=events.get(event.id, event).time)
    return [event for event in events.values() if event.time >= since]


def delete_events(directory: DataDirectory) -> None:
    """Delete the whole log."""
    with directory.translate_errors(), suppress(FileNotFoundError):
        shutil.rmtree(directory.live_log_path)


def _get_file_name(timestamp: float) -> str:
    return time.strftime("%Y-%m.log", time.gmtime(max(0, timestamp)))
