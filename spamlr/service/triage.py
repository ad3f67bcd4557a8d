"""The accounts' doubtful mail, and the user's answers to it."""

import time
from typing import NamedTuple

from spamlr.imap.state.accounts import list_untrained_messages, load_message_data
from spamlr.imap.state.types import MessageState, Side
from spamlr.mail.message import Label, ParsedMail
from spamlr.service.forget import forget_messages
from spamlr.service.forwards import parse_header_block
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import open_for_read
from spamlr.service.train import train_messages
from spamlr.sources.types import ACCOUNT_SOURCE_PREFIX, Mail

RECENTLY_JUNKED_SECONDS = 14 * 24 * 3600


class DoubtfulMail(NamedTuple):
    """An untrained message of the account `url`, as of its last sync."""

    url: str
    id: str
    folder: str
    side: Side
    probability: float
    is_junked: bool
    """Whether spamlr moved it to Junk."""

    @property
    def source(self) -> str:
        """Its PATH."""
        return ACCOUNT_SOURCE_PREFIX + self.id


class Answer(NamedTuple):
    """The user's `label` for `item`, which the training run `run_id` stored."""

    item: DoubtfulMail
    label: Label
    subject: str
    run_id: int | None


def list_doubtful_mail(repository: ModelRepository) -> list[DoubtfulMail]:
    """Return the unsure, held-back and recently junked mail, the most doubtful first."""
    cutoffs, since = repository.get_model().status.cutoffs, time.time() - RECENTLY_JUNKED_SECONDS
    items = {
        m.id: DoubtfulMail(
            url, m.id, m.folder, m.side, m.probability, m.state == MessageState.MOVED
        )
        for url, m in list_untrained_messages(repository.directory)
        if (m.state != MessageState.SEEN or cutoffs.ham <= m.probability < cutoffs.spam)
        and (m.state != MessageState.MOVED or m.moved_at >= since)
    }
    if items:
        with open_for_read(repository.directory) as store:
            for id in store.get_user_labels(items):
                del items[id]
    return sorted(
        items.values(), key=lambda item: (item.is_junked, abs(item.probability - 0.5), item.id)
    )


def load_mail(repository: ModelRepository, item: DoubtfulMail) -> Mail:
    """Return the downloaded message of `item`."""
    data = load_message_data(repository.directory, item.id) or b""
    return Mail(item.source, data, folder=item.folder)


def load_headers(repository: ModelRepository, item: DoubtfulMail) -> ParsedMail:
    """Return the message of `item`, without the cost of parsing its body."""
    return parse_header_block(load_mail(repository, item).data)


def record_answer(repository: ModelRepository, id: str, label: Label) -> Answer | None:
    """Store `label` for message `id`, without a refit. Return None if it is no longer doubtful."""
    if not (item := next((item for item in list_doubtful_mail(repository) if item.id == id), None)):
        return None
    mail = load_mail(repository, item)._replace(label=label, by_user=True)
    result = train_messages(repository, [mail], refit=False, origin="triage")
    return Answer(item, label, parse_header_block(mail.data).subject, result.run)


def retract_answer(repository: ModelRepository, answer: Answer) -> None:
    """Remove what `answer` stored, without a refit."""
    if answer.run_id:
        forget_messages(
            repository, [load_mail(repository, answer.item)], refit=False, run_id=answer.run_id
        )
