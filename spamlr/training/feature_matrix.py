"""The feature vectors of many messages: a sparse binary matrix with a column for each token."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache
from itertools import chain
from struct import Struct
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from spamlr.features.families import GROUPS, MAX_SCALED_LENGTH, TokenGroup, compute_scale
from spamlr.model.linear_model import Model
from spamlr.model.token_hashing import SPARE_BITS, hash_tokens
from spamlr.training.loss import Vector

type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]

_BLOCK_COLUMN_COUNT = 500
_GROUP_BITS = 4
_ROW_BITS = SPARE_BITS - _GROUP_BITS
_GROUP_INDEX = {family: index for index, group in enumerate(GROUPS) for family in group.families}
_VIEW_HEADER = Struct(f"{len(GROUPS)}Q")  # the token count of each group


class Weights(NamedTuple):
    """A linear model whose tokens are `columns` of a TokenMatrix."""

    columns: Indices
    weights: Vector
    bias: float

    def append_weights(self, columns: Indices, weights: Vector) -> Weights:
        """Return this model with the new `columns`, whose weights are `weights`."""
        return Weights(
            np.append(self.columns, columns), np.append(self.weights, weights), self.bias
        )


class TokenMatrix:
    """`presence[i, j]` is 1 if row i has the token `ids[j]`. `ids` is sorted.

    Row i is one view of the message `message_indices[i]`. Most messages have one view, some two.
    """

    def __init__(self, packed_messages: Iterable[bytes], model: Model) -> None:
        """Every token of `model` gets a column, even if none of `packed_messages` has it."""
        keys, group_lengths, self.message_indices = _unpack_messages(packed_messages)
        self.first_rows = np.flatnonzero(np.diff(self.message_indices, prepend=-1))
        """The row of each message's first view."""
        self.scales = _build_scale_table()[
            np.arange(len(GROUPS)), group_lengths.clip(max=MAX_SCALED_LENGTH)
        ]
        """The scale of each row and group."""

        # With the group and the row in the bits below the id, one sort gives column-major order.
        rows, groups = np.indices(group_lengths.shape, np.uint32)
        keys &= ~np.uint64((1 << SPARE_BITS) - 1)
        keys |= np.repeat((groups << _ROW_BITS | rows).ravel(), group_lengths.ravel())
        keys.sort()
        low_bits = keys.astype(np.int32)
        keys >>= SPARE_BITS
        is_column_start = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=is_column_start[1:])
        vocabulary = model.get_vocabulary()
        hashes = chain.from_iterable(hash_tokens(*family) for family in vocabulary.items())
        model_ids = np.fromiter(hashes, np.uint64) >> SPARE_BITS
        all_ids = np.sort(np.concatenate((keys[is_column_start], model_ids)))
        self.ids = all_ids[np.diff(all_ids, prepend=all_ids[:1] + 1) != 0]
        indptr = np.append(keys.searchsorted(self.ids), len(keys)).astype(np.int32)
        del keys

        group_mask = (1 << _GROUP_BITS) - 1
        self.column_groups = np.append(low_bits, np.int32(0))[indptr[:-1]] >> _ROW_BITS & group_mask
        """Each column's index in GROUPS."""
        model_columns = self.ids.searchsorted(model_ids)
        self.column_groups[model_columns] = np.repeat(
            [_GROUP_INDEX[family] for family in vocabulary], list(map(len, vocabulary.values()))
        )
        low_bits &= (1 << _ROW_BITS) - 1
        entries = np.ones(len(low_bits), bool), low_bits, indptr
        self.presence: csc_array = csc_array(entries, shape=(len(group_lengths), len(self.ids)))
        self.model = Weights(model_columns, np.array(model.get_weights()), model.bias)

    def count_occurrences(self, row_weights: Mask | Vector) -> Vector:
        """Return, for each token, the sum of `row_weights` over the rows that have it."""
        counts: Vector = (self.presence.T @ row_weights.astype(np.float32)).astype(float)
        return counts

    def count_in_first_views(self, message_mask: Mask) -> Vector:
        """Return each token's count in the first views of the messages in `message_mask`."""
        row_weights = np.zeros(len(self.message_indices))
        row_weights[self.first_rows[: len(message_mask)]] = message_mask
        return self.count_occurrences(row_weights)

    def select_groups(self, *groups: TokenGroup) -> Mask:
        """Return which columns belong to any of `groups`."""
        return np.isin(self.column_groups, list(map(GROUPS.index, groups)))

    def get_row_columns(self, group: TokenGroup) -> Indices:
        """Return each row's column in `group`, which has at most one token a row, or else -1."""
        columns = np.flatnonzero(self.select_groups(group))
        entries = self.presence[:, columns].tocoo()
        row_columns = np.full(len(self.scales), -1)
        row_columns[entries.row] = columns[entries.col]
        return row_columns

    def find_rows(self, family: str, text: bytes) -> Mask:
        """Return which rows have the token `text` of `family`."""
        columns = np.flatnonzero(self.ids == next(hash_tokens(family, [text])) >> SPARE_BITS)
        return np.isin(np.arange(len(self.scales)), self.presence[:, columns].indices)

    def select_covering_messages(self, columns: Indices, message_count: int) -> list[int]:
        """Return a small subset of the first `message_count` messages that covers `columns`.

        This is a greedy set cover: for each uncovered token, rarest first, it selects the
        highest-valued row that has it. A token that none of those messages has is ignored.
        """
        row_count = int(self.message_indices.searchsorted(message_count))
        by_column = self.presence[:, columns][:row_count]
        counts, by_row = np.diff(by_column.indptr), by_column.tocsr()
        row_values = by_column @ (1 / counts.clip(1)) * self.scales[:row_count, 0]
        uncovered, selected = counts > 0, []
        for column in np.argsort(counts, kind="stable").tolist():
            if uncovered[column]:
                rows = by_column.indices[by_column.indptr[column] : by_column.indptr[column + 1]]
                row = rows[row_values[rows].argmax()]
                uncovered[by_row.indices[by_row.indptr[row] : by_row.indptr[row + 1]]] = False
                selected.append(int(self.message_indices[row]))
        return selected

    def select_rows(self, rows: Mask) -> Self:
        """Return `rows` with the same columns, for fitting. Its message indices are invalid."""
        subset = copy(self)
        subset.presence, subset.scales = self.presence[np.flatnonzero(rows)], self.scales[rows]
        return subset

    def build_features(self, columns: Indices, rows: Mask | None = None) -> csc_array:
        """Return `columns` of `rows` (by default all), with each 1 set to its group's scale.

        float32 holds a scale exactly, in half the memory.
        """
        presence: csc_array = self.presence[:, columns]
        scales = self.scales
        if rows is not None:
            presence, scales = presence[np.flatnonzero(rows)], scales[rows]
        presence.data = np.empty(presence.nnz, np.float32)
        for entries, groups in iter_entry_blocks(presence, self.column_groups[columns]):
            presence.data[entries] = scales.take(presence.indices[entries] * len(GROUPS) + groups)
        return presence

    def score_rows(self, model: Weights) -> Vector:
        """Return each row's score, exactly as `Model.score_tokens` computes it."""
        scores: Vector = self.build_features(model.columns) @ model.weights + model.bias
        return scores

    def score_messages(self, model: Weights) -> Vector:
        """Return each message's score, which is the maximum over its views."""
        scores: Vector = np.maximum.reduceat(self.score_rows(model), self.first_rows)
        return scores


