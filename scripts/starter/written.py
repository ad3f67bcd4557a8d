"""The model-written mail in this directory, with realistic headers and markup added.

Both classes draw their mail client from the same distribution, so that it does not leak the label.
"""

import base64
import html
import json
import random
import re
from collections.abc import Iterator
from email.utils import parseaddr
from pathlib import Path
from typing import NamedTuple

from spamlr.features.domains import ESTABLISHED, get_host_category
from spamlr.mail.message import ParsedMail

WEBMAIL_DOMAINS = (
    "gmail.com icloud.com outlook.com hotmail.com yahoo.com gmx.de proton.me me.com".split()
)
BULK_RELAY_DOMAINS = (
    "sendgrid.net amazonses.com mailgun.org mcsv.net sparkpostmail.com mandrillapp.com".split()
)
BULK_HEADER_ORDERS = [
    "date from to subject message-id",
    "date to from reply-to subject message-id list-unsubscribe list-unsubscribe-post",
    "from to subject date list-unsubscribe list-unsubscribe-post reply-to message-id",
    "message-id date subject from to",
    "subject from reply-to to date message-id precedence list-unsubscribe",
]
TEMPLATE_DECLARATIONS = """background:#f5f5f5 background-color:#fff border:0 border-bottom:0
    border-collapse:collapse border-radius:4px border-top:0 color:#333 display:block
    font:inherit font-family:Arial font-size:15px font-weight:400 height:auto
    line-height:22px margin:0 margin-bottom:8px margin-top:8px max-width:600px padding:20px
    padding-top:8px text-align:left text-decoration:none vertical-align:top width:100%""".split()
TEMPLATE_PATHS = "account contact order/1042 unsubscribe?id=7 preferences shop c/81?e=5".split()
CHEAP_DOMAIN_FRACTION = 0.15  # of small legitimate senders: overstated, to have enough of them
NICKNAMES = "bluefox mimi zed kiwi post hello jaybird nono tango pixel owl home".split()
OUTLOOK_STYLE = "font-family:Aptos,Calibri,sans-serif;font-size:12pt;color:rgb(0,0,0)"


class MailClient(NamedTuple):
    """A mail client's header order, Message-ID and HTML templates, mail domain and user agent."""

    header_order: str
    message_id_template: str
    html_template: str
    provider_domain: str = ""
    user_agent: str = ""


MAIL_CLIENTS = [
    MailClient(
        "references in-reply-to from date message-id subject to",
        "CA{mixed}+{mixed}@mail.gmail.com",
        '<div dir="ltr"><div>{}</div></div>',
        "gmail.com",
    ),
    MailClient(
        "references in-reply-to from date message-id subject to cc",
        "CA{mixed}_{mixed}@mail.gmail.com",
        '<div dir="auto">{}<div class="gmail_quote"><blockquote style="margin:0">ok</blockquote>',
        "gmail.com",
    ),
    MailClient(
        "from subject message-id date references in-reply-to to x-mailer",
        "{UUID}@{domain}",
        '<html><body dir="auto" style="overflow-wrap:break-word;line-break:after-white-space">{}',
        "icloud.com",
        "Apple Mail (2.3826.400.131)",
    ),
    MailClient(
        "from date subject message-id references in-reply-to to x-mailer",
        "{UUID}@{domain}",
        "",
        "icloud.com",
        "iPhone Mail (22D72)",
    ),
    MailClient(
        "from to subject thread-topic thread-index date message-id references in-reply-to",
        "AM{digits}PR{digits}MB{HEX}@AM{digits}PR04MB.eurprd04.prod.outlook.com",
        f'<html><body dir="ltr"><div class="elementToProof" style="{OUTLOOK_STYLE}">{{}}</div>',
        "outlook.com",
    ),
    MailClient(
        "from to references in-reply-to subject date message-id x-mailer thread-index",
        "{hex}${hex}${hex}$@{domain}",
        '<body lang="EN" link="blue"><div class="WordSection1"><p class="MsoNormal"><span>{}<o:p>',
        user_agent="Microsoft Outlook 16.0",
    ),
    MailClient(
        "message-id date user-agent subject to references from in-reply-to",
        "{uuid}@{domain}",
        "<html><body><p>{}</p></body></html>",
        user_agent="Mozilla Thunderbird",
    ),
    MailClient(
        "message-id date user-agent to from subject",
        "{uuid}@{domain}",
        "",
        user_agent="Mozilla Thunderbird",
    ),
    MailClient(
        "date from to message-id in-reply-to references subject x-mailer",
        "{digits}.{digits}.{digits}@mail.yahoo.com",
        '<html><body><div style="font-family:Arial;font-size:13px"><div dir="ltr">{}</div>',
        "yahoo.com",
        "WebService/1.1 YMailNorrin",
    ),
    MailClient("date to from subject message-id", "{mixed}@{domain}", ""),
]


