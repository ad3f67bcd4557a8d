"""A training message as the store serializes it."""

from compression import zstd
from functools import lru_cache
from threading import get_ident
from typing import NamedTuple

import orjson

from spamlr.mail.message import ParsedMail

ID_IN_JSON_LIST = "id IN (SELECT value FROM json_each(?))"
"""An SQL condition on a JSON array of ids, which is much faster than a statement for each id."""


class MessageRecord(NamedTuple):
    """Enough of a message to train on it without its file. `tokens` and `sender_hash` are caches.

    The field order is the column order of the `staged` table.
    """

    id: str
    header_hash: str | None
    arrival: float | None
    sender_hash: int | None
    tokens: bytes
    content: bytes
    token_texts: bytes = b""
    """Staged, but never stored. They name the vocabulary faster than `content` can."""

    @classmethod
    def from_message(cls, message: ParsedMail, sender_hash: int, tokens: bytes) -> MessageRecord:
        """Build the record of `message`, whose packed tokens are `tokens`."""
        return cls(
            message.compute_content_hash(),
            message.compute_header_hash(),
            message.parse_arrival_time(),
            sender_hash,
            tokens,
            serialize_content(message),
        )


def serialize_content(message: ParsedMail) -> bytes:
    """Return `message` as a zstd frame of JSON."""
    fields = [message.headers, message.texts, message.attachments, message.alternatives]
    if message.documents:  # otherwise the bytes equal format 3's, so retraining replaces nothing
        fields.append(message.documents)
    return _get_compressor(get_ident()).compress(
        orjson.dumps(fields), zstd.ZstdCompressor.FLUSH_FRAME
    )


def deserialize_content(content: bytes) -> ParsedMail:
    """Invert `serialize_content`. Raise ValueError if `content` is corrupt."""
    try:
        headers, *part_lists = orjson.loads(zstd.decompress(content))
    except zstd.ZstdError as error:
        raise ValueError("a stored message cannot be decompressed") from error
    return ParsedMail(
        headers, *([(content_type, text) for content_type, text in parts] for parts in part_lists)
    )


@lru_cache(8)
def _get_compressor(thread_id: int) -> zstd.ZstdCompressor:
    """Return the compressor of `thread_id`. Compressors are slow to create and stateful."""
    parameter = zstd.CompressionParameter
    return zstd.ZstdCompressor(options={parameter.compression_level: 1, parameter.checksum_flag: 1})
