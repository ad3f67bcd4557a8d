"""The CSV exports of Outlook and Thunderbird: one message per row, without labels."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

from spamlr.mail.body_text import is_html
from spamlr.mail.message import ParsedMail
from spamlr.mail.serializer import serialize_message
from spamlr.sources.csv_columns import WORD_LABELS, normalize_cell
from spamlr.sources.csv_rows import NumberedRow, Row

_FIELD_HEADINGS = {
    "subject": "subject|betreff|objet|sujet|asunto|oggetto|onderwerp|assunto",
    "body": "body|message body|text|message|content|textkörper|corps|cuerpo|corpo|hoofdtekst",
    "from": "from|sender|author|von|absender|de|expéditeur|remitente|da|van",
    "to": "to|recipients?|an|empfänger|à|pour|para|a|aan",
    "date": "date|datum|fecha|data",
}
# Outlook's "From: (Name)", "From: (Address)" and "From: (Type)"
_ADDRESS_HEADING = re.compile(r"(.+?) ?: ?\(.+\)")
_LABEL_CELL = re.compile(
    r" *(?:\w{0,9}.?(?:label|class|target|spam|phishing)s?.{0,5}|category|type|ham|y) *"
)
_DATE_OR_TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d")


class ExportLayout(NamedTuple):
    """The column layout of an export."""

    field_columns: dict[str, list[int]]
    """The column indices of each message field."""
    has_heading_row: bool = True


def detect_layout(first_rows: list[Row]) -> ExportLayout | None:
    """Return the layout of the export that starts with `first_rows`, or None if it is not one."""
    if not first_rows:
        return None
    headings = [normalize("NFKC", cell[:99]).strip().lower() for cell in first_rows[0]]
    field_columns: dict[str, list[int]] = {}
    for column, heading in enumerate(headings):
        name = match[1] if (match := _ADDRESS_HEADING.fullmatch(heading)) else heading
        for field, pattern in _FIELD_HEADINGS.items():
            if re.fullmatch(pattern, name):
                field_columns.setdefault(field, []).append(column)
    is_outlook = len(headings) > 4 and all(map(_ADDRESS_HEADING.fullmatch, headings[2:5]))
    if "subject" in field_columns and field_columns.keys() & {"body", "from"}:
        other_columns = set(range(len(headings))).difference(*field_columns.values())
        other_cells = (row[i].lower() for row in first_rows for i in other_columns if i < len(row))
        is_export = is_outlook or not any(
            _LABEL_CELL.fullmatch(cell) or normalize_cell(cell) in WORD_LABELS
            for cell in other_cells
        )
        return ExportLayout(field_columns) if is_export else None
    if is_outlook:  # with headings in an unsupported language
        return ExportLayout({"subject": [0], "body": [1], "from": [2, 3], "to": [5, 6]})
    return _detect_thunderbird_layout(first_rows)


def _detect_thunderbird_layout(rows: list[Row]) -> ExportLayout | None:
    """Match subject, sender, recipients, date, attachment flag and body, with no heading row."""
    has_shape = all(len(row) in (5, 6, 7) and _DATE_OR_TIME.search(row[3][:40]) for row in rows)
    if has_shape and 2 * sum("@" in row[1] for row in rows) > len(rows):
        field_columns = {"subject": [0], "from": [1], "to": [2], "body": [len(rows[0]) - 1]}
        return ExportLayout(field_columns, has_heading_row=False)
    return None


def convert_rows(rows: Iterator[NumberedRow], layout: ExportLayout) -> Iterator[tuple[int, bytes]]:
    """Yield the row number and serialized message of each data row."""
    heading_row = next(rows).cells if layout.has_heading_row else None
    for row_number, row in rows:
        if len(row) == 1 or row == heading_row:  # a comment, or a repeated heading row
            continue
        cells = {
            field: [row[i] for i in columns if i < len(row)]
            for field, columns in layout.field_columns.items()
        }
        headers = {field: format_address(cells.get(field, [])) for field in ("from", "to")}
        headers |= {field: "".join(cells.get(field, [])[:1]) for field in ("subject", "date")}
        yield row_number, _build_message(headers, "".join(cells.get("body", [])[:1]))


def _build_message(headers: dict[str, str], body: str) -> bytes:
    """Serialize the non-blank `headers` and `body`, which is plain text or HTML."""
    fields = {name: " ".join(value.split()) for name, value in headers.items() if value.strip()}
    return serialize_message(
        ParsedMail(fields, [("text/html" if is_html(body) else "text/plain", body)], [])
    )


def format_address(cells: Row) -> str:
    """Format one cell, or Outlook's name, address and address type cells in any order."""
    address = next((cell for cell in reversed(cells) if "@" in cell), "")
    name = next((cell for cell in cells if cell not in (address, "SMTP", "EX", "")), "")
    is_exchange_user = "EX" in cells  # a bare name would count as an invalid address
    return f"{name} <{address}>" if name and (address or is_exchange_user) else name or address
