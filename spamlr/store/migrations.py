"""The schema of mail.sqlite, and the migration from each released format. See docs/store.md."""

import sqlite3

from spamlr.model.labels import MAX_CORRECTION_COUNT
from spamlr.model.sender_rules import encode_idna
from spamlr.store.data_directory import STORE_FORMAT
from spamlr.store.record import deserialize_content

_TABLES_SINCE_FORMAT_1 = """
CREATE TABLE messages (id TEXT PRIMARY KEY, tokens BLOB NOT NULL, content BLOB NOT NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
"""
_TABLES_SINCE_FORMAT_3 = """
CREATE TABLE labels (id TEXT PRIMARY KEY, label TEXT NOT NULL, authority INTEGER NOT NULL,
                     arrival REAL, learned REAL NOT NULL, envelope TEXT,
                     parser INTEGER NOT NULL, sender INTEGER) WITHOUT ROWID;
CREATE INDEX labels_by_envelope ON labels (parser, envelope);
CREATE INDEX labels_by_time ON labels (learned, arrival);
CREATE INDEX labels_by_hand ON labels (learned) WHERE authority = 2;
CREATE TABLE sources (path BLOB NOT NULL, id TEXT NOT NULL, PRIMARY KEY (path, id)) WITHOUT ROWID;
CREATE INDEX sources_by_id ON sources (id);
CREATE TABLE runs (run INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, action TEXT NOT NULL,
                   origin TEXT NOT NULL, spam INTEGER NOT NULL, ham INTEGER NOT NULL,
                   relabelled INTEGER NOT NULL);
CREATE TABLE changes (run INTEGER NOT NULL, id TEXT NOT NULL, label TEXT, authority INTEGER,
                      learned REAL, content BLOB, PRIMARY KEY (run, id));
CREATE INDEX changes_by_id ON changes (id);
CREATE TABLE senders (sender TEXT PRIMARY KEY, label TEXT NOT NULL) WITHOUT ROWID;
"""
# Format 1 does not mark corrections, but the labels of one run share their `learned` time.
# Retokenization fills in `sender` afterwards.
_MIGRATION_FROM_FORMAT_1 = f"""
ALTER TABLE labels RENAME TO labels_1;
ALTER TABLE sources RENAME TO sources_1;
{_TABLES_SINCE_FORMAT_3}
INSERT INTO labels
    SELECT id, label,
           by_user * (1 + (count(*) OVER (PARTITION BY learned) <= {MAX_CORRECTION_COUNT})),
           arrival, learned, (SELECT header_hash(content) FROM messages WHERE id = labels_1.id),
           1, NULL
    FROM labels_1;
INSERT INTO sources SELECT path, id FROM sources_1;
DROP TABLE labels_1;
DROP TABLE sources_1;
"""
# Format 4 only adds an optional field to `content`. Format 5 inserts LabelSource.FLAG, and encodes
# the rules whose domains IDNA 2003 refused.
_MIGRATION_FROM_FORMAT_3 = """
DROP INDEX labels_by_hand;
UPDATE labels SET authority = authority + 1 WHERE authority;
UPDATE changes SET authority = authority + 1 WHERE authority;
CREATE INDEX labels_by_hand ON labels (learned) WHERE authority = 3;
UPDATE OR IGNORE senders SET sender = encode_idna(sender);
"""
_MIGRATIONS = {1: _MIGRATION_FROM_FORMAT_1, 4: _MIGRATION_FROM_FORMAT_3}


def create_schema(database: sqlite3.Connection, tokenizer_version: int) -> None:
    """Create the current tables in the empty `database`."""
    database.executescript(f"""
        PRAGMA page_size = 16384;
        BEGIN; {_TABLES_SINCE_FORMAT_1} {_TABLES_SINCE_FORMAT_3}
        INSERT INTO settings VALUES ('revision', 0), ('tokeniser', {tokenizer_version});
        PRAGMA user_version = 3; COMMIT""")
    migrate_database(database)


def migrate_database(database: sqlite3.Connection) -> None:
    """Migrate mail.sqlite to STORE_FORMAT in one transaction."""
    database.create_function(
        "header_hash", 1, lambda content: deserialize_content(content).compute_header_hash()
    )
    database.create_function("encode_idna", 1, encode_idna)
    run_migration(database, _MIGRATIONS)


def run_migration(database: sqlite3.Connection, scripts: dict[int, str]) -> None:
    """Upgrade `database`, unless another process has. `scripts` are keyed by their last format."""
    if get_format(database) < STORE_FORMAT:
        database.execute("BEGIN IMMEDIATE")
        initial_format = get_format(database)
        for last_format, script in scripts.items():
            for statement in script.split(";") * (initial_format <= last_format):
                database.execute(statement)  # executescript would commit first
        database.execute(f"PRAGMA user_version = {max(initial_format, STORE_FORMAT)}")
        database.execute("COMMIT")


def get_format(database: sqlite3.Connection) -> int:
    """Return the format number of `database`, or 0 if it is empty."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])
