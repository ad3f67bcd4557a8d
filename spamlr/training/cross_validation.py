"""Scoring each message with a model that was not trained on it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
lazy from sklearn.model_selection import GroupKFold

from spamlr.training.feature_matrix import Indices, Mask, Weights
from spamlr.training.loss import Vector

FOLD_COUNT = 5
TIME_SPAN_COUNT = 10


class Split(NamedTuple):
    """The messages that a model is trained on, and those that it then scores."""

    train_mask: Mask
    test_mask: Mask


class HeldOutPredictions(NamedTuple):
    """By message index: the score (NaN if in no test set), and the model that computed it."""

    scores: Vector
    models: dict[int, Weights]


def make_time_series_splits(
    spam: Mask, arrival_order: Indices, min_class_count: int
) -> Iterator[Split]:
    """Yield the rolling replay: each time span is tested, with all earlier ones for training.

    A span is skipped unless `min_class_count` messages of each class precede it.
    """
    arrival_rank = np.argsort(arrival_order)
    for span in range(1, TIME_SPAN_COUNT):
        start, end = len(spam) * span // TIME_SPAN_COUNT, len(spam) * (span + 1) // TIME_SPAN_COUNT
        train_mask = arrival_rank < start
        if min((spam & train_mask).sum(), (~spam & train_mask).sum()) >= min_class_count:
            yield Split(train_mask, ~train_mask & (arrival_rank < end))


def make_group_folds(spam: Mask, groups: Indices) -> list[Split]:
    """Return folds that are stratified by class, and that keep each of `groups` in one fold."""
    # StratifiedGroupKFold does this in one call, but takes seconds on thousands of groups.
    in_spam_group = (2 * np.bincount(groups, spam) > np.bincount(groups))[groups]
    row_folds = np.zeros(len(spam), int)
    for rows in np.flatnonzero(in_spam_group), np.flatnonzero(~in_spam_group):
        if (fold_count := min(FOLD_COUNT, len(set(groups[rows])))) > 1:
            class_splits = GroupKFold(fold_count).split(rows, groups=groups[rows])
            for fold, (_, test_indices) in enumerate(class_splits):
                row_folds[rows[test_indices]] = fold
    return [Split(row_folds != fold, row_folds == fold) for fold in np.unique(row_folds)]


def cross_val_predict(
    fit_model: Callable[[Mask], Weights],
    score_messages: Callable[[Weights], Vector],
    splits: list[Split],
    worker_count: int = 1,
) -> HeldOutPredictions:
    """For each of `splits`, fit a model to its training set and score its test set."""

    def predict_split(split: Split) -> tuple[Weights, Vector]:
        model = fit_model(split.train_mask)
        return model, score_messages(model)[split.test_mask]

    predictions = HeldOutPredictions(np.full(len(splits[0].test_mask), np.nan), {})
    results = Parallel(worker_count, prefer="threads")(map(delayed(predict_split), splits))
    for split, (model, test_scores) in zip(splits, results, strict=True):
        predictions.scores[split.test_mask] = test_scores
        predictions.models.update(dict.fromkeys(np.flatnonzero(split.test_mask).tolist(), model))
    return predictions
