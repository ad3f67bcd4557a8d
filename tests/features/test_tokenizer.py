"""Tokenization of obfuscated, hidden, padded and non-Latin text, and of domains and views."""

import pytest
from helpers import SAMPLES, run_command

from spamlr import SpamFilter
from spamlr.features.domains import get_registered_domain
from spamlr.features.tokenizer import extract_views, render_message, tokenize_message
from spamlr.mail.parser import parse_message
from spamlr.mail.serializer import serialize_message


def tokenize_html(body):
    return tokenize_message(
        parse_message(f"Content-Type: text/html; charset=utf-8\n\n{body}".encode())
    )


@pytest.mark.parametrize(
    "obfuscated_word",
    [
        "vi\u200bag\u00adr\ufeffa!",
        "ｖｉａｇｒａ！",
        "𝐯𝐢𝐚𝐠𝐫𝐚!",
        "vіаgrа!",
        "VΙΑGRΑ!",
        "vi<b>a</b><x-y>g</x-y><!-- picnic -->r&#97;!",
        "vi<span style='display:none'>x</span>agra!",
        "vi<div hidden>x</div>agra!",
    ],
)
def test_obfuscated_word_yields_same_tokens_as_plain_word(obfuscated_word):
    assert tokenize_html(f"buy {obfuscated_word}") == tokenize_html("buy viagra!")


@pytest.mark.parametrize("word", ["café", "привет", "сосна", "καλημέρα", "नमस्ते", "grüße"])
def test_single_script_word_is_not_folded(word):
    assert tokenize_html(word)["word"] == {word.encode()}


@pytest.mark.parametrize(
    "template",
    [
        "<div style='DISPLAY : none !important'>{}</div>",
        "<div style='visibility:hidden'>{}</div>",
        "<div style='font-size:0px'><span style='font-size:2em'>{}</span></div>",
        "<div style='opacity:0'>{}</div>",
        "<div style='max-height:0;overflow:hidden'>{}</div>",
        "<div style='position:absolute;left:-9999px'>{}</div>",
        "<font color=white>{}</font>",
        "<p style='color:rgb(254,254,254)'>{}</p>",
        "<table bgcolor='#123456'><td style='color:#123456'>{}</table>",
        "<style>/* x */ .a, #b {{ display: none }}</style><p class=a>{}</p>",
        "<title>{0}</title><script>{0}</script><!-- {0} -->",
    ],
)
def test_hidden_text_yields_no_tokens(template):
    padding = "school picnic <a href='http://school.example' style=color:inherit>agenda</a> "
    padding *= 3000
    assert tokenize_html(template.format(padding) + "<p>buy viagra") == tokenize_html(
        "<p>buy viagra"
    )


@pytest.mark.parametrize(
    "markup",
    [
        "<div style='font-size:0'><p style='font-size:14px'>picnic</p></div>",
        "<table bgcolor=navy><td><font color=white>picnic</table>",
        "<style>@media print { p { display: none } }</style><p>picnic",
        "<style>p { display: none }</style><p style='display:block'>picnic",
        "<p hidden>unclosed<p>picnic",
        "<div style='background:url(x.png);color:#fff'>picnic</div>",
        "<div>" * 5000 + "picnic",
    ],
    ids=lambda markup: markup[:30],
)
def test_visible_text_is_tokenized(markup):
    assert tokenize_html(markup)["word"] == {b"picnic"}


