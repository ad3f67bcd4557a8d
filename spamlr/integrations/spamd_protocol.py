"""The spamd protocol: parsing a request and building its response. It does no socket I/O."""

import re
import zlib
from enum import IntEnum
from typing import NamedTuple

from spamlr.errors import MailError, StoreError
from spamlr.integrations.pipe_filter import (
    ReportedScore,
    add_fields,
    find_header_end,
    format_verdict_fields,
    log_classification_error,
)
from spamlr.mail import limits
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.linear_model import Clue
from spamlr.model.verdict import FALLBACK_VERDICT
from spamlr.service.classification import classify_live_message
from spamlr.service.model_repository import ModelRepository
from spamlr.sources.types import Mail
lazy from spamlr.service.forget import forget_messages
lazy from spamlr.service.train import train_messages

PONG_RESPONSE = b"SPAMD/1.5 0 PONG\r\n"
REQUEST_HEAD = re.compile(rb"(?:PING|SKIP) .*\n|(?:[^\r\n].*\n)++\r?\n")
"""The request line and the headers, which precede the message."""
MAX_REPORTED_TOKEN_COUNT = 10
_METHODS = "CHECK SYMBOLS REPORT REPORT_IFSPAM PROCESS HEADERS TELL PING SKIP".split()


class ErrorCode(IntEnum):
    """The sysexits.h codes that a response may carry."""

    EX_DATAERR = 65
    EX_UNAVAILABLE = 69
    EX_TEMPFAIL = 75
    EX_PROTOCOL = 76
    EX_TIMEOUT = 79

    def format_response(self) -> bytes:
        """Return the error response, which is only a status line."""
        return f"SPAMD/1.1 {self.value} {self.name}\r\n".encode()


class SpamdError(Exception):
    """A request whose response is the error `code`."""

    def __init__(self, code: ErrorCode) -> None:
        super().__init__(code.name)
        self.code = code


class SpamdRequest(NamedTuple):
    """A request line, and the headers in lower case."""

    method: str
    version: str
    headers: dict[str, str]

    @classmethod
    def parse_head(cls, head: bytes) -> SpamdRequest:
        """Parse the lines that precede the message. Raise SpamdError for an invalid first line."""
        request_line, *header_lines = head.decode("latin-1").splitlines() or [""]
        method, protocol, version = request_line.strip().partition(" SPAMC/")
        if not protocol or method not in _METHODS:
            raise SpamdError(ErrorCode.EX_PROTOCOL)
        fields = (line.lower().partition(":") for line in header_lines)
        return cls(method, version, {name.strip(): value.strip() for name, _, value in fields})

    @property
    def content_length(self) -> int | None:
        """The message's length in bytes, or None if it extends to the end of the stream."""
        raw_value = self.headers.get("content-length")
        if raw_value is None:
            return None
        if not raw_value.isdecimal():
            raise SpamdError(ErrorCode.EX_PROTOCOL)
        if len(raw_value) > 12 or int(raw_value) > limits.MAX_MESSAGE_BYTES:
            raise SpamdError(ErrorCode.EX_DATAERR)
        return int(raw_value)


def handle_request(
    repository: ModelRepository, request: SpamdRequest, message: bytes, is_trusted: bool
) -> bytes:
    """Return the response. Only if `is_trusted` may a client train, or see token contributions."""
    if request.headers.get("compress") == "zlib":
        message = _decompress_message(message)
    try:
        if request.method != "TELL":
            return _handle_classification(repository, request, message, is_trusted)
        if not is_trusted:
            raise SpamdError(ErrorCode.EX_UNAVAILABLE)
        return _handle_tell(repository, request, message)
    except MailError as error:
        log_classification_error(error)
        raise SpamdError(ErrorCode.EX_DATAERR) from error
    except StoreError as error:
        log_classification_error(error)
        raise SpamdError(ErrorCode.EX_TEMPFAIL) from error


def _decompress_message(compressed: bytes) -> bytes:
    decompressor = zlib.decompressobj()
    try:
        message = decompressor.decompress(compressed, limits.MAX_MESSAGE_BYTES)
    except zlib.error:
        raise SpamdError(ErrorCode.EX_DATAERR) from None
    if not decompressor.eof:
        raise SpamdError(ErrorCode.EX_DATAERR)
    return message


def _handle_classification(
    repository: ModelRepository, request: SpamdRequest, message: bytes, is_trusted: bool
) -> bytes:
    model = repository.get_model()
    clues: list[Clue] = []
    try:
        classification = classify_live_message(repository.directory, model, message)
        verdict = classification.verdict
        if is_trusted and request.method.startswith("REPORT"):
            clues = classification.explain_score().clues[:MAX_REPORTED_TOKEN_COUNT]
    except MailError as error:  # on an error response, Exim would defer it until it bounced
        log_classification_error(error)
        verdict = FALLBACK_VERDICT
    cutoffs, is_spam = model.status.cutoffs, verdict.verdict == "spam"
    reported = ReportedScore.from_verdict(verdict, cutoffs)
    headers = [f"Spam: {is_spam} ; {reported.score} / {reported.required}"]
    if request.method == "CHECK":
        return _format_response_head(headers)

    body = b""
    if request.method == "SYMBOLS":
        body = f"SPAMLR_{verdict.verdict.upper()}".encode()
    elif request.method in ("PROCESS", "HEADERS"):
        body = add_fields(message, format_verdict_fields(verdict, cutoffs))
        body = body[: find_header_end(body)] if request.method == "HEADERS" else body
    elif is_spam or request.method == "REPORT":
        report = [f"spamlr: {verdict.verdict}, probability {verdict.probability:.4f}"]
        report += (f"{clue.contribution:+6.2f} {sanitize_text(clue.word)}" for clue in clues)
        body = "".join(f"{line}\n" for line in report).encode()
    if request.version >= "1.3":  # Exim speaks 1.2, and requires Spam to be the first header
        headers.insert(0, f"Content-length: {len(body)}")
    return _format_response_head(headers) + body


def _handle_tell(repository: ModelRepository, request: SpamdRequest, message: bytes) -> bytes:
    """Store or forget `message`. The server refits later, once for a burst of requests."""
    is_set, is_remove = ("local" in request.headers.get(name, "") for name in ("set", "remove"))
    label = request.headers.get("message-class")
    if is_remove and not is_set:
        removed_count = forget_messages(repository, [Mail("", message)], refit=False)
        return _format_response_head(["DidRemove: local"] * removed_count)
    if not is_set or is_remove or label not in ("spam", "ham"):
        raise SpamdError(ErrorCode.EX_PROTOCOL)
    mail = Mail("", message, "spam" if label == "spam" else "ham", by_user=True)
    result = train_messages(repository, [mail], refit=False)
    if result.skipped:
        raise MailError(result.skipped[0].reason)
    return _format_response_head([] if result.known else ["DidSet: local"])


def _format_response_head(headers: list[str]) -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *headers, "", ""]).encode()
