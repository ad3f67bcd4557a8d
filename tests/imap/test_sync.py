"""`spamlr imap`, against a real Dovecot."""

import os
import re
import sqlite3
from contextlib import closing, nullcontext
from email import message_from_bytes, policy
from email.message import EmailMessage

import pytest
from dovecot import FOLDERS, Relay, run_dovecot
from helpers import (
    Terminal,
    make_message,
    make_messages,
    run_command,
    run_in_terminal,
    run_json,
    wait_until,
    write_file,
)
from imap_user import (
    ARCHIVE,
    DRAFTS,
    JUNK,
    LOGIN_OPTIONS,
    SENT,
    TRASH,
    User,
    get_trained_counts,
    run_watch,
)
from relayed_mail import format_results

from spamlr import SpamFilter, SpamlrError
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.connection import Credentials, ServerThrottle, open_connection
from spamlr.imap.client.mailbox import make_marker
from spamlr.mail.parser import parse_message
from spamlr.model.labels import MAX_CORRECTION_COUNT


def test_preview_is_read_only_and_later_move_fetches_nothing(user):
    user.append_messages("INBOX", make_message("ham", 50), age_days=9, flags=["\\Seen"])
    user.append_messages("INBOX", make_message("ham", 51), flags=["\\Answered"])
    user.append_messages("INBOX", make_message("ham", 52), make_message("spam", 50))
    user.append_messages("INBOX", make_message("spam", 51), flags=["\\Seen"])
    user.append_messages("INBOX", make_message("spam", 52), age_days=8)
    before = user.list_messages("INBOX")
    assert re.search(r"Would move.*\n.*spam50\nLearned 25 spam and 27 ham", user.run_sync().out)
    assert not re.search(rb" (SELECT|STORE|COPY|MOVE|EXPUNGE|CLOSE)\b|BODY\[", user.relay.sent)
    assert user.list_messages("INBOX") == before

    assert "moved 1" in user.run_sync("--move").out
    assert b"FETCH" not in user.relay.sent
    del before["spam50"]
    assert user.list_messages("INBOX") == before
    assert user.list_messages(JUNK)["spam50"][1] == {make_marker(JUNK).encode()}
    user.run_sync("--move")
    assert get_trained_counts() == (25, 27)


def test_moves_require_twenty_messages_of_each_class(server):
    user = User(server, history_count=15)
    user.append_messages("INBOX", make_message("spam", 50))
    assert "5 more spam and 5 more ham" in user.run_sync("--move").err
    assert "spam50" in user.list_messages("INBOX")


def test_provider_false_positive_is_reported_and_untrained(user):
    for number in 60, 61:
        user.append_messages(JUNK, make_message("ham", number))
        assert re.search(rf"looks like ham.*\n.*ham{number}\n", user.run_sync().out)
    assert get_trained_counts() == (25, 25)
    user.move_message("ham60", JUNK, "INBOX")
    user.run_sync()
    assert get_trained_counts() == (25, 26)


def test_only_user_moves_relabel_messages(user):
    user.client.create_folder("Ünsere Dinge")
    user.append_messages("INBOX", make_message("ham", 50), *make_messages("spam", 3, 50))
    assert "moved 3" in user.run_sync("--move").out
    user.move_message("ham50", "INBOX", JUNK)
    user.move_message("spam50", JUNK, "INBOX")
    user.move_message("spam51", JUNK, TRASH)
    user.move_message("spam52", JUNK)
    user.move_message("spam0", JUNK)
    user.move_message("spam1", JUNK, "Ünsere Dinge")
    user.move_message("ham2", ARCHIVE, JUNK)
    assert "Learned 2 spam and 2 ham" in user.run_sync("--move").out
    assert get_trained_counts() == (25 + 2 - 1, 25 + 2 - 1)

    SpamFilter().train(spam=[make_message("spam", 50)])
    assert "Learned 0 spam and 0 ham" in user.run_sync("--move").out
    assert list(user.list_messages("INBOX")) == ["spam50"]


