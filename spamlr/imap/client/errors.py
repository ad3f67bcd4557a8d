"""IMAP errors, by how the caller should recover."""

from spamlr.errors import SpamlrError


class ImapConnectionError(SpamlrError):
    """The server is unreachable or stopped responding. Retry later."""


class AuthenticationError(SpamlrError):
    """The password or OAuth token is invalid. A quick retry could lock the account."""


class UnknownUserError(AuthenticationError):
    """Proton Bridge reports this for a wrong password, and also while it starts."""


class ImapCommandError(SpamlrError):
    """The server rejected one command. The connection is still usable."""


class TransientCommandError(ImapCommandError):
    """The server rejected one command, and said that the cause will pass."""


class ServerBusyError(SpamlrError):
    """The server keeps rejecting commands for a cause that will pass. Retry later."""
