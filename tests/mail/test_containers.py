"""A body has the same tokens in every container, and content that servers add has none."""

import base64
import binascii
import io
import subprocess
from compression import zstd
from email.message import EmailMessage
from itertools import batched
from urllib.parse import quote

import pytest
from helpers import (
    ROOT,
    SAMPLES,
    make_mbox,
    make_message,
    require_program,
    run_command,
    run_json,
    write_file,
)
from hypothesis import given
from hypothesis import strategies as st
from outlook_file import compress_rtf, make_msg_file, make_tnef_file
from pathological_inputs import make_base64_message

from spamlr import SpamFilter
from spamlr.features.tokenizer import tokenize_message
from spamlr.mail.parser import parse_message
from spamlr.mail.serializer import serialize_message
from spamlr.sources.discovery import find_labeled_messages, find_messages
from spamlr.sources.mbox import split_mbox

CASES_DIRECTORY = ROOT / "tests/cases"
SPAM_TEXT = (
    "Congratulations! You have won a guaranteed cash prize of $1,000,000. Click here to claim "
    "your free money now."
)
HAM_TEXT = "Thanks for the patch. I tried it on the test server and the build works again."


def encode_uu(data):
    return b"".join(map(binascii.b2a_uu, map(bytes, batched(data, 45, strict=False))))


def parse_case_file(file_name):
    (item,) = find_messages(str(CASES_DIRECTORY / file_name))
    return parse_message(item.data)


def extract_words(data):
    """Return the sorted word tokens of `data`, without the placeholder subject "x"."""
    return b" ".join(sorted(tokenize_message(parse_message(data))["word"] - {b"x"})).decode()


def build_message(body, subtype="plain", attachment=None, **headers):
    message = EmailMessage()
    for name, value in ({"From": "ann@a.example", "To": "me@home.example"} | headers).items():
        message[name] = value
    message.set_content(body, subtype)
    if attachment:
        message.add_attachment(attachment, "application", "octet-stream", filename="offer.EML")
    return message.as_bytes()


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/markdown", SPAM_TEXT.encode()),
        ("application/xhtml+xml", f"<html><p>{SPAM_TEXT}<p hidden>{HAM_TEXT}".encode()),
        ("message/news", f"Lines: 1\n\n{SPAM_TEXT}".encode()),
        ("text/calendar; charset=utf-16", f"BEGIN:VEVENT\r\nSUMMARY:{SPAM_TEXT}".encode("utf-16")),
    ],
)
def test_body_of_uncommon_media_type_is_tokenized(content_type, body):
    headers = (
        f"From: a@b.example\nContent-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n"
    )
    assert extract_words(headers.encode() + base64.encodebytes(body)) == extract_words(
        build_message(SPAM_TEXT)
    )


def test_case_files_have_expected_verdicts_and_labels():
    spam = "tnef-body.eml calendar-invite.eml smime-opaque.eml attached-eml-octet.eml".split()
    spam += "msg-rtf-only.msg msg-attached-message.msg unlabelled-csv.csv".split()
    ham = "uuencode.eml html-as-text.html msg-codepage.msg msg-no-headers.msg".split()
    rows = run_json("classify", *(CASES_DIRECTORY / name for name in spam + ham))
    assert [row["verdict"] for row in rows] == ["spam"] * 8 + ["ham"] * 4
    assert (
        len(
            run_json(
                "classify",
                CASES_DIRECTORY / "mbox-content-length.mbox",
                CASES_DIRECTORY / "slow-css.eml",
            )
        )
        == 3
    )
    assert run_command("train", "--spam", CASES_DIRECTORY / "unlabelled-csv.csv").out.startswith(
        "2 new"
    )
    items = find_labeled_messages(str(CASES_DIRECTORY / "olm.olm"))
    labels = [item.label for item in items if getattr(item, "reason", None) != "not mail"]
    assert labels == ["ham", "spam"]


def test_case_files_are_decoded():
    assert parse_case_file("uuencode.eml").attachments[0][1] == "notes.pdf"
    assert b"table" not in tokenize_message(parse_case_file("html-as-text.html"))["word"]
    assert {b"guaranteed", b"claim"} <= tokenize_message(parse_case_file("flowed-delsp.eml"))[
        "word"
    ]
    assert parse_case_file("raw-subject.eml").subject == "Příští schůze"
    assert "会议" in parse_case_file("msg-codepage.msg").texts[0][1]
    message = parse_case_file("msg-no-headers.msg")
    assert (message.address, message.parse_arrival_time()) == ("robin@example.org", 1772445600)