def test_user_folders_are_ham_and_ambiguous_folders_unlabeled():
    shared_namespace = "namespace theirs {\n type = public\n prefix = Team/\n separator = /\n"
    with run_dovecot(shared_namespace + "location = maildir:~/team\n}") as server:
        user = User(server)
        names = "Receipts", "Lists/Bulk", "Phishing", "Team/Junk", "Team/Sales"
        for number, folder in enumerate(names, 50):
            user.client.create_folder(folder)
            user.append_messages(folder, make_message("ham", number))
        stderr = user.run_sync().err
        assert re.search(r"ham +Receipts", stderr) and "no label  Lists/Bulk (may" in stderr
        assert get_trained_counts() == (25, 26) and "Team" not in stderr
        user.move_message("spam1", JUNK, "Phishing")
        user.run_sync("--ham", "Lists/Bulk")
        user.append_messages("Lists/Bulk", make_message("ham", 60))
        user.run_sync()
        assert get_trained_counts() == (25, 28)


def test_folders_in_unknown_language_are_unlabeled():
    with run_dovecot(folders={"Junk": JUNK, "Archive": ARCHIVE}) as server:
        user = User(server)
        user.client.create_folder("Zakarrontzia")
        user.append_messages("Zakarrontzia", make_message("spam", 50))
        assert "--ham FOLDER" in user.run_sync().err and get_trained_counts() == (25, 25)


def test_junk_keywords_override_folder_label(user):
    user.append_messages("INBOX", make_message("spam", 50), age_days=9, flags=["\\Seen", "$Junk"])
    user.append_messages(ARCHIVE, make_message("spam", 51), flags=["Junk"])
    user.append_messages(JUNK, make_message("spam", 52), flags=["$NotJunk"])
    for _ in range(2):
        user.run_sync()
        assert get_trained_counts() == (27, 25)


@pytest.mark.parametrize("other", ["INBOX", ARCHIVE])
def test_junk_expiry_does_not_label_remaining_copy_ham(user, other):
    for folder in JUNK, other:
        user.append_messages(folder, make_message("spam", 50), age_days=9, flags=["\\Seen"])
    user.run_sync()
    user.move_message("spam50", JUNK)
    user.run_sync()
    assert get_trained_counts()[1] == 25


def test_trust_junk_trains_suspected_ham(user):
    user.append_messages(JUNK, make_message("ham", 60))
    assert "--trust-junk" in user.run_sync().out
    assert "Learned 1 spam" in user.run_sync("--trust-junk").out


def test_verification_separates_real_spam_from_injected_ham(server, corpus):
    user, by_sender = User(server, history_count=0), {}
    spam = [mail.data for mail in corpus("inbox") if mail.label == "spam"]
    for mail in (mail for mail in corpus("inbox") if mail.label == "ham"):
        by_sender.setdefault(str(parse_message(mail.data).get_addresses("from")), []).append(
            mail.data
        )
    injected_ham = [messages.pop() for messages in by_sender.values() if len(messages) > 1]
    user.append_messages(
        ARCHIVE, *(message for messages in by_sender.values() for message in messages)
    )
    user.append_messages(JUNK, *spam, *injected_ham)
    user.run_sync()
    stored = {row["subject"] for row in run_json("learned", "--only", "spam")}
    untrained_counts = [
        sum(parse_message(m).subject not in stored for m in mail) for mail in (spam, injected_ham)
    ]
    assert (
        untrained_counts[0] <= 0.03 * len(spam)
        and untrained_counts[1] >= 0.8 * len(injected_ham) > 0
    )


def test_undo_reverts_whole_sync_and_forget_purges_sync_state(user, home):
    user.append_messages("INBOX", make_message("spam", 50), make_message("ham", 50))
    user.run_sync("--move")
    assert [row["action"] for row in run_json("history")] == ["move", "train"]
    assert "spam50" in run_command("history").out
    SpamFilter().forget(make_message("spam", 50), make_message("ham", 50))
    state_bytes = b"".join(path.read_bytes() for path in home.glob("imap/*"))
    assert not re.search(rb"(sp|h)am50", state_bytes + run_command("history").stdout)
    run_command("undo")
    assert get_trained_counts() == (0, 0)


