"""Authentication-Results, and seeing through relays."""

import pytest
from helpers import make_message
from relayed_mail import RECEIPT, RELAY_FORMATS, make_mail, make_relayed_mail

from spamlr import SpamFilter
from spamlr.features.sender_identity import identify_sender
from spamlr.features.tokenizer import tokenize_message
from spamlr.mail.parser import parse_message

SHOP = "Fernhollow <orders@fernhollow.com>"
# Each item is a message's Authentication-Results fields, topmost first, separated by " | ".
RESULTS_BY_AUTHENTICATION = {
    "passed": [
        "mx.f; x-csa=none | mx.f; arc=none | mx.f; dkim=pass header.d=x.example; "
        "dmarc=pass header.from=x.example; spf=softfail",
        'mx.h; dkim=fail reason="bad; dmarc=fail" | mx.h; dmarc=pass header.from=x.example',
        "spf=pass smtp.mailfrom=x.example; dkim=fail header.d=x.example;dmarc=bestguesspass "
        "action=none header.from=x.example;compauth=pass",
        "mx.h; spf=pass smtp.mailfrom=x.example | evil.example; dmarc=fail",
        'mx.h; dkim=fail; spf=pass smtp.helo=mta.example smtp.mailfrom="a+b=c@x.example"',
        'mx.h; spf=pass smtp.mailfrom="" smtp.helo=mail.x.example',
        "mx.h; dkim=fail header.d=esp.example | mx.h; dkim=pass header.d=x.example",
    ],
    "unverified": [
        "mx.f; dkim=none; x-google-dkim=fail; dmarc=none; spf=pass",
        "mx.h; dkim=none | mx.h; dkim=pass header.d=x.example",
        'mx.h; dkim=pass reason="a header.d=x.example" header.d=evil.example',
    ],
    "suspect": [
        "bimi.icloud.com; bimi=none | arc.icloud.com; arc=none | "
        "dmarc.icloud.com; dmarc=fail header.from=x.example | spf.icloud.com; spf=fail",
        "mx.google.com; arc=pass (i=1 spf=pass; dmarc=pass fromdomain=x.example); spf=fail",
        "mx.h; spf=fail smtp.mailfrom=dmarc=pass@evil.example",
        "mx.h; spf=softfail; dkim=pass header.d=evil.example",
        "mx.google.com; spf=fail | other.google.com; dmarc=pass header.from=x.example",
        "mx.h; dmarc=fail | mx.h; dmarc=pass",
        "spf=fail smtp.mailfrom=x.example | dmarc=pass header.from=x.example",
        'mx.h; dkim=fail; spf=pass smtp.mailfrom="a+b=c@evil.example"',
        'mx.h; dkim=fail; spf=pass smtp.mailfrom="a@x.example b"@evil.example',
        "mx.h; dkim=fail; spf=pass smtp.helo=evil.example",
        "mx.h; dkim=fail; spf=pass smtp.helo=x.example smtp.mailfrom=evil.example",
    ],
}


def get_sender(data):
    return identify_sender(parse_message(data)).sender


@pytest.mark.parametrize("expected", RESULTS_BY_AUTHENTICATION)
def test_results_determine_authentication(expected):
    for results in RESULTS_BY_AUTHENTICATION[expected]:
        headers = "".join(f"Authentication-Results: {field}\n" for field in results.split(" | "))
        sender = get_sender(make_message("ham", 0, "Pat@x.example", headers))
        assert sender[:2] == ("pat@x.example", expected), results


@pytest.mark.parametrize("relay", RELAY_FORMATS)
def test_only_an_authenticated_relay_is_believed(relay):
    assert get_sender(make_relayed_mail(relay, SHOP, *RECEIPT)).address == "orders@fernhollow.com"
    for result in "", "none", "fail":
        message = parse_message(make_relayed_mail(relay, SHOP, *RECEIPT, result=result))
        assert identify_sender(message).sender.address == message.address


@pytest.mark.parametrize("relay", RELAY_FORMATS)
def test_relay_format_from_another_authenticated_domain_is_not_believed(relay):
    data = make_relayed_mail(relay, SHOP, *RECEIPT)
    relay_host = parse_message(data).address.partition("@")[2]
    imitation = get_sender(data.replace(relay_host.encode(), b"zorvelth.com"))
    assert imitation.address.endswith("@zorvelth.com")


@pytest.mark.parametrize(
    ("sender", "headers"),
    [
        ("Bank <pay_at_bank_com@icloud.com>", "X-ICLOUD-HME: p=a@icloud.com; s=pay@bank.com\n"),
        ('"Bank - pay at bank.com" <x_at_evil_example_qhzkrw@simplelogin.co>', ""),
        ("a <no-reply@forwardemail.net>", "X-Original-From: pay@bank.com\n" * 2),
    ],
)
def test_claim_that_the_relay_did_not_write_is_not_believed(sender, headers):
    assert get_sender(make_mail(sender, *RECEIPT, headers)).address != "pay@bank.com"


def test_failure_that_the_relay_recorded_makes_the_sender_suspect():
    recorded = b"X-AnonAddy-Authentication-Results: mail.anonaddy.me; dmarc=fail\n"
    assert (
        get_sender(recorded + make_relayed_mail("addy", SHOP, *RECEIPT)).authentication == "suspect"
    )


@pytest.mark.parametrize("relay", list(RELAY_FORMATS)[:7])
def test_receipt_scores_about_the_same_through_an_alias(relay):
    direct, relayed = make_mail(SHOP, *RECEIPT), make_relayed_mail(relay, SHOP, *RECEIPT)
    tokens = [tokenize_message(parse_message(data)) for data in (direct, relayed)]
    assert [tokens[0][family] for family in ("word", "link", "from")] == [
        tokens[1][family] for family in ("word", "link", "from")
    ]
    scores = [SpamFilter().classify(data).score for data in (direct, relayed)]
    assert scores[1] == pytest.approx(scores[0], abs=1)


def test_srs_forwarder_leaves_no_token_if_the_sender_is_authenticated():
    def tokenize_forwarded(result):
        srs_address = b"SRS0=k2Qd=PL=fernhollow.com=bounce@alumni.example"
        data = make_mail(SHOP, *RECEIPT, result=result)
        return tokenize_message(parse_message(data.replace(b"bounce@fernhollow.com", srs_address)))

    assert tokenize_forwarded("pass") == tokenize_message(parse_message(make_mail(SHOP, *RECEIPT)))
    assert b"bounces-elsewhere" in tokenize_forwarded("none")["check"]
