"""Ranking unlabeled messages by how much a label would improve the model."""

import numpy as np

from spamlr.training.feature_matrix import Indices, TokenMatrix
from spamlr.training.loss import Vector, compute_sigmoid
from spamlr.training.near_duplicates import cluster_near_duplicates

TEMPERATURE = 3  # divides the scores: a mailbox has more surprises than the model predicts
GREEDY_SELECTION_COUNT = 100  # enough for one review with many skips
CANDIDATE_POOL_SIZE = 20 * GREEDY_SELECTION_COUNT
TOKEN_VALUE_DECAY = 0.5  # multiplies a token's value each time that a selected message has it


def rank_by_uncertainty(matrix: TokenMatrix, scores: Vector) -> Indices:
    """Order the first `len(scores)` messages of `matrix`, keeping one of each near-duplicate group.

    A message ranks high if it is uncertain, and shares many tokens with other uncertain messages
    that no higher-ranked message covers.
    """
    uncertainty = compute_sigmoid(scores / TEMPERATURE) * compute_sigmoid(-scores / TEMPERATURE)
    by_uncertainty = np.argsort(-uncertainty, kind="stable")
    groups = cluster_near_duplicates(matrix, len(scores))
    distinct = by_uncertainty[np.sort(np.unique(groups[by_uncertainty], return_index=True)[1])]

    pool = distinct[:CANDIDATE_POOL_SIZE]
    presence = matrix.presence.tocsr()[matrix.first_rows[pool]]
    counts = presence.T @ np.ones(len(pool))
    token_values = (presence.T @ uncertainty[pool]) * (counts > 1) / np.sqrt(counts.clip(1))
    row_factors, selected = uncertainty[pool] / np.sqrt(np.diff(presence.indptr) + 1), []
    for _ in range(min(GREEDY_SELECTION_COUNT, len(pool))):
        selected.append(row := int(np.argmax(row_factors * (presence @ token_values + 1e-9))))
        row_factors[row] = -1
        columns = presence.indices[presence.indptr[row] : presence.indptr[row + 1]]
        token_values[columns] *= TOKEN_VALUE_DECAY
    return np.append(distinct[selected], np.delete(distinct, selected))
