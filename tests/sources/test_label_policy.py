"""Label inference from folder names, Gmail labels and message flags."""

import os
import time
import tomllib
from email.utils import formatdate

import pytest
from helpers import ROOT, make_mbox, run_command, write_file

from spamlr.mail.parser import parse_message
from spamlr.sources.discovery import find_labeled_messages, find_messages_as
from spamlr.sources.folder_roles import FolderRole, lookup_folder_role
from spamlr.sources.label_policy import Flags, infer_label
from spamlr.sources.types import Mail

OLD_TIMESTAMP = 1_700_000_000


def make_minimal_message(subject, extra_headers="", timestamp=OLD_TIMESTAMP):
    headers = (
        f"{extra_headers}From: a@b.example\nDate: {formatdate(timestamp)}\nSubject: {subject}\n"
    )
    return f"{headers}\ntext\n".encode()


def read_labels(path, user_label=None):
    """Return the label of each message at `path`, keyed by subject."""
    items = find_messages_as(path, user_label) if user_label else find_labeled_messages(path)
    return {
        parse_message(item.data).subject: item.label for item in items if isinstance(item, Mail)
    }


def label_folders(*names):
    """Create an account with a folder for each of `names`, and return their labels."""
    for name in names:
        write_file(f"account/{name}.mbox", make_mbox([make_minimal_message(name)]))
    return [read_labels("account")[name] for name in names]


@pytest.mark.parametrize(
    "names",
    [
        ("Indbakke", "Uønsket post", "Slettet post", "Sendt post"),
        ("Doručená pošta", "Nevyžádaná pošta", "Koš", "Odeslaná pošta"),
        ("Inkorg", "Skräppost", "Borttaget", "Skickat"),
        ("受信トレイ", "迷惑メール", "削除済みアイテム", "送信済みアイテム"),
        ("Posteingang", "Junk-E-Mail", "Gelöscht", "Gesendet"),
    ],
)
def test_folder_names_in_supported_languages_are_recognized(names):
    assert label_folders(*names, "Fred") == ["ham", "spam", None, None, "ham"]


def test_each_folder_name_has_one_category():
    table = tomllib.loads((ROOT / "spamlr/sources/folders.toml").read_text("utf-8"))
    for language in table.values():
        for category, names in language.items():
            assert {lookup_folder_role(name) for name in names.split(", ")} == {category}


@pytest.mark.parametrize(("junk_name", "expected_label"), [("Zaborra", None), ("Spam", "spam")])
def test_only_inbox_is_ham_in_an_unsupported_language(junk_name, expected_label):
    assert label_folders("INBOX", junk_name, "Zakarrontzia", "INBOX.Bidalitakoak") == [
        "ham",
        expected_label,
        None,
        None,
    ]
    stderr = run_command("train", "--dry-run", "account").err
    assert "Zakarrontzia" in stderr and "after --ham" in stderr


@pytest.mark.parametrize(
    ("trash_path", "expected_label"), [("Trash", "ham"), ("Inbox/Trash", None)]
)
def test_inbox_subfolder_is_ham_unless_special_folders_nest_there(trash_path, expected_label):
    labels = label_folders("Inbox/Xyzzy", "Plugh", trash_path, "Inbox")
    assert labels == [expected_label, None, None, "ham"]


def test_ambiguous_folder_name_does_not_label_spam():
    names = "Inbox", "Junk", "Lists/Bulk", "bulk.com orders", "Other Users/pat/Junk", "Phishing"
    assert label_folders(*names) == ["ham", "spam", None, "ham", None, None]
    assert read_labels("account/bulk.com orders.mbox") == {"bulk.com orders": None}


def test_bulk_is_junk_without_another_junk_folder():
    assert label_folders("Inbox", "Bulk", "Sent", "Lists/Bulk") == ["ham", "spam", None, None]


def test_directory_named_gmail_is_not_treated_as_takeout():
    write_file("mail/Gmail/INBOX", make_mbox([make_minimal_message("ham")]))
    write_file("mail/Gmail/Spam", make_mbox([make_minimal_message("spam")]))
    assert read_labels("mail", user_label="spam") == {"spam": "spam"}


