"""Infers a message's label from its folder role and flags, for both files and IMAP."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from spamlr.mail.message import Label
from spamlr.sources.folder_roles import FolderRole

RECENT_DAYS = 30
"""Up to this age, an unread Inbox message may be spam that the user has not yet seen."""

JUNK_KEYWORDS = ("$Junk", "Junk")  # the standard keyword, which Apple Mail uses; Thunderbird's
NOT_JUNK_KEYWORDS = ("$NotJunk", "NotJunk", "NonJunk")

DELETED_REASON = "deleted"
UNREAD_REASON = "recent and unread"
CACHE_REASON = "in Thunderbird's cache, which keeps deleted spam; use `spamlr imap add`"
UNKNOWN_FOLDER_REASON = "may be Junk, Trash or Sent"
_UNLABELED_ROLE_REASONS = {
    FolderRole.TRASH: DELETED_REASON,
    FolderRole.SENT: "sent",
    FolderRole.OTHER: "not received mail",
    FolderRole.UNCLEAR: "may or may not be spam",
    FolderRole.UNSURE: "may or may not be spam",
    FolderRole.UNKNOWN: UNKNOWN_FOLDER_REASON,
}


class Flags(NamedTuple):
    """The flags that a mail client has set on a message."""

    recent_unread: bool = False
    """Whether it is unread, unanswered and at most RECENT_DAYS old."""
    deleted: bool = False
    junk: bool = False
    not_junk: bool = False
    is_cached: bool = False
    """Whether it is in a cache, which keeps deleted mail and calls every message read."""

    def apply_keywords(self, keywords: Iterable[str]) -> Flags:
        """Return a copy with `junk` and `not_junk` set from the IMAP `keywords`."""
        lowercase_keywords = set(map(str.lower, keywords))
        junk, not_junk = (
            not lowercase_keywords.isdisjoint(map(str.lower, names))
            for names in (JUNK_KEYWORDS, NOT_JUNK_KEYWORDS)
        )
        return self._replace(junk=junk, not_junk=not_junk)


class LabelEvidence(Enum):
    """What a label in a mail account was inferred from. Such a label may be wrong."""

    INBOX = auto()
    FOLDER = auto()
    FLAG = auto()


class InferredLabel(NamedTuple):
    """A label or None, with the reason if the folder alone does not explain it."""

    label: Label | None
    reason: str = ""
    evidence: LabelEvidence | None = None


def infer_label(role: FolderRole, flags: Flags) -> InferredLabel:
    """Return the label of a message with `flags` in a folder with `role`."""
    if flags.deleted:
        return InferredLabel(None, DELETED_REASON)
    if reason := _UNLABELED_ROLE_REASONS.get(role):
        return InferredLabel(None, reason)
    if role == FolderRole.JUNK or flags.junk:
        # Mail clients set `not_junk` on arrival, so it cancels a spam label but never implies ham.
        if flags.not_junk:
            return InferredLabel(None, "flagged as not junk")
        if role == FolderRole.JUNK:
            return InferredLabel("spam", "", LabelEvidence.FOLDER)
        return InferredLabel("spam", "flagged as junk", LabelEvidence.FLAG)
    if role == FolderRole.INBOX and flags.is_cached:
        return InferredLabel(None, CACHE_REASON)
    if role == FolderRole.INBOX and flags.recent_unread:
        return InferredLabel(None, UNREAD_REASON)
    if role == FolderRole.INBOX:
        return InferredLabel("ham", "", LabelEvidence.INBOX)
    return InferredLabel("ham", "", None if role == FolderRole.HAM else LabelEvidence.FOLDER)
