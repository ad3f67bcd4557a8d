"""Calibrating scores, so that they are true log-odds for unseen mail."""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csc_array

from spamlr.training.conjugate_gradient import minimize_loss
from spamlr.training.feature_matrix import Mask
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.loss import LogisticLoss, Vector
from spamlr.training.row_labels import RowLabels

# These two bound the time that calibration takes.
FOLD_COUNT = 3
MAX_ROW_COUNT = 6000


def fit_calibration(
    labels: RowLabels, fit_and_score: Callable[[RowLabels], Vector], params: Hyperparameters
) -> tuple[float, float]:
    """Return the slope and offset with which held-out scores best predict `labels` (Platt scaling).

    Each class is split into FOLD_COUNT time spans. `fit_and_score` fits a model to all but one
    span of `labels`, and returns the score of every row.
    """
    if labels.minority_class_count < 2 * FOLD_COUNT:
        return 1, 0
    row_folds, sample_weight = np.full(len(labels.spam), -1), np.zeros(len(labels.spam))
    for class_mask in labels.spam, labels.ham:
        rows = labels.sort_by_arrival(class_mask)
        row_folds[rows] = np.arange(len(rows)) * FOLD_COUNT // len(rows)
        sample_weight[rows] = labels.minority_class_count / len(rows)
    scores = np.zeros(len(row_folds))
    for fold in range(FOLD_COUNT):
        test_mask = row_folds == fold
        scores[test_mask] = fit_and_score(labels.mask_rows(~test_mask))[test_mask]
    prior_std = np.array([params.slope_prior_std, params.offset_prior_std])
    features = csc_array(np.column_stack((scores, np.ones(len(scores)))) * prior_std)
    loss = LogisticLoss(features, labels.spam.astype(float), sample_weight, offset=scores)
    slope_update, offset = prior_std * minimize_loss(loss, tolerance=1e-6)
    return 1 + slope_update, offset


def select_calibration_rows(labels: RowLabels) -> Mask:
    """Return the newest rows of each class, about MAX_ROW_COUNT in total."""
    fraction = min(1, MAX_ROW_COUNT / max(1, int(labels.spam.sum() + labels.ham.sum())))
    selected = np.zeros(len(labels.spam), bool)
    for class_mask in labels.spam, labels.ham:
        rows = labels.sort_by_arrival(class_mask)
        selected[rows[-max(2 * FOLD_COUNT, round(fraction * len(rows))) :]] = True
    return selected


def compute_imbalance_offset(labels: RowLabels, params: Hyperparameters) -> float:
    """Return the offset for scarce ham, which is more like itself than future ham will be.

    Held-out scores cannot show that. It starts at e spam to one ham, and is complete at e².
    """
    log_ratio = math.log(labels.spam.sum() / labels.ham.sum()) if labels.minority_class_count else 0
    return -params.imbalance_penalty * min(1, max(0, log_ratio - 1))
