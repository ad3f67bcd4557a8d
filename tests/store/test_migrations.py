"""Stores of earlier releases open without loss, and two releases can share a store."""

import binascii
import os
import shutil
import sqlite3
from collections import Counter
from compression import zstd
from contextlib import closing

import pytest
from helpers import (
    ROOT,
    SAMPLES,
    get_model_state,
    make_message,
    open_repository,
    run_command,
    run_json,
    write_file,
)

from spamlr import SpamFilter, StoreError
from spamlr.features import text_tokens, tokenizer
from spamlr.imap.state.accounts import list_untrained_messages, load_accounts, load_message_data
from spamlr.imap.state.database import list_account_urls, open_sync_state
from spamlr.mail import documents, parser
from spamlr.service.forget import forget_paths
from spamlr.store.data_directory import STORE_FORMAT, DataDirectory
from spamlr.store.database import open_database
from spamlr.store.record import deserialize_content, serialize_content

STORES = ROOT / "tests/stores"
HTML_ATTACHMENT = ROOT / "tests/cases/html-attachment.eml"


def query_rows(path, query):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


@pytest.fixture
def next_release(monkeypatch):
    """Return a function that simulates a release whose tokenizer reverses each body word."""

    def upgrade():
        words = text_tokens.split_words
        monkeypatch.setattr(tokenizer, "VERSION", tokenizer.VERSION + 1)
        monkeypatch.setattr(
            text_tokens, "split_words", lambda text: [word[::-1] for word in words(text)]
        )

    return upgrade


def test_format_1_store_is_migrated_without_loss(home):
    shutil.copytree(STORES / "format-1", home)
    query = "SELECT id, label, arrival, learned, content FROM labels JOIN messages USING (id)"
    before, spam_filter = query_rows(home / "mail.sqlite", query), SpamFilter()
    assert spam_filter.forget("never learned") == 0
    assert sorted(query_rows(home / "mail.sqlite", query)) == sorted(before)
    assert query_rows(home / "mail.sqlite", "PRAGMA user_version") == [(STORE_FORMAT,)]

    assert spam_filter.train_all(spam_filter.find(SAMPLES)).known == 24
    fresh = SpamFilter("fresh")
    fresh.train(*(list((SAMPLES / label).iterdir()) for label in ("spam", "ham")))
    assert get_model_state(spam_filter) == get_model_state(fresh)
    schema = "SELECT type, name FROM sqlite_master ORDER BY name"
    assert query_rows(home / "mail.sqlite", schema) == query_rows("fresh/mail.sqlite", schema)


def test_format_1_sync_state_is_migrated_without_loss(home):
    shutil.copytree(STORES / "format-1-imap", home)
    (url,) = list_account_urls(DataDirectory())
    with open_sync_state(DataDirectory(), url) as state:
        states = Counter(
            (location.role, location.status.state) for location in state.locations.list_locations()
        )
        assert (state.moves.get_last_run_id(), state.addresses.get_correspondents("user0")) == (
            2,
            {"pat@b.example"},
        )
        assert not state.pending.list_messages() and len(state.pending.get_outdated_keys()) == 2
    assert states == {
        **{("junk", "spam"): 25, ("archive", "ham"): 25, ("sent", "new"): 1},
        **{("inbox", state): 1 for state in ("seen", "put back", "ham")},
    }


@pytest.mark.parametrize("name", ["format-3", "format-4"])
def test_migration_keeps_every_training_row(home, name):
    def dump_tables():
        tables = [f"* FROM {table}" for table in ("messages", "sources", "runs", "senders")]
        tables += (f"id, label, learned FROM {table}" for table in ("labels", "changes"))
        return [query_rows(home / "mail.sqlite", f"SELECT {table}") for table in tables]

    shutil.copytree(STORES / name, home)
    before = dump_tables()
    with open_database(DataDirectory(), tokenizer.VERSION):
        pass
    assert dump_tables() == before
    assert query_rows(home / "mail.sqlite", "PRAGMA user_version") == [(STORE_FORMAT,)]


