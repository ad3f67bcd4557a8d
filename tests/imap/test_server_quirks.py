"""Hosted providers' quirks, simulated by a relay in front of a real Dovecot."""

import random
import re
import threading
import time
from contextlib import contextmanager
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

import pytest
from dovecot import FOLDERS, run_dovecot
from helpers import (
    make_message,
    open_repository,
    require_program,
    run_command,
    run_json,
    wait_until,
)
from imap_user import ARCHIVE, JUNK, LOGIN_OPTIONS, SENT, TRASH, User, get_trained_counts, run_watch
from pdf_file import make_mail, make_pdf

from spamlr.imap.client import download, partial_message
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.connection import Credentials, ServerThrottle, open_connection
from spamlr.imap.client.errors import ImapCommandError
from spamlr.imap.client.mailbox import ImapMailbox
from spamlr.imap.sync import watch
from spamlr.imap.sync.session import SyncSession
from spamlr.mail import limits
from spamlr.mail.parser import parse_message, split_attached_messages

ALL_MAIL = {use.replace("Archive", "All"): name for use, name in FOLDERS.items()}


def parse_fetch_uids(command):
    requested = re.match(rb"UID FETCH ([\d,]+)", command)
    return list(map(int, requested[1].split(b","))) if requested else []


def make_message_with_attachments(number, size=200_000):
    message, inner, random_bytes = EmailMessage(), EmailMessage(), random.Random(number).randbytes
    for part, label in (message, "ham"), (inner, "spam"):
        part["Subject"], part["Message-ID"] = f"big{number}", f"<{label}{number}@big.example>"
        part.set_content(make_message(label, number).decode() * 20)
        part.add_attachment(random_bytes(size), "application", "pdf", filename="ä.pdf")
    message.add_attachment("a,b\n" * (size // 4), filename="table.txt")
    message.add_attachment(inner)
    return message.as_bytes()


def test_attachments_are_not_downloaded_and_content_hashes_match(server):
    user, messages = (
        User(server, history_count=0),
        list(map(make_message_with_attachments, range(5))),
    )
    user.append_messages(ARCHIVE, *messages)
    user.run_sync()
    assert user.relay.received < 100_000 < len(messages[0])
    assert {row["source"] for row in run_json("learned")} == {
        f"learned:{parse_message(message).compute_content_hash()}" for message in messages
    }


def test_partial_download_parses_like_whole_message(server, corpus, unpack_corpus, monkeypatch):
    monkeypatch.setattr(download, "MAX_WHOLE_MESSAGE_BYTES", 0)
    monkeypatch.setattr(partial_message, "MAX_SMALL_BODY_BYTES", 0)
    user = User(server, history_count=0)
    mail = [path.read_bytes() for path in sorted(unpack_corpus("mime").rglob("*.eml"))]
    mail += [m.data for m in corpus("spamassassin") if b"multipart/" in m.data]
    for message in mail:  # IMAPClient.append rejects NUL, which some of these contain
        user.client._imap.append("INBOX", None, None, message)
    with open_connection(
        AccountAddress.from_text(user.url), Credentials(lambda: "secret"), ServerThrottle(print)
    ) as connection:
        mailbox = ImapMailbox(connection)
        mailbox.list_folders()
        mailbox.select_folder("INBOX")
        complete = mailbox.fetch_items(mailbox.list_uids(), ["BODY.PEEK[]"])
        batches = download.fetch_messages(mailbox, dict.fromkeys(complete, 1), 1 << 20)
        partial = {uid: data for batch in batches for uid, data in batch.items()}
    assert sum(len(partial[uid]) < len(complete[uid]["BODY[]"]) for uid in complete) > 50
    assert [
        uid
        for uid in complete
        if parse_message(partial[uid]) != parse_message(complete[uid]["BODY[]"])
    ] == []


def download_message(server, message):
    """Return `message` as it is downloaded from `server`, and the optional sections left there."""
    user = User(server, history_count=0)
    user.append_messages("INBOX", message)
    with open_connection(
        AccountAddress.from_text(user.url), Credentials(lambda: "secret"), ServerThrottle(print)
    ) as connection:
        mailbox = ImapMailbox(connection)
        mailbox.list_folders()
        mailbox.select_folder("INBOX")
        data = next(download.fetch_messages(mailbox, {1: len(message)}, 1))[1]
    return data, [name.decode() for name in re.findall(rb"\(section (\S+) ", data)]


HTML_FILE = b"<p>Sign in</p>" * 400, "application/octet-stream", "a.html"
PDF_FILE = make_pdf("Call now") + b"\n" * 5000, "application/pdf", "a.pdf"
LARGE_FILES = [(content + bytes(800_000), *rest) for content, *rest in (HTML_FILE, PDF_FILE)]
IMAGE_FILE = bytes(5000), "image/png", "a.png"
LONG_EML_FILE = make_mail("word " * 400), "application/octet-stream", "a.eml"


@pytest.mark.parametrize(
    ("body", "attachments", "document_count", "expected_omitted"),
    [
        ("See attached.", [HTML_FILE, IMAGE_FILE, PDF_FILE, PDF_FILE], 2, ["3", "5"]),
        ("word " * 41, [HTML_FILE, PDF_FILE], 1, ["3"]),
        ("See attached.", [*LARGE_FILES, PDF_FILE, *[HTML_FILE] * 5], 5, ["2", "3", "9"]),
        ("See attached.", [PDF_FILE, LONG_EML_FILE], 0, ["2"]),
    ],
    ids=["short body", "long body", "limits", "text in a container"],
)
def test_only_documents_that_are_read_are_downloaded(
    server, monkeypatch, body, attachments, document_count, expected_omitted
):
    monkeypatch.setattr(limits, "PDF_TIMEOUT_SECONDS", 30)
    data, omitted = download_message(server, message := make_mail(body, *attachments))
    assert omitted == expected_omitted
    assert (parsed := parse_message(data)) == parse_message(message)
    assert len(parsed.documents) == document_count


@pytest.mark.parametrize("excess_bytes", [0, 1])
def test_document_size_limit_is_equal_for_file_and_imap(server, monkeypatch, excess_bytes):
    message = make_mail("See attached.", HTML_FILE)
    body = message_from_bytes(message).get_payload(1).get_payload()
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", len(body) + body.count("\n") - excess_bytes)
    data, omitted = download_message(server, message)
    assert parse_message(data) == parse_message(message)
    assert len(omitted) == excess_bytes == 1 - len(parse_message(data).documents)


def test_pdf_of_forwarded_message_is_downloaded(server, monkeypatch):
    monkeypatch.setattr(limits, "PDF_TIMEOUT_SECONDS", 30)
    forward, attached = EmailMessage(), make_mail("See attached.", PDF_FILE, IMAGE_FILE)
    forward.set_content("word " * 41)
    forward.add_attachment(message_from_bytes(attached, policy=policy.default))
    data, omitted = download_message(server, forward.as_bytes())
    _, (downloaded,) = split_attached_messages(data)
    assert omitted == ["2.3"]
    assert parse_message(downloaded).documents == [("text/plain", "Call now")]


def test_moved_message_is_downloaded_once():
    with run_dovecot(folders=ALL_MAIL) as server:
        user, bodies = User(server), []
        user.relay.rewrite = lambda response, _: bodies.append(response) or response
        for folder, number in ("INBOX", 50), ("INBOX", 51), (SENT, 52):
            user.append_messages(folder, make_message("ham", number))
            user.append_messages(ARCHIVE, make_message("ham", number))
        user.run_sync()
        user.move_message("ham50", "INBOX", JUNK), user.move_message("spam1", JUNK, "INBOX")
        user.move_message("ham51", "INBOX", TRASH), user.move_message("ham51", ARCHIVE)
        user.run_sync()
        assert get_trained_counts() == (25, 26)
        assert b"".join(bodies).count(b"You should know") == 25 + 25 + 2


def test_daily_quota_defers_oldest_mail(server):
    user = User(server, history_count=0)
    padding = b"words to fill a page\n" * 500
    for number in range(240):  # imported out of order
        user.append_messages(
            ARCHIVE, make_message("ham", number) + padding, age_days=400 if number % 4 else 20
        )
    assert "daily download limit" in user.run_add("--daily-limit", "1").err
    trained_numbers = {int(row["subject"].rpartition("ham")[2]) for row in run_json("learned")}
    assert (
        set(range(0, 240, 4)) <= trained_numbers
        and len(trained_numbers) < 120
        and user.relay.received < 1.05 * 2**20
    )

    user.append_messages("INBOX", make_message("spam", 50))
    assert "classified 1 new" in user.run_sync().out and get_trained_counts()[1] == len(
        trained_numbers
    )
    user.run_add("--daily-limit", "10")
    assert get_trained_counts()[1] == 240


@pytest.mark.parametrize("reply", [b"%s NO [UNAVAILABLE] Server error\r\n", b""])
def test_unfetchable_message_is_reported_and_skipped(user, reply):
    user.append_messages("INBOX", make_message("spam", 50))
    user.relay.intercept = lambda tag, command: (
        reply.replace(b"%s", tag) if 7 in parse_fetch_uids(command) and b"BODY" in command else None
    )
    result = user.run_sync("--move")
    assert f"Skipped message 7 in {ARCHIVE}" in result.err and "moved 1" in result.out
    assert get_trained_counts() == (24, 24)
    user.relay.intercept = lambda *_: None
    user.run_sync()
    assert get_trained_counts() == (25, 25)


def test_message_omitted_from_fetch_is_reported_and_retried(user):
    user.relay.rewrite = lambda response, _: re.sub(rb"(?s)\* 7 FETCH.*", b"", response)
    assert "Skipped message 7" in user.run_sync().err
    user.relay.rewrite = lambda response, _: response
    user.run_sync()
    assert get_trained_counts() == (25, 25)


def test_rejected_folder_and_oversized_header_are_skipped(user):
    user.client.create_folder("Receipts")
    user.append_messages(ARCHIVE, b"Subject: a\n" + b"X-Padding: b\n" * 50_000 + b"\nc")
    user.relay.intercept = lambda tag, command: (
        tag + b" NO Not now\r\n" if b"Receipts" in command else None
    )
    stderr = user.run_sync().err
    assert re.search("Skipped the folder Receipts.*Not now", stderr)
    assert re.search("Skipped message 26.*headers are longer", stderr) and get_trained_counts() == (
        25,
        25,
    )


def test_unreadable_sent_folder_prevents_moves(user):
    user.append_messages("INBOX", make_message("spam", 50))
    user.relay.intercept = lambda tag, command: tag + b" NO No\r\n" if b'"Out"' in command else None
    assert "your correspondents" in user.run_sync("--move").err and user.list_messages("INBOX")


def test_backoff_is_obeyed_and_alert_is_reported(user):
    times = []

    def throttle(tag, command):
        times.append(time.monotonic())
        if b"FETCH" in command and not hasattr(throttle, "at"):
            throttle.at = len(times)
            alert = b"* OK [ALERT] Quota \x1b[2Jnearly full\r\n"
            return alert + tag + b" BAD Throttled. Suggested Backoff Time: 1500 milliseconds\r\n"
        return None

    user.relay.intercept = throttle
    assert "The server says: Quota \ufffd[2Jnearly full" in user.run_sync().err
    assert times[throttle.at] - times[throttle.at - 1] >= 1.5 and get_trained_counts() == (25, 25)


def test_transient_login_failure_is_not_authentication_error(user):
    for reply in b"", b"%s NO [UNAVAILABLE] Later\r\n":
        user.relay.intercept = lambda tag, command, reply=reply: (
            reply.replace(b"%s", tag) if command.startswith(b"LOGIN") else None
        )
        assert "password" not in user.run_sync(status=1).err


def start_watcher(user, should_continue):
    """Run `watch_account` on a thread, so that a test can shorten its delays."""
    address, credentials = AccountAddress.from_text(user.url), Credentials(lambda: "secret")
    session = SyncSession(open_repository(), address, credentials, print)
    arguments = session, True, print, should_continue, True
    (thread := threading.Thread(target=watch.watch_account, args=arguments)).start()
    return thread


@pytest.mark.parametrize(
    ("refused_command", "reply"),
    [(b"LOGIN", b"no such user"), (b"LOGIN", b"[AUTHENTICATIONFAILED] No"), (b"UID FETCH", b"No")],
)
def test_watch_outlasts_refusal_and_status_reports_it(user, monkeypatch, refused_command, reply):
    def get_live_row():
        return re.search("Live mail +(.*)", run_command("status").out)[1]

    for name in "LOGIN_RETRY_DELAYS_SECONDS", "SKIP_RETRY_DELAYS_SECONDS":
        monkeypatch.setattr(watch, name, (0.5,))
    monkeypatch.setattr(watch, "FULL_SCAN_INTERVAL_SECONDS", 2)
    user.run_add()
    assert "no watcher" in get_live_row()
    user.append_messages("INBOX", make_message("spam", 50))
    user.relay.intercept = lambda tag, command: (
        b"%s NO %s\r\n" % (tag, reply) if command.startswith(refused_command) else None
    )
    user.relay.sent, is_stopped = b"", threading.Event()
    thread = start_watcher(user, lambda: not is_stopped.is_set())
    try:
        wait_until(lambda: user.relay.sent.count(refused_command) >= 2)
        assert ("is failing" in get_live_row()) == (refused_command == b"LOGIN")
        user.relay.intercept = lambda *_: None
        wait_until(lambda: not user.list_messages("INBOX") and get_live_row() == "ready")
    finally:
        is_stopped.set(), thread.join()


def test_watch_with_mistyped_password_exits_after_one_login(user):
    result = run_command("imap", "watch", user.url, "--password-command", "echo wrong", status=1)
    assert "refused the login" in result.err and user.relay.sent.count(b"LOGIN") == 1


def test_rate_limit_stops_fetching_and_blames_no_message(user):
    user.relay.intercept = lambda tag, command: (
        tag + b" NO [LIMIT] UID FETCH Rate limit hit.\r\n" if b"FETCH" in command else None
    )
    stderr = user.run_sync(status=1).err
    assert "Rate limit" in stderr and "Skipped" not in stderr
    assert user.relay.sent.count(b"FETCH") <= 5
    user.relay.intercept = lambda *_: None
    user.run_sync()
    assert get_trained_counts() == (25, 25)


def test_invalid_responses_hide_no_folder_and_stop_no_move(user):
    def rewrite_response(response, command):
        response = re.sub(rb"UIDNEXT \d+", b"UIDNEXT 0", response).replace(b"R&-D", b"R&D")
        response = response.replace(b'NAMESPACE (("" "/"))', b'NAMESPACE (("Kept/" "/")("" "/"))')
        return response.replace(b"* OK [COPYUID", b"[COPYUID")

    user.client.create_folder("R&D")
    user.relay.rewrite = rewrite_response
    user.run_add("--unsure", "Unsure")
    user.append_messages(ARCHIVE, make_message("ham", 50))
    user.append_messages("INBOX", make_message("spam", 50))
    result = user.run_sync("--move")
    assert "moved 1" in result.out and "dropped" not in result.err
    assert get_trained_counts() == (25, 26) and user.client.folder_exists("Unsure")


def test_certificate_from_plain_private_authority_is_accepted(monkeypatch):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -subj /CN=localhost"
    for arguments in "-subj /CN=ca -keyout ca.key -out ca.pem", f"{leaf} -keyout k.pem -out c.pem":
        run_command(*f"{request} {arguments}".split(), program=require_program("openssl"))
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    with run_dovecot(f"ssl_cert = <{Path.cwd()}/c.pem\nssl_key = <{Path.cwd()}/k.pem") as server:
        run_command("imap", "sync", f"imaps://someone@localhost:{server.tls_port}", *LOGIN_OPTIONS)


def test_id_precedes_select_and_uidnext_is_optional(user):
    user.relay.intercept = lambda tag, command: (
        tag + b" NO Unsafe Login\r\n"
        if command.startswith(b"EXAMINE") and b' ID ("name" "spamlr"' not in user.relay.sent
        else None
    )
    user.relay.rewrite = lambda response, _: re.sub(
        rb"\* OK \[UIDNEXT.*\n|UIDNEXT \d+ ?", b"", response
    )
    user.run_sync()
    user.append_messages(ARCHIVE, make_message("ham", 50))
    user.run_sync()
    assert get_trained_counts() == (25, 26)


def test_messagelimit_loses_no_messages(user):
    state = {}

    def apply_limit(response, command):
        if response.startswith(b"* SEARCH") and len(uids := response.split()[2:]) > 10:
            state["lowest"] = uids[-10]
            return b"* SEARCH " + b" ".join(uids[-10:]) + b"\r\n"
        if len(requested := parse_fetch_uids(command)) > 10:
            state["lowest"] = b"%d" % requested[-10]
            if (uid := re.search(rb"UID (\d+)", response)) and int(uid[1]) < requested[-10]:
                return b""
        if not response.startswith(b"*") and "lowest" in state:
            return b"%s OK [MESSAGELIMIT 10 %s] Partial\r\n" % (
                response.split()[0],
                state.pop("lowest"),
            )
        return response

    user.relay.rewrite = apply_limit
    user.run_sync()
    assert get_trained_counts() == (25, 25)


def test_malformed_response_is_recorded_for_status(user):
    user.run_add()
    user.relay.rewrite = lambda response, _: response.replace(b"* SEARCH", b"* SEARCH what")
    assert (
        "please report" in user.run_sync(status=1).err and "ValueError" in run_command("status").out
    )


def test_unquoted_folder_name_is_parsed(user):
    user.client.create_folder("Tax (old) 2024")
    user.append_messages("Tax (old) 2024", make_message("ham", 50))
    user.relay.rewrite = lambda response, _: re.sub(rb'(LIST .*) "(Tax.*)"', rb"\1 \2", response)
    user.run_sync()
    assert get_trained_counts() == (25, 26)


def test_change_before_idle_continuation_triggers_partial_scan(user):
    for name in "Bills", "Trips":
        user.client.create_folder(name)
    early_responses = [b"* 1 FETCH (FLAGS (\\Seen))\r\n"] * 2
    user.relay.rewrite = lambda response, _: (
        early_responses.pop() + response
        if early_responses and response.startswith(b"+ idling")
        else response
    )
    with run_watch(user.url, *LOGIN_OPTIONS, "--move") as watcher:
        wait_until(lambda: user.relay.sent.count(b" IDLE") == 3)
        later_commands = user.relay.sent.partition(b" IDLE")[2]
        assert b"EXAMINE" in later_commands and not re.search(
            rb"Bills|Trips|Kept|LOGIN", later_commands
        )
        user.append_messages("INBOX", make_message("spam", 50))
        wait_until(lambda: not user.list_messages("INBOX"))
        assert b'EXAMINE "Bills"' not in user.relay.sent.partition(b" IDLE")[2]
    assert "trying again" not in watcher.output


@contextmanager
def open_inbox(user):
    address, credentials = AccountAddress.from_text(user.url), Credentials(lambda: "secret")
    with open_connection(address, credentials, ServerThrottle(print)) as connection:
        connection.run_command(connection.select, "INBOX")
        yield connection


def test_idle_times_out_and_detects_change_after_done(server):
    user = User(server, history_count=0)
    with open_inbox(user) as connection:
        assert not connection.wait_for_change(0.1)
        user.relay.rewrite = lambda response, _: (
            b"* 1 EXISTS\r\n" + response if b"Idle completed" in response else response
        )
        assert connection.wait_for_change(0.1)


@pytest.mark.parametrize("status", [b"NO", b"BAD"])
def test_rejected_idle_leaves_connection_usable(server, status):
    user = User(server, history_count=0)
    user.relay.intercept = lambda tag, command: (
        b"%s %s Disabled\r\n" % (tag, status) if command == b"IDLE" else None
    )
    with open_inbox(user) as connection:
        with pytest.raises(ImapCommandError, match="Disabled"):
            connection.wait_for_change(0.1)
        connection.run_command(connection.noop)