@pytest.mark.parametrize("filler", [" ", "&nbsp;", "\u200b ", "<br>", "lorem ", "<!-- x -->"])
@pytest.mark.parametrize("padding_length", [300_000, 5_000_000])
def test_word_between_padding_survives_truncation(filler, padding_length):
    padding = filler * (padding_length // len(filler))
    assert b"viagra" in tokenize_html(f"{padding} viagra {padding[:300_000]}")["word"]


def test_receiving_server_headers_and_date_words_yield_no_tokens():
    server_headers = (
        b"Received: from mx.new.example by store.new.example\nAuthentication-Results: spf=pass\n"
    )
    old_message = parse_message(b"Subject: hi\n\nsent May 2019")
    new_message = parse_message(server_headers + b"Subject: hi\n\nsent December 2026")
    old_tokens, new_tokens = map(tokenize_message, (old_message, new_message))
    assert [family for family in new_tokens if new_tokens[family] != old_tokens[family]] == ["copy"]


def test_message_without_text_is_classified_by_links_and_attachments():
    def make_image_message(index, host):
        link = f"<a href='http://{index}.{host}'><img src=cid:a></a>"
        return f"Subject: {index}\nContent-Type: text/html\n\n{link}"

    def make_pdf_message(index, prefix):
        content_type = f"application/pdf; name={prefix}{index}.pdf"
        return f"Subject: {index}\nContent-Type: {content_type}\n\nJVBERi0="

    def make_spam(index):
        return make_image_message(index, "pills.example"), make_pdf_message(index, "prize-")

    def make_ham(index):
        return make_image_message(index, "family.example"), make_pdf_message(index, "minutes-")

    spam_filter = SpamFilter()
    spam_filter.train(
        [message for index in range(15) for message in make_spam(index)],
        [message for index in range(15) for message in make_ham(index)],
    )
    scores = [spam_filter.classify(message).score for message in (*make_spam(99), *make_ham(99))]
    assert [score > 0 for score in scores] == [True, True, False, False]


@pytest.mark.parametrize(
    ("spam", "ham", "expected_bigram"),
    [
        ("恭喜您中奖了请领取现金", "明天下午开会讨论项目", "中奖"),
        ("おめでとうございます当選しました", "明日の会議の資料です", "当選"),
        ("무료대출지금신청하세요", "내일회의자료입니다", "대출"),
        ("สมัครรับโบนัสฟรี", "พรุ่งนี้ประชุมที่โรงเรียน", "ฟรี"),
    ],
)
def test_unsegmented_script_is_trained_and_listed_as_bigrams(spam, ham, expected_bigram):
    spam_filter = SpamFilter()
    spam_filter.train(
        [f"{spam} {index}" for index in range(12)], [f"{ham} {index}" for index in range(12)]
    )
    assert spam_filter.classify(spam[2:]).score > 0 > spam_filter.classify(ham[2:]).score
    assert expected_bigram in run_command("words", "--top", 30).out


@pytest.mark.parametrize(
    ("host", "expected_domain"),
    [
        ("www.impots.gouv.fr", "impots.gouv.fr"),
        ("mail.shop.co.uk", "shop.co.uk"),
        ("a.b.github.io", "b.github.io"),
        ("a.b.example", "b.example"),
        ("a.b.xn--55qx5d.cn", "b.xn--55qx5d.cn"),
        ("192.0.2.1", "numeric"),
    ],
)
def test_registered_domain_follows_public_suffix_list(host, expected_domain):
    assert get_registered_domain(host) == expected_domain


def test_origin_is_omitted_only_for_exact_receiving_domain():
    raw_message = b"Received: from a.hotmail.com by mx.mail.com\nSubject: x\n\n"
    assert b"hotmail" in tokenize_message(parse_message(raw_message))["origin"]
    assert not tokenize_message(parse_message(raw_message.replace(b"hotmail", b"mail")))["origin"]


def make_multipart_alternative(plain_text, markup):
    return (
        "Subject: hello\nContent-Type: multipart/alternative; boundary=b\n\n"
        f"--b\n\n{plain_text}\n--b\nContent-Type: text/html\n\n{markup}\n--b--\n"
    )


def test_only_dissimilar_alternative_adds_a_view():
    text = "see you at the school picnic on friday after lunch"
    similar_message = parse_message(make_multipart_alternative(text, f"<p>{text}").encode())
    assert [
        view.content.text.strip() for view in extract_views(render_message(similar_message)).views
    ] == [text]

    dissimilar_message = parse_message(make_multipart_alternative(text, "<p>viagra").encode())
    views = extract_views(render_message(dissimilar_message)).views
    assert [view.content.text.strip() for view in views] == ["viagra", text]
    assert [b"picnic" in view.tokens["word"] for view in views] == [False, True]


@pytest.mark.parametrize("ham_text", ["<p></p>", "<p>See you at the school picnic on Friday"])
def test_highest_scoring_view_determines_verdict(ham_text):
    spam_filter = SpamFilter()
    (_, spam_text), *_ = parse_message((SAMPLES / "spam/lottery.eml").read_bytes()).texts
    plain_text_spam = make_multipart_alternative(spam_text, ham_text)
    html_spam = make_multipart_alternative(ham_text * 20, spam_text)
    for message in plain_text_spam, html_spam:
        verdict = spam_filter.classify(message)
        assert verdict.verdict == "spam" and spam_filter.explain(message).score == verdict.score
        assert spam_filter.classify(serialize_message(parse_message(message.encode()))) == verdict
    spam_filter.train(ham=[plain_text_spam])
    assert spam_filter.classify(plain_text_spam).verdict == "ham"
