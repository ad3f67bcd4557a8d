"""Decoding of charsets, transfer encodings and encoded words, tolerant of malformed input."""

import binascii
import re
from itertools import groupby

import webencodings
lazy from turbohtml.detect import Detection, detect

UTF16_BOMS = b"\xff\xfe", b"\xfe\xff"

# Charsets that mail clients still display, but that the WHATWG Encoding Standard has dropped.
_MAIL_ONLY_CODECS = {"utf-7": "utf-7", "iso-2022-kr": "iso2022_kr", "hz-gb-2312": "hz"}
_ASCII_LABELS = ("us-ascii", "ascii", "ansi_x3.4-1968")  # the default, so treated as undeclared
_CODE_PAGES = {866: "ibm866", 874: "windows-874", 932: "shift_jis", 936: "gbk", 949: "euc-kr"}
_CODE_PAGES |= {950: "big5", 1200: "utf-16le", 10000: "macintosh", 20866: "koi8-r", 21866: "koi8-u"}
_CODE_PAGES |= {51932: "euc-jp", 51949: "euc-kr", 54936: "gb18030", 65000: "utf-7", 65001: "utf-8"}
_CODE_PAGES |= dict.fromkeys((50220, 50221, 50222), "iso-2022-jp")

_BASE64_ALPHABET = bytes(byte for byte in range(128) if chr(byte).isalnum()) + b"+/="
_NON_BASE64_BYTES = bytes(range(256)).translate(None, _BASE64_ALPHABET)
# The start of a mailing list's unencoded footer: a separator, words, or a non-base64 paragraph.
_LIST_FOOTER_START = rb"\n(?:--|__|[^ \n=]++ [^ \n]|\n[\w+/=]*+[^\s])|= (?=\S)"
_UU_FULL_LINE = rb"(?m)^M[ -`]{40,61}$"
_UU_LAST_LINE = rb"(?m)\n([!-L][ -`]{2,61})\s*(?:`\s*)?(?:end\s*)?\Z"
_UU_TO_BASE64 = bytes.maketrans(
    bytes(range(32, 97)), bytes([*range(65, 91), *range(97, 123), *range(48, 58)]) + b"+/A"
)
_ENCODED_WORD = r"=\?([^?\s]{1,60})\?([bqBQ])\?([^?]*)\?="
_ADJACENT_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*")


def decode_text(data: bytes, charset: str = "") -> str:
    """Decode `data`. If `charset` is empty or unknown, detect it as a browser does."""
    if charset in _MAIL_ONLY_CODECS:
        return data.decode(_MAIL_ONLY_CODECS[charset], "replace").encode(errors="replace").decode()
    encoding = None if charset in _ASCII_LABELS else webencodings.lookup(charset)
    is_utf16 = encoding and encoding.name.startswith("utf-16")
    if data.isascii() and not is_utf16 and b"\x1b" not in data:  # fast path for most mail
        return data.decode()
    if encoding and encoding.name != "replacement":
        return str(webencodings.decode(data, encoding)[0])
    western_hint = Detection(tld="uk")  # an isolated 0xA3 is more often £ than Polish Ł
    codec = detect(data, western_hint).codec or "utf-8"
    return data.decode(codec, "replace").removeprefix("\ufeff")


def get_code_page_charset(code_page: int) -> str:
    """Return the charset of the Windows `code_page`, or "" if it is unknown."""
    if 28591 <= code_page <= 28606:
        return f"iso-8859-{code_page - 28590}"
    return f"windows-{code_page}" if 1250 <= code_page <= 1258 else _CODE_PAGES.get(code_page, "")


def decode_transfer_encoding(body: bytes, encoding: str) -> bytes:
    """Decode `body` from the Content-Transfer-Encoding `encoding`, which may be misspelled."""
    encoding = encoding.lower()
    if "64" in encoding:
        invalid_bytes = body.translate(None, _BASE64_ALPHABET + b"\n")
        footer = invalid_bytes and re.search(_LIST_FOOTER_START, b"\n" + body)
        if footer:
            return _decode_base64(body[: footer.start()]) + b"\n" + body[footer.start() :]
        return _decode_base64(body)
    if "quoted" in encoding:
        return binascii.a2b_qp(body.replace(b"= \n", b"=\n"))
    if "uue" in encoding:
        lines = re.findall(_UU_FULL_LINE, body) + re.findall(_UU_LAST_LINE, b"\n" + body[-100:])[:1]
        as_base64 = b"".join(line[1:61].ljust(60) for line in lines).translate(_UU_TO_BASE64)
        return _decode_base64(as_base64)[: sum(line[0] - 32 for line in lines)]
    return body


def decode_encoded_words(value: str) -> str:
    """Decode the RFC 2047 encoded words in the header `value`."""
    return _ADJACENT_ENCODED_WORDS.sub(_decode_adjacent_words, value)


def _decode_adjacent_words(match: re.Match[str]) -> str:
    # Senders split multibyte characters across words, so words of one charset are joined first.
    words = re.findall(_ENCODED_WORD, match[0])
    text = "".join(
        decode_text(b"".join(_decode_word(encoding, data) for _, encoding, data in group), charset)
        for charset, group in groupby(words, lambda word: word[0].lower().partition("*")[0])
    )
    return text.replace("\n", " ")


def _decode_word(encoding: str, encoded_text: str) -> bytes:
    data = encoded_text.encode()
    return _decode_base64(data) if encoding in "bB" else binascii.a2b_qp(data, header=True)


def _decode_base64(data: bytes) -> bytes:
    """Decode `data` despite invalid characters, missing padding, and padding in mid-stream."""
    max_splits = len(data) // 38 + 4  # no encoder pads more than twice in a 76-character line
    chunks = data.translate(None, _NON_BASE64_BYTES).split(b"=", max_splits)
    chunks[-1] = chunks[-1].replace(b"=", b"")
    return b"".join(
        binascii.a2b_base64(chunk[: len(chunk) - (len(chunk) % 4 == 1)] + b"==")
        for chunk in chunks
        if chunk
    )