def test_sender_rules_override_model_for_moves(user):
    user.append_messages(
        "INBOX",
        make_message("spam", 50, "pat@b.example"),
        make_message("ham", 50, "x@deals.example"),
    )
    run_command("allow", "b.example"), run_command("block", "deals.example")
    user.run_sync("--move")
    assert list(user.list_messages("INBOX")) == ["spam50"]


def test_review_includes_unsure_and_suspected_ham(user):
    run_command("cutoffs", "--ham", "1e-30")
    user.append_messages(JUNK, make_message("ham", 60))
    user.append_messages("INBOX", make_message("ham", 50), make_message("spam", 50))
    user.run_sync()
    with Terminal("review") as terminal:
        terminal.press_key("1 of 2", "g"), terminal.press_key("2 of 2", "g")
    assert get_trained_counts() == (25, 27)
    assert "nothing to review" in run_in_terminal("review")


def test_repeated_undo_restores_each_run_without_training(user):
    for number in 50, 51, 52, 53:
        user.append_messages("INBOX", make_message("spam", number))
        if number == 53:  # a run whose move is refused
            user.relay.intercept = lambda tag, line: (
                tag + b" NO no\r\n" if b"MOVE" in line else None
            )
        user.run_sync("--move")
    user.relay.intercept = lambda tag, line: None
    user.move_message("spam52", JUNK), user.move_message("spam53", "INBOX")
    for expected in ["spam51"], ["spam51", "spam50"]:
        assert "Put 1 message back" in run_command("imap", "undo", *LOGIN_OPTIONS).out
        assert list(user.list_messages("INBOX")) == expected
    assert "Put 0 messages back" in run_command("imap", "undo", *LOGIN_OPTIONS).out
    user.run_sync("--move")
    assert len(user.list_messages("INBOX")) == 2
    assert get_trained_counts() == (25, 25)


def test_correspondents_are_exempt_unless_forged(user):
    user.append_messages(
        SENT, b"From: me@home.example\nTo: Pat <pat@b.example>, me@home.example\nSubject: hi\n\nhi"
    )
    failed = "Authentication-Results: mx; dmarc=fail\nAuthentication-Results: mx; dmarc=pass\n"
    user.append_messages(
        "INBOX",
        make_message("spam", 50, "PAT@b.example"),
        make_message("spam", 51, "pat@b.example", extra_headers=failed),
        make_message("spam", 52, "me@home.example"),
        make_message("spam", 53, '"pat@b.example" <other@c.example>'),
    )
    user.run_sync("--move")
    assert list(user.list_messages("INBOX")) == ["spam50"]


@pytest.mark.parametrize("disconnect_pattern", [rb"BODY\.PEEK", rb"UID MOVE"])
def test_sync_resumes_after_disconnect(user, disconnect_pattern):
    user.append_messages("INBOX", make_message("spam", 50))
    user.relay.disconnect_after = disconnect_pattern
    assert "dropped" in user.run_sync("--move").err
    user.run_sync("--move")
    assert not user.list_messages("INBOX") and get_trained_counts() == (25, 25)
    assert "Put 1 message" in run_command("imap", "undo", user.url, *LOGIN_OPTIONS).out


def test_outdated_tokens_are_recomputed_before_moving(user, home):
    user.append_messages("INBOX", make_message("ham", 50), make_message("spam", 50))
    user.run_sync()
    with closing(sqlite3.connect(*home.glob("imap/*.sqlite"))) as database, database:
        spam = "SELECT tokens FROM waiting WHERE subject LIKE '%spam50'"
        database.execute(f"UPDATE waiting SET tokeniser = 0, tokens = ({spam})")
    user.run_sync("--move")
    assert list(user.list_messages("INBOX")) == ["ham50"]


