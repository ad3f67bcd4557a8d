"""The queue of unlabeled messages for `review`, most informative first."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from spamlr.mail.message import Label
from spamlr.service.batch import map_messages
from spamlr.service.forget import forget_messages
from spamlr.service.forwards import extract_forwarded_messages
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import make_record, open_for_read, open_for_write
from spamlr.service.train import train_messages
from spamlr.sources.types import Mail, Skipped, SourceItem
from spamlr.store.record import MessageRecord, deserialize_content
from spamlr.training.active_learning import rank_by_uncertainty
from spamlr.training.feature_matrix import TokenMatrix

REFIT_ANSWER_COUNT = 10
"""After this many answers the model is refitted, and the rest of the queue is ranked again."""


class _Entry(NamedTuple):
    mail: Mail
    """Its `data` is kept only for a forward, since training extracts the attached messages."""
    record: MessageRecord


class ReviewQueue:
    """The messages of `items` that are not in the store. They stay compressed until displayed."""

    def __init__(self, repository: ModelRepository, items: Iterable[SourceItem]) -> None:
        stored_ids = set()
        if repository.directory.has_store():
            with open_for_read(repository.directory) as store:
                stored_ids = set(store.get_labels())
        self.skipped: list[Skipped] = []
        self._repository, entries = repository, []
        for result in map_messages(make_record, items, repository.worker_count):
            if isinstance(result, Skipped):
                self.skipped.append(result)
                continue
            mail, record = result
            if record.id not in stored_ids:
                data = mail.data if extract_forwarded_messages(mail.data) else b""
                entries.append(_Entry(mail._replace(data=data, parsed=None), record))
        self._entries = self._rank_entries(entries)
        self._executor = ThreadPoolExecutor(1)
        self._pending_ranking: Future[list[_Entry]] | None = None
        self._answer_count = 0
        self._run_id: int | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Mail:
        mail, record = self._entries[index]
        return mail._replace(parsed=deserialize_content(record.content))

    def record_answer(self, index: int, label: Label | None) -> None:
        """Train on message `index` as part of this review's run, or retract that if no `label`."""
        mail = self[index]._replace(label=label, by_user=True)
        if label:
            result = train_messages(
                self._repository, [mail], refit=False, run_id=self._run_id, origin="review"
            )
            self._run_id = result.run
            self._answer_count += 1
        else:
            forget_messages(self._repository, [mail], refit=False, run_id=self._run_id)

    def update_order(self, first_unseen: int) -> None:
        """Start or apply a background refit, which reorders the entries from `first_unseen` on."""
        if self._pending_ranking and self._pending_ranking.done():
            unseen_ids = {entry.record.id for entry in self._entries[first_unseen:]}
            ranked, self._pending_ranking = self._pending_ranking.result(), None
            self._entries[first_unseen:] = [e for e in ranked if e.record.id in unseen_ids]
        if not self._pending_ranking and self._answer_count >= REFIT_ANSWER_COUNT:
            self._answer_count, unseen = 0, self._entries[first_unseen:]
            self._pending_ranking = self._executor.submit(self._refit_and_rank, unseen)

    def finish_review(self) -> None:
        """Refit the model with this review's answers."""
        self._executor.shutdown()
        if self._run_id:
            with open_for_write(self._repository.directory) as store, store.open_transaction():
                store.history.move_run_to_end(self._run_id)
            self._repository.refit_model()

    def _refit_and_rank(self, entries: list[_Entry]) -> list[_Entry]:
        self._repository.refit_model()
        return self._rank_entries(entries)

    def _rank_entries(self, entries: list[_Entry]) -> list[_Entry]:
        if not entries:
            return []
        matrix = TokenMatrix((e.record.tokens for e in entries), self._repository.get_model())
        order = rank_by_uncertainty(matrix, matrix.score_messages(matrix.model))
        return [entries[index] for index in order]
