"""Extracting spam that the user forwarded as an attachment. The cover note is not spam."""

import re

from spamlr.errors import MailError
from spamlr.features.tokenizer import tokenize_views
from spamlr.mail.headers import find_headers, read_headers
from spamlr.mail.message import ParsedMail
from spamlr.mail.parser import normalize_newlines, split_attached_messages
from spamlr.model.starter import load_starter_model
from spamlr.model.verdict import to_log_odds

_ATTACHED_MESSAGE_MARKERS = b"/rfc822 .eml .msg ms-outlook message/global".split()
_PART_HEADER = re.compile(rb"\n(?i:content-|begin ).*+(?:\n[ \t].*+)*+")  # MIME or uuencode
_FORWARD_PREFIX = re.compile(
    r"(?i)\W*(?:fwd?|wg|tr|rv|vs|vb|enc|i|doorst|转发|転送)\b\s*(?:[:：]|$)"
)
MAX_COVER_NOTE_SCORE = to_log_odds(0.9)
MIN_SCORED_WORD_COUNT = 4  # a shorter note cannot carry a spam's offer


def extract_forwarded_messages(data: bytes) -> list[bytes]:
    """Return the attached messages if `data` only forwards them, else an empty list.

    Spam can pose as a forward of ham, but its cover note then scores as spam.
    """
    part_headers = (b"".join(_PART_HEADER.findall(b"\n" + data)) or data).lower()
    if not any(marker in part_headers for marker in _ATTACHED_MESSAGE_MARKERS):
        return []
    try:
        note, attached = split_attached_messages(data)
        messages = note, *map(parse_header_block, attached)
        recipients = [address for message in messages for address in _list_recipients(message)]
    except MailError:
        return []
    is_forward = note.address in recipients or _FORWARD_PREFIX.match(note.subject)
    return attached if attached and is_forward and not _has_spam_body(note) else []


def parse_header_block(data: bytes) -> ParsedMail:
    """Return the message `data` with its headers alone."""
    data = normalize_newlines(data[: 1 << 16])
    headers, _ = read_headers(data, find_headers(data) or 0, len(data))
    return ParsedMail(headers, [], [])


def _list_recipients(message: ParsedMail) -> list[str]:
    fields = "to", "cc", "delivered-to"
    return [address for field in fields for address in message.get_addresses(field)]


def _has_spam_body(note: ParsedMail) -> bool:
    """Score `note` without its headers, since its subject is the forwarded message's."""
    return any(
        len(tokens["word"]) >= MIN_SCORED_WORD_COUNT
        and load_starter_model().score_tokens(tokens) > MAX_COVER_NOTE_SCORE
        for tokens in tokenize_views(note._replace(headers={}))
    )
