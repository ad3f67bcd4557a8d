"""The summary, location and description of an iCalendar event (RFC 5545), parsed leniently."""

import re

from spamlr.mail.decoding import UTF16_BOMS, decode_text, decode_transfer_encoding
from spamlr.mail.message import ParsedMail
from spamlr.mail.serializer import serialize_message
from spamlr.mail.step_budget import StepBudget

_MAX_CALENDAR_BYTES = 1 << 20
_LINE_FOLD = re.compile(rb"\n[ \t]")
# In vCalendar 1.0, a quoted-printable value continues after "=", on a line that needs no indent.
_QUOTED_PRINTABLE_PROPERTY = re.compile(rb"(?im)^[^:\n]{1,200}?quoted-printable(?:.*=\n)*+")
_DISPLAYED_PROPERTY = re.compile(
    rb'(?im)^(summary|location|description|comment|url|x-alt-desc)(;(?:"[^"\n]*+"|[^:\n])*+)?:'
    rb"(.*)"
)
_ALARM = re.compile(rb"(?i)\nBEGIN:VALARM\n(?:.*\n){0,9}?END:VALARM")  # its text is only "Reminder"
_ESCAPE_SEQUENCE = re.compile(r"\\([\\;,nN])")


def convert_calendar_to_mime(content: bytes, charset: str, budget: StepBudget) -> bytes | None:
    """Return the properties that a mail client displays as MIME, or None if there are none."""
    budget.consume_steps(min(len(content), _MAX_CALENDAR_BYTES) // 8)
    if charset.startswith("utf-16") or content.startswith(UTF16_BOMS):
        content = decode_text(content[:_MAX_CALENDAR_BYTES], charset or "utf-16").encode()
        charset = "utf-8"
    content = content[:_MAX_CALENDAR_BYTES].replace(b"\r\n", b"\n")
    content = _QUOTED_PRINTABLE_PROPERTY.sub(lambda match: match[0].replace(b"=\n", b""), content)
    unfolded = _LINE_FOLD.sub(b"", content)
    values_by_type: dict[str, list[str]] = {"text/plain": [], "text/html": []}
    for name, parameters, value in _DISPLAYED_PROPERTY.findall(_ALARM.sub(b"", unfolded)):
        budget.consume_steps(10)
        if b"QUOTED" in parameters.upper():
            value = decode_transfer_encoding(value, "quoted-printable")
        text = _ESCAPE_SEQUENCE.sub(_decode_escape, decode_text(value, charset))
        values_by_type["text/html" if name.upper() == b"X-ALT-DESC" else "text/plain"].append(text)
    texts = [
        (media_type, "\n".join(dict.fromkeys(values)))
        for media_type, values in values_by_type.items()
        if values
    ]
    return serialize_message(ParsedMail({}, texts, [])) if texts else None


def _decode_escape(match: re.Match[str]) -> str:
    return "\n" if match[1] in "nN" else match[1]
