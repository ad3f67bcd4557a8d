"""`spamlr-bogofilter`, with bogofilter itself as the test oracle."""

import os
import re
import subprocess

import pytest
from helpers import (
    BOGOFILTER,
    make_mbox,
    make_message,
    make_messages,
    require_program,
    run_command,
    write_file,
)

from spamlr import SpamFilter

ARGUMENT_LISTS = [
    "-T -b", "", "-e",
    "-T", "-TT", "-t", "-v", "-p", "-p -e", "-u -e -p", "--unicode=yes", "-I mail", "-T -I mail",
    "-T -B mail mail", "-v -B mail", "-M -T -I box", "-I absent", "-s -n", "-u -s",
    "-H -T", "-U", "--no-config-file -T", "-p -t", "-p -M -I box",
    "--spam-cutoff=0.5 --ham-cutoff=0", "-o 0.6,0.4 -t",
    "-s", "-n", "-Sn", "-Ns", "-N -s -I mail", "-n -S -I mail", "--register-spam", "--register-ham",
]  # fmt: skip


def normalize_result(result):
    """Return the exit status and the output lines, ignoring numbers and line order."""
    return result.returncode, sorted(re.sub(r"\d[\d.e-]*", "9", result.out).splitlines())


@pytest.mark.parametrize("label", ["spam", "ham"])
def test_output_and_exit_status_match_bogofilter(trained, label):
    bogofilter = require_program("bogofilter")
    os.mkdir("words")
    for flag, name in ("-s", "spam"), ("-n", "ham"):
        run_command(
            "-C", "-d", "words", flag, stdin=make_mbox(make_messages(name, 30)), program=bogofilter
        )
    message = make_message(label, 77)
    write_file("mail", message)
    write_file("box", make_mbox([message, make_message("ham", 78)]))
    for arguments in ARGUMENT_LISTS:
        options = {"stdin": b"mail\nmail\n" if "-b" in arguments else message, "status": None}
        expected = run_command(
            "-C", "-d", "words", *arguments.split(), program=bogofilter, **options
        )
        actual = run_command(*arguments.split(), program=BOGOFILTER, **options)
        assert normalize_result(actual) == normalize_result(expected), arguments


def test_query_prints_the_cutoffs_and_an_invalid_cutoff_is_an_error():
    output = run_command("-Q", "-o", ",0.2", program=BOGOFILTER).out
    assert re.findall(r"(\w+) += (\S+)", output) == [
        ("ham_cutoff", "0.200000"),
        ("spam_cutoff", "0.990000"),
    ]
    long_options = "--query", "--spam-cutoff=0.7", "--ham-cutoff", "0.3", "--robx=0.5"
    output = run_command(*long_options, program=BOGOFILTER).out
    assert re.findall(r" = (\S+)", output) == ["0.300000", "0.700000"]
    for value in "high", "99", "nan":
        run_command("-o", value, stdin=make_message("spam"), program=BOGOFILTER, status=3)


def test_cutoff_applies_to_one_run_and_a_terse_verdict_ends_the_header(trained):
    options = {"stdin": make_message("ham", 77), "program": BOGOFILTER}
    assert re.search(r"example>\nS 0\.\d+\n\n", run_command("-pto1e-99", **options).out)
    run_command(status=1, **options)


def test_mbox_passthrough_adds_one_field_to_each_message_and_changes_nothing_else(trained):
    mbox = make_mbox(make_messages("ham", 3)) + make_mbox(make_messages("spam", 2)).replace(
        b"\n", b"\r\n"
    )
    output = run_command("-pMe", stdin=mbox, program=BOGOFILTER).stdout
    assert re.findall(rb"X-Bogosity: (\w+)", output) == [b"Ham"] * 3 + [b"Spam"] * 2
    assert re.sub(rb"X-Bogosity: .*\n", b"", output) == mbox


def test_bulk_mode_flushes_one_line_per_path_for_claws_mail(trained):
    expected_verdicts = {
        write_file("spam mail", make_message("spam")): "S",
        "absent": "U",
        write_file("7", make_message("ham")): "H",
    }
    with subprocess.Popen(
        [BOGOFILTER, "-T", "-b"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    ) as process:
        for path, verdict in expected_verdicts.items():
            process.stdin.write(f"{path}\n")
            assert process.stdout.readline().startswith(f"{path} {verdict} ")


def test_register_and_unregister_flags_update_class_counts():
    expected = {
        "-Ns": (1, 0),
        "-N": (1, 0),
        "-Sn": (0, 1),
        "-S": (0, 1),
        "--unregister-nonspam": (0, 0),
    }
    for flags, counts in expected.items():
        run_command(flags, stdin=make_message("spam"), program=BOGOFILTER)
        status = SpamFilter().status()
        assert (status.spam, status.ham) == counts


def test_errors_exit_with_3_and_passthrough_keeps_the_message(trained, home):
    assert run_command("-V", program=BOGOFILTER).out.startswith("bogofilter version")
    run_command("--no-such-flag", program=BOGOFILTER, status=3)
    write_file(home / "mail.sqlite", b"garbage" * 999)
    message = make_message("spam")
    run_command(stdin=message, program=BOGOFILTER, status=3)
    assert run_command("-p", stdin=message, program=BOGOFILTER, status=3).stdout == message
    assert run_command("-pe", stdin=message, program=BOGOFILTER).stdout == message


def test_spam_is_unsure_without_training_data():
    result = run_command("-T", stdin=make_message("spam"), program=BOGOFILTER, status=2)
    assert result.out.startswith("U ")
