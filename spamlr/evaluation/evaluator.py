"""Computing the results of `spamlr evaluate`, for the text, JSON and HTML reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from spamlr.errors import SpamlrError
from spamlr.evaluation.metrics import ConfusionRates, format_percent
from spamlr.features.tokenizer import extract_views, render_message
from spamlr.filesystem import quote_shell_argument
from spamlr.mail.message import Label, ParsedMail
from spamlr.model.explanation import group_contributions, select_listed_groups
from spamlr.model.linear_model import Model, Token
from spamlr.model.metadata import MIN_LIVE_CLASS_COUNT, ModelMetadata
from spamlr.model.token_hashing import resolve_token_ids
from spamlr.model.verdict import Cutoffs, to_log_odds
from spamlr.service.dataset import Dataset, Example
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import pack_message_tokens
from spamlr.service.vocabulary import (
    RankedWord,
    count_sample_campaigns,
    select_newest_indices,
    select_top_words,
)
from spamlr.store.data_directory import DataDirectory
from spamlr.training.cross_validation import (
    FOLD_COUNT,
    HeldOutPredictions,
    Split,
    cross_val_predict,
    make_group_folds,
    make_time_series_splits,
)
from spamlr.training.feature_matrix import Indices, Mask, TokenMatrix, Weights
from spamlr.training.loss import Vector
from spamlr.training.near_duplicates import cluster_near_duplicates
from spamlr.training.trainer import Trainer
from spamlr.training.vocabulary import resolve_token_texts

MIN_CLASS_COUNT = 30  # distinct messages, so that every fold trains on more than 20 of each class
MAX_UNDATED_FRACTION = 0.05  # for the rolling replay
MIN_REPLAYED_FRACTION = 1 / 3  # of each class

CANDIDATE_CUTOFFS = (0.9999, 0.999, 0.99, 0.95, 0.9, 0.5)
MIN_RECOMMENDED_CUTOFF = 0.9  # lower ones usually give false positives, even if this mail has none
MAX_FALSE_POSITIVE_RATE = 0.001  # of a recommended cutoff
MIN_HAM_SCORE_MARGIN = 0.7  # between ham and a lowered cutoff: a factor of two in odds
MIN_LOWERING_HAM_COUNT = 300  # with fewer, even no false positive allows a rate above 1%
MIN_RECALL_GAIN = 0.02  # for recommending a lower cutoff

MIN_RETAINED_RECALL_FRACTION = 0.7  # a higher cutoff that costs more is no remedy

TOP_WORD_COUNT = 15  # of each class
MAX_MISTAKE_COUNT = 5  # of each class
# The probability of the other label. Hard spam comes closer to it than hard ham does.
MIN_MISLABELED_SPAM_PROBABILITY, MIN_MISLABELED_HAM_PROBABILITY = 0.99, 0.98
MAX_MISLABELED_COUNT = 1000
MAX_REASON_COUNT = 5


class Misclassification(NamedTuple):
    """A message whose held-out verdict differs from its label."""

    source: str
    label: Label
    verdict: str
    probability: float
    sender: str
    subject: str
    words: list[str]
    """The tokens with the largest contributions against `label`."""
    reasons: list[str]
    """The descriptions of the contribution groups against `label`."""

    @property
    def relabel_command(self) -> str:
        """The shell command that gives the message the other label."""
        source = f"./{self.source}" if self.source.startswith("-") else self.source
        other_label = "ham" if self.label == "spam" else "spam"
        return f"spamlr train --{other_label} {quote_shell_argument(source)}"


class _EvaluationPlan(NamedTuple):
    method: str
    description: str
    splits: list[Split]


@dataclass
class EvaluationResult:
    """The result of an evaluation. `scores` and `spam` cover only the messages in a test set."""

    method: str
    description: str
    """A description of `method`, and why it was selected."""
    cutoffs: Cutoffs
    scores: Vector
    spam: Mask
    misclassified: list[Misclassification]
    mislabeled: list[Misclassification]
    top_words: tuple[list[RankedWord], list[RankedWord]]
    """If requested, the strongest spam and ham words of a model of all the messages."""
    is_representative: bool = True
    """Whether the rates are free of messages that were trained because they were misclassified."""

    @property
    def current_rates(self) -> ConfusionRates:
        """The rates at the user's cutoffs."""
        return ConfusionRates.from_scores(self.scores, self.spam, self.cutoffs)

    @property
    def candidate_rates(self) -> list[ConfusionRates]:
        """The rates at CANDIDATE_CUTOFFS and at the user's spam cutoff, by decreasing cutoff."""
        valid_cutoffs = (cutoff for cutoff in CANDIDATE_CUTOFFS if cutoff >= self.cutoffs.ham)
        return [
            ConfusionRates.from_scores(self.scores, self.spam, self.cutoffs._replace(spam=cutoff))
            for cutoff in sorted({self.cutoffs.spam, *valid_cutoffs}, reverse=True)
        ]

    @property
    def recommended_rates(self) -> ConfusionRates:
        """The rates at the lowest cutoff within MAX_FALSE_POSITIVE_RATE, or else closest to it."""
        current = self.current_rates
        candidates = [
            rates for rates in self.candidate_rates if rates.spam_cutoff >= MIN_RECOMMENDED_CUTOFF
        ]

        def estimate_risk(rates: ConfusionRates) -> float:
            margin = MIN_HAM_SCORE_MARGIN * (rates.spam_cutoff < current.spam_cutoff)
            false_positives = self.scores[~self.spam] >= to_log_odds(rates.spam_cutoff) - margin
            return max(float(false_positives.mean()), MAX_FALSE_POSITIVE_RATE)

        if current.false_positives.denominator < MIN_LOWERING_HAM_COUNT:
            candidates = [rates for rates in candidates if rates.spam_cutoff >= current.spam_cutoff]
        min_recall = MIN_RETAINED_RECALL_FRACTION * current.true_positives.rate
        candidates = [rates for rates in candidates if rates.true_positives.rate >= min_recall]
        if not (candidates and self.is_representative):
            return current
        best = min(candidates, key=lambda rates: (estimate_risk(rates), rates.spam_cutoff))
        lowers_risk = estimate_risk(best) < estimate_risk(current)
        raises_recall = best.true_positives.rate >= current.true_positives.rate + MIN_RECALL_GAIN
        return best if lowers_risk or raises_recall else current

    @property
    def recommendation_text(self) -> str:
        """The recommended cutoff and its rates, as text."""
        best = self.recommended_rates
        if not self.is_representative:
            return "Keep your cutoff: this mail is too unlike your live mail to choose another."
        if best == self.current_rates:
            return "Keep your cutoff: no other does clearly better on this mail."
        return (
            f"Recommended: {best.spam_cutoff}, which catches "
            f"{format_percent(best.true_positives.rate)} of this spam "
            f"and junks {best.false_positives.counts_text} ham "
            f"(up to {format_percent(best.false_positives.high)} of future ham)."
        )

    @property
    def cutoff_command_text(self) -> str:
        """A line with the command that sets the recommended cutoff, or "" if it is already set."""
        best = self.recommended_rates
        return (
            ""
            if best == self.current_rates
            else f"To keep it: spamlr cutoffs --spam {best.spam_cutoff}"
        )

    @property
    def roc_auc(self) -> float:
        """The probability that a random spam message scores higher than a random ham message."""
        return float(roc_auc_score(self.spam, self.scores))

    @property
    def metrics_summary(self) -> str:
        """ROC AUC, precision and recall, as one line of text."""
        rates = self.current_rates
        precision = (
            "" if rates.precision is None else f"precision {format_percent(rates.precision)}, "
        )
        recall = format_percent(rates.true_positives.rate)
        return f"ROC AUC {self.roc_auc:.5f}, {precision}recall {recall}"


