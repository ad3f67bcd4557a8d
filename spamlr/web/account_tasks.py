"""The job functions that connect to an IMAP account."""

from spamlr.errors import SpamlrError
from spamlr.imap import oauth
from spamlr.imap.accounts import add_account, remove_account
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.connection import Credentials
from spamlr.imap.credentials import check_keyring, make_stored_credentials
from spamlr.imap.state.accounts import load_accounts
from spamlr.imap.state.settings import AccountSettings
from spamlr.imap.sync.session import SyncSession
from spamlr.imap.sync.summary import SyncSummary
from spamlr.web.jobs import Progress, Report
from spamlr.web.tasks import open_repository


def connect_account(
    home: str, url: str, settings: AccountSettings, password: str, report: Report
) -> SyncSummary:
    """Add the account `url`, train on it, and return what a sync would move."""
    secret = password
    if settings.password_command:
        credentials, secret = make_stored_credentials(url, settings), ""
    else:
        check_keyring()
        credentials = Credentials(lambda: password)
        if settings.client_id:
            settings = settings._replace(authority=settings.authority or oauth.DEFAULT_AUTHORITY)
            tokens = oauth.run_device_flow(
                settings.authority, settings.client_id, lambda text: report(Progress(text))
            )
            credentials = Credentials(lambda: tokens.access_token, oauth2=True)
            secret = tokens.refresh_token
    add_account(_open_session(home, url, report, credentials), settings, secret)
    return sync_account(home, url, False, report)


def sync_account(home: str, url: str, move: bool, report: Report) -> SyncSummary:
    """Sync the account `url` once."""
    _open_session(home, url, report).sync_account(move, summary := SyncSummary())
    return summary


def apply_answers(home: str, report: Report) -> None:
    """Move each account's mail that the user has labeled, or has a rule for.

    One account's error is raised only after the others are done.
    """
    errors = []
    for url, settings in load_accounts(open_repository(home).directory).items():
        if settings.added_at:
            try:
                _open_session(home, url, report).move_answered_mail()
            except SpamlrError as error:
                errors.append(str(error))
    if errors:
        raise SpamlrError("; ".join(errors))


def return_message(home: str, url: str, id: str, folder: str, report: Report) -> None:
    """Move message `id` of the account `url` back to `folder`."""
    _open_session(home, url, report).return_message(id, folder)


def disconnect_account(home: str, url: str, report: Report) -> str:
    """Remove the account `url`."""
    directory = open_repository(home).directory
    if settings := load_accounts(directory).get(url):
        remove_account(directory, url, settings)
    return "Removed the account. Its mail, and what was learned from it, remain."


def _open_session(
    home: str, url: str, report: Report, credentials: Credentials | None = None
) -> SyncSession:
    repository = open_repository(home)
    credentials = credentials or make_stored_credentials(
        url, load_accounts(repository.directory)[url]
    )
    address = AccountAddress.from_text(url)
    return SyncSession(repository, address, credentials, lambda text: report(Progress(text)))
