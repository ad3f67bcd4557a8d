"""CSV and TSV files of labels and texts."""

import tracemalloc
from collections import deque

import pytest
from helpers import ROOT, run_command, write_file

from spamlr import MailError
from spamlr.mail.parser import parse_message
from spamlr.sources.csv_table import read_labeled_rows
from spamlr.sources.discovery import find_labeled_messages

EXPECTED_ROWS = [("spam", "Win £5, now"), ("ham", "See you")]


@pytest.mark.parametrize(
    "data",
    [
        b'label,text\nspam,"Win \xc2\xa35, now"\nham,See you\n',
        b'v1,v2,,,\r\nspam,"Win \xa35, now",,,\r\nham,See you,,,\r\n',
        "spam\tWin £5, now\nham\tSee you".encode("utf-16"),
        "My mail;\n\nText;Class\nWin £5, now;SPAM\n;\nSee you; Not Spam \n".encode("utf-8-sig"),
        'sep=,\n,text,spam\n0,"Win £5, now",1\n1,See you,0\n'.encode(),
        "id|label|body|label_num\n1|spam|Win £5, now|1\n0|ham|See you|0\n".encode(),
        ',Email Text,Email Type\n0,"Win £5, now",Phishing Email\n1,See you,Safe Email\n'.encode(),
        "text;phishing\nWin £5, now;TRUE\nSee you;FALSE\n".encode(),
        "spam,Win £5, now\nham,See you\n".encode(),
        "Win £5, now\t1\nSee you\t0\n".encode(),
    ],
)
def test_every_dialect_yields_the_same_rows(data):
    rows = [
        (label, text.decode().replace(",now", ", now"))
        for _, label, text in read_labeled_rows([data])
    ]
    assert rows == EXPECTED_ROWS


def test_quotation_marks_in_plain_tsv_are_literal():
    rows = read_labeled_rows([b'ham\t"Hi" he said\nspam\t"Win\n'])
    assert [text.decode() for *_, text in rows] == ['"Hi" he said', '"Win']


def test_subject_column_becomes_subject_header():
    assert list(read_labeled_rows([b"Subject,Message,Spam/Ham\nHi,there,ham\n"])) == [
        (2, "ham", b"Subject: Hi\n\nthere")
    ]


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (b"label,text\nspam,a\nmaybe,b\n", "row 3 has the invalid label 'maybe'"),
        (b"label,text\nad,a\nham,b\nspam,c\n", "row 2 has the invalid label 'ad'"),
        (b"label,text\n1,a\n2,b\n", "row 3 has the invalid label '2'"),
        (b"is_ham,text\n1,a\n0,b\n", "whether 1 means spam"),
        (b"legitimate,text\n1,a\n0,b\n", "whether 1 means spam"),
        (b"read,text\n1,a\n0,b\n", "whether 1 means spam"),
        (b"1,0,a\n0,1,b\n", "label columns conflict in row 1"),
        (b"spam,ann,hello\nham,bob,hi\n", "cannot determine the text column"),
        (b"label,text\nspam,\n", "text column is empty"),
        (b"name,text\nann,hello\n", "no label column"),
        (b'spam,"open\nham,b\n', "quotation marks"),
    ],
)
def test_ambiguous_table_raises_mail_error(data, expected_error):
    with pytest.raises(MailError, match=expected_error):
        list(read_labeled_rows([data]))


def test_sender_receiver_and_date_columns_become_header_fields():
    spam, ham = find_labeled_messages(str(ROOT / "tests/cases/table-sender-column.csv"))
    assert (spam.label, ham.label) == ("spam", "ham")
    assert spam.parse_content().headers == {
        "subject": "About Thursday",
        "from": "Prize Desk <win@rewardlane.shop>",
        "to": "robin@example.org",
        "date": "Tue, 12 May 2026 09:00:00 +0000",
    }


def test_name_and_address_columns_are_joined_and_an_iso_date_is_parsed():
    table = "Sender name,Sender email,Date,Subject,Body,Email Type\n"
    table += '"Ann\nBcc: x",ann@a.example,2026-05-12T11:00+02:00,Hi,there,Legitimate\n'
    ((_, label, data),) = read_labeled_rows([table.encode()])
    message = parse_message(data)
    assert (label, message.sender) == ("ham", "Ann Bcc: x <ann@a.example>")
    assert message.parse_arrival_time() == 1778576400


def test_large_table_is_streamed_and_checked_before_its_first_row():
    chunks = [b"label,text\n", *[b"ham,%s\n" % (b"word " * 2000) * 100] * 40, b"spam,\xa35\n"]
    tracemalloc.start()
    ((_, *last_row),) = deque(read_labeled_rows(chunks), maxlen=1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert last_row == ["spam", "£5".encode()]
    assert peak_bytes < sum(map(len, chunks)) / 2
    with pytest.raises(MailError, match="row 4003 has the invalid label"):
        next(read_labeled_rows([*chunks, b"maybe,text\n"]))


def test_table_is_detected_by_content_and_a_row_can_be_relabeled():
    path = write_file("collection", "ham\tSee you\nspam\tWin now\nham\tLunch?\n")
    assert run_command("train", path).out.startswith("3 new")
    assert "1 relabelled" in run_command("train", "--ham", f"{path}:2").out