def iter_entry_blocks[T: np.generic](
    matrix: csc_array, column_values: NDArray[T]
) -> Iterator[tuple[slice, NDArray[T]]]:
    """Yield slices of the entries of `matrix`, each with the `column_values` of its entries.

    An array with a value for every entry would double the memory of a fit.
    """
    for start in range(0, len(column_values), _BLOCK_COLUMN_COUNT):
        offsets = matrix.indptr[start : start + _BLOCK_COLUMN_COUNT + 1]
        values = column_values[start : start + _BLOCK_COLUMN_COUNT]
        yield slice(offsets[0], offsets[-1]), np.repeat(values, np.diff(offsets))


def _unpack_messages(
    packed_messages: Iterable[bytes],
) -> tuple[NDArray[np.uint64], Indices, Indices]:
    """Return all token hashes, each view's token count by group, and each view's message index."""
    hashes, headers, message_indices = bytearray(), bytearray(), []
    for index, packed in enumerate(packed_messages):
        end = 0
        while end < len(packed):
            start = end + _VIEW_HEADER.size
            headers += packed[end:start]
            end = start + 8 * sum(_VIEW_HEADER.unpack_from(packed, end))
            hashes += packed[start:end]
            message_indices.append(index)
    group_lengths = np.frombuffer(headers, np.int64).reshape(-1, len(GROUPS))
    return np.frombuffer(hashes, np.uint64), group_lengths, np.array(message_indices, np.intp)


@cache
def _build_scale_table() -> Vector:
    """Return `compute_scale` for each group and token count."""
    lengths = range(MAX_SCALED_LENGTH + 1)
    return np.array([[compute_scale(group, length) for length in lengths] for group in GROUPS])
