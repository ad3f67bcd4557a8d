"""A phrase for each token, which names what the message has and is true of that token."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from spamlr.features import impersonation, obfuscation
from spamlr.features.domain_index import DomainCategory
from spamlr.features.domains import get_address_domain, get_host_category, get_registered_domain
from spamlr.features.families import FAMILIES
from spamlr.features.header_tokens import get_first_address, parse_address
from spamlr.features.link_tokens import extract_hosts
from spamlr.features.normalization import normalize_unicode, split_words
from spamlr.features.relays import get_display_name
from spamlr.features.reputation import has_abused_ending
from spamlr.features.stop_words import FRAGMENTS, STOP_WORDS
from spamlr.features.tokenizer import View

_MAX_OPENING_LENGTH = 20_000


class Description(NamedTuple):
    """How `explain` lists a token. Tokens with equal descriptions are summed."""

    topic: str
    phrase: str
    """It is "" for a fragment or a stop word, which would mean nothing to a reader."""
    is_evident: bool
    """Whether it can be checked without reading the message's source."""


class TokenDescriber:
    """Describes the tokens of one `view`. Its properties are fields in the families' phrases."""

    def __init__(self, view: View) -> None:
        self._view, self._message = view, view.message
        self._link_hosts = extract_hosts(view.content.links)

    def describe_token(self, family_name: str, text: str) -> Description:
        """Return the description of the token `text` in `family_name`."""
        family = FAMILIES[family_name]
        topic, template = family.token_descriptions.get(text) or (family.topic, "")
        phrase = (
            template.format(message=self) if template else self._format_phrase(family_name, text)
        )
        return Description(topic, phrase, bool(phrase) and family.is_evident)

    def _format_phrase(self, family_name: str, text: str) -> str:
        match family_name:
            case "word" | "subject" | "opening" if not self._is_readable(text):
                return ""
            case "from" | "reply-to" if "." in text:
                verb = "sent from" if family_name == "from" else "replies go to"
                return f"{verb} {_name_site(text, 'address')}"
            case "from" if (
                text.encode() not in parse_address(self._message.sender).display_name_words
            ):
                is_fragment = len(text) == 1 or self._message.address.endswith(f".{text}")
                return "" if is_fragment else f"“{text}” in the sender's address"
            case "link":
                domains = set(map(get_registered_domain, self._link_hosts))
                is_link = get_registered_domain(text) in domains
                is_link |= text.startswith(".") and any(name.endswith(text) for name in domains)
                return (
                    f"{'links to' if is_link else 'loads images from'} {_name_site(text, 'site')}"
                )
            case "path" if text.startswith("?"):
                return f"a link has the parameter “{text.strip('?=')}”"
            case "route" if text.startswith("s="):
                return f"its DKIM key is named “{text[2:]}”"
            case "field" if ">" in text:
                return "its {} header comes before {}".format(*text.title().split(">"))
            case "field":
                text = text.title()
            case "shape":
                name, _, pattern = text.partition("=")
                return f"its {name.title()} header has the pattern {pattern}"
            case "size":
                name, _, minimum = text.partition("=")
                count = f"{minimum} to {2 * int(minimum) - 1}" if minimum != "1" else "1"
                noun = {"hosts": "linked hosts"}.get(name, name)
                text = f"{count} {noun.removesuffix('s' * (minimum == '1'))}"
            case "part" if "/" not in text:
                return f"“{text}” in an attachment's name"
            case "check":
                text = text.partition("=")[0].upper()
            case "sender":
                text = text.removesuffix(" (unchecked)")
        return FAMILIES[family_name].description.format(text=text, message=self)

    def _is_readable(self, text: str) -> bool:
        words = text.split(" ")
        if any(word in FRAGMENTS or (len(word) == 1 and word not in "ai") for word in words):
            return False
        if all(word in STOP_WORDS or (len(word) <= 2 and word.isascii()) for word in words):
            return False
        # A pair may span the subject and the body, or an omitted date word.
        return len(words) == 1 or f" {text} ".encode() in self._opening

    @cached_property
    def _opening(self) -> bytes:
        texts = self._message.subject, self._view.content.text[:_MAX_OPENING_LENGTH]
        return b"|".join(b" %s " % b" ".join(split_words(normalize_unicode(t))) for t in texts)

    @property
    def name(self) -> str:
        """The sender's display name."""
        return " ".join(get_display_name(self._message.sender).split())

    @property
    def domain(self) -> str:
        """The sender's registered domain."""
        return get_address_domain(self._message.address) or "no valid address"

    @property
    def header_domains(self) -> dict[str, str]:
        """The registered domain in each address header."""
        headers = self._message.headers
        names = "reply-to", "return-path", "message-id", "sender"
        return {
            name: get_address_domain(get_first_address(headers.get(name, ""))) for name in names
        }

    @property
    def hidden_word_count(self) -> int:
        """The number of distinct words that are hidden, and not also visible."""
        words = set(self._view.tokens["word"])
        return obfuscation.count_hidden_words(self._view.content.hidden_text, words)

    @property
    def misleading_link(self) -> tuple[str, str]:
        """The displayed host and the target host of the first misleading link."""
        return impersonation.find_misleading_link(self._view.content.labeled_links) or ("", "")

    @property
    def link_hosts(self) -> dict[str, str]:
        """The first link host of each kind."""

        def find_host(predicate: Callable[[str], bool]) -> str:
            return next(filter(predicate, self._link_hosts), "")

        def find_in_category(category: DomainCategory) -> str:
            return find_host(lambda host: get_host_category(host) == category)

        return {
            "first": find_host(bool),
            "shared": find_in_category(DomainCategory.SHARED_HOST),
            "shortener": find_in_category(DomainCategory.SHORTENER),
            "abused": find_host(
                lambda host: has_abused_ending(host) and not get_host_category(host)
            ),
            "numeric": find_host(lambda host: bool(re.fullmatch(r"[\d.]+", host))),
        }


def _name_site(text: str, noun: str) -> str:
    """Name the token `text`: a public suffix with its dot, or a domain, host or address."""
    if text.startswith("."):
        return f"a {text} {noun}" if text != "." else f"a {noun} without a domain"
    domain = get_registered_domain(text.rpartition("@")[2])
    return "an IP address" if domain == "numeric" else domain
