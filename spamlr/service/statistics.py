"""What happened to live mail, and how much of it the user corrected."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from spamlr.mail.message import Label
from spamlr.store.data_directory import DataDirectory
from spamlr.store.live_log import LiveEvent, read_events
lazy from spamlr.service.store_access import open_for_read

DAY_SECONDS = 24 * 3600


class LiveStatistics(NamedTuple):
    """Counts of live messages. The field names are keys of `stats --json`."""

    spam: int = 0
    unsure: int = 0
    ham: int = 0
    false_positives: int = 0
    """Those of `spam` that the user then labeled ham."""
    false_negatives: int = 0
    """Those of `ham` that the user then labeled spam."""

    def format_summary(self) -> str:
        """Return the counts as one line of text."""
        return (
            f"{self.spam:,} junked, {self.unsure:,} unsure, {self.ham:,} delivered; you rescued "
            f"{self.false_positives:,} and junked {self.false_negatives:,} more"
        )


def compute_statistics(
    directory: DataDirectory, days: float, account_tag: str = ""
) -> LiveStatistics:
    """Count the last `days` days of live mail: all of it, or that of `account_tag`."""
    events = read_events(directory, time.time() - days * DAY_SECONDS)
    events = [event for event in events if account_tag in ("", event.account_tag)]
    return _count_events(events, _load_user_labels(directory, events))


def compute_daily_statistics(directory: DataDirectory, days: int) -> dict[date, LiveStatistics]:
    """Count the live mail of each of the last `days` local dates, oldest first."""
    events = read_events(directory, time.time() - (days + 1) * DAY_SECONDS)
    labels, events_by_date = _load_user_labels(directory, events), defaultdict(list)
    for event in events:
        events_by_date[date.fromtimestamp(event.time)].append(event)
    today = date.today().toordinal()
    dates = map(date.fromordinal, range(today - days + 1, today + 1))
    return {day: _count_events(events_by_date[day], labels) for day in dates}


def _load_user_labels(directory: DataDirectory, events: list[LiveEvent]) -> dict[str, Label]:
    if not events or not directory.has_store():
        return {}
    with open_for_read(directory) as store:
        return store.get_user_labels(event.id for event in events)


def _count_events(events: Iterable[LiveEvent], labels: dict[str, Label]) -> LiveStatistics:
    counts = Counter((event.outcome, labels.get(event.id)) for event in events)
    totals = (
        sum(count for (outcome, _), count in counts.items() if outcome == name)
        for name in ("spam", "unsure", "ham")
    )
    return LiveStatistics._make((*totals, counts["spam", "ham"], counts["ham", "spam"]))
