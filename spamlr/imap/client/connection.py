"""An encrypted IMAP connection that counts downloaded bytes and obeys throttling."""

import imaplib
import ipaddress
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from spamlr import __version__
from spamlr.errors import SpamlrError
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.errors import (
    AuthenticationError,
    ImapCommandError,
    ImapConnectionError,
    TransientCommandError,
    UnknownUserError,
)

CONNECT_TIMEOUT_SECONDS = 20
READ_TIMEOUT_SECONDS = 120
MAX_COMMAND_ATTEMPTS = 5  # while the server responds with a backoff time
MAX_STATUS_TEXT_LENGTH = 300

_STATUS_LINE = re.compile(rb"(?P<tag>\S+) (?:OK|NO|BAD|BYE) (?P<text>.*)", re.IGNORECASE)
_BACKOFF = re.compile(r"Suggested Backoff Time: *(\d+) *(s?)", re.IGNORECASE)  # s, else ms
_MESSAGE_LIMIT = re.compile(r"\[MESSAGELIMIT (\d+)(?: (\d+))?", re.IGNORECASE)
_CHANGE_RESPONSES = {"EXISTS", "EXPUNGE", "FETCH"}
_TRANSIENT_FAILURE = re.compile(
    r"\[(?:UNAVAILABLE|INUSE|LIMIT|OVERQUOTA|SERVERBUG)|too many (?:\w+ )?connections|temporar"
    r"|try again later|backoff|bandwidth|unavailable|rate limit|throttl",
    re.IGNORECASE,
)


class Credentials(NamedTuple):
    """The source of the password or OAuth access token for each new connection."""

    get_secret: Callable[[], str]
    oauth2: bool = False


class MessageLimit(NamedTuple):
    """A MESSAGELIMIT response code, which marks a partial result."""

    max_count: int
    lowest_uid: int
    """The lowest UID that the server processed, or 0 if it did not report one."""