@pytest.mark.parametrize(
    ("name", "unmodified_name"),
    [
        ("spamassassin-wrapper.eml", "unwrapped.eml"),
        ("external-banner.eml", "no-banner.eml"),
        ("rewritten-link.eml", "plain-link.eml"),
    ],
)
def test_content_added_by_server_has_no_tokens(name, unmodified_name):
    assert tokenize_message(parse_case_file(name)) == tokenize_message(
        parse_case_file(f"support/{unmodified_name}")
    )


PLAIN_RTF = (
    rb"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0\fswiss Arial;}{\f1\fnil\fcharset204 Other;}}"
    rb"{\*\generator Word;}caf\'e9 {\f1\'e4\'e0} na\u239?ve{\v hidden}\par "
    rb'{\field{\*\fldinst HYPERLINK "http://a.example/"}{\fldrslt pri}}ze}'
)
HTML_RTF = (
    rb"{\rtf1\ansi\fromhtml1{\*\htmltag64 <p>}\htmlrtf {\b rich\htmlrtf0 caf\'e9 \u1076?\u1072? "
    rb"{\*\htmltag84 <a href=http://a.example/>}na{\*\htmltag84 &iuml;}\htmlrtf \'ef\htmlrtf0 ve "
    rb"prize\htmlrtf }\htmlrtf0{\*\htmltag84 </a><i hidden>hidden</i>}}"
)
BODY_TEXT = "café да naïve prize http://a.example/"
INNER_MESSAGE = f"Subject: x\nContent-Type: text/plain; charset=utf-8\n\n{BODY_TEXT}".encode()
MAPI_ITEMS = {
    "text": {0x1000: BODY_TEXT},
    "HTML": {
        0x1000: "stale",
        0x1013: f"<b>{BODY_TEXT}".replace("да", "&#1076;&#1072;").encode("cp1252"),
        0x3FDE: 1252,
    },
    "RTF": {0x1009: compress_rtf(PLAIN_RTF)},
    "HTML in RTF": {0x1000: "stale", 0x1009: compress_rtf(HTML_RTF)},
}
MAPI_ATTACHMENT = {0x3707: "a.eml", 0x3701: INNER_MESSAGE}
CONTAINER_MESSAGES = {
    **{
        f"TNEF {name}": make_base64_message("a/b; name=WINMAIL.DAT", make_tnef_file(item))
        for name, item in MAPI_ITEMS.items()
    },
    **{
        f".msg {name}": make_base64_message("a/b; name=a.msg", make_msg_file(item))
        for name, item in MAPI_ITEMS.items()
    },
    ".eml in TNEF": make_base64_message("application/ms-tnef", make_tnef_file({}, MAPI_ATTACHMENT)),
    ".eml in .msg": make_base64_message(
        "application/vnd.ms-outlook", make_msg_file({}, __attach_0=MAPI_ATTACHMENT)
    ),
    ".eml as text": make_base64_message("text/plain; name=a.eml", INNER_MESSAGE),
    ".eml uuencoded": b"Subject: x\n\nbegin 644 a.eml\n" + encode_uu(INNER_MESSAGE) + b"`\nend\n",
    "calendar": make_base64_message(
        "a/b; name=a.ics",
        'BEGIN:VEVENT\r\nSUMMARY;ALTREP="a:b":café\r\nDESCRIPTION:да\\nna\r\n\tïve\\, prize\r\n'
        "BEGIN:VALARM\r\nDESCRIPTION:Reminder\r\nEND:VALARM\r\nURL:http://a.example/\r\n".encode(),
    ),
}


@pytest.mark.parametrize("name", CONTAINER_MESSAGES)
def test_container_body_is_tokenized_and_round_trips(name):
    message = parse_message(CONTAINER_MESSAGES[name])
    assert extract_words(CONTAINER_MESSAGES[name]) == "café naïve prize да"
    assert b"a.example" in tokenize_message(message)["link"]
    assert parse_message(serialize_message(message))._replace(headers=message.headers) == message


