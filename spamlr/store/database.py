"""Creating and opening mail.sqlite."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from spamlr.filesystem import create_private_directory, open_private_file
from spamlr.store import migrations
from spamlr.store.data_directory import DataDirectory
from spamlr.store.messages import MessageRepository

LOCK_TIMEOUT_SECONDS = 600
CACHE_KILOBYTES = 8000  # holds the indexes that an import fills; more only adds to a fit's memory
RESERVED_DISK_BYTES = 1 << 20  # left free for the model file and the journal


@contextmanager
def open_database(directory: DataDirectory, tokenizer_version: int) -> Iterator[MessageRepository]:
    """Open the store in `directory`, creating or migrating it if necessary."""
    if not directory.has_store():
        _create_database(directory, tokenizer_version)
    with (
        directory.translate_database_errors(),
        closing(directory.connect_database("rw", LOCK_TIMEOUT_SECONDS)) as database,
    ):
        try:
            database.execute("PRAGMA secure_delete = ON")  # overwrite the text of deleted mail
            database.execute(f"PRAGMA cache_size = -{CACHE_KILOBYTES}")
            with suppress(sqlite3.OperationalError):  # a read-only store needs no temporary files
                directory.set_temp_directory(database)
            messages = _migrate_and_wrap(directory, database, tokenizer_version)
            _limit_page_count(directory, database)
            yield messages
        except sqlite3.Error:
            with suppress(sqlite3.Error):  # the next read releases a failed write's disk space
                database.rollback()
                database.execute("SELECT * FROM settings").fetchall()
            raise


@contextmanager
def open_in_memory_copy(
    directory: DataDirectory, tokenizer_version: int
) -> Iterator[MessageRepository]:
    """Open a migrated in-memory copy of a read-only store."""
    with (
        directory.translate_database_errors(),
        closing(directory.connect_database("ro", LOCK_TIMEOUT_SECONDS)) as original,
        closing(sqlite3.connect(":memory:", isolation_level=None)) as copy,
    ):
        original.backup(copy)
        yield _migrate_and_wrap(directory, copy, tokenizer_version)


def _migrate_and_wrap(
    directory: DataDirectory, database: sqlite3.Connection, tokenizer_version: int
) -> MessageRepository:
    directory.check_format(migrations.get_format(database))
    migrations.migrate_database(database)
    return MessageRepository(directory, database, tokenizer_version)


def _limit_page_count(directory: DataDirectory, database: sqlite3.Connection) -> None:
    """Make a write fail before it leaves less than RESERVED_DISK_BYTES free."""
    query = "SELECT * FROM pragma_page_count, pragma_page_size"
    page_count, page_size = database.execute(query).fetchone()
    free_pages = max(0, shutil.disk_usage(directory.path).free - RESERVED_DISK_BYTES) // page_size
    database.execute(f"PRAGMA max_page_count = {min(page_count + free_pages, 2**31 - 1)}")


def _create_database(directory: DataDirectory, tokenizer_version: int) -> None:
    """Create an empty database atomically, so that a partial one always means corruption."""
    lock_path = os.path.join(directory.path, "creation.lock")
    temporary_path = f"{directory.database_path}.new"
    with directory.translate_errors():
        create_private_directory(directory.path)
        with directory.acquire_lock(lock_path, LOCK_TIMEOUT_SECONDS):
            if os.path.exists(directory.database_path):  # another process created it
                return
            open(temporary_path, "wb", opener=open_private_file).close()
            with closing(sqlite3.connect(temporary_path, isolation_level=None)) as database:
                database.execute("PRAGMA journal_mode = OFF")
                migrations.create_schema(database, tokenizer_version)
            os.replace(temporary_path, directory.database_path)
