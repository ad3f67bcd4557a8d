"""Each account's SQLite file: its schema, its lock, and its migrations."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote, unquote
lazy from hashlib import sha256

from spamlr.errors import SpamlrError
from spamlr.features import tokenizer
from spamlr.filesystem import create_private_directory, open_private_file
from spamlr.imap.state.sync_state import SyncState
from spamlr.store.data_directory import DataDirectory
from spamlr.store.migrations import get_format, run_migration

LOCK_TIMEOUT_SECONDS = 120
_FILE_SUFFIX = ".sqlite"

_TABLES_SINCE_FORMAT_1 = """
CREATE TABLE folders (name TEXT PRIMARY KEY, role TEXT NOT NULL, validity INTEGER NOT NULL,
                      next INTEGER NOT NULL);
CREATE TABLE places (folder TEXT NOT NULL, uid INTEGER NOT NULL, key TEXT NOT NULL,
                     moving INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (folder, uid)) WITHOUT ROWID;
CREATE INDEX places_by_key ON places (key);
CREATE TABLE addresses (address TEXT NOT NULL, own INTEGER NOT NULL, PRIMARY KEY (address, own));
"""
_TABLES_SINCE_FORMAT_3 = """
CREATE TABLE states (key TEXT PRIMARY KEY, id TEXT, state TEXT NOT NULL, run INTEGER) WITHOUT ROWID;
CREATE TABLE waiting (key TEXT PRIMARY KEY, arrival REAL NOT NULL, tokens BLOB NOT NULL,
                      sender TEXT NOT NULL, subject TEXT NOT NULL, author TEXT,
                      announced INTEGER NOT NULL, tokeniser INTEGER NOT NULL);
CREATE TABLE moves (time REAL NOT NULL, key TEXT NOT NULL, source TEXT NOT NULL,
                    target TEXT NOT NULL, sender TEXT NOT NULL, subject TEXT NOT NULL);
CREATE TABLE backlog (folder TEXT NOT NULL, uid INTEGER NOT NULL,
                      PRIMARY KEY (folder, uid)) WITHOUT ROWID;
