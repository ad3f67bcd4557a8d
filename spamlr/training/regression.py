"""Feature selection, and partitioned logistic regression with a Gaussian prior on each weight."""

import math

import numpy as np
from scipy.sparse import csc_array

from spamlr.features.families import BODY, GROUPS, HEADING
from spamlr.training.conjugate_gradient import minimize_loss
from spamlr.training.feature_matrix import Indices, TokenMatrix, Weights, iter_entry_blocks
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.loss import LogisticLoss, Vector

TOLERANCE = 1e-2  # relative to the minimum loss; a lower one takes more iterations
TEXT_GROUPS = GROUPS.index(BODY), GROUPS.index(HEADING)


def fit_regression(
    matrix: TokenMatrix,
    spam_weight: Vector,
    ham_weight: Vector,
    params: Hyperparameters,
    max_features: int,
    score_bonus: Vector,
) -> Weights:
    """Return the weighted sum of one regression on all tokens and one on each token group.

    In the joint fit a group that separates the classes leaves the others without weight. Each
    group's own fit keeps its evidence (Chang, Yih and Meek, 2008). It has no intercept, so that
    a message without links, for example, gets nothing from the link fit.
    """
    loss, columns, prior_std = build_problem(
        matrix, spam_weight, ham_weight, params, max_features, score_bonus
    )
    joint = params.joint_weight * minimize_loss(loss, TOLERANCE, fit_intercept=True)
    coef, bias, groups = joint[:-1], float(joint[-1]), matrix.column_groups[columns]
    for group in np.unique(groups):
        start, stop = groups.searchsorted([group, group + 1]).tolist()
        factor = params.text_group_weight if group in TEXT_GROUPS else params.other_group_weight
        group_loss = loss._replace(features=_view_columns(loss.features, start, stop))
        coef[start:stop] += factor * minimize_loss(group_loss, TOLERANCE)
    return Weights(columns, prior_std * coef, bias)


def build_problem(
    matrix: TokenMatrix,
    spam_weight: Vector,
    ham_weight: Vector,
    params: Hyperparameters,
    max_features: int,
    score_bonus: Vector,
) -> tuple[LogisticLoss, Indices, Vector]:
    """Return a loss in `coef`, its columns in order of group, and their prior std.

    A weight is prior_std · coef. `spam_weight` and `ham_weight` give each row's sample weight in
    that class. `score_bonus` is added to each column's score in the selection of `max_features`.
    """
    spam_total, ham_total = spam_weight.sum(), ham_weight.sum()
    minority_total = min(spam_total, ham_total)
    spam_rate = matrix.count_occurrences(spam_weight) / spam_total
    ham_rate = matrix.count_occurrences(ham_weight) / ham_total
    smoothing = 1 / minority_total  # Laplace's rule
    log_ratio = abs(np.log((spam_rate + smoothing) / (ham_rate + smoothing)))
    count = (spam_rate + ham_rate) * math.sqrt(spam_total * ham_total)
    columns = select_top_features(log_ratio * np.sqrt(count) + score_bonus, max_features)
    columns = columns[np.argsort(matrix.column_groups[columns], kind="stable")]

    prior_std = params.prior_std * (1 + params.prior_std_slope * log_ratio[columns])
    prior_std *= count[columns].clip(1) ** -params.frequency_exponent
    rows = spam_weight + ham_weight > 0
    features = scale_columns(matrix.build_features(columns, rows), prior_std)
    # The larger class is scaled down to the smaller, which limits what the data can show.
    sample_weight = minority_total * (spam_weight / spam_total + ham_weight / ham_total)[rows]
    targets, offset = np.sign(spam_weight[rows]), np.zeros(rows.sum())
    return LogisticLoss(features, targets, sample_weight, offset), columns, prior_std


def scale_columns(features: csc_array, factors: Vector) -> csc_array:
    """Multiply each column of `features` by its entry in `factors`, in place."""
    for entries, entry_factors in iter_entry_blocks(features, factors):
        features.data[entries] *= entry_factors
    return features


def _view_columns(features: csc_array, start: int, stop: int) -> csc_array:
    """Return `features[:, start:stop]` without copying its entries."""
    indptr = features.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    arrays = features.data[entries], features.indices[entries], indptr - indptr[0]
    return csc_array(arrays, shape=(features.shape[0], stop - start))


def select_top_features(feature_scores: Vector, max_features: int) -> Indices:
    """Return the sorted indices of the `max_features` highest positive `feature_scores`.

    A tie goes to the lower index.
    """
    columns = np.flatnonzero(feature_scores > 0)
    if len(columns) > max_features > 0:
        min_score = np.partition(feature_scores[columns], -max_features)[-max_features]
        columns = columns[feature_scores[columns] >= min_score]
    return np.sort(columns[np.argsort(-feature_scores[columns], kind="stable")[:max_features]])
