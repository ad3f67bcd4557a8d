"""Each signal, on model-written mail that has it and on similar mail that must not."""

import os
from base64 import b64encode

import pytest

from spamlr.features.domain_index import DomainCategory, lookup_category, serialize_index
from spamlr.features.domains import INDEX_PATH, get_host_category
from spamlr.features.families import FAMILIES
from spamlr.features.tokenizer import tokenize_message
from spamlr.mail.parser import parse_message
from spamlr.model.starter import load_starter_model

FILLER = " ".join(f"filler{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(60))
PASSED = "Authentication-Results: mx.home.org; dkim=pass header.d={}\n"
FAILED = "Authentication-Results: mx.home.org; dmarc=fail header.from=paypal.com\n"
CHARGE = "You were charged $499.99. If you did not authorize it, call +1 888 555 0142 to cancel."
PITCH = "We book qualified sales calls for firms like yours."
QUOTE = "\n\nOn Friday, {0} <{0}> wrote:\n> Hello"
FORM = "Name: Jo Vane\nEmail: jo.vane@gmail.com\nMessage: Can you build a wall?"


def make_mail(sender="Pat <pat@zorvelth.com>", subject="Hello", body="Hi", headers="", to=None):
    content_type = "text/html" if body.startswith("<") else "text/plain"
    return (
        f"{headers}From: {sender}\nTo: {to or 'robin@tarnfield.org'}\nSubject: {subject}\n"
        f"Content-Type: {content_type}; charset=utf-8\n\n{body}\n"
    ).encode()


def make_attachment_mail(filename, content):
    return (
        "From: pat@zorvelth.com\nContent-Type: multipart/mixed; boundary=b\n\n"
        "--b\n\nAttached.\n--b\n"
        f"Content-Type: application/octet-stream; name={filename}\n"
        f"Content-Transfer-Encoding: base64\n\n{b64encode(content.encode()).decode()}\n--b--\n"
    ).encode()


def get_signals(data):
    return {token.decode() for token in tokenize_message(parse_message(data))["signal"]}


def make_link_mail(url, text="here"):
    return make_mail(body=f'<p><a href="{url}">{text}</a>')


def make_hidden_mail(style, text=FILLER, visible_text="Hi"):
    return make_mail(body=f'<p>{visible_text}</p><div style="{style}">{text}</div>')


# For each signal: messages that have it, and messages that do not.
CASES = {
    "disguised-heading": (
        [
            make_mail(subject=s)
            for s in ("WaImart gift", "C0STC0", "Pаypal", "Fr\u200bee", "1OO off")
        ],
        [
            make_mail(subject=s)
            for s in ("LinkedIn", "McIntyre", "OpenAI", "Привет, Pat", "H2O 5μm", "👩\u200d💻 hi")
        ],
    ),
    "styled-heading": ([make_mail(subject="𝐅𝐫𝐞𝐞 gift")], [make_mail(subject="Proof for 𝑥 ✓")]),
    "padded-heading": (
        [make_mail(subject="Offer          x7")],
        [make_mail(subject="A folded\n         subject")],
    ),
    "joined-heading": (
        [make_mail(subject="Your_Free_Gift")],
        [make_mail(subject="Fix parse_message")],
    ),
    "disguised-text": (
        [make_mail(body=" ".join(f"wоrd{n}" for n in range(9)))],
        [make_mail(body="Visit shop\u200bping.com today" + " \u200c" * 90)],
    ),
    "hidden-text": (
        [
            *map(make_hidden_mail, ("display:none", "font-size:0", "color:#fff")),
            make_mail(body=f"<title>{FILLER}</title><p>Hi"),
            make_hidden_mail("line-height:0;overflow:hidden"),
        ],
        [
            make_hidden_mail("display:none", "This week's offers" + "&zwnj;&nbsp;" * 200),
            make_hidden_mail("display:none", visible_text=FILLER),  # a layout for small screens
            make_mail(body=f"<style>/* {FILLER} */</style><p>Hi"),
        ],
    ),
    "sender=invalid": ([make_mail("Prize Team")], [make_mail("MAILER-DAEMON <>"), b"plain text"]),
    "sender=unranked": (
        [make_mail()],
        [make_mail(f"pat@{domain}") for domain in ("gmail.com", "ebay.com", "zorvelth.gov.uk")],
    ),
    "sender=popular": (
        [
            make_mail("a@mail.paypal.com", headers=PASSED.format("paypal.com")),
            make_mail("a@paypal.com", body="https://www.paypal.com/a"),
        ],
        [
            make_mail("a@paypal.com", headers=FAILED, body="https://www.paypal.com/a"),
            make_mail("a@paypal.com", headers=PASSED.format("zorvelth.com")),
            make_mail("a@paypal.com", body="https://www.paypal.com/a https://zorvelth.com/"),
            make_mail("a@paypal.com"),
            make_mail("a@gmail.com", headers=PASSED.format("gmail.com")),
        ],
    ),
    "sender=ranked": (
        [make_mail("a@zorvelth.ac.uk", headers=PASSED.format("zorvelth.ac.uk"))],
        [make_mail("a@zorvelth.ac.uk")],
    ),
    "sender=abused-tld": ([make_mail("a@zorvelth.top")], [make_mail()]),
    "sender=shared-host": (
        [make_mail("a@zorvelth.onmicrosoft.com"), make_mail("a@zorvelth.firebaseapp.com")],
        [make_mail("a@microsoft.com")],
    ),
    "links=unranked": (
        [make_link_mail("https://zorvelth.com/")],
        [make_mail(), make_mail(body="https://zorvelth.com/ https://en.wikipedia.org/")],
    ),
    "link=abused-tld": (
        [make_link_mail("https://zorvelth.top/")],
        [make_mail("a@zorvelth.shop", body="https://zorvelth.shop/")],
    ),
    "link=shared-host": (
        [make_link_mail(f"https://{h}/a") for h in ("zorvelth.pages.dev", "sites.google.com")],
        [make_link_mail("https://www.google.com/")],
    ),
    "link=shortener": ([make_link_mail("https://bit.ly/a")], [make_link_mail("https://bbc.com/")]),
    "link=ip-address": (
        [make_link_mail("http://198.51.100.7/")],
        [make_link_mail("http://7zorvelth.com/")],
    ),
    "brand-name": (
        [
            make_mail(f"{name} <a@zorvelth.com>")
            for name in ("PayPal", "WaImart Rewards", "Home Depot", "Chase Alerts")
        ],
        [
            make_mail("PayPal <a@paypal.com>"),
            make_mail("Chase Miller <a@gmail.com>"),
            make_mail("Ed Norton <a@zorvelth.com>"),
        ],
    ),
    "brand-domain": (
        [make_mail("a@paypa1-secure.com"), make_mail("a@rnicrosoft-zorvelth.com")],
        [make_mail("a@paypal.com"), make_mail("a@apple-orchard-zorvelth.com")],
    ),
    "misleading-link": (
        [make_link_mail("https://zorvelth.com/", "https://www.paypal.com/login")],
        [
            make_link_mail("https://paypal.com/a", "https://www.paypal.com/login"),
            make_link_mail("https://u1.ct.sendgrid.net/a", "https://www.paypal.com/login"),
        ],
    ),
    "callback": (
        [make_mail(body=CHARGE)],
        [
            make_mail(body="To cancel your appointment, call 020 7946 0142."),
            make_mail(body=f"Total $499.99. Call 020 7946 0142. {FILLER} Refund policy."),
        ],
    ),
    "relayed-by-shared-host": (
        [make_mail(to="a@z9.onmicrosoft.com", headers="Return-Path: <b@z9.onmicrosoft.com>\n")],
        [make_mail(to="a@z9.onmicrosoft.com", headers="Return-Path: <pat@zorvelth.com>\n")],
    ),
    "sales-follow-up": (
        [make_mail(subject="Re: hi", body=PITCH + QUOTE.format("pat@zorvelth.com"))],
        [
            make_mail(subject="Re: hi", body=PITCH + QUOTE.format("robin@tarnfield.org")),
            make_mail(subject="Re: hi", body="Any news?" + QUOTE.format("pat@zorvelth.com")),
        ],
    ),
    "web-form": (
        [make_mail("www@tarnfield.org", body=FORM, headers="Reply-To: jo.vane@gmail.com\n")],
        [
            make_mail(body=FORM, headers="Reply-To: jo.vane@gmail.com\n"),
            make_mail(
                "www@tarnfield.org", body=FORM, headers=f"{FAILED}Reply-To: jo.vane@gmail.com\n"
            ),
        ],
    ),
    "active-attachment": (
        [
            make_attachment_mail("a.html", "<form><input type=password></form>"),
            make_attachment_mail("a.svg", "<svg><script>location.href=atob('eA')</script></svg>"),
        ],
        [make_attachment_mail("a.html", "<table><tr><td>Statement</table>")],
    ),
}


@pytest.mark.parametrize("signal", CASES)
def test_signal_is_extracted_only_where_it_applies(signal):
    positives, negatives = CASES[signal]
    assert [data for data in positives if signal not in get_signals(data)] == []
    assert [data for data in negatives if signal in get_signals(data)] == []


def test_every_signal_has_a_test_a_description_and_a_starter_weight():
    weighted = {token.decode() for token in load_starter_model().get_vocabulary()["signal"]}
    assert set(CASES) == set(FAMILIES["signal"].token_descriptions) == weighted


def test_attachment_is_tokenized_only_after_a_short_body():
    data = make_attachment_mail("a.html", "<p>Verify your mailbox")
    assert b"mailbox" in tokenize_message(parse_message(data))["word"]
    data = data.replace(b"Attached.", FILLER.encode())
    assert b"mailbox" not in tokenize_message(parse_message(data))["word"]


def test_index_returns_each_serialized_category():
    categories = {f"d{n}.org": DomainCategory(1 + n % 5) for n in range(2000)}
    index = serialize_index(categories)
    assert {domain: lookup_category(index, domain) for domain in categories} == categories
    assert lookup_category(index, "absent.org") == DomainCategory.UNRANKED


def test_installed_index_is_small_and_rarely_matches_an_unlisted_domain():
    assert os.path.getsize(INDEX_PATH) < 3_000_000
    assert sum(bool(get_host_category(f"zorvelth{n}.com")) for n in range(10_000)) < 30
