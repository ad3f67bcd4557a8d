"""The loss, the optimizer, and the resulting model's scores."""

import numpy as np
import pytest
from helpers import SAMPLES, make_messages, open_repository
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from spamlr import SpamFilter
from spamlr.features.tokenizer import tokenize_message
from spamlr.mail.parser import parse_message
from spamlr.model.token_hashing import pack_tokens
from spamlr.model.verdict import to_probability
from spamlr.training.conjugate_gradient import minimize_loss
from spamlr.training.feature_matrix import TokenMatrix
from spamlr.training.loss import LogisticLoss


def make_random_loss(offset_scale):
    rng = np.random.default_rng(1)
    features = sparse.csc_array(rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2))
    targets = (features @ rng.normal(size=30) + rng.normal(size=200) > 0).astype(float)
    sample_weight = rng.uniform(0.5, 3, 200)
    return LogisticLoss(features, targets, sample_weight, offset_scale * rng.normal(size=200))


def compute_value(loss, coef):
    return loss.compute_value(coef, loss.compute_raw_prediction(coef))


def compute_gradient(loss, coef):
    return loss.compute_gradient(coef, loss.compute_raw_prediction(coef))


@pytest.mark.parametrize("coef_count", [30, 31], ids=["no intercept", "intercept"])
def test_derivatives_match_finite_differences(coef_count):
    loss, step = make_random_loss(offset_scale=1), 1e-5
    coef, direction = np.random.default_rng(2).normal(size=(2, coef_count))

    def estimate_derivative(function, vector):
        difference = function(loss, coef + step * vector) - function(loss, coef - step * vector)
        return difference / (2 * step)

    expected_gradient = [estimate_derivative(compute_value, unit) for unit in np.eye(coef_count)]
    assert compute_gradient(loss, coef) == pytest.approx(expected_gradient, abs=1e-6)
    expected_curvature = estimate_derivative(compute_gradient, direction) @ direction
    actual = loss.compute_directional_derivatives(
        coef, loss.compute_raw_prediction(coef), direction, loss.apply_features(direction)
    )
    assert actual == pytest.approx((expected_gradient @ direction, expected_curvature), rel=1e-6)


def test_minimum_matches_scikit_learn():
    loss = make_random_loss(offset_scale=0)
    oracle = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-10)
    (expected_coef,) = oracle.fit(loss.features, loss.targets, loss.sample_weight).coef_
    assert minimize_loss(loss, tolerance=1e-14) == pytest.approx(expected_coef, abs=1e-5)
    assert compute_value(loss, minimize_loss(loss)) <= 1.001 * compute_value(loss, expected_coef)


def test_intercept_equals_a_column_of_ones():
    loss = make_random_loss(offset_scale=1)
    explicit = loss._replace(features=sparse.hstack((loss.features, np.ones((200, 1))), "csc"))
    expected_coef = minimize_loss(explicit, tolerance=1e-14)
    assert minimize_loss(loss, 1e-14, fit_intercept=True) == pytest.approx(expected_coef, abs=1e-5)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_no_overflow_on_separable_data_or_extreme_scores(offset):
    features = sparse.csc_array(1e4 * np.array([[1.0, 0], [0, 1]]))
    loss = LogisticLoss(features, np.array([1.0, 0]), np.ones(2), offset * np.array([-1.0, 1]))
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        coef = minimize_loss(loss)
        assert np.isfinite(compute_value(loss, coef))
    spam_score, ham_score = loss.compute_raw_prediction(coef)
    assert spam_score > 0 > ham_score
    assert (to_probability(-1e6), to_probability(1e6)) == (0, 1)


def test_spam_words_get_positive_weights_and_ham_words_negative():
    tokens = tokenize_message(parse_message(b"You should buy a viagra"))
    assert set(tokens["word"]) == set(b"you should buy a viagra".split())
    spam_filter = SpamFilter()
    spam_filter.train(make_messages("spam", 12), make_messages("ham", 12))
    weights = {token.name: token.weight for token in spam_filter.words()}
    assert weights["viagra"] > 0 > max(weights["school"], weights["picnic"])


def test_contributions_sum_exactly_to_score_in_any_order(trained):
    for path in SAMPLES.glob("*/*.eml"):
        score, bias, clues = trained.explain(path.read_bytes())
        contributions = [clue.contribution for clue in clues]
        assert score == bias + sum(contributions) == sum(reversed(contributions), bias)
        assert score == trained.classify(path.read_bytes()).score


def test_matrix_scores_equal_model_scores(trained):
    model, paths = open_repository().get_model(), SAMPLES.glob("*/*.eml")
    views = [tokenize_message(parse_message(path.read_bytes())) for path in paths]
    views += [{}, model.get_vocabulary()]
    matrix = TokenMatrix(map(pack_tokens, views), model)
    assert matrix.score_messages(matrix.model).tolist() == list(map(model.score_tokens, views))
