"""Classification rates with confidence intervals."""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

from spamlr.model.verdict import Cutoffs, to_log_odds
from spamlr.training.feature_matrix import Mask
from spamlr.training.loss import Vector

_HAM, _UNSURE, _SPAM = range(3)  # the verdicts, by increasing score


class Rate(NamedTuple):
    """`number` divided by `of`, with its 95% Wilson interval."""

    numerator: int
    denominator: int
    rate: float
    low: float
    high: float

    @classmethod
    def from_mask(cls, mask: Mask) -> Self:
        """Return the fraction of `mask` that is True."""
        return cls.from_counts(int(mask.sum()), len(mask))

    @classmethod
    def from_counts(cls, count: int, total: int) -> Self:
        """Return the rate of `count` in `total`."""
        low, high = binomtest(count, total).proportion_ci(method="wilson")
        return cls(count, total, count / total, float(low), float(high))

    @property
    def counts_text(self) -> str:
        """The counts as text, such as "3 of 4,150"."""
        return f"{self.numerator:,} of {self.denominator:,}"

    @property
    def interval_text(self) -> str:
        """The rate and its interval as text, such as "0.07% (0.02% to 0.21%)"."""
        rate, low, high = map(format_percent, (self.rate, self.low, self.high))
        return f"{rate} ({low} to {high})"


class ConfusionRates(NamedTuple):
    """The verdict rates of each class at one pair of cutoffs."""

    spam_cutoff: float
    """The spam cutoff."""
    false_positives: Rate
    """False positives: ham classified as spam."""
    true_positives: Rate
    """True positives: spam classified as spam."""
    ham_unsure: Rate
    spam_unsure: Rate

    @staticmethod
    def from_scores(scores: Vector, spam: Mask, cutoffs: Cutoffs) -> ConfusionRates:
        """Return the rates at `cutoffs` for messages with `scores` and the true labels `spam`."""
        verdicts = np.digitize(scores, [to_log_odds(cutoffs.ham), to_log_odds(cutoffs.spam)])
        labels = np.where(spam, _SPAM, _HAM)
        counts = confusion_matrix(labels, verdicts, labels=[_HAM, _UNSURE, _SPAM])

        def compute_rate(label: int, verdict: int) -> Rate:
            return Rate.from_counts(int(counts[label, verdict]), int(counts[label].sum()))

        return ConfusionRates(
            spam_cutoff=cutoffs.spam,
            false_positives=compute_rate(_HAM, _SPAM),
            true_positives=compute_rate(_SPAM, _SPAM),
            ham_unsure=compute_rate(_HAM, _UNSURE),
            spam_unsure=compute_rate(_SPAM, _UNSURE),
        )

    @property
    def precision(self) -> float | None:
        """The fraction of spam verdicts that are correct, or None if there are none."""
        positive_count = self.true_positives.numerator + self.false_positives.numerator
        return self.true_positives.numerator / positive_count if positive_count else None

    def get_named_rates(self) -> dict[str, Rate]:
        """Return the four rates by display name."""
        return {
            "Ham junked": self.false_positives,
            "Spam caught": self.true_positives,
            "Ham left unsure": self.ham_unsure,
            "Spam left unsure": self.spam_unsure,
        }


def format_percent(fraction: float) -> str:
    """Format `fraction` with one decimal, or with two if it is within 1% of 0 or 1."""
    return f"{fraction:.2%}" if 1e-9 < min(fraction, 1 - fraction) < 0.01 else f"{fraction:.1%}"
