"""The items that message discovery yields."""

from collections.abc import Iterable
from typing import NamedTuple

from spamlr.errors import MailError
from spamlr.mail.message import Label, ParsedMail
from spamlr.mail.parser import parse_message
lazy from spamlr.sources.label_policy import Flags, LabelEvidence

type _OptionalFlags = Flags | None  # an alias keeps the import lazy in a NamedTuple field
type _OptionalEvidence = LabelEvidence | None


class Mail(NamedTuple):
    """One message and its source."""

    source: str
    """Its location, in a form that every command accepts as a PATH."""
    data: bytes
    label: Label | None = None
    by_user: bool = False
    """Whether the user gave `label`. That takes precedence over a label inferred from a folder."""
    folder: str = ""
    """The mail folder, Gmail label or index entry that `label` was inferred from."""
    on_disk: bool = False
    """Whether `source` is a file system path, by which the message can later be forgotten."""
    reason: str = ""
    """The reason for `label` or its absence, if `folder` alone does not explain it."""
    presumed: bool = False
    """Whether `label` is ham only by default, with no evidence for either class."""
    flags: _OptionalFlags = None
    """Its flags, if its file format stores them outside the file name and the headers."""
    parsed: ParsedMail | None = None
    """The message, if it is already parsed. One from the store has this and no `data`."""
    evidence: _OptionalEvidence = None
    """What `label` was inferred from, if training has to verify it against the model."""

    def parse_content(self) -> ParsedMail:
        """Return `parsed`, or parse `data`. Raise MailError if it exceeds a limit."""
        return self.parsed or parse_message(self.data)


class Skipped(NamedTuple):
    """A file or message that was not used, and the reason."""

    source: str
    reason: str
    failed: bool = True
    """False for an intentional exclusion: an index file, deleted mail, the Sent folder."""


type SourceItem = Mail | Skipped

NOT_MAIL_REASON = "not mail"
STORED_SOURCE_PREFIX = "learned:"
"""Followed by a message id, the source of a message that exists only in the store."""
ACCOUNT_SOURCE_PREFIX = "imap:"
"""Followed by a message id, the source of a message in an IMAP account."""
INTERNAL_SOURCE_PREFIXES = STORED_SOURCE_PREFIX, ACCOUNT_SOURCE_PREFIX
NO_MAIL_REASON = "no mail found; give a message, a mailbox or a directory of them"


def get_single_message(items: Iterable[SourceItem], path: str) -> Mail:
    """Return the only message in `items`, read from `path`. Raise MailError unless there is one."""
    candidates = (item for item in items if isinstance(item, Mail) or item.failed)
    first = next(candidates, Skipped(path, NO_MAIL_REASON))
    if isinstance(first, Skipped):
        raise MailError(f"{first.source}: {first.reason}")
    if next(candidates, None):
        raise MailError(f"{path} contains several messages; name one, such as {first.source}")
    return first