def evaluate_dataset(
    repository: ModelRepository, dataset: Dataset, include_vocabulary: bool = False
) -> EvaluationResult:
    """Evaluate on `dataset` with the settings of `repository`, but not its training messages."""
    settings, directory = repository.get_model().metadata.settings, repository.directory
    cutoffs, examples = settings.cutoffs, dataset.examples
    labels = [example.training_label for example in examples]
    spam = np.array([label.label == "spam" for label in labels], bool)
    _validate_class_counts(spam, np.arange(len(spam)))
    trainer = Trainer(dataset.packed_tokens, labels, settings)
    groups = cluster_near_duplicates(trainer.matrix, len(spam))
    _validate_class_counts(spam, groups, " (near-duplicates count once)")

    def predict_splits(splits: list[Split]) -> HeldOutPredictions:
        thread_count = trainer.limit_thread_count(repository.worker_count)
        return cross_val_predict(trainer.fit_model, trainer.score_messages, splits, thread_count)

    def list_misclassifications(
        predictions: HeldOutPredictions, mask: Mask, limit: int
    ) -> list[Misclassification]:
        margins = _compute_margins(predictions.scores, spam)
        misclassifications = []
        for index in sorted(np.flatnonzero(mask).tolist(), key=margins.__getitem__)[:limit]:
            label, source = labels[index].label, examples[index].find_source(directory)
            message = examples[index].load_message(directory)
            verdict = cutoffs.classify_score(float(predictions.scores[index]))
            words, reasons = _explain_misclassification(
                message, label, trainer.matrix, predictions.models[index]
            )
            misclassifications.append(
                Misclassification(
                    source=source,
                    label=label,
                    verdict=verdict.verdict,
                    probability=verdict.probability,
                    sender=message.sender,
                    subject=message.subject,
                    words=words,
                    reasons=reasons,
                )
            )
        return misclassifications

    # Wrong labels are always detected by cross-validation, which scores every message.
    folds = make_group_folds(spam, groups)
    fold_predictions = predict_splits(folds)
    fold_margins = _compute_margins(fold_predictions.scores, spam)
    is_mislabeled = -fold_margins > np.where(
        spam,
        to_log_odds(MIN_MISLABELED_SPAM_PROBABILITY),
        to_log_odds(MIN_MISLABELED_HAM_PROBABILITY),
    )
    is_correction = np.array([example.is_correction for example in examples])
    is_unbiased = ~is_correction & ~is_mislabeled
    is_representative = not is_correction.any() or all(
        (is_unbiased & class_mask).sum() >= MIN_LIVE_CLASS_COUNT for class_mask in (spam, ~spam)
    )
    is_counted = is_unbiased if is_representative else ~is_mislabeled
    if min((is_counted & spam).sum(), (is_counted & ~spam).sum()) == 0:
        raise SpamlrError(
            "the model contradicts a whole class; check that the labels are not swapped"
        )

    plan, predictions = _plan_evaluation(examples, spam, is_counted, folds), fold_predictions
    if plan.splits is not folds:
        predictions = predict_splits(
            [Split(train & ~is_mislabeled, test) for train, test in plan.splits]
        )
    is_counted &= ~np.isnan(predictions.scores)
    ham_errors = is_counted & ~spam & (predictions.scores >= to_log_odds(cutoffs.ham))
    spam_errors = is_counted & spam & (predictions.scores < to_log_odds(cutoffs.spam))
    mistakes = list_misclassifications(predictions, ham_errors, MAX_MISTAKE_COUNT)
    mistakes += list_misclassifications(predictions, spam_errors, MAX_MISTAKE_COUNT)
    exclusions = _describe_exclusions(spam, is_mislabeled, is_correction, is_representative)
    return EvaluationResult(
        method=plan.method,
        description=" ".join((plan.description, *exclusions)),
        cutoffs=cutoffs,
        scores=predictions.scores[is_counted],
        spam=spam[is_counted],
        misclassified=mistakes,
        mislabeled=list_misclassifications(fold_predictions, is_mislabeled, MAX_MISLABELED_COUNT),
        top_words=_find_top_words(trainer, examples, directory) if include_vocabulary else ([], []),
        is_representative=is_representative,
    )


