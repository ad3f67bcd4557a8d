"""Who a message is from, how certain that is, and who only carried it.

Tokens, corrections, sender rules and IMAP's correspondents all use `identify_sender`.
"""

from enum import StrEnum
from typing import NamedTuple

from spamlr.features import relays
from spamlr.features.authentication import parse_authentication_results
from spamlr.features.domains import ESTABLISHED, get_address_domain, get_host_category, is_webmail
from spamlr.features.header_tokens import get_first_address
from spamlr.mail.message import ParsedMail

# `To` is included because a forger who claims the recipient's address shows it there.
_RECIPIENT_HEADERS = "delivered-to", "x-original-to", "envelope-to", "to"
_LIST_HOSTS = "googlegroups.com", "groups.io"


class Authentication(StrEnum):
    """How certain a sender's address is. The values are stored."""

    PASSED = "passed"
    """SPF, DKIM or DMARC passed for its domain."""
    UNCHECKED = "unchecked"
    """The message records no checks, as when the user's server makes none."""
    UNVERIFIED = "unverified"
    """It was checked, and nothing passed for its domain or failed."""
    SUSPECT = "suspect"
    """It failed a check, or it claims to be the recipient without a pass."""


class Sender(NamedTuple):
    """The sender of one message. The field order is stored."""

    address: str
    authentication: Authentication
    distrust_reason: str = ""
    """Why an allow rule must not apply to `address`, or "" if it may."""
    relay_address: str = ""
    """The address in From, if an authenticated relay replaced `address` with it."""
    claimed_address: str = ""
    """The author, according to a mailing list that anyone could have set up."""

    @property
    def credible_addresses(self) -> set[str]:
        """The addresses that a reply would go to, or none if the sender is suspect."""
        is_suspect = self.authentication == Authentication.SUSPECT
        return set() if is_suspect else {self.address, self.relay_address} - {""}


class OriginalMail(NamedTuple):
    """A message with the headers that its sender wrote, as far as a relay's can be reverted."""

    message: ParsedMail
    sender: Sender
    alias_service: relays.AliasService | None = None


def identify_sender(message: ParsedMail) -> OriginalMail:
    """Return the sender of `message`. A relay is believed only if it is itself authenticated."""
    headers, sender = message.headers, _assess_from_address(message)
    if sender.authentication != Authentication.PASSED:
        return OriginalMail(message, sender)
    domain = get_address_domain(sender.address)
    if (service := relays.find_alias_service(domain)) and (author := service.read_author(headers)):
        headers = relays.restore_alias_headers(headers, service, author)
    elif author := relays.read_list_author(headers):
        if domain not in _LIST_HOSTS and get_host_category(domain) not in ESTABLISHED:
            return OriginalMail(message, sender._replace(claimed_address=author))
        results = headers.get("x-original-authentication-results", "") * (domain in _LIST_HOSTS)
        headers = relays.restore_author(headers, author) | {"authentication-results": results}
    else:
        if "srs" in headers.get("return-path", "")[:5].lower() and _has_spf_pass(message):
            message = message._replace(headers=relays.restore_srs_headers(headers))
        return OriginalMail(message, sender)
    original = message._replace(headers=headers)
    author_sender = _assess_from_address(original)._replace(relay_address=sender.address)
    return OriginalMail(original, author_sender, service)


def _assess_from_address(message: ParsedMail) -> Sender:
    address = message.address
    domain = get_address_domain(address)
    checks = parse_authentication_results(message.headers.get("authentication-results", ""))
    failures = {check.method for check in checks if check.result in ("fail", "softfail")}
    if "dmarc" in failures:
        return Sender(address, Authentication.SUSPECT, f"it failed the DMARC check for {domain}")
    if domain and any(check.authenticates_domain(domain) for check in checks):
        return Sender(address, Authentication.PASSED)
    if failures and not any(check.result == "pass" and check.domain is None for check in checks):
        reason = f"it failed the {min(failures).upper()} check, and no check passed for {domain}"
        return Sender(address, Authentication.SUSPECT, reason)
    authentication = Authentication.UNVERIFIED if checks else Authentication.UNCHECKED
    recipients = _list_recipients(message, domain)
    if address in recipients or (recipients and not is_webmail(domain)):
        # A colleague's mail often has no checks, because it never left the server.
        is_suspect = bool(checks) or address in recipients
        reason = f"it claims to be from your own domain, and no check passed for {domain}"
        return Sender(address, Authentication.SUSPECT if is_suspect else authentication, reason)
    return Sender(address, authentication)


def _list_recipients(message: ParsedMail, domain: str) -> list[str]:
    """Return the addresses under `domain` that `message` was delivered to."""
    return [
        address
        for name in _RECIPIENT_HEADERS
        if domain and domain in (value := message.headers.get(name, "")).lower()
        if value.count("@") <= 2 or name != "to"  # several recipients need not include the user
        for address in map(get_first_address, value.split("\n")[:10])
        if get_address_domain(address) == domain
    ]


def _has_spf_pass(message: ParsedMail) -> bool:
    checks = parse_authentication_results(message.headers.get("authentication-results", ""))
    return any(check.method == "spf" and check.result == "pass" for check in checks)
