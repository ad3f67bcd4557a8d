"""The tables of an account's database, other than its settings. See docs/store.md."""

import json
import sqlite3
import time
from collections.abc import Container, Iterable, Mapping
from functools import cache
from typing import Any

from spamlr.features.sender_identity import Sender
from spamlr.imap.state.types import (
    CopyFlag,
    FolderCursor,
    MessageFingerprint,
    MessageLocation,
    MessageState,
    MessageStatus,
    Move,
    PendingMessage,
    Side,
    UntrainedMessage,
)
from spamlr.sources.folder_roles import FolderRole


class _SyncRepository:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute, self._execute_many = database.execute, database.executemany

    def _select_value(self, query: str, *parameters: object) -> Any:
        """Return the value in the first row of `query`, or None if there is no row."""
        return next((value for (value,) in self._execute(query, parameters)), None)


class FolderRepository(_SyncRepository):
    """Each folder's scan cursor and download backlog: the tables `folders` and `backlog`."""

    def get_cursors(self) -> dict[str, FolderCursor]:
        """Return the cursor of each scanned folder, by name."""
        rows = self._execute("SELECT name, role, validity, next, count FROM folders")
        return {name: FolderCursor(FolderRole(role), *uids) for name, role, *uids in rows}

    def reset_cursor(self, folder: str, role: FolderRole, uid_validity: int) -> None:
        """Restart the scan of `folder` at UID 1."""
        self.delete_folder(folder)
        self._execute("INSERT INTO folders VALUES (?, ?, ?, 1, NULL)", (folder, role, uid_validity))

    def advance_cursor(self, folder: str, uid_next: int, message_count: int) -> None:
        """Record that every UID below `uid_next` has been listed."""
        query = "UPDATE folders SET (next, count) = (max(next, ?), ?) WHERE name = ?"
        self._execute(query, (uid_next, message_count, folder))

    def delete_folder(self, folder: str) -> None:
        """Delete the cursor and UIDs of `folder`. Its messages remain, as unanchored."""
        query = """UPDATE states SET sides = sides | ? WHERE sides AND key IN (
                   SELECT key FROM places JOIN folders ON name = folder
                   WHERE folder = ? AND role != 'inbox')"""
        self._execute(query, [Side.UNANCHORED, folder])
        # The copies that spamlr has moved there since the last scan have no row in `places`.
        query = """UPDATE states SET sides = sides | ?
                   WHERE key IN (SELECT key FROM moves WHERE target = ?)
                   AND key NOT IN (SELECT key FROM places)"""
        self._execute(query, [Side.UNANCHORED, folder])
        for table in "places", "backlog":
            self._execute(f"DELETE FROM {table} WHERE folder = ?", [folder])
        self._execute("DELETE FROM folders WHERE name = ?", [folder])

    def list_backlog(self, folder: str) -> list[int]:
        """Return the UIDs in `folder` that are queued for download."""
        rows = self._execute("SELECT uid FROM backlog WHERE folder = ?", [folder])
        return [uid for (uid,) in rows]

    def enqueue_uids(self, folder: str, uids: Iterable[int]) -> None:
        """Queue `uids` for download."""
        rows = [(folder, uid) for uid in uids]
        self._execute_many("INSERT OR IGNORE INTO backlog VALUES (?, ?)", rows)

    def dequeue_uids(self, folder: str, uids: Iterable[int]) -> None:
        """Remove `uids`, which are downloaded or permanently unreadable, from the backlog."""
        rows = [(folder, uid) for uid in uids]
        self._execute_many("DELETE FROM backlog WHERE (folder, uid) = (?, ?)", rows)


