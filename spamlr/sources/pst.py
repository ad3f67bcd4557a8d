"""Outlook's data files, .pst and .ost, which libpff reads (the `pst` extra)."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import IO, Any, NamedTuple

lazy import pypff

from spamlr.errors import MailError
from spamlr.mail import limits
from spamlr.mail.containers import mapi
from spamlr.mail.step_budget import StepBudget
from spamlr.sources import flags
from spamlr.sources.label_policy import Flags
from spamlr.sources.types import NOT_MAIL_REASON, Mail, Skipped, SourceItem

# Property ids from [MS-OXPROPS]
_TOP_FOLDER_ID, _TRASH_FOLDER_ID, _MESSAGE_CLASS, _MESSAGE_FLAGS = 0x35E0, 0x35E3, 0x001A, 0x0E07
_READ_FLAG, _UNSENT_FLAG = 0x1, 0x8
_BINARY_TYPE = 0x102
_NODE_TYPE_MASK, _SEARCH_FOLDER_TYPE = 0x1F, 0x03  # of a node id; [MS-PST] 2.2.2.1
_OST_TOP_FOLDER_NAME = "IPM_SUBTREE"
_MAIL_CLASS = re.compile(r"(?i)ipm\.(?:note|schedule\.meeting)|report\.|(?:ipm)?$")


class PstFolder(NamedTuple):
    """A mail folder of an open data file."""

    names: tuple[str, ...]
    """The names of its ancestors below the top folder, and then its own."""
    folder: Any
    is_trash: bool

    def read_messages(self, source: str) -> Iterator[SourceItem]:
        """Yield each item with the source `source:NUMBER`. A corrupt one affects no other."""
        with _translate_errors():
            message_count = self.folder.number_of_sub_messages
        for index in range(message_count):
            item_source = f"{source}:{index + 1}"
            try:
                with _translate_errors():
                    yield self._convert_message(item_source, self.folder.get_sub_message(index))
            except MailError as error:
                yield Skipped(item_source, str(error))

    def _convert_message(self, source: str, message: Any) -> SourceItem:
        item = _read_properties(message.record_sets)
        if not _MAIL_CLASS.match(item.get_text(_MESSAGE_CLASS, charset="")):
            return Skipped(source, NOT_MAIL_REASON, failed=False)
        if (message_flags := item.get_integer(_MESSAGE_FLAGS)) & _UNSENT_FLAG and not (
            item.get_bytes(mapi.HEADERS)  # some converters mark received mail as unsent
        ):
            return Skipped(source, "never sent", failed=False)
        # A subject can start with U+0001 and the length of its prefix; [MS-PST] 2.5.3.1.1.1.
        if (subject := item.properties.get(mapi.SUBJECT, ""))[:1] in ("\x01", b"\x01"):
            item.properties[mapi.SUBJECT] = subject[2:]
        if recipients := message.recipients:
            item.recipients = [_read_properties([row]) for row in recipients.record_sets]
        item.attachments = list(map(_read_attachment, message.attachments))
        data = mapi.convert_item_to_mime(item, StepBudget(limits.MAX_CONTAINER_STEPS))
        is_recent_unread = not message_flags & _READ_FLAG and flags.is_recent(data)
        return Mail(source, data, flags=Flags(is_recent_unread, deleted=self.is_trash))


def iter_folders(stream: IO[bytes]) -> Iterator[PstFolder]:
    """Yield the folders that Outlook shows of the data file in the seekable `stream`."""
    if not find_spec("pypff"):
        raise MailError(
            'an Outlook data file requires libpff; install spamlr as ".[pst]", '
            "or pip install libpff-python"
        )
    with _translate_errors(), closing(pypff.open_file_object(stream)) as file:
        store = _read_properties(file.message_store.record_sets if file.message_store else [])
        top_id, trash_id = (  # an entry id ends with the node id
            int.from_bytes(store.get_bytes(property_id)[-4:], "little")
            for property_id in (_TOP_FOLDER_ID, _TRASH_FOLDER_ID)
        )
        top_folders = [
            entry.folder
            for entry in _walk_folders(PstFolder((), file.root_folder, False), trash_id)
            if entry.folder.identifier == top_id or entry.names[-1:] == (_OST_TOP_FOLDER_NAME,)
        ]
        for folder in top_folders or [file.root_folder]:
            yield from _walk_folders(PstFolder((), folder, False), trash_id)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except OSError:  # libpff's message is a trace of C functions
        raise MailError(
            "corrupt or truncated; close Outlook and copy it again, or repair it with SCANPST.EXE"
        ) from None


def _walk_folders(parent: PstFolder, trash_id: int) -> Iterator[PstFolder]:
    if len(parent.names) > limits.MAX_NESTING_DEPTH:
        raise limits.make_limit_error(f"folders nested over {limits.MAX_NESTING_DEPTH} deep")
    yield parent
    for folder in parent.folder.sub_folders:
        if folder.identifier & _NODE_TYPE_MASK != _SEARCH_FOLDER_TYPE:  # it lists others' mail
            name = re.sub(r"[/\\:\0]|^\.*$", "_", folder.name or "")  # a component of a PATH
            is_trash = parent.is_trash or folder.identifier == trash_id
            yield from _walk_folders(PstFolder((*parent.names, name), folder, is_trash), trash_id)


def _read_properties(record_sets: Any) -> mapi.MapiItem:
    """Return all properties except an attachment's content."""
    item = mapi.MapiItem()
    for record_set in record_sets:
        for entry in record_set.entries:
            if entry.entry_type != mapi.CONTENT:
                item.set_property(entry.entry_type, entry.value_type, entry.data or b"")
    return item


def _read_attachment(attachment: Any) -> mapi.MapiItem:
    """Return `attachment`, with its content if that is a container or a document."""
    item = _read_properties(attachment.record_sets)
    content = attachment.get_record_set(0).get_entry_by_type(mapi.CONTENT)
    if content and content.value_type == _BINARY_TYPE:  # libpff cannot open an embedded item
        size = attachment.size
        is_document = mapi.is_document(item, size, limits.MAX_MAPI_DOCUMENT_BYTES)
        if is_document or (mapi.is_container(item) and size <= limits.MAX_MESSAGE_BYTES // 2):
            item.properties[mapi.CONTENT] = attachment.read_buffer(size)
    return item
