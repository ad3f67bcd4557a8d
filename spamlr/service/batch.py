"""Applying a function to each message of a stream, in batches on worker processes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from spamlr.errors import OUT_OF_MEMORY_REASON, MailError
from spamlr.features.tokenizer import TokenizedMail, extract_views, render_message
from spamlr.mail.message import ParsedMail
from spamlr.mail.parser import parse_message
from spamlr.parallel import parallel_map
from spamlr.sources.types import Mail, Skipped, SourceItem

MAX_BATCH_LENGTH, MAX_BATCH_BYTES = 128, 1 << 20

type _Stage = Callable[[Any], Any]


def map_messages[R](
    function: Callable[[TokenizedMail], R], items: Iterable[SourceItem], worker_count: int
) -> Iterator[tuple[Mail, R] | Skipped]:
    """Yield each Mail with `function` of its tokenized message, or Skipped if any stage fails."""
    return _map_stages(
        (_parse_content, render_message, extract_views, function), items, worker_count
    )


def parse_messages(
    items: Iterable[SourceItem], worker_count: int
) -> Iterator[tuple[Mail, ParsedMail] | Skipped]:
    """Yield each Mail with its parsed message, or Skipped if parsing fails."""
    return _map_stages((_parse_content,), items, worker_count)


def _map_stages(
    stages: Sequence[_Stage], items: Iterable[SourceItem], worker_count: int
) -> Iterator[tuple[Mail, Any] | Skipped]:
    pending_batches: deque[list[SourceItem]] = deque()

    def iter_payloads() -> Iterator[list[ParsedMail | bytes]]:
        for batch in _make_batches(items):
            pending_batches.append(batch)
            yield [item.parsed or item.data for item in batch if isinstance(item, Mail)]

    process_payload = partial(_process_payload, stages)
    for results in map(iter, parallel_map(process_payload, iter_payloads(), worker_count)):
        for item in pending_batches.popleft():
            if isinstance(item, Skipped):
                yield item
            elif isinstance(result := next(results), MailError):
                yield Skipped(item.source, str(result))
            else:
                yield item, result


def _make_batches(items: Iterable[SourceItem]) -> Iterator[list[SourceItem]]:
    batch, byte_count = [], 0
    for item in items:
        batch.append(item)
        byte_count += len(item.data) if isinstance(item, Mail) else 0
        if len(batch) == MAX_BATCH_LENGTH or byte_count >= MAX_BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def _parse_content(content: ParsedMail | bytes) -> ParsedMail:
    return content if isinstance(content, ParsedMail) else parse_message(content)


def _process_payload(stages: Sequence[_Stage], values: list[Any]) -> list[Any]:
    """Return the last stage's result for each of `values`, or a MailError.

    Each stage runs over the whole batch, which keeps its code and tables in the CPU's caches.
    """
    for stage in stages:
        values = [
            value if isinstance(value, MailError) else _run_stage(stage, value) for value in values
        ]
    return values


def _run_stage(stage: _Stage, value: Any) -> Any:
    try:
        return stage(value)
    except MailError as error:  # its traceback would keep the whole batch in memory
        return MailError(str(error))
    except MemoryError:
        return MailError(OUT_OF_MEMORY_REASON)
    except Exception as error:  # one message must not abort the batch
        return MailError(f"spamlr failed on it ({error!r}); please report this")
