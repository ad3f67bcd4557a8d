"""`spamlr review`, on a real terminal."""

from email import message_from_bytes
from email.message import EmailMessage

import numpy as np
import pytest
from helpers import (
    Terminal,
    make_mbox,
    make_message,
    make_messages,
    run_command,
    run_json,
    wait_until,
    write_file,
)

from spamlr import SpamFilter
from spamlr.model.starter import load_starter_model
from spamlr.model.token_hashing import pack_tokens
from spamlr.training.active_learning import rank_by_uncertainty
from spamlr.training.feature_matrix import TokenMatrix


def get_class_counts():
    status = SpamFilter().status()
    return status.spam, status.ham


@pytest.mark.parametrize("exit_key", ["q", "\x03"])
def test_keys_record_answers_that_survive_quit_and_interrupt(exit_key):
    mbox = write_file(
        "mbox", make_mbox([*make_messages("ham", 5), make_message("ham") + b"again\n"])
    )
    with Terminal("review", mbox) as terminal:
        for heading, key in [
            ("1 of 5", "s"),
            ("2 of 5", "b"),
            ("1 of 5, answered spam", "g"),
            ("2 of 5", "s"),
            ("3 of 5", "g"),
            ("4 of 5", "b"),
            ("3 of 5, answered ham", " "),
            ("4 of 5", exit_key),
        ]:
            terminal.press_key(heading, key)
    assert "Learned 1 spam and 1 ham" in terminal.output and terminal.process.returncode == 0
    assert get_class_counts() == (1, 1)
    run_command("undo")
    assert get_class_counts() == (0, 0)
    assert "needs a terminal" in run_command("review", mbox, status=2).err


def test_model_is_refitted_after_ten_answers():
    with Terminal("review", write_file("mbox", make_mbox(make_messages("ham", 12)))) as terminal:
        for number in range(1, 11):
            terminal.press_key(f"{number} of 12", "g")
        terminal.press_key("11 of 12", "k")
        wait_until(lambda: get_class_counts() == (0, 10))
        terminal.press_key("12 of 12", "q")


def test_spam_answer_to_a_forward_trains_on_the_attached_message():
    spam = make_message("spam", sender="prizes@spam.example")
    forward = EmailMessage()
    forward["From"], forward["To"] = "me@home.example", "spam@home.example"
    forward["Subject"] = "Fwd: another one"
    forward.set_content("Here is another.")
    forward.add_attachment(message_from_bytes(spam))
    with Terminal("review", write_file("forward.eml", bytes(forward))) as terminal:
        terminal.press_key("1 of 1", "s")
    stored = [(row["label"], row["sender"]) for row in run_json("learned")]
    assert stored == [("spam", "prizes@spam.example")]
    assert run_json("train", "--spam", "forward.eml")[0]["known"] == 1


def test_ranking_prefers_uncertain_typical_messages_and_alternates_clusters():
    texts = [
        "a b c 1 2 3",
        "a b c 4 5 6",
        "x y z 7 8 9",
        "x y z k l m",
        "n o p q r s",
        "a b c t u v",
    ]
    matrix = TokenMatrix(
        (pack_tokens({"word": text.encode().split()}) for text in texts), load_starter_model()
    )
    order = rank_by_uncertainty(matrix, np.array([0, 0.1, 0, 0.1, 0, 30])).tolist()
    assert sorted(order[:2]) == [0, 2] and sorted(order[2:4]) == [1, 3]


def test_long_message_fills_the_screen_and_scrolls():
    lines = "".join(f"line{number} of the text\n" for number in range(60))
    with Terminal(
        "review", write_file("long.eml", make_message("ham") + lines.encode())
    ) as terminal:
        terminal.press_key("1 of 1", "\x1b[6~" * 5)
        assert "line59" not in terminal.output and "more lines" in terminal.output
        terminal.wait_for_output("(?s)line59.*quit")
        wait_until(terminal.is_reading_keys)
        terminal.send_keys(b"q")
    assert get_class_counts() == (0, 0)
