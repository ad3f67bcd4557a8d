"""Deceptive spam and the ham that resembles it, under the starter and after a real inbox."""

import pytest
from helpers import ROOT, make_message, make_messages

from spamlr import SpamFilter
from spamlr.features.tokenizer import extract_views, render_message
from spamlr.mail.parser import parse_message
from spamlr.model.explanation import group_contributions


def read_case(name):
    return (ROOT / f"tests/cases/{name}.eml").read_bytes()


def test_deceptive_mail_is_not_ham(spam_filter):
    names = "lookalike-sender html-attachment callback-notice cold-fake-reply backscatter".split()
    assert [n for n in names if spam_filter.classify(read_case(n)).verdict == "ham"] == []


def test_similar_legitimate_mail_is_not_affected(spam_filter):
    assert spam_filter.classify(read_case("contact-form")).verdict != "spam"

    report = read_case("backscatter").partition(b"From: Online Pharmacy")[0]
    own_bounce = report + (
        b"From: Robin Hale <robin@tarnfield.org>\nSubject: Saturday\n\n"
        b"Hi Li, are we still on for lunch on Saturday? I can pick you up at twelve.\n"
    )
    receipt = (
        b"Authentication-Results: mx.tarnfield.org; dkim=pass header.d=paypal.com\n"
        b'From: "service@paypal.com" <service@paypal.com>\nTo: Robin Hale <robin@tarnfield.org>\n'
        b"Subject: Receipt for your payment to Thistle Books\n\n"
        b"Hello Robin Hale, you paid $24.50 USD to Thistle Books. It may take a few moments for "
        b"this transaction to appear in your account. https://www.paypal.com/myaccount/activity\n"
    )
    assert [spam_filter.classify(data).verdict for data in (own_bounce, receipt)] == ["ham", "ham"]


FORGED = "Authentication-Results: mx.home.example; dmarc=fail header.from=zorvelth.com\n"


@pytest.mark.parametrize(
    ("sender", "headers", "is_flagged"),
    [
        ("Maud Ellery <maud@zorvelth.com>", "", False),
        ("Maud Ellery <accounts@mail.zorvelth.com>", "", False),
        ("Maud Ellery <maud@gmail.com>", "", True),
        ("Maud EIlery <maud@zorve1th.com>", "", True),
        ("Maud Ellery <maud@zorvelth.com>", FORGED, True),
        ("Support <help@third.example>", "", False),  # ham has that name from two domains
    ],
)
def test_known_name_from_another_origin_is_evidence(sender, headers, is_flagged):
    senders = "Maud Ellery <maud@zorvelth.com>", "Support <a@a.example>", "Support <b@b.example>"
    spam_filter, ham = SpamFilter(), [make_message("ham", n, s) for n, s in enumerate(senders)]
    spam_filter.train(make_messages("spam", 10), ham + make_messages("ham", 10, start=10))
    spam_filter.train(ham=[make_message("spam", 50, senders[0])])  # a correction changes neither
    data = make_message("ham", 99, sender, headers)
    groups = group_contributions(
        spam_filter.explain(data).clues, extract_views(render_message(parse_message(data))).views[0]
    )
    assert [g.contribution for g in groups if "you know" in g.description.phrase] == [
        3
    ] * is_flagged
