"""Holding back the labels that folders imply, in files."""

import os
import random

from helpers import (
    get_class_counts,
    make_mbox,
    make_message,
    make_messages,
    run_command,
    run_in_terminal,
    run_json,
    write_file,
)

from spamlr import SpamFilter


def write_account(directory="mail", **messages_by_folder):
    folders = {"Inbox": make_messages("ham", 25), "Junk": make_messages("spam", 25), "Trash": []}
    for name, messages in (folders | messages_by_folder).items():
        write_file(f"{directory}/{name}", make_mbox(messages))
    return directory


def train_path(path):
    spam_filter = SpamFilter()
    return spam_filter.train_all(spam_filter.find(path))


def test_contradicted_labels_are_held_in_both_directions():
    inbox = [*make_messages("ham", 25), make_message("spam", 50)]
    write_account(Inbox=inbox, Junk=[*make_messages("spam", 25), make_message("ham", 50)])
    result = run_command("train", "mail")
    assert "Held back 2" in result.err and f"{os.path.join('mail', 'Inbox')}:26" in result.err
    assert "50 new, 0 known, 0 relabelled" in result.out
    run_command("train", "--ham", "mail/Inbox:26")
    assert get_class_counts(SpamFilter()) == (25, 26)


def test_data_set_labels_are_never_held():
    for label, other in ("spam", "ham"), ("ham", "spam"):
        write_file(f"set/{label}", make_mbox([*make_messages(label, 25), make_message(other, 50)]))
    assert train_path("set").new == 52


def test_sender_with_long_history_is_not_held():
    def make_mailings(sender, days):
        return [
            make_message("spam", 50 + day, sender, "", 1_780_000_000 + day * 86_400) for day in days
        ]

    regular, burst = (
        make_mailings("a@shop.example", [0, 10, 20]),
        make_mailings("b@b.example", [1, 2, 3]),
    )
    result = train_path(write_account(Inbox=[*make_messages("ham", 25), *regular, *burst]))
    assert [message.sender for message in result.held] == ["b@b.example"] * 3


def test_folder_of_mostly_spam_is_held_whole():
    result = train_path(
        write_account(Zakarra=[*make_messages("spam", 6, 50), make_message("ham", 50)])
    )
    assert len(result.held) == 7 and get_class_counts(SpamFilter()) == (25, 25)


def test_unattended_run_does_not_relabel_in_bulk():
    train_path(write_account())
    write_account(Junk=[], Old=make_messages("spam", 25))
    assert run_json("train", "mail")[0]["relabelled"] == 0
    assert "25 relabelled" in run_in_terminal("train", "mail", user_input=b"y\n")


def test_flag_outranks_folder():
    flagged = make_message("spam", 50, extra_headers="X-Keywords: $Junk\n")
    train_path(write_account(Archive=[flagged], Receipts=[make_message("spam", 50)]))
    assert train_path(write_account(Archive=[])).overruled == 1
    assert get_class_counts(SpamFilter()) == (26, 25)


def test_folders_that_may_be_junk_trash_or_sent_are_not_ham():
    names = "Trash-old", "Sent (old)", "Deleted Items copy", "Önemsiz"
    write_account(**{name: [make_message("ham", 50)] for name in (*names, "Receipts")})
    ham_folders = {
        row["folder"] for row in run_json("train", "--dry-run", "mail") if row["label"] == "ham"
    }
    assert ham_folders == {"Inbox", "Receipts"}
    os.rename("mail/Junk", "mail/Zabor")
    os.rename("mail/Önemsiz", "mail/Sent")
    assert [
        row["folder"] for row in run_json("train", "--dry-run", "mail") if row["label"] == "ham"
    ] == ["Inbox"]


def test_inbox_in_thunderbird_cache_has_no_label():
    train_path(write_account("ImapMail/imap.example", Archives=make_messages("ham", 3, 50)))
    assert get_class_counts(SpamFilter()) == (25, 3)


def test_opened_real_spam_is_held_and_real_ham_is_not(corpus):
    spam, ham = ([m.data for m in corpus("inbox") if m.label == label] for label in ("spam", "ham"))
    random.Random(0).shuffle(spam)
    for folder, messages in {"Inbox": spam[:20] + ham, "Junk": spam[20:]}.items():
        for index, data in enumerate(messages):
            write_file(f"mail/{folder}/{index}.eml", data)
    held = [os.path.split(message.source) for message in train_path("mail").held]
    indices = [int(name.removesuffix(".eml")) for folder, name in held if folder.endswith("Inbox")]
    assert sum(index < 20 for index in indices) >= 18 and sum(index >= 20 for index in indices) <= 3