CREATE TABLE account (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE bodies (key TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE marks (size INTEGER NOT NULL, arrival INTEGER NOT NULL, fields TEXT NOT NULL,
                    key TEXT NOT NULL, PRIMARY KEY (size, arrival, fields)) WITHOUT ROWID;
"""
# Format 1's pending tokens have no version, so those messages are downloaded again. So is Junk,
# whose fingerprints identify a message that leaves it even after the parser has changed.
_MIGRATION_FROM_FORMAT_1 = f"""
ALTER TABLE waiting RENAME TO waiting_1;
{_TABLES_SINCE_FORMAT_3}
INSERT INTO states SELECT key, NULL, CASE
    WHEN side IS NULL THEN 'new'
    WHEN side = 'junk' THEN iif(run IS NULL, 'spam', 'moved')
    WHEN settled THEN 'ham'
    ELSE iif(spared, 'put back', 'seen') END, run FROM history;
INSERT INTO waiting SELECT key, arrival, x'', '', '', NULL, announced, 0 FROM waiting_1;
DROP TABLE history;
DROP TABLE waiting_1;
INSERT INTO backlog SELECT folder, uid FROM places JOIN folders ON name = folder
    WHERE role = 'junk';
UPDATE places SET moving = iif(folder = 'INBOX', 'junk', 'inbox') WHERE moving;
"""
_CREATION = {0: _TABLES_SINCE_FORMAT_1 + _TABLES_SINCE_FORMAT_3}
# Sent is read again, to count its addresses. The numbers are values of Side. A message that
# spamlr has just moved has no row in `places`, so its state gives its side.
_MIGRATION_FROM_FORMAT_3 = """
ALTER TABLE addresses ADD COLUMN count INTEGER NOT NULL DEFAULT 1;
UPDATE folders SET next = 1 WHERE role = 'sent';
ALTER TABLE folders ADD COLUMN count INTEGER;
ALTER TABLE places ADD COLUMN flags INTEGER;
ALTER TABLE states ADD COLUMN sides INTEGER NOT NULL DEFAULT 0;
ALTER TABLE states ADD COLUMN keywords INTEGER;
ALTER TABLE states ADD COLUMN target INTEGER;
ALTER TABLE states ADD COLUMN probability REAL;
ALTER TABLE moves ADD COLUMN probability REAL;
CREATE INDEX moves_by_key ON moves (key);
UPDATE states SET sides = CASE
    WHEN state = 'unsure' THEN 4
    WHEN state IN ('moved', 'held back', 'spam') THEN 8
    WHEN state = 'doubled' THEN 10
    ELSE 2 END WHERE state != 'new';
UPDATE states SET sides = seen.sides FROM (
    SELECT key, sum(DISTINCT CASE role WHEN 'inbox' THEN 2 WHEN 'unsure' THEN 4 WHEN 'junk' THEN 8
                             ELSE 1 END) AS sides
    FROM places JOIN folders ON name = folder
    WHERE role IN ('inbox', 'unsure', 'junk', 'ham', 'archive', 'all') GROUP BY key) AS seen
    WHERE seen.key = states.key AND state IN ('spam', 'ham');
UPDATE states SET target = CASE moving WHEN 'inbox' THEN 2 WHEN 'unsure' THEN 4 ELSE 8 END
    FROM places WHERE places.key = states.key AND moving != 0;
ALTER TABLE places DROP COLUMN moving;
CREATE INDEX places_with_flags ON places (folder, flags) WHERE flags IS NOT 0;
"""


def list_account_urls(directory: DataDirectory) -> list[str]:
    """Return the URL of each account that has been added or synced."""
    path = directory.accounts_path
    names = sorted(os.listdir(path)) if os.path.isdir(path) else []
    return [
        unquote(name.removesuffix(_FILE_SUFFIX)) for name in names if name.endswith(_FILE_SUFFIX)
    ]


@contextmanager
def open_sync_state(
    directory: DataDirectory, url: str, exclusive: bool = True
) -> Iterator[SyncState]:
    """Open the state of account `url`. `exclusive` holds its lock, and creates a missing file."""
    path = _get_database_path(directory, url)
    with ExitStack() as stack:
        if exclusive:
            stack.enter_context(_lock_account(directory, url))
            with directory.translate_errors(), suppress(FileExistsError):
                open(path, "xb", opener=open_private_file).close()
        stack.enter_context(directory.translate_database_errors())
        database = stack.enter_context(
            closing(directory.connect_database("rw", LOCK_TIMEOUT_SECONDS, path))
        )
        database.execute("PRAGMA secure_delete = ON")
        directory.check_format(get_format(database) or 1)
        first_step = {1: _MIGRATION_FROM_FORMAT_1} if get_format(database) else _CREATION
        run_migration(database, first_step | {4: _MIGRATION_FROM_FORMAT_3})
        if exclusive:
            directory.set_temp_directory(database)
        database.isolation_level = "IMMEDIATE"
        yield SyncState(database, tokenizer.VERSION)


def delete_sync_state(directory: DataDirectory, url: str) -> None:
    """Delete the database and journal of account `url`, after acquiring its lock."""
    database_path = _get_database_path(directory, url)
    with _lock_account(directory, url), directory.translate_errors():
        for name in os.listdir(directory.accounts_path):
            if (path := os.path.join(directory.accounts_path, name)).startswith(database_path):
                os.remove(path)


@contextmanager
def hold_watcher_lock(directory: DataDirectory, url: str) -> Iterator[None]:
    """Show that this process filters account `url`. The lock is shared, and ends with it."""
    path = _make_lock_path(directory, url, ".watch")
    with directory.acquire_lock(path, LOCK_TIMEOUT_SECONDS, shared=True):
        yield


def has_watcher(directory: DataDirectory, url: str) -> bool:
    """Return whether a running process is in `hold_watcher_lock` for account `url`."""
    if not os.path.exists(path := _get_lock_path(directory, url, ".watch")):
        return False
    with directory.acquire_lock(path, timeout=0) as is_acquired:
        return not is_acquired


def _get_lock_path(directory: DataDirectory, url: str, suffix: str = "") -> str:
    name = sha256(url.encode()).hexdigest()[:16]
    return os.path.join(directory.accounts_path, f"{name}{suffix}.lock")


def _make_lock_path(directory: DataDirectory, url: str, suffix: str = "") -> str:
    with directory.translate_errors():
        create_private_directory(directory.path)
        create_private_directory(directory.accounts_path)
    return _get_lock_path(directory, url, suffix)


@contextmanager
def _lock_account(directory: DataDirectory, url: str) -> Iterator[None]:
    with directory.acquire_lock(
        _make_lock_path(directory, url), LOCK_TIMEOUT_SECONDS
    ) as is_acquired:
        if not is_acquired:
            raise SpamlrError(f"another spamlr process is syncing {url}; try again later")
        yield


def _get_database_path(directory: DataDirectory, url: str) -> str:
    return os.path.join(directory.accounts_path, quote(url, "@") + _FILE_SUFFIX)
