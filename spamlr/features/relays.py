"""Services that carry another sender's mail: alias services, rewriting lists and SRS forwarders.

These functions only read what a message claims. `sender_identity` decides whether to believe it.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from spamlr.features.domains import get_registered_domain
from spamlr.features.header_tokens import get_first_address
from spamlr.features.visible_content import VisibleContent

type Headers = dict[str, str]

_MAX_VALUE_LENGTH = 400
# These patterns are compiled on first use, because most mail has no relay.
_ADDRESS_IN_NAME = r"(?:^|\s-\s|\s?')([\w.+=-]{1,64})(?: at |\(a\))([\w-]+(?:\.[\w-]+)+)'?$"
_SRS_LOCAL_PART = r"srs[01][=+-](?:.*==)?[^=]+=\w\w=([\w.-]+)=(.+)"
_VIA_SUFFIX = r"(?i)\s[(\[]?via\s.*"
_LIST_AUTHOR_HEADERS = "x-original-from", "x-original-sender", "x-mailfrom", "reply-to", "cc"
_ROUTING_HEADERS = "received", "dkim-signature", "return-path", "authentication-results"
_REWRITTEN_HEADERS = "reply-to", "sender", "list-unsubscribe"


class AliasService(NamedTuple):
    """A service that receives mail at an alias, and forwards it from an address of its own."""

    name: str
    domains: frozenset[str]
    read_author: Callable[[Headers], str]
    """Returns the address that the original From field had, or ""."""
    results_header: str = ""
    """Where it records its own Authentication-Results."""
    reply_to_header: str = ""
    banner_pattern: str = ""
    """The text that it inserts. It has fixed words only, so that no spam can hide in it."""
    banner_url_pattern: str = ""

    def remove_banner(self, content: VisibleContent) -> VisibleContent:
        """Return `content` without the text, links and images that this service inserts."""
        if not self.banner_pattern:
            return content
        is_banner_url = re.compile(f"https://(?:{self.banner_url_pattern})/").match
        return content._replace(
            text=re.sub(self.banner_pattern.replace(" ", r"\s{0,40}+"), " ", content.text),
            links=[url for url in content.links if not is_banner_url(url)],
            images=[url for url in content.images if not is_banner_url(url)],
        )


def get_display_name(value: str) -> str:
    """Return the display name in the address header `value`."""
    return value[:_MAX_VALUE_LENGTH].rpartition("<")[0].strip("\" '\t")


def _read_unique_header(headers: Headers, name: str) -> str:
    """Return the address in the header `name`. A second such header may be the sender's own."""
    return "" if "\n" in (value := headers.get(name, "")) else get_first_address(value)


def _is_encoded_in(address: str, headers: Headers) -> bool:
    """Return whether the From address starts with `address`, as in pat_at_b_example_x1@relay."""
    encoded = re.sub(r"[\W_]", "", address.replace("@", "at"))
    return re.sub(r"[\W_]", "", get_first_address(headers["from"])).startswith(encoded)


def _read_simplelogin_author(headers: Headers) -> str:
    if address := _read_unique_header(headers, "x-simplelogin-original-from"):
        return address
    # The user may have chosen to show the sender's display name alone, which the sender controls.
    match = re.search(_ADDRESS_IN_NAME, get_display_name(headers["from"]).lower())
    return address if match and _is_encoded_in(address := "@".join(match.groups()), headers) else ""


def _read_addy_author(headers: Headers) -> str:
    encoded = get_first_address(headers["from"]).partition("@")[0].partition("+")[2]
    local_part, _, host = encoded.rpartition("=")
    from_address = f"{local_part}@{host}" if local_part else ""
    return _read_unique_header(headers, "x-anonaddy-original-sender") or from_address


def _read_apple_author(headers: Headers) -> str:
    """Anyone can register a short iCloud address, but not one with a relay's random suffix."""
    local_part = get_first_address(headers["from"]).partition("@")[0]
    if not (match := re.fullmatch(r"(.+)_at_(\w+(?:-\w+)*)_[^\W_]{6,}_[^\W_]{6,}", local_part)):
        return ""
    recorded = get_first_address(headers.get("x-icloud-hme", "").partition(" s=")[2])
    is_consistent = recorded and _is_encoded_in(recorded, headers)
    return recorded if is_consistent else f"{match[1]}@{match[2].replace('_', '.')}"


def _read_firefox_author(headers: Headers) -> str:
    name, marker, _ = headers["from"][:_MAX_VALUE_LENGTH].rpartition(" [via Relay]")
    return marker and (
        _read_unique_header(headers, "resent-from") or get_first_address(name.lstrip('"'))
    )


def _read_duck_author(headers: Headers) -> str:
    local_part = get_first_address(headers["from"]).partition("@")[0]
    match = re.fullmatch(r"(.+)_at_([^_]+\.[^_]+)_.+", local_part)
    return "@".join(match.groups()) if match else ""


def _read_forward_email_author(headers: Headers) -> str:
    return _read_unique_header(headers, "x-original-from")


