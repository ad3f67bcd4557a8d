"""Resolving the ACCOUNT argument and the login options."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import click

from spamlr.cli.options import home_option
from spamlr.cli.terminal import print_message
from spamlr.errors import SpamlrError
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.state.accounts import load_accounts
from spamlr.imap.state.settings import AccountSettings
from spamlr.service.model_repository import ModelRepository
lazy from spamlr.imap.client.connection import Credentials
lazy from spamlr.imap.credentials import make_command_credentials, make_stored_credentials
lazy from spamlr.imap.sync.session import SyncSession


def add_login_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--password-command`, `--oauth2` and `--home` to `command`."""
    password_option = click.option(
        "--password-command", metavar="CMD", help="A command that prints the password."
    )
    oauth2_option = click.option(
        "--oauth2", is_flag=True, help="That secret is an OAuth2 access token."
    )
    return password_option(oauth2_option(home_option(command)))


def select_accounts(
    repository: ModelRepository, name: str | None, single_account_option: str = ""
) -> dict[str, AccountSettings]:
    """Return the account `name`, or all accounts, by URL.

    `single_account_option` names a given option or command that cannot apply to several accounts.
    """
    accounts = load_accounts(repository.directory)
    if name:
        urls = (url for url, settings in accounts.items() if settings.name.lower() == name.lower())
        try:
            url = next(urls, None) or AccountAddress.from_text(name).url
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        return {url: accounts.get(url, AccountSettings(name.strip()))}
    if not accounts:
        raise click.UsageError("there is no account yet; run `spamlr imap add ADDRESS`")
    if single_account_option and len(accounts) > 1:
        names = ", ".join(settings.name for settings in accounts.values())
        raise click.UsageError(
            f"{single_account_option} applies to one account; specify one of {names}"
        )
    return accounts


def create_session(
    repository: ModelRepository,
    url: str,
    settings: AccountSettings,
    is_multi_account: bool,
    password_command: str | None,
    oauth2: bool,
) -> SyncSession:
    """Return a session that uses `password_command`, else stored credentials, else a prompt."""
    address = AccountAddress.from_text(url)
    if password_command:
        credentials = make_command_credentials(password_command, oauth2)
    elif settings.added_at:
        credentials = make_stored_credentials(url, settings)
    elif is_multi_account:
        credentials = Credentials(partial(_raise_missing_secret, url))
    else:
        credentials = Credentials(cache(partial(prompt_for_secret, address, oauth2)), oauth2)
    prefix = f"{settings.name}: " if is_multi_account else ""
    return SyncSession(repository, address, credentials, lambda text: print_message(prefix + text))


def prompt_for_secret(address: AccountAddress, oauth2: bool = False) -> str:
    """Read a password, or with `oauth2` a token, from the terminal or from stdin."""
    prompt = f"{'Token' if oauth2 else 'Password'} for {address.user}"
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    if secret := sys.stdin.readline().rstrip("\r\n"):
        return secret
    raise SpamlrError("no password was given; type it on a terminal, or use --password-command")


def _raise_missing_secret(url: str) -> str:
    raise SpamlrError(f"no password is stored; run `spamlr imap add {url}`, or remove the account")
