"""One account's sync state: its repositories, and the operations that span several tables."""

import sqlite3
from collections.abc import Container

from spamlr.imap.state.repositories import (
    AddressRepository,
    FolderRepository,
    LocationRepository,
    MessageStateRepository,
    MoveRepository,
    PendingMessageRepository,
)
from spamlr.imap.state.settings import AccountSettingsRepository

MAX_FREE_PAGE_COUNT = 2000  # left by deleted message data; more triggers a VACUUM


class SyncState:
    """An account's open database. Changes persist only after `commit`."""

    def __init__(self, database: sqlite3.Connection, tokenizer_version: int) -> None:
        self._execute, self._execute_many = database.execute, database.executemany
        self.commit, self.rollback = database.commit, database.rollback
        self.account = AccountSettingsRepository(database)
        self.folders = FolderRepository(database)
        self.locations = LocationRepository(database)
        self.messages = MessageStateRepository(database)
        self.pending = PendingMessageRepository(database, tokenizer_version)
        self.moves = MoveRepository(database)
        self.addresses = AddressRepository(database)

    def prune_rows(self) -> None:
        """Delete the data of messages that are trained or gone, and commit."""
        self._execute("""DELETE FROM bodies WHERE NOT EXISTS (
            SELECT 1 FROM states JOIN places USING (key) JOIN folders ON name = folder
            WHERE key = bodies.key AND state NOT IN ('ham', 'spam')
            AND role IN ('inbox', 'junk', 'unsure', 'archive', 'ham'))""")
        self.commit()
        if self._execute("PRAGMA freelist_count").fetchone()[0] > MAX_FREE_PAGE_COUNT:
            self._execute("VACUUM")

    def purge_messages(self, ids: Container[str]) -> None:
        """Delete the text and tokens of the messages whose content hash is in `ids`."""
        query = """SELECT key, id FROM states
                   WHERE key IN (SELECT key FROM waiting UNION SELECT key FROM moves
                                 UNION SELECT key FROM bodies)"""
        keys = [(key,) for key, id in self._execute(query) if id in ids]
        for table in "waiting", "bodies":
            self._execute_many(f"DELETE FROM {table} WHERE key = ?", keys)
        self._execute_many("UPDATE moves SET sender = '', subject = '' WHERE key = ?", keys)

    def clear_tables(self) -> None:
        """Delete everything except the account's settings, and commit."""
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'account'"
        for (table,) in self._execute(query).fetchall():
            self._execute(f"DELETE FROM {table}")
        self.prune_rows()
