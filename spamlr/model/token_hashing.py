"""Tokens as 64-bit hashes, so that a refit does not tokenize the mail again. Imports no numpy."""

import marshal
from array import array
from collections.abc import Container, Iterable, Iterator
from itertools import repeat

from xxhash import xxh3_64_intdigest

from spamlr.features.families import GROUPS, Tokens, count_tokens

SPARE_BITS = 25
"""A token id is its hash without these low bits, where the matrix stores a group and a row."""


def pack_tokens(*views: Tokens) -> bytes:
    """Serialize each view as uint64 values: the token count of each group, then the hashes."""
    values: list[int] = []
    for tokens in views:
        values += [count_tokens(group, tokens) for group in GROUPS]
        for group in GROUPS:
            for family in group.families:
                if texts := tokens.get(family):
                    values += hash_tokens(family, texts)
    return array("Q", values).tobytes()


def unpack_tokens(packed: bytes) -> array[int]:
    """Return the values that `pack_tokens` serialized."""
    return array("Q", packed)


def pack_token_texts(*views: Tokens) -> bytes:
    """Serialize `views` for this process. Unpacking is ten times as fast as tokenizing again."""
    return marshal.dumps(
        [{family: b"\n".join(texts) for family, texts in view.items() if texts} for view in views]
    )


def unpack_token_texts(packed: bytes) -> list[Tokens]:
    """Invert `pack_token_texts`. An empty `packed` has no views."""
    views = marshal.loads(packed) if packed else []
    return [{family: texts.split(b"\n") for family, texts in view.items()} for view in views]


def hash_tokens(family: str, texts: Iterable[bytes]) -> Iterator[int]:
    """Yield the hash of each of `texts`, seeded by `family`."""
    return map(xxh3_64_intdigest, texts, repeat(xxh3_64_intdigest(family.encode())))


def resolve_token_ids(tokens: Tokens, token_ids: Container[int]) -> dict[int, tuple[str, bytes]]:
    """Return the family and text of each of `token_ids` that occurs in `tokens`."""
    return {
        token_hash >> SPARE_BITS: (family, text)
        for family, texts in tokens.items()
        for text, token_hash in zip(texts, hash_tokens(family, texts), strict=True)
        if token_hash >> SPARE_BITS in token_ids
    }