class LocationRepository(_SyncRepository):
    """The copies of each message on the server: the table `places`."""

    def list_locations(self, folder: str | None = None) -> list[MessageLocation]:
        """Return the copies in `folder`, or in every folder."""
        return (
            self._select_locations("folder = ?", folder) if folder else self._select_locations("1")
        )

    def list_copies(self, key: str) -> list[MessageLocation]:
        """Return the copies of message `key`."""
        return self._select_locations("key = ?", key)

    def list_copies_by_id(self, id: str) -> list[MessageLocation]:
        """Return the copies of the downloaded messages whose content hash is `id`."""
        return self._select_locations("key IN (SELECT key FROM bodies) AND id = ?", id)

    def list_moving_copies(self) -> list[MessageLocation]:
        """Return the copies of the messages whose move spamlr has started and not recorded."""
        return self._select_locations("key IN (SELECT key FROM states WHERE target)")

    def list_copies_with_data(self, states: Iterable[MessageState]) -> list[MessageLocation]:
        """Return the copies of the downloaded messages that are in any of `states`."""
        condition = "key IN (SELECT key FROM bodies) AND state IN (SELECT value FROM json_each(?))"
        return self._select_locations(condition, json.dumps(list(states)))

    def _select_locations(self, condition: str, *parameters: object) -> list[MessageLocation]:
        query = f"""SELECT folder, uid, key, run, role, flags, state, sides, keywords, target
                    FROM places JOIN folders ON name = folder JOIN states USING (key)
                    WHERE {condition}"""
        return [
            MessageLocation(folder, uid, key, *_convert_location_values(*values), run_id)
            for folder, uid, key, run_id, *values in self._execute(query, parameters)
        ]

    def get_key(self, folder: str, uid: int) -> str | None:
        """Return the key of the message at `uid` in `folder`, or None if it is unknown."""
        query = "SELECT key FROM places WHERE (folder, uid) = (?, ?)"
        key: str | None = self._select_value(query, folder, uid)
        return key

    def add_location(self, folder: str, uid: int, key: str) -> None:
        """Record a copy of message `key`, whose flags are not yet known."""
        self._execute("INSERT OR IGNORE INTO places VALUES (?, ?, ?, NULL)", (folder, uid, key))

    def list_uids(self, folder: str) -> set[int]:
        """Return the UIDs of the copies in `folder`."""
        return {
            uid for (uid,) in self._execute("SELECT uid FROM places WHERE folder = ?", [folder])
        }

    def delete_uids(self, folder: str, uids: Iterable[int]) -> None:
        """Delete the copies `uids`, which no longer exist on the server."""
        rows = [(folder, uid) for uid in uids]
        self._execute_many("DELETE FROM places WHERE folder = ? AND uid = ?", rows)

    def list_folders_without_flags(self) -> set[str]:
        """Return the folders that have a copy whose flags are not yet known."""
        query = "SELECT DISTINCT folder FROM places WHERE flags IS NOT 0 AND flags IS NULL"
        return {folder for (folder,) in self._execute(query)}

    def get_nonzero_flags(self, folder: str) -> dict[int, int]:
        """Return the CopyFlag value of each UID in `folder` that has any flag."""
        query = "SELECT uid, flags FROM places WHERE folder = ? AND flags IS NOT 0 AND flags"
        return dict(self._execute(query, [folder]))

    def set_flags(self, folder: str, flags: Mapping[int, int]) -> None:
        """Set the CopyFlag value of each copy in `folder`. A UID that `flags` omits has none."""
        previous = self.get_nonzero_flags(folder)
        changed = {uid for uid, _ in flags.items() ^ previous.items()}
        rows = [(flags.get(uid, 0), folder, uid) for uid in changed]
        self._execute_many("UPDATE places SET flags = ? WHERE folder = ? AND uid = ?", rows)
        query = "UPDATE places SET flags = 0 WHERE folder = ? AND flags IS NOT 0 AND flags IS NULL"
        self._execute(query, [folder])


