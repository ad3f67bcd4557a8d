"""The trainer's inputs for each row of a TokenMatrix."""

from typing import NamedTuple

import numpy as np

from spamlr.model.labels import LabelSource
from spamlr.training.feature_matrix import Indices, Mask, Weights
from spamlr.training.loss import Vector


class RowLabels(NamedTuple):
    """The user's labels. A row that is neither `spam` nor `ham` is excluded from training."""

    spam: Mask
    ham: Mask
    source: Indices
    """Each row's LabelSource."""
    arrival: Vector

    def mask_rows(self, rows: Mask) -> RowLabels:
        """Return labels of the same length, in which only `rows` are labeled."""
        return self._replace(spam=self.spam & rows, ham=self.ham & rows)

    def select_rows(self, rows: Mask) -> RowLabels:
        """Return the labels for `TokenMatrix.select_rows(rows)`."""
        return RowLabels(self.spam[rows], self.ham[rows], self.source[rows], self.arrival[rows])

    def sort_by_arrival(self, rows: Mask) -> Indices:
        """Return the indices of `rows`, oldest first."""
        return np.flatnonzero(rows)[np.argsort(self.arrival[rows], kind="stable")]

    @property
    def is_correction(self) -> Mask:
        """The labeled rows whose source is LabelSource.USER_CORRECTION."""
        is_correction: Mask = (self.source == LabelSource.USER_CORRECTION) & (self.spam | self.ham)
        return is_correction

    @property
    def minority_class_count(self) -> int:
        """The number of rows in the smaller class."""
        return int(min(self.spam.sum(), self.ham.sum()))


class Prior(NamedTuple):
    """An earlier model, and the rows of the rehearsal samples, whose scores a fit must preserve."""

    model: Weights
    spam: Mask
    ham: Mask
