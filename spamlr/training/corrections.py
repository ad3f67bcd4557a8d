"""Giving each of the user's corrections its label, with minimal change to other senders' mail.

1. The weights of its words and links are fine-tuned, so that similar mail follows it.
2. Its `sender` token, which no other sender has, carries it to that sender's next mail.
3. Its `copy` token, which no other message has, closes any remaining gap to the cutoff.
"""

import numpy as np

from spamlr.features.families import BODY, COPIES, HEADING, LINKS, PLATFORMS, SENDERS
from spamlr.model.labels import LabelSource
from spamlr.model.metadata import Settings
from spamlr.training.conjugate_gradient import minimize_loss
from spamlr.training.feature_matrix import Indices, Mask, TokenMatrix, Weights
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.loss import LogisticLoss, Vector, compute_sigmoid
from spamlr.training.regression import scale_columns, select_top_features
from spamlr.training.rehearsal import build_update_features, get_thresholds
from spamlr.training.row_labels import Prior, RowLabels

MAX_SHARED_SHIFT = 5
"""The most that step 1 adds to a score if step 2 applies. It takes an unsure message to spam,
while a newsletter that the user dislikes does not turn every similar one into spam."""


def get_reserved_count(vocabulary_limit: int) -> int:
    """Return how many tokens the corrections may add: half in step 1, and half afterwards."""
    return vocabulary_limit // 10


def apply_corrections(
    matrix: TokenMatrix,
    model: Weights,
    labels: RowLabels,
    prior: Prior,
    params: Hyperparameters,
    settings: Settings,
) -> Weights:
    """Return `model`, updated to give each correction its label at the cutoffs in `settings`."""
    limit, spam = settings.vocabulary_limit, labels.spam | prior.spam
    class_sign = np.where(spam, 1.0, -1)
    thresholds = get_thresholds(spam, settings.cutoffs) + class_sign * params.correction_margin
    senders = matrix.get_row_columns(SENDERS)
    is_carried = _select_carried_corrections(matrix, labels, senders)

    gaps = class_sign * (thresholds - matrix.score_rows(model))
    gaps[is_carried] = gaps[is_carried].clip(max=MAX_SHARED_SHIFT)
    # A platform's words and links are also those of everyone else who uses it.
    is_tuned = labels.is_correction & ~(spam & (matrix.get_row_columns(PLATFORMS) >= 0))
    max_features = limit - get_reserved_count(limit) // 2
    model = _tune_content_weights(
        matrix, model, labels, prior, params, is_tuned, gaps, max_features
    )

    # A sender's weight must outweigh both its earlier mail, and wording that is no evidence.
    is_text = matrix.select_groups(BODY, HEADING)[model.columns]
    scores = matrix.score_rows(model)
    textless_scores = matrix.score_rows(model._replace(weights=model.weights * ~is_text))
    updates: dict[int, float] = {}
    for row in labels.sort_by_arrival(is_carried)[::-1]:
        sender_scores = np.append(scores[senders == senders[row]], textless_scores[row])
        gap = max(class_sign[row] * (thresholds[row] - sender_scores))
        if (weight := gap + params.correction_sender_margin) > 0:
            updates.setdefault(senders[row], class_sign[row] * weight)
    model = _append_updates(model, updates, (limit - len(model.columns)) * 3 // 4)

    gaps, copies = (
        class_sign * (thresholds - matrix.score_rows(model)),
        matrix.get_row_columns(COPIES),
    )
    updates = {}
    for row in labels.sort_by_arrival(labels.is_correction & (gaps > 0) & (copies >= 0))[::-1]:
        updates.setdefault(copies[row], class_sign[row] * gaps[row])
    return _append_updates(model, updates, limit - len(model.columns))


def _select_carried_corrections(matrix: TokenMatrix, labels: RowLabels, senders: Indices) -> Mask:
    """Return the corrections that extend to their sender, whose column is in `senders`.

    One that contradicts the sender's other labels may be a mislabel, and needs a second. A folder's
    label is too weak to contradict a rescue, or the rejection of a mailing. The user's opposite
    label on that sender's later mail ends a correction's effect on the sender.
    """
    is_carried, is_mailing = (
        np.zeros(len(senders), bool),
        matrix.find_rows("field", b"list-unsubscribe"),
    )
    is_correction = labels.is_correction & (senders >= 0)
    is_explicit = labels.source >= LabelSource.USER_BULK
    for row in np.flatnonzero(is_correction):
        is_same_sender = senders == senders[row]
        contradicts = is_same_sender & (labels.ham if labels.spam[row] else labels.spam)
        if labels.ham[row] or is_mailing[row]:
            contradicts &= is_explicit
        last_reversal = labels.arrival[contradicts & is_explicit].max(initial=-1)
        is_recent = is_same_sender & is_correction & (labels.arrival > last_reversal)
        is_carried[row] = is_recent[row] and is_recent.sum() > contradicts.any()
    return is_carried


def _tune_content_weights(
    matrix: TokenMatrix,
    model: Weights,
    labels: RowLabels,
    prior: Prior,
    params: Hyperparameters,
    is_tuned: Mask,
    gaps: Vector,
    max_features: int,
) -> Weights:
    """Move each `is_tuned` row by its entry in `gaps` towards its class, and hold the others."""
    is_content = matrix.select_groups(BODY, HEADING, LINKS)
    is_candidate = is_content & (matrix.count_occurrences(is_tuned & (gaps > 0)) > 0)
    is_candidate[model.columns] = False
    added_columns = select_top_features(
        is_candidate.astype(float), max_features - len(model.columns)
    )
    model = model.append_weights(added_columns, np.zeros(len(added_columns)))

    spam = labels.spam | prior.spam
    rows, class_sign = spam | labels.ham | prior.ham, np.where(spam, 1.0, -1)
    features, _, prior_std = build_update_features(
        matrix, model, rows, params.update_prior_std, params.correction_frequency_exponent
    )
    # Every other row has a soft target that it already meets. Moving against its class costs more.
    loss = LogisticLoss(
        scale_columns(features, is_content[model.columns].astype(float)),
        np.where(is_tuned, spam, compute_sigmoid(class_sign))[rows],
        np.ones(rows.sum()),
        (class_sign * np.where(is_tuned, -gaps, 1))[rows],
    )
    return model._replace(weights=model.weights + prior_std * minimize_loss(loss))


def _append_updates(model: Weights, updates: dict[int, float], max_count: int) -> Weights:
    """Return `model` with the first `max_count` of `updates`, which are weights by new column."""
    columns, weights = np.array(list(updates), np.intp), np.array(list(updates.values()))
    return model.append_weights(columns[:max_count], weights[:max_count])
