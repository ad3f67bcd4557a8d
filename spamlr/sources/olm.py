"""Outlook for Mac's .olm export, which is a zip archive with one XML file per message."""

import re
from datetime import UTC, datetime
from email.utils import format_datetime
from xml.etree import ElementTree

from spamlr.errors import MailError
from spamlr.mail import limits
from spamlr.mail.decoding import decode_text
from spamlr.mail.message import ParsedMail
from spamlr.mail.serializer import serialize_message
from spamlr.sources import flags
from spamlr.sources.label_policy import Flags
from spamlr.sources.types import Mail

_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*1?[\da-fA-F]|0*[12]?\d);")
_ADDRESS_ELEMENTS = {"from": "From", "to": "To", "cc": "CC", "reply-to": "ReplyTo"}


def convert_message(source: str, xml_data: bytes) -> Mail:
    """Convert the `xml_data` of one message to MIME."""
    # Outlook writes control characters, which are invalid in XML.
    xml_text = _CONTROL_CHARACTER.sub(" ", decode_text(xml_data))
    if "<!ENTITY" in xml_text:
        raise MailError("unexpected XML entity declaration; export the mail from Outlook again")
    if xml_text.count("<") > limits.MAX_OLM_TAG_COUNT:
        raise limits.make_limit_error(f"over {limits.MAX_OLM_TAG_COUNT:,} XML tags")
    root = ElementTree.fromstring(xml_text)

    def get_text(element_name: str) -> str:
        return root.findtext(f".//OPFMessage{element_name}") or ""

    def format_addresses(element_name: str) -> str:
        elements = root.iterfind(f".//OPFMessageCopy{element_name}Addresses/emailAddress")
        return ", ".join(map(_format_address, elements))

    headers = {field: format_addresses(name) for field, name in _ADDRESS_ELEMENTS.items()}
    headers |= {"subject": get_text("CopySubject"), "message-id": get_text("CopyMessageID")}
    if sent_at := get_text("CopySentTime"):
        headers["date"] = format_datetime(datetime.fromisoformat(sent_at[:19]).replace(tzinfo=UTC))
    html = get_text("CopyHTMLBody")
    attachments = [
        ("application/octet-stream", element.get("OPFAttachmentName", ""))
        for element in root.iter("messageAttachment")
    ]
    fields = {name: " ".join(value.split()) for name, value in headers.items() if value}
    body = ("text/html", html) if html else ("text/plain", get_text("CopyBody"))
    data = serialize_message(ParsedMail(fields, [body], attachments))
    unread = get_text("GetIsRead").startswith("0")
    return Mail(source, data, flags=Flags(unread and flags.is_recent(data)))


def _format_address(element: ElementTree.Element) -> str:
    name = element.get("OPFContactEmailAddressName", "")
    address = element.get("OPFContactEmailAddressAddress", "")
    return f'"{name}" <{address}>' if name else address