def _describe_exclusions(
    spam: Mask, is_mislabeled: Mask, is_correction: Mask, is_representative: bool
) -> Iterator[str]:
    if is_mislabeled.any():
        yield (
            f"The rates leave out {(is_mislabeled & ~spam).sum():,} ham and "
            f"{(is_mislabeled & spam).sum():,} spam that are probably mislabelled; any whose label "
            "is right is one more mistake."
        )
    if is_correction.any():
        treatment = "are left out" if is_representative else "make these rates look too bad"
        yield (
            f"Your {is_correction.sum():,} corrections are the filter's hardest mail, and "
            f"{treatment}. `spamlr stats` shows what happened to live mail."
        )


def _find_top_words(
    trainer: Trainer, examples: list[Example], directory: DataDirectory
) -> tuple[list[RankedWord], list[RankedWord]]:
    fitted = trainer.fit_model()
    tokens = resolve_token_texts(trainer, fitted, [], lambda i: examples[i].load_message(directory))
    model = Model.from_tokens(tokens, fitted.bias, ModelMetadata())
    labels = [example.training_label for example in examples]
    sample = [
        (pack_message_tokens(examples[index].load_message(directory)), labels[index])
        for index in select_newest_indices(labels)
    ]
    return select_top_words(model, count_sample_campaigns(sample, model), TOP_WORD_COUNT)


