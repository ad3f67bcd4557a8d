"""Failure modes that the rolling replay does not measure.

    python scripts/benchmark_traps.py CORPORA

Each cell is the recall / the number of false positives. --only takes these scenarios: starter,
transfer, imbalance, label_noise, personal_mail, small_senders and padding.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from corpora import (
    MAILBOX_CORPORA,
    SPAM_THRESHOLD,
    Benchmark,
    compute_ranking_error,
    fit_and_score,
)
from joblib import Parallel, delayed
lazy import personal_mail
lazy import small_senders
lazy from obfuscations import add_padding, extract_prose

from spamlr.mail.parser import parse_message
from spamlr.service.store_access import pack_message_tokens

TRANSFER_PAIRS = [  # the training corpus and the test corpus
    ("inbox", "modern"),
    ("inbox", "mailbox-a"),
    ("mailbox-a", "inbox"),
    ("mailbox-b", "inbox"),
    ("mailbox-b", "modern"),
    ("spamassassin", "inbox"),
]
TRIAL_COUNT = 5


class Scenario(NamedTuple):
    """A table. `measure` returns the row for each of `cases`: a corpus name, or a pair of them."""

    title: str
    measure: Callable[..., str]
    cases: list


def format_cell(scores, spam):
    is_positive = scores >= SPAM_THRESHOLD
    return f"{is_positive[spam].mean():7.0%}/{is_positive[~spam].sum():<3}"


def split_by_time(corpus):
    """Return the spam and the ham indices of the first three quarters, and a mask of the rest."""
    is_past = np.arange(len(corpus.spam)) < len(corpus.spam) * 3 // 4
    return np.flatnonzero(is_past & corpus.spam), np.flatnonzero(is_past & ~corpus.spam), ~is_past


def measure_starter(benchmark, params, name):
    corpus = benchmark.get_corpus(name)
    scores = fit_and_score(corpus.make_trainer(benchmark.get_starter(name), params), [])
    ranking_error = compute_ranking_error(corpus.spam, scores)
    return f"{format_cell(scores, corpus.spam)} of {(~corpus.spam).sum():<6}{ranking_error:6.2f}"


def measure_transfer(benchmark, params, names):
    train_corpus, test_corpus = map(benchmark.get_corpus, names)
    packed_messages = train_corpus.packed_messages + test_corpus.packed_messages
    trainer = train_corpus.make_trainer(benchmark.get_starter(*names), params, packed_messages)
    rng, cells, train_count = np.random.default_rng(0), "", len(train_corpus.spam)
    for sample_size in 0, 1, 10, 30, 100, train_count:
        trial_count = TRIAL_COUNT if 0 < sample_size < train_count else 1
        samples = [rng.choice(train_count, sample_size, replace=False) for _ in range(trial_count)]
        scores = np.array([fit_and_score(trainer, sample)[train_count:] for sample in samples])
        positive_rates, spam = np.mean(scores >= SPAM_THRESHOLD, axis=0), test_corpus.spam
        cells += f"{positive_rates[spam].mean():7.0%}/{positive_rates[~spam].sum():<3.0f}"
    return cells


def measure_imbalance(benchmark, params, name):
    corpus = benchmark.get_corpus(name)
    trainer = corpus.make_trainer(benchmark.get_starter(name), params)
    spam, ham, test_mask = split_by_time(corpus)
    training_sets = [[*spam, *ham[len(ham) - count :]] for count in (0, 3, 12, 40, 150, 300)]
    training_sets.append([*spam[-40:], *ham])
    cells = (
        format_cell(fit_and_score(trainer, indices)[test_mask], corpus.spam[test_mask])
        for indices in training_sets
    )
    return f"{''.join(cells)} of {(test_mask & ~corpus.spam).sum()}"


def measure_label_noise(benchmark, params, name):
    corpus, starter, cells = benchmark.get_corpus(name), benchmark.get_starter(name), ""
    spam, ham, test_mask = split_by_time(corpus)
    flipped = np.random.default_rng(0).choice(ham, round(0.02 * len(ham)), replace=False)
    noisy_labels = corpus.spam | np.isin(np.arange(len(test_mask)), flipped)
    for labels, corrections in (corpus.spam, ()), (noisy_labels, ()), (noisy_labels, set(flipped)):
        trainer = corpus.make_trainer(starter, params, spam=labels, corrections=corrections)
        scores = fit_and_score(trainer, [*spam, *ham])
        cells += format_cell(scores[test_mask], corpus.spam[test_mask])
    # A correction is meant to carry to its sender, so other senders' false positives matter most.
    addresses = np.array([message.address for message in corpus.messages])
    is_other_ham = (
        test_mask & ~corpus.spam & ~np.isin(addresses, [*filter(None, addresses[flipped])])
    )
    other_count = (scores[is_other_ham] >= SPAM_THRESHOLD).sum()
    return f"{cells} of {(test_mask & ~corpus.spam).sum()}; {other_count} from other senders"


def measure_personal_mail(benchmark, params, name):
    corpus = benchmark.get_corpus(name)
    ham = personal_mail.make_notes() + personal_mail.make_encrypted_notes()
    test_set = [
        pack_message_tokens(parse_message(data)) for _, data in ham + personal_mail.make_spam()
    ]
    starter = benchmark.get_starter("inbox")
    trainer = corpus.make_trainer(starter, params, corpus.packed_messages + test_set)
    spam, cells = np.arange(len(test_set)) >= len(ham), ""
    for train_indices in [], np.arange(len(corpus.spam)), np.flatnonzero(corpus.spam):
        scores = fit_and_score(trainer, train_indices)[len(corpus.spam) :]
        cells += f"{format_cell(scores, spam)}({scores[~spam].max():.1f})"
    return cells


def measure_small_senders(benchmark, params, name):
    corpus, ham = benchmark.get_corpus(name), small_senders.make_small_sender_messages()
    test_set = [pack_message_tokens(parse_message(data)) for _, data in ham]
    starter = benchmark.get_starter("inbox")
    trainer = corpus.make_trainer(starter, params, corpus.packed_messages + test_set)
    cells = ""
    for train_indices in [], np.arange(len(corpus.spam)):
        scores = fit_and_score(trainer, train_indices)[len(corpus.spam) :]
        cells += f"{(scores >= SPAM_THRESHOLD).sum():7}/{(scores >= 0).sum():<3}"
    return f"{cells} of {len(ham)}"


def measure_padding(benchmark, params, name):
    corpus, starter = benchmark.get_corpus(name), benchmark.get_starter(name)
    spam_indices, cells = np.flatnonzero(corpus.spam), ""
    for source in map(benchmark.get_corpus, ("enron5", "mailbox-b")):
        texts = extract_prose(source.messages[index] for index in np.flatnonzero(~source.spam))
        padded_spam = [
            pack_message_tokens(add_padding(corpus.messages[index], texts[index % len(texts)]))
            for index in spam_indices
        ]
        trainer = corpus.make_trainer(starter, params, corpus.packed_messages + padded_spam)
        is_still_spam = []
        for split in corpus.make_replay_splits():
            all_scores = fit_and_score(trainer, np.flatnonzero(split.train_mask))
            scores, padded_scores = np.split(all_scores, [len(corpus.spam)])
            is_true_positive = (split.test_mask & (scores >= SPAM_THRESHOLD))[spam_indices]
            is_still_spam += list(padded_scores[is_true_positive] >= SPAM_THRESHOLD)
        cells += f"{np.mean(is_still_spam):11.0%}"
    return cells


SCENARIOS = {
    "starter": Scenario(
        "The starter alone, and its (1-ROCA)%",
        measure_starter,
        ["inbox", "mailbox-a", "mailbox-b", "spamassassin", "modern"],
    ),
    "transfer": Scenario(
        "Another corpus after training on 0, 1, 10, 30, 100 and all messages",
        measure_transfer,
        TRANSFER_PAIRS,
    ),
    "imbalance": Scenario(
        "All spam with 0, 3, 12, 40, 150, 300 recent ham; all ham with 40 spam",
        measure_imbalance,
        MAILBOX_CORPORA,
    ),
    "label_noise": Scenario(
        "Correct labels; 2% of ham labeled spam in bulk; the same as corrections",
        measure_label_noise,
        MAILBOX_CORPORA,
    ),
    "personal_mail": Scenario(
        "Personal mail (highest ham score): the starter; after the corpus; after its spam alone",
        measure_personal_mail,
        MAILBOX_CORPORA,
    ),
    "small_senders": Scenario(
        "Ham from small senders, false positives / not ham: the starter; after the corpus",
        measure_small_senders,
        MAILBOX_CORPORA,
    ),
    "padding": Scenario(
        "True positives that remain after padding with office mail; with a newsletter",
        measure_padding,
        ["inbox", "spamassassin"],
    ),
}


def main():
    benchmark = Benchmark(__doc__)
    names = benchmark.options.only or list(SCENARIOS)
    if unknown := [name for name in names if name not in SCENARIOS]:
        sys.exit(f"unknown scenario {', '.join(unknown)}: expected one of {', '.join(SCENARIOS)}")
    for title, measure, cases in map(SCENARIOS.get, names):
        for case in cases:  # fill the cache before the threads share it
            benchmark.get_starter(*np.atleast_1d(case).tolist())
        for label, params in benchmark.get_hyperparameter_sets().items():
            print(f"\n{title} ({label})")
            tasks = (delayed(measure)(benchmark, params, case) for case in cases)
            for case, row in zip(cases, Parallel(-1, prefer="threads")(tasks), strict=True):
                print(f"{' > '.join(np.atleast_1d(case)):24}{row}", flush=True)


if __name__ == "__main__":
    main()
