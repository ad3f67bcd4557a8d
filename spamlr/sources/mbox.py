"""A streaming mbox splitter."""

import io
import re
from collections.abc import Iterator
from typing import IO

from spamlr.mail import limits

# A separator is "From ", then one word or a date, then a header field on the next line. This
# excludes "From Russia with love" in a body, and the constant date in git's patch format.
_SEPARATOR = re.compile(
    rb"\nFrom (?!\w{40} Mon Sep 17 00:00:00 2001)"
    rb"(?:[^\s@]{0,200}@\S{1,200}|-|MAILER-DAEMON|"
    rb"[^\n]{0,300}?(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [^\n]{5,15} \d\d?:\d\d[^\n]{0,80})?"
    rb"[ \t]{0,9}\r?\n(?=(?:\r?\n){0,3}(?:\xef\xbb\xbf)?(?:>From |[!-9;-~]{1,100} ?:))"
)
_LOOKAHEAD_BYTES = 1024
_FIRST_SEPARATOR = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*From [^\n]*\n(?=\s*(?:>From |[!-9;-~]{1,100} ?:))"
)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\nContent-[Ll]ength: *(\d{1,9})[ \r]*\n")


def is_mbox(head: bytes) -> bool:
    """Return whether a file that starts with `head` is an mbox."""
    return bool(_FIRST_SEPARATOR.match(head if b"\n" in head else head.replace(b"\r", b"\n")))


def split_mbox(head: bytes, stream: IO[bytes]) -> Iterator[bytes | None]:
    """Yield each message in `head` + `stream` without its From line, or None if it is too large."""
    reader = _MboxReader(head, stream)
    while True:
        end, next_start, is_oversized = reader.find_boundary()
        yield None if is_oversized else bytes(reader.buffer[:end])
        if next_start is None:
            return
        del reader.buffer[:next_start]


def split_mbox_verbatim(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield each message with its From line, such that their concatenation equals `stream`.

    From a message over the size limit on, the rest comes as one stream.
    """
    buffer, search_offset = bytearray(), 0
    while len(buffer) <= limits.MAX_MESSAGE_BYTES:
        if separator := _SEPARATOR.search(buffer, search_offset):
            end, search_offset = separator.start() + 1, 0
            yield io.BytesIO(buffer[:end])
            del buffer[:end]
        elif chunk := stream.read(limits.MB):
            search_offset = max(0, len(buffer) - _LOOKAHEAD_BYTES)
            buffer += chunk
        else:
            break
    yield io.BytesIO(buffer + stream.read())


class _MboxReader:
    """A read buffer whose offset 0 is the start of the current message."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._newline = b"\n" if b"\n" in head else b"\r"  # Eudora and classic Mac OS use CR
        self._stream, head = stream, head.replace(self._newline, b"\n")
        separator = _FIRST_SEPARATOR.match(head)
        self.buffer = bytearray(head[separator.end() if separator else 0 :])

    def find_boundary(self) -> tuple[int, int | None, bool]:
        """Return the message's end offset, the next one's start or None, and `is_oversized`."""
        search_offset, is_oversized = 0, False
        while not (separator := _SEPARATOR.search(self.buffer, search_offset)):
            if len(self.buffer) > limits.MAX_MESSAGE_BYTES:
                del self.buffer[:-_LOOKAHEAD_BYTES]
                is_oversized = True
            search_offset = max(0, len(self.buffer) - _LOOKAHEAD_BYTES)
            if not self._fill_buffer(len(self.buffer) + 1):
                return len(self.buffer), None, is_oversized
        end, next_start = separator.span()
        declared_boundary = None if is_oversized else self._find_declared_boundary(end)
        return *(declared_boundary or (end, next_start)), is_oversized

    def _find_declared_boundary(self, separator_offset: int) -> tuple[int, int | None] | None:
        """Return the end and next start that a Content-Length past `separator_offset` implies.

        Return None unless the declared body ends at a later separator or at the end of the file.
        """
        blank_line = _BLANK_LINE.search(self.buffer, 0, separator_offset + 1)
        length_header = blank_line and _CONTENT_LENGTH.search(self.buffer, 0, blank_line.end())
        if not (blank_line and length_header):
            return None
        body_start, body_length = blank_line.end(), int(length_header[1])
        declared_end = body_start + body_length
        if not separator_offset + 2 < declared_end < limits.MAX_MESSAGE_BYTES:
            return None
        self._fill_buffer(declared_end + body_length + _LOOKAHEAD_BYTES)
        # The length may have been computed before LF was converted to CRLF.
        crlf_end = declared_end
        while crlf_end < (end := declared_end + self.buffer.count(b"\r", body_start, crlf_end)):
            crlf_end = end
        for end in declared_end, crlf_end:
            separator = _SEPARATOR.search(self.buffer, end - 2, end + _LOOKAHEAD_BYTES)
            if separator and not self.buffer[end : separator.start()].strip():
                return separator.span()
            if end <= len(self.buffer) < end + 5 and not self.buffer[end:].strip():
                return len(self.buffer), None
        return None

    def _fill_buffer(self, min_bytes: int) -> bool:
        """Read until the buffer has `min_bytes`. Return False if the stream ends first."""
        while len(self.buffer) < min_bytes and (chunk := self._stream.read(limits.MB)):
            self.buffer += chunk.replace(b"\r", b"\n") if self._newline == b"\r" else chunk
        return len(self.buffer) >= min_bytes
