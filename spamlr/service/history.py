"""Searching the training messages, listing past runs and moves, and undoing a run."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from spamlr.errors import SpamlrError
from spamlr.features.visible_content import extract_visible_content
from spamlr.imap.state.accounts import list_moves
from spamlr.imap.state.types import Move
from spamlr.mail.message import Label, ParsedMail
from spamlr.model.linear_model import Token
from spamlr.model.token_hashing import hash_tokens
from spamlr.service.message_lookup import find_source
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import open_for_read, open_for_write, pack_message_tokens
from spamlr.store.data_directory import DataDirectory
from spamlr.store.history import HistoryEntry, UndoTarget


class StoredMessageSummary(NamedTuple):
    """A training message. The field names are keys of `learned --json`."""

    source: str
    label: Label
    sender: str
    subject: str


def search_stored_messages(
    directory: DataDirectory, query: str, label: Label | None, offset: int = 0
) -> Iterator[StoredMessageSummary]:
    """Yield the messages whose sender, subject or text contains `query`, last trained first."""
    if not directory.has_store():
        return
    query = _normalize_for_search(query)
    with open_for_read(directory) as store:
        matches = (
            (id, stored_label, message)
            for id, stored_label in store.iter_newest(label, 0 if query else offset)
            if (message := store.load_message(id)) and _contains_query(message, query)
        )
        for id, stored_label, message in islice(matches, offset if query else 0, None):
            yield StoredMessageSummary(
                find_source(store, id), stored_label, message.sender, message.subject
            )


def find_messages_with_token(
    directory: DataDirectory, token: Token, limit: int
) -> list[StoredMessageSummary]:
    """Return the newest `limit` messages of each class with `token`, its weight's class first."""
    if not directory.has_store():
        return []
    labels: list[Label] = ["spam", "ham"] if token.weight > 0 else ["ham", "spam"]
    with open_for_read(directory) as store:
        matches = store.find_by_token(next(hash_tokens(token.family, [token.text])))
        return [
            StoredMessageSummary(find_source(store, id), label, message.sender, message.subject)
            for label in labels
            for id in [id for id, stored_label in matches if stored_label == label][:limit]
            if (message := store.load_message(id))
        ]


def list_events(directory: DataDirectory) -> list[HistoryEntry | Move]:
    """Return every run and every IMAP move, newest first."""
    if not directory.has_store():
        return []
    with open_for_read(directory) as store:
        events: list[HistoryEntry | Move] = list(store.history.iter_entries())
    events += list_moves(directory)
    return sorted(events, key=lambda event: -event.time)


def find_undo_target(directory: DataDirectory) -> UndoTarget | None:
    """Return the training run that `undo_last_run` would revert."""
    if not directory.has_store():
        return None
    with open_for_read(directory) as store:
        return store.history.find_undo_target()


def undo_last_run(
    repository: ModelRepository, expected_run_id: int | None = None
) -> HistoryEntry | None:
    """Revert the last training run, which must be any `expected_run_id`, and return its entry."""
    if not repository.directory.has_store():
        return None
    repository.validate_model_file()
    with open_for_write(repository.directory) as store, store.open_transaction():
        if target := store.history.find_undo_target():
            if expected_run_id not in (None, target.run_id):
                raise SpamlrError(
                    "more was trained in the meantime, so nothing was undone; try again"
                )
            store.history.undo_run(target, pack_message_tokens)
            store.settings.increment_revision()
    repository.refit_model()
    return target and target.entry


def _contains_query(message: ParsedMail, query: str) -> bool:
    if query in _normalize_for_search(f"{message.sender} {message.subject}"):
        return True
    return query in _normalize_for_search(extract_visible_content(message.texts).text)


def _normalize_for_search(text: str) -> str:
    return " ".join(text.casefold().split())
