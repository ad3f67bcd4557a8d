"""Resolving what a caller gives, a PATH or a message in memory, to Mail."""

import os
from collections.abc import Iterator
from typing import SupportsBytes

from spamlr.mail.message import Label
from spamlr.sources.types import INTERNAL_SOURCE_PREFIXES, Mail, SourceItem, get_single_message
from spamlr.store.data_directory import DataDirectory
lazy from spamlr.service.message_lookup import load_stored_message
lazy from spamlr.sources import discovery

type Content = bytes | str | os.PathLike[str] | SupportsBytes
"""A whole message or plain text, the path of one message, or an `email.message.Message`."""


def read_path(directory: DataDirectory, path: str) -> Iterator[SourceItem]:
    """Yield the messages at `path`, without the cost of inferring their labels."""
    if path.startswith(INTERNAL_SOURCE_PREFIXES):
        return iter([load_stored_message(directory, path)])
    return discovery.find_messages(path)


def read_labeled_path(
    directory: DataDirectory, path: str, label: Label | None
) -> Iterator[SourceItem]:
    """Yield the messages at `path` with the user's `label` or, if None, with inferred labels."""
    if path.startswith(INTERNAL_SOURCE_PREFIXES):
        item = load_stored_message(directory, path)
        yield item._replace(label=label, by_user=True) if isinstance(item, Mail) else item
    elif label:
        yield from discovery.find_messages_as(path, label)
    else:
        yield from discovery.find_labeled_messages(path)


def read_content(directory: DataDirectory, content: Content) -> Mail:
    """Return `content` as Mail. Raise MailError if it is a path without exactly one message."""
    if isinstance(content, os.PathLike):
        path = os.fspath(content)
        mail = get_single_message(read_path(directory, path), path)
        return Mail(path, mail.data, parsed=mail.parsed)
    if isinstance(content, str):
        return Mail("", content.encode(errors="replace"))
    try:
        return Mail("", bytes(content))
    except UnicodeEncodeError:  # an email.message.Message that was parsed from a str
        return Mail("", str(content).encode(errors="replace"))
