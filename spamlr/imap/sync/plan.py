"""Observing each message's copies and their flags, and applying the policy to them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spamlr.imap.client.errors import ImapCommandError
from spamlr.imap.client.folders import INBOX, ImapFolder
from spamlr.imap.client.mailbox import MARKER_PREFIX, make_marker, make_since_criterion
from spamlr.imap.state.types import WATCHED_ROLES, CopyFlag, MessageLocation, Side
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.policy import UNTRAINED_ROLES, Decision, Observation, decide_label
from spamlr.sources.folder_roles import FolderRole
from spamlr.sources.label_policy import JUNK_KEYWORDS, NOT_JUNK_KEYWORDS, RECENT_DAYS


class PlannedLabel(NamedTuple):
    """A decision that has a label, and the copy that it is trained from."""

    location: MessageLocation
    decision: Decision


def plan_labels(context: SyncContext, full_scan: bool) -> list[PlannedLabel]:
    """Store each decision that has no label, and return the others."""
    state, mailbox = context.state, context.mailbox
    _refresh_flags(context, full_scan)
    mailbox.select_folder(INBOX)
    undecided_uids = mailbox.search_uids(f"UNANSWERED {make_since_criterion(7)}")
    undecided_uids |= mailbox.search_uids(f"UNSEEN UNANSWERED {make_since_criterion(RECENT_DAYS)}")
    # A message that is only in All Mail may also be among those that are not yet downloaded.
    is_complete = not any(
        context.list_pending_uids(folder.name)
        for folder in context.folders
        if folder.role in WATCHED_ROLES
    )
    planned, updates = [], []
    for key, copies in _group_copies(context):
        location, observation = _observe_copies(copies, undecided_uids)
        is_uncertain = location.role == FolderRole.ALL and location.status.sides and not is_complete
        if not observation.sides or is_uncertain:
            continue
        decision = decide_label(location.status, observation)
        if decision.label:
            planned.append(PlannedLabel(location, decision))
        elif decision.status != location.status:
            updates.append((key, decision.status))
    state.messages.set_statuses(updates)
    return planned


def _group_copies(context: SyncContext) -> Iterator[tuple[str, list[MessageLocation]]]:
    """Yield each message's key and copies, unless spamlr is moving it or a copy is unreadable."""
    copies_by_key, excluded_keys = defaultdict(list), set()
    for location in context.state.locations.list_locations():
        copies_by_key[location.key].append(location)
        if location.move_target or location.folder in context.failed_folders:
            excluded_keys.add(location.key)
    return (item for item in copies_by_key.items() if item[0] not in excluded_keys)


def _observe_copies(
    copies: list[MessageLocation], undecided_uids: set[int]
) -> tuple[MessageLocation, Observation]:
    """Return the most significant of a message's `copies`, and what they amount to."""
    sides = placed_sides = Side(0)
    flags, is_accepted = CopyFlag(0), True
    # All Mail duplicates the other folders, so it counts only for a message that is in no other.
    copies = [copy for copy in copies if copy.role != FolderRole.ALL] or copies
    for copy in copies:
        if side := copy.side:
            sides |= side
            flags |= copy.flags
            placed_sides |= side if CopyFlag.PLACED in copy.flags else 0
            is_accepted &= side != Side.INBOX or copy.uid not in undecided_uids
    keywords = flags & (CopyFlag.JUNK | CopyFlag.NOT_JUNK)
    observation = Observation(sides, placed_sides, CopyFlag.MOVED in flags, keywords, is_accepted)
    return max(copies, key=lambda copy: copy.side), observation


def _refresh_flags(context: SyncContext, full_scan: bool) -> None:
    """Fetch the flags in the watched folders and those with new mail, or if `full_scan` in all."""
    folders_with_new_mail = context.state.locations.list_folders_without_flags()
    for folder in context.folders:
        is_due = full_scan or folder.role in WATCHED_ROLES or folder.name in folders_with_new_mail
        if (
            is_due
            and folder.role not in UNTRAINED_ROLES
            and folder.name not in context.failed_folders
        ):
            try:
                _refresh_folder_flags(context, folder)
            except ImapCommandError as error:
                context.skip_folder(folder.name, error)


def _refresh_folder_flags(context: SyncContext, folder: ImapFolder) -> None:
    mailbox, locations = context.mailbox, context.state.locations
    mailbox.select_folder(folder.name)
    uids_by_flag = {
        CopyFlag.JUNK: mailbox.search_keywords(JUNK_KEYWORDS),
        CopyFlag.NOT_JUNK: mailbox.search_keywords(NOT_JUNK_KEYWORDS),
        CopyFlag.PLACED: mailbox.search_keywords([make_marker(folder.name)]),
        CopyFlag.DELETED: mailbox.search_uids("DELETED"),
        CopyFlag.MOVED: mailbox.search_keywords([f"{MARKER_PREFIX}*"]),
    }
    flags: defaultdict[int, int] = defaultdict(int)
    for flag, uids in uids_by_flag.items():
        for uid in uids:
            flags[uid] |= flag.value
    previous_flags = locations.get_nonzero_flags(folder.name)
    if any(old_flags & ~flags[uid] for uid, old_flags in previous_flags.items()):
        # A message that has left since the scan has lost no flag. The next scan sees where it is.
        mailbox.select_folder(folder.name)
        flags.update(
            (uid, previous_flags[uid]) for uid in previous_flags.keys() - mailbox.list_uids()
        )
    locations.set_flags(folder.name, flags)
