"""Real corpora for the benchmarks, each with a starter that was not trained on it."""

import argparse
import json
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Memory
from sklearn.metrics import roc_auc_score
lazy from build import build_starter
lazy from pool import TrainingPool

from spamlr import Cutoffs
from spamlr.features import tokenizer
from spamlr.mail.parser import parse_message
from spamlr.model.labels import LabelSource, TrainingLabel
from spamlr.model.metadata import MIN_LIVE_CLASS_COUNT, Settings
from spamlr.model.verdict import to_log_odds
from spamlr.service.store_access import pack_message_tokens
from spamlr.sources.discovery import find_labeled_messages
from spamlr.training.cross_validation import make_time_series_splits
from spamlr.training.trainer import DEFAULT_HYPERPARAMETERS, Trainer

# Lazy imports from these directories, here and in the benchmarks, resolve after this line.
sys.path[1:1] = [str(Path(__file__).parent / name) for name in ("starter", "../tests/support")]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SPAM_THRESHOLD, HAM_THRESHOLD = to_log_odds(Cutoffs().spam), to_log_odds(Cutoffs().ham)
MAILBOX_CORPORA = "inbox mailbox-a mailbox-b spamassassin enron1 enron3 enron5".split()
MODERN_CORPORA = "modern-spam", "modern-ham", "more-ham"
EXCLUDED_CORPORA = {  # from each corpus's starter; the default is the corpus itself
    "inbox": (),
    "mailbox-a": ("mailbox-a", "raw-headers"),
    "enron1": ("enron1", "enron3"),
    "enron3": ("enron1", "enron3"),
    "enron5": ("enron1", "enron3", "spamassassin"),
    "modern": MODERN_CORPORA,
}


class Benchmark:
    """A benchmark's command-line options, with cached access to the corpora and starters."""

    def __init__(self, description, *flags):
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawTextHelpFormatter
        )
        parser.add_argument("corpora_directory", metavar="CORPORA", type=Path)
        parser.add_argument(
            "--only", nargs="+", metavar="NAME", help="run only these corpora or scenarios"
        )
        parser.add_argument(
            "--sweep", metavar="NAME=A,B", help="try these values of a Hyperparameters field"
        )
        parser.add_argument("--keep", metavar="DIR", help="cache the starters in this directory")
        for flag in flags:
            parser.add_argument(flag, action="store_true")
        self.options = parser.parse_args()
        self._build_starter = Memory(self.options.keep, verbose=0).cache(_build_starter)
        self.get_corpus, self.get_starter = cache(self._load_corpus), cache(self._load_starter)

    def get_hyperparameter_sets(self):
        """Return the default hyperparameters, or one set for each --sweep value, by name."""
        if not self.options.sweep:
            return {"spamlr": DEFAULT_HYPERPARAMETERS}
        field, _, values = self.options.sweep.partition("=")
        return {
            f"{field}={value}": DEFAULT_HYPERPARAMETERS._replace(**{field: json.loads(value)})
            for value in values.split(",")
        }

    def _load_corpus(self, name):
        members = MODERN_CORPORA if name == "modern" else [name]
        return Corpus(name, [self.options.corpora_directory / member for member in members])

    def _load_starter(self, *names):
        excluded = {corpus for name in names for corpus in EXCLUDED_CORPORA.get(name, [name])}
        directory = self.options.corpora_directory
        return self._build_starter(directory, sorted(excluded), tokenizer.VERSION)


class Corpus:
    """Labeled messages in order of arrival."""

    def __init__(self, name, directories):
        items = [
            item
            for directory in directories
            for item in find_labeled_messages(str(directory / "index"))
        ]
        self.name = name
        self.paths = np.array([item.source for item in items])
        self.spam = np.array([item.label == "spam" for item in items])
        self.messages = [parse_message(item.data) for item in items]
        self.packed_messages = list(map(pack_message_tokens, self.messages))
        self.arrivals = [message.parse_arrival_time() for message in self.messages]

    def make_replay_splits(self):
        arrival_order = np.arange(len(self.spam))
        return list(make_time_series_splits(self.spam, arrival_order, MIN_LIVE_CLASS_COUNT))

    def make_trainer(self, starter, params, packed_messages=None, spam=None, corrections=()):
        """Return a Trainer. `packed_messages` and `spam` override the corpus's tokens and labels.

        `packed_messages` beyond the corpus's length are for scoring only. `corrections` holds the
        indices of the messages whose labels are corrections.
        """
        packed_messages = packed_messages or self.packed_messages
        spam = self.spam if spam is None else spam
        labels = [TrainingLabel("ham", LabelSource.FOLDER, None, 0)] * len(packed_messages)
        for index, (is_spam, arrival) in enumerate(zip(spam, self.arrivals, strict=True)):
            source = LabelSource.USER_CORRECTION if index in corrections else LabelSource.FOLDER
            labels[index] = TrainingLabel("spam" if is_spam else "ham", source, arrival, 0)
        return Trainer(packed_messages, labels, Settings(), params, starter)


def fit_and_score(trainer, train_indices):
    """Return every message's score under a model of the messages at `train_indices`."""
    train_mask = np.isin(np.arange(len(trainer.spam)), train_indices)
    return trainer.score_messages(trainer.fit_model(train_mask))


def compute_ranking_error(spam, scores):
    """Return (1-ROCA)%."""
    return 100 - 100 * roc_auc_score(spam, scores)


def _build_starter(corpora_directory, excluded_corpora, tokenizer_version):
    """`tokenizer_version` is only a part of the cache key."""
    return build_starter(_load_pool(corpora_directory), excluded_corpora)


@cache
def _load_pool(corpora_directory):
    return TrainingPool(corpora_directory)
