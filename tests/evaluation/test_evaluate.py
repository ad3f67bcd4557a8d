"""`spamlr evaluate`, its metrics, and its HTML report in a real browser."""

import os
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    make_mbox,
    make_message,
    make_messages,
    open_repository,
    require_program,
    run_command,
    run_json,
    unix_only,
    write_file,
)

from spamlr import Cutoffs, Mail, SpamFilter
from spamlr.evaluation.evaluator import EvaluationResult, evaluate_dataset
from spamlr.evaluation.metrics import ConfusionRates, Rate
from spamlr.service.dataset import load_file_dataset
from spamlr.training.trainer import Trainer

MARKUP_SUBJECT = (
    b"Subject: <img src=x onerror=document.title=1><script>document.title=1</script> $x^$ "
)
PROBE_PAGE = """<iframe src="report.html" style="width:%dpx;height:900px" onload="
  const page = this.contentDocument, images = [...page.images];
  document.body.textContent = ['RESULT', page.title, images.filter(i => i.naturalWidth).length,
    images.length, page.documentElement.scrollWidth <= page.documentElement.clientWidth,
    this.contentWindow.performance.getEntriesByType('resource').length,
    page.body.innerText.includes('<script>')].join('|')"></iframe>"""


def write_inputs(spam=None):
    """Write an mbox of each class, by default of 120 messages, and return the options for them."""
    spam_path = write_file("spam box", make_mbox(spam or make_messages("spam", 120)))
    ham_path = write_file("ham box", make_mbox(make_messages("ham", 120)))
    return "--spam", spam_path, "--ham", ham_path


def evaluate_items(items, worker_count=2):
    dataset, _ = load_file_dataset(items, worker_count)
    return evaluate_dataset(open_repository(worker_count=worker_count), dataset)


def test_replay_is_read_only_and_equal_for_files_and_store(home):
    (file_result,) = run_json("evaluate", *write_inputs())
    assert not home.exists()
    assert file_result["method"] == "replay" and file_result["roc_auc"] > 0.99
    assert file_result["junked"]["of"] == 96
    run_command("train", *write_inputs())
    store_files = {path: path.read_bytes() for path in home.iterdir()}
    assert run_json("evaluate")[0]["caught"] == file_result["caught"]
    assert {path: path.read_bytes() for path in home.iterdir()} == store_files


def test_replay_scores_each_message_with_model_of_earlier_messages(monkeypatch):
    # The stub model is its training arrivals, and it scores a message by the time since the newest.
    def fit_model(trainer, train_mask):
        return trainer.labels.arrival[: len(train_mask)][train_mask]

    def score_messages(trainer, train_arrivals):
        return trainer.labels.arrival[: len(trainer.spam)] - train_arrivals.max()

    monkeypatch.setattr(Trainer, "fit_model", fit_model)
    monkeypatch.setattr(Trainer, "score_messages", score_messages)
    monkeypatch.setattr("spamlr.evaluation.evaluator.MAX_MISTAKE_COUNT", 0)
    monkeypatch.setattr("spamlr.evaluation.evaluator.to_log_odds", lambda _: np.inf)  # no mislabels
    labels = ["spam", "ham"] * 100
    items = [Mail("mbox", make_message(label, hour), label) for hour, label in enumerate(labels)]
    result = evaluate_items(items, worker_count=1)
    assert result.method == "replay"
    assert sorted(result.scores / 3600) == sorted(list(range(1, 21)) * 8)


def test_cross_validation_fallback_reports_reason():
    undated = [re.sub(rb"Date: .*\n", b"", message) for message in make_messages("spam", 40)]
    for spam, expected_reason in (
        (undated, "dates are missing"),
        (make_messages("spam", 40, 500), "overlaps in time"),
    ):
        assert expected_reason in " ".join(run_command("evaluate", *write_inputs(spam)).out.split())


def test_too_few_distinct_messages_is_an_error():
    process = run_command("evaluate", *write_inputs(make_messages("spam", 12)), status=1)
    assert "18 more spam" in process.err and not process.out
    near_duplicates = [make_message("spam") + b"%d\n" % number for number in range(50)]
    process = run_command("evaluate", *write_inputs(near_duplicates), status=1)
    assert "near-duplicates count once" in process.err


def test_confusion_rates_count_each_class_and_verdict_separately():
    # At the default cutoffs, a score of -5 is ham, 2 is unsure and 9 is spam.
    ham_scores, spam_scores = [-5] * 7 + [2] * 2 + [9] * 1, [-5] * 3 + [2] * 5 + [9] * 12
    scores, spam = np.array(ham_scores + spam_scores, float), np.arange(30) >= 10
    rates = ConfusionRates.from_scores(scores, spam, Cutoffs())
    assert rates.false_positives == Rate.from_counts(1, 10)
    assert rates.ham_unsure == Rate.from_counts(2, 10)
    assert rates.true_positives == Rate.from_counts(12, 20)
    assert rates.spam_unsure == Rate.from_counts(5, 20)
    assert rates.precision == 12 / 13
    assert {name: rate.numerator for name, rate in rates.get_named_rates().items()} == {
        "Ham junked": 1,
        "Spam caught": 12,
        "Ham left unsure": 2,
        "Spam left unsure": 5,
    }


