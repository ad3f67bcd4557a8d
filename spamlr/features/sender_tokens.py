"""Tokens that identify one sender or one message. They get their weights outside the regression.

training/known_senders.py weighs `name` and `name-at`, and training/corrections.py weighs `sender`
and `copy`. `platform` never has a weight: the trainer only reads it.
"""

import re
from collections.abc import Collection

from xxhash import xxh3_64_hexdigest

from spamlr.features.domain_index import DomainCategory
from spamlr.features.domains import ESTABLISHED, get_address_domain, get_host_category, is_webmail
from spamlr.features.header_tokens import ParsedAddress, get_first_address, parse_address
from spamlr.features.impersonation import fold_ascii_lookalikes
from spamlr.features.relays import find_alias_service, has_via_suffix
from spamlr.features.reputation import is_sender_confirmed
from spamlr.features.sender_identity import Authentication, OriginalMail

MIN_NAME_LENGTH = 6  # letters; many unrelated senders share a shorter display name

# Model-written: services on which anyone can have an invoice, a document or an invitation sent.
PLATFORM_DOMAINS = frozenset(
    """adobe.com adobesign.com airtable.com asana.com atlassian.net bill.com box.com calendly.com
    canva.com cash.app docusign.com docusign.net dropbox.com dropboxmail.com echosign.com
    eventbrite.com evite.com facebookmail.com figma.com freshbooks.com github.com gitlab.com
    google.com googlegroups.com hellosign.com intuit.com jotform.com mailchimpapp.net microsoft.com
    microsoftonline.com monday.com notion.so pandadoc.net paperlesspost.com paypal.co.uk paypal.com
    paypal.de paypal.fr sharepointonline.com shopifyemail.com signnow.com slack.com smartsheet.com
    squarespace.info squareup.com stripe.com surveymonkey.com trello.com typeform.com venmo.com
    waveapps.com wetransfer.com wix-forms.com xero.com zohosign.com zoom.us""".split()
)


def extract_sender_tokens(
    original: OriginalMail, joined_words: bytes, link_hosts: list[str]
) -> dict[str, Collection[bytes]]:
    """Return the identifying families, given the body's `joined_words` and each link's host."""
    message, sender, _ = original
    parsed = parse_address(message.sender)
    content = f"{sender.address} {message.subject}".encode(errors="replace") + joined_words
    tokens: dict[str, Collection[bytes]] = {"copy": [xxh3_64_hexdigest(content).encode()]}
    if len(name := fold_ascii_lookalikes(b"".join(parsed.display_name_words))) >= MIN_NAME_LENGTH:
        tokens["name"] = [name]
        if sender.credible_addresses:
            origin = sender.address if is_webmail(parsed.domain) else parsed.domain
            tokens["name-at"] = [b"%s %s" % (name, origin.encode())]
    if _is_platform(message.sender, parsed.domain) and is_sender_confirmed(original, link_hosts):
        tokens["platform"] = [parsed.domain.encode()]
    if identity := _format_identity(original, parsed):
        tokens["sender"] = [identity.encode()]
    return tokens


def _is_platform(from_value: str, domain: str) -> bool:
    return domain in PLATFORM_DOMAINS or (
        has_via_suffix(from_value) and get_host_category(domain) in ESTABLISHED
    )


def _format_identity(original: OriginalMail, parsed: ParsedAddress) -> str:
    """Return what only this sender's mail has in common, or "" if nothing is certain to."""
    message, sender, _ = original
    if not sender.address or sender.authentication in (
        Authentication.UNVERIFIED,
        Authentication.SUSPECT,
    ):
        return ""
    name = b" ".join(parsed.display_name_words).decode(errors="replace")
    reply_to = get_first_address(message.headers.get("reply-to", ""))
    is_reply_external = get_address_domain(reply_to) not in ("", parsed.domain)
    is_on_behalf = is_reply_external or has_via_suffix(message.sender)
    if _is_platform(message.sender, parsed.domain):
        if not is_on_behalf and (not name or parsed.domain_label.decode() in name):
            return ""
        author = f"{name} {reply_to}".strip() if is_reply_external else name
    else:
        # These may be platforms too, on which the display name distinguishes the customers.
        is_popular = get_host_category(parsed.domain) == DomainCategory.POPULAR
        author = name if is_on_behalf or is_popular else ""
    # An alias service may keep the sender in the tag. Elsewhere a tag varies between messages.
    has_sender_tag = "=" in sender.address or find_alias_service(parsed.domain)
    address = sender.address if has_sender_tag else re.sub(r"\+[^@]*", "", sender.address)
    suffix = " (unchecked)" * (sender.authentication == Authentication.UNCHECKED)
    return f"{author} <{address}>{suffix}" if author else address + suffix
