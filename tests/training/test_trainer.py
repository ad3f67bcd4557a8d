"""Each stage of the fit, on synthetic tokens. A test here fails if its stage is removed."""

import numpy as np
import pytest

from spamlr.model.labels import LabelSource, TrainingLabel
from spamlr.model.linear_model import Model, Token
from spamlr.model.metadata import ModelMetadata, Settings
from spamlr.model.starter import RehearsalSamples
from spamlr.model.token_hashing import pack_tokens
from spamlr.model.verdict import to_log_odds
from spamlr.training.calibration import fit_calibration, select_calibration_rows
from spamlr.training.hyperparameters import Hyperparameters
from spamlr.training.row_labels import RowLabels
from spamlr.training.trainer import Trainer

SPAM_THRESHOLD = to_log_odds(Settings().spam_cutoff)
PRIOR_MODEL = Model.from_tokens(
    [
        Token("word", b"inherited", 3, 0, 0),
        Token("word", b"hi", -1, 0, 0),
        Token("signal", b"hidden-text", 3, 0, 0),
    ],
    0,
    ModelMetadata(),
)
HAM_TEXT = " ".join(f"w{n}" for n in range(40))
NO_CALIBRATION = {"slope_prior_std": 0, "offset_prior_std": 0}


def pack_text(text):
    """Pack the words of `text`. A token of another family is written as family:text."""
    tokens = {}
    for family, _, token in (word.rpartition(":") for word in text.split()):
        tokens.setdefault(family or "word", set()).add(token.encode())
    return pack_tokens(tokens)


def fit_and_score(
    spam, ham, test_texts, corrections=(), rehearsal=((), ()), settings=None, **hyperparameters
):
    """Return the scores of `test_texts` under a model of the texts `spam` and `ham`."""
    texts = [*spam, *ham, *test_texts]
    labels = [
        TrainingLabel(
            "spam" if index < len(spam) else "ham",
            LabelSource.USER_CORRECTION if text in corrections else LabelSource.FOLDER,
            None,
            0,
        )
        for index, text in enumerate(texts)
    ]
    samples = RehearsalSamples(*(list(map(pack_text, class_texts)) for class_texts in rehearsal))
    settings, params = settings or Settings(), Hyperparameters(**hyperparameters)
    trainer = Trainer(map(pack_text, texts), labels, settings, params, (PRIOR_MODEL, samples))
    train_mask = np.arange(len(texts)) < len(spam) + len(ham)
    return trainer.score_messages(trainer.fit_model(train_mask))[~train_mask]


def test_feature_selection_keeps_discriminative_tokens():
    spam, ham = ["pills the"] * 30 + ["pills rare"], ["picnic the"] * 31
    settings = Settings(vocabulary_limit=3)  # one is the signal's
    test_texts = ["pills", "picnic", "rare", "the", ""]
    pills, picnic, *unselected = fit_and_score(spam, ham, test_texts, settings=settings)
    assert pills > unselected[0] > picnic and len(set(unselected)) == 1


def test_group_fit_keeps_evidence_that_another_group_makes_redundant():
    dataset = [f"from:x {HAM_TEXT}"] * 30, ["from:y picnic"] * 30, ["from:x", "from:y"]
    joint_only = np.subtract(*fit_and_score(*dataset, other_group_weight=0, **NO_CALIBRATION))
    assert np.subtract(*fit_and_score(*dataset, **NO_CALIBRATION)) > joint_only + 0.5


def test_rare_token_is_regularized_less_than_common_token():
    dataset = ["common rare"] + ["common other"] * 40, ["picnic"] * 41, ["rare", "common", ""]

    def compute_weight_ratio(**hyperparameters):
        rare, common, bias = fit_and_score(*dataset, **hyperparameters)
        return (rare - bias) / (common - bias)

    assert compute_weight_ratio() > 1.2 * compute_weight_ratio(frequency_exponent=0)


def test_class_weights_are_balanced():
    dataset = ["same"] * 200, ["same"] * 500, ["same"]
    (score,) = fit_and_score(*dataset, **NO_CALIBRATION)
    assert score == pytest.approx(0, abs=0.1)


def test_prior_weight_decays_with_token_count_in_training_set():
    def compute_weight(count):
        spam, ham = ([f"{word} inherited"] * count + [word] * 200 for word in "ab")
        return np.subtract(*fit_and_score(spam, ham, ["inherited", "unknown"], **NO_CALIBRATION))

    untrained = np.subtract(*fit_and_score([], [], ["inherited", "unknown"]))
    assert untrained > compute_weight(0) > untrained / 2 > 10 * abs(compute_weight(100))