@pytest.mark.parametrize("cms_options", ["-sign -nodetach", "-sign -nodetach -stream", "-encrypt"])
def test_openssl_smime_is_parsed_if_signed_and_reported_if_encrypted(cms_options):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout key -out cert"
    subprocess.run([require_program("openssl"), *request.split()], check=True, capture_output=True)
    key_arguments = ["cert"] if "encrypt" in cms_options else ["-signer", "cert", "-inkey", "key"]
    body = b"Content-Type: text/plain\n\n" + b"filler " * 3000 + SPAM_TEXT.encode()
    smime = run_command(
        "cms", "-subject", "x", *cms_options.split(), *key_arguments, stdin=body, program="openssl"
    ).stdout
    (row,) = run_json("explain", stdin=smime)
    assert (row["verdict"] == "spam", row["unread"]) == (
        (False, "it is encrypted") if "encrypt" in cms_options else (True, None)
    )


def test_explain_reports_encrypted_and_corrupt_parts():
    ciphertext = base64.encodebytes(bytes(range(256)) * 3).decode()
    pgp = build_message(
        f"-----BEGIN PGP MESSAGE-----\n\n{ciphertext}=abcd\n-----END PGP MESSAGE-----", Subject="x"
    )
    assert not extract_words(pgp) and "it is encrypted" in run_command("explain", stdin=pgp).out
    assert (
        "winmail.dat is corrupt"
        in run_command("explain", stdin=make_base64_message("a/b; name=winmail.dat", b"x")).out
    )


FUZZ_SEEDS = [
    base64.b64decode(data.partition(b"\n\n")[2] + b"==") for data in CONTAINER_MESSAGES.values()
]
FUZZ_SEEDS.append(
    base64.b64decode((CASES_DIRECTORY / "smime-opaque.eml").read_bytes().partition(b"\n\n")[2])
)


@given(
    st.sampled_from(FUZZ_SEEDS),
    st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 4), st.binary(max_size=4)), max_size=6),
    st.sampled_from("msg p7m ics".split()),
)
def test_corrupt_container_does_not_fail_parsing(data, edits, suffix):
    for offset, length, replacement in edits:
        offset %= len(data)
        data = data[:offset] + replacement + data[offset + length :] or b"x"
    message = parse_message(make_base64_message(f"a/b; name=a.{suffix}", data))
    assert tokenize_message(message)["subject"] == {b"x"}


def test_msg_keeps_repeated_headers_and_decodes_code_page():
    headers = "Received: from a by b\r\nReceived: from c\r\n by a\r\nFrom: ann@a.example\r\n"
    item = {0x7D: headers, 0x37: "Привет".encode("cp1251"), 0x3FFD: 1251}
    message = parse_message(next(find_messages(write_file("a.msg", make_msg_file(item)))).data)
    assert (message.headers["received"], message.subject) == ("from a by b\nfrom c by a", "Привет")


def test_msg_with_many_small_streams_is_read():
    item = {0x37: "Minutes"} | dict.fromkeys(range(0x8000, 0x8040), bytes(4000))
    (mail,) = find_messages(write_file("a.msg", make_msg_file(item)))
    assert mail.parse_content().subject == "Minutes"


def test_exchange_sender_without_an_address_is_not_invalid():
    item = {0x42: "Ann Lee", 0x65: "/O=FIRM/CN=ANN", 0x37: "Lunch"}
    (mail,) = find_messages(write_file("a.msg", make_msg_file(item)))
    assert b"sender=invalid" not in tokenize_message(mail.parse_content())["signal"]


def test_vcalendar_quoted_printable_value_continues_on_the_next_line():
    event = "BEGIN:VEVENT\nDESCRIPTION;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:claim your pr=\n"
    event += "ize =C3=A0=\n Paris\nURL:http://a.example/?id=\nUID:absent\nEND:VEVENT\n"
    message = parse_message(f"Content-Type: text/x-vcalendar\n\n{event}".encode())
    assert message.texts == [("text/plain", "claim your prize à Paris\nhttp://a.example/?id=")]


