"""`allow` and `block`."""

import sqlite3
from contextlib import closing

import pytest
from helpers import BOGOFILTER, ROOT, make_message, run_command, run_in_terminal, run_json
from relayed_mail import RECEIPT, format_results, make_mail, make_relayed_mail

from spamlr import SpamFilter

CASES = ROOT / "tests/cases"


@pytest.mark.parametrize(
    ("sender", "extra_headers", "expected_verdict"),
    [
        ("Pat <PAT@Mail.X.example>", "", "ham"),
        ("pat@x.example", format_results("x.example", "fail"), "spam"),
        ('"pat@x.example" <a@evil.example>', "", "spam"),
        ("pat@notx.example", "", "spam"),
        ("pat@x.example.evil.example", "", "spam"),
        ("ads@x.example", "", "spam"),
        ("pat@bücher.example", "", "ham"),
    ],
)
def test_most_specific_rule_matches_authenticated_from_address(
    trained, sender, extra_headers, expected_verdict
):
    trained.set_senders(["*.X.example", "xn--bcher-kva.example"], "ham")
    trained.set_senders(["Ads <ads@x.example>"], "spam")
    assert (
        trained.classify(make_message("spam", 99, sender, extra_headers)).verdict
        == expected_verdict
    )


def test_rule_applies_to_every_interface_immediately():
    open_filter, message = SpamFilter(), make_message("ham", sender="a@deals.example")
    assert open_filter.classify(message).verdict == "ham"
    run_command("block", "Deals.Example")
    assert open_filter.classify(message, live=True).verdict == "spam"
    assert run_command("classify", stdin=message).out.startswith("spam")
    assert "X-Spam-Flag: YES" in run_command("filter", stdin=message).out
    assert run_command("-T", stdin=message, program=BOGOFILTER).out == "S 1\n"
    assert "you blocked deals.example" in run_command("explain", stdin=message).out
    assert run_json("block") == [{"sender": "deals.example"}] and not run_json("allow")
    assert "was not allowed" in run_command("allow", "--remove", "deals.example").err
    run_command("block", "--remove", "deals.example")
    assert open_filter.classify(message).verdict == "ham"
    assert "neither an address nor a domain" in run_command("allow", "Pat", status=1).err


@pytest.mark.parametrize(
    ("rule", "name", "unrelated_sender"),
    [
        ("gießerei-weiß.de", "block-idn", "jens@giesserei-weiss.de"),
        ("news@gadgetdrop.com", "block-plus", "newsdesk@gadgetdrop.com"),
        ("*.top", "block-tld", "news@top.example"),
    ],
)
def test_block_rule_forms(rule, name, unrelated_sender):
    run_command("block", rule)
    spam_filter = SpamFilter()
    assert spam_filter.rule_for(CASES / f"{name}.eml").label == "spam"
    assert not spam_filter.rule_for(make_message("ham", 0, unrelated_sender))
    run_command("block", "--remove", *spam_filter.senders())
    assert not spam_filter.senders()


def test_rules_apply_to_author_behind_alias():
    run_command("block", "gadgetdrop.com")
    run_command("allow", "fernhollow.com")
    rules = [run_json("explain", f"{CASES}/alias-rules.mbox:{n}")[0]["rule"] for n in (1, 2)]
    assert [rule["label"] for rule in rules] == ["spam", "ham"]


def test_rule_for_relay_address_applies_to_that_author_only():
    spam_filter = SpamFilter()
    spam_filter.set_senders(
        ["shops+a=b.com@rhale.anonaddy.com", "shops@rhale.anonaddy.com"], "spam"
    )
    messages = (make_relayed_mail("addy", sender, *RECEIPT) for sender in ("a@b.com", "c@d.com"))
    assert [bool(spam_filter.rule_for(message)) for message in messages] == [True, False]


def test_unknown_list_can_claim_blocked_author_but_not_allowed_one():
    headers = "List-Id: <dev.zorvelth.com>\nReply-To: pat@x.example\n"
    post, spam_filter = make_mail("Pat via Dev <dev@zorvelth.com>", *RECEIPT, headers), SpamFilter()
    for label, is_applied in ("ham", False), ("spam", True):
        spam_filter.set_senders(["pat@x.example"], label)
        assert bool(spam_filter.rule_for(post)) == is_applied


@pytest.mark.parametrize(
    ("rule", "name", "expected_reason"),
    [
        ("tarnfield.org", "allow-own-domain", "your own domain, and no check passed"),
        ("pellamwater.co.uk", "allow-forwarded", "it failed the DMARC check"),
    ],
)
def test_explain_reports_ignored_allow_rule(rule, name, expected_reason):
    run_command("allow", rule)
    output = " ".join(run_command("explain", CASES / f"{name}.eml").out.split())
    assert f"allow {rule} was not applied" in output and expected_reason in output
    (result,) = run_json("explain", CASES / f"{name}.eml")
    assert (result["rule"], result["ignored_rule"]["sender"]) == (None, rule)
    assert result["verdict"] == "spam" or name == "allow-forwarded"


def test_allow_rule_for_own_domain_requires_pass():
    spam_filter = SpamFilter()
    spam_filter.set_senders(["tarnfield.org"], "ham")
    messages = (make_mail("sam@tarnfield.org", *RECEIPT, result=r) for r in ("pass", "none", ""))
    assert [bool(spam_filter.rule_for(message)) for message in messages] == [True, False, False]


def test_blocking_shared_domain_asks_on_terminal():
    for domain in "gmail.com", "*.com", "co.uk":
        assert "Nothing was changed" in run_in_terminal("block", domain, user_input=b"n\n")
    assert "?" not in run_in_terminal("block", "pat@gmail.com", "*.top", "shop.co.uk")
    run_in_terminal("block", "gmail.com", user_input=b"y\n")
    assert set(SpamFilter().senders()) == {"gmail.com", "pat@gmail.com", "*.top", "shop.co.uk"}


def test_migration_encodes_rule_that_idna_2003_refused(home):
    run_command("block", "strasse.de")
    with closing(sqlite3.connect(home / "mail.sqlite")) as database:
        database.executescript(
            "INSERT INTO senders VALUES ('שלום1.com', 'spam'); PRAGMA user_version = 4"
        )
    (home / "model.json.gz").unlink()
    assert SpamFilter().rule_for(make_message("ham", 0, "a@שלום1.com"))
    assert "strasse.de" in SpamFilter().senders()
