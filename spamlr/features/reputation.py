"""Signals from the offline reputation of the sender's domain and of the links' domains."""

from spamlr.features.domain_index import DomainCategory
from spamlr.features.domains import (
    ESTABLISHED,
    get_address_domain,
    get_host_category,
    get_registered_domain,
)
from spamlr.features.sender_identity import Authentication, OriginalMail

# Model-written: cheap or free top-level domains that abuse reports have listed for years.
ABUSED_TOP_LEVEL_DOMAINS = frozenset(
    """autos bar beauty best bid biz boats bond buzz cam cc cf cfd click cn country cricket cyou
    date download faith fun ga gdn gq hair homes icu ink lat life link live loan lol makeup men ml
    mom monster motorcycles online party pics pw quest racing ren rest review sbs science shop site
    skin space store stream su tk today top trade vip wang website webcam win work world xin xyz
    yachts zip""".split()
)
_MAX_LINK_HOST_COUNT = 50


def extract_reputation_signals(original: OriginalMail, link_hosts: list[str]) -> set[str]:
    """Return the signals for the sender of `original` and for `link_hosts`."""
    hosts = list(dict.fromkeys(link_hosts))[:_MAX_LINK_HOST_COUNT]
    signals = _extract_sender_signals(original, hosts) | _extract_link_signals(hosts)
    if "sender=abused-tld" in signals:  # a small shop's one domain must not count twice
        signals.discard("link=abused-tld")
    return signals


def _extract_sender_signals(original: OriginalMail, link_hosts: list[str]) -> set[str]:
    message = original.message
    if not (host := message.address.partition("@")[2]):
        is_bounce = "<>" in message.sender or "daemon" in message.sender.lower()
        return {"sender=invalid"} if message.sender and not is_bounce else set()
    match get_host_category(host):
        case DomainCategory.UNRANKED:
            return {"sender=unranked", *["sender=abused-tld"] * has_abused_ending(host)}
        case DomainCategory.SHARED_HOST:
            return {"sender=shared-host"}
        case DomainCategory.POPULAR if is_sender_confirmed(original, link_hosts):
            return {"sender=popular"}
        case DomainCategory.RANKED if is_sender_confirmed(original, link_hosts):
            return {"sender=ranked"}
    return set()


def is_sender_confirmed(original: OriginalMail, link_hosts: list[str]) -> bool:
    """Return whether the sender's domain is safe to credit, which a forged one is not.

    It must have passed a check. If the message records no checks, it must link to that domain and
    to no domain that a forger could control.
    """
    sender = original.sender
    if sender.authentication != Authentication.UNCHECKED:
        return sender.authentication == Authentication.PASSED
    return get_address_domain(sender.address) in map(get_registered_domain, link_hosts) and all(
        get_host_category(host) in ESTABLISHED for host in link_hosts
    )


def _extract_link_signals(hosts: list[str]) -> set[str]:
    categories = set(map(get_host_category, hosts))
    signals = set()
    if categories and categories.isdisjoint((*ESTABLISHED, DomainCategory.WEBMAIL)):
        signals.add("links=unranked")
    if DomainCategory.SHORTENER in categories:
        signals.add("link=shortener")
    if DomainCategory.SHARED_HOST in categories:
        signals.add("link=shared-host")
    if DomainCategory.UNRANKED in categories:
        unranked = [host for host in hosts if get_host_category(host) == DomainCategory.UNRANKED]
        if any(map(has_abused_ending, unranked)):
            signals.add("link=abused-tld")
        if "numeric" in map(get_registered_domain, unranked):
            signals.add("link=ip-address")
    return signals


def has_abused_ending(host: str) -> bool:
    """Return whether `host` is under one of ABUSED_TOP_LEVEL_DOMAINS."""
    return host.rstrip(".").rpartition(".")[2] in ABUSED_TOP_LEVEL_DOMAINS
