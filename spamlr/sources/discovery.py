"""Resolves a path to messages: a file, directory, index file, or one message in a mailbox."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from spamlr.errors import MailError
from spamlr.filesystem import quote_shell_argument
from spamlr.mail.message import Label
from spamlr.sources.archives import SourceFile, describe_read_error, unpack_stream, walk_files
from spamlr.sources.formats import read_messages
from spamlr.sources.index import is_index, read_index
from spamlr.sources.label_policy import DELETED_REASON
from spamlr.sources.types import Mail, Skipped, SourceItem
lazy from spamlr.sources.labeler import MessageLabeler

STDIN = "-"


def find_messages(path: str) -> Iterator[SourceItem]:
    """Iterate over the messages in a file, directory, mailbox or archive, or one member of it."""
    return _read_path(path, infer_labels=False)


def find_stream_messages(name: str, stream: IO[bytes]) -> Iterator[SourceItem]:
    """Iterate over the messages in `stream`, which is the content of a file called `name`."""
    return _read_files(
        unpack_stream(name, (), stream), STDIN, infer_labels=False, use_root_name=False
    )


def find_labeled_messages(path: str) -> Iterator[SourceItem]:
    """Iterate over the messages at `path`, with the labels that their locations imply, if any."""
    return _read_path(path, infer_labels=True)


def find_messages_as(path: str, label: Label) -> Iterator[SourceItem]:
    """Yield the messages at `path` with the user's `label`, skipping any that contradict it."""
    check_conflicts = os.path.exists(path)  # a single member of a mailbox always accepts `label`
    for item in _read_path(path, infer_labels=check_conflicts, use_root_name=False):
        if isinstance(item, Skipped):
            yield item
        elif check_conflicts and label == "ham" and item.reason == DELETED_REASON:
            yield Skipped(item.source, "in Trash or marked as deleted", failed=False)
        elif check_conflicts and item.label not in (None, label) and not item.presumed:
            reason = f"given as {label}, but it is in {item.folder}; pass its own path to override"
            yield Skipped(item.source, reason)
        else:
            yield item._replace(
                label=label, by_user=True, folder=f"--{label}", reason="", evidence=None
            )


def find_container(source: str) -> str | None:
    """Return `source` if it exists, else the mailbox or archive that contains it, else None."""
    if os.path.exists(source):
        return source
    container = re.sub(r":\d+$", "", source)
    while not os.path.exists(container) and container != os.path.dirname(container):
        container = os.path.dirname(container)
    return container if os.path.isfile(container) else None


def _read_path(
    path: str, infer_labels: bool, use_root_name: bool = True, is_index_entry: bool = False
) -> Iterator[SourceItem]:
    """Yield the messages at `path`. See `MessageLabeler` for `use_root_name`."""
    path = path.replace("/", os.sep)
    index_path = os.path.join(path, "index") if infer_labels and os.path.isdir(path) else path
    if path == STDIN:
        files = unpack_stream(STDIN, (), sys.stdin.buffer)
        yield from _read_files(files, STDIN, infer_labels, use_root_name)
    elif (container := find_container(path) or path) != path:
        yield from _read_members(container, path, infer_labels, is_index_entry)
    elif not _is_index_path(index_path):
        yield from _read_files(walk_files(path), path, infer_labels, use_root_name)
    elif is_index_entry:
        yield Skipped(path, "an index cannot list an index; remove that line")
    else:
        yield from _read_indexed_messages(index_path, path)


def _read_files(
    files: Iterator[SourceFile | Skipped], root: str, infer_labels: bool, use_root_name: bool
) -> Iterator[SourceItem]:
    labeler = MessageLabeler(root, use_root_name) if infer_labels else None
    is_directory = os.path.isdir(root)
    for file in files:
        if isinstance(file, Skipped):
            yield file
            continue
        allow_tables = not is_directory and len(file.relative_parts) <= 1
        for item in read_messages(file, allow_tables):
            if isinstance(item, Mail):
                item = item._replace(on_disk=root != STDIN)
                item = labeler.label_message(file, item) if labeler else item
            yield item


def _is_index_path(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with suppress(MailError):
        for file in walk_files(path):
            return isinstance(file, SourceFile) and not file.relative_parts and is_index(file)
    return False


def _read_indexed_messages(index_path: str, root: str) -> Iterator[SourceItem]:
    """Yield the listed messages and then, if `root` is the index's directory, the unlisted ones."""
    try:
        entries = [
            entry
            for file in walk_files(index_path)
            if isinstance(file, SourceFile)
            for entry in read_index(file)
        ]
    except MailError as error:
        yield describe_read_error(index_path, error)
        return
    for label, path in entries:
        for item in _read_path(path, infer_labels=False, is_index_entry=True):
            if isinstance(item, Mail):
                item = item._replace(label=label, folder=f"{label} lines")
            yield item
    if root != index_path:
        listed_paths = {os.path.normpath(find_container(path) or path) for _, path in entries}
        files = walk_files(root, lambda path: os.path.normpath(path) in listed_paths)
        for item in _read_files(files, root, infer_labels=False, use_root_name=False):
            if isinstance(item, Mail):
                yield item._replace(folder="not in the index")


def _read_members(
    container: str, path: str, infer_labels: bool, is_index_entry: bool
) -> Iterator[SourceItem]:
    """Yield the messages of the mailbox or archive `container` that are at or below `path`."""
    has_match = False
    for item in _read_path(container, infer_labels, is_index_entry=is_index_entry):
        is_exact_match = path in (item.source, f"{item.source}:1")
        if is_exact_match or item.source.startswith((f"{path}:", os.path.join(path, ""))):
            has_match = True
            yield item
            if is_exact_match:
                return
    if not has_match:
        command = f"spamlr classify {quote_shell_argument(container)}"
        yield Skipped(path, f"no such message; `{command}` lists the messages in that file")
