"""Counting tokens so that the messages of one campaign, or of one template, count once."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csc_array, diags_array

from spamlr.features.families import BODY
from spamlr.model.linear_model import Model
from spamlr.training.feature_matrix import Mask, TokenMatrix

MIN_COSINE_SIMILARITY = 0.25  # of TF-IDF vectors; a campaign varies its offer, and keeps its filler
MAX_WORD_FREQUENCY = 0.05  # commoner words cost most of the time, and distinguish no campaign
MIN_COMMON_WORD_COUNT = 60
# A passage is this many words that occur in nearly the same messages.
MIN_PASSAGE_WORD_COUNT, MIN_PASSAGE_JACCARD_SIMILARITY = 4, 0.7


def count_campaigns(
    packed_messages: Sequence[bytes], is_spam: Sequence[bool], model: Model
) -> list[tuple[float, float]]:
    """Return the spam and ham count of each token of `model`, in the order of `iter_tokens`.

    A message that resembles n others of its class counts 1 / (n + 1). A word that belongs to one
    passage, such as a postal address in a footer, counts at most 1.
    """
    matrix = TokenMatrix(packed_messages, model)
    presence = matrix.presence[matrix.first_rows].astype(np.float32)
    spam, counts = np.array(is_spam, bool), np.diff(presence.indptr)
    max_count = max(MIN_COMMON_WORD_COUNT, MAX_WORD_FREQUENCY * len(spam))
    columns = np.flatnonzero(matrix.select_groups(BODY) & (counts > 0) & (counts <= max_count))
    vectors = (presence[:, columns] @ diags_array(np.log1p(len(spam) / counts[columns]))).tocsr()
    norms = np.sqrt(vectors.power(2).sum(axis=1)).clip(1e-9)
    vectors = (diags_array(1 / norms) @ vectors).astype(np.float32).tocsr()
    model_presence = presence[:, matrix.model.columns]
    max_counts = np.where(
        _find_passage_words(model_presence, presence[:, columns], max_count), 1, np.inf
    )
    class_counts = []
    for rows in map(np.flatnonzero, (spam, ~spam)):
        similarity = (vectors[rows] @ vectors[rows].T).toarray()
        weights = 1 / (similarity >= MIN_COSINE_SIMILARITY).sum(axis=1).clip(1)
        class_counts.append(np.minimum(model_presence[rows].T @ weights, max_counts).tolist())
    return list(zip(*class_counts, strict=True))


def _find_passage_words(tokens: csc_array, words: csc_array, max_count: float) -> Mask:
    """Return which columns of `tokens` occur in nearly the same rows as several of `words`."""
    token_counts, word_counts = np.diff(tokens.indptr), np.diff(words.indptr)
    is_passage_word, min_similarity = (
        np.zeros(len(token_counts), bool),
        MIN_PASSAGE_JACCARD_SIMILARITY,
    )
    low = 3
    while low <= max_count:  # in bands, since only columns with similar counts can be similar
        high = min(max_count, low / min_similarity)
        candidates = np.flatnonzero((token_counts >= low) & (token_counts <= high))
        is_comparable = (word_counts >= max(3, min_similarity * low)) & (
            min_similarity * word_counts <= high
        )
        shared = (tokens[:, candidates].T @ words[:, np.flatnonzero(is_comparable)]).tocoo()
        total_counts = token_counts[candidates][shared.row] + word_counts[is_comparable][shared.col]
        is_companion = shared.data >= min_similarity * (total_counts - shared.data)
        companion_counts = np.bincount(shared.row[is_companion], minlength=len(candidates))
        is_passage_word[candidates] = companion_counts >= MIN_PASSAGE_WORD_COUNT
        low = int(high) + 1
    return is_passage_word