def test_signal_weight_does_not_decay_but_training_data_overrules_it():
    spam, test_texts = ["a"] * 2000, ["signal:hidden-text", ""]
    unseen = np.subtract(*fit_and_score(spam, ["b"] * 2000, test_texts, **NO_CALIBRATION))
    in_ham = np.subtract(*fit_and_score(spam, ["signal:hidden-text"] * 2000, test_texts))
    assert unseen == pytest.approx(3) and in_ham < 0


@pytest.mark.parametrize(("slope", "offset"), [(0.8, -1), (1.2, 1.5)])
def test_calibration_recovers_slope_and_offset_from_held_out_scores(slope, offset):
    spam = np.arange(6000) % 2 == 0
    true_log_odds = np.random.default_rng(0).normal(np.where(spam, 2, -2), 2)
    labels = RowLabels(spam, ~spam, np.zeros(len(spam), int), np.arange(6000.0))

    def score_rows(train_labels):
        is_trained = train_labels.spam | train_labels.ham
        return np.where(is_trained, 99, (true_log_odds - offset) / slope)

    actual = fit_calibration(labels, score_rows, Hyperparameters())
    assert actual == pytest.approx((slope, offset), abs=0.15)


def test_calibration_selects_newest_rows_of_each_class(monkeypatch):
    # By arrival: 20 spam, 180 ham, then 10 unlabeled rows. The row order is random.
    arrival = np.random.default_rng(0).permutation(210).astype(float)
    spam, ham = arrival < 20, (arrival >= 20) & (arrival < 200)
    labels = RowLabels(spam, ham, np.zeros(len(spam), int), arrival)
    monkeypatch.setattr("spamlr.training.calibration.MAX_ROW_COUNT", 20)
    selected = select_calibration_rows(labels)
    assert sorted(arrival[selected]) == [*range(20 - 6, 20), *range(200 - 18, 200)]


def test_calibration_raises_scores_if_held_out_spam_scores_low():
    dataset = [f"spam{n}" for n in range(90)], ["picnic"] * 90, ["new"]  # spam shares no token
    assert fit_and_score(*dataset)[0] > fit_and_score(*dataset, **NO_CALIBRATION)[0] + 0.3


def test_scarce_ham_lowers_bias():
    assert fit_and_score(["pills"] * 400, ["picnic"] * 20, [""])[0] < -2


def test_single_class_training_updates_weights():
    assert fit_and_score(["pills"] * 10, [], ["pills"])[0] > 1


def test_rehearsal_preserves_scores_of_mail_absent_from_training_set():
    spam, ham = ["short from:webmail"] * 200, [f"{HAM_TEXT} inherited"] * 200
    dataset = spam, ham, ["short hi from:webmail", "inherited w1"]
    rehearsal = (
        [f"inherited w{n}" for n in range(40)],
        [f"short hi from:webmail n{n}" for n in range(40)],
    )
    personal, phishing = fit_and_score(*dataset)
    assert personal > SPAM_THRESHOLD > phishing
    rehearsed_personal, rehearsed_phishing = fit_and_score(*dataset, rehearsal=rehearsal)
    assert rehearsed_personal < SPAM_THRESHOLD and rehearsed_phishing > phishing + 3


@pytest.mark.parametrize("cutoff", [0.999, 0.9999])
def test_correction_is_enforced_at_user_cutoff_but_folder_label_is_not(cutoff):
    outlier, settings = f"{HAM_TEXT} odd copy:1", Settings(spam_cutoff=cutoff)
    dataset = ["pills"] * 99 + [outlier], [HAM_TEXT] * 100, [outlier, HAM_TEXT]
    corrected_score, ham_score = fit_and_score(*dataset, corrections=[outlier], settings=settings)
    uncorrected_score, _ = fit_and_score(*dataset, settings=settings)
    assert corrected_score > to_log_odds(cutoff) > uncorrected_score and ham_score < 0


def test_correction_generalizes_to_sender_unless_sender_also_has_ham():
    outlier, next_message = f"{HAM_TEXT} odd sender:shop", "w1 w2 w3 new sender:shop"
    spam, ham = ["pills"] * 99 + [outlier], [f"{HAM_TEXT} from:friend"] * 100
    assert fit_and_score(spam, ham, [next_message], corrections=[outlier])[0] > SPAM_THRESHOLD
    ham += [f"{HAM_TEXT} sender:shop"] * 5
    assert fit_and_score(spam, ham, [next_message], corrections=[outlier])[0] < SPAM_THRESHOLD
