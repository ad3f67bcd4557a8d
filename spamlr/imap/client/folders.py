"""Listing an account's folders with their roles, and creating the Unsure folder."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from imapclient import imap_utf7
from imapclient.response_parser import parse_response

from spamlr.errors import SpamlrError
from spamlr.imap.client.connection import ImapConnection, quote_string
from spamlr.imap.client.errors import ImapCommandError
from spamlr.sources.folder_roles import FolderPath, FolderRole, FolderRoleResolver

INBOX = "INBOX"

_SPECIAL_USE_ROLES = {
    b"\\junk": FolderRole.JUNK,
    b"\\spam": FolderRole.JUNK,  # Zoho
    b"\\trash": FolderRole.TRASH,
    b"\\sent": FolderRole.SENT,
    b"\\drafts": FolderRole.OTHER,
    b"\\all": FolderRole.ARCHIVE,
    b"\\archive": FolderRole.ARCHIVE,
}
_RESERVED_ROLES = {
    FolderRole.INBOX,
    FolderRole.JUNK,
    FolderRole.SENT,
    FolderRole.TRASH,
    FolderRole.ARCHIVE,
}
# A folder with one of these flags is unselectable or virtual.
_EXCLUDED_FLAGS = {b"\\noselect", b"\\nonexistent", b"\\flagged", b"\\important"}
# Microsoft leaves some names unquoted, so an unquoted name extends to the end of the line.
_LIST_RESPONSE = re.compile(
    rb'(?is)\((?P<flags>.*?)\) (?:NIL|"\\?(?P<delimiter>.)") +'
    rb'(?:"(?P<quoted>(?:\\.|[^"])*)"|(?P<unquoted>.*))'
)


class ImapFolder(NamedTuple):
    """A selectable folder in the user's own namespace."""

    name: str
    role: FolderRole
    is_special_use: bool
    """Whether a SPECIAL-USE flag determined `role`."""
    encoded_name: bytes
    """The name as a command argument: in modified UTF-7, and quoted."""


class _ListEntry(NamedTuple):
    name: str
    path: FolderPath
    flags: set[bytes]
    encoded_name: bytes


def list_folders(
    connection: ImapConnection, unsure_folder: str = "", ham_folders: Container[str] = ()
) -> list[ImapFolder]:
    """Return the user's folders. `unsure_folder` and `ham_folders` override the inferred roles."""
    _, *shared_namespaces = _list_namespace_prefixes(connection)
    shared_prefixes = tuple(
        prefix for prefixes in shared_namespaces for prefix in prefixes if prefix
    )
    entries = {
        entry.name: entry
        for entry in _iter_list_entries(connection)
        if not (entry.flags & _EXCLUDED_FLAGS or entry.name.startswith(shared_prefixes))
    }.values()
    special_use = {
        entry.path: _SPECIAL_USE_ROLES[flag]
        for entry in entries
        for flag in sorted(entry.flags & _SPECIAL_USE_ROLES.keys())
    }
    resolver = FolderRoleResolver((entry.path for entry in entries), special_use)

    def get_role(entry: _ListEntry) -> FolderRole:
        if entry.name == INBOX:
            return FolderRole.INBOX
        if b"\\all" in entry.flags:
            return FolderRole.ALL
        if entry.name == unsure_folder:
            return FolderRole.UNSURE
        role = resolver.get_role(entry.path)
        # Only the folder named INBOX has the role INBOX.
        is_ham = role in (FolderRole.OWN, FolderRole.INBOX) or entry.name in ham_folders
        return FolderRole.HAM if is_ham else role

    return [
        ImapFolder(entry.name, get_role(entry), entry.path in special_use, entry.encoded_name)
        for entry in entries
    ]


def create_unsure_folder(connection: ImapConnection, name: str) -> str:
    """Create the folder `name` unless it exists, and return its name with any namespace prefix."""
    personal_prefixes, *_ = _list_namespace_prefixes(connection)
    prefix = min(personal_prefixes, key=len, default="")  # some servers nest all under INBOX
    equivalent_names = name.casefold(), (prefix + name).casefold()
    for folder in list_folders(connection):
        if folder.name.casefold() in equivalent_names:
            if folder.is_special_use or folder.role in _RESERVED_ROLES:
                raise SpamlrError(
                    f"{folder.name} already has the role {folder.role}; "
                    "choose a name such as Unsure"
                )
            return folder.name
    name = name if name.startswith(prefix) else prefix + name
    encoded_name = quote_string(imap_utf7.encode(name))
    try:
        connection.run_command(connection.create, encoded_name)
    except ImapCommandError as error:
        raise SpamlrError(f"cannot create {name}: {error}; choose another name") from error
    with suppress(ImapCommandError):
        connection.run_command(connection.subscribe, encoded_name)
    return name


def _iter_list_entries(connection: ImapConnection) -> Iterator[_ListEntry]:
    for item in connection.run_command(connection.list):
        line, literal = item if isinstance(item, tuple) else (item, None)
        if match := _LIST_RESPONSE.match(line):
            raw = literal or match["unquoted"] or re.sub(rb"\\(.)", rb"\1", match["quoted"] or b"")
            name = INBOX if raw.upper() == INBOX.encode() else _decode_name(raw)
            delimiter = (match["delimiter"] or b"").decode("latin-1")
            path = tuple(name.split(delimiter)) if delimiter else (name,)
            yield _ListEntry(name, path, set(match["flags"].lower().split()), quote_string(raw))


def _decode_name(raw_name: bytes) -> str:
    try:
        return str(imap_utf7.decode(raw_name))
    except UnicodeDecodeError:  # the server did not encode it, as a bare "&" shows
        return raw_name.decode(errors="replace")


def _list_namespace_prefixes(connection: ImapConnection) -> list[list[str]]:
    """Return the prefixes of the personal, other users' and public namespaces, in that order."""
    groups: Any = ()
    if connection.has_capability("NAMESPACE"):
        with suppress(ImapCommandError):
            groups = parse_response(connection.run_command(connection.namespace))
    return [[_decode_name(prefix or b"") for prefix, *_ in group or ()] for group in groups] or [[]]
