"""Signals that a message claims another identity than its domains have."""

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from spamlr.features.domain_index import DomainCategory
from spamlr.features.domains import ESTABLISHED, get_host_category, get_registered_domain
from spamlr.features.header_tokens import ParsedAddress, parse_address
from spamlr.features.link_tokens import extract_hosts
from spamlr.features.normalization import concatenate_words, normalize_unicode
from spamlr.mail.message import ParsedMail

BRANDS_PATH = os.path.join(os.path.dirname(__file__), "brands.txt")
_MAX_BRAND_WORD_COUNT = 5
_MAX_LABELED_LINK_COUNT = 20
_CONFUSABLES = bytes.maketrans(b"i105", b"llos")
_DOMAIN_TEXT = re.compile(r"(?i)(?:https?://|(?=www\.))((?:[a-z\d-]{1,63}\.){1,5}[a-z]{2,24})\b")

# An ambiguous brand, such as Chase, counts only among these words, so a person's name does not.
_DEPARTMENT_WORDS = b"""account accounts alert alerts bank billing care center centre com customer
    customers delivery department dept desk express gift help id inc info mail member members
    membership message news no noreply notice notices notification notifications official online
    order orders pay payment payments reply reward rewards secure security service services shipping
    store support survey team the update updates us usa verification your"""


class _BrandTable(NamedTuple):
    """Brand names without spaces, after `fold_ascii_lookalikes`."""

    distinctive: frozenset[bytes]
    ambiguous: frozenset[bytes]
    department_words: frozenset[bytes]


def fold_ascii_lookalikes(text: bytes) -> bytes:
    """Map the lower-case ASCII look-alikes in `text`, such as i, l and 1, to one letter."""
    return text.translate(_CONFUSABLES).replace(b"rn", b"m").replace(b"vv", b"w")


def extract_impersonation_signals(
    message: ParsedMail, labeled_links: list[tuple[str, str]]
) -> set[str]:
    """Return the signals for the sender of `message`, and for each link's text and target."""
    signals: set[str] = set()
    if get_host_category(message.address.partition("@")[2]) not in ESTABLISHED:
        signals |= _extract_brand_signals(parse_address(message.sender))
    if find_misleading_link(labeled_links):
        signals.add("misleading-link")
    return signals


@lru_cache(1 << 10)
def _extract_brand_signals(sender: ParsedAddress) -> frozenset[str]:
    brands, signals = _load_brands(), set()
    words = list(map(fold_ascii_lookalikes, sender.display_name_words))
    for phrase, other_words in _iter_phrases(words):
        if phrase in brands.distinctive or (
            phrase in brands.ambiguous and brands.department_words.issuperset(other_words)
        ):
            signals.add("brand-name")
    if get_host_category(sender.domain) == DomainCategory.UNRANKED:
        parts = fold_ascii_lookalikes(sender.domain.partition(".")[0].encode()).split(b"-")
        if any(phrase in brands.distinctive for phrase, _ in _iter_phrases(parts)):
            signals.add("brand-domain")
    return frozenset(signals)


def _iter_phrases(words: list[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    """Yield each short run of `words`, concatenated, with the words outside it."""
    for start in range(len(words)):
        for end in range(start + 1, min(start + _MAX_BRAND_WORD_COUNT, len(words)) + 1):
            yield b"".join(words[start:end]), words[:start] + words[end:]


def find_misleading_link(labeled_links: list[tuple[str, str]]) -> tuple[str, str] | None:
    """Return the hosts of the first link that shows a popular domain and targets an obscure one.

    Most click trackers of legitimate bulk mail are on established domains.
    """
    for text, target in labeled_links[:_MAX_LABELED_LINK_COUNT]:
        if (match := _DOMAIN_TEXT.match(text)) and (hosts := extract_hosts([target])):
            displayed_host = match[1].lower()
            if (
                get_registered_domain(displayed_host) != get_registered_domain(hosts[0])
                and get_host_category(displayed_host) == DomainCategory.POPULAR
                and get_host_category(hosts[0]) not in ESTABLISHED
            ):
                return displayed_host, hosts[0]
    return None


@cache
def _load_brands() -> _BrandTable:
    with open(BRANDS_PATH, encoding="utf-8") as file:
        lines = [line for line in file if not line.startswith("#")]
    distinctive, ambiguous = (
        frozenset(
            fold_ascii_lookalikes(concatenate_words(normalize_unicode(line)))
            for line in lines
            if line.startswith("?") == is_ambiguous
        )
        for is_ambiguous in (False, True)
    )
    department_words = frozenset(fold_ascii_lookalikes(_DEPARTMENT_WORDS).split())
    return _BrandTable(distinctive, ambiguous, department_words)
