"""Labels messages in files: determines the folder role and flags that `infer_label` takes."""

import os
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from spamlr.errors import MailError
from spamlr.mail.decoding import decode_text
from spamlr.mail.headers import find_headers
from spamlr.mail.message import Label
from spamlr.mail.parser import normalize_newlines
from spamlr.sources import flags, gmail
from spamlr.sources.archives import SourceFile, walk_files
from spamlr.sources.folder_roles import (
    FolderPath,
    FolderRole,
    FolderRoleResolver,
    infer_role_from_path,
    is_ambiguous_junk,
    lookup_folder_role,
)
from spamlr.sources.formats import is_in_maildir
from spamlr.sources.index import read_index
from spamlr.sources.label_policy import Flags, infer_label
from spamlr.sources.mbox import is_mbox
from spamlr.sources.types import Mail

_CONTAINER_SUFFIXES = re.compile(
    r"(?i)(?:\.(?:sbd|pst|ost|mbox|mbx|mbs|txt|zip|tar|tgz|gz|bz2|xz|zst))+$"
)
_STATUS_HEADER = re.compile(rb"\nStatus: ?[RO]")
_GENERIC_ROLES = (FolderRole.OWN, FolderRole.ARCHIVE)  # their names are no evidence of a class
_PARENT_CATEGORIES = ("inbox", "archive", "trash", "sent")  # a dot after these is a delimiter


class _TreeMetadata(NamedTuple):
    """Data that requires a scan of the whole tree, and so is computed on first use."""

    role_resolver: FolderRoleResolver
    root_is_inbox: bool
    index_labels: dict[str, Label]
    """The label of each path that an index file lists."""
    maildir_keywords: dict[str, dict[str, str]]
    """For each Maildir, the keyword of each lowercase letter in its file names."""


class _FileContext(NamedTuple):
    """What all messages of one file share."""

    file: SourceFile
    role: FolderRole
    folder: str
    is_mailbox: bool
    is_cache: bool


class MessageLabeler:
    """Gives each message under `root` the label that its location and flags imply."""

    def __init__(self, root: str, use_root_name: bool) -> None:
        """`use_root_name` treats `root`'s name as a folder's; it is False for a user's label."""
        self._root, self._use_root_name = root, use_root_name
        self._root_is_file = os.path.isfile(root)
        self._root_name = os.path.basename(os.path.abspath(root))
        root_folder = _parse_folder_path((self._root_name,))
        is_significant = use_root_name and infer_role_from_path(root_folder) not in _GENERIC_ROLES
        self._root_folder = root_folder if is_significant else ()
        self._sources_using_status: set[str] = set()
        self._sources_in_known_language: set[str] = set()
        self._context: _FileContext | None = None

    def label_message(self, file: SourceFile, mail: Mail) -> Mail:
        """Return `mail`, a message in `file`, with its `label`, `folder` and `reason` set."""
        if mail.label or not (
            self._use_root_name or file.relative_parts or mail.source != file.source
        ):
            return mail
        is_member = self._root_is_file and file.relative_parts
        if is_member and (label := self._tree.index_labels.get(os.path.normpath(file.source))):
            return mail._replace(label=label, folder=f"{label} lines")

        if (gmail_labels := gmail.parse_labels(mail.data)) is not None:
            role, name = gmail.resolve_role(gmail_labels, self._detect_known_language(file, mail))
            folder = f"Gmail: {name}"
            unread = "unread" in map(lookup_folder_role, gmail_labels)
            message_flags = Flags(unread and flags.is_recent(mail.data))
            mail = mail._replace(presumed=role in _GENERIC_ROLES)
        else:
            context = self._context
            if not (context and context.file is file):
                is_cache = "ImapMail" in os.path.abspath(file.source).split(os.sep)
                context = _FileContext(
                    file, *self._resolve_folder(file), _is_mailbox(file), is_cache
                )
                self._context = context
            role, folder = context.role, context.folder
            message_flags = mail.flags or self._read_flags(file, mail.data, context.is_mailbox)
            message_flags = message_flags._replace(is_cached=context.is_cache)
        label, reason, evidence = infer_label(role, message_flags)
        if (
            role == FolderRole.JUNK
            and gmail_labels is None
            and not self._tree.role_resolver.is_account
        ):
            evidence = None  # it is a data set's spam, or a folder that the user has named
        return mail._replace(label=label, folder=folder, reason=reason, evidence=evidence)

    def _detect_known_language(self, file: SourceFile, mail: Mail) -> bool:
        """Return whether `file` has had a Gmail system label in a supported language so far."""
        if file.source not in self._sources_in_known_language and any(
            map(gmail.has_known_system_label, (file.head, flags.extract_header_block(mail.data)))
        ):
            self._sources_in_known_language.add(file.source)
        return file.source in self._sources_in_known_language

    def _resolve_folder(self, file: SourceFile) -> tuple[FolderRole, str]:
        """Return the role and display name of the mail folder that contains `file`."""
        path = _get_folder_path(file)
        if not path and (file.relative_parts or _is_mailbox(file)):
            if self._root_folder:
                return infer_role_from_path(self._root_folder), "/".join(self._root_folder)
            if file.relative_parts[:1] in (("cur",), ("new",)) and self._tree.root_is_inbox:
                return FolderRole.INBOX, "Inbox"
        role = infer_role_from_path(path)
        if not path or (role == FolderRole.OWN and file.suffix == "txt" and not _has_headers(file)):
            role = FolderRole.UNKNOWN
        elif role in _GENERIC_ROLES or is_ambiguous_junk(path):
            role = self._tree.role_resolver.get_role(path)
        return role, "/".join(path) or "."

    def _read_flags(self, file: SourceFile, data: bytes, is_mailbox: bool) -> Flags:
        directory = os.path.dirname(file.source)
        if os.path.basename(directory) in ("cur", "new"):
            maildir = os.path.normpath(os.path.dirname(directory))
            keywords = self._tree.maildir_keywords if flags.get_keyword_letters(file.name) else {}
            return flags.parse_maildir_flags(file.source, data, keywords.get(maildir, {}))
        if file.name.isdigit() and int(file.name) in _read_mh_unseen_numbers(directory):
            return Flags(flags.is_recent(data, flags.get_modification_time(file.source)))
        if not is_mailbox:
            return Flags()
        header_block = flags.extract_header_block(data)
        uses_status = file.source in self._sources_using_status
        if not uses_status and _STATUS_HEADER.search(b"\n" + header_block):
            # New messages are appended, so one with a Status header precedes those without.
            self._sources_using_status.add(file.source)
            uses_status = True
        return flags.parse_mbox_flags(header_block, uses_status)

    @cached_property
    def _tree(self) -> _TreeMetadata:
        folder_paths: set[FolderPath] = set()
        index_labels: dict[str, Label] = {}
        maildir_keywords: dict[str, dict[str, str]] = {}
        for file in walk_files(self._root, _is_message_path):
            if isinstance(file, SourceFile):
                folder_paths.add(_get_folder_path(file))
                if file.name == "dovecot-keywords":
                    maildir = os.path.normpath(os.path.dirname(file.source))
                    maildir_keywords[maildir] = _parse_dovecot_keywords(file.head)
                elif file.name == "index":
                    with suppress(MailError):
                        for entry in read_index(file):
                            index_labels[os.path.normpath(entry.path)] = entry.label
        if os.path.isdir(self._root):  # an empty Junk or Trash folder still identifies the language
            for directory, _, _ in os.walk(self._root):
                parts = os.path.relpath(directory, self._root).split(os.sep)
                folder_paths.add(_parse_folder_path(tuple(parts)))
        folder_paths.discard(())
        # A Maildir without subfolders could be any folder, unless it is named "Maildir".
        is_maildir = os.path.isdir(os.path.join(self._root, "cur"))
        root_is_inbox = bool(folder_paths) or (is_maildir and self._root_name.lower() == "maildir")
        if is_maildir and root_is_inbox:
            folder_paths.add(("Inbox",))
        resolver = FolderRoleResolver(folder_paths)
        return _TreeMetadata(resolver, root_is_inbox, index_labels, maildir_keywords)