def test_content_without_documents_is_serialized_as_in_format_3(home):
    shutil.copytree(STORES / "format-3", home)
    for (content,) in query_rows(home / "mail.sqlite", "SELECT content FROM messages"):
        serialized = serialize_content(deserialize_content(content))
        assert zstd.decompress(serialized) == zstd.decompress(content)


def load_documents(spam_filter):
    """Return the stored documents of HTML_ATTACHMENT."""
    id = parser.parse_message(HTML_ATTACHMENT.read_bytes()).compute_content_hash()
    (stored,) = spam_filter.find(f"learned:{id}")
    return stored.parse_content().documents


def test_format_4_store_has_documents(home):
    shutil.copytree(STORES / "format-4", home)
    ((media_type, source),) = load_documents(SpamFilter())
    assert media_type == "text/html" and "Your session has expired" in source


def test_message_stored_without_documents_is_known_and_gains_them(monkeypatch):
    spam_filter = SpamFilter()
    with monkeypatch.context() as patch:
        patch.setattr(documents, "read_documents", lambda parts: [])
        spam_filter.train_all(spam_filter.find(HTML_ATTACHMENT, "spam"))
    assert not load_documents(spam_filter)
    monkeypatch.setattr(tokenizer, "VERSION", tokenizer.VERSION + 1)
    result = spam_filter.train_all(spam_filter.find(HTML_ATTACHMENT, "spam"))
    assert (result.new, result.known) == (0, 1)
    assert len(load_documents(spam_filter)) == 1


@pytest.mark.parametrize("name", ["format-3", "format-4"])
def test_store_opens_without_loss(home, name):
    shutil.copytree(STORES / name, home)
    if name == "format-4":  # it is format 3's store with this message added
        run_command("undo")
    (status,) = run_json("status")
    assert (status["spam"], status["ham"]) == (23, 23)
    assert status["cutoffs"] == {"ham": 0.2, "spam": 0.8}
    blocked = write_file("blocked.eml", make_message("ham", 90, "x@deals.example"))
    assert run_json("classify", blocked)[0]["verdict"] == "spam"
    corrections = query_rows(home / "mail.sqlite", "SELECT label FROM labels WHERE authority = 3")
    assert sorted(corrections) == [("ham",), ("spam",)]
    history = run_json("history")[2 if name == "format-4" else 0 :]
    assert Counter(event["action"] for event in history) == {"train": 3, "move": 2}
    moves = [event for event in history if event["action"] == "move"]
    assert {move["subject"].split()[-1] for move in moves} == {"spam50", "spam51"}

    ((url, settings),) = load_accounts(DataDirectory()).items()
    assert (settings.unsure_folder, settings.daily_limit_mb) == ("Unsure", 50)
    assert settings.password_command == "cat password.txt" and settings.ham_folders == ["Bulk"]
    assert settings.last_sync_at > settings.added_at > 0
    with open_sync_state(DataDirectory(), url) as state:
        states = Counter(
            (item.role, item.status.state) for item in state.locations.list_locations()
        )
        assert state.addresses.get_correspondents("user0") == {"pat@b.example"}
    assert states == {
        ("junk", "spam"): 22,
        ("junk", "held back"): 1,
        ("archive", "ham"): 22,
        ("sent", "new"): 1,
    }
    (path,) = home.glob("imap/*.sqlite")
    assert query_rows(path, "SELECT count(run) FROM states WHERE state = 'moved'") == [(2,)]
    (data,) = (
        load_message_data(DataDirectory(), m.id)
        for _, m in list_untrained_messages(DataDirectory())
        if m.state == "held back"
    )
    assert parser.parse_message(data).subject.endswith("ham60")

    run_command("undo")
    assert (SpamFilter().status().spam, SpamFilter().status().ham) == (22, 23)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_changed_tokenizer_retrains_from_stored_text(
    trained, next_release, monkeypatch, worker_count
):
    monkeypatch.setattr("spamlr.service.store_access.RETOKENIZE_BATCH_LENGTH", 5)
    expected = next(word for word in trained.words() if word.name == "viagra")
    next_release()
    word = next(w for w in SpamFilter(workers=worker_count).words() if w.name == "argaiv")
    assert word.weight > 0 and (word.spam, word.ham) == (expected.spam, expected.ham)
    assert SpamFilter().status()[:2] == (42, 42)


