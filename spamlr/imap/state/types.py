"""The records of the sync state."""

from enum import IntFlag, StrEnum
from functools import cache
from typing import NamedTuple

from spamlr.features.sender_identity import Sender
from spamlr.sources.folder_roles import FolderRole

WATCHED_ROLES = FolderRole.INBOX, FolderRole.JUNK, FolderRole.UNSURE
"""Every scan examines the folders with these roles. A change in one prompts a scan of all."""


class MessageState(StrEnum):
    """A message's training state. The values are stored. Only HAM and SPAM are trained."""

    NEW = "new"
    SEEN = "seen"
    """It was found outside Junk."""
    RESTORED = "put back"
    """`imap undo` returned it to the Inbox. It is never moved again."""
    HAM = "ham"
    SPAM = "spam"
    HELD = "held back"
    """Its folder's label is probably wrong, or would have been one of a bulk of reversals."""
    DUPLICATED = "doubled"
    """It was both in Junk or Unsure and elsewhere, so its folders give it no label."""
    MOVED = "moved"
    """spamlr moved it to Junk."""
    UNSURE = "unsure"
    """It is in the Unsure folder."""


class Side(IntFlag):
    """The kinds of folder that a message has copies in. The values are stored."""

    FILED = 1
    INBOX = 2
    UNSURE = 4
    JUNK = 8
    UNANCHORED = 16
    """One of its folders has since been renamed, deleted or given another role."""


class CopyFlag(IntFlag):
    """The flags of one copy. The values are stored."""

    JUNK = 1
    NOT_JUNK = 2
    DELETED = 4
    PLACED = 8
    """It has spamlr's marker for the folder that it is in."""
    MOVED = 16
    """It has spamlr's marker for any folder."""


SIDE_BY_ROLE = {
    FolderRole.INBOX: Side.INBOX,
    FolderRole.JUNK: Side.JUNK,
    FolderRole.UNSURE: Side.UNSURE,
    **dict.fromkeys((FolderRole.HAM, FolderRole.ARCHIVE, FolderRole.ALL), Side.FILED),
}


@cache
def get_copy_side(role: FolderRole, flags: CopyFlag) -> Side:
    """Return the side of a copy with `flags` in a folder with `role`, which may be none."""
    if CopyFlag.DELETED in flags:
        return Side(0)
    # spamlr moves mail to no other folder than these three, so this is another machine's Unsure.
    is_foreign_unsure = CopyFlag.PLACED in flags and role not in WATCHED_ROLES
    return Side.UNSURE if is_foreign_unsure else SIDE_BY_ROLE.get(role, Side(0))


class MessageStatus(NamedTuple):
    """A message's state, and what the last sync saw of it."""

    state: MessageState
    sides: Side
    keywords: CopyFlag | None
    """Its junk keywords, or None if they have not been seen."""


class FolderCursor(NamedTuple):
    """How far a folder has been scanned."""

    role: FolderRole
    uid_validity: int
    uid_next: int
    """The lowest UID that has not been listed."""
    message_count: int | None


class MessageLocation(NamedTuple):
    """One copy of the message `key` on the server, with the message's state."""

    folder: str
    uid: int
    key: str
    role: FolderRole
    flags: CopyFlag
    status: MessageStatus
    move_target: Side | None
    """Set while spamlr moves the message, so that its arrival is not attributed to the user."""
    run_id: int | None
    """The run that moved the message."""

    @property
    def side(self) -> Side:
        """The side that this copy counts for."""
        return get_copy_side(self.role, self.flags)


class MessageFingerprint(NamedTuple):
    """Identifies a copy of a known message without downloading its body."""

    size: int
    arrival: int
    header_hash: str | None
    """A hash of Message-ID and Date. A fingerprint without one matches no message."""


class PendingMessage(NamedTuple):
    """A recent Inbox message that may still be moved."""

    key: str
    arrival: float
    tokens: bytes
    sender: str
    subject: str
    identity: Sender
    is_reported: bool = False


class Move(NamedTuple):
    """A move that spamlr made. `sender` and `subject` are empty once the message is forgotten."""

    time: float
    source: str
    target: str
    sender: str
    subject: str
    probability: float | None
    """Of spam, when it was moved. Release 0.2.0 recorded none."""
    message_id: str | None
    """None once spamlr no longer has the message's text."""


class UntrainedMessage(NamedTuple):
    """A downloaded message that has no label."""

    id: str
    folder: str
    side: Side
    state: MessageState
    probability: float
    moved_at: float
    """When spamlr last moved it, or 0."""
