"""The temporary `staged` table, which collects a run's messages before it takes the write lock."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator

from spamlr.mail.message import Label
from spamlr.model.labels import LabelSource
from spamlr.model.token_hashing import unpack_tokens
from spamlr.store.record import ID_IN_JSON_LIST, MessageRecord


class StagingTable:
    """One run's messages. The caller holds the transaction, except in `insert_records`."""

    def __init__(self, database: sqlite3.Connection, tokenizer_version: int) -> None:
        self._database, self._tokenizer_version = database, tokenizer_version
        self._execute, self._execute_many = database.execute, database.executemany
        self.has_records = False
        database.create_function("rank", 1, _rank_copy)

    def insert_records(self, records: Iterable[MessageRecord]) -> None:
        """Create the table from `records`. It takes no lock, however slowly they arrive."""
        self._execute("PRAGMA temp.cache_size = -8000")  # KB, for the index of the ids
        self._execute(
            "CREATE TEMP TABLE staged (id TEXT PRIMARY KEY, envelope, arrival, sender, tokens, "
            "content, token_texts)"
        )
        self._execute("BEGIN")
        self._execute_many(
            """INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
            SET (arrival, tokens, content) = (excluded.arrival, excluded.tokens, excluded.content)
            WHERE excluded.tokens != tokens AND rank(excluded.tokens) > rank(tokens)""",
            records,
        )
        self._execute("COMMIT")
        self.has_records = True

    def load_token_texts(self, id: str) -> bytes:
        """Return the packed token texts of message `id`, or b"" if it is not staged."""
        query = "SELECT token_texts FROM staged WHERE id = ?"
        return b"".join(texts for (texts,) in self._execute(query, [id]))

    def iter_records(self, ids: Iterable[str]) -> Iterator[MessageRecord]:
        """Yield the record of each of `ids`, without its content."""
        query = "SELECT id, envelope, arrival, sender, tokens, x'' FROM staged WHERE id = ?"
        return (MessageRecord(*self._execute(query, [id]).fetchone()) for id in ids)

    def list_replacement_ids(self) -> frozenset[str]:
        """Return the stored messages whose staged copy ranks higher or has a newer parser."""
        query = """SELECT id FROM staged JOIN messages USING (id) JOIN labels USING (id)
                   WHERE staged.content != messages.content
                   AND (parser < ? OR rank(staged.tokens) > rank(messages.tokens))"""
        return frozenset(id for (id,) in self._execute(query, [self._tokenizer_version]))

    def store_messages(
        self,
        labels: dict[str, tuple[Label, LabelSource]],
        source_paths: list[tuple[str, str]],
        replacement_ids: list[str],
    ) -> bool:
        """Store the staged messages in `labels`, and return whether the training data changed.

        `source_paths` are (path, id) pairs. The copies `replacement_ids` replace the stored ones.
        """
        change_count, now = self._database.total_changes, time.time()
        all_json, replacements_json = json.dumps(list(labels)), json.dumps(replacement_ids)
        version = self._tokenizer_version
        self._execute(f"DELETE FROM messages WHERE {ID_IN_JSON_LIST}", [replacements_json])
        self._execute(
            f"""INSERT OR IGNORE INTO messages
            SELECT id, tokens, content FROM staged WHERE {ID_IN_JSON_LIST}""",
            [all_json],
        )
        for label, source in set(labels.values()):
            ids = [id for id, assigned in labels.items() if assigned == (label, source)]
            self._execute(
                f"""INSERT INTO labels SELECT id, ?, ?, arrival, ?, envelope, {version}, sender
                FROM staged WHERE {ID_IN_JSON_LIST} ON CONFLICT (id) DO UPDATE SET
                (label, authority, learned) = (excluded.label, excluded.authority, excluded.learned)
                WHERE (label, authority) != (excluded.label, excluded.authority)""",
                [label, int(source), now, json.dumps(ids)],
            )
        query = f"UPDATE labels SET learned = ? WHERE {ID_IN_JSON_LIST}"
        self._execute(query, [now, replacements_json])
        has_changed = self._database.total_changes > change_count

        self._execute(
            f"""UPDATE labels SET (envelope, parser) =
                (SELECT envelope, {version} FROM staged WHERE id = labels.id)
            WHERE {ID_IN_JSON_LIST} AND parser < {version}""",
            [all_json],
        )
        rows = [(os.fsencode(path), id) for path, id in source_paths if id in labels]
        self._execute_many("INSERT OR IGNORE INTO sources VALUES (?, ?)", rows)
        return has_changed


def _rank_copy(tokens: bytes) -> str:
    """Order the copies of a message, whose routes may differ, independently of their arrival."""
    return f"{len(tokens):12} {sum(unpack_tokens(tokens))}"
