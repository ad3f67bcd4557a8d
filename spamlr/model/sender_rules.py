"""The user's allowlist and blocklist of addresses and domains."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

lazy import idna

from spamlr.errors import SpamlrError
from spamlr.features.domains import get_registered_domain, is_webmail
from spamlr.features.reputation import ABUSED_TOP_LEVEL_DOMAINS
from spamlr.features.sender_identity import Sender
from spamlr.mail.message import Label, parse_first_address

_ADDRESS_OR_DOMAIN = re.compile(
    r"(?:[^\s<>,;:\"()@]+@)?[^\s<>,;:\"()@*/.]+(?:\.[^\s<>,;:\"()@*/.]+)+"
)


class Rule(NamedTuple):
    """An address, a domain or a top-level domain such as `*.top`, and the verdict for its mail."""

    sender: str
    label: Label


class RuleMatch(NamedTuple):
    """The rule that decides a message's verdict, and a more specific one that was not applied."""

    rule: Rule | None = None
    ignored_rule: Rule | None = None
    ignored_reason: str = ""


def normalize_rule_sender(user_input: str) -> str:
    """Return the stored form of a sender such as "Pat <pat@b.example>" or "*.b.example"."""
    sender = parse_first_address(user_input) if "<" in user_input else user_input.strip().lower()
    if match := re.fullmatch(r"(?:\*?@)?\*?\.([^\W\d][\w-]+)\.?", sender):
        return f"*.{encode_idna(match[1])}"
    sender = re.sub(r"^(?:mailto:|\*?@)?(?:\*?\.)?", "", sender).rstrip(".")
    if not _ADDRESS_OR_DOMAIN.fullmatch(sender):
        raise SpamlrError(
            f"{user_input} is neither an address nor a domain; "
            "write it as pat@b.example, b.example or '*.example'"
        )
    return encode_idna(sender)


def is_shared_domain(rule_sender: str) -> bool:
    """Return whether `rule_sender` covers many unrelated people, most of whom send no spam."""
    domain = rule_sender.removeprefix("*.")
    if "@" in domain or domain in ABUSED_TOP_LEVEL_DOMAINS:
        return False
    return is_webmail(domain) or get_registered_domain(f"a.{domain}") == f"a.{domain}"


def match_rules(rules: Mapping[str, Label], sender: Sender) -> RuleMatch:
    """Return the most specific rule for `sender`, or else for the relay that carried its mail."""
    list_reason = f"only the mailing list {sender.address} says who wrote it"
    candidates = (
        (_iter_rule_keys(sender.claimed_address), list_reason),
        (_iter_rule_keys(sender.address), sender.distrust_reason),
        # In a relay's address, the tag is the sender.
        (_iter_rule_keys(sender.relay_address, ignore_tag=False), sender.distrust_reason),
    )
    match = RuleMatch()
    for keys, distrust_reason in candidates if rules else ():
        for rule in (Rule(key, rules[key]) for key in keys if key in rules):
            if rule.label == "spam" or not distrust_reason:
                return match._replace(rule=rule)
            if not match.ignored_rule:
                match = RuleMatch(None, rule, distrust_reason)
    return match


def encode_idna(sender: str) -> str:
    """Convert an internationalized domain in `sender` to its xn-- form, by IDNA 2008."""
    local_part, separator, host = sender.rpartition("@")
    if not host.isascii():
        try:
            host = idna.encode(host, uts46=True).decode()
        except UnicodeError:  # only IDNA 2003 allows a symbol, such as an emoji
            with suppress(UnicodeError):
                host = host.encode("idna").decode()
    return local_part + separator + host


def _iter_rule_keys(address: str, ignore_tag: bool = True) -> Iterator[str]:
    """Yield `address`, that without its +tag, its host, each parent, and its top-level domain."""
    if address := encode_idna(address.rstrip(".")):
        local_part, _, host = address.rpartition("@")
        yield address
        if ignore_tag:
            yield f"{local_part.partition('+')[0]}@{host}"
        labels = host.split(".")
        yield from (".".join(labels[start:]) for start in range(len(labels) - 1))
        yield f"*.{labels[-1]}"
