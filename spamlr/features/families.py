"""The token families: each one's group, which scales its weights, and its description.

Each group is normalized by its own length. A long message then cannot outweigh a short one, and
padding the text does not dilute the evidence of the sender, the links and the markup.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

type Tokens = Mapping[str, Collection[bytes]]
"""A message's distinct tokens, by family name."""

FIXED_POINT_SCALE = 2**18
"""Weights, bias and scales are multiples of 1/FIXED_POINT_SCALE. Their products and sums are then
exact in floating point, so contributions add up to the score in any order. No weight is zero."""

MAX_SCALED_LENGTH = 1000
"""The token count above which a group's scale stops decreasing."""

TOPICS = "wording", "sender", "links", "format"
"""The headings under which `explain` sums contributions."""


class TokenFamily(NamedTuple):
    """Where a family's tokens belong, and how `explain` describes them."""

    group: str
    topic: str
    description: str
    """A format string with the token's `text`, and a descriptions.TokenDescriber as `message`."""
    token_descriptions: Mapping[str, tuple[str, str]] = {}
    """The topic and description of individual tokens, by text."""
    is_evident: bool = True
    """Whether a reader can check its tokens without the message's source."""


_CHECK_DESCRIPTIONS = {
    "reply-elsewhere": ("sender", "replies go to {message.header_domains[reply-to]}"),
    "bounces-elsewhere": ("sender", "bounces go to {message.header_domains[return-path]}"),
    "id-elsewhere": ("sender", "its Message-ID is from {message.header_domains[message-id]}"),
    "sent-elsewhere": ("sender", "{message.header_domains[sender]} sent it on their behalf"),
    "signed-elsewhere": ("sender", "it is signed, but not by {message.domain}"),
    "name=none": ("sender", "the sender gives no name"),
    "name=domain": ("sender", "the name “{message.name}” fits {message.domain}"),
    "name=mailbox": ("sender", "the name “{message.name}” fits the sender's address"),
    "name=other": ("sender", "the name “{message.name}” is unlike the sender's address"),
    "webmail": ("sender", "sent from free webmail, {message.domain}"),
    "text-names-sender": ("sender", "its wording has the name of {message.domain}"),
    "text-omits-sender": ("sender", "its wording never names {message.domain}"),
    "to=name": ("sender", "the To field has a name"),
    "to=address": ("sender", "the To field has no name"),
    "mailbox-in-heading": ("sender", "the recipient's user name is in the subject or sender"),
    "domain-in-heading": ("sender", "the recipient's domain is in the subject or sender"),
    "to-self": ("sender", "sent to the sender's own address"),
    "to-same-domain": ("sender", "sent from the recipient's own domain"),
    "own-links=none": ("links", "no link leads to {message.domain}"),
    "own-links=some": ("links", "some links lead to {message.domain}"),
    "own-links=most": ("links", "most links lead to {message.domain}"),
    "own-links=all": ("links", "every link leads to {message.domain}"),
}
_SIGNAL_DESCRIPTIONS = {
    "disguised-heading": ("format", "the subject or sender's name has disguised letters"),
    "styled-heading": ("format", "the subject or sender's name uses symbols as letters"),
    "padded-heading": ("format", "the subject or sender's name is padded with spaces"),
    "joined-heading": ("format", "the subject or sender's name has underscores for spaces"),
    "disguised-text": ("format", "its text has disguised letters"),
    "hidden-text": ("format", "hides {message.hidden_word_count} different words"),
    "sender=invalid": ("sender", "the sender has no valid address"),
    "sender=unranked": ("sender", "{message.domain} is not a well-known domain"),
    "sender=ranked": ("sender", "{message.domain} is a well-known domain"),
    "sender=popular": ("sender", "{message.domain} is among the best-known domains"),
    "sender=abused-tld": ("sender", "{message.domain} has an ending that spam favors"),
    "sender=shared-host": ("sender", "{message.domain} is on a host that anyone can use"),
    "links=unranked": ("links", "links only to obscure sites, such as {message.link_hosts[first]}"),
    "link=abused-tld": (
        "links",
        "links to {message.link_hosts[abused]}, an ending that spam favors",
    ),
    "link=shared-host": (
        "links",
        "links to {message.link_hosts[shared]}, where anyone can publish",
    ),
    "link=shortener": ("links", "a link is shortened by {message.link_hosts[shortener]}"),
    "link=ip-address": ("links", "links to the bare IP address {message.link_hosts[numeric]}"),
    "brand-name": ("sender", "calls itself {message.name}, but was sent from {message.domain}"),
    "brand-domain": ("sender", "{message.domain} resembles a brand's name"),
    "misleading-link": (
        "links",
        "a link shows {message.misleading_link[0]}, but leads to {message.misleading_link[1]}",
    ),
    "callback": ("wording", "it gives a number to call about a charge"),
    "relayed-by-shared-host": ("sender", "sent to a free account, which passed it on to you"),
    "sales-follow-up": ("wording", "a sales pitch, as a reply that quotes only its own sender"),
    "web-form": ("format", "a form that was filled in on your own website"),
    "active-attachment": ("format", "an attached page asks for a password or runs a script"),
}
# The two identity tokens cancel, and so are not listed, unless the name has an unknown origin.
_KNOWN_NAME_DESCRIPTION = "you know “{message.name}” from another address, or this one is forged"
_IMAGE_DESCRIPTIONS = {
    "image": ("format", "it has images"),
    "image-with-little-text": ("format", "it has images and little text"),
}
_PART_DESCRIPTIONS = {
    "text/plain": ("format", "it has plain text"),
    "text/html": ("format", "it has HTML"),
}

