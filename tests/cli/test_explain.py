"""Each phrase of an explanation is true of the message, and of the tokens that it sums."""

import re

import pytest
from helpers import ROOT, open_repository, run_command

from spamlr import SpamFilter
from spamlr.features.descriptions import Description
from spamlr.features.normalization import normalize_unicode
from spamlr.mail.parser import parse_message
from spamlr.model.explanation import ContributionGroup, format_summary, group_contributions
from spamlr.model.verdict import Verdict
from spamlr.service.classification import classify_message
from spamlr.service.explanation import VerdictReport


def check_group(phrase, token_names, view):
    message, content = view.message, view.content
    if match := re.fullmatch(
        r"(?:sent from|links to|loads images from|replies go to) (?:a )?(\S*\.\S+)(?: \w+)?", phrase
    ):
        assert all(name.endswith(match[1]) or name.startswith("check:") for name in token_names)
        haystacks = {"sent": [message.address], "links": content.links, "loads": content.images}
        values = haystacks.get(phrase.split()[0], [message.headers.get("reply-to", "")])
        assert match[1] in " ".join(values).lower() or "%" in " ".join(values)
    elif match := re.fullmatch(
        r"“(.+)”( in the subject| near the start| in the sender's \w+)?", phrase
    ):
        assert [name.rpartition(":")[2] for name in token_names] == [match[1]]
        source = {" in the subject": message.subject, None: f"{message.subject} {content.text}"}
        text = (
            message.sender if "sender" in (match[2] or "") else source.get(match[2], source[None])
        )
        assert all(word.encode() in normalize_unicode(text).lower() for word in match[1].split())
        assert not {"ll", "ve", "don"} & set(match[1].split())
    elif match := re.fullmatch(r"its (\S+) header comes before (\S+)", phrase):
        names = list(message.headers)
        assert names.index(match[1].lower()) < names.index(match[2].lower())
    else:
        assert len(token_names) == 1 or re.match("you know|it failed|links to an IP|loads", phrase)
        assert not re.search(r"[{}]| $|  |“”", phrase) or "“" in phrase or "pattern" in phrase


@pytest.mark.parametrize("name", ["inbox", "raw-headers"])
def test_phrases_are_true_of_real_mail(corpus, name):
    items = corpus(name)
    SpamFilter().train_all(items[::2])
    model = open_repository().get_model()
    for item in items:
        result = classify_message(model, parse_message(item.data))
        for description, _, token_names in group_contributions(
            result.explain_score().clues, result.view
        ):
            if description.phrase:
                check_group(description.phrase, token_names, result.view)
        report = VerdictReport(result)
        sums = (
            s.other_total + sum(g.contribution for g in s.groups) for s in report.list_sections(8)
        )
        assert report.bias + sum(sums) == pytest.approx(result.verdict.score)


def test_deception_is_named():
    output = run_command("explain", ROOT / "tests/cases/lookalike-sender.eml").out
    assert re.search(r"calls itself GitHub.*, but was sent from \S+\.\w+", output)
    assert re.search(r"a link shows github.com, but leads to \S+\.\w+", output)


@pytest.mark.parametrize(
    ("contributions", "expected"),
    [
        ({"wording": [1] * 20}, "mostly for its wording. It comes from many weak clues"),
        ({"wording": [5], "links": [4.5]}, "for its wording and its links about equally"),
        ({"wording": [1] * 5, "sender": [9]}, "mostly for its sender. A strong clue: sender 0."),
    ],
)
def test_summary_names_weak_clues_and_ties(contributions, expected):
    groups = [
        ContributionGroup(Description(topic, f"{topic} {index}", True), value, [])
        for topic, values in contributions.items()
        for index, value in enumerate(values)
    ]
    assert expected in format_summary(Verdict("spam", 1, 9), groups, None)