_ADDRESS = r"[\w.+=-]{1,100}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,5}+"
ALIAS_SERVICES = (
    AliasService(
        "SimpleLogin",
        frozenset(
            """simplelogin.co simplelogin.com simplelogin.fr aleeas.com slmail.me slmails.com
            8alias.com 8shield.net dralias.com silomails.com passmail.net passmail.com passinbox.com
            passfwd.com""".split()
        ),
        _read_simplelogin_author,
    ),
    AliasService(
        "addy.io",
        frozenset(
            "addy.io addy.to addymail.com anonaddy.com anonaddy.me 4wrd.cc mailer.me".split()
        ),
        _read_addy_author,
        "x-anonaddy-authentication-results",
        "x-anonaddy-original-reply-to-header",
        rf"(?:This email was sent|Forwarded) to {_ADDRESS} (?:\([^()]{{0,60}}\) )?from {_ADDRESS}"
        r"\.? (?:and has been forwarded by [\w.]{1,9}\. )?"
        r"(?:Click here to deactivate this alias|To deactivate this alias copy and paste the url "
        r"below into your web browser\.)?",
        r"app\.addy\.io|app\.anonaddy\.com",
    ),
    AliasService("Forward Email", frozenset(["forwardemail.net"]), _read_forward_email_author),
    AliasService("Hide My Email", frozenset(["icloud.com", "appleid.com"]), _read_apple_author),
    AliasService(
        "Firefox Relay",
        frozenset(["mozmail.com", "firefox.com"]),
        _read_firefox_author,
        banner_pattern=rf"This email was sent to your alias {_ADDRESS}\. To stop receiving emails "
        r"sent to this alias, update the forwarding settings in your dashboard\. ---Begin Email---"
        rf"|Forwarded from {_ADDRESS} by Firefox Relay(?: Premium)?|\d{{1,3}} email trackers? "
        r"removed|Upgrade for more protection|Your dashboard",
        banner_url_pattern=r"relay\.firefox\.com",
    ),
    AliasService(
        "DuckDuckGo",
        frozenset(["duck.com"]),
        _read_duck_author,
        "authentication-results-original",
        "duck-original-reply-to",
        r"DuckDuckGo (?:removed (?:(?:one|\d{1,3}) trackers?|trackers)(?: from [\w.-]{1,30})?"
        r"|did not detect any trackers)\.?(?: More)?(?: Report Spam| Deactivate)*",
        r"duckduckgo\.com(?=/(?:-|email))",
    ),
)
_SERVICE_BY_DOMAIN = {domain: service for service in ALIAS_SERVICES for domain in service.domains}
find_alias_service = _SERVICE_BY_DOMAIN.get


def restore_alias_headers(headers: Headers, service: AliasService, author: str) -> Headers:
    """Return `headers` as they would be if `author` had sent the message directly."""

    def names_service(value: str) -> bool:
        return any(domain in value.lower() for domain in service.domains)

    restored = {
        name: value
        for name, value in restore_author(headers, author).items()
        if name not in _ROUTING_HEADERS
        and not (name in _REWRITTEN_HEADERS and names_service(value))
    }
    if names_service(message_id := headers.get("message-id", "")):
        restored["message-id"] = f"{message_id.rpartition('@')[0]}@{author.partition('@')[2]}>"
    if restored.get("reply-to", "").lower() == author:  # Forward Email adds it
        del restored["reply-to"]
    if reply_to := headers.get(service.reply_to_header):
        restored["reply-to"] = reply_to
    if results := headers.get(service.results_header):
        restored["authentication-results"] = results
    return restored


def restore_author(headers: Headers, author: str) -> Headers:
    """Return `headers` with `author` in From, and without the relay's additions to the name."""
    name = re.sub(_VIA_SUFFIX, "", get_display_name(headers["from"]))
    name = re.sub(rf"(?i){_ADDRESS_IN_NAME}|<?{re.escape(author)}>?", "", name).strip("\\\" '")
    return headers | {"from": f"{name} <{author}>" if name else author}


def read_list_author(headers: Headers) -> str:
    """Return the author of a post whose From a mailing list rewrote as "Pat via List", or ""."""
    list_address = get_first_address(headers["from"])
    if "list-id" not in headers or not has_via_suffix(headers["from"]):
        return ""
    local_part, _, host = list_address.partition("@")
    if host == "groups.io":
        return "@".join(local_part.rsplit("=", 1)) if "=" in local_part else ""
    addresses = (_read_unique_header(headers, name) for name in _LIST_AUTHOR_HEADERS)
    return next((address for address in addresses if address not in ("", list_address)), "")


def has_via_suffix(value: str) -> bool:
    """Return whether the display name in `value` is of the form "Pat via Service"."""
    return "via " in value.lower() and bool(re.search(_VIA_SUFFIX, get_display_name(value)))


def restore_srs_headers(headers: Headers) -> Headers:
    """Return `headers` with the Return-Path that a forwarder rewrote by SRS, if one did."""
    local_part, _, host = get_first_address(headers["return-path"]).partition("@")
    if not (match := re.fullmatch(_SRS_LOCAL_PART, local_part)):
        return headers
    forwarder = get_registered_domain(host)
    signatures = (s for s in headers.get("dkim-signature", "").split("\n") if forwarder not in s)
    return headers | {
        "return-path": f"<{match[2]}@{match[1]}>",
        "dkim-signature": "\n".join(signatures),
    }
