"""Fine-tuning a model on the starter's samples, which cover mail that the user has not labeled.

A mailbox of newsletters and webmail spam shows that a short note is spam, and one without phishing
that phishing is ham. The samples move such mail back to its side of the default cutoffs.
"""

import numpy as np
from scipy.sparse import csc_array

from spamlr.model.verdict import Cutoffs, to_log_odds
from spamlr.training.conjugate_gradient import minimize_loss
from spamlr.training.feature_matrix import Mask, TokenMatrix, Weights
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.loss import LogisticLoss, Vector, compute_product, compute_sigmoid
from spamlr.training.regression import TOLERANCE, scale_columns
from spamlr.training.row_labels import Prior, RowLabels


def apply_rehearsal(
    matrix: TokenMatrix,
    model: Weights,
    labels: RowLabels,
    prior: Prior,
    params: Hyperparameters,
    user_factor: float,
) -> Weights:
    """Return `model`, updated by a regression on the samples of `prior` and on `labels`.

    The starter was fitted to the samples, so they count only as far as the user's regression,
    whose factor is `user_factor`, has replaced it.
    """
    spam = labels.spam | prior.spam
    rows = spam | labels.ham | prior.ham
    sample_factor = max(user_factor, params.rehearsal_user_weight)
    # With a single class there is no regression, so a few messages are learned here instead.
    user_weight = max(params.rehearsal_user_weight, 1 / int((labels.spam | labels.ham).sum()))
    sample_weight = np.full(len(rows), user_weight)
    sample_weight[prior.spam] = sample_factor * params.rehearsal_spam_weight
    sample_weight[prior.ham] = sample_factor * params.rehearsal_ham_weight
    features, scores, prior_std = build_update_features(
        matrix, model, rows, params.update_prior_std, frequency_exponent=0.5
    )
    class_sign, is_sample = np.where(spam[rows], 1.0, -1), (prior.spam | prior.ham)[rows]
    margins = class_sign * (scores - get_thresholds(spam[rows], Cutoffs()))
    # A user's message has the soft target of a margin of 1. With more, it only holds its score.
    targets = np.where(is_sample, spam[rows], compute_sigmoid(class_sign))
    offset = class_sign * np.where(is_sample, margins, margins.clip(max=1))
    loss = LogisticLoss(features, targets, sample_weight[rows], offset)
    return model._replace(weights=model.weights + prior_std * minimize_loss(loss, TOLERANCE))


def build_update_features(
    matrix: TokenMatrix, model: Weights, rows: Mask, max_prior_std: float, frequency_exponent: float
) -> tuple[csc_array, Vector, Vector]:
    """Return the features of `rows` times `prior_std`, their scores, and `prior_std`.

    The update to the weights is prior_std · coef. With a `frequency_exponent` of 0.5 every column
    has about the same norm. With a larger one, the update prefers rare tokens.
    """
    features = matrix.build_features(model.columns, rows)
    scores = compute_product(features, model.weights) + model.bias
    prior_std = max_prior_std * np.diff(features.indptr).clip(1) ** -frequency_exponent
    return scale_columns(features, prior_std), scores, prior_std


def get_thresholds(spam: Mask, cutoffs: Cutoffs) -> Vector:
    """Return the score that each row must pass to get its label, which is spam where `spam`."""
    return np.where(spam, to_log_odds(cutoffs.spam), to_log_odds(cutoffs.ham))
