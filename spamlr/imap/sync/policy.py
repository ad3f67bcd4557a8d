"""Pure functions that decide which messages are trained and which are moved.

A label has one of three sources, in order of rank:

1. An act: between two syncs the message moved, or its junk keyword changed, and not by spamlr.
2. A flag: it had a junk keyword when it was first seen.
3. Its folder.

Only an act changes a decided state. A copy that disappears is never one, since Junk expires.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from spamlr.imap.client.folders import ImapFolder
from spamlr.imap.state.types import CopyFlag, MessageState, MessageStatus, Side
from spamlr.mail.message import Label
from spamlr.model.verdict import VerdictName
from spamlr.sources.folder_roles import FolderRole
from spamlr.sources.label_policy import UNREAD_REASON, Flags, LabelEvidence, infer_label

MAX_PENDING_AGE_SECONDS = 7 * 24 * 3600

UNDECIDED_STATES = MessageState.NEW, MessageState.SEEN, MessageState.RESTORED
"""A message in these states is neither trained nor deliberately excluded from training."""
STATE_AFTER_MOVE = {
    Side.JUNK: MessageState.MOVED,
    Side.UNSURE: MessageState.UNSURE,
    Side.INBOX: MessageState.RESTORED,
}
"""The state of a message that spamlr has moved, by its target."""
UNTRAINED_ROLES = (
    FolderRole.SENT,
    FolderRole.OTHER,
    FolderRole.TRASH,
    FolderRole.UNCLEAR,
    FolderRole.UNKNOWN,
)
"""Messages in folders with these roles have no label, so their bodies are never downloaded."""
_HAM_SIDES, _SPAM_SIDES = Side.INBOX | Side.FILED, Side.JUNK | Side.UNSURE
_TARGET_ROLES = {"spam": FolderRole.JUNK, "unsure": FolderRole.UNSURE}


class Observation(NamedTuple):
    """A message's copies on the server now."""

    sides: Side
    placed_sides: Side
    """Those to which spamlr, on any machine, has moved it at some time."""
    was_moved: bool
    """Whether spamlr has ever moved it. Its folder then says nothing about the user's verdict."""
    keywords: CopyFlag
    is_accepted: bool
    """Whether its Inbox copy is answered, or is read and a week old, or is RECENT_DAYS old."""


class Decision(NamedTuple):
    """A message's next status. If there is a `label`, that status applies once it is trained."""

    status: MessageStatus
    label: Label | None = None
    evidence: LabelEvidence | None = None
    """What `label` was inferred from, or None if it is the user's act."""


@cache
def decide_label(status: MessageStatus, now: Observation) -> Decision:
    """Compare a message's last `status` with where it is `now`. It has at least one copy."""
    state = status.state
    previous, is_anchored = status.sides or now.sides, Side.UNANCHORED not in status.sides
    if not is_anchored:  # any folder but the Inbox may be the one that it was in, under a new name
        previous |= now.sides & ~Side.INBOX
    arrived = now.sides & ~previous

    def keep_unlabeled(new_state: MessageState, sides: Side = now.sides) -> Decision:
        return Decision(MessageStatus(new_state, sides, now.keywords))

    def assign_label(label: Label, evidence: LabelEvidence | None = None) -> Decision:
        return Decision(
            MessageStatus(MessageState(label), now.sides, now.keywords), label, evidence
        )

    if now.sides & _SPAM_SIDES and (
        Side.INBOX in now.sides or (Side.FILED in now.sides and state != MessageState.NEW)
    ):
        # A client copies before it deletes, so a copy that has arrived in Junk may yet be an act.
        is_excluded = state in UNDECIDED_STATES
        sides = now.sides & ~(arrived & Side.JUNK)
        return keep_unlabeled(MessageState.DUPLICATED if is_excluded else state, sides)
    if Side.UNSURE in now.sides:  # it has no label until it leaves that folder
        return keep_unlabeled(MessageState.UNSURE if state in UNDECIDED_STATES else state)

    if Side.JUNK in now.sides:
        was_rescued = state in (MessageState.HAM, MessageState.RESTORED)
        if Side.JUNK in now.placed_sides and not was_rescued and state != MessageState.SPAM:
            return keep_unlabeled(MessageState.MOVED)
        if Side.JUNK in arrived:
            return assign_label("spam")
        is_open = state in (*UNDECIDED_STATES, MessageState.DUPLICATED)
        if is_open and CopyFlag.NOT_JUNK not in now.keywords and not now.was_moved:
            return assign_label("spam", LabelEvidence.FOLDER)
        return keep_unlabeled(state)

    if previous & _SPAM_SIDES and arrived and not previous & _HAM_SIDES & ~now.sides:
        is_undo = arrived in now.placed_sides and state in (MessageState.MOVED, MessageState.UNSURE)
        return keep_unlabeled(MessageState.RESTORED) if is_undo else assign_label("ham")
    if is_anchored and status.keywords is not None and not previous & _SPAM_SIDES:
        gained, lost = now.keywords & ~status.keywords, status.keywords & ~now.keywords
        if gained == CopyFlag.JUNK:
            return assign_label("spam")
        is_unflagged = CopyFlag.JUNK in lost or CopyFlag.NOT_JUNK in gained
        if CopyFlag.JUNK in status.keywords and is_unflagged:
            return assign_label("ham")
    if state not in UNDECIDED_STATES:
        return keep_unlabeled(state)
    if now.keywords == CopyFlag.JUNK and not now.was_moved:
        return assign_label("spam", LabelEvidence.FLAG)
    is_kept = Side.INBOX not in now.sides or now.is_accepted
    if is_kept and CopyFlag.JUNK not in now.keywords and not now.was_moved:
        evidence = LabelEvidence.INBOX if Side.INBOX in now.sides else LabelEvidence.FOLDER
        return assign_label("ham", evidence)
    return keep_unlabeled(MessageState.SEEN if state == MessageState.NEW else state)


def choose_target_role(
    state: MessageState, verdict: VerdictName, is_untouched: bool, is_correspondent: bool
) -> FolderRole | None:
    """Return the role of the folder to move a recent Inbox message to, or None to leave it.

    `is_untouched` means unread, unflagged, unanswered and never moved by spamlr.
    """
    if state in (MessageState.NEW, MessageState.SEEN) and is_untouched and not is_correspondent:
        return _TARGET_ROLES.get(verdict)
    return None


def describe_folders(folders: Iterable[ImapFolder]) -> Iterator[str]:
    """Yield each folder's label and the reason for it, in the format of `train --dry-run`."""
    reasons = {
        FolderRole.INBOX: f"none while {UNREAD_REASON}",
        FolderRole.UNSURE: "until you move it out",
    }
    folders = sorted(folders, key=attrgetter("name"))
    for folder in folders:
        label, reason, _ = infer_label(folder.role, Flags())
        reason = reasons.get(folder.role, reason)
        yield f"{label or 'no label':9} {folder.name}{f' ({reason})' if reason else ''}"
    if any(folder.role in (FolderRole.UNKNOWN, FolderRole.UNCLEAR) for folder in folders):
        yield "To train on an unlabeled folder as ham, run `imap sync --ham FOLDER`."
