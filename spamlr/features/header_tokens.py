"""Tokens from the headers that the sender controls.

Only the headers named here are tokenized, so a provider's spam verdict never is. Data added by the
recipient's servers (later Received headers, passed checks) is excluded too: it changes with those
servers, and would then separate recent spam from older ham.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from spamlr.features.domains import get_registered_domain, make_host_tokens
from spamlr.features.normalization import (
    compute_shape,
    concatenate_words,
    normalize_unicode,
    split_words,
)
from spamlr.mail.message import ParsedMail, parse_first_address

_MAX_VALUE_LENGTH = 300
_MAX_SHAPE_INPUT_LENGTH = 60

_ORDER_SENSITIVE_HEADERS = frozenset(
    "from to cc reply-to sender subject date message-id in-reply-to references list-id list-post "
    "list-unsubscribe list-unsubscribe-post auto-submitted importance errors-to precedence "
    "x-mailer user-agent organization x-priority".split()
)
_ROUTE_HEADERS = "return-path", "message-id"
MAX_SIGNATURE_COUNT = 3
DKIM_DOMAIN = re.compile(r"[; ]d=([\w.-]{1,100})")
_DKIM_SELECTOR = re.compile(r"[; ](s=[\w.-]{1,40})")
_RECEIVING_HOST = re.compile(r"by ([\w-]+\.[\w.-]+)")
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)+")


class ParsedAddress(NamedTuple):
    """The components and tokens of an address header."""

    display_name_words: tuple[bytes, ...]
    local_part: bytes
    domain: str
    domain_label: bytes
    """`domain` without its public suffix and hyphens."""
    address_tokens: frozenset[bytes]
    """The address, its host, its registered domain and its public suffix."""
    word_tokens: frozenset[bytes]
    shape: bytes


def extract_header_tokens(message: ParsedMail, is_suspect: bool) -> dict[str, Collection[bytes]]:
    """Return the `from`, `reply-to`, `origin`, `route`, `field` and `shape` families.

    If the sender `is_suspect`, its address gives no token, so that a forgery neither gains from
    the address's weights nor changes them.
    """
    headers, sender = message.headers, parse_address(message.sender)
    shapes = {b"from=" + sender.shape} if sender.shape else set()
    if message_id := headers.get("message-id", "")[:_MAX_SHAPE_INPUT_LENGTH]:
        shapes.add(b"message-id=" + compute_shape(normalize_unicode(message_id)))
    header_names = tuple(filter(_ORDER_SENSITIVE_HEADERS.__contains__, headers))
    return {
        "from": set(sender.display_name_words)
        if is_suspect
        else sender.address_tokens | sender.word_tokens,
        "reply-to": parse_address(headers.get("reply-to", "")).address_tokens,
        "origin": _extract_origin_tokens(headers.get("received", "")),
        "route": _extract_route_tokens(headers, sender.domain),
        "field": _make_header_order_tokens(header_names),
        "shape": shapes,
    }


def get_first_address(value: str) -> str:
    """Return the first address near the start of the header `value`, or "" if it has none."""
    return parse_first_address(value[:_MAX_VALUE_LENGTH]) if "@" in value else ""


def parse_address(value: str) -> ParsedAddress:
    """Parse the first address in the header `value`."""
    return _parse_truncated_address(value[:_MAX_VALUE_LENGTH])


@lru_cache(1 << 12)
def _parse_truncated_address(value: str) -> ParsedAddress:
    address, text = get_first_address(value), normalize_unicode(value)
    local_part, _, host = address.partition("@")
    display_name = text.partition(b",")[0].rpartition(b"<")[0] or text.rpartition(b"<")[0]
    domain = get_registered_domain(host)
    return ParsedAddress(
        tuple(split_words(display_name)),
        local_part.encode(),
        domain,
        concatenate_words(domain.partition(".")[0].encode()),
        frozenset((address.encode(), *make_host_tokens(host)) if address else ()),
        frozenset(split_words(text)),
        compute_shape(text[:_MAX_SHAPE_INPUT_LENGTH]),
    )


def _extract_route_tokens(headers: dict[str, str], sender_domain: str) -> set[bytes]:
    """Return the DKIM selectors, and the other domains that signed, bounce or identify the mail."""
    signatures = headers.get("dkim-signature", "")
    hosts = [get_first_address(headers.get(name, "")).partition("@")[2] for name in _ROUTE_HEADERS]
    hosts += DKIM_DOMAIN.findall(signatures)[:MAX_SIGNATURE_COUNT]
    domains = {get_registered_domain(host.lower()) for host in hosts} - {"", sender_domain}
    selectors = _DKIM_SELECTOR.findall(signatures)[:MAX_SIGNATURE_COUNT]
    return {token.encode() for token in (*domains, *selectors)}


def _extract_origin_tokens(received: str) -> set[bytes]:
    """Return the words of the first hop's `from` clause, unless it names the receiving domain."""
    first_hop = received.rpartition("\n")[2][:_MAX_VALUE_LENGTH].lower()
    from_clause = first_hop.partition(" by ")[0]
    receiving_host = _RECEIVING_HOST.search(received, 0, _MAX_VALUE_LENGTH)
    receiving_domain = get_registered_domain(receiving_host[1].lower()) if receiving_host else ""
    if not from_clause.startswith("from "):
        return set()
    if receiving_domain in map(get_registered_domain, _HOST.findall(from_clause)):
        return set()
    return set(split_words(normalize_unicode(from_clause.removeprefix("from "))))


@lru_cache(1 << 10)
def _make_header_order_tokens(header_names: tuple[str, ...]) -> list[bytes]:
    """Return `header_names` and their bigrams, which fingerprint the sending software."""
    return [token.encode() for token in (*header_names, *map(">".join, pairwise(header_names)))]
