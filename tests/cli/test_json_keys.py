"""The exact keys of every `--json` output, which are a public interface."""

import json
import shutil

import click
import pytest
from helpers import (
    ROOT,
    Terminal,
    make_mbox,
    make_message,
    make_messages,
    run_command,
    run_json,
    write_file,
)

from spamlr.cli import cli

VERDICT_KEYS = {"verdict", "probability", "score"}
STORED_MESSAGE_KEYS = {"source", "label", "sender", "subject"}
WORD_KEYS = {"word", "weight", "spam", "ham"}
RUN_COUNT_KEYS = {"spam", "ham", "relabelled"}
STATUS_KEYS = set(
    "spam ham vocabulary vocabulary_limit cutoffs oldest newest taught "
    "model live home accounts".split()
)


def assert_keys(objects, expected_keys):
    """Assert that `objects` is not empty, and has exactly the documented `expected_keys`."""
    manual = (ROOT / "docs/commands.md").read_text("utf-8")
    assert [key for key in expected_keys if f"`{key}`" not in manual] == []
    assert {frozenset(fields) for fields in objects} == {frozenset(expected_keys)}


@pytest.fixture(scope="module")
def store_template(tmp_path_factory):
    """A store with 40 messages of each class, and one spam that is mislabeled as ham."""
    directory = tmp_path_factory.mktemp("json_keys")
    spam = write_file(directory / "spam.mbox", make_mbox(make_messages("spam", 40)))
    ham = write_file(
        directory / "ham.mbox", make_mbox([*make_messages("ham", 40), make_message("spam", 45)])
    )
    run_command("train", "--home", directory / "home", "--spam", spam, "--ham", ham)
    return directory / "home"


@pytest.fixture
def store(store_template, home):
    shutil.copytree(store_template, home)


def test_every_command_with_a_json_option_has_a_test():
    def iter_json_commands(group):
        for name in group.list_commands(None):
            command = group.get_command(None, name)
            if isinstance(command, click.Group):
                yield from (f"{name}_{child}" for child in iter_json_commands(command))
            elif any("--json" in parameter.opts for parameter in command.params):
                yield name

    names = list(iter_json_commands(cli))
    assert names and [name for name in names if f"test_{name}_keys" not in globals()] == []


def test_classify_keys():
    rows = run_json("classify", stdin=make_message("spam"))
    assert_keys(rows, {"source", "sender", "subject"} | VERDICT_KEYS)


def test_explain_keys():
    (without_rule,) = run_json("explain", stdin=make_message("spam"))
    run_command("block", "spam.example")
    (with_rule,) = run_json("explain", stdin=make_message("spam"))
    assert_keys(
        [without_rule, with_rule],
        {"source", "bias", "words", "rule", "ignored_rule", "unread"} | VERDICT_KEYS,
    )
    assert_keys(with_rule["words"], {"word", "contribution"})
    assert_keys([with_rule["rule"]], {"sender", "label"})
    assert without_rule["rule"] is None


def test_words_keys(store):
    assert_keys(run_json("words"), WORD_KEYS | {"influence"})
    in_vocabulary, out_of_vocabulary = run_json("words", "viagra", "zyzzyva")
    assert_keys([in_vocabulary], WORD_KEYS | {"messages"})
    assert_keys(in_vocabulary["messages"], STORED_MESSAGE_KEYS)
    assert out_of_vocabulary == {"word": "zyzzyva", "weight": None, "messages": []}


def test_train_keys():
    write_file("corpus/spam/1.eml", make_message("spam"))
    write_file("corpus/ham/1.eml", make_message("ham"))
    inputs = "corpus", "--ham", write_file("2.eml", make_message("ham", 2))
    assert_keys(run_json("train", "--dry-run", *inputs), {"folder", "label", "messages", "why"})
    assert_keys(run_json("train", *inputs), {"new", "known", "relabelled", "skipped"})


def test_review_keys():
    with Terminal("review", "--json", write_file("1.eml", make_message("ham"))) as terminal:
        terminal.press_key("1 of 1", "g")
    assert json.loads(terminal.output[terminal.output.rindex("{") :]) == {"spam": 0, "ham": 1}


def test_allow_keys():
    for arguments in ["a.example"], [], ["--remove", "a.example"]:
        assert run_json("allow", *arguments) == [{"sender": "a.example"}]


def test_block_keys():
    for arguments in ["a.example"], [], ["--remove", "a.example"]:
        assert run_json("block", *arguments) == [{"sender": "a.example"}]


def test_learned_keys(store):
    assert_keys(run_json("learned"), STORED_MESSAGE_KEYS)


def test_forget_keys(store):
    for argument in write_file("1.eml", make_message("ham")), "--all":
        assert_keys(run_json("forget", argument), {"forgotten", "unknown"})


def test_history_keys(store):
    run_command("forget", write_file("1.eml", make_message("ham")))
    run_command("undo")
    events = run_json("history")
    assert {event["action"] for event in events} == {"train", "forget", "undo"}
    assert_keys(events, {"time", "action", "origin"} | RUN_COUNT_KEYS)


def test_history_keys_of_a_move(user):
    user.append_messages("INBOX", make_message("spam", 50))
    user.run_sync("--move")
    moves = [event for event in run_json("history") if event["action"] == "move"]
    assert_keys(
        moves, {"time", "action", "source", "target", "sender", "subject", "probability", "message"}
    )


def test_stats_keys():
    assert_keys(run_json("stats"), {"spam", "unsure", "ham", "false_positives", "false_negatives"})


def test_undo_keys(store):
    assert run_json("undo") == [{"spam": 40, "ham": 41, "relabelled": 0}]
    assert run_json("undo") == [dict.fromkeys(RUN_COUNT_KEYS, 0)]


def test_status_keys():
    (status,) = run_json("status")
    assert_keys([status], STATUS_KEYS)
    assert_keys([status["cutoffs"]], {"ham", "spam"})


def test_status_keys_of_an_account(user):
    user.run_add()
    (status,) = run_json("status")
    assert_keys([status], STATUS_KEYS)
    assert_keys(
        status["accounts"],
        {"account", "url", "unsure", "watching", "last_sync", "last_error", "failed"},
    )


def test_evaluate_keys(store):
    run_command("cutoffs", "--ham", "1e-30")  # so that there are mistakes
    (report,) = run_json("evaluate")
    rate_names = {"junked", "caught", "ham_unsure", "spam_unsure"}
    metric_names = {"method", "roc_auc", "precision", "recall", "recommended"}
    assert_keys([report], rate_names | metric_names | {"cutoffs", "mistakes", "mislabelled"})
    assert_keys([report[name] for name in rate_names], {"number", "of", "rate", "low", "high"})
    assert_keys(report["cutoffs"], {"spam", "junked", "caught"})
    mistake_keys = STORED_MESSAGE_KEYS | {"verdict", "probability", "words", "reasons"}
    assert_keys(report["mistakes"], mistake_keys)
    assert_keys(report["mislabelled"], mistake_keys | {"command"})
