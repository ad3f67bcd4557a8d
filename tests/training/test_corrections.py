"""A correction carries to its sender, and to nobody else."""

import pytest
from helpers import ROOT
from relayed_mail import RECEIPT, RELAY_FORMATS, make_mail, make_relayed_mail

from spamlr import Mail, SpamFilter

NEWSLETTER = (
    "New this week",
    "Hi Robin,\n\nHere is what is new in the shop this week: desk lamps, cable tidies and a "
    "restock of the travel kettle.\n\nYou are on our list because you entered a giveaway.\n",
)
NOTE = "Sunday", "Are you still coming for lunch on Sunday? Bring the ladder back if you can.\n"
RESET = (
    "Reset your password",
    "We received a request to reset the password for your account. The link expires in 30 "
    "minutes.\n\nhttps://www.lintara.com/reset/e0ed\n\nIf you did not request this, ignore it.\n",
)
SHOP, UNSUBSCRIBE = "Gadgetdrop <news@gadgetdrop.com>", "List-Unsubscribe: <mailto:u@a.example>\n"
SIGNING_TEMPLATE = (
    "{0} sent you a document to review and sign.\n\nREVIEW DOCUMENT\n"
    "https://na4.docusign.net/Signing/EmailStart.aspx?a=91\n\n{1}\n\nDo Not Share This Email. This "
    "email contains a secure link to Docusign. Please do not share this email, link, or access "
    "code with others.\n\nAlternate Signing Method. Visit Docusign.com, "
    "click 'Access Documents', and "
    "enter the security code.\n\nAbout Docusign. Sign documents electronically in just minutes.\n"
    "Questions about the Document? Reach out to the sender by emailing them directly.\n"
    "https://support.docusign.com/\n"
)


def list_verdicts(spam_filter, *messages):
    return [spam_filter.classify(message).verdict for message in messages]


@pytest.mark.parametrize("name", ["alias-lesson", "own-address-lesson"])
def test_correction_does_not_carry_to_relay_or_forged_address(spam_filter, name):
    corrected, *others = (m.data for m in spam_filter.find(ROOT / f"tests/cases/{name}.mbox"))
    spam_filter.train(spam=[corrected])
    assert spam_filter.classify(corrected).verdict == "spam"
    assert len(others) == 3 and "spam" not in list_verdicts(spam_filter, *others)


@pytest.mark.parametrize("relay", RELAY_FORMATS)
def test_correction_through_relay_carries_to_its_author_only(relay):
    spam_filter = SpamFilter()
    spam_filter.train(spam=[make_relayed_mail(relay, SHOP, *NEWSLETTER)])
    others = [
        make_relayed_mail(relay, "Edith Hale <edith52@gmail.com>", *NOTE),
        make_relayed_mail(relay, "Fernhollow <orders@fernhollow.com>", *RECEIPT),
        make_relayed_mail(relay, "Lintara <no-reply@lintara.com>", *RESET),
    ]
    assert "spam" not in list_verdicts(spam_filter, *others)
    assert spam_filter.classify(make_relayed_mail(relay, SHOP, *NOTE)).verdict == "spam"


def test_correction_does_not_carry_to_shared_platform(spam_filter):
    def make_notice(name, address, comment):
        sender, body = (
            f'"{name} via Docusign" <dse@docusign.net>',
            SIGNING_TEMPLATE.format(name, comment),
        )
        return make_mail(
            sender, f"Complete with Docusign: {comment[:12]}", body, f"Reply-To: {address}\n"
        )

    scammer = "Billing Desk", "desk@zorvelth.com"
    scam = make_notice(*scammer, "Invoice of $499.00 was charged. Call to cancel.")
    genuine = make_notice("Ann Marsh", "ann@marshlettings.co.uk", "Tenancy agreement for Mill Road")
    initial_score = spam_filter.classify(genuine).score
    spam_filter.train(spam=[scam])
    assert list_verdicts(spam_filter, scam, make_notice(*scammer, "Notes")) == ["spam", "spam"]
    assert spam_filter.classify(genuine).score == pytest.approx(initial_score, abs=0.5)


def test_correction_on_platform_without_author_applies_to_that_message_only():
    spam_filter, sender = SpamFilter(), '"service@paypal.com" <service@paypal.com>'
    scam, genuine = (
        make_mail(sender, "You have a money request", f"{name} requests ${amount}.00. Pay now.")
        for name, amount in (("Coin Desk", 640), ("Ann Marsh", 12))
    )
    initial_score = spam_filter.classify(genuine).score
    spam_filter.train(spam=[scam])
    assert spam_filter.classify(scam).verdict == "spam"
    assert spam_filter.classify(genuine).score == pytest.approx(initial_score, abs=0.1)


def test_correction_does_not_carry_to_webmail_domain(spam_filter):
    spam_filter.train(spam=[make_mail("Lena <lena@posteo.de>", *NEWSLETTER)])
    messages = (make_mail(f"{name} <{name}@posteo.de>", *NOTE) for name in ("Lena", "Jonas"))
    assert list_verdicts(spam_filter, *messages) == ["spam", "ham"]


@pytest.mark.parametrize("result", ["fail", "none", ""])
def test_unauthenticated_correction_does_not_carry_to_authenticated_mail(result):
    spam_filter = SpamFilter()
    spam_filter.train(spam=[make_mail(SHOP, *NEWSLETTER, result=result)])
    assert spam_filter.classify(make_mail(SHOP, *RECEIPT)).verdict != "spam"
    is_carried = spam_filter.classify(make_mail(SHOP, *NOTE, result=result)).verdict == "spam"
    assert is_carried == (not result)  # where the server makes no checks, nothing can be known


@pytest.mark.parametrize("headers", [UNSUBSCRIBE, ""])
def test_one_correction_overrules_folder_ham_for_a_mailing_only(spam_filter, headers):
    issues = [make_mail(SHOP, f"Issue {n}", NEWSLETTER[1], headers, day=n) for n in range(9)]
    spam_filter.train_all(Mail("", data, "ham") for data in issues[:6])
    next_mail = make_mail(SHOP.replace("news@", "news+c41@"), *RECEIPT, headers, day=10)
    spam_filter.train(spam=[issues[6]])
    assert (spam_filter.classify(next_mail).verdict == "spam") == bool(headers)
    spam_filter.train(spam=[issues[7]])
    assert spam_filter.classify(next_mail).verdict == "spam"
    spam_filter.train(ham=[issues[8]])
    assert spam_filter.classify(next_mail).verdict != "spam"
