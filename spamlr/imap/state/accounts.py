"""Operations on the sync state of every account."""

from typing import NamedTuple

from spamlr.imap.state.database import (
    delete_sync_state,
    has_watcher,
    list_account_urls,
    open_sync_state,
)
from spamlr.imap.state.settings import AccountSettings
from spamlr.imap.state.types import Move, UntrainedMessage
from spamlr.store.data_directory import DataDirectory


class AccountHealth(NamedTuple):
    """An account's settings, and whether a watcher is filtering it."""

    url: str
    settings: AccountSettings
    is_watched: bool

    @property
    def is_failing(self) -> bool:
        """Whether its last sync failed."""
        return self.settings.last_error_at > self.settings.last_sync_at


def load_accounts(directory: DataDirectory) -> dict[str, AccountSettings]:
    """Return every account's settings by URL. An account's `name` defaults to its URL."""
    accounts = {}
    for url in list_account_urls(directory):
        with open_sync_state(directory, url, exclusive=False) as state:
            settings = state.account.get_settings()
        accounts[url] = settings._replace(name=settings.name or url)
    return accounts


def list_account_health(directory: DataDirectory) -> list[AccountHealth]:
    """Return every account, and whether a watcher is filtering it."""
    accounts = load_accounts(directory).items()
    return [AccountHealth(url, settings, has_watcher(directory, url)) for url, settings in accounts]


def purge_messages(directory: DataDirectory, ids: set[str]) -> None:
    """Delete the text and tokens of the messages `ids` from every account's state."""
    for url in list_account_urls(directory):
        with open_sync_state(directory, url) as state:
            state.purge_messages(ids)
            state.commit()


def clear_accounts(directory: DataDirectory) -> None:
    """Delete every account's state, except the settings of accounts that were added."""
    for url, settings in load_accounts(directory).items():
        if not settings.added_at:
            delete_sync_state(directory, url)
            continue
        with open_sync_state(directory, url) as state:
            state.clear_tables()


def list_moves(directory: DataDirectory) -> list[Move]:
    """Return the moves that spamlr has made in every account."""
    moves: list[Move] = []
    for url in list_account_urls(directory):
        with open_sync_state(directory, url, exclusive=False) as state:
            moves += state.moves.list_moves()
    return moves


def list_untrained_messages(directory: DataDirectory) -> list[tuple[str, UntrainedMessage]]:
    """Return the mail that is unsure, held back, junked or pending, each with its account's URL."""
    messages: list[tuple[str, UntrainedMessage]] = []
    for url in list_account_urls(directory):
        with open_sync_state(directory, url, exclusive=False) as state:
            messages += ((url, message) for message in state.messages.list_untrained_messages())
    return messages


def load_message_data(directory: DataDirectory, id: str) -> bytes | None:
    """Return the downloaded bytes of message `id`, if any account still has them."""
    for url in list_account_urls(directory):
        with open_sync_state(directory, url, exclusive=False) as state:
            if data := state.messages.load_data_by_id(id):
                return data
    return None