def test_changed_uidvalidity_keeps_message_states(user, server):
    user.append_messages("INBOX", make_message("spam", 50), make_message("ham", 50))
    user.run_sync()
    user.move_message("spam50", "INBOX")
    user.append_messages("INBOX", make_message("spam", 50))
    user.client.logout()
    for path in server.get_maildir(user.name).rglob("dovecot*"):
        if "uidvalidity" not in path.name:
            path.unlink()
    assert re.search("spam50\nLearned 0 spam and 0 ham.* moved 1", user.run_sync("--move").out)


@pytest.mark.parametrize("disconnect_pattern", [None, rb"UID COPY", rb"UID STORE"])
def test_copy_fallback_expunges_only_moved_message(disconnect_pattern):
    with run_dovecot("imap_capability = IMAP4rev1 UIDPLUS SPECIAL-USE") as server:
        user = User(server)
        user.append_messages("INBOX", make_message("ham", 50), flags=["\\Deleted"])
        user.append_messages("INBOX", make_message("spam", 50))
        user.relay.disconnect_after = disconnect_pattern
        user.run_sync("--move")
        assert list(user.list_messages("INBOX")) == ["ham50"]
        assert user.client.folder_status(JUNK)[b"MESSAGES"] == 26
        user.run_sync()
        assert get_trained_counts() == (25, 25)


def test_move_requires_move_or_uidplus_capability():
    with run_dovecot("imap_capability = IMAP4rev1 SPECIAL-USE") as server:
        user = User(server)
        user.append_messages("INBOX", make_message("spam", 50))
        assert "nothing was moved" in user.run_sync("--move", status=1).err
        assert user.list_messages("INBOX")["spam50"][1] == set()


def test_all_mail_is_trained_only_once_archived():
    folders = {use.replace("Archive", "All"): name for use, name in FOLDERS.items()}
    with run_dovecot(folders=folders) as server:
        user = User(server)
        for number, folder in enumerate(["INBOX", SENT, DRAFTS], 50):
            user.append_messages(folder, make_message("ham", number))
            user.append_messages(ARCHIVE, make_message("ham", number))
        user.run_sync()
        assert get_trained_counts() == (25, 25)
        user.move_message("ham50", "INBOX")  # archiving only removes it from the Inbox
        user.run_sync()
        assert get_trained_counts() == (25, 26)


def test_watch_idles_and_reconnects(user):
    with run_watch(user.url, *LOGIN_OPTIONS, "--move") as watcher:
        for number in 50, 51:
            wait_until(user.is_idle)
            user.append_messages("INBOX", make_message("spam", number))
            wait_until(lambda: not user.list_messages("INBOX"))
            user.relay.drop_connections()
            user.relay.sent = b""
    assert watcher.returncode == 0


def test_certificate_is_verified_and_password_is_not_stored(server, home):
    url = f"imaps://someone@localhost:{server.tls_port}"
    assert "not trusted" in run_command("imap", "sync", url, *LOGIN_OPTIONS, status=1).err
    trust_options = {"env": os.environ | {"SSL_CERT_FILE": str(server.certificate)}}
    assert (
        "not trusted"
        in run_command(
            "imap",
            "sync",
            url.replace("localhost", "127.0.0.1"),
            *LOGIN_OPTIONS,
            status=1,
            **trust_options,
        ).err
    )
    run_command("imap", "sync", url, *LOGIN_OPTIONS, **trust_options)
    run_command("imap", "sync", url, *LOGIN_OPTIONS, "--oauth2", **trust_options)
    run_command("imap", "sync", url, stdin=b"secret\n", start_new_session=True, **trust_options)
    assert (
        "--password-command"
        in run_command("imap", "sync", "imaps://me:secret@localhost", status=2).err
    )
    assert not any(b"secret" in path.read_bytes() for path in home.rglob("*.sqlite"))
    assert (
        "refused the login"
        in run_command(
            "imap", "sync", url, "--password-command", "echo no", status=1, **trust_options
        ).err
    )