class MessageStateRepository(_SyncRepository):
    """Each message's state, fingerprint and data: the tables `states`, `marks` and `bodies`."""

    def add_message(self, key: str, id: str, fingerprint: MessageFingerprint, data: bytes) -> None:
        """Record a downloaded message with content hash `id`. Keep `data` until it is trained."""
        upsert = """INSERT INTO states (key, id, state) VALUES (?, ?, 'new')
                    ON CONFLICT DO UPDATE SET id = ?2"""
        self._execute(upsert, (key, id))
        self._execute("REPLACE INTO bodies VALUES (?, ?)", (key, data))
        if fingerprint.header_hash:
            placeholder_key = _make_placeholder_key(fingerprint)
            self._execute("UPDATE places SET key = ? WHERE key = ?", (key, placeholder_key))
            self._execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", (*fingerprint, key))

    def add_placeholder(self, fingerprint: MessageFingerprint) -> str:
        """Record a message that is not downloaded, and return its key."""
        key = _make_placeholder_key(fingerprint)
        self._execute("REPLACE INTO states (key, state) VALUES (?, 'new')", [key])
        self._execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", (*fingerprint, key))
        return key

    def has_attributes(self, size: int, arrival: int, ignore_arrival: bool) -> bool:
        """Return whether any fingerprint has this `size` and `arrival`."""
        query = "SELECT key FROM marks WHERE size = ? AND (arrival = ? OR ?)"
        return bool(self._select_value(query, size, arrival, ignore_arrival))

    def find_key(
        self, fingerprint: MessageFingerprint, ignore_arrival: bool, include_placeholders: bool
    ) -> str | None:
        """Return the key of the message that matches `fingerprint` with the closest arrival."""
        query = """SELECT key FROM marks JOIN states USING (key) WHERE size = ?1 AND fields = ?3
                   AND (arrival = ?2 OR ?4) AND (id NOT NULL OR ?5) ORDER BY abs(arrival - ?2)"""
        options = ignore_arrival, include_placeholders
        key: str | None = self._select_value(query, *fingerprint, *options)
        return key

    def get_message_id(self, key: str) -> str | None:
        """Return the content hash of message `key`, which is its id in the store."""
        id: str | None = self._select_value("SELECT id FROM states WHERE key = ?", key)
        return id

    def load_data(self, key: str) -> bytes | None:
        """Return the downloaded bytes of message `key`, or None once they are deleted."""
        data: bytes | None = self._select_value("SELECT data FROM bodies WHERE key = ?", key)
        return data

    def set_statuses(self, statuses: Iterable[tuple[str, MessageStatus]]) -> None:
        """Set the status of each message, by key."""
        rows = [(*status, key) for key, status in statuses]
        query = "UPDATE states SET (state, sides, keywords) = (?, ?, ?) WHERE key = ?"
        self._execute_many(query, rows)

    def reset_untrained_messages(self, trained_ids: Container[str]) -> None:
        """Make the messages undecided that were trained once, but are not in `trained_ids`."""
        rows = self._execute("SELECT key, id FROM states WHERE state IN ('ham', 'spam')")
        keys = [(key,) for key, id in rows if id not in trained_ids]
        # Ham must not become movable again.
        query = "UPDATE states SET state = iif(state = 'ham', 'put back', 'new') WHERE key = ?"
        self._execute_many(query, keys)

    def load_data_by_id(self, id: str) -> bytes | None:
        """Return the downloaded bytes of the message with the content hash `id`, if any."""
        query = "SELECT data FROM bodies CROSS JOIN states USING (key) WHERE id = ?"
        data: bytes | None = self._select_value(query, id)
        return data

    def list_untrained_messages(self) -> list[UntrainedMessage]:
        """Return the messages that are unsure, held back, junked by spamlr, or pending."""
        # A message that spamlr has just moved has no row in `places`.
        query = """SELECT id, coalesce((SELECT min(folder) FROM places WHERE key = bodies.key),
                       (SELECT target FROM moves WHERE key = bodies.key ORDER BY time DESC), ''),
                       sides, state, coalesce(probability, 0.5),
                       (SELECT coalesce(max(time), 0) FROM moves WHERE key = bodies.key)
                   FROM bodies CROSS JOIN states USING (key)
                   WHERE state IN ('unsure', 'held back', 'moved')
                   OR state = 'seen' AND probability NOT NULL
                   AND key IN (SELECT key FROM waiting)"""
        return [
            UntrainedMessage(
                id,
                folder,
                max(Side(sides) & ~Side.UNANCHORED, default=Side.FILED),
                MessageState(state),
                *values,
            )
            for id, folder, sides, state, *values in self._execute(query)
        ]


class PendingMessageRepository(_SyncRepository):
    """The tokens of recent Inbox mail, to reclassify it without a download: the table `waiting`."""

    def __init__(self, database: sqlite3.Connection, tokenizer_version: int) -> None:
        super().__init__(database)
        self._tokenizer_version = tokenizer_version

    def add_message(self, message: PendingMessage) -> None:
        """Insert or update `message`. An update keeps `arrival` and `is_reported`."""
        *fields, identity, is_reported = message
        self._execute(
            """INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET (tokens, sender, subject, author, tokeniser) = (?3, ?4, ?5, ?6, ?8)""",
            (*fields, json.dumps(identity), is_reported, self._tokenizer_version),
        )

    def list_messages(self) -> list[PendingMessage]:
        """Return the messages whose tokens are of this tokenizer version, oldest first."""
        query = """SELECT key, arrival, tokens, sender, subject, author, announced FROM waiting
                   WHERE tokeniser = ? ORDER BY arrival"""
        rows = map(PendingMessage._make, self._execute(query, [self._tokenizer_version]))
        return [row._replace(identity=Sender(*json.loads(str(row.identity)))) for row in rows]

    def get_outdated_keys(self) -> set[str]:
        """Return the keys of the messages whose tokens are of another tokenizer version."""
        query = "SELECT key FROM waiting WHERE tokeniser != ?"
        return {key for (key,) in self._execute(query, [self._tokenizer_version])}

    def retain_messages(self, keys: Container[str], min_arrival: float) -> None:
        """Delete the messages that are not in `keys` or arrived before `min_arrival`."""
        rows = self._execute("SELECT key, arrival FROM waiting").fetchall()
        expired = [(key,) for key, arrival in rows if key not in keys or arrival < min_arrival]
        self._execute_many("DELETE FROM waiting WHERE key = ?", expired)

    def mark_reported(self, keys: Iterable[str]) -> None:
        """Record that the verdicts of the messages `keys` have been reported."""
        rows = [(key,) for key in keys]
        self._execute_many("UPDATE waiting SET announced = 1 WHERE key = ?", rows)