class WrittenMessage(NamedTuple):
    """A model-written message with its label, category and language."""

    spam: bool
    category: str
    language: str
    message: ParsedMail


def read_written_messages() -> Iterator[WrittenMessage]:
    """Yield each message of written-*.jsonl, and an encrypted copy of 5% of the personal ones."""
    for row, rng in _read_rows():
        spam, category = row["label"] == "spam", row.get("kind", "text")
        language = row.get("language", "")
        yield WrittenMessage(spam, category, language, message := _build_message(row, rng))
        if category == "personal" and rng.random() < 0.05:
            yield WrittenMessage(spam, category, language, _make_encrypted_copy(message, rng))


def generate_one_line_messages() -> Iterator[ParsedMail]:
    """Yield sentences of the personal ham as messages, in which each word has a large scale."""
    for row, rng in _read_rows():
        if row.get("kind") == "personal":
            sentences = [s for s in re.split(r"(?<=[.!?])\s+|(?<=[。！？])|\n", row["body"]) if s]
            for sentence in rng.sample(sentences, min(len(sentences), 3)):
                subject = rng.choice(["", row["subject"]])
                yield _build_message(row | {"subject": subject, "body": sentence}, rng)


def read_shop_messages() -> Iterator[ParsedMail]:
    """Yield small shops' ham, for rehearsal only: in the starter's fit it adds false positives."""
    return (_build_message(row, rng) for row, rng in _read_rows("rehearsal-shops.jsonl"))


def _read_rows(pattern: str = "written-*.jsonl") -> Iterator[tuple[dict[str, str], random.Random]]:
    """Yield each row of the files `pattern` with a random generator that is seeded by its text."""
    for path in sorted(Path(__file__).parent.glob(pattern)):
        for line in path.read_text("utf-8").splitlines():
            yield json.loads(line), random.Random(line)


