"""Rebuild the starter model and its rehearsal samples.

    python scripts/starter/build.py CORPORA

CORPORA is a directory with the unpacked corpora of corpus/MANIFEST.md.
"""

import argparse
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from pool import CORPUS_WEIGHTS, WRITTEN_CORPORA, TrainingPool, tokenize_sorted
from scipy import sparse
from signals import fit_signal_weights
from written import generate_one_line_messages, read_shop_messages

from spamlr.model import starter, token_hashing
from spamlr.model.linear_model import Model, Token
from spamlr.model.metadata import ModelMetadata
from spamlr.training.feature_matrix import Mask, TokenMatrix
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.regression import fit_regression

type TokenSet = set[tuple[str, bytes]]

VOCABULARY_LIMIT = 7_000
CLASS_WEIGHT = 400  # each class's total sample weight; small, since a user's mail will differ
HYPERPARAMETERS = Hyperparameters(
    prior_std=1.5,
    prior_std_slope=0.5,
    frequency_exponent=0.35,
    joint_weight=1.2,
    text_group_weight=0.6,
    other_group_weight=0.32,
)

# A token from a single source is one mailbox's name or jargon, or leaks which source it is from.
MIN_SOURCE_COUNT, MIN_MESSAGE_COUNT = 2, 8
MAX_ENRON_HAM_FRACTION = 0.9  # above this, a token is that company's staff or jargon
# The other families leak the corpus, or identify one sender. signals.py weighs the signals.
ELIGIBLE_FAMILIES = set(
    "word mark subject opening case from link field shape part size css check".split()
)
PLACEHOLDER = re.compile(rb"redacted|example|hxxp|lorem|ipsum|\bsam\b|@|\.invalid|\xef\xbf\xbd")

COUNTED_CORPORA = "modern-spam", "modern-ham", "written"

SYNTHETIC_SAMPLE_COUNT = 500  # rehearsal samples of each class that represent real mail
NEIGHBOR_COUNT = 4  # the similar messages that each is drawn from
SYNTHETIC_CORPUS_WEIGHTS = CORPUS_WEIGHTS | {"spamassassin": 0.3, "enron1": 0.1, "enron3": 0.1}


def build_starter(
    pool: TrainingPool, excluded_corpora: Collection[str] = ()
) -> tuple[Model, starter.RehearsalSamples]:
    """Return a starter and its rehearsal samples, built from `pool` without `excluded_corpora`."""
    rows = ~np.isin(pool.corpus, list(excluded_corpora))
    whole_messages = rows & (pool.corpus != "openings")
    shared_tokens = _select_shared_tokens(pool, whole_messages)
    model = _fit_model(pool, rows, shared_tokens)
    is_written = np.isin(pool.corpus, WRITTEN_CORPORA)
    spam_samples, ham_samples = (
        [pool.packed_messages[row] for row in np.flatnonzero(is_written & class_mask)]
        + _synthesize_samples(pool, whole_messages & ~is_written, class_mask, shared_tokens)
        for class_mask in (pool.spam, ~pool.spam)
    )
    for message in *generate_one_line_messages(), *read_shop_messages():
        ham_samples.append(token_hashing.pack_tokens(tokenize_sorted(message)))
    return model, starter.RehearsalSamples(spam_samples, ham_samples)


def _select_shared_tokens(pool: TrainingPool, rows: Mask) -> TokenSet:
    """Return the tokens of `rows` that are not specific to one source."""
    source_names = np.char.add(np.char.rstrip(pool.corpus, "13"), pool.source)
    _, source_indices = np.unique(source_names, return_inverse=True)
    membership = sparse.csr_array((1.0 * rows, (source_indices, np.arange(len(rows)))))
    counts_by_source = membership @ pool.presence
    source_counts, message_counts = (counts_by_source > 0).sum(0), counts_by_source.sum(0)
    is_shared = (source_counts >= MIN_SOURCE_COUNT) & (message_counts >= MIN_MESSAGE_COUNT)
    is_enron_ham = rows & np.char.startswith(pool.corpus, "enron") & ~pool.spam
    is_shared &= pool.presence.T @ is_enron_ham < MAX_ENRON_HAM_FRACTION * message_counts
    tokens = (pool.tokens[column] for column in np.flatnonzero(is_shared))
    return {token for token in tokens if not _leaks_source(*token)}


