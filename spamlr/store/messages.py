"""The training messages and their labels, in SQLite. docs/store.md describes the tables."""

import json
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from spamlr.mail.message import Label, ParsedMail
from spamlr.model.labels import LabelSource, TrainingLabel
from spamlr.model.metadata import ModelMetadata
from spamlr.store.data_directory import DataDirectory
from spamlr.store.history import History
from spamlr.store.record import ID_IN_JSON_LIST, deserialize_content
from spamlr.store.settings import SettingsRepository
from spamlr.store.staging import StagingTable

FIRST_PAGE_LENGTH = 200
MAX_SAME_SENDER_COUNT = 10  # of each class: enough to show that a correction may be a mislabel
_IS_CORRECTION = f"authority = {LabelSource.USER_CORRECTION}"
_SELECT_NEWEST_IDS = " UNION ".join(
    f"""SELECT * FROM (SELECT id FROM labels WHERE label = '{label}'
        ORDER BY arrival DESC, id LIMIT ?1)"""
    for label in ("spam", "ham")
)


class MessageRepository:
    """An open store, for a release whose tokenizer is `tokenizer_version`."""

    def __init__(
        self, directory: DataDirectory, database: sqlite3.Connection, tokenizer_version: int
    ) -> None:
        self._directory, self._tokenizer_version = directory, tokenizer_version
        self._execute, self._execute_many = database.execute, database.executemany
        self.history = History(database)
        self.settings = SettingsRepository(database)
        self.staging = StagingTable(database, tokenizer_version)

    @contextmanager
    def open_transaction(self, write: bool = True) -> Iterator[None]:
        """Run a transaction. After an exception, closing the store rolls it back."""
        self._execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if self.settings.get_metadata().tokenizer_version > self._tokenizer_version:
            raise self._directory.make_newer_error()
        yield
        self._execute("COMMIT")

    def compute_metadata(self) -> ModelMetadata:
        """Return the stored metadata with the counts and times of the training messages."""
        query = """SELECT total(label = 'spam'), total(label = 'ham'), min(arrival), max(arrival),
                   max(learned) FROM labels"""
        spam_count, ham_count, oldest, newest, last_trained_at = self._execute(query).fetchone()
        return self.settings.get_metadata()._replace(
            spam_count=int(spam_count),
            ham_count=int(ham_count),
            oldest_arrival=oldest,
            newest_arrival=newest,
            last_trained_at=last_trained_at,
        )

    def compute_fingerprint(self, last_trained_at: float) -> str:
        """Return a digest of the labels up to a time. Any change to a message changes its time."""
        query = """SELECT count(*), sum(CAST(learned * 1e6 AS INTEGER) % 2147483647)
                   FROM labels WHERE learned <= ?"""
        return str(self._execute(query, [last_trained_at]).fetchone())

    def get_training_time(self, newer_count: int) -> float:
        """Return when the message that has `newer_count` later ones was trained."""
        query = "SELECT learned FROM labels ORDER BY learned DESC LIMIT 1 OFFSET ?"
        return float(self._execute(query, [newer_count]).fetchone()[0])

    def get_label(self, id: str) -> TrainingLabel | None:
        """Return the label of message `id`, or None if it is not stored."""
        return self._select_labels("WHERE id = ?", id).get(id)

    def get_labels(self) -> dict[str, TrainingLabel]:
        """Return every label, in order of id."""
        return self._select_labels("")

    def get_staged_labels(self) -> dict[str, TrainingLabel]:
        """Return the current labels of the staged messages that are already stored."""
        return self._select_labels("WHERE id IN (SELECT id FROM staged)")

    def get_newest_labels(self, class_count: int) -> dict[str, TrainingLabel]:
        """Return the labels of the `class_count` messages of each class that arrived last."""
        return self._select_labels(f"WHERE id IN ({_SELECT_NEWEST_IDS})", class_count)

    def get_user_labels(self, ids: Iterable[str]) -> dict[str, Label]:
        """Return the label of each of `ids` that the user has labeled."""
        query = f"SELECT id, label FROM labels WHERE {ID_IN_JSON_LIST} AND authority >= ?"
        return dict(self._execute(query, [json.dumps(list(ids)), LabelSource.USER_BULK]))

    def get_tuning_context(
        self, last_trained_at: float, newest_count: int
    ) -> dict[str, TrainingLabel]:
        """Return the corrections and what was trained after `last_trained_at`, if there is any.

        With them come some mail of the corrections' senders, and each class's `newest_count`.
        """
        tuned_ids = f"""SELECT id FROM labels WHERE {_IS_CORRECTION}
                        UNION SELECT id FROM labels WHERE learned > ?2"""
        if not self._execute(tuned_ids, [None, last_trained_at]).fetchone():
            return {}
        return self._select_labels(
            f"""WHERE id IN ({tuned_ids} UNION {_SELECT_NEWEST_IDS}
            UNION SELECT id FROM (
                SELECT id,
                    row_number() OVER (PARTITION BY sender, label ORDER BY arrival DESC, id) n
                FROM labels WHERE sender IN (SELECT sender FROM labels WHERE {_IS_CORRECTION})
            ) WHERE n <= {MAX_SAME_SENDER_COUNT})""",
            newest_count,
            last_trained_at,
        )

    def iter_newest(self, label: Label | None, offset: int) -> Iterator[tuple[str, Label]]:
        """Yield the id and label of all messages, or of those with `label`, last trained first."""
        query = """SELECT id, label FROM labels WHERE label = coalesce(?, label)
                   ORDER BY learned DESC, arrival DESC LIMIT ? OFFSET ?"""
        # The first page is fast, and no cursor holds a read lock while a pager waits.
        yield from self._execute(query, [label, FIRST_PAGE_LENGTH, offset]).fetchall()
        yield from self._execute(query, [label, -1, offset + FIRST_PAGE_LENGTH]).fetchall()

    def iter_packed_tokens(self, ids: Iterable[str]) -> Iterator[bytes]:
        """Yield the packed tokens of each of `ids`."""
        query = "SELECT tokens FROM messages WHERE id = ?"
        return (self._execute(query, [id]).fetchone()[0] for id in ids)

    def load_message(self, id: str, staged: bool = False) -> ParsedMail | None:
        """Return the stored, or `staged`, message `id`, or None if there is none."""
        table = "staged" if staged else "messages"
        for (content,) in self._execute(f"SELECT content FROM {table} WHERE id = ?", [id]):
            try:
                return deserialize_content(content)
            except ValueError as error:
                raise self._directory.make_corrupt_error(str(error)) from error
        return None

    def find_by_token(self, token_hash: int) -> list[tuple[str, Label]]:
        """Return the id and label of each message that contains `token_hash`, newest first."""
        query = """SELECT id, label FROM messages JOIN labels USING (id)
                   WHERE instr(tokens, ?) ORDER BY coalesce(arrival, learned) DESC, id"""
        return self._execute(query, [token_hash.to_bytes(8, sys.byteorder)]).fetchall()

    def find_ham_by_sender(
        self, sender_hashes: Iterable[int | None]
    ) -> list[tuple[str, int | None]]:
        """Return the id and sender hash of the newest few ham of each of `sender_hashes`."""
        query = f"""SELECT id, sender FROM (
                        SELECT id, sender,
                            row_number() OVER (PARTITION BY sender ORDER BY arrival DESC) n
                        FROM labels WHERE label = 'ham'
                        AND sender IN (SELECT value FROM json_each(?))
                    ) WHERE n <= {MAX_SAME_SENDER_COUNT}"""
        return self._execute(query, [json.dumps(list(sender_hashes))]).fetchall()

    def find_by_path(self, path: str) -> list[str]:
        """Return the ids of the messages that were read from the absolute `path` or below it."""
        prefix = os.fsencode(path)
        query = "SELECT path, id FROM sources WHERE path >= ? AND path < ?"
        return [
            id
            for source, id in self._execute(query, [prefix, prefix + b"\xff"])
            if source.removeprefix(prefix)[:1] in (b"", b":", os.sep.encode())
        ]

    def list_source_paths(self, id: str) -> list[str]:
        """Return the paths that message `id` was read from."""
        rows = self._execute("SELECT path FROM sources WHERE id = ?", [id])
        return [os.fsdecode(path) for (path,) in rows]

    def has_outdated_parses(self) -> bool:
        """Return whether an earlier release's parser read any stored message."""
        query = "SELECT 1 FROM labels WHERE parser < ? LIMIT 1"
        return bool(self._execute(query, [self._tokenizer_version]).fetchone())

    def find_outdated_parses(self, header_hash: str | None, path: str | None) -> list[str]:
        """Return the ids with `header_hash` or source `path` that an earlier parser read."""
        query = f"""SELECT id FROM labels WHERE envelope = ?1
                        AND parser IN ({", ".join(map(str, range(self._tokenizer_version)))})
                    UNION SELECT id FROM sources CROSS JOIN labels USING (id)
                        WHERE path = ?2 AND parser < ?3"""
        parameters = header_hash, path and os.fsencode(path), self._tokenizer_version
        return [id for (id,) in self._execute(query, parameters)]

    def change_id(self, old_id: str, new_id: str) -> None:
        """Give a stored message the content hash that this release's parser computes."""
        for table in "labels", "messages", "sources", "changes":
            self._execute(f"UPDATE {table} SET id = ? WHERE id = ?", [new_id, old_id])

    def retokenize_messages(
        self, tokenize_all: Callable[[Iterator[ParsedMail]], Iterator[tuple[int, bytes]]]
    ) -> None:
        """Replace each message's cached sender hash and tokens with what `tokenize_all` yields."""
        ids = [id for (id,) in self._execute("SELECT id FROM messages ORDER BY rowid")]
        results = tokenize_all(filter(None, map(self.load_message, ids)))
        for id, (sender_hash, tokens) in zip(ids, results, strict=True):
            self._execute("UPDATE labels SET sender = ? WHERE id = ?", [sender_hash, id])
            self._execute("UPDATE messages SET tokens = ? WHERE id = ?", [tokens, id])
        self.settings.set_tokenizer_version(self._tokenizer_version)

    def delete_messages(self, ids: Iterable[str], run_id: int | None = None) -> int:
        """Delete `ids`, and return how many were stored.

        With `run_id`, the history subtracts them from that run, and logs no new one.
        """
        labels = {id: stored.label for id in ids if (stored := self.get_label(id))}
        if labels:
            for table in "labels", "messages", "sources", "changes":
                self._execute_many(f"DELETE FROM {table} WHERE id = ?", [(id,) for id in labels])
            spam_count = list(labels.values()).count("spam")
            ham_count = len(labels) - spam_count
            if not (run_id and self.history.extend_run(run_id, -spam_count, -ham_count)):
                self.history.add_run("forget", "", spam_count, ham_count)
            self.settings.increment_revision()
        return len(labels)

    def _select_labels(self, condition: str, *parameters: object) -> dict[str, TrainingLabel]:
        query = f"SELECT id, label, authority, arrival, learned FROM labels {condition} ORDER BY id"
        return {id: TrainingLabel(*row) for id, *row in self._execute(query, parameters)}
