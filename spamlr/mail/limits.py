"""Resource limits for one message or archive. docs/mail.md lists the same values."""

from spamlr.errors import MailError

MB = 1 << 20

MAX_MESSAGE_BYTES = 128 * MB
MAX_HEADER_BYTES = MB // 2
MAX_TOTAL_PART_HEADER_BYTES = 2 * MB
MAX_NESTING_DEPTH = 40
MAX_PART_COUNT = 5_000
MAX_SCANNED_BYTES = 320 * MB  # a byte counts once for each enclosing multipart
MAX_TEXT_BYTES = 8 * MB  # total of all parts; each part gets at most half of the remainder
MAX_SPAMASSASSIN_REPORT_BYTES = 32 * 1024
MAX_CONTAINER_STEPS = 400_000  # total of all containers in a message; see step_budget.py
MAX_TEXT_CHARACTERS = 2 * MB
MAX_DOCUMENT_BYTES = MB  # of one HTML, SVG or PDF attachment, in its transfer encoding
MAX_MARKUP_DOCUMENT_COUNT = 4
MAX_DOCUMENT_CHARACTERS = MB // 2  # total of all documents
MAX_MAPI_DOCUMENT_BYTES = 2 * MB  # total of the documents in one .msg or winmail.dat
MAX_SHORT_BODY_WORD_COUNT = 40  # attached documents are read only if the body has no more words
PDF_TIMEOUT_SECONDS = 0.7  # leaves time for the rest of a costly message within 2 seconds
MAX_ARCHIVE_DEPTH = 3
MAX_EXPANSION_RATIO = 200  # decompressed size over compressed size, after the first 512 MB
MAX_TABLE_BYTES = 512 * MB
MAX_OLM_MESSAGE_BYTES = 16 * MB  # of one message's XML, which has no attachment's content
MAX_OLM_TAG_COUNT = 200_000

TOO_LARGE_REASON = f"larger than {MAX_MESSAGE_BYTES // MB} MB"
TOO_MANY_PARTS_REASON = f"it has more than {MAX_PART_COUNT:,} parts"


def make_limit_error(cause: str) -> MailError:
    """Return the error for input that exceeds the limit that `cause` names."""
    return MailError(f"{cause}; this exceeds spamlr's limit, so inspect it manually")
