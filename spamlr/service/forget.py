"""Removing messages from the training data, and their text from the store."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import NamedTuple

from spamlr.imap.state.accounts import clear_accounts, purge_messages
from spamlr.mail.message import Label, ParsedMail
from spamlr.mail.parser import parse_message
from spamlr.service.forwards import extract_forwarded_messages
from spamlr.service.message_lookup import find_stored_id, resolve_message_ids
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import open_for_write
from spamlr.sources.types import Mail, Skipped
from spamlr.store import model_files
from spamlr.store.data_directory import DataDirectory
from spamlr.store.live_log import delete_events
from spamlr.store.messages import MessageRepository
lazy from spamlr.service.base_model import discount_messages, renew_fingerprint


class ForgetResult(NamedTuple):
    """How many of the given messages were removed, and how many were not in the store."""

    forgotten: int
    unknown: int
    skipped: list[Skipped]


def forget_messages(
    repository: ModelRepository,
    mail: Iterable[Mail],
    *,
    label: Label | None = None,
    refit: bool = True,
    run_id: int | None = None,
) -> int:
    """Remove `mail` and what it forwards, if stored with `label` or any; return the count.

    With `run_id`, this retracts part of that run, and the accounts keep the messages' text.
    """
    repository.validate_model_file()
    if not repository.directory.has_store():
        return 0
    messages: list[ParsedMail] = []
    for item in mail:
        messages += item.parse_content(), *map(parse_message, extract_forwarded_messages(item.data))
    with open_for_write(repository.directory) as store, store.open_transaction():
        labels = {id: store.get_label(id) for id in (find_stored_id(store, m) for m in messages)}
        ids = {id for id, stored in labels.items() if not stored or label in (None, stored.label)}
        count = _delete_messages(repository.directory, store, ids, run_id)
    if not run_id:
        purge_messages(repository.directory, ids)
    if refit:
        repository.refit_model()
    return count


def forget_paths(repository: ModelRepository, paths: Iterable[str]) -> ForgetResult:
    """Remove the messages that are at `paths`, or were there when they were stored."""
    repository.validate_model_file()
    directory, count = repository.directory, 0
    with open_for_write(directory) if directory.has_store() else nullcontext() as store:
        ids, skipped = resolve_message_ids(store, paths, repository.worker_count)
        if store:
            with store.open_transaction():
                count = _delete_messages(directory, store, ids)
    purge_messages(directory, ids)
    if store:
        repository.refit_model()
    return ForgetResult(count, len(ids) - count, skipped)


def forget_all(repository: ModelRepository) -> ForgetResult:
    """Remove every message, the live log, and all state of the IMAP accounts but their settings."""
    repository.validate_model_file()
    directory, count = repository.directory, 0
    if directory.has_store():
        with open_for_write(directory) as store, store.open_transaction():
            count = store.delete_messages(store.get_labels())
    clear_accounts(directory)
    delete_events(directory)
    if directory.has_store():
        repository.refit_model()
    return ForgetResult(count, 0, [])


def _delete_messages(
    directory: DataDirectory, store: MessageRepository, ids: set[str], run_id: int | None = None
) -> int:
    """Delete `ids` in the caller's transaction, and keep a base model valid if that is possible."""
    base = model_files.read_base_model(directory)
    base = base and discount_messages(store, base, ids)
    count = store.delete_messages(ids, run_id)
    if base:
        model_files.write_base_model(directory, renew_fingerprint(store, base))
    return count