def _compute_margins(scores: Vector, spam: Mask) -> Vector:
    """Return the log-odds of each message's own label."""
    return np.where(spam, scores, -scores)


def _validate_class_counts(spam: Mask, groups: Indices, note: str = "") -> None:
    """Raise SpamlrError unless each class has MIN_CLASS_COUNT distinct `groups`."""
    counts = {"spam": len(set(groups[spam])), "ham": len(set(groups[~spam]))}
    shortfalls = [
        f"{MIN_CLASS_COUNT - count} more {label}"
        for label, count in counts.items()
        if count < MIN_CLASS_COUNT
    ]
    if shortfalls:
        raise SpamlrError(
            f"too few messages to evaluate: {counts['spam']:,} spam and {counts['ham']:,} ham"
            f"{note}; pass or train {' and '.join(shortfalls)}"
        )


def _plan_evaluation(
    examples: list[Example], spam: Mask, is_counted: Mask, folds: list[Split]
) -> _EvaluationPlan:
    """Select the rolling replay if the arrival times allow it, else cross-validation on `folds`."""
    arrivals = np.array([example.training_label.arrival or 0 for example in examples])
    arrival_order = np.argsort(arrivals, kind="stable")
    replay_splits = list(make_time_series_splits(spam, arrival_order, MIN_LIVE_CLASS_COUNT))
    is_tested = sum((split.test_mask for split in replay_splits), np.zeros(len(spam)))
    counts_text = f"{len(spam):,} messages ({(~spam).sum():,} ham, {spam.sum():,} spam)"
    if (arrivals == 0).mean() > MAX_UNDATED_FRACTION:
        reason = "dates are missing"
    elif any(
        class_tested.mean() < MIN_REPLAYED_FRACTION or class_tested.sum() < MIN_CLASS_COUNT
        for class_tested in (is_tested[is_counted & spam], is_tested[is_counted & ~spam])
    ):
        reason = "too little of the spam and the ham overlaps in time"
    else:
        description = (
            f"Replayed {counts_text} in order of arrival. {is_tested.sum():,.0f} were scored, each "
            "by a model that knew only earlier mail."
        )
        return _EvaluationPlan("replay", description, replay_splits)
    description = (
        f"Cross-validated {counts_text} in {FOLD_COUNT} folds, with near copies kept together, "
        f"because {reason}. Future mail will be somewhat harder than this."
    )
    return _EvaluationPlan("cross-validation", description, folds)


def _explain_misclassification(
    message: ParsedMail, label: Label, matrix: TokenMatrix, fitted: Weights
) -> tuple[list[str], list[str]]:
    """Return the token names and the group descriptions that contribute most against `label`."""
    weights = dict(zip(matrix.ids[fitted.columns].tolist(), fitted.weights.tolist(), strict=True))
    views = extract_views(render_message(message)).views
    tokens = {
        id: Token(family, text, weights[id], 0, 0)
        for view in views
        for id, (family, text) in resolve_token_ids(view.tokens, weights).items()
    }
    model = Model.from_tokens(tokens.values(), fitted.bias, ModelMetadata())
    view = max(views, key=lambda view: model.score_tokens(view.tokens))
    clues = model.explain_tokens(view.tokens).clues
    error_sign = 1 if label == "ham" else -1
    words = [clue.word for clue in clues if error_sign * clue.contribution > 0]
    listed, _ = select_listed_groups(group_contributions(clues, view), error_sign, MAX_REASON_COUNT)
    return words[:MAX_REASON_COUNT], [group.description.phrase for group in listed]
