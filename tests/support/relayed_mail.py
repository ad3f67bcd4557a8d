"""Model-written mail from authenticated senders, directly and through each relay."""

from email.utils import formatdate, parseaddr
from zlib import crc32

RECEIPT = (
    "Order #20418 confirmed",
    "Hi Robin,\n\nThanks for your order. We have received your payment of $46.20 and will email "
    "you when it ships.\n\n1 x Linen apron, $38.00\n\nhttps://www.fernhollow.com/orders/20418\n",
)


def format_results(domain, result="pass"):
    return (
        f"Authentication-Results: mx.tarnfield.org; dkim={result} header.d={domain}; "
        f"spf={result} smtp.mailfrom={domain}; dmarc={result} header.from={domain}\n"
    )


def make_mail(sender, subject, body, headers="", result="pass", day=0, to="robin@tarnfield.org"):
    """Return a message whose From domain got `result` from every check, or had none."""
    domain = parseaddr(sender)[1].partition("@")[2]
    return (
        f"Return-Path: <bounce@{domain}>\nDelivered-To: robin@tarnfield.org\n"
        f"{format_results(domain, result) if result else ''}"
        f"Date: {formatdate(1_780_000_000 + 86_400 * day)}\nFrom: {sender}\nTo: {to}\n"
        f"Message-ID: <{crc32(f'{sender}{subject}{day}'.encode()):x}@{domain}>\n{headers}"
        f"Subject: {subject}\nContent-Type: text/plain; charset=utf-8\n\n{body}"
    ).encode()


# For each relay: its From field, its other fields, and the text that it puts above the body.
RELAY_FORMATS = {
    "simplelogin": (
        '"{name} - {local} at {host}" <{local}_at_{flat_host}_qhzkrw@simplelogin.co>',
        "X-SimpleLogin-Type: Forward\n",
        "",
    ),
    "simplelogin-header": (
        '"{name}" <rwqhzkrwbbtae@simplelogin.co>',
        "X-SimpleLogin-Original-From: {name} <{local}@{host}>\n",
        "",
    ),
    "addy": (
        "\"{name} '{local} at {host}'\" <shops+{local}={host}@rhale.anonaddy.com>",
        "X-AnonAddy-Original-Sender: {local}@{host}\n",
        "This email was sent to shops@rhale.anonaddy.com from {local}@{host} and has been "
        "forwarded by addy.io. To deactivate this alias copy and paste the url below into your "
        "web browser.\n\nhttps://app.addy.io/deactivate/26c7\n\n",
    ),
    "forward-email": (
        '"{name}" <no-reply@forwardemail.net>',
        "X-Original-From: {local}@{host}\nReply-To: {local}@{host}\n",
        "",
    ),
    "hide-my-email": (
        "{name} <{local}_at_{flat_host}_k7rd2mq9xw4p1t_83ab51c0@icloud.com>",
        "X-ICLOUD-HME: p=oak0x@icloud.com; d=; f=robin@tarnfield.org; r=to; s={local}@{host}\n",
        "",
    ),
    "firefox": (
        '"{name} <{local}@{host}> [via Relay]" <k2m9q4x7p@mozmail.com>',
        "Reply-To: replies@relay.firefox.com\nResent-From: {local}@{host}\n",
        "This email was sent to your alias k2m9q4x7p@mozmail.com. To stop receiving emails sent "
        "to this alias, update the forwarding settings in your dashboard.\n---Begin Email---\n",
    ),
    "duck": (
        "{name} <{local}_at_{host}_rhale@duck.com>",
        "Duck-Original-From: {name} <{local}@{host}>\n",
        "DuckDuckGo removed one tracker. More\nhttps://duckduckgo.com/-kX9\n\n",
    ),
    "google-groups": (
        "\"'{name}' via Potters\" <potters@googlegroups.com>",
        "List-Id: <potters.googlegroups.com>\nX-Original-From: {name} <{local}@{host}>\n",
        "",
    ),
    "groups.io": (
        '"{name} via groups.io" <{local}={host}@groups.io>',
        "List-Id: <potters.groups.io>\n",
        "",
    ),
    "mailman": (
        "{name} via Dev <dev@lists.debian.org>",
        "List-Id: <dev.lists.debian.org>\nReply-To: {name} <{local}@{host}>\n",
        "",
    ),
}


def make_relayed_mail(relay, sender, subject, body, **options):
    """Return `sender`'s message as `relay`, a key of RELAY_FORMATS, delivers it."""
    name, address = parseaddr(sender)
    local, _, host = address.partition("@")
    values = {"name": name, "local": local, "host": host, "flat_host": host.replace(".", "_")}
    from_value, headers, banner = (template.format(**values) for template in RELAY_FORMATS[relay])
    return make_mail(from_value, subject, banner + body, headers, **options)
