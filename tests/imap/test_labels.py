"""Which labels a sync takes from an account, with the real model."""

from helpers import make_message, make_messages, run_command, run_in_terminal
from imap_user import ARCHIVE, JUNK, get_trained_counts

from spamlr import SpamFilter


def test_opened_spam_is_held_unless_answered(user):
    user.append_messages("INBOX", make_message("spam", 50), age_days=9, flags=["\\Seen"])
    user.append_messages("INBOX", make_message("spam", 51), age_days=9, flags=["\\Answered"])
    assert "looks like spam, so not learned" in user.run_sync().out
    assert get_trained_counts() == (25, 26)
    user.move_message("spam50", "INBOX", JUNK)
    user.run_sync()
    assert get_trained_counts() == (26, 26)


def test_move_overrules_older_keyword_and_new_keyword_is_seen_at_once(user):
    user.append_messages("INBOX", make_message("ham", 50), age_days=9, flags=["\\Seen", "NonJunk"])
    user.append_messages(JUNK, make_message("spam", 50), flags=["Junk"])
    user.run_sync()
    user.move_message("ham50", "INBOX", JUNK), user.move_message("spam50", JUNK, "INBOX")
    uid, _ = user.list_messages(ARCHIVE)["ham3"]
    user.client.select_folder(ARCHIVE)
    user.client.add_flags([uid], ["$Junk"])
    assert "Learned 2 spam and 1 ham" in user.run_sync().out


def test_second_delivery_does_not_relabel_after_junk_expires(user):
    for folder, hop in (JUNK, "a"), ("INBOX", "b"):
        message = make_message("spam", 50, extra_headers=f"Received: by {hop}.example\n")
        user.append_messages(folder, message, age_days=9, flags=["\\Seen"])
        user.run_sync()
    assert SpamFilter().classify(message).verdict == "spam" and get_trained_counts() == (26, 25)


def test_renaming_junk_relabels_nothing_even_for_a_new_store(user):
    user.run_sync()
    user.client.rename_folder(JUNK, "Old")
    user.run_sync()
    assert get_trained_counts() == (25, 25)
    user.run_sync("--home", "second")
    assert SpamFilter("second").status().ham == 25


def test_bulk_reversal_needs_the_users_option(user):
    user.client.create_folder("Old")
    user.run_sync()
    for number in range(12):
        user.move_message(f"spam{number}", JUNK, "Old")
    assert "Did not relabel 12 messages" in user.run_sync().err
    assert get_trained_counts() == (25, 25)
    user.run_sync("--ham", "Old")
    assert get_trained_counts() == (13, 37)


def test_undo_behind_forget_asks_and_relearn_restores_account(user):
    user.run_sync()
    SpamFilter().forget(*make_messages("ham", 1))
    output = run_in_terminal("undo", user_input=b"n\n")
    assert "cannot be undone" in output and "25 spam and 24 ham from IMAP?" in output
    assert get_trained_counts() == (25, 24)
    assert "--relearn" in run_command("undo").err
    user.run_sync("--relearn")
    assert get_trained_counts() == (25, 25)
