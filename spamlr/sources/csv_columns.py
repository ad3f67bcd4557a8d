"""Which columns of a labeled table hold the label, the text and the header fields."""

import re
from typing import NamedTuple

from spamlr.errors import MailError
from spamlr.mail.message import Label
from spamlr.sources.csv_rows import NumberedRow, Row, get_cell

MAX_PREAMBLE_ROWS = 10

_LABEL_WORDS: dict[Label, str] = {
    "spam": "spam junk phishing phish scam fraud fraudulent malicious",
    "ham": "ham notspam nonspam notjunk notphishing nonphishing safe legitimate legit benign",
}
WORD_LABELS: dict[str, Label] = {
    word + noun: label
    for label, words in _LABEL_WORDS.items()
    for word in words.split()
    for noun in ("", "email", "mail", "message")
}
LABELS: dict[str, Label] = {**WORD_LABELS, "1": "spam", "1.0": "spam", "true": "spam"}
LABELS |= {"0": "ham", "0.0": "ham", "false": "ham"}

_LABEL_HEADING = re.compile(r"spam|phish|junk|label|class|category|target|type|^v1$|^y$")
_HAM_HEADING = re.compile(r"(?:is)?(?:ham|no|safe|legit)")
_TEXT_HEADING = re.compile(r"(?:e?mail|sms|message)?(?:text|message|body|content|e?mail|sms)s?|v2")
_FIELD_HEADINGS = {
    field: re.compile(rf"(?:e?mail|message)?(?:{names})(?:e?mail|address|name|time)*:?")
    for field, names in {
        "From": "from|sender",
        "To": "to|receivers?|recipients?",
        "Date": "date|timestamp|sent|received|sentdate|receiveddate|datesent|datereceived",
        "Subject": "subject|subjectline|title",
    }.items()
}


class TableLayout(NamedTuple):
    """The columns of a labeled table."""

    heading_row: Row
    first_row_number: int
    label_columns: list[int]
    """One or more, which must agree."""
    field_columns: dict[str, list[int]]
    """By header name. An address can have a column for its name too."""
    text_column: int | None
    overflow_exclusions: set[int] | None
    """If an unquoted delimiter can continue the text, the later columns that are no part of it."""

    def parse_label(self, row: NumberedRow) -> Label:
        """Return the label of `row`. Raise MailError if it is invalid or its columns conflict."""
        cells = [get_cell(row.cells, column) for column in self.label_columns]
        labels = [LABELS.get(normalize_cell(cell)) for cell in cells]
        if None in labels:
            invalid_cell = cells[labels.index(None)][:30]
            remedy = "use spam or ham, or 1 for spam and 0 for ham"
            raise MailError(f"row {row.number} has the invalid label {invalid_cell!r}; {remedy}")
        if len(set(labels)) > 1:
            raise MailError(f"two label columns conflict in row {row.number}; remove one")
        return "spam" if labels[0] == "spam" else "ham"

    def has_content(self, cells: Row) -> bool:
        """Return whether the row `cells` has a text or a subject."""
        subjects = (get_cell(cells, column) for column in self.field_columns.get("Subject", ()))
        return bool(self.get_text(cells).strip() or any(subjects))

    def get_text(self, cells: Row) -> str:
        """Return the text of the row `cells`."""
        if self.text_column is None:
            return ""
        if self.overflow_exclusions is None:
            return get_cell(cells, self.text_column)
        columns = range(self.text_column, len(cells))
        return ",".join(cells[i] for i in columns if cells[i] and i not in self.overflow_exclusions)


