"""The data directory: its paths, its locks, and the translation of its errors to StoreError."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

lazy from platformdirs import user_data_dir

from spamlr.errors import StoreError
from spamlr.filesystem import open_private_file

STORE_FORMAT = 5
RELEASED_FORMATS = 1, 3, 4, 5


class ReadOnlyStoreError(StoreError):
    """A write failed because the store's files or their file system are read-only."""


class DataDirectory:
    """`path`, else $SPAMLR_HOME, else the platform's user data directory."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = path or os.environ.get("SPAMLR_HOME") or user_data_dir("spamlr", appauthor=False)
        self.path = os.path.abspath(os.path.expanduser(path))
        self.database_path = os.path.join(self.path, "mail.sqlite")
        self.model_path = os.path.join(self.path, "model.json.gz")
        self.base_model_path = os.path.join(self.path, "base.json.gz")
        self.accounts_path = os.path.join(self.path, "imap")
        self.live_log_path = os.path.join(self.path, "live")

    def format_creation_notice(self) -> str:
        """Return the message to print when the store is created."""
        return f"Your store is in {self.path}. It keeps the text of learned mail, for you alone."

    def has_store(self) -> bool:
        """Return whether a store exists. Raise StoreError if it is incomplete or too new."""
        with self.translate_errors():
            has_model = self.get_model_version() is not None
            try:
                os.stat(self.database_path)
            except FileNotFoundError:
                if has_model:
                    raise self.make_corrupt_error("mail.sqlite is missing") from None
                return False
            with closing(self.connect_database("ro", timeout=0)) as database:
                try:
                    (store_format,) = database.execute("PRAGMA user_version").fetchone()
                except sqlite3.OperationalError:  # a write is in progress, or was interrupted
                    return True
            self.check_format(store_format)
            return True

    def check_format(self, store_format: int) -> None:
        """Raise StoreError unless this release can open or migrate `store_format`."""
        if store_format > STORE_FORMAT:
            raise self.make_newer_error()
        if store_format not in RELEASED_FORMATS:
            raise self.make_corrupt_error(f"unknown format {store_format}")

    def connect_database(self, mode: str, timeout: float, path: str = "") -> sqlite3.Connection:
        """Open the existing database at `path`, by default mail.sqlite, in autocommit mode."""
        escaped = (path or self.database_path).replace("%", "%25")
        escaped = escaped.replace("?", "%3F").replace("#", "%23")
        return sqlite3.connect(
            f"file:{escaped}?mode={mode}", timeout=timeout, uri=True, isolation_level=None
        )

    def set_temp_directory(self, database: sqlite3.Connection) -> None:
        """Make SQLite write its temporary files, which may contain mail, in this directory."""
        quoted = self.path.replace("'", "''")
        try:
            database.execute(f"PRAGMA temp_store_directory = '{quoted}'")
        except UnicodeEncodeError:  # the path is not valid UTF-8
            database.execute("PRAGMA temp_store = MEMORY")

    def get_model_version(self) -> tuple[int, int, int] | None:
        """Return a value that changes with the model file, or None if there is no such file."""
        with self.translate_errors():
            try:
                status = os.stat(self.model_path)
            except FileNotFoundError:
                return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    @contextmanager
    def acquire_lock(self, path: str, timeout: float, shared: bool = False) -> Iterator[bool]:
        """Yield whether the lock file `path` was acquired within `timeout` seconds.

        It is an SQLite lock, which works on every file system and ends with its process.
        """
        # Opening and closing an existing file would release this process's POSIX lock on it.
        with self.translate_errors(), suppress(FileExistsError):
            open(path, "xb", opener=open_private_file).close()
        with closing(self.connect_database("rw", timeout, path)) as lock:
            with suppress(sqlite3.OperationalError):
                statements = "BEGIN; SELECT * FROM sqlite_master" if shared else "BEGIN EXCLUSIVE"
                lock.executescript(f"PRAGMA journal_mode = OFF; {statements}")
            yield lock.in_transaction

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise StoreError in place of OSError and sqlite3.DatabaseError."""
        try:
            with self.translate_database_errors():
                yield
        except OSError as error:
            is_read_only = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
            raise self._make_access_error(error.strerror, is_read_only) from error

    @contextmanager
    def translate_database_errors(self) -> Iterator[None]:
        """Raise StoreError in place of sqlite3.DatabaseError only."""
        try:
            yield
        except sqlite3.OperationalError as error:
            if "no such" in str(error):  # a table or a column
                raise self.make_corrupt_error(str(error)) from error
            is_read_only = error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN"))
            raise self._make_access_error(str(error), is_read_only) from error
        except sqlite3.DatabaseError as error:
            raise self.make_corrupt_error(str(error)) from error

    def make_newer_error(self) -> StoreError:
        """Return the error for a store that a newer release has upgraded."""
        return StoreError(
            f"the store in {self.path} is from a newer release; upgrade spamlr, and restart it "
            "wherever it is running"
        )

    def make_corrupt_error(self, cause: str) -> StoreError:
        """Return the error for a corrupt store."""
        return StoreError(
            f"the store in {self.path} is corrupt ({cause}) and was not modified; "
            "restore it from a backup, or move it away and train again"
        )

    def _make_access_error(self, cause: str | None, is_read_only: bool) -> StoreError:
        return (ReadOnlyStoreError if is_read_only else StoreError)(
            f"cannot use the store in {self.path} ({cause}); no training data is lost: "
            "check its permissions and the free disk space, then try again"
        )
