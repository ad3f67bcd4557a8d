"""Labeled examples for cross-validation, from files or from the store."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamlr.errors import SpamlrError
from spamlr.mail.message import ParsedMail
from spamlr.model.labels import LabelSource, TrainingLabel
from spamlr.service.label_candidates import LabelCandidates
from spamlr.service.message_lookup import find_source
from spamlr.service.store_access import open_for_read
from spamlr.sources.types import Skipped, SourceItem
from spamlr.store.data_directory import DataDirectory
from spamlr.store.live_log import read_events
from spamlr.store.record import deserialize_content


class Example(NamedTuple):
    """A labeled message. One from the store has no `source`, and loads its content on demand."""

    id: str
    training_label: TrainingLabel
    source: str | None = None
    content: bytes = b""
    is_correction: bool = False
    """Whether the user labeled it singly, or after the filter had seen it: mostly, its mistakes."""

    def load_message(self, directory: DataDirectory) -> ParsedMail:
        """Return the parsed message."""
        if self.source:
            return deserialize_content(self.content)
        with open_for_read(directory) as store:
            if message := store.load_message(self.id):
                return message
        raise SpamlrError("the training data changed during the command; run it again")

    def find_source(self, directory: DataDirectory) -> str:
        """Return a PATH for the message."""
        if self.source:
            return self.source
        with open_for_read(directory) as store:
            return find_source(store, self.id)


class Dataset(NamedTuple):
    """Labeled messages. `packed_tokens` can be read once, and then releases its memory."""

    examples: list[Example]
    packed_tokens: Iterator[bytes]
    """Of each of `examples`, in order."""


def load_file_dataset(
    items: Iterable[SourceItem], worker_count: int
) -> tuple[Dataset, list[Skipped]]:
    """Return each distinct message once, with the label that `train` would give it."""
    candidates, buffer, entries = LabelCandidates(), bytearray(), {}
    for record in candidates.collect_records(items, worker_count):
        span = slice(len(buffer), len(buffer) + len(record.tokens))
        entries[record.id] = record.arrival, record.content, span
        buffer += record.tokens
    examples, spans = [], []
    for id, mail in sorted(candidates.resolve_label_conflicts().items()):
        assert mail.label
        arrival, content, span = entries[id]
        label = TrainingLabel(mail.label, LabelSource.FOLDER, arrival, 0)
        examples.append(Example(id, label, mail.source, content))
        spans.append(span)
    return Dataset(examples, _iter_spans(buffer, spans)), candidates.skipped


def load_stored_dataset(directory: DataDirectory) -> Dataset:
    """Return the training messages. No label is enforced, since any may be wrong."""
    if not directory.has_store():
        return Dataset([], iter(()))
    live_ids, buffer, spans = {event.id for event in read_events(directory)}, bytearray(), []
    with open_for_read(directory) as store, store.open_transaction(write=False):
        labels = store.get_labels()
        for tokens in store.iter_packed_tokens(labels):
            spans.append(slice(len(buffer), len(buffer) + len(tokens)))
            buffer += tokens
    examples = [
        Example(
            id,
            label._replace(source=LabelSource.FOLDER),
            is_correction=label.source
            >= (LabelSource.USER_BULK if id in live_ids else LabelSource.USER_CORRECTION),
        )
        for id, label in labels.items()
    ]
    return Dataset(examples, _iter_spans(buffer, spans))


def _iter_spans(buffer: bytearray, spans: list[slice]) -> Iterator[bytes]:
    """The memory of one buffer returns to the system, unlike that of many small objects."""
    for span in spans:
        yield bytes(buffer[span])
