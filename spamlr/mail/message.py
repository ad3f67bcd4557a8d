"""A parsed message: the displayed content, independent of its containers and encodings."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple
lazy from calendar import timegm
lazy from email.utils import parsedate_tz
lazy from hashlib import sha256

Label = Literal["spam", "ham"]
type TextPart = tuple[str, str]  # media type, content
type AttachmentPart = tuple[str, str]  # media type, file name

_TAG_KEYWORDS = "spam|junk|bulk|phish(?:ing)?|suspicious|extern(?:al|e|o)?|ext|unsure"
_TAG_TEXT = (
    r"(?:(?:caution|warning)\W{1,3})?"
    r"(?:(?:possible|probable|probably|suspected|likely|maybe|potential)[ _-])?"
    rf"(?:{_TAG_KEYWORDS})"
    r"(?:[ _-](?:e?-?mail|message|sender|suspected|detected|low|medium|high|score))?"
    r"(?:\W{1,3}(?:use )?caution)?[\d\s.,:=/%?!*()+-]{0,20}"
)
_FILTER_TAG = (  # compiled on first use: it is slow to compile, and rarely needed
    rf"(?i)[\[{{(<]\W{{0,6}}{_TAG_TEXT}[\]}})>]:?"  # [SPAM], {Spam?}
    rf"|[*+?]{{1,9}} ?{_TAG_TEXT}[*+?]{{1,9}}"  # ***SPAM***
    r"|^(?:spam|junk|external|ext)\??:"
)
_MAX_TAG_SEARCH_LENGTH = 1000
_DISPLAY_NAME = re.compile(r'"[^"]*"|(?<![^,\n])[^<>,\n]*+(?=<)')
_ADDRESS = re.compile(r"[^\s<>,;:\"()@]{1,64}+@[\w.-]{1,255}")


def parse_addresses(value: str) -> list[str]:
    """Return the lower-case addresses in the header `value`, which may be malformed."""
    if "<" in value:  # ignore an address inside a display name
        value = _DISPLAY_NAME.sub(" ", value)
    return _ADDRESS.findall(value.lower())


@lru_cache(1024)  # the address fields of a batch of messages
def parse_first_address(value: str) -> str:
    """Return the first address in the header `value`, or "" if it has none."""
    return next(iter(parse_addresses(value)), "")


@lru_cache(128)  # the length of a batch
def _strip_filter_tags(subject: str) -> str:
    if re.search(_TAG_KEYWORDS, (prefix := subject[:_MAX_TAG_SEARCH_LENGTH]).lower()):
        subject = re.sub(_FILTER_TAG, "", prefix) + subject[_MAX_TAG_SEARCH_LENGTH:]
    return subject.strip()


class ParsedMail(NamedTuple):
    """Decoded headers, displayed text and attachment list.

    The field order and the values of both hashes are stored, so changing them needs a migration.
    """

    headers: dict[str, str]
    """Values by lower-case name, in message order. A repeated field has one line per value."""
    texts: list[TextPart]
    """The media type ("text/plain" or "text/html") and content of each displayed part."""
    attachments: list[AttachmentPart]
    """The media type and file name of every other part."""
    alternatives: Sequence[TextPart] = []
    """The parts that some mail clients display instead of `texts`."""
    documents: Sequence[TextPart] = []
    """The source of attached HTML and SVG files, as "text/html", and the text and link URLs of a
    PDF under a short body, as "text/plain". They are in `attachments` too, and in neither hash."""

    @property
    def subject(self) -> str:
        """The Subject field, without the tags that other filters add."""
        return _strip_filter_tags(self.headers.get("subject", ""))

    @property
    def sender(self) -> str:
        """The From field."""
        return self.headers.get("from", "")

    @property
    def address(self) -> str:
        """The first address in the From field, or ""."""
        return parse_first_address(self.sender)

    @property
    def last_hop(self) -> str:
        """The topmost Received field, which the user's own server wrote."""
        return self.headers.get("received", "").partition("\n")[0]

    def get_addresses(self, field: str) -> list[str]:
        """Return the addresses in the header named `field`."""
        return parse_addresses(self.headers.get(field, ""))

    def parse_arrival_time(self) -> float | None:
        """Return the Unix time of `last_hop`, else of the Date field, or None if both are bad."""
        for raw_date in self.last_hop.rpartition(";")[2], self.headers.get("date", ""):
            if date_fields := parsedate_tz(raw_date[:100]):
                year, *_, utc_offset = date_fields
                if 1980 <= year <= 2100:
                    timestamp = timegm(date_fields[:6]) - (utc_offset or 0)
                    if 0 < timestamp < 2**32:
                        return float(timestamp)
        return None

    def compute_header_hash(self) -> str | None:
        """Hash Message-ID, else Date: stable even if a later release parses the body otherwise."""
        identifier = self.headers.get("message-id") or self.headers.get("date")
        return _hash_text(identifier) if identifier else None

    def compute_content_hash(self) -> str:
        """Return a hash that is equal for all copies, however clients and servers encoded them."""
        fields = (self.headers.get(name, "") for name in ("from", "to", "date", "message-id"))
        parts = (content for _, content in self.texts + self.attachments)
        return _hash_text("\0".join((self.subject, *fields, *parts)))


def _hash_text(text: str) -> str:
    return sha256(text.encode().translate(None, b" \t\r\n")).hexdigest()[:24]
