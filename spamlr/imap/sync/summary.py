"""The results of a sync."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from spamlr.imap.client.errors import ServerBusyError
from spamlr.mail.message import Label
from spamlr.model.verdict import Verdict


class ReportedMessage(NamedTuple):
    """One line of the report."""

    verdict: Verdict
    sender: str
    subject: str


@dataclass
class SyncSummary:
    """Updated during a run, so that a failed run still reports its partial results."""

    move_run_id: int = field(default_factory=time.time_ns)
    """Identifies the run's moves for `imap undo`."""
    training_run_id: int | None = None
    """Identifies the run's training for `undo`."""
    trained_counts: Counter[str] = field(default_factory=Counter)
    processed_count: int = 0
    """The number of backlog entries that were processed."""
    deferred_count: int = 0
    """The number of backlog entries that the download quota postponed."""
    classified_count: int = 0
    busy_error: ServerBusyError | None = None
    """Set if the server's refusals left messages queued."""
    held: dict[Label, list[ReportedMessage]] = field(default_factory=lambda: defaultdict(list))
    """The messages that were not trained, by the inferred label that the model contradicts."""
    would_move: dict[str, list[ReportedMessage]] = field(default_factory=lambda: defaultdict(list))
    moved: dict[str, list[ReportedMessage]] = field(default_factory=lambda: defaultdict(list))
    """By target folder, as is `would_move`."""
    left_in_inbox: list[ReportedMessage] = field(default_factory=list)
    """New unsure or spam messages that may not be moved."""

    def has_results(self) -> bool:
        """Return whether anything happened, other than that ham was delivered."""
        lists = (
            *self.held.values(),
            *self.moved.values(),
            *self.would_move.values(),
            self.left_in_inbox,
        )
        return bool(self.trained_counts.total() or any(lists))
