"""Classifying messages. Every interface gets its verdicts from `_classify_views`."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from spamlr.features.sender_identity import OriginalMail
from spamlr.features.tokenizer import TokenizedMail, View, extract_views, render_message
from spamlr.mail.message import ParsedMail
from spamlr.mail.parser import parse_message
from spamlr.model.linear_model import Explanation, Model
from spamlr.model.sender_rules import RuleMatch, match_rules
from spamlr.model.verdict import Verdict
from spamlr.service.batch import map_messages
from spamlr.sources.types import Skipped, SourceItem
from spamlr.store.data_directory import DataDirectory
lazy from spamlr.store.live_log import LiveEvent, append_events


class Classification(NamedTuple):
    """A message's verdict, with everything that determined it."""

    message: ParsedMail
    verdict: Verdict
    rule_match: RuleMatch
    original: OriginalMail
    view: View
    """The message's highest-scoring view."""
    model: Model

    def explain_score(self) -> Explanation:
        """Return each token's contribution to the score."""
        return self.model.explain_tokens(self.view.tokens)


class Judged(NamedTuple):
    """One message of a batch, with its verdict."""

    source: str
    sender: str
    subject: str
    verdict: Verdict


def classify_message(model: Model, message: ParsedMail, live: bool = False) -> Classification:
    """Classify `message` by its highest-scoring view. See `Status.classify_score` for `live`."""
    return _classify_views(model, extract_views(render_message(message)), live)


def _classify_views(model: Model, tokenized: TokenizedMail, live: bool = False) -> Classification:
    message, original, views = tokenized
    scores = [model.score_tokens(view.tokens) for view in views]
    view = views[scores.index(score := max(scores))]
    rule_match = match_rules(model.metadata.sender_rules, original.sender)
    verdict = model.status.classify_score(score, live, rule_match.rule)
    return Classification(message, verdict, rule_match, original, view, model)


def classify_live_message(directory: DataDirectory, model: Model, data: bytes) -> Classification:
    """Classify the message `data`, which is being delivered, and log its verdict for `stats`."""
    classification = classify_message(model, message := parse_message(data), live=True)
    event = LiveEvent(time.time(), classification.verdict.verdict, message.compute_content_hash())
    append_events(directory, [event])
    return classification


def classify_items(
    model: Model, items: Iterable[SourceItem], worker_count: int
) -> Iterator[Judged | Skipped]:
    """Classify a stream of messages, in order."""
    for result in map_messages(partial(_summarize_message, model), items, worker_count):
        if isinstance(result, Skipped):
            yield result
        else:
            mail, summary = result
            yield Judged(mail.source, *summary)


def _summarize_message(model: Model, tokenized: TokenizedMail) -> tuple[str, str, Verdict]:
    """Return only what a batch reports, since a worker has to pickle it."""
    message, verdict = tokenized.message, _classify_views(model, tokenized).verdict
    return message.sender, message.headers.get("subject", ""), verdict
