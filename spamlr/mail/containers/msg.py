"""Outlook .msg files ([MS-OXMSG]): a compound file with one stream per variable-length property."""

import io
import struct
from contextlib import suppress
from typing import Any

import olefile

from spamlr.errors import MailError
from spamlr.mail import limits
from spamlr.mail.containers import mapi
from spamlr.mail.step_budget import StepBudget

_STREAM_PREFIX = "__substg1.0_"
_EMBEDDED_MESSAGE_NAME = f"{_STREAM_PREFIX}3701000D"
_FIXED_LENGTH_TYPES = (0x03, 0x40)  # integers and times, stored in the property table itself
_STEPS_PER_ENTRY = 60  # allows an item several thousand properties
# The length of the property table's header depends on the kind of storage.
_ROOT_HEADER_BYTES, _EMBEDDED_HEADER_BYTES, _CHILD_HEADER_BYTES = 32, 24, 8


def is_msg(data: bytes) -> bool:
    """Return whether the compound file `data` is a message, and not another Office document."""
    return _STREAM_PREFIX.encode("utf-16-le") in data


def convert_msg_to_mime(data: bytes, budget: StepBudget) -> bytes | None:
    """Return the .msg file `data` as MIME, or None if it is corrupt."""
    try:
        # olefile trusts the header's FAT and mini FAT sector counts, and follows cyclic chains.
        # A sector of either has 128 entries, each for 512 bytes or for 64.
        fat_count, mini_fat_count = struct.unpack_from("<I16xI", data, 44)
        if fat_count > len(data) // (128 * 512) + 4 or mini_fat_count > len(data) // (128 * 64) + 4:
            return None
        file = _BudgetedOleFile(data, budget)
        return mapi.convert_item_to_mime(_read_item(file, file.root, _ROOT_HEADER_BYTES), budget)
    except MailError, MemoryError:
        raise
    except Exception:  # olefile raises many exception types on corrupt input
        return None


class _BudgetedOleFile(olefile.OleFileIO):  # type: ignore[misc]
    """A compound file that charges `budget` for each directory entry and stream that it reads."""

    def __init__(self, data: bytes, budget: StepBudget) -> None:
        self.budget = budget
        self.remaining_document_bytes = min(len(data), limits.MAX_MAPI_DOCUMENT_BYTES)
        super().__init__(io.BytesIO(data))

    def _load_direntry(self, sid: int) -> Any:
        self.budget.consume_steps(_STEPS_PER_ENTRY)
        return super()._load_direntry(sid)

    def read_stream(self, entry: Any) -> bytes:
        self.budget.consume_steps(entry.size // 256)
        return bytes(self._open(entry.isectStart, entry.size).read())

    def read_document(self, entry: Any) -> bytes:
        """Read `entry` without charging `budget`, so that a document cannot displace the body."""
        self.remaining_document_bytes -= entry.size
        return bytes(self._open(entry.isectStart, entry.size).read())


def _read_item(file: _BudgetedOleFile, storage: Any, table_header_bytes: int) -> mapi.MapiItem:
    item, content_entry = mapi.MapiItem(), None
    for entry in storage.kids:
        if entry.name.startswith("__recip_"):
            item.recipients.append(_read_item(file, entry, _CHILD_HEADER_BYTES))
        elif entry.name.startswith("__attach_"):
            item.attachments.append(_read_item(file, entry, _CHILD_HEADER_BYTES))
        elif entry.name == _EMBEDDED_MESSAGE_NAME:
            embedded_item = _read_item(file, entry, _EMBEDDED_HEADER_BYTES)
            mime = mapi.convert_item_to_mime(embedded_item, file.budget)
            item.properties |= {mapi.CONTENT: mime, mapi.MEDIA_TYPE: "message/rfc822"}
        elif entry.name.startswith("__properties_"):
            table = file.read_stream(entry)[table_header_bytes:]
            file.budget.consume_steps(len(table) // 16)
            rows = struct.iter_unpack("<HH4x8s", table[: len(table) & ~15])
            for property_type, property_id, value in rows:
                if property_type in _FIXED_LENGTH_TYPES:
                    item.set_property(property_id, property_type, value)
        elif entry.name.startswith(_STREAM_PREFIX) and len(entry.name) == len(_STREAM_PREFIX) + 8:
            property_id, property_type = int(entry.name[-8:-4], 16), int(entry.name[-4:], 16)
            if property_id == mapi.CONTENT:
                content_entry = entry
            else:
                item.set_property(property_id, property_type, file.read_stream(entry))
    if content_entry and mapi.is_container(item):
        item.properties[mapi.CONTENT] = file.read_stream(content_entry)
    elif content_entry and mapi.is_document(
        item, content_entry.size, file.remaining_document_bytes
    ):
        with suppress(OSError):  # a corrupt document leaves the message readable
            item.properties[mapi.CONTENT] = file.read_document(content_entry)
    return item