class ServerThrottle:
    """A server's backoff deadline, alerts and download count, kept across reconnections."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._reported_alerts: set[str] = set()
        self.resume_at = 0.0
        self.downloaded_bytes = 0

    def handle_status_line(self, text: str) -> None:
        """Report a new ALERT in `text`, and record any suggested backoff time."""
        if "[ALERT]" in text.upper() and text not in self._reported_alerts:
            self._reported_alerts.add(text)
            self._notify(f"The server says: {text.partition(']')[2].strip()}")
        if match := _BACKOFF.search(text):
            self.resume_at = time.monotonic() + int(match[1]) / (1 if match[2] else 1000)

    def wait_for_backoff(self) -> None:
        """Sleep until `resume_at`."""
        delay = self.resume_at - time.monotonic()
        if self.resume_at and delay > 0:
            self._notify(f"The server requested a backoff; waiting {max(1, round(delay)):,} s.")
            time.sleep(delay)
        self.resume_at = 0


class ImapConnection(imaplib.IMAP4):
    """imaplib's client with its own read buffer, which is counted, and discarded at STARTTLS."""

    def __init__(self, address: AccountAddress, throttle: ServerThrottle) -> None:
        self._address, self._throttle, self._buffer = address, throttle, bytearray()
        self._status_text, self._is_command_complete, self._is_starting_tls = "", False, False
        self.message_limit: MessageLimit | None = None
        """Set if the result of the last command is partial."""
        super().__init__(address.host, address.port, CONNECT_TIMEOUT_SECONDS)

    def open(self, host: str = "", port: int = 0, timeout: float | None = None) -> None:
        super().open(host, port, timeout)
        if self._address.scheme == "imaps":
            self.sock = _create_tls_context().wrap_socket(self.sock, server_hostname=host)
        self.sock.settimeout(READ_TIMEOUT_SECONDS)

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill_buffer()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def readline(self) -> bytes:
        while not (length := self._buffer.find(b"\n") + 1):
            self._fill_buffer()
        line = self.read(length)
        if line.startswith((b"[COPYUID", b"* [COPYUID")):  # invalid, and imaplib would abort
            return self.readline()
        if status := _STATUS_LINE.match(line):
            text = status["text"].decode(errors="replace").strip()[:MAX_STATUS_TEXT_LENGTH]
            self._status_text, self._is_command_complete = text, status["tag"] != b"*"
            self._throttle.handle_status_line(text)
            if match := _MESSAGE_LIMIT.match(text):
                self.message_limit = MessageLimit(int(match[1]), int(match[2] or 0))
            if self._is_starting_tls and self._is_command_complete:
                self._buffer.clear()  # bytes after the STARTTLS response were not encrypted
        return line

    def _fill_buffer(self) -> None:
        if not (data := self.sock.recv(1 << 18)):
            raise self.abort("closed by the server")
        self._throttle.downloaded_bytes += len(data)
        self._buffer += data

    def run_command(self, command: Callable[..., tuple[str, Any]], *arguments: Any) -> list[Any]:
        """Return the data of imaplib's `command`, retrying after each suggested backoff."""
        for _ in range(MAX_COMMAND_ATTEMPTS):
            self._throttle.wait_for_backoff()
            self.message_limit, self.untagged_responses = None, {}
            try:
                status, data = command(*arguments)
            except self.readonly as error:
                raise ImapCommandError("the folder is read-only") from error
            except self.abort:
                raise
            except self.error:
                status = "BAD"
            if status == "OK":
                return [item for item in data if item is not None]
            if not self._throttle.resume_at:
                break
        raise self._make_command_error()

    def _make_command_error(self) -> ImapCommandError:
        message = f'the server responded "{self._status_text}"'
        if "authenticated but not connected" in message:  # Microsoft
            message += (
                "; if that persists, check the address, and turn on IMAP in Outlook's settings"
            )
        is_transient = _TRANSIENT_FAILURE.search(self._status_text)
        return TransientCommandError(message) if is_transient else ImapCommandError(message)

    def has_capability(self, capability: str) -> bool:
        """Return whether the server advertises `capability`."""
        return capability in self.capabilities

    def wait_for_change(self, timeout_seconds: float) -> bool:
        """Run IDLE, and return whether the selected folder changed within `timeout_seconds`."""
        self._throttle.wait_for_backoff()
        self._is_command_complete, self.untagged_responses = False, {}
        try:
            with self.idle(timeout_seconds) as responses:
                has_changed = any(name.upper() in _CHANGE_RESPONSES for name, _ in responses)
        except (self.error, IndexError) as error:
            # For an early tagged response, imaplib raises `error` (NO), `abort` (BAD) or, after
            # the continuation request, IndexError. The connection is usable in each case.
            if self._is_command_complete:
                raise self._make_command_error() from error
            raise
        # Responses that arrive after DONE are not yielded.
        return has_changed or not _CHANGE_RESPONSES.isdisjoint(self.untagged_responses)

    def ensure_tls(self) -> None:
        """Run STARTTLS, unless TLS is active or a loopback server allows a plaintext login."""
        is_loopback = ipaddress.ip_address(self.sock.getpeername()[0]).is_loopback
        if self._address.scheme == "imaps" or (
            is_loopback and not self.has_capability("LOGINDISABLED")
        ):
            return
        if not self.has_capability("STARTTLS"):
            raise SpamlrError(
                f"{self.host} offers no encryption, so no password was sent; use imaps://"
            )
        self._is_starting_tls = True
        self.starttls(_create_tls_context())
        self._is_starting_tls = False

    def authenticate_user(self, secret: str, oauth2: bool) -> None:
        """Log in with `secret`, refresh `capabilities`, and send the client's ID."""
        user = self._address.user
        try:
            if oauth2:
                response = f"user={user}\1auth=Bearer {secret}\1\1"
                self.run_command(self._run_sasl, "XOAUTH2", response)
            elif (user + secret).isascii():
                self.run_command(self.login, quote_string(user.encode()).decode(), secret)
            else:
                self.run_command(self._run_sasl, "PLAIN", f"\0{user}\0{secret}")
        except ImapCommandError as error:
            if isinstance(error, TransientCommandError):
                raise ImapConnectionError(
                    f"login to {self.host} is temporarily unavailable: {error}"
                ) from error
            remedy = "the sign-in" if oauth2 else "the password (it may need to be an app password)"
            is_bridge = re.search("no such user|too many login attempts", self._status_text)
            raise (UnknownUserError if is_bridge else AuthenticationError)(
                f"{self.host} refused the login of {user}: {error}; check {remedy}, and run "
                "`spamlr imap add` again"
            ) from error
        capabilities = b" ".join(self.run_command(self.capability))
        self.capabilities = tuple(capabilities.decode().upper().split())
        if self.has_capability("ID"):
            with suppress(ImapCommandError):
                self.run_command(self.xatom, "ID", f'("name" "spamlr" "version" "{__version__}")')

    def _run_sasl(self, mechanism: str, response: str) -> tuple[str, Any]:
        responses = iter([response.encode()])  # a second challenge only describes a failure
        return self.authenticate(mechanism, lambda _: next(responses, b""))


def _create_tls_context() -> ssl.SSLContext:
    """Return a context that verifies the chain and the host name, but allows a plain private CA."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # `openssl req -x509` omits keyUsage
    return context


def quote_string(value: bytes) -> bytes:
    """Return `value` as an IMAP quoted string."""
    return b'"' + re.sub(rb'[\\"]', rb"\\\g<0>", value) + b'"'


@contextmanager
def open_connection(
    address: AccountAddress, credentials: Credentials, throttle: ServerThrottle
) -> Iterator[ImapConnection]:
    """Connect and log in, over TLS with a verified certificate unless `address` is loopback."""
    throttle.wait_for_backoff()
    secret, connection = credentials.get_secret(), None
    try:
        connection = ImapConnection(address, throttle)
        connection.ensure_tls()
        connection.authenticate_user(secret, credentials.oauth2)
        yield connection
        with suppress(OSError, imaplib.IMAP4.error):
            connection.logout()
    except ssl.SSLCertVerificationError as error:
        raise SpamlrError(
            f"the certificate of {address.host} is not trusted ({error.verify_message}); "
            "check the host name or, for a private certificate authority, set SSL_CERT_FILE"
        ) from error
    except (OSError, imaplib.IMAP4.error) as error:
        cause = str(error).rpartition("=> ")[2]
        raise ImapConnectionError(
            f"the connection to {address.host} dropped ({cause}); try again later"
            if connection
            else f"cannot reach {address.host} ({cause}); check the address and the network"
        ) from error
    finally:
        if connection:
            with suppress(OSError):
                connection.shutdown()
