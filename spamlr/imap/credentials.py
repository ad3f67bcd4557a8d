"""An account's secret, from a password command or the system keyring. It is never in a file."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, takewhile

lazy from keyring import backend, core
lazy from keyring.backend import KeyringBackend

from spamlr.errors import SpamlrError
from spamlr.imap import oauth
from spamlr.imap.client.connection import Credentials
from spamlr.imap.state.settings import AccountSettings

MAX_ENTRY_LENGTH = 1200  # characters: the limit on Windows, which a refresh token can exceed
_KEYRING_SERVICE = "spamlr"


def make_command_credentials(command: str, oauth2: bool) -> Credentials:
    """Return credentials whose secret is the first line that the shell `command` prints."""

    def run_password_command() -> str:
        result = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, text=True, errors="replace"
        )
        if result.returncode or not result.stdout.strip():
            raise SpamlrError("the password command failed or printed nothing; test it in a shell")
        return result.stdout.removeprefix("\ufeff").splitlines()[0]

    return Credentials(run_password_command, oauth2)


def make_stored_credentials(url: str, settings: AccountSettings) -> Credentials:
    """Return the credentials that `imap add` configured for account `url`."""
    if settings.password_command:
        return make_command_credentials(settings.password_command, bool(settings.oauth2))
    if not settings.client_id:
        return Credentials(partial(_load_secret, url))

    def fetch_access_token() -> str:
        refresh_token = _load_secret(url)
        tokens = oauth.refresh_tokens(settings.authority, settings.client_id, refresh_token)
        if tokens.refresh_token != refresh_token:
            store_secret(url, tokens.refresh_token)
        return tokens.access_token

    return Credentials(fetch_access_token, oauth2=True)


def check_keyring() -> None:
    """Raise SpamlrError if the keyring is unusable. Call this before prompting for a secret."""
    with _open_keyring() as keyring:
        keyring.get_password(_KEYRING_SERVICE, _KEYRING_SERVICE)


def store_secret(url: str, secret: str) -> None:
    """Replace the keyring entries of account `url` with the chunks of `secret`."""
    with _open_keyring() as keyring:
        previous_count = len(_load_chunks(keyring, url, _get_service_name))
        offsets = range(0, len(secret), MAX_ENTRY_LENGTH)
        for index, offset in enumerate(offsets):
            name = _get_entry_name(url, index)
            keyring.set_password(
                _get_service_name(name), name, secret[offset : offset + MAX_ENTRY_LENGTH]
            )
        for index in range(len(offsets), previous_count):
            name = _get_entry_name(url, index)
            keyring.delete_password(_get_service_name(name), name)
        for index in range(len(_load_chunks(keyring, url, _get_shared_service_name))):
            keyring.delete_password(_KEYRING_SERVICE, _get_entry_name(url, index))


def delete_secret(url: str) -> None:
    """Delete the keyring entries of account `url`."""
    store_secret(url, "")


def _load_secret(url: str) -> str:
    with _open_keyring() as keyring:
        for get_service in _get_service_name, _get_shared_service_name:
            if secret := "".join(_load_chunks(keyring, url, get_service)):
                return secret
    raise SpamlrError("the keyring has no secret for this account; run `spamlr imap add` again")


def _load_chunks(keyring: KeyringBackend, url: str, get_service: Callable[[str], str]) -> list[str]:
    names = (_get_entry_name(url, index) for index in count())
    chunks = (keyring.get_password(get_service(name), name) or "" for name in names)
    return list(takewhile(bool, chunks))


def _get_service_name(entry_name: str) -> str:
    """Each entry has its own service, since Windows loses concurrent writes under a shared one."""
    return f"{_KEYRING_SERVICE} {entry_name}"


def _get_shared_service_name(entry_name: str) -> str:
    """Release 0.2.0 stored every entry under one service."""
    return _KEYRING_SERVICE


def _get_entry_name(url: str, index: int) -> str:
    return f"{url} {index + 1}" if index else url


@contextmanager
def _open_keyring() -> Iterator[KeyringBackend]:
    """Yield the configured backend, else a recommended one. Never fall back to a plaintext file."""
    try:
        core.init_backend(core.recommended)
        yield core.get_keyring()
    except Exception as error:  # each backend has its own exception types
        with suppress(KeyError):  # else a Secret Service that starts later is never found
            backend.get_all_keyring.reset()
        raise SpamlrError(
            f"the system keyring is missing or locked ({type(error).__name__}); unlock it, or "
            'give `spamlr imap add` a --password-command, such as "pass mail"'
        ) from error
