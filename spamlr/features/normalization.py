"""Unicode normalization, homoglyph folding and word splitting, also for unsegmented scripts.

Parameters of type `bytes` are the output of `normalize_unicode`.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Literal

type _CharacterType = Literal["letter", "unsegmented", "symbol", "punctuation", "invisible"]

_MAX_TEXT_LENGTH = 200_000  # characters, half from each end
_MAX_SHAPE_LENGTH = 30
_MAX_CACHED_CHUNK_LENGTH = 40
_MAX_SLICE_LENGTH = 500  # normalization takes quadratic time on a run of combining marks

# Tables for bytes.translate. In normalized text, every non-ASCII byte is part of a word.
_IS_WORD_BYTE = [byte > 127 or bytes([byte]).isalnum() for byte in range(256)]
_WORD_TABLE = bytes(byte if _IS_WORD_BYTE[byte] else 32 for byte in range(256)).lower()
_NON_WORD_BYTES = bytes(byte for byte in range(256) if not _IS_WORD_BYTE[byte])
_PUNCTUATION_TABLE = bytes(
    byte if 32 < byte < 127 and not _IS_WORD_BYTE[byte] else 32 for byte in range(256)
)
_SHAPE_TABLE = bytes.maketrans(
    bytes([*range(97, 123), *range(128, 256), *range(65, 91), *range(48, 58)]),
    b"a" * (26 + 128) + b"A" * 26 + b"9" * 10,
)
_SHAPE_RUN_PATTERNS = [(re.compile(symbol * 2 + b"+"), symbol) for symbol in (b"a", b"A", b"9")]

_HOMOGLYPHS = "асԁеһіјӏорԛѕԝхуАВСЕНІЈКМОРЅТХУαιονρυκΑΒΕΗΙΚΜΝΟΡΤΧΥΖ"
_LATIN_EQUIVALENTS = "acdehijlopqswxyABCEHIJKMOPSTXYaiovpukABEHIKMNOPTXYZ"
_TO_LATIN = str.maketrans(_HOMOGLYPHS, _LATIN_EQUIVALENTS)
_TO_CYRILLIC = str.maketrans("aceopxyABCEHKMOPTX", "асеорхуАВСЕНКМОРТХ")
_TO_ASCII_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
_PLAIN_LATIN = "[!-~À-ÖØ-öø-ÿ]+"  # needs no normalization, only lowercasing
_BLANK_CHARACTERS = "\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0"
_UNSEGMENTED_SCRIPTS = (
    "CJK",
    "HIRAGANA",
    "KATAKANA",
    "HANGUL",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
    "IDEOGRAPHIC",
)


def normalize_unicode(text: str) -> bytes:
    """Return `text` as UTF-8, with confusables folded and unsegmented scripts split into words."""
    if len(text) > _MAX_TEXT_LENGTH:
        text = _truncate_text(text)
    if not text.isascii():  # most lines and words are ASCII, so test at each level
        lines = text.replace("\xa0", " ").split("\n")
        text = "\n".join([line if line.isascii() else _normalize_line(line) for line in lines])
    return text.encode()


def split_words(text: bytes) -> list[bytes]:
    """Return the lowercase words of `text`."""
    return text.translate(_WORD_TABLE).split()


def concatenate_words(text: bytes) -> bytes:
    """Return the lowercase words of `text` without separators, as in a domain name."""
    return text.translate(_WORD_TABLE, _NON_WORD_BYTES)


def extract_punctuation(text: bytes) -> list[bytes]:
    """Return the runs of punctuation in `text`."""
    return text.translate(_PUNCTUATION_TABLE).split()


def compute_shape(text: bytes) -> bytes:
    """Reduce each run of uppercase, lowercase or digits in `text` to a symbol: "AaAa<a9@a.a>"."""
    return _collapse_runs(text.translate(_SHAPE_TABLE, b" \t\n"))[:_MAX_SHAPE_LENGTH]


def compute_word_shapes(text: bytes) -> set[bytes]:
    """Return the shape of each whitespace-separated word in `text`."""
    shapes = _collapse_runs(text.translate(_SHAPE_TABLE)).split()
    return {shape[:_MAX_SHAPE_LENGTH] for shape in shapes}


def _collapse_runs(shape: bytes) -> bytes:
    for pattern, symbol in _SHAPE_RUN_PATTERNS:
        shape = pattern.sub(symbol, shape)
    return shape


def _truncate_text(text: str) -> str:
    """Deduplicate `text` before dropping its middle, so that padding displaces no content."""
    text = " ".join(dict.fromkeys(re.sub(r"(?s)(.)\1{20,}+", r"\1", text).split()))
    half_length = _MAX_TEXT_LENGTH // 2
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:half_length]} {text[-half_length:]}"


def _normalize_line(line: str) -> str:
    return " ".join(
        [chunk if chunk.isascii() else _normalize_chunk(chunk) for chunk in line.split()]
    )


def _normalize_chunk(chunk: str) -> str:
    if len(chunk) <= _MAX_CACHED_CHUNK_LENGTH:
        return _fold_confusables_cached(chunk)
    return "".join(
        _fold_confusables(chunk[offset : offset + _MAX_SLICE_LENGTH])
        for offset in range(0, len(chunk), _MAX_SLICE_LENGTH)
    )


def _fold_confusables(chunk: str) -> str:
    """Return the canonical, space-separated words that the whitespace-free `chunk` displays."""
    if re.fullmatch(_PLAIN_LATIN, chunk):
        return chunk.lower()
    visible_text = "".join(
        character
        for character in unicodedata.normalize("NFKC", chunk)
        if _classify_character(character) != "invisible"
    )
    fragments: list[str] = []
    composed_text = unicodedata.normalize("NFC", visible_text)
    for character_type, characters in groupby(composed_text, _classify_character):
        run = "".join(characters)
        if character_type == "letter":
            fragments.append(_fold_mixed_scripts(run).lower())
        elif character_type == "unsegmented":
            fragments.append(f" {' '.join(_make_bigrams(run))} ")
        elif character_type == "symbol":
            fragments.append(f" {' '.join(run)} ")
        else:
            punctuation = run.translate(_TO_ASCII_PUNCTUATION).encode("ascii", "ignore").decode()
            fragments.append(punctuation or " ")
    return "".join(fragments)


_fold_confusables_cached = lru_cache(1 << 15)(_fold_confusables)


@lru_cache(1 << 15)
def _classify_character(character: str) -> _CharacterType:
    if character.isascii():
        return "letter" if character.isalnum() else "punctuation"
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category == "Cf" or character in _BLANK_CHARACTERS or "VARIATION SELECTOR" in name:
        return "invisible"
    if category[0] in "LMN":
        return "unsegmented" if name.startswith(_UNSEGMENTED_SCRIPTS) else "letter"
    return "symbol" if category in ("So", "Sc") else "punctuation"


def _fold_mixed_scripts(word: str) -> str:
    """Replace the homoglyphs in a mixed-script `word`, if that makes it all Latin or Cyrillic."""
    if word.isascii() or not re.search("[A-Za-z]", word):
        return word
    latin_word = word.translate(_TO_LATIN)
    if not re.search("[\u0370-\u052f]", latin_word):
        return latin_word
    cyrillic_word = word.translate(_TO_CYRILLIC)
    return cyrillic_word if re.fullmatch("[\u0400-\u052f]+", cyrillic_word) else word


def _make_bigrams(text: str) -> list[str]:
    """Return the grapheme bigrams of `text`, which substitute for unknown word boundaries."""
    graphemes: list[str] = []
    for character in text:
        if graphemes and unicodedata.category(character)[0] == "M":
            graphemes[-1] = graphemes[-1][:4] + character
        else:
            graphemes.append(character)
    return [first + second for first, second in pairwise(graphemes)] or graphemes
