"""Nonlinear conjugate gradient descent (Polak-Ribière). An iteration costs two sparse products."""

import math

import numpy as np

from spamlr.training.loss import LogisticLoss, Vector, compute_dot_product

MAX_ITERATION_COUNT = 1000
MAX_LINE_SEARCH_ITERATION_COUNT = 60
LINE_SEARCH_TOLERANCE = 0.1  # relative to the step length; Newton's next error is its square


def minimize_loss(
    loss: LogisticLoss, tolerance: float = 1e-3, fit_intercept: bool = False
) -> Vector:
    """Return coefficients at which `loss` is within the relative `tolerance` of its minimum."""
    coef = np.zeros(loss.features.shape[1] + fit_intercept)
    raw_prediction = loss.compute_raw_prediction(coef)
    gradient = loss.compute_gradient(coef, raw_prediction)
    direction = -gradient
    for _ in range(MAX_ITERATION_COUNT):
        # The penalty makes f 1-strongly convex, so f − min f ≤ ½‖∇f‖².
        squared_gradient_norm = compute_dot_product(gradient, gradient)
        max_error = tolerance * loss.compute_value(coef, raw_prediction) + 1e-20
        if squared_gradient_norm / 2 <= max_error:
            break
        raw_direction = loss.apply_features(direction)
        step = _find_step_length(loss, coef, raw_prediction, direction, raw_direction)
        coef, raw_prediction = coef + step * direction, raw_prediction + step * raw_direction
        previous_gradient, gradient = gradient, loss.compute_gradient(coef, raw_prediction)
        momentum = max(
            0, compute_dot_product(gradient, gradient - previous_gradient) / squared_gradient_norm
        )
        direction = momentum * direction - gradient
    return coef


def _find_step_length(
    loss: LogisticLoss,
    coef: Vector,
    raw_prediction: Vector,
    direction: Vector,
    raw_direction: Vector,
) -> float:
    """Minimize `loss` along `direction` by Newton's method, bisecting if it leaves the bracket."""
    step, low, high = 0.0, -math.inf, math.inf
    for _ in range(MAX_LINE_SEARCH_ITERATION_COUNT):
        slope, curvature = loss.compute_directional_derivatives(
            coef + step * direction, raw_prediction + step * raw_direction, direction, raw_direction
        )
        newton_step = step - slope / curvature
        if abs(newton_step - step) <= LINE_SEARCH_TOLERANCE * abs(step) or slope == 0:
            return newton_step
        low, high = (step, high) if slope < 0 else (low, step)
        step = newton_step if low < newton_step < high else (low + high) / 2
    return step
