"""Signals from the structure of common deceptions, and of the ham that resembles them."""

import re

from spamlr.features.authentication import parse_authentication_results
from spamlr.features.domain_index import DomainCategory
from spamlr.features.domains import (
    ESTABLISHED,
    get_address_domain,
    get_host_category,
    is_webmail,
)
from spamlr.features.header_tokens import get_first_address
from spamlr.mail.message import ParsedMail

_MAX_TEXT_LENGTH = 10_000
MIN_FORM_FIELD_COUNT, _MAX_FORM_HEAD_LENGTH = 3, 400
MIN_SALES_WORD_COUNT = 3
_SALES_WORDS = frozenset(
    b"""agency audit brands calls chat clients companies conversion conversions customers demo firms
    founders grow growth interested leads marketing meetings minute outbound outreach packages
    pipeline portfolio pricing proposal prospects qualified ranking rankings results revenue roi
    sales scale seo traffic""".split()
)
_CALL_WORDS = frozenset(b"call contact reach phone helpline dial".split())
_DISPUTE_WORDS = frozenset(b"refund cancel dispute authorize authorized unauthorized".split())
# These patterns are compiled on first use.
_PHONE_NUMBER = r"(?<![\w/.-])\+?(?:\d[ ().-]{0,3}){9,13}\d(?![\w/])"
_AMOUNT = r"[$€£]\s?\d{3}|\d{3}\.\d\d\s?(?:USD|EUR|GBP)"
_QUOTED_AUTHOR = r"(?im)^[>\s]{0,20}(?:on |from:).{0,150}?([\w.+-]{1,64}+@[\w.-]{1,100})"
_FORM_FIELD = r"(?m)^[ \t]{0,9}\w[\w -]{1,24}:"
_PASSWORD_INPUT = r"(?i)<input\b[^<>]{0,500}?\btype\s*=\s*[\"']?password"
_ACTIVE_CONTENT = (
    r"(?i)\b(?:atob|eval|unescape|fromCharCode|document\.write|location\.(?:replace|assign))\s*\("
    r"|\blocation(?:\.href)?\s*=|http-equiv\s*=\s*[\"']?refresh"
)


def extract_pretext_signals(message: ParsedMail, text: str, words: set[bytes]) -> set[str]:
    """Return the signals for `message`, given its visible `text` and that text's `words`."""
    text, signals = text[:_MAX_TEXT_LENGTH], set()
    if _is_callback_notice(text, words):
        signals.add("callback")
    if _is_relayed_by_shared_host(message):
        signals.add("relayed-by-shared-host")
    # A friend may follow up on their own mail too, so a self-reply alone is no evidence.
    if len(words & _SALES_WORDS) >= MIN_SALES_WORD_COUNT and _is_reply_to_self(message, text):
        signals.add("sales-follow-up")
    if _is_web_form(message, text):
        signals.add("web-form")
    pages = (source for media_type, source in message.documents if media_type == "text/html")
    if any(re.search(_PASSWORD_INPUT, page) or re.search(_ACTIVE_CONTENT, page) for page in pages):
        signals.add("active-attachment")
    return signals


def _is_callback_notice(text: str, words: set[bytes]) -> bool:
    """Return whether `text` states a large charge, and a number to call to dispute it."""
    if words.isdisjoint(_CALL_WORDS) or words.isdisjoint(_DISPUTE_WORDS):
        return False
    if not re.search(_AMOUNT, text):
        return False
    contexts = (
        text[max(0, m.start() - 150) : m.end() + 60] for m in re.finditer(_PHONE_NUMBER, text)
    )
    return any(re.search("(?i)refund|cancel|dispute|authori[sz]e", context) for context in contexts)


def _is_relayed_by_shared_host(message: ParsedMail) -> bool:
    """Return whether a free tenant received another sender's mail, and redistributed it."""
    recipient_host, return_host = (
        get_first_address(message.headers.get(name, "")).partition("@")[2]
        for name in ("to", "return-path")
    )
    return (
        bool(recipient_host)
        and recipient_host == return_host != message.address.partition("@")[2]
        and get_host_category(recipient_host) == DomainCategory.SHARED_HOST
    )


def _is_reply_to_self(message: ParsedMail, text: str) -> bool:
    """Return whether `message` is a reply that quotes its own sender and nobody else."""
    if message.subject[:3].lower() != "re:" or "list-id" in message.headers or "@" not in text:
        return False
    if get_host_category(message.address.partition("@")[2]) in ESTABLISHED:
        return False
    return set(re.findall(_QUOTED_AUTHOR, text.lower())) == {message.address}


def _is_web_form(message: ParsedMail, text: str) -> bool:
    """Return whether the recipient's own domain relays a form that a visitor filled in."""
    visitor = get_first_address(message.headers.get("reply-to", ""))
    if not visitor or visitor not in (text := text.lower()) or "list-id" in message.headers:
        return False
    recipient = get_first_address(message.headers.get("to", ""))
    sender_domain, recipient_domain, visitor_domain = map(
        get_address_domain, (message.address, recipient, visitor)
    )
    # A web host seldom passes a check for its customer's domain, so only a failure counts.
    checks = parse_authentication_results(message.headers.get("authentication-results", ""))
    return (
        visitor_domain != sender_domain == recipient_domain != ""
        and not is_webmail(sender_domain)
        and not any(check.result in ("fail", "softfail") for check in checks)
        and len(re.findall(_FORM_FIELD, text[:_MAX_FORM_HEAD_LENGTH])) >= MIN_FORM_FIELD_COUNT
    )
