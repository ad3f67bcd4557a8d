"""The IMAP operations that a sync needs. They never delete or rewrite a message."""

import re
import time
import zlib
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from imapclient.exceptions import ProtocolError
from imapclient.response_parser import parse_response

from spamlr.errors import SpamlrError
from spamlr.imap.client.connection import ImapConnection
from spamlr.imap.client.errors import (
    ImapCommandError,
    ImapConnectionError,
    ServerBusyError,
    TransientCommandError,
)
from spamlr.imap.client.folders import ImapFolder, list_folders

MAX_UIDS_PER_COMMAND = 200  # keeps a command far below any server's line length limit
MARKER_PREFIX = "Spamlr-"
MAX_TRANSIENT_FAILURE_COUNT = 3  # consecutive ones; a single message accounts for only two
TRANSIENT_FAILURE_DELAY_SECONDS = 1
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()

type FetchItems = dict[str, Any]
"""One message's FETCH data, by upper-case item name."""


class FolderStatus(NamedTuple):
    """UIDVALIDITY, UIDNEXT and MESSAGES. Adding or removing a message changes at least one."""

    uid_validity: int
    uid_next: int
    message_count: int


def make_marker(folder: str) -> str:
    """Return the keyword that spamlr sets on a message when it moves that message to `folder`."""
    return f"{MARKER_PREFIX}{zlib.crc32(folder.encode(errors='replace')):08x}"


def make_since_criterion(days: int) -> str:
    """Return the SEARCH criterion for messages that arrived in the last `days` days."""
    start = date.today() - timedelta(days)
    return f"SINCE {start.day}-{_MONTHS[start.month - 1]}-{start.year}"