def test_json_distinguishes_false_positives_from_unsure_ham():
    run_command("cutoffs", "--ham", "1e-30")  # no score is below it
    (result,) = run_json("evaluate", *write_inputs())
    assert result["junked"]["number"] == 0 < result["ham_unsure"]["number"]


@pytest.mark.parametrize(
    ("spam_score", "max_ham_score", "expected_cutoff"),
    [(3.5, 0, 0.9), (3.5, 2, 0.95), (9, 5, 0.999), (9, 0, 0.99)],
)
def test_recommended_cutoff_is_selected_from_candidates(spam_score, max_ham_score, expected_cutoff):
    scores = np.array([spam_score] * 50 + [max_ham_score] + [-5] * 49)
    spam = np.arange(100) < 50
    small_result = EvaluationResult("", "", Cutoffs(), scores, spam, [], [], [])
    assert small_result.recommended_rates.spam_cutoff == max(expected_cutoff, Cutoffs().spam)
    result = EvaluationResult("", "", Cutoffs(), scores.repeat(6), spam.repeat(6), [], [], [])
    assert result.recommended_rates.spam_cutoff == expected_cutoff
    assert (f"--spam {expected_cutoff}" in result.cutoff_command_text) == (
        expected_cutoff != Cutoffs().spam
    )


def test_rate_has_wilson_interval():
    rate = Rate.from_mask(np.arange(100) < 10)
    assert (rate.rate, rate.low, rate.high) == pytest.approx((0.1, 0.0552, 0.1744), abs=1e-4)


def test_hard_spam_is_not_listed_as_mislabeled(corpus):
    result = evaluate_items(corpus("inbox"))
    assert sum(entry.label == "spam" for entry in result.mislabeled) <= 1


def test_printed_command_relabels_mislabeled_message():
    mislabeled_ham = make_message("ham", 100) + b"x\n"
    run_command("train", *write_inputs([*make_messages("spam", 120), mislabeled_ham]))
    command = re.search(r"spamlr (train --ham .*)", run_command("evaluate").out)[1]
    assert "1 relabelled" in run_command(*shlex.split(command)).out
    assert "No label looks wrong" in run_command("evaluate").out


def test_flipped_labels_are_listed_as_mislabeled(corpus):
    items = list(corpus("spamassassin"))
    flipped = random.Random(0).sample(range(len(items)), len(items) // 100)
    for index in flipped:
        other_label = "ham" if items[index].label == "spam" else "spam"
        items[index] = items[index]._replace(label=other_label)
    listed = {entry.source for entry in evaluate_items(items).mislabeled[: 2 * len(flipped)]}
    assert sum(items[index].source in listed for index in flipped) >= 0.8 * len(flipped)


@unix_only
def test_html_report_renders_in_chromium_with_mail_text_escaped():
    message = make_message("ham", 100).replace(b"Subject: ", MARKUP_SUBJECT)
    inputs = write_inputs([*make_messages("spam", 120), message])
    run_command("evaluate", *inputs, "--html", "report.html")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    ).split() + ["--no-sandbox"] * (os.geteuid() == 0)
    flags.append(f"--user-data-dir={Path.cwd()}/browser")
    for width in 1280, 360:
        probe_url = Path(write_file("probe.html", PROBE_PAGE % width)).absolute().as_uri()
        dom = run_command(*flags, probe_url, program=require_program("chromium")).out
        assert "RESULT|What spamlr would have done|4|4|true|0|true" in dom


@unix_only
def test_html_report_replaces_world_readable_file_with_private_one():
    os.chmod(write_file("report.html", "old"), 0o644)
    with open("report.html") as old_file:
        run_command("evaluate", *write_inputs(), "--html", "report.html", umask=0)
        assert old_file.read() == "old"
    assert os.stat("report.html").st_mode & 0o777 == 0o600


def test_words_plot_format_follows_file_suffix():
    run_command("words", "--plot", "words.png")
    assert Path("words.png").read_bytes().startswith(b"\x89PNG")
    assert ".svg" in run_command("words", "--plot", "words.txt", status=1).err


def test_corrections_and_mislabeled_mail_stay_out_of_the_rates():
    spam_filter = SpamFilter()
    spam_filter.train(make_messages("spam", 60), make_messages("ham", 60))
    (clean,) = run_json("evaluate")
    spam_filter.train(ham=make_messages("spam", 6, 100))  # spam that was left in the Inbox
    spam_filter.train(spam=[b"Subject: %d\n\nsee the notes, %s" % (n, b"x" * n) for n in range(5)])
    (result,) = run_json("evaluate")
    assert result["junked"]["number"] == 0 and len(result["mislabelled"]) >= 6
    assert result["caught"]["rate"] == clean["caught"]["rate"] and result["recommended"] <= 0.99
