"""Conversion of a MAPI item to MIME. Outlook's .msg, .pst and winmail.dat files contain them."""

import re
from dataclasses import dataclass, field
from email.utils import formatdate

from spamlr.mail import documents, limits
from spamlr.mail.containers import detect_format
from spamlr.mail.containers.rtf import extract_rtf_body
from spamlr.mail.decoding import decode_text, get_code_page_charset
from spamlr.mail.headers import find_headers, read_headers
from spamlr.mail.message import AttachmentPart, ParsedMail, TextPart
from spamlr.mail.serializer import serialize_message
from spamlr.mail.step_budget import StepBudget

# Property ids from [MS-OXPROPS]. In a tuple of ids, the first property that is set is used.
SUBJECT = 0x0037
BODY = 0x1000
CODE_PAGE = 0x3FFD
FILE_NAME = 0x3704
CONTENT = 0x3701
MEDIA_TYPE = 0x370E
HEADERS = 0x007D
_HTML, _RTF, _HTML_CODE_PAGE, _MESSAGE_ID = 0x1013, 0x1009, 0x3FDE, 0x1035
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x5D01, 0x0065, 0x0C1F)
_RECIPIENT_NAMES, _RECIPIENT_ADDRESSES, _RECIPIENT_TYPE = (0x3001,), (0x39FE, 0x3003), 0x0C15
_TIMESTAMPS, _FILE_NAMES = (0x0039, 0x0E06), (0x3707, FILE_NAME, 0x3001)

_UNICODE_TYPE = 0x1F
_TO_RECIPIENT, _CC_RECIPIENT = 1, 2
_FILETIME_EPOCH_OFFSET_SECONDS = 11_644_473_600  # from 1601 to 1970


@dataclass
class MapiItem:
    """A message, recipient or attachment. Text in a code page is kept as bytes."""

    properties: dict[int, bytes | str] = field(default_factory=dict)
    recipients: list[MapiItem] = field(default_factory=list)
    attachments: list[MapiItem] = field(default_factory=list)

    def set_property(self, property_id: int, property_type: int, value: bytes) -> None:
        """Set `property_id` from its serialized `value`."""
        self.properties[property_id] = (
            value.decode("utf-16-le", "replace") if property_type == _UNICODE_TYPE else value
        )

    def get_bytes(self, property_id: int) -> bytes:
        """Return the value of `property_id` as bytes, empty if it is not set."""
        value = self.properties.get(property_id, b"")
        return value if isinstance(value, bytes) else value.encode()

    def get_integer(self, *property_ids: int, byte_count: int = 4) -> int:
        """Return the first nonzero value among `property_ids`, or 0."""
        values = (int.from_bytes(self.get_bytes(id)[:byte_count], "little") for id in property_ids)
        return next(filter(None, values), 0)

    def get_text(self, *property_ids: int, charset: str) -> str:
        """Return the first non-empty value among `property_ids`, or ""."""
        value = next(filter(None, map(self.properties.get, property_ids)), "")
        return (value if isinstance(value, str) else decode_text(value, charset)).rstrip("\0")


def convert_item_to_mime(item: MapiItem, budget: StepBudget) -> bytes:
    """Return `item` as MIME. Only containers and documents keep their content."""
    charset = get_code_page_charset(item.get_integer(CODE_PAGE, _HTML_CODE_PAGE))
    attachments = [_describe_attachment(attachment, charset) for attachment in item.attachments]
    body = _select_body(item, charset, budget)
    has_body = bool(body[1].strip())
    contents, remaining_bytes = [], limits.MAX_MAPI_DOCUMENT_BYTES
    for attachment, (media_type, _) in zip(item.attachments, attachments, strict=True):
        content = attachment.get_bytes(CONTENT)
        if not is_container(attachment):
            # The parser would take such a part as the missing body, which changes the content hash.
            would_be_body = not has_body and media_type.startswith(("text/", "application/xhtml"))
            if would_be_body or not is_document(attachment, len(content), remaining_bytes):
                content = b""
            remaining_bytes -= len(content)
        contents.append(content)
    message = ParsedMail(_build_headers(item, charset), [body], attachments)
    return serialize_message(message, contents)