class ImapMailbox:
    """An authenticated account. A command that the server rejects raises ImapCommandError."""

    def __init__(self, connection: ImapConnection) -> None:
        self.connection, self._run_command = connection, connection.run_command
        self.initial_statuses: dict[str, FolderStatus] = {}
        """Each folder's status at its first selection since `list_folders`."""
        self._encoded_names: dict[str, bytes] = {}
        self._selected_folder, self._selected_status = "", FolderStatus(0, 0, 0)
        self._selected_keywords: set[str] = set()
        self._transient_failure_count = 0
        self._uid_cache: dict[str, tuple[FolderStatus, set[int]]] = {}
        limits = re.findall(r"MESSAGELIMIT=(\d+)", " ".join(connection.capabilities))
        self._batch_size = min([MAX_UIDS_PER_COMMAND, *map(int, limits)])

    def list_folders(
        self, unsure_folder: str = "", ham_folders: Container[str] = ()
    ) -> list[ImapFolder]:
        """Return the user's folders, and reset `initial_statuses`. Each run calls this first."""
        folders = list_folders(self.connection, unsure_folder, ham_folders)
        self._encoded_names = {folder.name: folder.encoded_name for folder in folders}
        self.initial_statuses = {}
        return folders

    def get_folder_status(self, folder: str) -> FolderStatus:
        """Return the status of `folder`, from STATUS if that is complete, else by selecting it."""
        names = "UIDVALIDITY", "UIDNEXT", "MESSAGES"
        if folder != self._selected_folder:  # STATUS of the selected folder may be stale
            arguments = self._get_encoded_name(folder), f"({' '.join(names)})"
            lines = self._run_command(self.connection.status, *arguments)
            text = lines[-1].rpartition(b"(")[2].decode("latin-1").upper() if lines else ""
            values = dict(re.findall(r"(\w+) (\d+)", text))
            if all(name in values for name in names) and int(values["UIDNEXT"]):
                return FolderStatus(*(int(values[name]) for name in names))
        return self.select_folder(folder)

    def select_folder(self, folder: str, writable: bool = False) -> FolderStatus:
        """Select `folder`, and return its status."""
        self._selected_folder = ""
        encoded_name = self._get_encoded_name(folder)
        exists = self._run_command(self.connection.select, encoded_name, not writable)
        uid_validity, uid_next, flags = (
            self.connection.response(code)[1][-1] for code in ("UIDVALIDITY", "UIDNEXT", "FLAGS")
        )
        if not (exists and uid_validity):
            raise ImapCommandError("the server's response has no EXISTS or no UIDVALIDITY")
        message_count = int(exists[-1])
        self._selected_keywords = set((flags or b"").strip(b"()").decode("latin-1").split())
        if not int(uid_next or 0):
            uid_next = max(self.search_uids("UID *") if message_count else (), default=0) + 1
        status = FolderStatus(int(uid_validity), int(uid_next), message_count)
        self._selected_folder, self._selected_status = folder, status
        if self.initial_statuses.setdefault(folder, status).uid_validity != status.uid_validity:
            raise ImapConnectionError(f"UIDVALIDITY of {folder} changed during the run; try again")
        return status

    def _get_encoded_name(self, folder: str) -> bytes:
        if folder not in self._encoded_names:
            raise ImapCommandError("the server does not list the folder")
        return self._encoded_names[folder]

    def list_uids(self) -> set[int]:
        """Return the selected folder's UIDs. The cached list is refetched only after an expunge."""
        status = self._selected_status
        cached, uids = self._uid_cache.get(self._selected_folder, (None, set()))
        is_cache_valid = cached and cached.uid_validity == status.uid_validity
        if cached and is_cache_valid and cached.uid_next < status.uid_next:
            uids = uids | self.search_uids(f"UID {cached.uid_next}:{status.uid_next - 1}")
        if not is_cache_valid or len(uids) != status.message_count:
            uids = {uid for uid in self.search_uids("ALL") if uid < status.uid_next}
        self._uid_cache[self._selected_folder] = status, uids
        return uids

    def search_uids(self, criteria: str) -> set[int]:
        """Return the selected folder's UIDs that match `criteria`, paging past a MESSAGELIMIT."""
        uids: set[int] = set()
        range_criterion, upper_bound = "", 2**32
        while True:
            lines = self._run_command(self.connection.uid, "SEARCH", range_criterion + criteria)
            uids.update(map(int, b" ".join(lines).partition(b"(")[0].split()))
            if not (limit := self.connection.message_limit):
                return uids
            lowest_uid = limit.lowest_uid or min(uids, default=upper_bound)
            if lowest_uid == 1:
                return uids
            if lowest_uid >= upper_bound:
                raise ImapCommandError("the server's MESSAGELIMIT prevents a complete search")
            range_criterion, upper_bound = f"UID 1:{lowest_uid - 1} ", lowest_uid

    def search_keywords(self, patterns: Sequence[str]) -> set[int]:
        """Return the selected folder's UIDs with a keyword that matches any of `patterns`."""
        in_use = (
            keyword
            for keyword in self._selected_keywords
            if any(fnmatchcase(keyword.lower(), pattern.lower()) for pattern in patterns)
        )
        return {uid for keyword in in_use for uid in self.search_uids(f"KEYWORD {keyword}")}

    def fetch_items(
        self, uids: Iterable[int], item_names: list[str]
    ) -> dict[int, FetchItems | ImapCommandError]:
        """Return `item_names`, or the error, for each of `uids`. Expunged messages are omitted."""
        results: dict[int, FetchItems | ImapCommandError] = {}
        remaining, item_count = sorted(uids, reverse=True), len(item_names)
        while batch := remaining[: self._batch_size]:
            del remaining[: len(batch)]
            arguments = ",".join(map(str, reversed(batch))), f"({' '.join(item_names)})"
            try:
                lines = self._run_command(self.connection.uid, "FETCH", *arguments)
                results |= _parse_fetch_response(lines, batch, item_count)
                self._transient_failure_count = 0
            except ImapCommandError as error:
                if isinstance(error, TransientCommandError):
                    self._pause_after_failure(error)
                if len(batch) == 1 and self._transient_failure_count == 1:
                    remaining[:0] = batch
                elif len(batch) == 1:
                    results[batch[0]] = error
                elif not self.connection.message_limit:
                    # Keep the partial response, and retry the other UIDs one at a time.
                    _, lines = self.connection.response("FETCH")
                    results |= _parse_fetch_response(lines, batch, item_count, is_partial=True)
                    for uid in sorted(set(batch) - results.keys(), reverse=True):
                        results |= self.fetch_items([uid], item_names)
            if (limit := self.connection.message_limit) and 0 < limit.max_count < len(batch):
                self._batch_size = limit.max_count
                remaining[:0] = (uid for uid in batch if uid not in results)
        return results

    def _pause_after_failure(self, error: TransientCommandError) -> None:
        self._transient_failure_count += 1
        if self._transient_failure_count >= MAX_TRANSIENT_FAILURE_COUNT:
            raise ServerBusyError(f"some mail was not read: {error}; try again later") from error
        time.sleep(TRANSIENT_FAILURE_DELAY_SECONDS * self._transient_failure_count)

    def append_message(self, folder: str, data: bytes) -> None:
        """Add the message `data` to `folder`, unread."""
        self._run_command(self.connection.append, self._get_encoded_name(folder), None, None, data)

    def check_move_support(self) -> None:
        """Raise SpamlrError if a move could expunge other messages."""
        if not any(map(self.connection.has_capability, ("MOVE", "UIDPLUS"))):
            raise SpamlrError(
                "the server has neither MOVE nor UIDPLUS and could expunge other messages, so "
                "nothing was moved; run without --move, or use `spamlr filter` at delivery"
            )

    def move_message(self, uid: int, target: str, is_copied: bool) -> None:
        """Mark `uid` and move it to `target`. `is_copied` skips an interrupted run's COPY."""

        def store_marker(operation: str) -> None:
            with suppress(ImapCommandError):  # not every server stores keywords
                arguments = str(uid), f"{operation}FLAGS.SILENT", f"({make_marker(target)})"
                self._run_command(self.connection.uid, "STORE", *arguments)

        store_marker("+")
        try:
            self._transfer_message(uid, target, is_copied)
        except ImapCommandError:
            store_marker("-")
            raise

    def _transfer_message(self, uid: int, target: str, is_copied: bool) -> None:
        run_uid_command = partial(self._run_command, self.connection.uid)
        if self.connection.has_capability("MOVE"):
            run_uid_command("MOVE", str(uid), self._get_encoded_name(target))
            return
        if not is_copied:
            run_uid_command("COPY", str(uid), self._get_encoded_name(target))
        run_uid_command("STORE", str(uid), "+FLAGS.SILENT", r"(\Deleted)")
        run_uid_command("EXPUNGE", str(uid))


def _parse_fetch_response(
    lines: list[Any], uids: list[int], item_count: int, is_partial: bool = False
) -> dict[int, FetchItems]:
    """Return the messages that have `item_count` items, which if `is_partial` must be non-empty."""
    try:
        responses: Any = parse_response(lines)[1::2]
    except ProtocolError as error:
        if is_partial:
            return {}
        raise ImapCommandError("the server's FETCH response is malformed") from error
    items_by_uid: dict[int, FetchItems] = {uid: {} for uid in uids}
    for response in responses:
        pairs = zip(response[::2], response[1::2], strict=False)
        items = {name.decode("latin-1").upper(): value for name, value in pairs}
        items.pop("FLAGS", None), items.pop("MODSEQ", None)  # servers send these unsolicited
        items_by_uid.get(items.pop("UID", 0), {}).update(items)
    return {
        uid: items
        for uid, items in items_by_uid.items()
        if len(items) >= item_count and (not is_partial or all(items.values()))
    }