@pytest.mark.parametrize("options", ["report_safe 1", "report_safe 2"])
@pytest.mark.parametrize("language", ["en", "de", "fr"])
def test_real_spamassassin_report_is_unwrapped(options, language, monkeypatch):
    monkeypatch.setenv("LANGUAGE", language)
    monkeypatch.setenv("HOME", ".")
    original = (
        b"Received: from a.example ([192.0.2.1]) by mx\n"
        + (SAMPLES / "ham/receipt.eml").read_bytes()
    )
    settings = [
        f"--cf={line}" for line in (options, "required_score -99", "rewrite_header Subject [Hm]")
    ]
    report = run_command(
        "-L", "-x", *settings, stdin=original, program=require_program("spamassassin")
    ).stdout
    delivered = b"Received: from mx (localhost [127.0.0.1]) by store with LMTP\n" + report
    assert b"x-spam-type=original" in report
    assert (
        parse_message(delivered).compute_content_hash()
        == parse_message(original).compute_content_hash()
    )
    assert SpamFilter().classify(delivered) == SpamFilter().classify(original)


def test_forged_report_cannot_hide_text_or_sender():
    genuine = (CASES_DIRECTORY / "spamassassin-wrapper.eml").read_bytes()
    report, _, inner = genuine.rpartition(b"\n\nCongratulations")
    forged = report.replace(b"From: Prize Desk <desk@prizes.example>", b"From: boss@work.example")
    forged = forged.replace(b"boss@work.example", b"desk@prizes.example", 1)
    forged += b"\n\n" + HAM_TEXT.encode() + inner[inner.index(b"\n") :]
    relayed = b"Received: from localhost (a.example [203.0.113.9]) by mx.example.net\n" + forged
    assert (
        "congratulations" in extract_words(relayed)
        and parse_message(forged).address == "desk@prizes.example"
    )
    with_spam_text = forged.replace(b"Content preview", SPAM_TEXT.encode() + b"\n\nContent preview")
    assert SpamFilter().classify(with_spam_text).verdict == "spam"


BANNERS = [
    "CAUTION: This email originated from outside of the organization. Do not click links or open\n"
    "attachments unless you recognize the sender and know the content is safe.",
    "[EXTERNAL EMAIL]",
    "*** External Sender - use caution with links and attachments ***",
    "This message came from outside of Acme Widgets Ltd. Please report suspicious mail to IT.",
    "You don't often get email from ann@a.example. Learn why this is important",
    "Some people who received this message don't often get email from ann@a.example. Learn why\n"
    "this is important at https://aka.ms/LearnAboutSenderIdentification",
    "ZjQcmQRYFpfptBannerStart\nThis Message Is From an Untrusted Sender\n"
    "You have not previously corresponded with this sender.\nReport Suspicious\n"
    "ZjQcmQRYFpfptBannerEnd",
    "EXTERNAL: Be cautious with attachments. Never give out your username or password.",
    "ACHTUNG: Diese E-Mail stammt von einem externen Absender. Klicken Sie nicht auf Links.",
]


@pytest.mark.parametrize("banner", BANNERS)
def test_banner_is_ignored_but_injected_text_is_tokenized(banner):
    banner_html = (
        f"<table style='border:1px solid;background:#fe9'><td><b style=color:red>{banner}</table>"
    )
    body_html = f"<p style=margin:0>{HAM_TEXT}</p>"
    for with_banner, without_banner in (
        (build_message(f"{banner}\n\n{HAM_TEXT}"), build_message(HAM_TEXT)),
        (build_message(f"{HAM_TEXT}\n\n{banner}"), build_message(HAM_TEXT)),
        (build_message(banner_html + body_html, "html"), build_message(body_html, "html")),
    ):
        assert tokenize_message(parse_message(with_banner)) == tokenize_message(
            parse_message(without_banner)
        )
    forged = build_message(banner.replace(" ", f" {SPAM_TEXT} ", 1))
    assert set(extract_words(build_message(SPAM_TEXT)).split()) <= set(
        extract_words(forged).split()
    )


def test_non_banner_word_inside_banner_is_tokenized():
    banner = "Viagra: this casino email is from outside, so do not click links or open attachments."
    assert extract_words(build_message(f"{banner}\n\n{HAM_TEXT}")) == extract_words(
        build_message(f"viagra casino {HAM_TEXT}")
    )


TARGET_URL = "http://pills.example/buy?a=1"


