"""Detects a file's format and reads its messages. The content decides; the name breaks ties."""

import os
import re
from collections.abc import Iterator

from spamlr.errors import MailError
from spamlr.mail import limits
from spamlr.mail.containers import MSG_MAGIC
from spamlr.mail.headers import find_headers
from spamlr.mail.parser import normalize_newlines
from spamlr.mail.step_budget import StepBudget
from spamlr.sources import flags, mbox
from spamlr.sources.archives import MAX_HEAD_BYTES, SourceFile, describe_read_error
from spamlr.sources.types import NOT_MAIL_REASON, Mail, Skipped, SourceItem
lazy from spamlr.mail.containers import msg
lazy from spamlr.sources import csv_table, olm

# These two are compiled on first use, because reading a single message does not need them.
_METADATA_FILENAME = (
    r"\..*|dovecot[-.].*|courier(?:imap|pop).*|maildirfolder|maildirsize|subscriptions"
    r"|table_of_contents|.*\.(?:msf|dat|plist|emlxpart|sqlite|lock|cmeta|index(?:\.\w+)?)"
)
_DOCUMENTATION_FILENAME = r"(?i)(?:readme|licen[cs]e|copying|summary|notes)(?:\.txt)?"
_AUXILIARY_PATH = re.compile(
    r"\.mbox/.*/Attachments/|\.mozmsgs/|com\.microsoft\.__Attachments/"
    r"|(?:^|/)(?:__MACOSX/|tmp/\d+\.[^/]+(?<!\.eml)$)"
)
_EMLX_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n")
_LABEL = rb'"?(?:spam|ham|not spam)"?'
_LABELED_ROW = re.compile(rb"(?im)^%s ?[\t,;|]|[\t,;|] ?%s$|^[01]\t|\t[01]$" % (_LABEL, _LABEL))
_MOZILLA_STATUS = re.compile(rb"\nX-Mozilla-Status: (\w{4})\r?\n(?:X-Mozilla-Status2: (\w{8}))?")
_MOZILLA_EXPUNGED, _MOZILLA_IMAP_DELETED = 0x8, 0x200000
_MARKED_DELETED_REASON = "marked as deleted"


def read_messages(file: SourceFile, allow_tables: bool) -> Iterator[SourceItem]:
    """Yield the messages in `file`. Skip a CSV or TSV file unless `allow_tables`."""
    try:
        yield from _dispatch_format(file, allow_tables)
    except Exception as error:  # the decompressors and the .msg reader share no exception class
        yield describe_read_error(file.source, error)


def _dispatch_format(file: SourceFile, allow_tables: bool) -> Iterator[SourceItem]:
    source, head, name = file.source, file.head, file.name
    is_single_message = file.suffix == "eml" or is_in_maildir(source)
    is_empty = len(head) < MAX_HEAD_BYTES and (not head or head.isspace())
    if file.pst_folder:
        yield from file.pst_folder.read_messages(source)
    elif is_empty or name.startswith("._") or _AUXILIARY_PATH.search("/".join(file.relative_parts)):
        yield Skipped(source, NOT_MAIL_REASON, failed=False)
    elif re.search(r"[:;!]2,[A-Z]*T", name):  # Maildir's "trashed" flag
        yield Skipped(source, _MARKED_DELETED_REASON, failed=False)
    elif not is_single_message and mbox.is_mbox(head):
        yield from _read_mbox(file)
    elif not is_single_message and re.fullmatch(_METADATA_FILENAME, name):
        yield Skipped(source, NOT_MAIL_REASON, failed=False)
    elif head.startswith(MSG_MAGIC):
        yield _read_outlook_msg(file)
    elif file.suffix == "xml" and b"<OPFMessage" in head:
        yield olm.convert_message(source, file.read_bytes(limits.MAX_OLM_MESSAGE_BYTES))
    elif (length := _EMLX_LENGTH.match(head)) and find_headers(head[length.end() :]) == 0:
        yield _parse_emlx(source, file.read_bytes()[length.end() :], int(length[1]))
    elif is_single_message:
        yield Mail(source, file.read_bytes())
    else:
        yield from _read_unidentified_file(file, allow_tables)


