"""Fitting a model: regression, calibration, rehearsal, known senders and corrections."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spamlr.features.families import FIXED_POINT_SCALE, IDENTITY_GROUPS, PLATFORMS, SIGNALS
from spamlr.model.labels import TrainingLabel
from spamlr.model.linear_model import Model
from spamlr.model.metadata import Settings
from spamlr.model.starter import RehearsalSamples, load_rehearsal_samples, load_starter_model
from spamlr.training.calibration import (
    compute_imbalance_offset,
    fit_calibration,
    select_calibration_rows,
)
from spamlr.training.corrections import apply_corrections, get_reserved_count
from spamlr.training.feature_matrix import Mask, TokenMatrix, Weights
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.incremental import apply_new_labels
from spamlr.training.known_senders import fit_known_senders
from spamlr.training.loss import Vector
from spamlr.training.regression import fit_regression, select_top_features
from spamlr.training.rehearsal import apply_rehearsal
from spamlr.training.row_labels import Prior, RowLabels

DEFAULT_HYPERPARAMETERS = Hyperparameters()
MAX_CONCURRENT_ENTRY_COUNT = 20_000_000  # a fit takes about 15 bytes for each entry of its matrix
MAX_OVERLAPPED_ENTRY_COUNT = 5_000_000
"""A smaller fit calibrates on a second thread, which saves 0.4 s and takes 50 MB."""
MIN_PLATFORM_HAM_COUNT = 10
"""A platform's spam is mostly its template. With less ham, a fit would take that for spam."""


