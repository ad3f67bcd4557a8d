"""Resolving a fitted model's token ids to texts, from other models or else from the messages."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import batched

from spamlr.features import tokenizer
from spamlr.mail.message import ParsedMail
from spamlr.model import token_hashing
from spamlr.model.linear_model import Model, Token
from spamlr.model.metadata import ModelMetadata
from spamlr.model.starter import load_starter_model
from spamlr.parallel import parallel_map
from spamlr.training.corrections import get_reserved_count
from spamlr.training.feature_matrix import Mask, Weights
from spamlr.training.trainer import Trainer

MESSAGE_BATCH_SIZE = 32


def resolve_token_texts(
    trainer: Trainer,
    fitted: Weights,
    known_models: list[Model],
    load_message: Callable[[int], ParsedMail | None],
    worker_count: int = 1,
    load_texts: Callable[[int], bytes] | None = None,
) -> list[Token]:
    """Return the tokens of `fitted` in order, with their texts and class counts.

    `load_message` takes a message's index in `trainer`. So does `load_texts`, which returns
    its packed token texts if they are cached. A token with no known text is omitted.
    """
    token_ids = trainer.matrix.ids[fitted.columns].tolist()
    unresolved = set(token_ids)
    resolved: dict[int, tuple[str, bytes]] = {}
    for model in *known_models, load_starter_model():
        if unresolved:
            resolved |= token_hashing.resolve_token_ids(model.get_vocabulary(), unresolved)
            unresolved.difference_update(resolved)

    def select_messages() -> list[int]:
        columns = fitted.columns[[id in unresolved for id in token_ids]]
        return trainer.matrix.select_covering_messages(columns, len(trainer.spam))

    if load_texts:
        for index in select_messages():
            for tokens in token_hashing.unpack_token_texts(load_texts(index)):
                resolved |= token_hashing.resolve_token_ids(tokens, unresolved)
        unresolved.difference_update(resolved)
    batches = (
        list(filter(None, map(load_message, indices)))
        for indices in batched(select_messages(), MESSAGE_BATCH_SIZE, strict=False)
    )
    for texts in parallel_map(partial(_find_token_texts, unresolved), batches, worker_count):
        resolved |= texts

    spam_counts, ham_counts = _count_by_class(trainer, fitted)
    entries = zip(token_ids, fitted.weights.tolist(), spam_counts, ham_counts, strict=True)
    return [
        Token(*resolved[id], weight, spam_count, ham_count)
        for id, weight, spam_count, ham_count in entries
        if id in resolved
    ]


def _count_by_class(
    trainer: Trainer, fitted: Weights, message_mask: Mask | bool = True
) -> Iterator[list[int]]:
    """Yield the count of each token of `fitted` in the spam, and in the ham, of `message_mask`."""
    for class_mask in trainer.spam, ~trainer.spam:
        counts = trainer.matrix.count_in_first_views(class_mask & message_mask)
        yield counts[fitted.columns].astype(int).tolist()


def _find_token_texts(
    token_ids: set[int], messages: Iterable[ParsedMail]
) -> dict[int, tuple[str, bytes]]:
    """Return the family and text of each of `token_ids` that occurs in `messages`."""
    resolved: dict[int, tuple[str, bytes]] = {}
    for message in messages:
        for tokens in tokenizer.tokenize_views(message):
            resolved |= token_hashing.resolve_token_ids(tokens, token_ids)
    return resolved


def prune_vocabulary(base: Model, metadata: ModelMetadata) -> Model:
    """Return `base` without its smallest weights, leaving capacity for the corrections' tokens."""
    limit = metadata.settings.vocabulary_limit
    limit -= get_reserved_count(limit)
    tokens = sorted(base.iter_tokens(), key=lambda token: -abs(token.weight))
    return Model.from_tokens(tokens[:limit], base.bias, metadata)


def add_base_counts(
    tokens: list[Token], base: Model, trainer: Trainer, fitted: Weights, is_recent: Mask
) -> Iterator[Token]:
    """Yield `tokens` with the counts of `base` plus those of the `is_recent` messages."""
    base_tokens = {(token.family, token.text): token for token in base.iter_tokens()}
    spam_counts, ham_counts = _count_by_class(trainer, fitted, is_recent)
    # The tokens from `base` come first, and all of them were resolved.
    for token, spam_count, ham_count in zip(tokens, spam_counts, ham_counts, strict=False):
        if old := base_tokens.get((token.family, token.text)):
            token = token._replace(spam=old.spam + spam_count, ham=old.ham + ham_count)
        yield token
