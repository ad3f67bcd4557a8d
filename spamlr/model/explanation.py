"""Token contributions, grouped under phrases that a person can check against the message."""

from collections import defaultdict
from typing import NamedTuple

from spamlr.features.descriptions import Description, TokenDescriber
from spamlr.features.families import TOPICS
from spamlr.features.tokenizer import View
from spamlr.model.linear_model import Clue
from spamlr.model.sender_rules import Rule
from spamlr.model.verdict import Verdict

VERDICT_PHRASES = {"spam": "This is spam", "ham": "This is ham", "unsure": "spamlr is unsure"}
MIN_TIE_RATIO = 0.8  # of the second topic's total to the first's
MIN_LEADING_CLUE_FRACTION = 0.12  # of all the evidence in the direction of the score


class ContributionGroup(NamedTuple):
    """The summed contribution of the tokens with one description. Positive is towards spam."""

    description: Description
    contribution: float
    token_names: list[str]


class Cause(NamedTuple):
    """What a score mostly comes from."""

    topics: list[str]
    """The one of TOPICS that contributes most, or two that tie, or none."""
    leading_phrase: str
    """The strongest evident clue, or "" if the score comes from many weak ones."""


def group_contributions(clues: list[Clue], view: View) -> list[ContributionGroup]:
    """Sum the `clues` that have the same description, and sort them by absolute contribution."""
    describer, members = TokenDescriber(view), defaultdict(list)
    for clue in clues:
        family, separator, text = clue.word.partition(":")
        family, text = (family, text) if separator and family else ("word", clue.word)
        members[describer.describe_token(family, text)].append(clue)
    groups = (
        ContributionGroup(description, total, [clue.word for clue in group])
        for description, group in members.items()
        if (total := sum(clue.contribution for clue in group))
    )
    return sorted(groups, key=lambda group: -abs(group.contribution))


def sum_by_topic(groups: list[ContributionGroup]) -> dict[str, float]:
    """Return the total contribution of each of TOPICS."""
    return {
        topic: sum(group.contribution for group in groups if group.description.topic == topic)
        for topic in TOPICS
    }


def select_listed_groups(
    groups: list[ContributionGroup], sign: int, limit: int
) -> tuple[list[ContributionGroup], list[ContributionGroup]]:
    """Split the `groups` with `sign` into the `limit` to list, evident ones first, and the rest."""
    same_sign = [group for group in groups if sign * group.contribution > 0]
    evident = [group for group in same_sign if group.description.is_evident][:limit]
    # A technical clue displaces only the weakest evident ones, so that a strong one is not hidden.
    listable = [group for group in same_sign if group.description.phrase][:limit]
    technical = [group for group in listable if not group.description.is_evident][: limit // 3]
    listed = evident[: limit - len(technical)] + technical
    return listed, [group for group in same_sign if group not in listed]


def find_cause(groups: list[ContributionGroup], score: float) -> Cause:
    """Return what the `groups` that agree with the sign of `score` mostly are."""
    sign = 1 if score > 0 else -1
    totals = {topic: sign * total for topic, total in sum_by_topic(groups).items()}
    ranked = sorted((topic for topic in TOPICS if totals[topic] > 0), key=lambda t: -totals[t])
    topics = [topic for topic in ranked[:2] if totals[topic] >= MIN_TIE_RATIO * totals[ranked[0]]]
    agreeing = [group for group in groups if sign * group.contribution > 0]
    minimum = MIN_LEADING_CLUE_FRACTION * sum(abs(group.contribution) for group in agreeing)
    strong = [g for g in agreeing if g.description.phrase and abs(g.contribution) >= minimum]
    leading = min(strong, key=lambda group: not group.description.is_evident, default=None)
    return Cause(topics, leading.description.phrase if leading else "")


def format_summary(verdict: Verdict, groups: list[ContributionGroup], rule: Rule | None) -> str:
    """Return `verdict` and its cause in one or two sentences."""
    opening = VERDICT_PHRASES[verdict.verdict]
    probability = f"{format_probability(verdict.probability)} chance of spam"
    if rule:
        action = "blocked" if rule.label == "spam" else "allowed"
        return f"{opening}, because you {action} {rule.sender}; the model gives {probability}."
    topics, leading_phrase = find_cause(groups, verdict.score)
    if not topics:
        return f"{opening} ({probability})."
    cause = f"mostly for its {topics[0]}"
    if len(topics) == 2:
        cause = f"for its {topics[0]} and its {topics[1]} about equally"
    detail = "It comes from many weak clues, and no single one decides."
    if leading_phrase:
        detail = f"A strong clue: {leading_phrase}."
    return f"{opening} ({probability}), {cause}. {detail}"


def format_probability(probability: float) -> str:
    """Return `probability` as a percentage that never rounds to 0 or 100."""
    if probability > 0.999:
        return "over 99.9%"
    return "under 0.1%" if probability < 0.001 else f"{probability:.1%}"
