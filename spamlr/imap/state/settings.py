"""An account's settings and sync status, in the `account` table. It never holds a secret."""

import sqlite3
from typing import NamedTuple

# The key of each field in the table. `imap add` sets the first group, and a sync the second.
_USER_KEYS = {
    "name": "name",
    "added_at": "added",
    "password_command": "password command",
    "oauth2": "oauth2",
    "client_id": "client id",
    "authority": "authority",
    "unsure_folder": "unsure",
    "daily_limit_mb": "daily limit",
    "digest": "digest",
}
_KEYS = _USER_KEYS | {
    "ham_folder_lines": "ham folders",
    "digest_sent_at": "digest sent",
    "hourly_downloads_json": "downloads",
    "last_sync_at": "synced",
    "last_error": "error",
    "last_error_at": "failed",
}
_FIELDS = {key: field for field, key in _KEYS.items()}


class AccountSettings(NamedTuple):
    """Each `*_at` field is a Unix timestamp, or 0 for never."""

    name: str = ""
    """The account as the user specified it."""
    added_at: float = 0
    password_command: str = ""
    oauth2: bool = False
    """Whether `password_command` prints an access token."""
    client_id: str = ""
    authority: str = ""
    """The base URL of the OAuth endpoints for `client_id`."""
    unsure_folder: str = ""
    daily_limit_mb: int = 1000
    """Gmail allows 2,500 MB, which the user's mail clients share."""
    digest: str = "off"
    """`daily`, `weekly` or `off`."""
    digest_sent_at: float = 0
    ham_folder_lines: str = ""
    hourly_downloads_json: str = "{}"
    last_sync_at: float = 0
    last_error: str = ""
    last_error_at: float = 0

    @property
    def ham_folders(self) -> list[str]:
        """The folders that were given to `imap sync --ham`."""
        return list(filter(None, self.ham_folder_lines.split("\n")))

    @property
    def uses_keyring(self) -> bool:
        """Whether the keyring has the account's password or refresh token."""
        return bool(self.added_at and not self.password_command)

    def get_user_settings(self) -> dict[str, object]:
        """Return the fields that `imap add` sets."""
        return {field: getattr(self, field) for field in _USER_KEYS}


class AccountSettingsRepository:
    """The `account` table."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get_settings(self) -> AccountSettings:
        """Return the stored settings, with defaults for missing rows."""
        rows = self._database.execute("SELECT name, value FROM account")
        return AccountSettings(**{_FIELDS[key]: value for key, value in rows})

    def update_settings(self, **fields: object) -> None:
        """Store `fields`, which are named as in AccountSettings."""
        rows = [(_KEYS[field], value) for field, value in fields.items()]
        self._database.executemany("REPLACE INTO account VALUES (?, ?)", rows)
