"""What an account shows of its live mail: history, stats, the digest, and answers that act."""

import time
from email import message_from_bytes, policy

import pytest
from helpers import Terminal, make_message, make_messages, run_command, run_json
from imap_user import JUNK, get_trained_counts

from spamlr import SpamFilter
from spamlr.store.data_directory import DataDirectory
from spamlr.store.live_log import LiveEvent, append_events


@pytest.fixture
def unsure_user(user):
    """A user with ham50, ham51 and ham52 in Unsure."""
    run_command("cutoffs", "--ham", "1e-30")
    user.run_add("--unsure", "Unsure")
    user.append_messages(
        "INBOX", *(make_message("ham", n, f"a@s{n}.example") for n in (50, 51, 52))
    )
    user.run_sync("--move")
    return user


def test_moved_message_can_be_explained_and_relabeled_from_history(user):
    user.append_messages("INBOX", make_message("spam", 50))
    user.run_sync("--move")
    move = run_json("history")[0]
    assert move["message"] in run_command("history").out
    assert run_json("explain", move["message"])[0]["probability"] == move["probability"]
    run_command("train", "--ham", move["message"])
    assert "Moved to Inbox" in user.run_sync("--move").out
    assert list(user.list_messages("INBOX")) == ["spam50"]
    run_command("forget", move["message"])
    assert run_json("history")[-2]["message"] is None


def test_stats_count_outcomes_and_corrections_each_way(user):
    user.append_messages("INBOX", *make_messages("spam", 3, 50), *make_messages("ham", 4, 50))
    user.append_messages("INBOX", make_message("ham", 60), age_days=3)
    user.run_sync(), user.run_sync("--move")
    user.move_message("spam50", JUNK, "INBOX")
    user.move_message("ham50", "INBOX", JUNK), user.move_message("ham51", "INBOX", JUNK)
    user.run_sync("--move")
    run_command("filter", stdin=make_message("ham", 70))
    assert list(run_json("stats")[0].values()) == [3, 0, 6, 1, 2]
    append_events(DataDirectory(), [LiveEvent(time.time() - 9 * 86_400, "spam", "old")])
    assert [run_json("stats", "--days", days)[0]["spam"] for days in (7, 10)] == [3, 4]
    assert "3 junked, 0 unsure, 6 delivered" in run_command("status").out


def test_rules_take_mail_out_of_unsure(unsure_user):
    run_command("allow", "s50.example"), run_command("block", "s51.example")
    assert "Would move to Inbox" in unsure_user.run_sync().out
    unsure_user.run_sync("--move"), unsure_user.run_sync("--move")
    assert [list(unsure_user.list_messages(name)) for name in ("INBOX", "Unsure")] == [
        ["ham50"],
        ["ham52"],
    ]
    assert "ham51" in unsure_user.list_messages(JUNK) and get_trained_counts() == (25, 25)


def test_review_marks_inbox_mail_and_its_answers_act(unsure_user):
    unsure_user.append_messages("INBOX", make_message("ham", 53), flags=["\\Seen"])
    unsure_user.run_sync()
    with Terminal("review") as terminal:
        for number in range(1, 5):
            terminal.output = ""
            terminal.wait_for_output(f"(?s){number} of 4.*quit")
            assert ("NOT IN UNSURE" in terminal.output) == ("ham53" in terminal.output)
            terminal.press_key(None, "s" if "ham50" in terminal.output else "h")
    unsure_user.run_sync("--move")
    assert set(unsure_user.list_messages("INBOX")) == {"ham51", "ham52", "ham53"}
    assert "ham50" in unsure_user.list_messages(JUNK)


def test_digest_is_sent_once_and_is_neither_learned_nor_moved(user):
    hostile = make_message("spam", 50).replace(b"Subject: ", b"Subject: <b>go</b> www.win.top ")
    user.append_messages("INBOX", hostile)
    user.run_add("--digest", "weekly")
    user.run_sync("--move"), run_command("block", "spamlr.invalid"), user.run_sync("--move")
    user.run_add("--digest", "weekly", "--home", "second")
    user.append_messages("INBOX", make_message("spam", 51))
    user.run_sync("--move", "--home", "second")
    user.client.select_folder("INBOX")
    (uid,) = user.client.search("ALL")
    data = user.client.fetch([uid], ["BODY.PEEK[]"])[uid][b"BODY[]"]
    page = message_from_bytes(data, policy=policy.default).get_body(["html"]).get_content()
    assert "1 junked" in page and "&lt;b&gt;go" in page and "www[.]win[.]top" in page
    assert SpamFilter().train(ham=[data]).new == 0
    user.append_messages("INBOX", b"Received: from a.example\n" + data.replace(b"weekly-", b"x"))
    user.run_sync("--move")
    assert user.client.select_folder("INBOX")[b"EXISTS"] == 1