@pytest.mark.parametrize("name", ["format-1", "format-3"])
def test_read_only_store_is_upgraded_in_memory(home, next_release, monkeypatch, name):
    shutil.copytree(STORES / name, home)
    before, connect = (home / "mail.sqlite").read_bytes(), DataDirectory.connect_database
    monkeypatch.setattr(
        DataDirectory, "connect_database", lambda self, mode, timeout: connect(self, "ro", timeout)
    )
    next_release()
    assert {word.name: word.weight for word in SpamFilter().words()}["argaiv"] > 0
    assert (home / "mail.sqlite").read_bytes() == before


def test_earlier_release_rejects_upgraded_store(trained, home, next_release, monkeypatch):
    next_release()
    open_repository().refit_model()
    upgraded = {path: path.read_bytes() for path in home.iterdir()}
    monkeypatch.undo()
    for operation in (
        open_repository(home).refit_model,
        lambda: trained.train(["prize"]),
        SpamFilter(home).status,
    ):
        with pytest.raises(StoreError, match="newer release"):
            operation()
    assert {path: path.read_bytes() for path in home.iterdir()} == upgraded


ATTACHED = b"""Content-Type: multipart/mixed; boundary=b

--b

see the attachment
--b
Content-Type: text/x-newly-read

claim your prize
--b--
"""


@pytest.mark.parametrize("headers", [b"Message-ID: <1@a.example>\n", b""], ids=["moved", "no id"])
@pytest.mark.parametrize("operation", ["known", "relabelled", "forgotten"])
def test_file_is_recognized_after_parser_decodes_more_parts(headers, operation, monkeypatch):
    spam_filter, path = SpamFilter(), write_file("a.eml", headers + ATTACHED)
    spam_filter.train_all(spam_filter.find(path, "spam"))
    if headers:
        os.rename(path, path := "moved.eml")
    monkeypatch.setattr(tokenizer, "VERSION", tokenizer.VERSION + 1)
    monkeypatch.setattr(parser, "_DISPLAYED_TYPES", (*parser._DISPLAYED_TYPES, "text/x-newly-read"))
    assert spam_filter.forget(headers + b"Subject: another\n\nmessage altogether") == 0

    if operation == "forgotten":
        assert forget_paths(open_repository(), [path]).forgotten == 1
    else:
        result = spam_filter.train_all(
            spam_filter.find(path, "spam" if operation == "known" else "ham")
        )
        assert getattr(result, operation) == 1
        (stored,) = spam_filter.find(
            f"learned:{parser.parse_message(headers + ATTACHED).compute_content_hash()}"
        )
        assert "prize" in stored.parse_content().texts[-1][1]
    assert sum(spam_filter.status()[:2]) == (operation != "forgotten")


def test_uuencoded_message_that_format_1_stored_as_text_is_known(monkeypatch):
    lines = binascii.b2a_uu(b"Subject: claim your lottery prize today\n\n")
    data = b"Message-ID: <1@a.example>\n\nlook\nbegin 644 a.eml\n%s`\nend\n" % lines
    with monkeypatch.context() as patch:
        patch.setattr(parser, "extract_inline_blocks", lambda text: (text, []))
        SpamFilter().train(ham=[data])
    monkeypatch.setattr(tokenizer, "VERSION", tokenizer.VERSION + 1)
    assert SpamFilter().train(ham=[data]).known == 1
