"""Index files, which consist of `spam PATH` and `ham PATH` lines."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from spamlr.errors import MailError
from spamlr.mail.decoding import decode_text
from spamlr.mail.message import Label
from spamlr.mail.parser import normalize_newlines
from spamlr.sources.archives import SourceFile

_INDEX_START = re.compile(rb"(?i)(?:\s|#.*\n)*+(?:spam|ham)[ \t]+\S")
_ENTRY_LINE = re.compile(r"(?i)\s*(spam|ham)[ \t]+(\S.*?)\s*")


class IndexEntry(NamedTuple):
    """One line of an index. `path` is resolved against the index's directory."""

    label: Label
    path: str


def is_index(file: SourceFile) -> bool:
    """Return whether `file` starts with an entry, and is named "index" or that path exists."""
    if not _INDEX_START.match(normalize_newlines(file.head)):
        return False
    return file.name == "index" or os.path.isfile(next(_parse_entries(file, file.head)).path)


def read_index(file: SourceFile) -> list[IndexEntry]:
    """Return the entries of `file`, or an empty list if it is not an index."""
    return list(_parse_entries(file, file.read_bytes())) if is_index(file) else []


def _parse_entries(file: SourceFile, data: bytes) -> Iterator[IndexEntry]:
    directory = os.path.dirname(file.source)
    for line_number, line in enumerate(decode_text(data).splitlines(), 1):
        if "\0" not in line and (match := _ENTRY_LINE.fullmatch(line)):
            yield IndexEntry(
                "spam" if match[1].lower() == "spam" else "ham",
                os.path.join(directory, match[2].replace("/", os.sep)),
            )
        elif line.strip() and not line.lstrip().startswith("#"):
            raise MailError(
                f"line {line_number} is not 'spam PATH' or 'ham PATH'; correct or remove it"
            )
