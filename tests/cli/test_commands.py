"""The commands, run as subprocesses on a terminal and on pipes."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import click
import pytest
from helpers import (
    ROOT,
    SAMPLES,
    SPAMLR,
    make_mbox,
    make_message,
    make_messages,
    run_command,
    run_in_terminal,
    run_json,
    unix_only,
    write_file,
)

from spamlr.cli import cli
from spamlr.model.starter import load_starter_model


def iter_commands(group=cli, path=()):
    yield path, group
    for name in group.list_commands(None) if isinstance(group, click.Group) else ():
        yield from iter_commands(group.get_command(None, name), (*path, name))


@pytest.mark.parametrize(("path", "command"), list(iter_commands()), ids=str)
def test_every_command_has_a_help_example_and_is_documented(path, command):
    assert "Example:\n    spamlr " in run_command(*path, "--help").out
    documentation = (ROOT / "docs/commands.md").read_text()
    options = [name for option in command.params for name in option.opts if name.startswith("--")]
    assert [name for name in [" ".join(path), *options] if name not in documentation] == []


@pytest.mark.parametrize(
    ("text", "is_spam"),
    [
        ("Congratulations! You have won $1,000,000 in the lottery. Claim your prize now", True),
        ("Buy cheap viagra and cialis pills, no prescription needed", True),
        (
            "I am a barrister. My late client left 10 million dollars and you are the next of kin",
            True,
        ),
        ("Your login code is 482913. It expires in 10 minutes.", False),
        ("Thanks for your order. Your receipt: 2 books, total $31.98, paid by Visa.", False),
        ("Note: the school picnic is on Friday", False),
    ],
)
def test_starter_model_classifies_without_training(text, is_spam):
    result = run_command("classify", stdin=text.encode())
    assert result.out.startswith("spam" if is_spam else "ham")
    assert "starter model" in result.err


def test_starter_model_contains_no_address_number_or_placeholder():
    token_texts = (
        token.text
        for token in load_starter_model().iter_tokens()
        if token.family in ("word", "subject", "from")
    )
    assert not any(re.search(rb"[\d@ ]|redacted|example|hxxp", text) for text in token_texts)


def test_classify_prints_a_table_on_a_terminal_and_tsv_on_a_pipe():
    path = SAMPLES / "spam/lottery.eml"
    table = run_in_terminal("classify", path, SAMPLES / "ham")
    assert max(map(len, table.splitlines())) <= 80
    assert re.match(r"VERDICT +P\(SPAM\) +FROM +SUBJECT +SOURCE\s+spam +\d\.\d{4} +Claims", table)
    assert "13 messages: 1 spam, 0 unsure, 12 ham" in table
    (line,) = run_command("classify", "--only", "spam", path, SAMPLES / "ham").out.splitlines()
    verdict, _, source, _, subject = line.split("\t")
    assert (verdict, source) == ("spam", str(path))
    assert subject == "CONGRATULATIONS!!! You have won $3,500,000"


def capture_terminal_bytes(*arguments):
    """Run spamlr on a pseudoterminal, and return its output with every escape sequence intact."""
    master_fd, slave_fd = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
    output = b""
    with (
        open(master_fd, "rb", buffering=0) as master,
        subprocess.Popen([SPAMLR, *arguments], **streams),
    ):
        os.close(slave_fd)
        with suppress(OSError):  # Linux reports the end of the output as EIO
            while chunk := master.read(1 << 16):
                output += chunk
    return output


@unix_only
def test_control_characters_in_mail_and_paths_are_sanitized():
    controls = "\x1b]0;title\x07\x1b[2J\x1b[8m\x9b2J\u202e"
    path = write_file(
        "a\x1b[2J\x07b.eml",
        f"From: =1+1 {controls} <a@b.example>\nSubject: =1+1 {controls}\n\nzebra x{controls}",
    )
    run_command("train", "--spam", path)
    own_sequences = rb"\x1b\[(?:[012]|3[123])m|\r\x1b\[K"  # styles, colors, and erase line
    for arguments in (
        ["classify", path],
        ["classify", f"{path}x"],
        ["explain", path],
        ["learned"],
        ["words", "zebra"],
        ["words", f"a:{controls}"],
    ):
        piped = run_command(*arguments, status=None)
        on_terminal = re.sub(own_sequences, b"", capture_terminal_bytes(*arguments))
        for output in piped.stdout + piped.stderr, on_terminal:
            text = output.decode()
            assert not re.search("[\x1b\x07\x9b\u202e]", text), arguments
            assert "\ufffd" in text, arguments  # the controls did reach the output's sanitizer


@pytest.mark.parametrize("arguments", [("classify", "1.eml"), ("learned",)], ids=str)
def test_tsv_output_escapes_spreadsheet_formulas(arguments):
    run_command("train", "--spam", write_file("1.eml", "From: @a\nSubject: =1+1\n\nzebra"))
    assert run_command(*arguments).out.endswith("\t'@a\t'=1+1\n")


@pytest.mark.parametrize("arguments", [("classify", "1.eml"), ("filter",)], ids=str)
def test_classifying_one_message_imports_no_training_or_database_module(trained, arguments):
    message = make_message("spam", 77)
    write_file("1.eml", message)
    result = run_command(
        "-X", "importtime", "-m", "spamlr", *arguments, stdin=message, program=sys.executable
    )
    assert re.match("spam\t|X-Spamlr: spam", result.out)
    modules = re.findall(r"(?m)^import time:.*\| +(\S+)$", result.err)
    assert "spamlr.service.classification" in modules
    assert [name for name in modules if re.search(r"numpy|zstd|orjson|store\.database", name)] == []


def test_label_options_accept_several_paths():
    spam, ham = (sorted((SAMPLES / name).iterdir()) for name in ("spam", "ham"))
    assert (
        run_command("train", "--spam", *spam, "--ham", *ham[:5]).out
        == "17 new, 0 known, 0 relabelled, 0 skipped.\n"
    )
    assert [run_json("status")[0][key] for key in ("spam", "ham")] == [12, 5]
    assert (
        "needs at least one PATH" in run_command("train", "--spam", "--ham", ham[0], status=2).err
    )
    assert "no training input" in run_command("train", status=2).err


def test_words_lists_top_tokens_and_looks_up_queries(trained):
    top_words = run_json("words", "--top", 3)
    assert [row["weight"] > 0 for row in top_words] == [True] * 3 + [False] * 3
    assert all(row["word"].isalpha() for row in top_words)
    assert re.match(
        r"SPAM WORDS.*HAM WORDS.*\n\w+ +█+ +\+\d.* \w+ +█+ +-\d", run_command("words").out
    )
    assert any(":" in row["word"] for row in run_json("words", "--all"))
    output = run_command("words", "VIAGRA", "zyzzyva").out
    assert "towards spam" in output and "zyzzyva: outside the vocabulary" in output


def test_word_lookup_lists_sources_that_other_commands_accept():
    run_command(
        "train",
        "--spam",
        write_file("one.eml", make_message("spam") + b"zebra"),
        write_file(
            "box", make_mbox([*make_messages("spam", 2, 1), make_message("spam", 3) + b"zebra\n"])
        ),
    )
    os.remove("box")
    mbox_source, file_source = (row["source"] for row in run_json("words", "zebra")[0]["messages"])
    assert file_source == os.path.abspath("one.eml")
    assert run_json("explain", mbox_source)[0]["verdict"] == "spam"
    assert "1 relabelled" in run_command("train", "--ham", mbox_source).out
    assert run_command("forget", mbox_source).out == "Forgot 1 message.\n"


def test_explain_contributions_sum_to_the_score_of_a_single_message(trained):
    mbox = write_file("box", make_mbox(make_messages("spam", 2)))
    (explanation,) = run_json("explain", f"{mbox}:2")
    assert (
        explanation["bias"] + sum(word["contribution"] for word in explanation["words"])
        == explanation["score"]
    )
    assert "name one, such as box:1" in run_command("explain", mbox, status=1).err
    assert "no such message" in run_command("explain", f"{mbox}:3", status=1).err


def test_explain_describes_tokens_and_topic_totals_sum_to_the_score(trained):
    path = ROOT / "tests/features/tokens/forged-bank.eml"
    trained.train(spam=[path])
    output = run_in_terminal("explain", path)
    assert output.startswith("This is spam (") and "Your vіsa card is locked" in output
    assert max(map(len, output.splitlines())) <= 80 and not re.search(r"[a-z]:[a-z]", output)
    score, *terms = map(float, re.findall(r"[+-][\d.]+", re.search("Score .*", output)[0]))
    assert len(terms) == 5 and sum(terms) == pytest.approx(score, abs=0.3)


@pytest.mark.parametrize("name", ["inbox", "mailbox-a", "mailbox-b", "spamassassin", "enron1"])
def test_top_spam_words_are_frequent_in_spam(unpack_corpus, name):
    run_command("train", unpack_corpus(name))
    spam_count, top_words = run_json("status")[0]["spam"], run_json("words")[:15]
    # The ranking counts a campaign once, while row["spam"] counts each of its messages.
    assert sum(row["spam"] >= 0.05 * spam_count for row in top_words) >= 10
    assert not {"you", "your", "the"}.intersection(row["word"] for row in top_words)
    weights = [row["weight"] for row in run_json("words", "--by", "weight")[:15]]
    assert weights == sorted(weights, reverse=True) != [row["weight"] for row in top_words]
    table = run_in_terminal("words")
    assert "…" not in table and max(map(len, table.splitlines())) <= 80


def test_word_lookup_does_not_split_an_address_or_domain(trained):
    rows = run_json("words", "SPAM.example", "nobody@else.example")
    assert [row["word"] for row in rows] == ["from:spam.example", "nobody@else.example"]


def test_bash_completes_commands_and_paths():
    def get_completions(line):
        variables = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return run_command(
            env=os.environ | variables | {"_SPAMLR_COMPLETE": "bash_complete"}
        ).out.split()

    assert get_completions("spamlr rev") == ["plain,review"]
    assert get_completions("spamlr explain mess") == ["file,mess"]


def test_cutoffs_apply_to_every_interface(trained):
    run_command("cutoffs", "--ham", "1e-30")
    assert run_json("classify", stdin=make_message("ham"))[0]["verdict"] == "unsure"
    assert b"X-Spamlr: unsure" in run_command("filter", stdin=make_message("ham")).stdout
    assert "expected 0 < ham <= spam < 1" in run_command("cutoffs", "--ham", "0.999", status=1).err
