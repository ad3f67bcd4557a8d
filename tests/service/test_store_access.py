"""An outdated store is upgraded in memory if it is read-only, and after no other error."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import ROOT

from spamlr import SpamFilter, StoreError
from spamlr.service.store_access import open_for_read
from spamlr.store import database
from spamlr.store.data_directory import DataDirectory


def count_stored_spam():
    with open_for_read(DataDirectory()) as store:
        return store.compute_metadata().spam_count


def count_model_spam():
    return SpamFilter().status().spam


pytestmark = pytest.mark.parametrize("count_spam", [count_stored_spam, count_model_spam])


@pytest.fixture
def outdated_database(home):
    """The path of a format 1 database with 12 spam, which must be migrated before it is read."""
    shutil.copytree(ROOT / "tests/stores/format-1", home)
    return home / "mail.sqlite"


def test_read_only_store_is_upgraded_in_memory(outdated_database, count_spam, monkeypatch):
    original_bytes, connect = outdated_database.read_bytes(), DataDirectory.connect_database
    # File permissions do not restrict root, so force SQLite's read-only mode instead.
    monkeypatch.setattr(
        DataDirectory, "connect_database", lambda self, mode, timeout: connect(self, "ro", timeout)
    )
    assert count_spam() == 12
    assert outdated_database.read_bytes() == original_bytes


def test_lock_timeout_propagates(outdated_database, count_spam, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(outdated_database)) as writer:
        writer.execute("BEGIN IMMEDIATE")  # blocks the migration, but would allow a copy
        with pytest.raises(StoreError, match="database is locked"):
            count_spam()
    assert count_spam() == 12