@pytest.mark.parametrize(("role", "expected"), [(FolderRole.UNSURE, None), (FolderRole.ALL, "ham")])
def test_imap_only_roles_have_a_label_policy(role, expected):
    assert infer_label(role, Flags()).label == expected


def write_takeout(*gmail_labels, timestamp=OLD_TIMESTAMP):
    mbox_data = make_mbox(
        make_minimal_message(names, f"X-GM-THRID: 1\nX-Gmail-Labels: {names}\n", timestamp)
        for names in gmail_labels
    )
    return write_file("Todo el correo, incluido Spam y Papelera.mbox", mbox_data)


def test_gmail_labels_take_precedence_over_the_file_name():
    path = write_takeout("Recibidos,Abierto", "Spam", "Papelera", "Facturas")
    assert list(read_labels(path).values()) == ["ham", "spam", None, "ham"]
    assert list(read_labels(path, user_label="ham")) == ["Recibidos,Abierto", "Facturas"]
    assert list(read_labels(write_takeout("Zakarrontzia", "Spam")).values()) == [None, "spam"]
    assert list(
        read_labels(write_takeout("Inbox,Unread", "Inbox", timestamp=time.time())).values()
    ) == [
        None,
        "ham",
    ]


def test_forged_gmail_labels_header_is_ignored():
    write_file(
        "set/spam/1.eml", make_minimal_message("forged", "Received: by mx\nX-Gmail-Labels: Inbox\n")
    )
    assert read_labels("set") == {"forged": "spam"}


def test_maildir_flags_determine_the_label():
    now = int(time.time())
    expected = {
        f"new/{now}.a": None,
        f"cur/{now}.b:2,": None,
        f"cur/{now}.c:2,S": "ham",
        f"cur/{OLD_TIMESTAMP}.d:2,": "ham",
        f"cur/{OLD_TIMESTAMP}.e:2,Sb": "spam",
        f"cur/{OLD_TIMESTAMP}.f:2,Sa": "ham",
        f".Junk/new/{now}.g": "spam",
        f".Junk/cur/{OLD_TIMESTAMP}.h:2,Sa": None,
    }
    for name in expected:
        os.utime(
            write_file(f"Maildir/{name}", make_minimal_message(name)),
            (OLD_TIMESTAMP, OLD_TIMESTAMP),
        )
    write_file("Maildir/dovecot-keywords", "0 Work\n1 $Junk\n")
    write_file("Maildir/.Junk/dovecot-keywords", "0 NonJunk\n")
    assert read_labels("Maildir") == expected


def test_mbox_flags_determine_the_label():
    expected = {
        "Status: RO": "ham",
        "Status: O": None,
        "X-Note: new mail has no status": None,
        "X-Mozilla-Status: 0001": "ham",
        "X-Mozilla-Status: 0000": None,
        "Status: RO\nX-Status: D": None,
        "Status: RO\nX-Keywords: $Junk": "spam",
        "X-Mozilla-Status: 0001\nX-Mozilla-Keys: junk": "spam",
    }
    mbox_data = make_mbox(
        make_minimal_message(index, f"{headers}\n", time.time())
        for index, headers in enumerate(expected)
    )
    assert list(read_labels(write_file("Inbox", mbox_data)).values()) == list(expected.values())


def test_emlx_and_mh_flags_determine_the_label():
    expected = {1: "ham", 0: None, 3: None, 1 + (1 << 24): "spam"}
    for bits in expected:
        data = make_minimal_message(bits, timestamp=time.time())
        properties = b"<plist><dict><key>flags</key><integer>%d</integer></dict></plist>" % bits
        write_file(f"INBOX.mbox/Messages/{bits}.emlx", b"%d\n%s%s" % (len(data), data, properties))
    assert read_labels("INBOX.mbox") == {str(bits): label for bits, label in expected.items()}
    for number in 1, 2:
        write_file(f"mh/inbox/{number}", make_minimal_message(number))
    write_file("mh/inbox/.mh_sequences", "unseen: 2-3\n")
    assert read_labels("mh") == {"1": "ham", "2": None}
