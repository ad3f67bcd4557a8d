"""The rows of a CSV or TSV file, which can be read repeatedly without holding them in memory."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from compression import zstd
from typing import NamedTuple

import webencodings
from turbohtml.detect import Detection, EncodingDetector

from spamlr.errors import MailError
from spamlr.mail import limits

type Row = list[str]


class NumberedRow(NamedTuple):
    """A row and its 1-based number in the file."""

    number: int
    cells: Row


class TableText:
    """A table's text, compressed in memory, since a pipe or an archive can be read only once."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        csv.field_size_limit(limits.MAX_MESSAGE_BYTES)
        detector = EncodingDetector(Detection(tld="uk"))  # as `decode_text` does
        self._compressed = io.BytesIO()
        with zstd.open(self._compressed, "wb", level=1) as output:
            for chunk in chunks:
                output.write(chunk)
                detector.feed(chunk)
        encoding = webencodings.lookup(detector.close().encoding or "") or webencodings.UTF8
        self._codec: str = encoding.codec_info.name
        with self._open_text() as text:
            self.head = text.read(limits.MB)
            """The start of the text, from which its layout is inferred."""

    def iter_rows(self, delimiter: str, quoted: bool) -> Iterator[NumberedRow]:
        """Yield the non-blank rows. Raise csv.Error if `quoted` and the quotes are unbalanced."""
        with self._open_text() as text:
            yield from split_rows(text, delimiter, quoted, strict=True)

    def detect_quoting(self, delimiter: str) -> bool:
        """Return the `quoted` with which every row can be read, or raise MailError."""
        try:
            deque(self.iter_rows(delimiter, quoted=True), maxlen=0)
        except csv.Error as error:
            if delimiter == "\t":  # plain TSV has no quoting, so its quotation marks are literal
                return False
            raise MailError(f"unbalanced quotation marks ({error}); save it again as CSV") from None
        return True

    def _open_text(self) -> io.TextIOWrapper:
        stream = io.BytesIO(self._compressed.getvalue())
        text = zstd.open(stream, "rt", encoding=self._codec, errors="replace", newline="")
        if text.read(1) != "\ufeff":
            text.seek(0)
        return text


def split_rows(
    lines: Iterable[str], delimiter: str, quoted: bool = True, strict: bool = False
) -> Iterator[NumberedRow]:
    """Iterate over the rows of `lines`, numbered from 1, without the blank ones."""
    quote = '"' if quoted else None
    rows = csv.reader(
        lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=strict
    )
    return (
        NumberedRow(number, row) for number, row in enumerate(rows, 1) if any(map(str.strip, row))
    )


def get_cell(row: Row, column: int) -> str:
    """Return the cell in `column`, or "" if `row` is shorter."""
    return row[column] if column < len(row) else ""
