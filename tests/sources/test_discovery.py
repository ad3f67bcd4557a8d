"""Message discovery in mailbox formats, directories, archives and index files."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import pytest
from helpers import make_mbox, make_message, make_messages, run_command, run_json, write_file
from hypothesis import example, given
from hypothesis import strategies as st
from outlook_file import make_msg_file

from spamlr import MailError
from spamlr.mail.parser import parse_message
from spamlr.sources import archives, formats
from spamlr.sources.discovery import find_labeled_messages, find_messages, find_messages_as
from spamlr.sources.mbox import split_mbox
from spamlr.sources.types import Mail, Skipped

MESSAGE = make_message("spam") + b"\nFrom Russia with love\nYear: 1963\n"


def read_labels(path):
    """Return the label of each message at `path`, keyed by subject."""
    items = list(find_labeled_messages(path))
    assert not [item for item in items if isinstance(item, Skipped) and item.failed]
    return {
        parse_message(item.data).subject: item.label for item in items if isinstance(item, Mail)
    }


def make_minimal_message(subject, extra_headers=""):
    return f"{extra_headers}From: a@b.example\nSubject: {subject}\n\ntext\n".encode()


def test_every_container_gives_the_same_score_and_a_reusable_source_path():
    mbox_data = make_mbox([MESSAGE, MESSAGE])
    for name, data in {
        "a.eml": make_mbox([MESSAGE]),
        "Thunderbird": mbox_data.replace(b"\n", b"\r\n"),
        "Eudora.mbx": mbox_data.replace(b"\n", b"\r"),
        "box.gz": gzip.compress(mbox_data),
        "box.bz2": bz2.compress(mbox_data),
        "nameless": lzma.compress(mbox_data),
        "Maildir/cur/1.host:2,S": MESSAGE,
        "mh/1": MESSAGE,
        "A.mbox/Data/Messages/1.emlx": b"%d  \n%s<?xml?><plist/>" % (len(MESSAGE), MESSAGE),
        "saved.msg": make_msg_file(
            dict(zip((0x7D, 0x1000), MESSAGE.decode().split("\n\n", 1), strict=True))
        ),
    }.items():
        write_file(f"mail/{name}", data)
    archive_paths = [
        shutil.make_archive("packed", archive_format, "mail") for archive_format in ("zip", "gztar")
    ]
    rows = run_json("classify", "mail", *archive_paths) + run_json("classify", stdin=MESSAGE)
    assert len(rows) == 3 * 15 + 1
    assert len({row["score"] for row in rows}) == 1
    sources = [row["source"] for row in rows[:-1]]
    assert [row["source"] for row in run_json("classify", *sources)] == sources


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_takeout_messages_are_labeled_by_gmail_labels(archive_format):
    expected = {
        "Inbox,Important,Opened": "ham",
        "Archived,Category Promotions": "ham",
        "Spam,Unread": "spam",
        "=?UTF-8?B?6L+35oOR44Oh44O844Or?=": "spam",
        "Спам": "spam",
        "Papierkorb,Geöffnet": None,
        "Sent": None,
        "Inbox,Bulk": None,
        "Brouillons": None,
        "Chat": None,
    }
    mbox_data = make_mbox(
        make_minimal_message(index, f"X-GM-THRID: 1\nX-Gmail-Labels: {names}\n")
        for index, names in enumerate(expected)
    )
    path = write_file("export/Takeout/Mail/All mail Including Spam and Trash.mbox", mbox_data)
    write_file("export/Takeout/archive_browser.html", "<html>index</html>")
    path = shutil.make_archive("takeout", archive_format, "export") if archive_format else path
    assert list(read_labels(path).values()) == list(expected.values())


def test_thunderbird_profile_is_labeled_by_mbox_name():
    deleted = make_minimal_message(
        "deleted", "X-Mozilla-Status: 0009\nX-Mozilla-Status2: 00000000\n"
    )
    for name in (
        "Junk",
        "Trash",
        "Sent",
        "subscriptions",
        "INBOX.Spam",
        "Archives.sbd/2026",
        "Trash.sbd/Old",
    ):
        write_file(
            f"profile/Mail/Local Folders/{name}", make_mbox([make_minimal_message(name), deleted])
        )
        write_file(f"profile/Mail/Local Folders/{name}.msf", "// <!-- <mdb:mork:z v='1.4'/> -->")
    write_file("profile/prefs.js", "user_pref()")
    write_file("profile/security/state.txt", "example.org:HSTS 0 1")
    assert read_labels("profile") == {
        **{
            "Junk": "spam",
            "subscriptions": "ham",
            "INBOX.Spam": "spam",
            "Archives.sbd/2026": "ham",
        },
        **dict.fromkeys(["Trash", "Sent", "Trash.sbd/Old", ""]),
    }


def test_maildir_plus_plus_is_labeled_and_dry_run_writes_nothing(home):
    for folder in "", ".Junk", ".INBOX.Spam", ".Lists.Choir", ".Entw&APw-rfe", ".Maybe spam":
        label = "spam" if folder.endswith(("Junk", "Spam")) else "ham"
        message = make_message(label, len(folder))  # one that is not held back
        write_file(f"account/{folder}/cur/1.host:2,S", message)
    write_file("account/cur/2.host:2,ST", make_minimal_message("deleted"))
    write_file("account/tmp/3.host", make_minimal_message("unfinished"))
    write_file("account/dovecot.index.cache", b"\1\0\nSubject: cached\n")
    labels = {row["folder"]: row["label"] for row in run_json("train", "--dry-run", "account")}
    assert labels == {
        **{"Inbox": "ham", "Junk": "spam", "INBOX/Spam": "spam", "Lists/Choir": "ham"},
        **dict.fromkeys(["Entwürfe", "Maybe spam"], "no label"),
    }
    assert not home.exists()
    result = run_command("train", "account")
    assert "2 files that are not mail" in result.err
    assert result.out.startswith("4 new")


def test_apple_mail_is_labeled_and_attachments_are_skipped():
    def make_emlx(name):
        return b"%d\n%s<plist/>" % (len(make_minimal_message(name)), make_minimal_message(name))

    data_directory = "0A1B2C3D-0000-1111-2222-333344445555/Data/1"
    write_file(f"V10/INBOX.mbox/{data_directory}/Messages/1.emlx", make_emlx("inbox"))
    write_file(
        f"V10/INBOX.mbox/{data_directory}/Attachments/1/2/forwarded.eml",
        make_minimal_message("attachment"),
    )
    write_file(f"V10/Junk.mbox/{data_directory}/Messages/2.partial.emlx", make_emlx("junk"))
    write_file("V10/Work.mbox/mbox", make_mbox([make_minimal_message("exported")]))
    assert read_labels("V10") == {"inbox": "ham", "junk": "spam", "exported": "ham"}


def test_unrecognized_directory_gives_no_label():
    for directory in "set/spam", "set/easy_ham", "set/test", "loose", "loose/more":
        write_file(f"{directory}/1.eml", make_minimal_message(directory))
    assert read_labels("set") == {"set/spam": "spam", "set/easy_ham": "ham", "set/test": None}
    assert "not a corpus" in run_command("train", "loose", status=1).err
    assert "not a corpus" in run_command("train", "loose/1.eml", status=1).err
    assert (
        "not a corpus"
        in run_command("train", write_file("spam.eml", make_minimal_message("x")), status=1).err
    )
    write_file("outer/spam-set/ham/1.eml", make_minimal_message("inner"))
    assert read_labels("outer") == {"inner": "ham"}
    assert read_labels(write_file("Junk.mbox", make_mbox([make_minimal_message("boxed")]))) == {
        "boxed": "spam"
    }
    assert [type(item) for item in find_messages_as("set", "ham")] == [Mail, Skipped, Mail]


def test_index_labels_messages_in_a_directory_or_archive():
    write_file("set/a b.eml", make_minimal_message("a"))
    write_file("set/sub/b", make_minimal_message("b"))
    index = write_file("set/index", b"\xef\xbb\xbfSPAM a b.eml\r\n\r\nham\tsub/b")
    for path in index, "set", shutil.make_archive("set", "xztar", ".", "set"):
        assert read_labels(path) == {"a": "spam", "b": "ham"}
    write_file(index, "spam a b.eml\njunk sub/b\n")
    assert "line 2" in run_command("train", index, status=1).err


def test_index_is_detected_from_its_path_or_its_directory():
    write_file("set/a", make_minimal_message("a"))
    write_file("set/b", make_minimal_message("b"))
    write_file("set/index", "# my mail\n\nspam a\n")
    assert read_labels("set/index") == {"a": "spam"}
    assert read_labels("set") == {"a": "spam", "b": None}


def test_stdin_is_not_an_index_and_nested_indexes_are_rejected():
    write_file("x.mbox", make_mbox(make_messages("spam", 2)))
    assert [row["source"] for row in run_json("classify", stdin=b"ham x.mbox\n")] == ["-"]
    result = run_command(
        "train", write_file("index", "spam x.mbox\nham index\nham index:1\n"), status=1
    )
    assert result.err.count("cannot list an index") == 2 and result.out.startswith("2 new")


def test_unreadable_file_error_names_the_path_and_remedy():
    truncated = gzip.compress(make_mbox(make_messages("ham", 2000)))[:-999]
    paths = (
        write_file("a.pst", b"!BDN" + bytes(99)),
        write_file("truncated.gz", truncated),
        "absent",
        write_file("ok", MESSAGE),
    )
    result = run_command("classify", *paths, status=1)
    for expected in (
        "a.pst: corrupt or truncated; close Outlook",
        "truncated.gz: corrupt or truncated",
        "absent: no such file",
    ):
        assert expected in result.err
    assert "\tok\t" in result.out


class ShortReadStream(io.BytesIO):
    """Returns at most 7 bytes per read."""

    def read(self, size):
        return super().read(7)


BODY_LINES = st.sampled_from(
    [b"From me to you", b"From: a@b.example", b"", b"Note: x", b">From x", b"From here"]
)


@given(st.lists(st.lists(BODY_LINES, max_size=6), min_size=1, max_size=4))
def test_mbox_splits_only_between_messages_despite_short_reads(bodies):
    messages = [b"Subject: s\n\n" + b"\n".join(lines) + b"\n" for lines in bodies]
    data = make_mbox(messages)
    actual = split_mbox(data[:52], ShortReadStream(data[52:]))
    assert [message.rstrip() for message in actual] == [message.rstrip() for message in messages]


FILE_PREFIXES = [
    b"",
    b"From x\n",
    b"\x1f\x8b\x08",
    b"PK\x03\x04",
    b"12\n",
    b"spam ",
    b"spam,",
    b"\xff\xfe",
]
ARCHIVE_ERRORS = {
    b"\x1f\x8b\x08": (EOFError, gzip.BadGzipFile, zlib.error),
    b"PK\x03\x04": (zipfile.BadZipFile,),
}


@given(
    st.sampled_from(FILE_PREFIXES),
    st.binary(max_size=200),
    st.sampled_from(["f", "f.csv", "index"]),
)
@example(b"From x\n", b"Subject: mbox\n", "f")
@example(b"12\n", b"Subject: emlx\n", "f")
@example(b"spam,", b"text\n", "f.csv")
@example(b"", gzip.compress(MESSAGE), "f")
def test_any_file_is_read_or_skipped(prefix, content, name):
    """The readers convert every exception to `Skipped`, so check the exception types too."""
    data = prefix + content
    describe_error = mock.Mock(wraps=archives.describe_read_error)
    with (
        mock.patch.object(archives, "describe_read_error", describe_error),
        mock.patch.object(formats, "describe_read_error", describe_error),
    ):
        assert list(find_labeled_messages(write_file(name, data)))
    expected_errors = MailError, FileNotFoundError  # an index may list a missing file
    for magic, errors in ARCHIVE_ERRORS.items():
        if data.startswith(magic):
            expected_errors += errors
    for call in describe_error.call_args_list:
        _, error = call.args
        assert isinstance(error, expected_errors)


@pytest.mark.parametrize("name", ["content-length", "issue1189"])
@pytest.mark.parametrize(("system", "newline"), [("unix", b"\n"), ("dos", b"\r\n")])
def test_mbox_boundaries_match_mimekit_offsets(unpack_corpus, name, system, newline):
    base = unpack_corpus("mime") / "mimekit/mbox" / name
    data = Path(f"{base}.mbox.txt").read_bytes().replace(b"\r\n", b"\n").replace(b"\n", newline)
    offsets = json.loads(Path(f"{base}.{system}-offsets.json").read_bytes())
    expected = [data[entry["beginOffset"] : entry["endOffset"]].rstrip() for entry in offsets]
    assert [mail.data.rstrip() for mail in find_messages(write_file("box", data))] == expected


def test_index_path_with_nul_byte_is_reported():
    padding = "".join(f"# comment {index}\n" for index in range(8000))
    index_path = write_file("index", f"spam a.eml\n{padding}ham b\0.eml\n")
    (skipped,) = find_labeled_messages(index_path)
    assert "line 8002" in skipped.reason


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_index_with_byte_order_mark_is_detected(encoding):
    write_file("café.eml", make_minimal_message("a"))
    index_path = write_file("index", "# my mail\r\nspam café.eml\r\n".encode(encoding))
    assert read_labels(index_path) == {"a": "spam"}


def test_file_suffixes_are_case_insensitive():
    write_file("set/ham/Order sent.EML", make_mbox([make_minimal_message("a")]))
    assert read_labels("set") == {"a": "ham"}
    table_path = write_file("TABLE.CSV.GZ", gzip.compress(b"subject,label\na,1\nb,0\n"))
    assert read_labels(table_path) == {"a": "spam", "b": "ham"}


@pytest.mark.parametrize("length_error", [0, -9, 60])
def test_emlx_message_ends_at_its_property_list(length_error):
    message = make_minimal_message("a") + b'<?xml version="1.0"?>\n<plist/>\nquoted above\n'
    property_list = (
        b'<?xml version="1.0" encoding="UTF-8"?>\n'
        b'<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "PropertyList-1.0.dtd">\n'
        b'<plist version="1.0"><dict><key>flags</key><integer>3</integer></dict></plist>\n'
    )
    content = b"%d\n%s%s" % (len(message) + length_error, message, property_list)
    (mail,) = find_messages(write_file("1.emlx", content))
    assert (mail.data, mail.flags.deleted) == (message, True)
