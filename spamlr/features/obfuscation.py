"""Signals from disguised letters, padding and hidden text.

Tokenization removes each disguise. These signals record that it was there.
"""

import re

from spamlr.features.normalization import normalize_unicode, split_words

MIN_HIDDEN_WORD_COUNT = 40  # distinct and not also visible; a newsletter's preview line has fewer
MIN_DISGUISED_BODY_WORD_COUNT = 8  # bulk mail splits a few words, to stop clients linking them
_MAX_HEADING_LENGTH, _MAX_BODY_LENGTH = 400, 20_000
_HIDDEN_SAMPLE_LENGTH = 3000  # filler text is long, and its start usually has enough words
_ASCII_BYTES = bytes(range(128))

# Compiled on first use, since only non-ASCII text needs them.
_STYLED_LETTERS = "[\U0001d400-\U0001d7cb\U0001f130-\U0001f189\u24b6-\u24e9]{3}"
_FOREIGN_LETTER = (  # that resembles a Latin one
    "ɐɑɡɪɴʌʍ\u1d00-\u1d22"  # phonetic letters and small capitals
    "ΑΒΕΖΗΙΚΜΝΟΡΤΥΧαικνορυ\u0400-\u052f\u13a0-\u13f5"  # Greek, Cyrillic and Cherokee
)
_INVISIBLE = "\u034f\u200b-\u200f\u2060-\u2064\ufeff\U000e0000-\U000e01ef"
_DISGUISED_LETTER = f"[A-Za-z](?:[{_FOREIGN_LETTER}]++|[{_INVISIBLE}]++)[A-Za-z]"
_DISGUISED_INITIAL = f"(?<!\\w)[{_FOREIGN_LETTER}][a-z]{{3}}"
# A capital I for l ("WaImart"), or 0 for O ("C0STC0") and O for 0 ("1OO"). An I that
# could start a word ("LinkedIn", "SmartImage") is exempt.
_SUBSTITUTED_ASCII = re.compile(
    r"\b(?!Mc|Mac)[A-Za-z][a-z]{0,8}I(?![dnst]|m(?:ag|[mp])|c[eo]|ll|r[aeio])[a-z]++\b"
    r"|\b[A-Za-z]++0++[A-Za-z]{2,}+0?\b|\b[1-9]OO\b"
)
_PADDING = re.compile(r"\S[ \xa0]{10,}+\S")  # unfolding a header can leave eight spaces
_JOINED_WORDS = re.compile(r"(?<![\w.@/-])_?[A-Z][a-z]*+(?:_[A-Z][A-Za-z]*+)++")


def extract_obfuscation_signals(
    display_name: str, subject: str, text: str, hidden_text: str, words: set[bytes]
) -> set[str]:
    """Return the signals for a message whose visible `text` has the distinct `words`."""
    heading = f"{display_name[:_MAX_HEADING_LENGTH]}\n{subject[:_MAX_HEADING_LENGTH]}"
    signals = set()
    if _SUBSTITUTED_ASCII.search(heading) or _count_disguised_words(heading):
        signals.add("disguised-heading")
    if not heading.isascii() and re.search(_STYLED_LETTERS, heading):
        signals.add("styled-heading")
    if _PADDING.search(heading):
        signals.add("padded-heading")
    if "_" in heading and _JOINED_WORDS.search(heading):
        signals.add("joined-heading")
    if _count_disguised_words(text[:_MAX_BODY_LENGTH]) >= MIN_DISGUISED_BODY_WORD_COUNT:
        signals.add("disguised-text")
    if _has_hidden_words(hidden_text, words):
        signals.add("hidden-text")
    return signals


def _has_hidden_words(hidden_text: str, visible_words: set[bytes]) -> bool:
    is_long = len(hidden_text) > 2 * _HIDDEN_SAMPLE_LENGTH
    samples = [hidden_text[:_HIDDEN_SAMPLE_LENGTH], hidden_text] if is_long else [hidden_text]
    return len(hidden_text) > 4 * MIN_HIDDEN_WORD_COUNT and any(
        count_hidden_words(sample, visible_words) >= MIN_HIDDEN_WORD_COUNT for sample in samples
    )


def count_hidden_words(hidden_text: str, visible_words: set[bytes]) -> int:
    """Count the distinct words of `hidden_text` that are neither numbers nor `visible_words`."""
    distinct_text = " ".join(dict.fromkeys(hidden_text.split()))  # most of it is padding
    hidden_words = set(split_words(normalize_unicode(distinct_text))) - visible_words
    return sum(not word.isdigit() for word in hidden_words)


def _count_disguised_words(text: str) -> int:
    """Count the Latin words of `text` with a letter of another script or an invisible character."""
    if text.isascii():
        return 0
    non_ascii_text = text.encode().translate(None, _ASCII_BYTES).decode()  # far less to search
    if not re.search(f"[{_FOREIGN_LETTER}{_INVISIBLE}]", non_ascii_text):
        return 0
    pattern = re.compile(f"{_DISGUISED_LETTER}|{_DISGUISED_INITIAL}")
    return len({word for word in text.split() if not word.isascii() and pattern.search(word)})
