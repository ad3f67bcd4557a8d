"""Everything that an interface shows to explain one verdict."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spamlr.features.link_tokens import extract_hosts
from spamlr.features.normalization import normalize_unicode, split_words
from spamlr.mail.containers import get_unreadable_reason
from spamlr.mail.message import Label
from spamlr.model.explanation import (
    ContributionGroup,
    format_summary,
    group_contributions,
    select_listed_groups,
    sum_by_topic,
)
from spamlr.service.classification import Classification


class ClueSection(NamedTuple):
    """The clues towards `label`: those that are listed, and the count and sum of the others."""

    label: Label
    groups: list[ContributionGroup]
    other_count: int
    other_total: float


class WeightedWord(NamedTuple):
    """A run of visible text without white space, and the contribution of its words."""

    text: str
    contribution: float
    starts_line: bool


class VerdictReport:
    """The explanation of `classification`. Its strings contain mail text that is not sanitized."""

    def __init__(self, classification: Classification) -> None:
        self.classification = classification
        message, rule_match = classification.message, classification.rule_match
        _, self.bias, self.clues = classification.explain_score()
        self._groups = group_contributions(self.clues, classification.view)
        self.summary = format_summary(classification.verdict, self._groups, rule_match.rule)
        self.topic_totals = sum_by_topic(self._groups)
        self.notices = []
        if reason := get_unreadable_reason(message.attachments):
            self.notices.append(f"Its body cannot be read, because {reason}. Only the rest counts.")
        if ignored := rule_match.ignored_rule:
            reason = rule_match.ignored_reason
            self.notices.append(f"Your rule to allow {ignored.sender} was not applied: {reason}.")
        names = (name for name in ("from", "subject") if name in message.headers)
        self.headers = {name.title(): message.headers[name] for name in names}
        if (sender := classification.original.sender).relay_address:
            self.headers["Sender"] = f"{sender.address}, through a relay"

    def list_sections(self, limit: int) -> list[ClueSection]:
        """Return up to `limit` clues for each class that has any, the score's class first."""
        directions: list[tuple[Label, int]] = [("spam", 1), ("ham", -1)]
        sections = []
        for label, sign in directions[:: 1 if self.classification.verdict.score > 0 else -1]:
            listed, others = select_listed_groups(self._groups, sign, limit)
            if listed or others:
                other_total = sum(group.contribution for group in others)
                other_count = sum(len(group.token_names) for group in others)
                sections.append(ClueSection(label, listed, other_count, other_total))
        return sections

    def iter_weighted_words(self, max_length: int) -> Iterator[WeightedWord]:
        """Yield the visible text in runs of up to `max_length` characters."""
        contributions, starts_line = dict(self.clues), False
        for match in re.finditer(
            rf"\n|\S{{1,{max_length}}}", self.classification.view.content.text
        ):
            tokens = split_words(normalize_unicode(match[0]))
            if match[0] == "\n":
                starts_line = True
            elif tokens or match[0].isascii():  # else it is invisible padding
                contribution = sum(contributions.get(token.decode(), 0) for token in tokens)
                yield WeightedWord(match[0], contribution, starts_line)
                starts_line = False

    def list_links(self) -> list[tuple[str, str, str]]:
        """Return the host, the URL and any displayed URL of each distinct link."""
        content = self.classification.view.content
        texts = {target: text for text, target in content.labeled_links}
        links = dict.fromkeys(content.links)
        return [
            (host, url, texts.get(url, "")) for url in links for host in extract_hosts([url])[:1]
        ]
