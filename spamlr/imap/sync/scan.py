"""The first stage: record the messages removed from the server, and queue the new ones."""

from spamlr.imap.client.errors import ImapCommandError
from spamlr.imap.client.folders import INBOX, ImapFolder
from spamlr.imap.state.types import WATCHED_ROLES
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.policy import UNTRAINED_ROLES
from spamlr.sources.folder_roles import FolderRole


def scan_folders(context: SyncContext, full_scan: bool) -> None:
    """Scan the watched folders, and the others if one of those changed or with `full_scan`."""
    state = context.state
    # All Mail duplicates every folder, so the untrained ones are needed to exclude their messages.
    has_all_mail = any(folder.role == FolderRole.ALL for folder in context.folders)
    folders = [
        folder
        for folder in context.folders
        if has_all_mail or folder.role == FolderRole.SENT or folder.role not in UNTRAINED_ROLES
    ]
    roles = {folder.name: folder.role for folder in folders}
    for name, cursor in state.folders.get_cursors().items():
        if cursor.role != roles.get(name):
            state.folders.delete_folder(name)

    watched = (folder for folder in folders if folder.role in WATCHED_ROLES)
    if full_scan or any(_try_scan_folder(context, folder) for folder in watched):
        # All Mail is first, so that a message arriving during the scan is never found only there.
        for folder in sorted(folders, key=lambda folder: folder.role != FolderRole.ALL):
            _try_scan_folder(context, folder)
    outdated_keys, inbox = state.pending.get_outdated_keys(), state.locations.list_locations(INBOX)
    outdated_uids = (location.uid for location in inbox if location.key in outdated_keys)
    state.folders.enqueue_uids(INBOX, outdated_uids)
    state.commit()


def _try_scan_folder(context: SyncContext, folder: ImapFolder) -> bool:
    """Scan `folder` and commit. If the server rejects a command, skip it and return False."""
    try:
        return _scan_folder(context, folder)
    except ImapCommandError as error:
        context.skip_folder(folder.name, error)
        return False
    finally:
        context.state.commit()


def _scan_folder(context: SyncContext, folder: ImapFolder) -> bool:
    """Return whether a message was added to `folder`, or removed from it."""
    mailbox, state = context.mailbox, context.state
    cursor = state.folders.get_cursors().get(folder.name)
    if cursor and folder.role not in WATCHED_ROLES:
        expected = cursor.uid_validity, cursor.uid_next, cursor.message_count
        if mailbox.get_folder_status(folder.name) == expected:
            return False
    status = mailbox.select_folder(folder.name)
    if cursor and cursor.uid_validity == status.uid_validity:
        first_new_uid = cursor.uid_next
    else:
        first_new_uid = 1
        state.folders.reset_cursor(folder.name, folder.role, status.uid_validity)
    uids = mailbox.list_uids()
    removed_uids = state.locations.list_uids(folder.name) - uids
    state.locations.delete_uids(folder.name, removed_uids)
    if new_uids := {uid for uid in uids if uid >= first_new_uid}:
        new_uids -= mailbox.search_uids(
            "DELETED" if folder.role in UNTRAINED_ROLES else "OR DELETED DRAFT"
        )
    state.folders.enqueue_uids(folder.name, new_uids)
    state.folders.advance_cursor(folder.name, status.uid_next, status.message_count)
    return bool(removed_uids or new_uids)
