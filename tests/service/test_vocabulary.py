"""The strongest words."""

from helpers import make_message, make_messages, run_json

from spamlr import SpamFilter


def test_campaign_and_footer_count_once():
    campaign = [
        make_message("spam", 0).replace(b"spam0", b"s%d" % n) + b"zorbly\n" for n in range(30)
    ]
    with_footer = [
        message + b"jonieton lane wolf apt\n" for message in make_messages("spam", 15, 100)
    ]
    SpamFilter().train(make_messages("spam", 60) + campaign + with_footer, make_messages("ham", 60))
    rows = run_json("words", "--top", 25)
    assert {"zorbly", "jonieton"}.isdisjoint(row["word"] for row in rows)
    influences = [row["influence"] for row in rows if row["weight"] > 0]
    assert len(influences) >= 10 and influences == sorted(influences, reverse=True)


def test_listed_words_have_weight_and_occur_in_their_class(corpus):
    SpamFilter().train_all(corpus("inbox"))
    for sort_key in "influence", "weight":
        for row in run_json("words", "--top", 50, "--by", sort_key):
            assert abs(row["weight"]) > 0.05 and row["spam" if row["weight"] > 0 else "ham"] >= 3