def _describe_attachment(attachment: MapiItem, charset: str) -> AttachmentPart:
    """Return the media type and file name of `attachment`."""
    media_type = attachment.get_text(MEDIA_TYPE, charset=charset).partition(";")[0].strip().lower()
    if media_type == "multipart/signed":  # Outlook stores the whole signed body in this attachment
        media_type = "application/pkcs7-mime"
    elif not re.fullmatch(r"(?!multipart/)[\w.+-]+/[\w.+-]+", media_type):
        media_type = "application/octet-stream"
    return media_type, attachment.get_text(*_FILE_NAMES, charset=charset)


def is_container(attachment: MapiItem) -> bool:
    """Return whether `attachment` may contain a message body, so that its content is needed."""
    return bool(detect_format(*_describe_attachment(attachment, "")))


def is_document(attachment: MapiItem, size: int, remaining_bytes: int) -> bool:
    """Return whether `attachment` is a document whose `size` the parser and the caller accept."""
    max_size = min(remaining_bytes, limits.MAX_DOCUMENT_BYTES * 3 // 4)  # base64 adds a third
    return size <= max_size and bool(documents.detect_format(*_describe_attachment(attachment, "")))


def _select_body(item: MapiItem, charset: str, budget: StepBudget) -> TextPart:
    html_charset = get_code_page_charset(item.get_integer(_HTML_CODE_PAGE)) or charset
    if html := item.get_text(_HTML, charset=html_charset):
        return "text/html", html
    plain_text = item.get_text(BODY, charset=charset)
    if rtf_body := extract_rtf_body(item.get_bytes(_RTF), budget):
        media_type, _ = rtf_body
        if media_type == "text/html" or not plain_text.strip():
            return rtf_body
    return "text/plain", plain_text


def _build_headers(item: MapiItem, charset: str) -> dict[str, str]:
    """Return the transport headers, completed from properties. Exchange-internal mail has none."""
    block = item.get_text(HEADERS, charset=charset).replace("\r\n", "\n").encode()
    start = find_headers(block)
    headers, _ = ({}, 0) if start is None else read_headers(block, start, len(block))
    timestamp = item.get_integer(*_TIMESTAMPS, byte_count=8) / 1e7 - _FILETIME_EPOCH_OFFSET_SECONDS
    recipients = [
        (
            recipient.get_integer(_RECIPIENT_TYPE),
            _format_address(recipient, _RECIPIENT_NAMES, _RECIPIENT_ADDRESSES, charset),
        )
        for recipient in item.recipients
    ]
    sender = _format_address(item, _SENDER_NAMES, _SENDER_ADDRESSES, charset)
    if sender and "@" not in sender and not headers:
        sender += " <>"  # a colleague on Exchange; a bare name would count as an invalid address
    fallbacks = {
        "from": sender,
        "to": ", ".join(address for role, address in recipients if role <= _TO_RECIPIENT),
        "cc": ", ".join(address for role, address in recipients if role == _CC_RECIPIENT),
        "subject": item.get_text(SUBJECT, charset=charset),
        "date": formatdate(timestamp) if 0 < timestamp < 2**32 else "",
        "message-id": item.get_text(_MESSAGE_ID, charset=charset),
    }
    required_names = ("from", "subject", "date") if headers else fallbacks
    return headers | {
        name: " ".join(fallbacks[name].split())
        for name in required_names
        if fallbacks[name] and name not in headers
    }


def _format_address(
    item: MapiItem, name_ids: tuple[int, ...], address_ids: tuple[int, ...], charset: str
) -> str:
    name = item.get_text(*name_ids, charset=charset).replace('"', "")
    candidates = (item.get_text(property_id, charset=charset) for property_id in address_ids)
    address = next((text for text in candidates if "@" in text and not text.startswith("/")), "")
    name = f'"{name}"' if address and "," in name else name
    return f"{name} <{address}>" if address and name and name != address else address or name
