"""Clustering near-duplicates, which would leak between the training and test sets of a split."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spamlr.training.feature_matrix import Indices, TokenMatrix

BAND_COUNT = 10
HASHES_PER_BAND = 3
MIN_JACCARD_SIMILARITY = 0.7


def cluster_near_duplicates(matrix: TokenMatrix, message_count: int) -> Indices:
    """Return a group number for each of the first `message_count` messages, by MinHash."""
    presence = matrix.presence.tocsr()[matrix.first_rows[:message_count]]
    ids = np.append(matrix.ids.astype(np.uint32)[presence.indices], np.uint32(0))
    rng = np.random.default_rng(0)
    multipliers = rng.integers(1 << 32, size=BAND_COUNT * HASHES_PER_BAND, dtype=np.uint32) | 1
    signatures = np.column_stack(
        [np.minimum.reduceat(ids * multiplier, presence.indptr)[:-1] for multiplier in multipliers]
    )

    # Messages that agree on a whole band share a bucket. Each is compared with its bucket's first.
    edges = []
    for band in np.hsplit(signatures, BAND_COUNT):
        buckets = np.unique_all(band.sum(axis=1))
        candidates = buckets.indices[buckets.inverse_indices]
        similarity = (signatures == signatures[candidates]).mean(axis=1)
        similar = np.flatnonzero(similarity >= MIN_JACCARD_SIMILARITY)
        edges.append((similar, candidates[similar]))
    sources, targets = np.hstack(edges)
    shape = message_count, message_count
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=shape)
    _, groups = connected_components(graph, directed=False)
    return groups.astype(np.intp)