def _read_unidentified_file(file: SourceFile, allow_tables: bool) -> Iterator[SourceItem]:
    """Read a file that no name or magic number identifies, as a table, message or plain text."""
    sample = normalize_newlines(file.head[:16384])
    header_offset = find_headers(sample)
    line_count = sample.strip().count(b"\n") + 1
    if file.suffix == "xml" and file.relative_parts:  # an export's contacts or calendar
        pass
    elif file.suffix in ("csv", "tsv") or (
        header_offset != 0 and 2 * len(_LABELED_ROW.findall(sample)) > max(2, line_count)
    ):
        if allow_tables:
            chunks = file.iter_chunks(limits.MAX_TABLE_BYTES)
            for row_number, label, data in csv_table.read_labeled_rows(chunks):
                folder = f"{label or 'other'} rows"
                yield Mail(f"{file.source}:{row_number}", data, label, folder=folder)
            return
    else:
        is_root = not file.relative_parts
        allow_plain_text = is_root or file.name.isdigit() or file.suffix == "txt"
        is_message = header_offset is not None or (
            allow_plain_text and (is_root or not re.fullmatch(_DOCUMENTATION_FILENAME, file.name))
        )
        if is_message and b"\0" not in sample[:header_offset]:
            yield Mail(file.source, file.read_bytes())
            return
    yield Skipped(file.source, NOT_MAIL_REASON, failed=False)


def _parse_emlx(source: str, content: bytes, length: int) -> Mail:
    """Split `content` into the message, whose declared size is `length`, and the property list."""
    # Editing the file or converting its line endings makes `length` stale.
    is_stale = length != len(content) and not re.match(rb"\s*<(?:\?xml|plist)", content[length:])
    if is_stale and content.rstrip().endswith(b"</plist>") and b"<?xml" in content:
        length = content.rindex(b"<?xml")
    data = content[:length]
    return Mail(source, data, flags=flags.parse_emlx_flags(data, content[length:]))


def _read_outlook_msg(file: SourceFile) -> SourceItem:
    if not msg.is_msg(content := file.read_bytes()) and file.suffix != "msg":
        return Skipped(file.source, NOT_MAIL_REASON, failed=False)
    if data := msg.convert_msg_to_mime(content, StepBudget(limits.MAX_CONTAINER_STEPS)):
        return Mail(file.source, data)
    raise MailError("corrupt or truncated .msg file; save it from Outlook again")


def _read_mbox(file: SourceFile) -> Iterator[SourceItem]:
    """Yield each message with the source `PATH:NUMBER`, or `PATH` if it is the only one."""
    messages = mbox.split_mbox(file.head, file.stream)
    data, number = next(messages), 1
    for next_data in messages:
        yield _make_mbox_item(f"{file.source}:{number}", data)
        data, number = next_data, number + 1
    yield _make_mbox_item(file.source if number == 1 else f"{file.source}:{number}", data)


def _make_mbox_item(source: str, data: bytes | None) -> SourceItem:
    if data is None:
        return Skipped(source, str(limits.make_limit_error(limits.TOO_LARGE_REASON)))
    if match := _MOZILLA_STATUS.search(b"\n" + data[:1024].partition(b"\n\n")[0] + b"\n"):
        status, status2 = (
            int(re.sub(rb"[^0-9a-fA-F]", b"0", value or b"0"), 16) for value in match.groups()
        )
        if status & _MOZILLA_EXPUNGED or status2 & _MOZILLA_IMAP_DELETED:
            return Skipped(source, _MARKED_DELETED_REASON, failed=False)
    return Mail(source, data)


def is_in_maildir(source: str) -> bool:
    """Return whether `source` is named and located as a Maildir's message."""
    directory, _, filename = source.rpartition(os.sep)
    return filename[:1].isdigit() and directory.rpartition(os.sep)[2] in ("cur", "new")
