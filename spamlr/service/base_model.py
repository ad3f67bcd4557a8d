"""A large store's base model: which messages it covers, and when the cached one is still valid."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spamlr.model.linear_model import Model
from spamlr.model.metadata import ModelMetadata
from spamlr.model.starter import load_starter_model
from spamlr.model.verdict import to_log_odds
from spamlr.store.messages import MessageRepository
from spamlr.training.feature_matrix import TokenMatrix

MIN_LARGE_STORE_COUNT = 8000  # among so many messages, a few more barely change the regression
BATCH_SIZE = 256
"""The base model is refitted whenever the number of messages passes a multiple of this."""
MIN_DISCOUNT_STORE_COUNT = 30_000  # a smaller store refits quickly enough to forget exactly
MIN_REDUNDANT_MARGIN = to_log_odds(0.99)
"""A message that scores this far on its own side adds almost nothing to the loss's gradient."""


class BaseExtent(NamedTuple):
    """The base model covers the messages that were trained up to `last_trained_at`."""

    last_trained_at: float
    fingerprint: str


def compute_extent(
    store: MessageRepository, metadata: ModelMetadata, forgotten_count: int = 0
) -> BaseExtent | None:
    """Return the extent for a store with `metadata`, or None if it is too small for a base model.

    The `forgotten_count` of a base model keeps its batches where they were.
    """
    message_count = metadata.spam_count + metadata.ham_count
    if message_count < MIN_LARGE_STORE_COUNT:
        return None
    last_trained_at = store.get_training_time((message_count + forgotten_count) % BATCH_SIZE)
    versions = f"{metadata.tokenizer_version} {metadata.settings.vocabulary_limit}"
    return BaseExtent(last_trained_at, f"{versions} {store.compute_fingerprint(last_trained_at)}")


def find_valid_extent(
    store: MessageRepository, metadata: ModelMetadata, base: Model
) -> BaseExtent | None:
    """Return the extent of `base`, or None if the store now requires another base model."""
    extent = compute_extent(store, metadata, base.metadata.forgotten_count)
    return extent if extent and extent.fingerprint == base.metadata.base_fingerprint else None


def discount_messages(store: MessageRepository, base: Model, ids: Iterable[str]) -> Model | None:
    """Return `base` without the token counts of the messages `ids`, which are still stored.

    Return None if only a refit can remove them: if one is not redundant, or if the vocabulary has
    text that no other message has. After the deletion, pass the result to `renew_fingerprint`.
    """
    if base.metadata.spam_count + base.metadata.ham_count < MIN_DISCOUNT_STORE_COUNT:
        return None
    if not (extent := find_valid_extent(store, store.compute_metadata(), base)):
        return None
    labels = {
        id: stored.label
        for id in ids
        if (stored := store.get_label(id)) and stored.trained_at <= extent.last_trained_at
    }
    forgotten_count = base.metadata.forgotten_count + len(labels)
    if not labels or forgotten_count >= BATCH_SIZE:
        return None
    matrix = TokenMatrix(store.iter_packed_tokens(labels), base)
    spam, scores = np.equal(list(labels.values()), "spam"), matrix.score_messages(matrix.model)
    if np.where(spam, scores, -scores).min() < MIN_REDUNDANT_MARGIN:
        return None
    spam_counts, ham_counts, view_counts = (
        counts[matrix.model.columns].astype(int).tolist()
        for counts in (
            matrix.count_in_first_views(spam),
            matrix.count_in_first_views(~spam),
            matrix.count_occurrences(np.ones(len(matrix.scales))),
        )
    )
    tokens, public_texts = [], load_starter_model().get_vocabulary()
    for token, spam_count, ham_count, view_count in zip(
        base.iter_tokens(), spam_counts, ham_counts, view_counts, strict=True
    ):
        token = token._replace(spam=token.spam - spam_count, ham=token.ham - ham_count)
        is_orphaned = view_count and not token.spam + token.ham
        if is_orphaned and token.text not in public_texts.get(token.family, ()):
            return None
        tokens.append(token)
    metadata = base.metadata._replace(forgotten_count=forgotten_count)
    return Model.from_tokens(tokens, base.bias, metadata)


def renew_fingerprint(store: MessageRepository, base: Model) -> Model:
    """Return the result of `discount_messages`, marked as valid for the store as it is now."""
    extent = compute_extent(store, store.compute_metadata(), base.metadata.forgotten_count)
    fingerprint = extent.fingerprint if extent else ""
    return base.with_metadata(base.metadata._replace(base_fingerprint=fingerprint))
