"""CSV and TSV files: labels and texts from a data set or spreadsheet, or a mail client's export."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from email.utils import format_datetime
from functools import partial
from itertools import islice

from spamlr.mail import limits
from spamlr.mail.body_text import is_html
from spamlr.mail.headers import find_headers
from spamlr.mail.message import Label
from spamlr.sources import csv_export
from spamlr.sources.csv_columns import (
    LABELS,
    MAX_PREAMBLE_ROWS,
    TableLayout,
    count_nonblank_cells,
    detect_layout,
    normalize_cell,
)
from spamlr.sources.csv_rows import NumberedRow, Row, TableText, get_cell, split_rows

_DELIMITERS = "\t,;|"
_MIN_SAMPLE_ROWS = 2 * MAX_PREAMBLE_ROWS


def read_labeled_rows(chunks: Iterable[bytes]) -> Iterator[tuple[int, Label | None, bytes]]:
    """Yield the number, label and message of each row of the table whose bytes are `chunks`.

    An ambiguous table, or an invalid label in any row, raises MailError before the first row.
    """
    text = TableText(chunks)
    if export := _detect_export(text.head):
        delimiter, start, export_layout = export
        rows = islice(text.iter_rows(delimiter, text.detect_quoting(delimiter)), start, None)
        for row_number, message in csv_export.convert_rows(rows, export_layout):
            yield row_number, None, message
        return
    delimiter = max(_DELIMITERS, key=partial(_count_labeled_rows, text.head))
    iter_rows = partial(text.iter_rows, delimiter, text.detect_quoting(delimiter))
    layout = detect_layout(_take_sample(iter_rows()))

    def iter_data_rows() -> Iterator[NumberedRow]:
        for row in iter_rows():
            if row.number >= layout.first_row_number and row.cells != layout.heading_row:
                yield row

    for row in iter_data_rows():  # validate every label before yielding any row
        layout.parse_label(row)
    for row in iter_data_rows():
        if layout.has_content(row.cells):
            yield row.number, layout.parse_label(row), _build_message(layout, row.cells)


def _detect_export(head: str) -> tuple[str, int, csv_export.ExportLayout] | None:
    """Return a mail client's delimiter, its first row's index and its layout, or else None."""
    for delimiter in _DELIMITERS:
        sample = [row.cells for row in islice(_split_head(head, delimiter), MAX_PREAMBLE_ROWS)]
        for start, cells in enumerate(sample):
            if layout := csv_export.detect_layout(sample[start : start + 3]):
                return delimiter, start, layout
            if count_nonblank_cells(cells) > 1 and not cells[0].startswith("sep="):
                break
    return None


def _split_head(head: str, delimiter: str) -> Iterator[NumberedRow]:
    return split_rows(io.StringIO(head, newline=""), delimiter)


def _count_labeled_rows(head: str, delimiter: str) -> int:
    """Count the rows in `head` in which `delimiter` isolates a label."""
    return sum(
        len(row.cells) > 1 and any(normalize_cell(cell) in LABELS for cell in row.cells)
        for row in _split_head(head, delimiter)
    )


def _take_sample(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    """Return the first of `rows`: about a megabyte, and at least _MIN_SAMPLE_ROWS."""
    sample, character_count = [], 0
    for row in rows:
        sample.append(row)
        character_count += len(row.cells) + sum(map(len, row.cells))
        if character_count > limits.MB and len(sample) >= _MIN_SAMPLE_ROWS:
            break
    return sample


def _build_message(layout: TableLayout, cells: Row) -> bytes:
    """Return the row's text, under the header fields that it has columns for."""
    text = layout.get_text(cells)
    if "Subject" not in layout.field_columns and (
        not layout.field_columns or find_headers(text.encode()) == 0  # it has its own headers
    ):
        return text.encode()
    fields = {"Subject": ""} | {
        name: _format_field(name, [" ".join(get_cell(cells, i).split()) for i in columns])
        for name, columns in layout.field_columns.items()
    }
    lines = [f"{name}: {value}" for name, value in fields.items() if value or name == "Subject"]
    return "\n".join([*lines, *["Content-Type: text/html"] * is_html(text), "", text]).encode()


def _format_field(name: str, cells: Row) -> str:
    if name in ("From", "To"):
        return csv_export.format_address(cells)
    if name == "Date":  # any other format stays as it is, since 01/02/2026 is ambiguous
        with suppress(ValueError):
            return format_datetime(datetime.fromisoformat(cells[0]))
    return cells[0]
