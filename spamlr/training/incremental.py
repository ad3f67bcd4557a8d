"""Updating a model with a few messages that it was not fitted on, in place of a refit."""

import numpy as np

from spamlr.features.families import IDENTITY_GROUPS, SIGNALS
from spamlr.training.conjugate_gradient import minimize_loss
from spamlr.training.feature_matrix import Mask, TokenMatrix, Weights
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.loss import LogisticLoss, compute_sigmoid
from spamlr.training.regression import scale_columns, select_top_features
from spamlr.training.rehearsal import build_update_features
from spamlr.training.row_labels import Prior, RowLabels

# With these, the update's scores on later mail came closest to a refit's.
TARGET_MARGIN = 3
MIN_HELD_MARGIN, MAX_HELD_MARGIN = 1, 4


def apply_new_labels(
    matrix: TokenMatrix,
    prior: Prior,
    labels: RowLabels,
    is_new: Mask,
    params: Hyperparameters,
    max_added_count: int,
) -> Weights:
    """Return the model of `prior`, fitted to the `is_new` rows while the others hold their scores.

    It gains up to `max_added_count` tokens, from the new rows that it scores worst.
    """
    spam = labels.spam | prior.spam
    rows, class_sign = spam | labels.ham | prior.ham, np.where(spam, 1.0, -1)
    margins = class_sign * matrix.score_rows(prior.model)
    feature_scores = matrix.count_occurrences(is_new * compute_sigmoid(TARGET_MARGIN - margins))
    feature_scores[matrix.select_groups(SIGNALS, *IDENTITY_GROUPS)] = 0
    feature_scores[prior.model.columns] = 0
    added_columns = select_top_features(feature_scores, max_added_count)
    model = prior.model.append_weights(added_columns, np.zeros(len(added_columns)))

    features, _, prior_std = build_update_features(
        matrix, model, rows, params.prior_std, frequency_exponent=0.5
    )
    is_weighable = ~matrix.select_groups(*IDENTITY_GROUPS)[model.columns]
    # An old row has a soft target that it already meets.
    held_scores = class_sign * margins.clip(MIN_HELD_MARGIN, MAX_HELD_MARGIN)
    loss = LogisticLoss(
        scale_columns(features, is_weighable.astype(float)),
        np.where(is_new, spam, compute_sigmoid(held_scores))[rows],
        np.ones(rows.sum()),
        np.where(is_new, class_sign * (margins - TARGET_MARGIN), held_scores)[rows],
    )
    return model._replace(weights=model.weights + prior_std * minimize_loss(loss))