@pytest.mark.parametrize("ssl", ["yes", "no"])
def test_password_is_never_sent_in_plaintext(ssl, monkeypatch):
    with run_dovecot(f"ssl = {ssl}") as server:
        relay = Relay(server.port)
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
        address = AccountAddress("imap", "someone", "localhost", relay.port)
        expectation = (
            pytest.raises(SpamlrError, match="no encryption") if ssl == "no" else nullcontext()
        )
        with (
            expectation,
            open_connection(
                address, Credentials(lambda: "secret"), ServerThrottle(print)
            ) as connection,
        ):
            assert connection.state == "AUTH"
        assert b"secret" not in relay.sent


@pytest.mark.parametrize("flag", ["\\Answered", "\\Flagged", "\\Seen"])
def test_answered_flagged_or_read_spam_is_not_moved(user, flag):
    # Answered mail is trained as ham, which also prevents a move, unless it is unlabeled.
    flags = [flag, "$Junk", "$NotJunk"]
    user.append_messages("INBOX", make_message("spam", 50), flags=flags)
    user.append_messages("INBOX", make_message("spam", 51), flags=flags[1:])
    user.run_sync("--move")
    assert list(user.list_messages("INBOX")) == ["spam50"]


def make_forward(attached, attachment_sizes=()):
    forward = EmailMessage()
    forward["From"] = forward["To"] = "me@home.example"
    forward["Subject"], forward["Message-ID"] = "Fwd: forward", "<forward@home.example>"
    forward.set_content("see attached")
    forward.add_attachment(message_from_bytes(attached, policy=policy.default))
    for size in attachment_sizes:
        data = b"<%d>" % size + b"x" * size
        forward.add_attachment(data, "application", "octet-stream", cte="7bit")
    return forward.as_bytes()


@pytest.mark.parametrize("attachment_sizes", [(), (10_000,)], ids=["whole", "partial"])
def test_forward_moved_to_junk_trains_attached_message(user, attachment_sizes):
    user.append_messages("INBOX", make_forward(spam := make_message("spam", 50), attachment_sizes))
    user.run_sync()
    user.move_message("forward", "INBOX", JUNK)
    user.run_sync()
    sources = {row["source"] for row in run_json("learned", "--only", "spam")}
    assert f"learned:{parse_message(spam).compute_content_hash()}" in sources
    assert get_trained_counts() == (26, 25)


def test_sync_state_holds_only_small_attachments_until_forget(user, home):
    def read_state():
        return b"".join(path.read_bytes() for path in home.glob("imap/*"))

    user.append_messages("INBOX", forward := make_forward(make_message("spam", 50), (500, 10_000)))
    user.run_sync()
    assert b"<500>" in read_state() and b"<10000>" not in read_state()
    run_command("forget", write_file("forward.eml", forward), status=None)
    assert not re.search(rb"<500>|spam50", read_state())


def test_received_message_in_sent_keeps_its_author_a_correspondent(user):
    reply = make_message("ham", 60, "me@home.example").replace(b"To: me@home", b"To: pat@friends")
    user.append_messages(SENT, reply, make_message("ham", 61, "pat@friends.example"))
    user.append_messages("INBOX", make_message("spam", 60, "pat@friends.example"))
    user.append_messages("INBOX", make_message("spam", 61, "me@home.example"))
    user.run_sync("--move")
    assert set(user.list_messages("INBOX")) == {"spam60"}


def test_moves_to_junk_carry_to_each_senders_next_mail(user):
    def make_issue(shop, number):
        domain = f"shop{shop}.example"
        headers = f"{format_results(domain)}List-Unsubscribe: <mailto:u@{domain}>\n"
        return make_message("ham", 100 * number + shop, f"news@{domain}", headers)

    shops = range(MAX_CORRECTION_COUNT + 2)
    user.append_messages(ARCHIVE, *(make_issue(shop, 1) for shop in shops), age_days=10)
    user.append_messages("INBOX", *(make_issue(shop, 2) for shop in shops))
    user.run_sync("--move")
    for shop in shops:
        user.move_message(f"ham{200 + shop}", "INBOX", JUNK)
    user.append_messages("INBOX", *(make_issue(shop, 3) for shop in shops), make_message("ham", 70))
    user.run_sync("--move")
    assert set(user.list_messages("INBOX")) == {"ham70"}
