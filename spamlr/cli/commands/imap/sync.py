"""`spamlr imap sync`, `watch` and `undo`."""

import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from spamlr.cli.commands.imap.options import add_login_options, create_session, select_accounts
from spamlr.cli.commands.imap.report import (
    print_account_heading,
    print_reported_messages,
    print_shortfall,
    print_totals,
    print_training_counts,
)
from spamlr.cli.options import open_repository
from spamlr.cli.terminal import format_count, print_error, print_message
from spamlr.errors import SpamlrError, StoreError
from spamlr.filesystem import open_private_file
from spamlr.imap.state.accounts import load_accounts
from spamlr.imap.state.database import open_sync_state
from spamlr.imap.state.settings import AccountSettings
from spamlr.imap.sync.summary import SyncSummary
lazy from spamlr.imap.autostart import get_startup_script_mtime
lazy from spamlr.imap.sync.session import SyncSession
lazy from spamlr.imap.sync.train import TrainingOptions
lazy from spamlr.imap.sync.watch import run_account_threads, watch_account

_account_argument = click.argument("account", required=False)
_move_option = click.option(
    "--move", is_flag=True, help="Move spam to Junk. Without it, nothing changes."
)


@click.command("sync")
@_account_argument
@_move_option
@click.option("--ham", multiple=True, metavar="FOLDER", help="Train on it as ham, from now on.")
@click.option("--trust-junk", is_flag=True, help="Train on all of Junk, even suspected ham.")
@click.option("--relearn", is_flag=True, help="Train again on mail that was undone or forgotten.")
@add_login_options
def sync_command(
    account: str | None,
    move: bool,
    ham: tuple[str, ...],
    trust_junk: bool,
    relearn: bool,
    **login_options: Any,
) -> None:
    """Train on every account, or one, and classify its new mail.

    Correct it by moving mail: into Junk is spam; out of Junk, to a ham folder, is ham.

    \b
    Example:
      spamlr imap sync --move
    """
    option = "--ham" if ham else _get_single_account_option(login_options)
    accounts, summary = select_accounts(open_repository(), account, option), SyncSummary()

    def sync_session(session: SyncSession) -> None:
        nonlocal summary
        # The accounts share their run ids, so that one undo reverts them all.
        summary = SyncSummary(summary.move_run_id, summary.training_run_id)
        sync_and_report(session, move, summary, TrainingOptions(ham, trust_junk, relearn))

    _run_for_accounts(accounts, sync_session, login_options)


def sync_and_report(
    session: SyncSession, move: bool, summary: SyncSummary, options: TrainingOptions
) -> None:
    """Run one sync and print `summary`. Its messages are printed even if the sync fails."""
    try:
        session.sync_account(move, summary, options)
    finally:
        print_reported_messages(summary)
    print_totals(session.repository, summary)


@click.command("undo")
@_account_argument
@add_login_options
def undo_command(account: str | None, **login_options: Any) -> None:
    """Restore the last run's moves to the Inbox, without training. Repeat it to go further back.

    \b
    Example:
      spamlr imap undo
    """
    repository = open_repository()
    accounts = select_accounts(repository, account, _get_single_account_option(login_options))
    if len(accounts) > 1:
        run_ids = {}
        for url in accounts:
            with open_sync_state(repository.directory, url, exclusive=False) as state:
                run_ids[url] = state.moves.get_last_run_id()
        last_run_id = max(run_ids.values())
        accounts = {url: accounts[url] for url in accounts if run_ids[url] == last_run_id}

    def undo_session(session: SyncSession) -> None:
        click.echo(f"Put {format_count(session.undo_moves(), 'message')} back in the Inbox.")

    _run_for_accounts(accounts, undo_session, login_options)


@click.command("watch")
@_account_argument
@_move_option
@click.option("--log", "log_path", hidden=True)  # for the Windows service, whose shell locks a log
@add_login_options
def watch_command(
    account: str | None, move: bool, log_path: str | None, **login_options: Any
) -> None:
    """Sync whenever mail arrives, until stopped.

    \b
    Example:
      spamlr imap watch --move
    """
    if log_path:
        descriptor = open_private_file(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        sys.stdout = sys.stderr = os.fdopen(descriptor, "a", 1, "utf-8", "replace")
    option = _get_single_account_option(login_options)
    accounts = select_accounts(open_repository(), account, option)
    repository, output_lock = open_repository(may_create_store=True), threading.Lock()
    watches_all_accounts = not (account or option)
    initial_script_mtime = get_startup_script_mtime()
    reported: set[tuple[str, str]] = set()

    def reload_accounts() -> dict[str, float]:
        nonlocal accounts
        if get_startup_script_mtime() != initial_script_mtime:
            return {}
        if watches_all_accounts:
            accounts = load_accounts(repository.directory)
        return {url: settings.added_at for url, settings in accounts.items()}

    def report_summary(name: str, summary: SyncSummary) -> None:
        with output_lock:
            for entries in summary.would_move.values():
                entries[:] = [
                    entry for entry in entries if (entry.sender, entry.subject) not in reported
                ]
                reported.update((entry.sender, entry.subject) for entry in entries)
            if summary.has_results():
                if len(accounts) > 1:
                    print_account_heading(name)
                print_reported_messages(summary)
                print_training_counts(summary)

    def run_worker(url: str, is_current: Callable[[], bool]) -> None:
        settings = accounts[url]
        session = create_session(repository, url, settings, len(accounts) > 1, **login_options)
        report = partial(report_summary, settings.name)
        try:
            watch_account(session, move, report, is_current, is_added=bool(settings.added_at))
        except SpamlrError as error:
            print_error(f"stopped watching {settings.name}: {error}")

    print_message("Watching; stop with Ctrl-C.")
    print_shortfall(repository)
    try:
        run_account_threads(reload_accounts, run_worker)
    except KeyboardInterrupt:
        print_message("Stopped.")
    else:
        raise click.exceptions.Exit(1)


def _get_single_account_option(login_options: dict[str, Any]) -> str:
    return "--password-command" if login_options["password_command"] else ""


def _run_for_accounts(
    accounts: dict[str, AccountSettings],
    function: Callable[[SyncSession], None],
    login_options: dict[str, Any],
) -> None:
    """Call `function` for each of `accounts`, and then exit with status 1 if any call failed."""
    repository = open_repository(may_create_store=True)
    is_multi_account, has_failed = len(accounts) > 1, False
    for url, settings in accounts.items():
        if is_multi_account:
            print_account_heading(settings.name)
        try:
            function(create_session(repository, url, settings, is_multi_account, **login_options))
        except StoreError:
            raise
        except SpamlrError as error:
            print_error(f"{settings.name}: {error}" if is_multi_account else str(error))
            has_failed = True
    if has_failed:
        raise click.exceptions.Exit(1)
