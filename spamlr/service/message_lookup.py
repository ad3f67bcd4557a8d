"""Mapping between stored messages and their sources, which may be deleted or parse differently."""

import os
from collections.abc import Iterable, Iterator

from spamlr.errors import MailError
from spamlr.features.tokenizer import tokenize_message
from spamlr.imap.state.accounts import load_message_data
from spamlr.mail.containers.inline_blocks import extract_inline_blocks
from spamlr.mail.message import Label, ParsedMail
from spamlr.service.batch import parse_messages
from spamlr.service.store_access import open_for_read
from spamlr.sources import discovery
from spamlr.sources.types import (
    ACCOUNT_SOURCE_PREFIX,
    INTERNAL_SOURCE_PREFIXES,
    STORED_SOURCE_PREFIX,
    Mail,
    Skipped,
    SourceItem,
)
from spamlr.store.data_directory import DataDirectory
from spamlr.store.messages import MessageRepository

# Of the shorter parse's words. A better parser repairs a few words as well as adding some.
MIN_SHARED_WORD_FRACTION = 0.8


def find_stored_id(store: MessageRepository, message: ParsedMail, path: str | None = None) -> str:
    """Return the id under which an earlier parser stored `message`, else its content hash."""
    id = message.compute_content_hash()
    if store.get_label(id):
        return id
    for old_id in store.find_outdated_parses(message.compute_header_hash(), path):
        if (stored := store.load_message(old_id)) and _is_same_message(stored, message):
            return old_id
    return id


def find_stored_label(directory: DataDirectory, message: ParsedMail) -> tuple[str, Label] | None:
    """Return the `learned:ID` path and the label of `message`, or None if it is not stored."""
    if not directory.has_store():
        return None
    with open_for_read(directory) as store:
        stored = store.get_label(id := find_stored_id(store, message))
    return stored and (STORED_SOURCE_PREFIX + id, stored.label)


def find_source(store: MessageRepository, id: str) -> str:
    """Return a PATH for message `id`: its file if that still holds it, else `learned:ID`."""
    for path in filter(os.path.isfile, store.list_source_paths(id)):
        item = next(discovery.find_messages(path), None)
        if isinstance(item, Mail) and item.source == path:
            try:
                if find_stored_id(store, item.parse_content(), path) == id:
                    return path
            except MailError:
                continue
    return STORED_SOURCE_PREFIX + id


def load_stored_message(directory: DataDirectory, source: str) -> SourceItem:
    """Return the message that `source`, a `learned:ID` or `imap:ID` path, names."""
    id, is_in_account = source.partition(":")[2], source.startswith(ACCOUNT_SOURCE_PREFIX)
    if is_in_account and (data := load_message_data(directory, id)):
        return Mail(source, data)
    if directory.has_store():
        with open_for_read(directory) as store:
            if message := store.load_message(id):
                return Mail(source, b"", parsed=message)
    if is_in_account:
        return Skipped(source, "that message has left the server, or was forgotten")
    return _make_not_found(source)


def resolve_message_ids(
    store: MessageRepository | None, paths: Iterable[str], worker_count: int
) -> tuple[set[str], list[Skipped]]:
    """Return the ids of the messages that are at `paths`, or were there when they were stored."""
    ids: set[str] = set()

    def iter_existing_items() -> Iterator[SourceItem]:
        for path in paths:
            # A path such as inbox.mbox:17 means only the message that has that index now.
            is_member = not os.path.exists(path) and discovery.find_container(path)
            former_ids = (
                store.find_by_path(os.path.abspath(path)) if store and not is_member else []
            )
            ids.update(former_ids)
            if path.startswith(INTERNAL_SOURCE_PREFIXES):
                ids.add(path.partition(":")[2])
            elif path == discovery.STDIN or discovery.find_container(path):
                yield from discovery.find_messages(path)
            elif not former_ids:
                yield _make_not_found(path)

    skipped = []
    for result in parse_messages(iter_existing_items(), worker_count):
        if isinstance(result, Skipped):
            skipped.append(result)
        else:
            mail, message = result
            path = os.path.abspath(mail.source)
            ids.add(
                find_stored_id(store, message, path) if store else message.compute_content_hash()
            )
    return ids, skipped


def _is_same_message(first: ParsedMail, second: ParsedMail) -> bool:
    """Return whether Date and Message-ID agree, and one parse has most words of the other."""
    for name in "date", "message-id":
        if len({first.headers.get(name), second.headers.get(name)} - {None}) > 1:
            return False
    first_words, second_words = map(_extract_words, (first, second))
    shorter_length = min(len(first_words), len(second_words))
    return len(first_words & second_words) >= MIN_SHARED_WORD_FRACTION * shorter_length


def _extract_words(message: ParsedMail) -> set[bytes]:
    """Return the words of `message`, but none of the uuencoded lines that format 1 kept as text."""
    texts = [(media_type, extract_inline_blocks(text)[0]) for media_type, text in message.texts]
    return set(tokenize_message(message._replace(texts=texts))["word"])


def _make_not_found(source: str) -> Skipped:
    return Skipped(source, "no such file, and no learned message has that path; check the path")
