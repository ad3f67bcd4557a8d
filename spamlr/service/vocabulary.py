"""Queries on a model's vocabulary: its strongest words, and the weight of a given word."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamlr.features.normalization import normalize_unicode, split_words
from spamlr.features.stop_words import FRAGMENTS, STOP_WORDS
from spamlr.model.labels import TrainingLabel
from spamlr.model.linear_model import Model, Token
from spamlr.service.model_repository import ModelRepository
lazy from spamlr.service.store_access import open_for_read
lazy from spamlr.training.campaigns import count_campaigns

WEIGHT_EXPONENT = 0.5  # at 1, words that occur in only a few hard messages would rank first
MIN_WEIGHT_FRACTION = 0.1  # of the largest weight among the candidates; less hardly moves a score
MIN_CAMPAIGN_COUNT = 2.5  # a word in fewer, if a class has many, is one campaign's filler
MAX_SAMPLE_CLASS_COUNT = 1000  # the newest messages of each class, which bounds the time
_HOST_OR_ADDRESS = re.compile(r"(?:\S+@)?[\w-]+(?:\.[\w-]+)*\.[^\W\d][\w-]+")

type CampaignCounts = list[tuple[float, float]]
"""For each of some tokens, how many spam and ham have it, if near-duplicates count once."""


class RankedWord(NamedTuple):
    """A token and the signed value that it is sorted by. Positive is towards spam."""

    token: Token
    strength: float


def list_tokens_by_weight(model: Model) -> list[Token]:
    """Return the vocabulary, from the highest weight to the lowest."""
    return sorted(model.iter_tokens(), key=lambda token: -token.weight)


def count_stored_campaigns(repository: ModelRepository, model: Model) -> CampaignCounts:
    """Count the tokens of `model` in the store's newest mail. The starter's counts are such."""
    if model.status.model == "starter":
        return [(token.spam, token.ham) for token in model.iter_tokens()]
    with open_for_read(repository.directory) as store, store.open_transaction(write=False):
        labels = store.get_newest_labels(MAX_SAMPLE_CLASS_COUNT)
        messages = list(zip(store.iter_packed_tokens(labels), labels.values(), strict=True))
    return count_sample_campaigns(messages, model)


def count_sample_campaigns(
    messages: list[tuple[bytes, TrainingLabel]], model: Model
) -> CampaignCounts:
    """Count the tokens of `model` in `messages`, which are packed and labeled."""
    is_spam = [label.label == "spam" for _, label in messages]
    return count_campaigns([tokens for tokens, _ in messages], is_spam, model)


def select_newest_indices(labels: list[TrainingLabel]) -> list[int]:
    """Return the indices of the MAX_SAMPLE_CLASS_COUNT newest `labels` of each class."""
    indices = sorted(range(len(labels)), key=lambda index: labels[index].arrival or 0)
    spam, ham = ([i for i in indices if labels[i].label == name] for name in ("spam", "ham"))
    return spam[-MAX_SAMPLE_CLASS_COUNT:] + ham[-MAX_SAMPLE_CLASS_COUNT:]


def select_top_words(
    model: Model,
    counts: CampaignCounts,
    limit: int,
    all_families: bool = False,
    by_weight: bool = False,
) -> tuple[list[RankedWord], list[RankedWord]]:
    """Return the `limit` spam words and ham words of most influence or, if `by_weight`, weight.

    influence = 100 · (frequency in its class − frequency in the other) · |weight| ^ WEIGHT_EXPONENT
    """
    # Some token occurs in nearly every message, so the largest count approximates a class's size.
    class_sizes = [max(1, *class_counts) for class_counts in zip(*counts, strict=True)]
    candidates = [
        (token, token_counts)
        for token, token_counts in zip(model.iter_tokens(), counts, strict=True)
        if all_families or _is_readable_word(token, by_weight)
    ]

    def rank_class(index: int, sign: int) -> list[RankedWord]:
        min_count = MIN_CAMPAIGN_COUNT if class_sizes[index] >= 10 * MIN_CAMPAIGN_COUNT else 1e-6
        words = []
        for token, token_counts in candidates:
            own, other = (token_counts[i] / class_sizes[i] for i in (index, 1 - index))
            if sign * token.weight > 0 and own > other and token_counts[index] >= min_count:
                influence = sign * 100 * (own - other) * abs(token.weight) ** WEIGHT_EXPONENT
                words.append(RankedWord(token, token.weight if by_weight else influence))
        weights = (abs(word.token.weight) for word in words if word.token.family == "word")
        min_weight = MIN_WEIGHT_FRACTION * min(1, max(weights, default=0))
        words = [word for word in words if abs(word.token.weight) >= min_weight]
        return sorted(words, key=lambda word: -abs(word.strength))[:limit]

    return (rank_class(0, 1), rank_class(1, -1)) if counts else ([], [])


def lookup_words(tokens: list[Token], queries: Iterable[str]) -> Iterator[tuple[str, Token | None]]:
    """Tokenize each query as mail is, and yield each name with its entry in `tokens` or None."""
    by_name = {token.name: token for token in tokens}
    for query in queries:
        query = query.encode(errors="replace").decode()
        if query in by_name or ":" in query.strip(":"):
            names = [query if query in by_name else query.lower()]
        elif _HOST_OR_ADDRESS.fullmatch(host := query.lower().lstrip("@")):
            candidates = (f"{family}:{host}" for family in ("from", "reply-to", "link"))
            names = [name for name in candidates if name in by_name] or [host]
        else:
            names = [word.decode() for word in split_words(normalize_unicode(query))] or [query]
        yield from ((name, by_name.get(name)) for name in names)


def _is_readable_word(token: Token, include_stop_words: bool) -> bool:
    """Return whether `token` is a body word, and not a fragment such as "ll" or "3d"."""
    name = token.name
    is_word = name.isalpha() and len(name) > 2 if name.isascii() else len(token.text) > 3
    is_word &= name not in FRAGMENTS
    return token.family == "word" and is_word and (include_stop_words or name not in STOP_WORDS)