def _build_message(row: dict[str, str], rng: random.Random) -> ParsedMail:
    subject, body = row["subject"], row["body"]
    if "from" not in row:
        return ParsedMail({"subject": subject}, [("text/plain", body)], [])
    name, address = parseaddr(row["from"])
    local_part, _, domain = address.partition("@")
    is_personal = row["kind"] == "personal" or domain in WEBMAIL_DOMAINS
    if is_personal:
        client = rng.choice(MAIL_CLIENTS)
        if client.provider_domain and rng.random() < 0.7:
            domain = client.provider_domain
        if rng.random() < 0.5:  # many addresses do not contain their owner's name
            local_part = rng.choice(["{}", "{}84", "{}.x", "k.{}7"]).format(rng.choice(NICKNAMES))
        relay = domain
    else:
        is_small_ham = row["label"] == "ham" and get_host_category(domain) not in ESTABLISHED
        if is_small_ham and rng.random() < CHEAP_DOMAIN_FRACTION:
            cheap_domain = f"{domain.partition('.')[0]}-{rng.choice(NICKNAMES)}"
            cheap_domain += rng.choice([".shop", ".store", ".online", ".xyz", ".site"])
            body, domain = body.replace(domain, cheap_domain), cheap_domain
        relay = rng.choice([domain] * 6 + BULK_RELAY_DOMAINS)
        markup = rng.choice(["", "<p>{}</p>", *[_make_bulk_template(domain, rng)] * 3])
        client = MailClient(rng.choice(BULK_HEADER_ORDERS), f"{{hex}}@{relay}", markup)

    to_template = rng.choice(["{0}@{0}.org", "{0} <{0}@{0}.net>"])
    sender = f"{name} <{local_part}@{domain}>"
    message_id_template = client.message_id_template
    header_values = {
        "from": sender,
        "reply-to": row.get("reply_to", sender),
        "to": to_template.format(_make_random_ids(rng)["hex"]),
        "subject": subject,
        "message-id": f"<{message_id_template.format(domain=domain, **_make_random_ids(rng))}>",
        "x-mailer": client.user_agent,
        "user-agent": client.user_agent,
    }
    if row.get("to_own_domain"):
        header_values["to"] = f"{rng.choice(NICKNAMES)}@{domain}"
    is_reply = re.match(r"(?i)(re|aw|odp|sv|回复)[:：]", subject)
    auth_results = f"spf=pass smtp.mailfrom={relay}; dkim=pass header.d={domain}; dmarc=pass"
    headers = {
        "return-path": f"<{local_part}@{relay}>",
        "received": f"from mail-{_make_random_ids(rng)['hex']}.{relay} by mx.receiver.invalid",
        "authentication-results": f"mx.receiver.invalid; {auth_results}",
        "dkim-signature": f"v=1; a=rsa-sha256; c=relaxed/relaxed; d={domain}; s=s1",
    }
    for field in client.header_order.split():
        if is_reply or field not in ("references", "in-reply-to"):
            headers[field] = header_values.get(field, "x")
    if "reply_to" in row:
        headers["reply-to"] = row["reply_to"]
    if not client.html_template or (is_personal and rng.random() < 0.2):
        return ParsedMail(headers, [("text/plain", body)], [])
    linked_body = re.sub(r"https?://\S+", r'<a href="\g<0>">\g<0></a>', html.escape(body))
    markup = client.html_template.format(linked_body.replace("\n", "<br>"))
    return ParsedMail(headers, [("text/html", markup)], [], [("text/plain", body)])


def _make_bulk_template(domain: str, rng: random.Random) -> str:
    """Return a random HTML layout, as a shop's software would produce, with `{}` for the body."""
    style = ";".join(rng.sample(TEMPLATE_DECLARATIONS, rng.randint(3, 16)))
    host = rng.choice(["", "www.", "cdn.", "click."]) + domain
    images = f'<img src="https://{host}/logo.png" width="160">' * rng.choice([0, 1, 1, 2, 5])
    paths = rng.sample(TEMPLATE_PATHS, rng.choice([0, 1, 2, 4]))
    links = "".join(f'<a href="https://{host}/{path}">»</a>' for path in paths)
    table = rng.choice(['<table width="600" align="center">', '<table bgcolor="#fff">', "<table>"])
    return f'{table}<tr><td style="{style}">{images}<p>{{}}</p>{links}</td></tr></table>'


def _make_random_ids(rng: random.Random) -> dict[str, str]:
    uuid = "-".join(rng.randbytes(n).hex() for n in (4, 2, 2, 2, 6))
    return {
        "mixed": base64.b64encode(rng.randbytes(15), b"-_").decode(),
        "digits": str(rng.randrange(10**6)),
        "hex": rng.randbytes(4).hex(),
        "HEX": rng.randbytes(12).hex().upper(),
        "uuid": uuid,
        "UUID": uuid.upper(),
    }


def _make_encrypted_copy(message: ParsedMail, rng: random.Random) -> ParsedMail:
    ciphertext = base64.encodebytes(rng.randbytes(600)).decode()
    armored = f"-----BEGIN PGP MESSAGE-----\n\n{ciphertext}-----END PGP MESSAGE-----"
    texts, attachments = rng.choice(
        [
            ([("text/plain", armored)], []),
            (
                [],
                [("application/pgp-encrypted", ""), ("application/octet-stream", "encrypted.asc")],
            ),
            ([], [("application/pkcs7-mime", "smime.p7m")]),
        ]
    )
    return ParsedMail(message.headers, texts, attachments)
