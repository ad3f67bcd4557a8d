"""Adding verdict header fields to a message while preserving every other byte."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

from spamlr.errors import SpamlrError
from spamlr.mail import limits
from spamlr.mail.headers import find_headers
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.verdict import Cutoffs, Verdict, to_log_odds

VERDICT_FIELD_NAME = b"X-Spamlr"

# New fields follow only a BOM, an mbox From line, and continuation lines that would fold into them.
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?!:)[^\n]*\n)?(?:[ \t][^\n]*\n)*+")
_BLANK_LINE = re.compile(rb"\n\r?\n")


class ReportedScore(NamedTuple):
    """A score and the spam threshold, as log-odds with one decimal, in SpamAssassin's style."""

    score: float
    required: float

    @classmethod
    def from_verdict(cls, verdict: Verdict, cutoffs: Cutoffs) -> ReportedScore:
        """Clamp the score so that `score >= required` only for spam, since clients compare them."""
        score, required = round(verdict.score, 1), round(to_log_odds(cutoffs.spam), 1)
        if verdict.verdict == "spam":
            return cls(max(score, required), required)
        return cls(min(score, round(required - 0.1, 1)), required)


def format_verdict_fields(verdict: Verdict, cutoffs: Cutoffs) -> list[str]:
    """Return spamlr's header field, and SpamAssassin's, which mail clients already act on."""
    is_spam, reported = verdict.verdict == "spam", ReportedScore.from_verdict(verdict, cutoffs)
    fields = [
        f"{VERDICT_FIELD_NAME.decode()}: {verdict.verdict}; probability={verdict.probability:.4f}",
        f"X-Spam-Status: {'Yes' if is_spam else 'No'}, "
        f"score={reported.score} required={reported.required}",
    ]
    return [*fields, "X-Spam-Flag: YES"] if is_spam else fields


def add_fields(
    message: bytes, fields: list[str], replaced_name: bytes = VERDICT_FIELD_NAME
) -> bytes:
    """Return `message` with `fields` prepended, and without any incoming `replaced_name` field."""
    preamble_match = _PREAMBLE.match(message)
    offset = preamble_match.end() if preamble_match else 0
    line_end = message.find(b"\n", offset)
    newline = b"\r\n" if message[line_end - 1 : line_end + 1] == b"\r\n" else b"\n"
    new_fields = b"".join(field.encode() + newline for field in fields)
    preamble, content = message[:offset], message[offset:]
    if not re.match(rb"\r?\n|[!-9;-~]+ ?:", content) and find_headers(content) is None:
        separator = newline if new_fields and content else b""  # `content` is only a body
        return preamble + new_fields + separator + content

    header_end = find_header_end(content)
    replaced_field = re.compile(rb"(?im)^%s[ \t]*:.*\n?(?:[ \t].*\n?)*+" % re.escape(replaced_name))
    header = replaced_field.sub(b"", content[:header_end])
    if new_fields and b":" not in new_fields:  # bogofilter's terse verdict would end the header
        header, new_fields = re.sub(rb"(?m)^(?=\r?\n)|\Z", new_fields, header, count=1), b""
    return b"".join((preamble, new_fields, header, content[header_end:]))


def find_header_end(message: bytes) -> int:
    """Return the offset after the first blank line, where a delivery agent ends the header."""
    blank_line = re.match(rb"\r?\n", message) or _BLANK_LINE.search(message)
    return blank_line.end() if blank_line else len(message)


def filter_stream(
    source: IO[bytes],
    sink: IO[bytes],
    make_fields: Callable[[bytes], list[str]],
    replaced_name: bytes = VERDICT_FIELD_NAME,
) -> None:
    """Copy `source` to `sink`, adding the header fields of `make_fields` unless that raises."""
    chunk = source.read(limits.MAX_MESSAGE_BYTES + 1)
    try:
        chunk = add_fields(chunk, _try_make_fields(make_fields, chunk), replaced_name)
    except MemoryError as error:
        log_classification_error(error)
    while chunk:
        sink.write(chunk)
        chunk = source.read(limits.MB)
    sink.flush()


def _try_make_fields(make_fields: Callable[[bytes], list[str]], message: bytes) -> list[str]:
    try:
        return make_fields(message)
    except Exception as error:  # no error in classification may lose a message
        log_classification_error(error)
        return []


def log_classification_error(error: Exception) -> None:
    """Write to stderr that `error` left a message unclassified."""
    reason = str(error) if isinstance(error, SpamlrError) else repr(error)
    with suppress(OSError):
        sys.stderr.write(f"spamlr: message not classified: {sanitize_text(reason)}\n")
