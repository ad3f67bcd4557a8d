"""The trainer's hyperparameters. docs/accuracy.md has their ablations."""

from typing import NamedTuple


class Hyperparameters(NamedTuple):
    """`scripts/benchmark_accuracy.py --sweep` tries other values."""

    # Regression.
    prior_std: float = 9
    """The prior std of the weight of a token that occurs once and favors neither class."""
    prior_std_slope: float = 0.33
    """Its relative increase for each unit of log ratio between a token's rates in the classes."""
    frequency_exponent: float = 0.3
    """It falls with this power of a token's count, since common tokens correlate."""
    joint_weight: float = 1.35
    """The factor of the fit on all tokens. It exceeds 1 because the priors shrink that fit."""
    text_group_weight: float = 0.2
    """The factor of the fits on the body alone and on the heading alone."""
    other_group_weight: float = 0.08
    """The same for the other groups, whose few tokens generalize less to new kinds of ham."""

    # The starter.
    half_count: float = 3
    """The count of a class, or of a token, at which the user's mail has half of its full effect."""
    unseen_token_weight: float = 0.6
    """The starter's factor for a token that the user's mail lacks. It covers new types of mail."""
    rehearsal_score_bonus: float = 1
    """A starter token's bonus in feature selection, per square root of its count in the samples."""

    # Calibration.
    slope_prior_std: float = 0.078
    """Around 1. With a larger one, a few wrong labels lower every score."""
    offset_prior_std: float = 0.9
    imbalance_penalty: float = 6.2
    """The most that the bias moves towards ham when ham is scarce."""

    # Rehearsal.
    update_prior_std: float = 1.7
    """The prior std of an update to a weight, here and for corrections."""
    rehearsal_ham_weight: float = 3
    """A ham sample's weight. It is the larger because a false positive costs more."""
    rehearsal_spam_weight: float = 1.5
    rehearsal_user_weight: float = 0.1
    """The weight with which each of the user's messages holds its score."""

    known_name_weight: float = 3
    """The evidence of a known sender's name from another origin. Alone it leaves a note as ham."""

    # Corrections: the labels whose source is LabelSource.USER_CORRECTION.
    correction_frequency_exponent: float = 0.8
    """Large, so that a correction rests on its message's rare tokens."""
    correction_margin: float = 0.5
    """The score margin beyond the cutoff, so that a near-duplicate gets the same verdict."""
    correction_sender_margin: float = 12
    """The additional margin for a corrected sender, which outweighs its next mail's wording."""
