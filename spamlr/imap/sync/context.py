"""The objects that the stages of one sync share."""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.errors import ImapCommandError
from spamlr.imap.client.folders import INBOX, ImapFolder
from spamlr.imap.client.mailbox import ImapMailbox
from spamlr.imap.state.sync_state import SyncState
from spamlr.imap.sync.quota import DownloadQuota
from spamlr.imap.sync.summary import SyncSummary
from spamlr.service.model_repository import ModelRepository
from spamlr.sources.folder_roles import FolderRole

type FolderUid = tuple[str, int]


@dataclass
class SkipList:
    """Recent failures, so that successive runs do not retry or report them each time."""

    disconnect_counts: Counter[FolderUid] = field(default_factory=Counter)
    """How often the connection dropped while each message was being fetched."""
    messages: set[FolderUid] = field(default_factory=set)
    """The messages that are not fetched until `retry_messages` is called."""
    reported_messages: set[FolderUid] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)

    def retry_messages(self) -> None:
        """Let the next run fetch each skipped message once more."""
        for folder_uid in self.messages:
            self.disconnect_counts[folder_uid] -= self.disconnect_counts[folder_uid] > 0
        self.messages.clear()


@dataclass
class SyncContext:
    """One run on one account."""

    repository: ModelRepository
    address: AccountAddress
    mailbox: ImapMailbox
    folders: list[ImapFolder]
    state: SyncState
    quota: DownloadQuota
    skip_list: SkipList
    summary: SyncSummary
    notify: Callable[[str], None]
    failed_folders: set[str] = field(default_factory=set)
    """The folders for which the server rejected a command in this run."""

    @property
    def account_tag(self) -> str:
        """Identifies the account in the live log."""
        return f"{zlib.crc32(self.address.url.encode()):08x}"

    def get_target_folder(self, role: FolderRole) -> ImapFolder | None:
        """Return a folder with `role`, preferring a SPECIAL-USE flag, then the shortest name."""
        return min(
            (folder for folder in self.folders if folder.role == role),
            key=lambda folder: (not folder.is_special_use, len(folder.name)),
            default=None,
        )

    def get_correspondents(self) -> set[str]:
        """Return the addresses that the user has written to."""
        return self.state.addresses.get_correspondents(self.address.user)

    def list_pending_uids(self, folder: str) -> set[int]:
        """Return the UIDs in `folder` that are queued for download, and not in the skip list."""
        uids = self.state.folders.list_backlog(folder)
        return {uid for uid in uids if (folder, uid) not in self.skip_list.messages}

    def skip_folder(self, name: str, error: ImapCommandError) -> None:
        """Exclude the folder `name` from this run. For the Inbox, raise ImapCommandError."""
        if name == INBOX:
            raise ImapCommandError(f"cannot read the Inbox: {error}; try again later") from error
        if name not in self.skip_list.folders:
            self.notify(f"Skipped the folder {name}: {error}")
        self.skip_list.folders.add(name)
        self.failed_folders.add(name)

    def skip_message(self, folder: str, uid: int, reason: object) -> None:
        """Report message `uid`, and add it to the skip list."""
        if (folder, uid) not in self.skip_list.reported_messages:
            self.notify(f"Skipped message {uid} in {folder}: {reason}")
        self.skip_list.reported_messages.add((folder, uid))
        self.skip_list.messages.add((folder, uid))
