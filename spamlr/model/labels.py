"""A training message's label, and where the label came from."""

from enum import IntEnum
from typing import NamedTuple

from spamlr.mail.message import Label

MAX_CORRECTION_COUNT = 5
"""The largest batch that a user is assumed to have read. Its labels count as corrections."""
MIN_BULK_RELABEL_COUNT = 10
"""From this many reversed labels at once, an accident is likelier than so many corrections."""


class LabelSource(IntEnum):
    """Who assigned a label. A higher value takes precedence. The values are stored."""

    FOLDER = 0
    FLAG = 1
    USER_BULK = 2
    USER_CORRECTION = 3

    def is_above(self, other: LabelSource) -> bool:
        """Return whether a label from this source stays when `other` gives the opposite one."""
        return min(self, LabelSource.USER_BULK) > other


class TrainingLabel(NamedTuple):
    """A training message's label. Times are Unix timestamps."""

    label: Label
    source: LabelSource
    arrival: float | None
    trained_at: float