FAMILIES = {
    "word": TokenFamily("body", "wording", "“{text}”"),
    "mark": TokenFamily("body", "wording", "the punctuation “{text}”", is_evident=False),
    "subject": TokenFamily("heading", "wording", "“{text}” in the subject"),
    "opening": TokenFamily("heading", "wording", "“{text}” near the start"),
    "case": TokenFamily("heading", "wording", "a subject word like “{text}”", is_evident=False),
    "from": TokenFamily("addresses", "sender", "“{text}” in the sender's name"),
    "reply-to": TokenFamily("addresses", "sender", "replies go to {text}"),
    "origin": TokenFamily(
        "addresses", "sender", "“{text}” in its first Received header", is_evident=False
    ),
    "link": TokenFamily("links", "links", "links to {text}", _IMAGE_DESCRIPTIONS),
    "path": TokenFamily("links", "links", "a link's path starts with “{text}”", is_evident=False),
    "route": TokenFamily(
        "structure", "format", "its headers name the service {text}", is_evident=False
    ),
    "field": TokenFamily("structure", "format", "it has the header {text}", is_evident=False),
    "shape": TokenFamily("structure", "format", "{text}", is_evident=False),
    "part": TokenFamily("structure", "format", "it has a part of type {text}", _PART_DESCRIPTIONS),
    "size": TokenFamily(
        "structure",
        "format",
        "it has {text}",
        {"http": ("links", "a link is not encrypted")},
        is_evident=False,
    ),
    "css": TokenFamily("structure", "format", "it uses the CSS property {text}", is_evident=False),
    "check": TokenFamily("checks", "sender", "it failed the {text} check", _CHECK_DESCRIPTIONS),
    "signal": TokenFamily("signals", "sender", "{text}", _SIGNAL_DESCRIPTIONS),
    "name": TokenFamily("names", "sender", _KNOWN_NAME_DESCRIPTION),
    "name-at": TokenFamily("named origins", "sender", _KNOWN_NAME_DESCRIPTION),
    "platform": TokenFamily("platforms", "sender", "sent through {text}"),
    "sender": TokenFamily("senders", "sender", "you corrected mail from {text}"),
    "copy": TokenFamily("copies", "wording", "you corrected this same message"),
}


class TokenGroup(NamedTuple):
    """Families that share one scale, a function of their token count n.

    scale = gain · ((typical_length + smoothing) / (n + smoothing)) ^ exponent
    """

    families: tuple[str, ...]
    gain: float
    """The scale at `typical_length`. Body words are numerous and least informative."""
    typical_length: int
    smoothing: int
    """Bounds the scale of a very short message."""
    exponent: float


def _list_families(group: str) -> tuple[str, ...]:
    return tuple(name for name, family in FAMILIES.items() if family.group == group)


BODY = TokenGroup(_list_families("body"), 0.9, typical_length=140, smoothing=60, exponent=0.85)
HEADING = TokenGroup(_list_families("heading"), 1, typical_length=30, smoothing=10, exponent=0.5)
ADDRESSES = TokenGroup(
    _list_families("addresses"), 1.7, typical_length=12, smoothing=10, exponent=0.5
)
LINKS = TokenGroup(_list_families("links"), 1.7, typical_length=6, smoothing=10, exponent=0.5)
STRUCTURE = TokenGroup(
    _list_families("structure"), 1.6, typical_length=30, smoothing=10, exponent=0.5
)
# Each check is independent evidence, so their count does not matter.
CHECKS = TokenGroup(_list_families("checks"), 1.7, typical_length=5, smoothing=10, exponent=0)
SIGNALS, NAMES, NAMED_ORIGINS, PLATFORMS, SENDERS, COPIES = (
    TokenGroup(_list_families(group), 1, typical_length=1, smoothing=1, exponent=0)
    for group in ("signals", "names", "named origins", "platforms", "senders", "copies")
)
IDENTITY_GROUPS = NAMES, NAMED_ORIGINS, PLATFORMS, SENDERS, COPIES
"""A message has at most one token in each, and no regression weighs them."""
GROUPS = BODY, HEADING, ADDRESSES, LINKS, STRUCTURE, CHECKS, SIGNALS, *IDENTITY_GROUPS


@cache
def compute_scale(group: TokenGroup, token_count: int) -> float:
    """Return the factor for the weights of `group` in a message with `token_count` tokens in it."""
    length = min(token_count, MAX_SCALED_LENGTH)
    ratio = (group.typical_length + group.smoothing) / (length + group.smoothing)
    return round(FIXED_POINT_SCALE * group.gain * float(ratio**group.exponent)) / FIXED_POINT_SCALE


def count_tokens(group: TokenGroup, tokens: Tokens) -> int:
    """Return the number of `tokens` in `group`, including those outside the vocabulary."""
    return sum([len(tokens[family]) for family in group.families if family in tokens])
