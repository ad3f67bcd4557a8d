"""The pretrained model and its rehearsal samples. scripts/starter builds both files."""

import io
import os
from functools import cache
from typing import NamedTuple
lazy from compression import zstd

from spamlr.model.linear_model import Model

MODEL_PATH = os.path.join(os.path.dirname(__file__), "starter.json.gz")
REHEARSAL_PATH = os.path.join(os.path.dirname(__file__), "rehearsal.zst")


class RehearsalSamples(NamedTuple):
    """Packed tokens of synthetic mail, which every fit must score about as the starter does."""

    spam: list[bytes]
    ham: list[bytes]

    def to_bytes(self) -> bytes:
        """Serialize as zstd: for each class a line of sample sizes, then all the samples."""
        sizes = (b" ".join(b"%d" % len(sample) for sample in samples) + b"\n" for samples in self)
        return zstd.compress(b"".join((*sizes, *self.spam, *self.ham)), 19)


@cache
def load_starter_model() -> Model:
    """Read the model at MODEL_PATH."""
    with open(MODEL_PATH, "rb") as file:
        return Model.from_bytes(file.read())


def load_rehearsal_samples() -> RehearsalSamples:
    """Read the samples at REHEARSAL_PATH."""
    with open(REHEARSAL_PATH, "rb") as file:
        data = io.BytesIO(zstd.decompress(file.read()))
    size_lines = data.readline(), data.readline()
    return RehearsalSamples(*([data.read(int(n)) for n in line.split()] for line in size_lines))
