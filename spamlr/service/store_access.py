"""Opening the store with this release's tokenizer, and building the records that it holds."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import batched, chain

from spamlr.features import tokenizer
from spamlr.features.domains import get_address_domain, is_webmail
from spamlr.mail.message import ParsedMail
from spamlr.model.token_hashing import pack_tokens
from spamlr.parallel import parallel_map
from spamlr.store.data_directory import DataDirectory, ReadOnlyStoreError
from spamlr.store.database import open_database, open_in_memory_copy
from spamlr.store.messages import MessageRepository
from spamlr.store.record import MessageRecord

RETOKENIZE_BATCH_LENGTH = 64


def pack_message_tokens(message: ParsedMail) -> bytes:
    """Return the tokens of every view of `message`, in their stored form."""
    return pack_tokens(*tokenizer.tokenize_views(message))


def make_record(tokenized: tokenizer.TokenizedMail) -> MessageRecord:
    """Return a message in its stored form."""
    return MessageRecord.from_message(tokenized.message, *_pack_caches(tokenized))


@contextmanager
def open_for_write(directory: DataDirectory, worker_count: int = 1) -> Iterator[MessageRepository]:
    """Open the store, creating, migrating and retokenizing it on `worker_count` processes."""
    with open_database(directory, tokenizer.VERSION) as store:
        yield _retokenize_if_outdated(store, worker_count)


@contextmanager
def open_for_read(directory: DataDirectory) -> Iterator[MessageRepository]:
    """Open an existing store. If it is outdated and read-only, upgrade a copy in memory."""
    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_for_write(directory))
        except ReadOnlyStoreError:
            copy = stack.enter_context(open_in_memory_copy(directory, tokenizer.VERSION))
            store = _retokenize_if_outdated(copy)
        yield store


def create_store(directory: DataDirectory) -> None:
    """Create or upgrade the store. Raise StoreError if it is corrupt or not writable."""
    with open_for_write(directory):
        pass


def _pack_caches(tokenized: tokenizer.TokenizedMail) -> tuple[int, bytes]:
    """Return the hash of the sender's domain, or of a webmail address, and the packed tokens."""
    domain = get_address_domain(address := tokenized.original.sender.address)
    sender_hash = zlib.crc32((address if is_webmail(domain) else domain).encode())
    return sender_hash, pack_tokens(*(view.tokens for view in tokenized.views))


def _retokenize_batch(messages: Iterable[ParsedMail]) -> list[tuple[int, bytes]]:
    return [_pack_caches(tokenizer.extract_views(tokenizer.render_message(m))) for m in messages]


def _retokenize_if_outdated(store: MessageRepository, worker_count: int = 1) -> MessageRepository:
    """The version only increases, so two releases never retokenize one store in turn."""

    def tokenize_all(messages: Iterator[ParsedMail]) -> Iterator[tuple[int, bytes]]:
        batches = batched(messages, RETOKENIZE_BATCH_LENGTH, strict=False)
        return chain.from_iterable(parallel_map(_retokenize_batch, batches, worker_count))

    if store.settings.get_metadata().tokenizer_version < tokenizer.VERSION:
        with store.open_transaction():
            if store.settings.get_metadata().tokenizer_version < tokenizer.VERSION:
                store.retokenize_messages(tokenize_all)
    return store
