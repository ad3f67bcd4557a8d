"""Resolving the labels of one run's input, which may contain a message several times."""

import os
from collections.abc import Container, Iterable, Iterator

from spamlr.features.tokenizer import TokenizedMail
from spamlr.mail.digest import is_digest
from spamlr.model.labels import LabelSource
from spamlr.model.token_hashing import pack_token_texts
from spamlr.service.batch import map_messages
from spamlr.service.forwards import extract_forwarded_messages
from spamlr.service.store_access import make_record
from spamlr.sources.label_policy import LabelEvidence
from spamlr.sources.types import Mail, Skipped, SourceItem
from spamlr.store.record import MessageRecord

_ATTACHED_TO_HAM = "attached to ham"
"""The `reason` of a candidate that relabels a stored message, but never adds one."""


def get_label_source(mail: Mail) -> LabelSource:
    """Return the rank of the label of `mail`. Whether it is a correction depends on its run."""
    if mail.by_user:
        return LabelSource.USER_BULK
    return LabelSource.FLAG if mail.evidence == LabelEvidence.FLAG else LabelSource.FOLDER


class LabelCandidates:
    """Each occurrence of each message in a run's input, without its content."""

    def __init__(self) -> None:
        self.by_id: dict[str, list[Mail]] = {}
        self.header_hashes: dict[str, str | None] = {}
        self.skipped: list[Skipped] = []

    def collect_records(
        self, items: Iterable[SourceItem], worker_count: int
    ) -> Iterator[MessageRecord]:
        """Yield the record of each labeled message in `items`, and keep its candidate label."""
        training_mail = _select_training_mail(items)
        for result in map_messages(_make_staged_record, training_mail, worker_count):
            if isinstance(result, Skipped):
                self.skipped.append(result)
            else:
                mail, record = result
                self.by_id.setdefault(record.id, []).append(mail._replace(data=b"", parsed=None))
                self.header_hashes[record.id] = record.header_hash
                yield record

    def list_source_paths(self) -> list[tuple[str, str]]:
        """Return the absolute path and the id of each occurrence that came from a file."""
        working_directory = os.getcwd()
        return [
            (os.path.normpath(os.path.join(working_directory, candidate.source)), id)
            for id, candidates in self.by_id.items()
            for candidate in candidates
            if candidate.on_disk
        ]

    def resolve_label_conflicts(self, stored_ids: Container[str] = ()) -> dict[str, Mail]:
        """Return each message's highest-ranked candidate. Skip a message whose candidates tie."""
        resolved = {}
        for id, candidates in self.by_id.items():
            if id not in stored_ids:
                candidates = [c for c in candidates if c.reason != _ATTACHED_TO_HAM]
            if not candidates:
                continue
            highest_source = max(map(get_label_source, candidates))
            highest = [mail for mail in candidates if get_label_source(mail) == highest_source]
            if len({candidate.label for candidate in highest}) == 1:
                resolved[id] = highest[0]
            else:
                reason = "given as both spam and ham; train it again under the right one"
                self.skipped += (Skipped(candidate.source, reason) for candidate in candidates)
        return resolved


def _make_staged_record(tokenized: TokenizedMail) -> MessageRecord:
    token_texts = pack_token_texts(*(view.tokens for view in tokenized.views))
    return make_record(tokenized)._replace(token_texts=token_texts)


def _select_training_mail(items: Iterable[SourceItem]) -> Iterator[SourceItem]:
    """Skip unlabeled mail, and replace a forward of spam with the messages attached to it."""
    for item in items:
        if isinstance(item, Skipped):
            yield item
        elif not item.label:
            yield Skipped(item.source, "without a label", failed=False)
        elif is_digest(item.data):
            yield Skipped(item.source, "from spamlr itself", failed=False)
        elif item.label == "spam" and (forwarded := extract_forwarded_messages(item.data)):
            yield from (item._replace(data=data, parsed=None) for data in forwarded)
        else:
            yield item
            if item.label == "ham" and item.by_user:  # it may revert a forward's `spam` label
                for data in extract_forwarded_messages(item.data):
                    yield item._replace(data=data, parsed=None, reason=_ATTACHED_TO_HAM)
