"""The log of runs that changed the training data, and the prior state that undoes them.

It holds no mail text except the replaced copy of a message that is still stored.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spamlr.mail.message import ParsedMail
from spamlr.store.record import ID_IN_JSON_LIST, deserialize_content


class HistoryEntry(NamedTuple):
    """The changes of one run. The field names are keys of `history --json`."""

    time: float
    action: str
    """`train`, `forget` or `undo`."""
    origin: str
    spam: int
    ham: int
    relabelled: int

    def format_counts(self) -> str:
        """Return the counts as text, such as "3 spam and 0 ham from files (2 relabelled)"."""
        origin = f" from {self.origin}" if self.origin else ""
        relabeled = f" ({self.relabelled:,} relabelled)" if self.relabelled else ""
        return f"{self.spam:,} spam and {self.ham:,} ham{origin}{relabeled}"


class UndoTarget(NamedTuple):
    """The run that `undo` would revert."""

    run_id: int
    entry: HistoryEntry
    is_behind_forget: bool
    """Whether the last change was a `forget`, which the user may expect to be undone instead."""


class History:
    """The `runs` and `changes` tables. The caller holds the transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute

    def iter_entries(self) -> Iterator[HistoryEntry]:
        """Yield every run, newest first."""
        query = f"SELECT {', '.join(HistoryEntry._fields)} FROM runs ORDER BY run DESC"
        return map(HistoryEntry._make, self._execute(query))

    def add_run(
        self,
        action: str,
        origin: str,
        spam_count: int,
        ham_count: int,
        relabeled_count: int = 0,
        run_id: int | None = None,
    ) -> int:
        """Log a run and return its id. With `run_id`, extend that run and make it the last."""
        counts = spam_count, ham_count, relabeled_count
        if run_id and self.extend_run(run_id, *counts):
            return self.move_run_to_end(run_id)
        row = (time.time(), action, origin, *counts)
        return self._execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def extend_run(
        self, run_id: int, spam_count: int, ham_count: int, relabeled_count: int = 0
    ) -> bool:
        """Add to the counts of `run_id` unless it was undone, and return whether it was not."""
        query = """UPDATE runs SET spam = spam + ?, ham = ham + ?, relabelled = relabelled + ?
                   WHERE run = ?4 AND EXISTS (SELECT 1 FROM changes WHERE run = ?4)"""
        return bool(self._execute(query, (spam_count, ham_count, relabeled_count, run_id)).rowcount)

    def move_run_to_end(self, run_id: int) -> int:
        """Renumber `run_id` as the last run, so that `undo` reverts it first. Return its new id."""
        if not self._execute("SELECT 1 FROM runs WHERE run > ?", [run_id]).fetchone():
            return run_id
        # A message that a later run also changed now belongs to that run, which inherits its state.
        self._execute(
            """UPDATE changes AS later SET (label, authority, learned, content) =
                   (own.label, own.authority, own.learned, coalesce(own.content, later.content))
               FROM changes AS own WHERE own.run = ?1 AND own.id = later.id
               AND later.run = (SELECT min(run) FROM changes WHERE id = own.id AND run > ?1)""",
            [run_id],
        )
        query = (
            "DELETE FROM changes WHERE run = ?1 AND id IN (SELECT id FROM changes WHERE run > ?1)"
        )
        self._execute(query, [run_id])
        columns = ", ".join(HistoryEntry._fields[1:])
        query = f"INSERT INTO runs SELECT NULL, ?, {columns} FROM runs WHERE run = ?"
        new_id = self._execute(query, [time.time(), run_id]).lastrowid or 0
        self._execute("DELETE FROM runs WHERE run = ?", [run_id])
        self._execute("UPDATE changes SET run = ? WHERE run = ?", [new_id, run_id])
        return new_id

    def save_prior_state(self, run_id: int, ids: list[str]) -> None:
        """Save the labels and contents that the staged messages `ids` are about to replace."""
        self._execute(
            f"""INSERT OR IGNORE INTO changes
            SELECT ?, id, label, authority, learned,
                   iif(label IS NULL, NULL, nullif(messages.content, staged.content))
            FROM staged LEFT JOIN labels USING (id) LEFT JOIN messages USING (id)
            WHERE {ID_IN_JSON_LIST}""",
            [run_id, json.dumps(ids)],
        )

    def find_undo_target(self) -> UndoTarget | None:
        """Return the last run that has saved state, with the counts that remain of it."""
        (run_id,) = self._execute("SELECT max(run) FROM changes").fetchone()
        if run_id is None:
            return None
        query = """SELECT total(labels.label = 'spam'), total(labels.label = 'ham'),
                   total(labels.label != changes.label) FROM changes JOIN labels USING (id)
                   WHERE run = ?"""
        counts = map(int, self._execute(query, [run_id]).fetchone())
        query = "SELECT time, action, origin FROM runs WHERE run = ?"
        entry = HistoryEntry._make((*self._execute(query, [run_id]).fetchone(), *counts))
        (last_action,) = self._execute("SELECT action FROM runs ORDER BY run DESC").fetchone()
        return UndoTarget(run_id, entry, last_action == "forget")

    def undo_run(self, target: UndoTarget, pack_message: Callable[[ParsedMail], bytes]) -> None:
        """Revert `target`, which must be the result of `find_undo_target` in this transaction."""
        run_id, entry, _ = target
        query = "SELECT id, content FROM changes WHERE run = ? AND content NOT NULL"
        for id, content in self._execute(query, [run_id]).fetchall():
            row = pack_message(deserialize_content(content)), content, id
            self._execute("UPDATE messages SET (tokens, content) = (?, ?) WHERE id = ?", row)
        self._execute(
            """UPDATE labels SET (label, authority, learned) = (c.label, c.authority, c.learned)
            FROM changes AS c WHERE c.id = labels.id AND run = ? AND c.label NOT NULL""",
            [run_id],
        )
        added_ids = "SELECT id FROM changes WHERE run = ? AND label IS NULL"
        for table in "labels", "messages", "sources":
            self._execute(f"DELETE FROM {table} WHERE id IN ({added_ids})", [run_id])
        self._execute("DELETE FROM changes WHERE run = ?", [run_id])
        self.add_run("undo", entry.origin, entry.spam, entry.ham, entry.relabelled)