class MoveRepository(_SyncRepository):
    """The moves that spamlr made: the table `moves`, and the column `run` of `states`."""

    def add_move(
        self, key: str, source: str, target: str, fallback: tuple[str, str] = ("", "")
    ) -> None:
        """Log that message `key` was moved from the folder `source` to `target` just now."""
        query = """SELECT sender, subject FROM waiting WHERE key = ?1
                   UNION ALL SELECT sender, subject FROM moves WHERE key = ?1"""
        sender, subject = self._execute(query, [key]).fetchone() or fallback
        probability = self._select_value("SELECT probability FROM states WHERE key = ?", key)
        row = time.time(), key, source, target, sender, subject, probability
        self._execute("INSERT INTO moves VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def list_moves(self) -> list[Move]:
        """Return every move."""
        return self._select_moves("1")

    def list_junked(self, since: float) -> list[Move]:
        """Return the moves to Junk from the time `since` on that still stand."""
        is_last = "time = (SELECT max(time) FROM moves AS other WHERE other.key = moves.key)"
        return self._select_moves(f"state = 'moved' AND time >= ? AND {is_last}", since)

    def _select_moves(self, condition: str, *parameters: object) -> list[Move]:
        query = f"""SELECT time, source, moves.target, sender, subject, moves.probability,
                        iif(state IN ('ham', 'spam') AND sender || subject != ''
                            OR key IN (SELECT key FROM bodies), id, NULL)
                    FROM moves LEFT JOIN states USING (key) WHERE {condition}"""
        return list(map(Move._make, self._execute(query, parameters)))

    def set_probabilities(self, probabilities: Mapping[str, float]) -> None:
        """Record the latest probability of spam of each message, by key."""
        query = "UPDATE states SET probability = ?2 WHERE key = ?1"
        self._execute_many(query, probabilities.items())

    def set_target(self, key: str, target: Side | None) -> None:
        """Record the start of a move of message `key` to `target`, or with None its end."""
        self._execute("UPDATE states SET target = ? WHERE key = ?", (target, key))

    def set_run_id(self, key: str, run_id: int) -> None:
        """Record the run that moved message `key`."""
        self._execute("UPDATE states SET run = ? WHERE key = ?", (run_id, key))

    def get_last_run_id(self) -> int:
        """Return the last run whose moves are not all undone or overruled, or 0."""
        query = "SELECT max(run) FROM states WHERE state IN ('moved', 'unsure') OR target"
        return self._select_value(query) or 0

    def clear_absent_runs(self) -> None:
        """Remove from their runs the moved messages that are no longer on the server."""
        query = "UPDATE states SET run = NULL WHERE run AND key NOT IN (SELECT key FROM places)"
        self._execute(query)


class AddressRepository(_SyncRepository):
    """The senders and recipients of the user's sent mail: the table `addresses`."""

    def count_addresses(self, addresses: Iterable[str], is_own: bool) -> None:
        """Count one sent message for each of `addresses`, as its author or else as a recipient."""
        query = "INSERT INTO addresses VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
        self._execute_many(query, [(address, is_own) for address in addresses])

    def get_correspondents(self, login_name: str) -> set[str]:
        """Return the recipients, except `login_name` and those that more often are the author.

        Received mail may be filed in Sent too, so one appearance as the author proves nothing.
        """
        query = """SELECT address FROM addresses WHERE address NOT IN (
                       SELECT lower(?) UNION SELECT lower(value) FROM account WHERE name = 'name')
                   GROUP BY address HAVING total(count * own) <= total(count * (1 - own))"""
        return {address for (address,) in self._execute(query, [login_name])}


@cache
def _convert_location_values(
    role: str, flags: int | None, state: str, sides: int, keywords: int | None, target: int | None
) -> tuple[FolderRole, CopyFlag, MessageStatus, Side | None]:
    """Convert stored values to their enums. The cache makes that fast for a large account."""
    known_keywords = None if keywords is None else CopyFlag(keywords)
    status = MessageStatus(MessageState(state), Side(sides), known_keywords)
    return FolderRole(role), CopyFlag(flags or 0), status, Side(target) if target else None


def _make_placeholder_key(fingerprint: MessageFingerprint) -> str:
    return f"{fingerprint.size} {fingerprint.header_hash}"
