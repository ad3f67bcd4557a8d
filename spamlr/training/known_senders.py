"""Weights that detect the display name of a known sender on another sender's mail.

A message has a `name` token and, unless it is forged, a `name-at` token for that name at its
domain. For a known sender the first gets a positive weight, and the second its negative. They
cancel on that sender's mail, and only the positive weight applies to an impersonator's.
"""

import numpy as np

from spamlr.features.families import NAMED_ORIGINS, NAMES
from spamlr.training.feature_matrix import Mask, TokenMatrix, Weights
from spamlr.training.regression import select_top_features


def fit_known_senders(matrix: TokenMatrix, ham: Mask, weight: float, max_features: int) -> Weights:
    """Return up to `max_features` weights of ±`weight`, for the most frequent names in `ham`."""
    names, origins = (matrix.get_row_columns(group)[ham] for group in (NAMES, NAMED_ORIGINS))
    pairs, counts = np.unique(np.stack((names, origins))[:, names >= 0], axis=1, return_counts=True)
    # A name that ham has from several origins, such as "Support", identifies nobody.
    _, name_indices, origin_counts = np.unique(pairs[0], return_inverse=True, return_counts=True)
    is_unique = (origin_counts[name_indices] == 1) & (pairs[1] >= 0)
    selected = pairs[:, select_top_features(1.0 * counts * is_unique, max_features // 2)]
    return Weights(selected.ravel(), np.repeat([weight, -weight], selected.shape[1]), 0)
