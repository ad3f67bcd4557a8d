"""Fitting a model to the store's training messages.

A large store takes seconds to fit, so it is fitted in two stages and the first is cached as a base
model. The second fine-tunes that on the corrections, and on the mail that was trained after it.
"""

from typing import NamedTuple

import numpy as np

from spamlr.model.labels import LabelSource, TrainingLabel
from spamlr.model.linear_model import Model, Token
from spamlr.model.starter import load_rehearsal_samples, load_starter_model
from spamlr.service.base_model import compute_extent, find_valid_extent
from spamlr.store.messages import MessageRepository
from spamlr.training.feature_matrix import Weights
from spamlr.training.trainer import Trainer
from spamlr.training.vocabulary import add_base_counts, prune_vocabulary, resolve_token_texts

REHEARSAL_MESSAGE_COUNT = 1000  # each class's newest, which keep a correction from moving others


class FitResult(NamedTuple):
    """A model and, for a large store, the base model that it was corrected from."""

    model: Model
    base: Model | None = None


class _StoreChangedError(Exception):
    """A message that holds a selected token was deleted during the fit."""


def fit_from_store(
    store: MessageRepository,
    previous: Model | None,
    base: Model | None,
    worker_count: int = 1,
) -> FitResult:
    """Fit the current training messages. `previous` and `base` are caches only."""
    with store.open_transaction(write=False):  # only for reading, since writers wait for it
        metadata = store.compute_metadata()
        settings, message_count = metadata.settings, metadata.spam_count + metadata.ham_count
        if not (base and (extent := find_valid_extent(store, metadata, base))):
            base, extent, labels = None, compute_extent(store, metadata), store.get_labels()
            if extent:
                labels = {
                    id: _to_bulk(label)
                    for id, label in labels.items()
                    if label.trained_at <= extent.last_trained_at
                }
            trainer = Trainer(store.iter_packed_tokens(labels), list(labels.values()), settings)
        context, is_recent = {}, np.zeros(0, bool)
        if extent:
            context = store.get_tuning_context(extent.last_trained_at, REHEARSAL_MESSAGE_COUNT)
            is_recent = np.greater([x.trained_at for x in context.values()], extent.last_trained_at)
        context_tokens = list(store.iter_packed_tokens(context))
    if not message_count:
        starter = load_starter_model()
        return FitResult(Model.from_tokens(starter.iter_tokens(), starter.bias, metadata))

    def resolve_tokens(
        trainer: Trainer, weights: Weights, ids: list[str], *known_models: Model | None
    ) -> list[Token]:
        models = [model for model in (*known_models, previous) if model]
        tokens = resolve_token_texts(
            trainer,
            weights,
            models,
            lambda index: store.load_message(ids[index]),
            worker_count,
            (lambda index: store.staging.load_token_texts(ids[index]))
            if store.staging.has_records
            else None,
        )
        is_incomplete = len(tokens) < len(weights.columns)
        if is_incomplete and store.settings.get_metadata().revision != metadata.revision:
            raise _StoreChangedError
        return tokens

    try:
        if not base:
            weights = trainer.fit_model()
            tokens = resolve_tokens(trainer, weights, list(labels))
            base_metadata = metadata._replace(base_fingerprint=extent.fingerprint if extent else "")
            base = Model.from_tokens(tokens, weights.bias, base_metadata)
        if not context:
            return FitResult(base.with_metadata(metadata), base if extent else None)
        pruned = prune_vocabulary(base, metadata)
        prior = pruned, load_rehearsal_samples()
        trainer = Trainer(context_tokens, list(context.values()), settings, prior=prior)
        weights = trainer.tune_prior(is_recent)
        tokens = resolve_tokens(trainer, weights, list(context), pruned)
    except _StoreChangedError:
        return fit_from_store(store, previous, None, worker_count)
    counted = add_base_counts(tokens, base, trainer, weights, is_recent)
    return FitResult(Model.from_tokens(counted, weights.bias, metadata), base)


def _to_bulk(label: TrainingLabel) -> TrainingLabel:
    is_correction = label.source == LabelSource.USER_CORRECTION
    return label._replace(source=LabelSource.USER_BULK) if is_correction else label