class Trainer:
    """Fits models to any subset of some labeled messages.

    The rows of `matrix` are the messages' views, followed by the rehearsal samples.
    """

    def __init__(
        self,
        packed_messages: Iterable[bytes],
        training_labels: Sequence[TrainingLabel],
        settings: Settings,
        params: Hyperparameters = DEFAULT_HYPERPARAMETERS,
        prior: tuple[Model, RehearsalSamples] | None = None,
    ) -> None:
        """`prior` defaults to the starter and its rehearsal samples."""
        prior_model, samples = prior or (load_starter_model(), load_rehearsal_samples())
        self.matrix = TokenMatrix(chain(packed_messages, samples.spam, samples.ham), prior_model)
        self.settings, self.params = settings, params
        self.spam = np.array([label.label == "spam" for label in training_labels], bool)

        # Every view of ham is ham, but only the first view of spam is known to be spam.
        is_first_view = np.zeros(len(self.matrix.message_indices), bool)
        is_first_view[self.matrix.first_rows] = True
        spam, ham = (
            self._expand_to_rows(self.spam) & is_first_view,
            self._expand_to_rows(~self.spam),
        )
        sources = self._expand_to_rows([label.source for label in training_labels])
        arrival = self._expand_to_rows([label.arrival or 0 for label in training_labels])
        self.labels = RowLabels(spam, ham, sources, arrival)
        self._platforms = self.matrix.get_row_columns(PLATFORMS)
        sample_indices = self.matrix.message_indices - len(training_labels)
        is_ham_sample = sample_indices >= len(samples.spam)
        self.prior = Prior(self.matrix.model, (sample_indices >= 0) & ~is_ham_sample, is_ham_sample)

    def fit_model(self, train_mask: Mask | None = None) -> Weights:
        """Fit the messages in `train_mask`, by default all. With none, return the prior model."""
        labels = self.labels
        if train_mask is not None:
            labels = labels.mask_rows(self._expand_to_rows(train_mask))
        max_features = self.settings.vocabulary_limit
        max_features -= get_reserved_count(max_features) if labels.is_correction.any() else 0
        model = self._fit_base_model(self._exclude_platform_spam(labels), max_features)
        if labels.is_correction.any():
            model = apply_corrections(
                self.matrix, model, labels, self.prior, self.params, self.settings
            )
        return _quantize_weights(model)

    def tune_prior(self, is_recent: Mask) -> Weights:
        """Return the prior model, updated with the `is_recent` messages and the corrections."""
        matrix, prior, labels, params = self.matrix, self.prior, self.labels, self.params
        model, fitted_labels = prior.model, self._exclude_platform_spam(labels)
        is_new = self._expand_to_rows(is_recent) & ~labels.is_correction
        if (is_new := is_new & (fitted_labels.spam | fitted_labels.ham)).any():
            max_added_count = get_reserved_count(self.settings.vocabulary_limit) // 4
            model = apply_new_labels(matrix, prior, fitted_labels, is_new, params, max_added_count)
        if labels.is_correction.any():
            model = apply_corrections(matrix, model, labels, prior, params, self.settings)
        return _quantize_weights(model)

    def limit_thread_count(self, max_count: int) -> int:
        """Return how many fits may run at once, which is at most `max_count`."""
        return max(1, min(max_count, MAX_CONCURRENT_ENTRY_COUNT // self.matrix.presence.nnz))

    def score_messages(self, model: Weights) -> Vector:
        """Return the score of each labeled message."""
        return self.matrix.score_messages(model)[: len(self.spam)]

    def _fit_base_model(self, labels: RowLabels, max_features: int) -> Weights:
        """Return the model before corrections: regression, rehearsal and known senders."""
        matrix, prior, params = self.matrix, self.prior, self.params
        if not (labels.spam | labels.ham).any():
            kept = select_top_features(abs(prior.model.weights), max_features)
            return Weights(prior.model.columns[kept], prior.model.weights[kept], prior.model.bias)
        senders = fit_known_senders(
            matrix, labels.ham, params.known_name_weight, max_features // 20
        )
        class_count = labels.minority_class_count
        user_factor = class_count / (class_count + params.half_count)
        model = self._fit_calibrated_model(labels, user_factor, max_features - len(senders.columns))
        model = apply_rehearsal(matrix, model, labels, prior, params, user_factor)
        model = model._replace(
            bias=model.bias + user_factor * compute_imbalance_offset(labels, params)
        )
        return model.append_weights(senders.columns, senders.weights)

    def _fit_calibrated_model(
        self, labels: RowLabels, user_factor: float, max_features: int
    ) -> Weights:
        """Return the calibrated sum of the prior model and `user_factor` times a regression."""
        prior, params = self.prior, self.params
        prior_weights = np.zeros(len(self.matrix.ids))
        prior_weights[prior.model.columns] = prior.model.weights
        is_signal = self.matrix.select_groups(SIGNALS)

        # Rehearsal acts only through the prior's tokens that are in the vocabulary.
        sample_counts = self.matrix.count_occurrences(prior.spam | prior.ham)
        score_bonus = (
            params.rehearsal_score_bonus * np.sqrt(sample_counts + 1) * (prior_weights != 0)
        )
        score_bonus[is_signal & (prior_weights != 0)] = np.inf
        score_bonus[self.matrix.select_groups(*IDENTITY_GROUPS)] = -np.inf

        def fit_sum(matrix: TokenMatrix, train_labels: RowLabels) -> Weights:
            user = _fit_user_model(matrix, train_labels, params, max_features, score_bonus)
            # The more often the user's mail has a token, the less of its prior weight remains.
            counts = matrix.count_occurrences(train_labels.spam | train_labels.ham)
            retained = params.unseen_token_weight * params.half_count / (params.half_count + counts)
            replaced = np.where(is_signal, 0, 1 - retained) * prior_weights
            weights = user_factor * (user.weights - replaced[user.columns])
            bias = prior.model.bias + user_factor * (user.bias - prior.model.bias)
            return Weights(user.columns, prior_weights[user.columns] + weights, bias)

        def calibrate_sum() -> tuple[float, float]:
            subset = self.matrix.select_rows(rows := select_calibration_rows(labels))
            return fit_calibration(
                labels.select_rows(rows),
                lambda train_labels: subset.score_rows(fit_sum(subset, train_labels)),
                params,
            )

        if self.matrix.presence.nnz > MAX_OVERLAPPED_ENTRY_COUNT:
            (slope, offset), model = calibrate_sum(), fit_sum(self.matrix, labels)
        else:
            with ThreadPoolExecutor(1) as executor:
                calibration = executor.submit(calibrate_sum)
                model, (slope, offset) = fit_sum(self.matrix, labels), calibration.result()
        return Weights(model.columns, slope * model.weights, slope * model.bias + offset)

    def _exclude_platform_spam(self, labels: RowLabels) -> RowLabels:
        """Return `labels` without the spam from each shared platform that has little ham."""
        platforms, ham_counts = np.unique(self._platforms[labels.ham], return_counts=True)
        has_ham = np.isin(self._platforms, platforms[ham_counts >= MIN_PLATFORM_HAM_COUNT])
        return labels.mask_rows(labels.ham | has_ham | (self._platforms < 0))

    def _expand_to_rows(self, message_values: ArrayLike) -> NDArray[Any]:
        """Return the value of each row's message. The rehearsal samples' rows get 0 or False."""
        indices = self.matrix.message_indices
        row_values: NDArray[Any] = np.append(message_values, False).take(indices, mode="clip")
        return row_values


def _fit_user_model(
    matrix: TokenMatrix,
    labels: RowLabels,
    params: Hyperparameters,
    max_features: int,
    score_bonus: Vector,
) -> Weights:
    """Fit the regression. If a class is empty, only select the features, with weights of 0."""
    if labels.minority_class_count:
        spam, ham = labels.spam.astype(float), labels.ham.astype(float)
        return fit_regression(matrix, spam, ham, params, max_features, score_bonus)
    counts = matrix.count_occurrences(labels.spam | labels.ham)
    columns = select_top_features(np.sqrt(counts) + score_bonus, max_features)
    return Weights(columns, np.zeros(len(columns)), 0)


def _quantize_weights(model: Weights) -> Weights:
    """Round `model` to the fixed-point values of a model file, in which no weight is 0."""
    fixed_point = np.round(model.weights * FIXED_POINT_SCALE)
    weights = np.where(fixed_point, fixed_point, 1) / FIXED_POINT_SCALE
    bias = round(model.bias * FIXED_POINT_SCALE) / FIXED_POINT_SCALE
    return Weights(model.columns, weights, bias)