def detect_layout(sample: list[NumberedRow]) -> TableLayout:
    """Infer the layout from a table's first rows. Raise MailError if it is ambiguous."""
    first_index, likely_column = _find_first_label(sample)
    candidate_indices = [i for i in range(first_index) if count_nonblank_cells(sample[i].cells) > 1]
    heading_indices = [i for i in candidate_indices if any(map(_is_heading, sample[i].cells))]
    heading_row = (
        sample[(heading_indices or candidate_indices)[-1]].cells if candidate_indices else []
    )
    headings = list(map(normalize_cell, heading_row))
    start = heading_indices[-1] + 1 if heading_indices else first_index
    rows = [row.cells for row in sample[start:] if row.cells != heading_row]
    label_columns = _find_label_columns(headings, rows, likely_column)
    field_columns = {
        field: columns
        for field, pattern in _FIELD_HEADINGS.items()
        if (columns := [i for i, heading in enumerate(headings) if pattern.fullmatch(heading)])
    }
    used_columns = set(label_columns).union(*field_columns.values())
    other_columns = [i for i in range(max(map(len, rows))) if i not in used_columns]
    text_column = _find_text_column(headings, rows, other_columns, "Subject" in field_columns)
    exclusions = None
    if text_column and text_column > label_columns[0] and not any(headings[text_column + 1 :]):
        later_columns = range(text_column + 1, len(rows[0]))
        exclusions = {i for i in later_columns if all(get_cell(row, i) for row in rows)}
    return TableLayout(
        heading_row, sample[start].number, label_columns, field_columns, text_column, exclusions
    )


def normalize_cell(cell: str) -> str:
    """Return the start of `cell` in lowercase and without separators, for comparisons."""
    return re.sub(r"[\s_'-]", "", cell[:40].lower())


def count_nonblank_cells(row: Row) -> int:
    """Return how many cells of `row` have more than whitespace."""
    return sum(bool(cell.strip()) for cell in row)


def _find_first_label(sample: list[NumberedRow]) -> tuple[int, int]:
    """Return the index of the first data row, and of a column in which that row has a label."""
    for index, row in enumerate(sample[:MAX_PREAMBLE_ROWS]):
        values = list(map(normalize_cell, row.cells))
        is_heading_row = any(map(_TEXT_HEADING.fullmatch, values)) and any(
            value in ("spam", "junk", "phishing", "legitimate", "safe") for value in values
        )
        if len(values) > 1 and not is_heading_row:
            for labels in WORD_LABELS, LABELS:
                if columns := [i for i, value in enumerate(values) if value in labels]:
                    return index, columns[0]
    raise MailError("no label column; each row needs spam or ham (or 1 or 0) and a text")


def _find_label_columns(headings: Row, rows: list[Row], likely_column: int) -> list[int]:
    """Return the columns of valid labels or, if there is none, the one that should be valid."""

    def has_only_labels(column: int, labels: dict[str, Label]) -> bool:
        return all(normalize_cell(get_cell(row, column)) in labels for row in rows)

    all_columns = range(len(rows[0]))
    if columns := [i for i in all_columns if has_only_labels(i, WORD_LABELS)]:
        return columns
    named_columns = [i for i, heading in enumerate(headings) if _LABEL_HEADING.search(heading)]
    has_word_labels = any(
        normalize_cell(get_cell(row, likely_column)) in WORD_LABELS for row in rows
    )
    candidates = named_columns if headings else all_columns
    columns = [i for i in candidates if has_only_labels(i, LABELS)]
    if columns and (likely_column in columns or not has_word_labels):
        if not any(_HAM_HEADING.match(get_cell(headings, i)) for i in columns):
            return columns
    else:
        column = named_columns[0] if named_columns and not has_word_labels else likely_column
        if not has_only_labels(column, LABELS):
            return [column]
    raise MailError(
        "cannot determine whether 1 means spam; name that column 'spam', or use spam and ham"
    )


def _find_text_column(
    headings: Row, rows: list[Row], columns: list[int], has_subject: bool
) -> int | None:
    """Return the one of `columns` that has the text, or None if there is only a subject."""
    named_columns = [i for i in columns if _TEXT_HEADING.fullmatch(get_cell(headings, i))]
    if len(named_columns) > 1:  # if there is also a body column, "email" is an address
        named_columns = [i for i in named_columns if headings[i] not in ("email", "mail")]
    candidates = named_columns or [
        i
        for i in columns
        if 2 * sum(bool(re.search(r"[^\W\d]", get_cell(row, i))) for row in rows) > len(rows)
    ]
    if not candidates and has_subject:
        return None
    if len(candidates) != 1:
        raise MailError("cannot determine the text column; add a heading row that names it 'text'")
    if not has_subject and not any(get_cell(row, candidates[0]).strip() for row in rows):
        raise MailError("the text column is empty; export it again with the message text")
    return candidates[0]


def _is_heading(cell: str) -> bool:
    value = normalize_cell(cell)
    return value in ("label", "class", "spam") or bool(_TEXT_HEADING.fullmatch(value))
