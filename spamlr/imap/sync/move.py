"""Making, recording and undoing spamlr's moves, so that none is ever taken for the user's.

A move is recorded as started before its first command, for a run that is killed. The message also
gets a marker keyword for its target, for other machines and for an account that is added again.
"""

from collections import defaultdict
from collections.abc import Iterable

from spamlr.imap.client.errors import ImapCommandError
from spamlr.imap.client.folders import INBOX, ImapFolder
from spamlr.imap.state.types import (
    SIDE_BY_ROLE,
    WATCHED_ROLES,
    MessageLocation,
    MessageStatus,
    Side,
)
from spamlr.imap.sync.backlog import MAX_DISPLAYED_FIELD_LENGTH
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.policy import STATE_AFTER_MOVE
from spamlr.service.forwards import parse_header_block
from spamlr.sources.folder_roles import FolderRole


def move_messages(
    context: SyncContext,
    locations: Iterable[MessageLocation],
    target: ImapFolder,
) -> list[MessageLocation]:
    """Return the `locations` that were moved. Each has its own command, so errors are isolated."""
    mailbox, state, moved = context.mailbox, context.state, []
    mailbox.check_move_support()
    selected_folder, side = "", SIDE_BY_ROLE[target.role]
    for location in sorted(locations):
        if location.folder != selected_folder:
            mailbox.select_folder(selected_folder := location.folder, writable=True)
        copies = state.locations.list_copies(location.key)
        is_copied = any(copy.folder == target.name and copy.side for copy in copies)
        state.moves.set_target(location.key, side)
        if side != Side.INBOX:
            state.moves.set_run_id(location.key, context.summary.move_run_id)
        state.commit()
        try:
            mailbox.move_message(location.uid, target.name, is_copied)
        except ImapCommandError as error:
            name = f"message {location.uid} in {location.folder}"
            context.notify(f"Could not move {name} to {target.name}: {error}")
            state.moves.set_target(location.key, None)
            continue
        state.locations.delete_uids(location.folder, [location.uid])
        _record_move(context, location, location.folder, target.name, side)
        moved.append(location)
    state.commit()
    return moved


def record_interrupted_moves(context: SyncContext) -> None:
    """Record each move that the server completed after the run that started it had ended."""
    copies_by_key = defaultdict(list)
    for copy in context.state.locations.list_moving_copies():
        copies_by_key[copy.key].append(copy)
    for key, copies in copies_by_key.items():
        target, source_sides = copies[0].move_target, copies[0].status.sides & ~Side.FILED
        is_in_source = any(SIDE_BY_ROLE.get(copy.role, 0) & source_sides for copy in copies)
        arrived = next((copy for copy in copies if copy.side == target), None)
        if arrived and not is_in_source:
            source = INBOX if Side.INBOX in source_sides else "Junk"
            _record_move(context, arrived, source, arrived.folder, arrived.side)
        elif not (arrived or is_in_source or _has_backlog(context)) or (
            target == Side.INBOX and not arrived
        ):
            context.state.moves.set_target(key, None)
    context.state.commit()


def undo_last_moves(context: SyncContext) -> int:
    """Restore the last run's messages that are still where spamlr put them. Return their count."""
    state, inbox = context.state, context.get_target_folder(FolderRole.INBOX)
    if not _has_backlog(context):
        state.moves.clear_absent_runs()
    locations = [
        location
        for location in state.locations.list_locations()
        if location.run_id
        and location.role in (FolderRole.JUNK, FolderRole.UNSURE)
        and location.status.state == STATE_AFTER_MOVE[SIDE_BY_ROLE[location.role]]
    ]
    last_run_id = max((location.run_id or 0 for location in locations), default=0)
    locations = [location for location in locations if location.run_id == last_run_id]
    return len(move_messages(context, locations, inbox)) if inbox and locations else 0


def return_message(context: SyncContext, id: str, folder_name: str) -> None:
    """Move message `id` back to the watched folder `folder_name`, from the other watched ones."""
    copies = context.state.locations.list_copies_by_id(id)
    copies = [copy for copy in copies if copy.role in WATCHED_ROLES and copy.folder != folder_name]
    for folder in context.folders:
        if copies and folder.name == folder_name and folder.role in WATCHED_ROLES:
            move_messages(context, copies, folder)


def _has_backlog(context: SyncContext) -> bool:
    return any(context.list_pending_uids(folder.name) for folder in context.folders)


def _record_move(
    context: SyncContext, location: MessageLocation, source: str, target: str, side: Side
) -> None:
    state, sides = context.state, side
    for copy in state.locations.list_copies(location.key):
        sides |= copy.side if copy.role != FolderRole.ALL else 0
    status = MessageStatus(STATE_AFTER_MOVE[side], sides, location.status.keywords)
    state.messages.set_statuses([(location.key, status)])
    state.moves.set_target(location.key, None)
    headers = parse_header_block(state.messages.load_data(location.key) or b"")
    state.moves.add_move(
        location.key,
        source,
        target,
        (headers.sender[:MAX_DISPLAYED_FIELD_LENGTH], headers.subject[:MAX_DISPLAYED_FIELD_LENGTH]),
    )
