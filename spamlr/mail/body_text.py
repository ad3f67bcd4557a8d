"""Normalization and truncation of the text of MIME parts."""

import re

from spamlr.mail import limits
from spamlr.mail.message import TextPart

MAX_HTML_SNIFF_LENGTH = 1 << 16

_ESCAPED_FROM_LINE = re.compile(r"\n>>*From ")  # a literal prefix makes the search fastest
_FLOWED_SOFT_BREAK = r" (?<!\n-- )\n>*+ ?(?=[^\n])"
_HTML_START = (
    r"(?i)\s*+(?:<\?xml[^>]*+>\s*+)?<(?:!doctype html|html|head|body|meta|style|div|table|p)[\s>]"
)
_HTML_TAG = re.compile(r"(?i)</(?:a|b|p|div|font|span|td|strong|h\d|li)>|<br ?/?>")


def normalize_text(text: str, parameters: dict[str, str]) -> str:
    """Undo CRLF, mbox `>From` escaping and, if Content-Type's `parameters` say so, delsp breaks."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if ">From" in text:  # a search that ends in a space would be twice as slow
        text = _ESCAPED_FROM_LINE.sub("\nFrom ", f"\n{text}" if text[0] == ">" else text)
    if (
        "delsp" in parameters
        and (parameters["delsp"] + parameters.get("format", "")).lower() == "yesflowed"
    ):
        text = re.sub(_FLOWED_SOFT_BREAK, "", text)
    return text.strip()


def is_html(text: str) -> bool:
    """Return whether `text`, of unknown media type, is HTML and not prose that mentions a tag."""
    return "<" in text and bool(
        re.match(_HTML_START, text) or len(_HTML_TAG.findall(text, 0, MAX_HTML_SNIFF_LENGTH)) > 1
    )


def slice_head_and_tail(data: bytes, start: int, end: int, max_bytes: int) -> bytes:
    """Return `data[start:end]`, or only its first and last lines if it exceeds `max_bytes`."""
    if end - start <= max_bytes:
        return data[start:end]
    head_end, tail_start = start + max_bytes // 2, end - max_bytes // 2
    head_end = data.rfind(b"\n", head_end - 100, head_end) + 1 or head_end
    tail_start = data.find(b"\n", tail_start, tail_start + 100) + 1 or tail_start
    return data[start:head_end] + data[tail_start:end]


def truncate_texts(
    texts: list[TextPart], max_characters: int = limits.MAX_TEXT_CHARACTERS
) -> list[TextPart]:
    """Fit `texts` in `max_characters`: collapse padding, then keep each one's head and tail."""
    if sum(len(text) for _, text in texts) <= max_characters:
        return texts
    half_length = max_characters // len(texts) // 2
    truncated = []
    for media_type, text in texts:
        text = re.sub(r"\s\s{19,}+", "\n", text)
        if len(text) > 2 * half_length:
            text = f"{text[:half_length]}\n{text[-half_length:]}"
        truncated.append((media_type, text))
    return truncated