@pytest.mark.parametrize(
    ("link", "host"),
    [
        (
            f"https://nam12.safelinks.protection.outlook.com/?url={quote(TARGET_URL, '')}&data=1",
            "pills",
        ),
        ("https://urldefense.proofpoint.com/v2/url?u=http-3A__pills.example_buy&d=a", "pills"),
        (f"https://urldefense.com/v3/__{TARGET_URL}__;!!abc$", "pills"),
        (f"https://linkprotect.cudasvc.com/url?a={quote(TARGET_URL, '')}&c=E", "pills"),
        ("http://%70ills%2Eexample/", "pills"),
        ("http://pills.example\\@bank.example/", "pills"),
        (
            "https://a.safelinks.protection.outlook.com.bad.example/?url=http%3A%2F%2Fb.example",
            "bad",
        ),
        ("https://urldefense.com@bad.example/v3/__http:/bank.example__;", "bad"),
    ],
)
def test_link_token_is_the_final_destination_host(link, host):
    for message in (
        build_message(f"<a href='{link}'>here</a>", "html"),
        build_message(f"see {link}"),
    ):
        link_tokens = tokenize_message(parse_message(message))["link"]
        domains = {token for token in link_tokens if token.count(b".") == 1}
        assert domains == {f"{host}.example".encode(), b".example"}


def test_forwarded_spam_trains_on_attached_message_only():
    spam_filter, spam = SpamFilter(), make_message("spam")
    forward = build_message(
        "Here is another.", attachment=spam, From="me@home.example", To="spam@home.example"
    )
    spam_filter.train(spam=[forward])
    assert spam_filter.train(spam=[spam]).known == 1 and spam_filter.status().spam == 1
    assert spam_filter.forget(forward) == 1

    fake_forward = build_message(
        SPAM_TEXT, attachment=make_message("ham"), From="me@home.example", Subject="Fwd: hello"
    )
    spam_filter.train(spam=[fake_forward], ham=[forward])
    assert {row["sender"] for row in run_json("learned")} == {"me@home.example"}


def test_uuencoded_forwarded_spam_is_extracted():
    spam_filter, spam = SpamFilter(), make_message("spam")
    headers = b"From: me@home.example\nSubject: Fwd: this\nContent-Type: text/plain\n\n"
    spam_filter.train(spam=[headers + b"begin 644 a.eml\n" + encode_uu(spam) + b"`\nend\n"])
    assert spam_filter.train(spam=[spam]).known == 1


@pytest.mark.parametrize(
    "table",
    [
        '"Betreff","Text","Von: (Name)","Von: (Adresse)","Von: (Typ)"\n'
        '"Spam","<p>Hi</p>","Ann","a@b.example","SMTP"\n',
        '"Spam","Ann <a@b.example>","me@c.example",1/2/2026 10:00, ,"Hi"\n'.replace(
            "Spam", "spam!"
        ),
        "Subject;From;To;Date;Body\nSpam!;Ann <a@b.example>;;;Hi\n",
    ],
)
def test_csv_export_is_parsed_but_rejected_as_corpus(table):
    (item,) = find_messages(write_file("export.csv", table))
    assert (parse_message(item.data).sender, extract_words(item.data)) == (
        "Ann <a@b.example>",
        "hi spam",
    )
    assert "not a corpus" in run_command("train", "export.csv", status=1).err


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    ("length_error", "expected_count"), [(0, 2), (-30, 3), (30, 3), (10**6, 3)]
)
def test_mbox_content_length_is_used_only_if_correct(length_error, expected_count, line_end):
    body = b"quoted:\n\n" + make_mbox([make_message("spam")])
    mbox = make_mbox(
        [
            b"Subject: x\nContent-Length: %d\n\n" % (len(body) + length_error) + body,
            make_message("ham"),
        ]
    )
    mbox = mbox.replace(b"\n", line_end)
    assert len(list(split_mbox(mbox[:100], io.BytesIO(mbox[100:])))) == expected_count


def test_truncated_zstd_file_is_reported():
    archive = zstd.compress(make_mbox([make_message("ham")])) + zstd.compress(
        make_mbox([make_message("spam")])
    )
    assert len(run_json("classify", write_file("whole.zst", archive))) == 2
    assert (
        "truncated" in run_command("classify", write_file("part.zst", archive[:-5]), status=1).err
    )