def _parse_dovecot_keywords(data: bytes) -> dict[str, str]:
    """Return the keyword of each Maildir flag letter, from a dovecot-keywords file."""
    entries = re.findall(r"(?m)^(\d\d?) (\S+)", decode_text(data))
    return {chr(ord("a") + int(index)): keyword for index, keyword in entries}


@lru_cache(64)
def _read_mh_unseen_numbers(directory: str) -> set[int]:
    """Return the message numbers in the `unseen` sequence of the MH folder at `directory`."""
    with suppress(OSError), open(os.path.join(directory, ".mh_sequences"), "rb") as file:
        sequence = b"".join(re.findall(rb"(?m)^unseen:(.*)", file.read()))
        ranges = re.findall(rb"(\d{1,6})(?:-(\d{1,6}))?", sequence)
        return {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}
    return set()


def _is_message_path(path: str) -> bool:
    """Return whether `path` is by its name one message, which says nothing about the folders."""
    return path.endswith((".eml", ".emlx")) or is_in_maildir(path)


def _has_headers(file: SourceFile) -> bool:
    return find_headers(normalize_newlines(file.head)) is not None


def _is_mailbox(file: SourceFile) -> bool:
    """Return whether `file` is an mbox, possibly empty, or a folder of an Outlook data file."""
    is_mbox_file = file.suffix != "eml" and (is_mbox(file.head) or not file.head)
    return is_mbox_file or bool(file.pst_folder)


def _get_folder_path(file: SourceFile) -> FolderPath:
    """Return the mail folder of `file`'s messages. An mbox file is itself a mail folder."""
    if file.pst_folder:  # Outlook's folder names are not encoded, and none is a storage directory
        names = file.pst_folder.names
        return _parse_folder_path(file.relative_parts[: -len(names) or None]) + names
    parent_parts = file.relative_parts[:-1]
    is_folder = file.relative_parts and not file.name[:1].isdigit() and _is_mailbox(file)
    return _parse_folder_path((*parent_parts, file.name) if is_folder else parent_parts)


@lru_cache(1024)
def _parse_folder_path(path_parts: tuple[str, ...]) -> FolderPath:
    """Convert file system `path_parts` to mail folder names.

    Servers encode the names in IMAP's modified UTF-7, and some join nested names with dots.
    """
    names: list[str] = []
    for part in path_parts:
        name = re.sub(r"&([\w+,]*)-", _decode_utf7_match, _CONTAINER_SUFFIXES.sub("", part))
        prefix = name.partition(".")[0]
        is_dotted_path = prefix[:1] in ("", "[") or lookup_folder_role(prefix) in _PARENT_CATEGORIES
        if not _is_storage_directory(part):
            names += filter(None, name.split(".") if is_dotted_path else [name])
    return tuple(names)


def _is_storage_directory(name: str) -> bool:
    """Return whether `name` is an internal directory of a Maildir or an Apple Mail mailbox."""
    return bool(re.fullmatch(r"cur|new|tmp|mbox|Data|Messages|\d|[0-9A-F]{8}-[0-9A-F-]{27}", name))


def _decode_utf7_match(match: re.Match[str]) -> str:
    return decode_text(f"+{match[1].replace(',', '/')}-".encode(), "utf-7") if match[1] else "&"
