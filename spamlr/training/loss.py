"""The objective function of every fit.

With raw_prediction = X · coef + offset, written z, for n rows and d coefficients:

    f(coef)  = Σᵢ sample_weightᵢ · (log(1 + e^zᵢ) − tᵢ zᵢ) + ½‖coef‖²
    ∇f(coef) = Xᵀ (sample_weight · (σ(z) − t)) + coef

X (`features`) is n × d and sparse. t (`targets`) is 1 for spam. t, `sample_weight` and `offset`
have length n. An extra last entry of `coef` is an intercept, as if X had a column of ones.
Dot products avoid BLAS, whose rounding depends on the number of cores.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

type Vector = NDArray[np.float64]

_MIN_SCORE = -700  # e^710 overflows


def compute_sigmoid(scores: Vector) -> Vector:
    """Return the logistic function of `scores`, without overflow."""
    return 1 / (1 + np.exp(-np.maximum(scores, _MIN_SCORE)))


def compute_dot_product(a: Vector, b: Vector) -> float:
    """Return a · b, with the same rounding on every machine."""
    return float((a * b).sum())


def compute_product(matrix: csc_array | csr_array, vector: Vector) -> Vector:
    """Return `matrix` · `vector` in the precision of `matrix`, which scipy would otherwise copy."""
    product: Vector = (matrix @ vector.astype(matrix.dtype)).astype(float)
    return product


class LogisticLoss(NamedTuple):
    """A weighted logistic loss with an L2 penalty.

    The methods take `raw_prediction`, so that the optimizer can update it without a matrix product.
    """

    features: csc_array
    targets: Vector
    sample_weight: Vector
    offset: Vector

    def apply_features(self, coef: Vector) -> Vector:
        """Return X · `coef`."""
        weights, intercept = np.split(coef, [self.features.shape[1]])
        return compute_product(self.features, weights) + float(intercept.sum())

    def compute_raw_prediction(self, coef: Vector) -> Vector:
        """Return X · `coef` + offset."""
        return self.apply_features(coef) + self.offset

    def compute_value(self, coef: Vector, raw_prediction: Vector) -> float:
        """Return f(`coef`)."""
        row_losses = np.logaddexp(0, raw_prediction) - self.targets * raw_prediction
        return (
            compute_dot_product(self.sample_weight, row_losses)
            + compute_dot_product(coef, coef) / 2
        )

    def compute_gradient(self, coef: Vector, raw_prediction: Vector) -> Vector:
        """Return ∇f(`coef`)."""
        residuals = self.sample_weight * (compute_sigmoid(raw_prediction) - self.targets)
        gradient = np.append(compute_product(self.features.T, residuals), residuals.sum())
        return gradient[: len(coef)] + coef

    def compute_directional_derivatives(
        self, coef: Vector, raw_prediction: Vector, direction: Vector, raw_direction: Vector
    ) -> tuple[float, float]:
        """Return the first and second derivatives of f at `coef` along `direction`.

        `raw_direction` is X · `direction`.
        """
        probability = compute_sigmoid(raw_prediction)
        weighted_direction = self.sample_weight * raw_direction
        loss_slope = compute_dot_product(weighted_direction, probability - self.targets)
        loss_curvature = compute_dot_product(
            weighted_direction * raw_direction, probability * (1 - probability)
        )
        return loss_slope + compute_dot_product(
            coef, direction
        ), loss_curvature + compute_dot_product(direction, direction)
