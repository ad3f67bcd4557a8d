"""Infers each mail folder's role from its name and from the other folders of its account."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cache, lru_cache
from itertools import combinations
lazy import tomllib

type FolderPath = tuple[str, ...]
"""The names of a folder's ancestors, outermost first, and then its own name."""


class FolderRole(StrEnum):
    """The purpose of a mail folder. The values are stored in the IMAP state."""

    JUNK = "junk"
    HAM = "ham"
    """A data set's ham folder, or an IMAP folder whose messages are labeled ham."""
    INBOX = "inbox"
    ARCHIVE = "archive"
    OWN = "own"
    """A folder that the user created."""
    SENT = "sent"
    TRASH = "trash"
    OTHER = "other"
    """Drafts, chats and shared mail."""
    UNCLEAR = "unclear"
    """The name suggests that the folder may contain spam."""
    UNKNOWN = "unknown"
    """The folder could be Junk, Trash or Sent in an unsupported language."""
    UNSURE = "unsure"
    """IMAP only: the folder to which messages with the verdict `unsure` are moved."""
    ALL = "all"
    """IMAP only: Gmail's All Mail, which duplicates the other folders."""


_LANGUAGE_NEUTRAL_NAMES = {
    "junk": "spam, spams, bulk, bulk mail",
    "ham": "ham, hams, easy ham, hard ham, not spam, notspam, non spam, nonspam, no spam, nospam, "
    "not junk",
    "other": "other users, shared, shared folders, public folders, public",
}
_LOANWORDS = ("spam", "spams", "bulk")  # used in too many languages to identify one
_AMBIGUOUS_JUNK_NAMES = ("bulk", "bulk mail")  # Junk at some providers, newsletters for some users
_MAX_NAME_WORD_COUNT = 12
_SPECIAL_ROLES = {FolderRole.JUNK, FolderRole.TRASH, FolderRole.SENT}


def _normalize_name(name: str) -> str:
    words = re.sub(r"[\s_.#-]+", " ", unicodedata.normalize("NFC", name).casefold())
    return words.replace("i\u0307", "i").strip(" 0123456789")


@cache
def _load_categories() -> dict[str, str]:
    """Return the category of each normalized folder name, in all languages."""
    with open(os.path.join(os.path.dirname(__file__), "folders.toml"), "rb") as file:
        languages = [*tomllib.load(file).values(), _LANGUAGE_NEUTRAL_NAMES]
    return {
        _normalize_name(name): category
        for language in languages
        for category, names in language.items()
        for name in names.split(", ")
    }


@lru_cache(1024)
def lookup_folder_role(name: str) -> str:
    """Return the category of `name`: a key of folders.toml, `ham`, or `own` if it is unknown.

    A name that contains Trash's or Sent's, such as "Sent (old)", has that category.
    The categories `suspect`, `unread` and `opened` are not values of `FolderRole`.
    """
    normalized_name = _normalize_name(name)
    if category := _load_categories().get(normalized_name):
        return category
    words = re.findall(r"[^\s()\[\],:+/]+", normalized_name)[:_MAX_NAME_WORD_COUNT]
    phrases = (" ".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2))
    categories = {_load_categories().get(phrase) for phrase in phrases if phrase != "bulk"}
    if categories & {"junk", "suspect"} or re.search(r"\b(?:spam|junk)", normalized_name):
        return "suspect"
    return next((category for category in ("trash", "sent") if category in categories), "own")


def infer_role_from_path(path: FolderPath) -> FolderRole:
    """Return the role that the names in `path` imply. The innermost significant name decides."""
    categories = [lookup_folder_role(name) for name in path if _normalize_name(name)]
    for overriding_role in FolderRole.TRASH, FolderRole.SENT, FolderRole.OTHER:
        if overriding_role in categories:
            return overriding_role
    role = FolderRole.OWN
    for category in categories:
        if category == "junk":
            role = FolderRole.JUNK
        elif category == "ham":
            role = FolderRole.HAM
        elif category == "suspect":
            role = FolderRole.UNCLEAR
        elif category == "inbox" and role != FolderRole.JUNK:
            role = FolderRole.INBOX
        elif role in (FolderRole.INBOX, FolderRole.OWN):  # some servers nest all under the Inbox
            role = FolderRole.ARCHIVE if category == "archive" else FolderRole.OWN
    return role


def is_ambiguous_junk(path: FolderPath) -> bool:
    """Return whether `path` is Junk only by a name that users also give to ham folders."""
    junk_names = [_normalize_name(name) for name in path if lookup_folder_role(name) == "junk"]
    return bool(junk_names) and all(name in _AMBIGUOUS_JUNK_NAMES for name in junk_names)


class FolderRoleResolver:
    """Resolves roles among one account's `paths`. `server_roles` are its SPECIAL-USE flags."""

    def __init__(
        self,
        paths: Iterable[FolderPath],
        server_roles: Mapping[FolderPath, FolderRole] | None = None,
    ) -> None:
        self._server_roles = server_roles or {}
        roles = {path: infer_role_from_path(path) for path in paths}
        inbox_paths = [path for path, role in roles.items() if role == FolderRole.INBOX]
        self._root_paths = {(), *inbox_paths, *(path[:-1] for path in inbox_paths)}
        junk_paths = [
            path
            for path, role in roles.items()
            if role == FolderRole.JUNK and not is_ambiguous_junk(path)
        ]
        self._has_junk = bool(junk_paths)

        # An unknown name is a user's folder only if Junk, Trash and Sent would be recognized.
        special_roles = _SPECIAL_ROLES.intersection(roles.values())
        has_localized_junk = any(
            _normalize_name(path[-1]) not in _LOANWORDS and lookup_folder_role(path[-1]) == "junk"
            for path in junk_paths
        )
        self._recognizes_special_folders = (
            has_localized_junk
            or (
                len(special_roles) > 1
                and FolderRole.JUNK in {*special_roles, *self._server_roles.values()}
            )
            or special_roles.union(self._server_roles.values()) >= _SPECIAL_ROLES
        )
        # An account that keeps Trash beside the Inbox does not nest Junk or Sent under it.
        trash_parents = {path[:-1] for path, role in roles.items() if role == FolderRole.TRASH}
        self._flat_inboxes = [path for path in inbox_paths if path[:-1] in trash_parents]
        self.is_account = (
            bool(inbox_paths)
            or (FolderRole.HAM not in roles.values() and self._recognizes_special_folders)
            or bool(special_roles - {FolderRole.JUNK})
        )

    def get_role(self, path: FolderPath) -> FolderRole:
        """Return the role of the folder at `path`."""
        for depth in range(len(path), 0, -1):
            if server_role := self._server_roles.get(path[:depth]):
                if depth == len(path) or server_role not in (FolderRole.INBOX, FolderRole.ARCHIVE):
                    return server_role
                break
        role = infer_role_from_path(path)
        if role == FolderRole.JUNK:
            is_user_folder = is_ambiguous_junk(path) and (
                self._has_junk or path[:-1] not in self._root_paths
            )
            server_has_junk = FolderRole.JUNK in self._server_roles.values()
            return FolderRole.UNCLEAR if is_user_folder or server_has_junk else role
        if role == FolderRole.OWN:
            is_under_inbox = any(path[: len(inbox)] == inbox for inbox in self._flat_inboxes)
            is_certain = is_under_inbox or (
                path and self.is_account and self._recognizes_special_folders
            )
            return role if is_certain else FolderRole.UNKNOWN
        return FolderRole.UNKNOWN if role == FolderRole.ARCHIVE and not self.is_account else role
