"""`spamlr imap add`, `service` and `remove`."""

import re
import sys
from contextlib import suppress

import click

from spamlr.cli.commands.imap.options import add_login_options, prompt_for_secret, select_accounts
from spamlr.cli.commands.imap.sync import sync_and_report
from spamlr.cli.options import get_data_directory, home_option, open_repository
from spamlr.cli.terminal import print_message
from spamlr.errors import SpamlrError
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.state.accounts import load_accounts
from spamlr.imap.state.settings import AccountSettings
from spamlr.imap.sync.summary import SyncSummary
from spamlr.mail.sanitize import sanitize_text
from spamlr.service.model_repository import ModelRepository
lazy from spamlr.imap import autostart, oauth
lazy from spamlr.imap.accounts import add_account, remove_account
lazy from spamlr.imap.client.connection import Credentials
lazy from spamlr.imap.credentials import check_keyring, make_stored_credentials
lazy from spamlr.imap.sync.session import SyncSession
lazy from spamlr.imap.sync.train import TrainingOptions


@click.command("add")
@click.argument("account")
@click.option("--unsure", metavar="FOLDER", help='Move unsure mail here; "" for nowhere.')
@click.option(
    "--daily-limit",
    type=click.IntRange(1),
    metavar="MB",
    help=f"The most to download in 24 hours. [default: {AccountSettings().daily_limit_mb}]",
)
@click.option(
    "--digest",
    type=click.Choice(["daily", "weekly", "off"]),
    help="Put a summary in the Inbox. [default: off]",
)
@click.option("--client-id", metavar="ID", help="Sign in to Microsoft as this app of yours.")
@click.option("--authority", metavar="URL", help="Where that app signs in, if it has one tenant.")
@add_login_options
def add_command(
    account: str,
    unsure: str | None,
    daily_limit: int | None,
    digest: str | None,
    client_id: str | None,
    authority: str | None,
    password_command: str | None,
    oauth2: bool,
) -> None:
    """Add an account, train on it, and show what would be moved.

    The password goes into the system keyring, unless a command prints it. Run this again to
    change a setting.

    \b
    Example:
      spamlr imap add me@gmail.com
      spamlr imap add imaps://me@imap.example.org --password-command "pass mail" --unsure Unsure
    """
    if (oauth2 and not password_command) or (client_id and password_command):
        raise click.UsageError("give either --client-id, or --oauth2 with a --password-command")
    ((url, previous),) = select_accounts(open_repository(), account).items()
    repository, address = open_repository(may_create_store=True), AccountAddress.from_text(url)
    settings = previous._replace(
        name=account.strip() if previous.name == url else previous.name,
        daily_limit_mb=daily_limit or previous.daily_limit_mb,
        digest=digest or previous.digest,
        authority=authority or previous.authority,
    )
    if password_command:
        if re.match(r"\s*(echo|printf) [^$`<]*$", password_command):
            print_message("That command contains the password, and is stored in plaintext.")
        settings = settings._replace(password_command=password_command, oauth2=oauth2, client_id="")
        credentials, secret = make_stored_credentials(url, settings), ""
    elif not client_id and _has_valid_credentials(repository, address, previous):
        credentials, secret = make_stored_credentials(url, settings), ""
    else:
        settings = settings._replace(password_command="", client_id=client_id or settings.client_id)
        settings, credentials, secret = _prompt_for_credentials(address, settings)

    if unsure is None and not (previous.added_at or password_command) and sys.stdin.isatty():
        question = "Keep unsure mail in a folder of its own, named Unsure?"
        unsure = "Unsure" if click.confirm(question, default=True, err=True) else ""
    if unsure is not None:
        settings = settings._replace(unsure_folder=unsure.strip())
    session = SyncSession(repository, address, credentials, print_message)
    add_account(session, settings, secret)
    print_message(f"Added {settings.name}. This first sync moves nothing.")
    sync_and_report(session, move=False, summary=SyncSummary(), options=TrainingOptions())
    if not settings.unsure_folder:
        print_message(
            "To give unsure mail a folder of its own, run this again with --unsure Unsure."
        )
    print_message("To filter from now on, run `spamlr imap service`.")


def _has_valid_credentials(
    repository: ModelRepository, address: AccountAddress, settings: AccountSettings
) -> bool:
    if settings.added_at:
        credentials = make_stored_credentials(address.url, settings)
        session = SyncSession(repository, address, credentials, print_message)
        with suppress(SpamlrError), session.open_mailbox():
            return True
    return False


def _prompt_for_credentials(
    address: AccountAddress, settings: AccountSettings
) -> tuple[AccountSettings, Credentials, str]:
    """Return the updated `settings`, the credentials, and the secret to put in the keyring."""
    provider = address.provider
    if not (settings.client_id or (provider and provider.oauth_only)):
        if provider:
            print_message(f"{provider.name}: {provider.password_help}")
        check_keyring()
        password = prompt_for_secret(address)
        return settings, Credentials(lambda: password), password
    if not settings.client_id:
        for line in oauth.REGISTRATION_INSTRUCTIONS:
            print_message(line)
        if not sys.stdin.isatty():
            raise click.UsageError("pass the client ID as --client-id")
        settings = settings._replace(client_id=click.prompt("Client ID", err=True).strip())
    check_keyring()
    settings = settings._replace(authority=settings.authority or oauth.DEFAULT_AUTHORITY)
    tokens = oauth.run_device_flow(settings.authority, settings.client_id, print_message)
    return settings, Credentials(lambda: tokens.access_token, oauth2=True), tokens.refresh_token


@click.command("service")
@click.option("--remove", is_flag=True, help="Stop it, and uninstall it.")
@home_option
def service_command(remove: bool) -> None:
    """Run `imap watch --move` in the background, now and from every login on.

    \b
    Example:
      spamlr imap service
    """
    directory = get_data_directory()
    manager = autostart.get_autostart_manager(directory.path)
    if remove:
        is_installed = manager.path.exists()
        if is_installed:
            manager.remove()
        click.echo("Stopped and removed the service." if is_installed else "There is no service.")
        return
    if not any(settings.added_at for settings in load_accounts(directory).values()):
        raise SpamlrError("no account has been added; run `spamlr imap add ADDRESS` first")
    error = manager.install()
    click.echo(f"Installed {sanitize_text(str(manager.path))}")
    if error:
        print_message(
            f"It is not running yet ({error}). Until it is, run `spamlr imap watch --move`."
        )
    else:
        print_message(
            "It is running. `spamlr status` shows each account; "
            f"for more, see {manager.log_location}"
        )


@click.command("remove")
@click.argument("account", required=False)
@home_option
def remove_command(account: str | None) -> None:
    """Remove an account and its password. Its mail and the training remain.

    \b
    Example:
      spamlr imap remove me@gmail.com
    """
    repository = open_repository()
    ((url, settings),) = select_accounts(repository, account, "remove").items()
    if url not in load_accounts(repository.directory):
        raise SpamlrError(f"there is no account {settings.name}; `spamlr status` lists them")
    remove_account(repository.directory, url, settings)
    click.echo(f"Removed {sanitize_text(settings.name)}.")
    if settings.unsure_folder:
        print_message(f"Its folder {settings.unsure_folder} remains on the server, with its mail.")