def _fit_model(pool: TrainingPool, rows: Mask, shared_tokens: TokenSet) -> Model:
    eligible_tokens = (
        Token(family, text, 1, 0, 0)
        for family, text in shared_tokens
        if family in ELIGIBLE_FAMILIES
    )
    eligible = Model.from_tokens(eligible_tokens, 0, ModelMetadata())
    matrix = TokenMatrix(pool.packed_messages, eligible)
    score_bonus = np.full(len(matrix.ids), -np.inf)
    score_bonus[matrix.model.columns] = 0
    sample_weight = CLASS_WEIGHT * pool.compute_sample_weight(rows)
    spam_weight, ham_weight = sample_weight * pool.spam, sample_weight * ~pool.spam
    fitted = fit_regression(
        matrix, spam_weight, ham_weight, HYPERPARAMETERS, VOCABULARY_LIMIT, score_bonus
    )

    token_ids = matrix.ids[fitted.columns].tolist()
    resolved = token_hashing.resolve_token_ids(eligible.get_vocabulary(), set(token_ids))
    # The counts only rank `words`, so they are of today's mail, with near-duplicates once.
    count_weight = rows * np.isin(pool.corpus, COUNTED_CORPORA) * pool.duplicate_weight
    spam_counts, ham_counts = (
        np.ceil(matrix.count_occurrences(count_weight * class_mask)[fitted.columns])
        for class_mask in (pool.spam, ~pool.spam)
    )
    entries = zip(token_ids, fitted.weights, spam_counts, ham_counts, strict=True)
    tokens = (
        Token(*resolved[id], weight, int(spam_count), int(ham_count))
        for id, weight, spam_count, ham_count in entries
    )
    signals = fit_signal_weights(pool, rows)
    return Model.from_tokens([*tokens, *signals], fitted.bias, ModelMetadata())


def _leaks_source(family: str, text: bytes) -> bool:
    has_digit = family in ("word", "subject", "opening", "from") and re.search(rb"\d", text)
    is_shape = family in ("shape", "mark", "case")
    is_ending = family in ("from", "link") and text.startswith(b".")  # the signals cover these
    return bool(has_digit or is_ending or (not is_shape and PLACEHOLDER.search(text)))


def _synthesize_samples(
    pool: TrainingPool, is_real: Mask, class_mask: Mask, shared_tokens: TokenSet
) -> list[bytes]:
    """Return packed token sets, each drawn at random from NEIGHBOR_COUNT similar real messages.

    A linear model scores them like real mail, but they disclose none: every token outside
    `shared_tokens` is replaced by an empty one.
    """
    rng, rows = np.random.default_rng(0), np.flatnonzero(is_real & class_mask)
    probabilities = pool.compute_sample_weight(is_real, SYNTHETIC_CORPUS_WEIGHTS)[rows]
    center_rows = rng.choice(rows, SYNTHETIC_SAMPLE_COUNT, replace=False, p=probabilities)
    similarity = (pool.word_vectors[center_rows] @ pool.word_vectors[rows].T).toarray()
    samples = []
    for neighbor_rows in rows[np.argsort(-similarity, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]]:
        neighbors = [pool.examples[row].tokens for row in neighbor_rows]
        sample: dict[str, list[bytes]] = {}
        for family in sorted({family for tokens in neighbors for family in tokens}):
            texts = [text for tokens in neighbors for text in tokens.get(family, ())]
            distinct, counts = np.unique(np.array(texts, object), return_counts=True)
            drawn = distinct[rng.random(len(distinct)) * NEIGHBOR_COUNT < counts]
            sample[family] = [text if (family, text) in shared_tokens else b"" for text in drawn]
        samples.append(token_hashing.pack_tokens(sample))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpora_directory", metavar="CORPORA", type=Path)
    model, samples = build_starter(TrainingPool(parser.parse_args().corpora_directory))
    Path(starter.MODEL_PATH).write_bytes(model.to_bytes())
    Path(starter.REHEARSAL_PATH).write_bytes(samples.to_bytes())


if __name__ == "__main__":
    main()
