"""Tokens from the consistency of a message's sender, recipient, text and links.

Modern spam has fluent text, but its display name, domain and links are rarely aligned. Aligned
headers and passed authentication checks produce no token: a spammer can obtain both, and older
mail lacks them, so they would only separate recent spam from older ham.
"""

from collections.abc import Collection

from spamlr.features.authentication import parse_authentication_results
from spamlr.features.domains import get_address_domain, get_registered_domain, is_webmail
from spamlr.features.header_tokens import (
    DKIM_DOMAIN,
    MAX_SIGNATURE_COUNT,
    ParsedAddress,
    get_first_address,
    parse_address,
)
from spamlr.mail.message import ParsedMail

_MISMATCH_TOKENS_BY_HEADER = {
    "reply-to": "reply-elsewhere",
    "return-path": "bounces-elsewhere",
    "message-id": "id-elsewhere",
    "sender": "sent-elsewhere",
}
_FAILURE_RESULTS = ("fail", "softfail", "permerror")


def extract_alignment_tokens(
    message: ParsedMail, joined_words: bytes, link_hosts: list[str]
) -> dict[str, Collection[bytes]]:
    """Return the `check` family, given the body's `joined_words` and each link's host."""
    headers, sender = message.headers, parse_address(message.sender)
    checks = parse_authentication_results(headers.get("authentication-results", ""))
    tokens = {
        f"{check.method}={check.result}" for check in checks if check.result in _FAILURE_RESULTS
    }
    if sender.domain:
        tokens |= _find_domain_mismatches(headers, sender.domain)
        tokens.add(_classify_display_name(sender))
        if is_webmail(sender.domain):
            tokens.add("webmail")
        elif sender.domain_label in joined_words:
            tokens.add("text-names-sender")
        else:
            tokens.add("text-omits-sender")
        if link_hosts:
            tokens.add(_classify_link_alignment(link_hosts, sender.domain))
    if (recipient := parse_address(headers.get("to", ""))).domain:
        tokens |= _extract_recipient_tokens(recipient, sender, message.subject)
    return {"check": set(map(str.encode, tokens))}


def _find_domain_mismatches(headers: dict[str, str], sender_domain: str) -> set[str]:
    """Return a token for each of `headers` whose domain differs from `sender_domain`."""
    tokens = {
        token
        for name, token in _MISMATCH_TOKENS_BY_HEADER.items()
        if (address := get_first_address(headers.get(name, "")))
        and get_address_domain(address) != sender_domain
    }
    dkim_hosts = DKIM_DOMAIN.findall(headers.get("dkim-signature", ""))[:MAX_SIGNATURE_COUNT]
    if dkim_hosts and all(
        get_registered_domain(host.lower()) != sender_domain for host in dkim_hosts
    ):
        tokens.add("signed-elsewhere")
    return tokens


def _classify_display_name(sender: ParsedAddress) -> str:
    """Return the token for the part of the address that the display name of `sender` matches."""
    if not (words := sender.display_name_words):
        return "name=none"
    long_words = [word for word in words if len(word) > 2]
    label = sender.domain_label
    if label in b"".join(words) or any(word in label for word in long_words):
        return "name=domain"
    return "name=mailbox" if any(word in sender.local_part for word in long_words) else "name=other"


def _classify_link_alignment(link_hosts: list[str], sender_domain: str) -> str:
    """Return the token for the fraction of `link_hosts` that are under `sender_domain`."""
    aligned_count = sum(get_registered_domain(host) == sender_domain for host in link_hosts)
    if aligned_count == 0:
        return "own-links=none"
    if aligned_count == len(link_hosts):
        return "own-links=all"
    return "own-links=most" if 2 * aligned_count > len(link_hosts) else "own-links=some"


def _extract_recipient_tokens(
    recipient: ParsedAddress, sender: ParsedAddress, subject: str
) -> set[str]:
    """Return tokens for whether `recipient` is addressed by display name or only by address."""
    tokens = {"to=name" if recipient.display_name_words else "to=address"}
    heading = subject.lower().encode() + b" " + b" ".join(sender.display_name_words)
    if len(recipient.local_part) > 3 and recipient.local_part in heading:
        tokens.add("mailbox-in-heading")
    if recipient.domain.encode() in heading:
        tokens.add("domain-in-heading")
    if recipient.domain == sender.domain:
        if recipient.local_part == sender.local_part:
            tokens.add("to-self")
        elif not is_webmail(sender.domain):
            tokens.add("to-same-domain")
    return tokens
