"""Syncing each account, in its own thread, whenever its folders or the model change."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, repeat

from spamlr.errors import SpamlrError, StoreError
from spamlr.imap.client.errors import AuthenticationError, ImapCommandError, UnknownUserError
from spamlr.imap.client.folders import INBOX
from spamlr.imap.client.mailbox import ImapMailbox
from spamlr.imap.state.database import hold_watcher_lock, list_account_urls
from spamlr.imap.state.types import WATCHED_ROLES
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.session import SyncSession
from spamlr.imap.sync.summary import SyncSummary

IDLE_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 15  # for a server without IDLE
FULL_SCAN_INTERVAL_SECONDS = 15 * 60
SKIP_RETRY_DELAYS_SECONDS = 10, 60, 300, 900, 3600, 6 * 3600
LOGIN_RETRY_DELAYS_SECONDS = 15, 60, 300, 900, 3600
"""At most four refused logins in any 15 minutes, which is below the usual lockout thresholds."""
OUTAGE_RETRY_DELAYS_SECONDS = 1, 2, 4, 8, 15, 30, 60, 120, 300
ACCOUNT_POLL_INTERVAL_SECONDS = 2


def run_account_threads(
    get_accounts: Callable[[], dict[str, float]], worker: Callable[[str, Callable[[], bool]], None]
) -> None:
    """Run `worker` in a thread for each account, and return when all the threads have exited.

    `get_accounts` maps each URL to its `added_at`, so adding an account again restarts its thread.
    `worker` receives the URL, and a function that returns False once its thread is superseded.
    """
    threads: dict[tuple[str, float], threading.Thread] = {}

    def is_current(url: str, added_at: float) -> bool:
        return accounts.get(url) == added_at

    while True:
        accounts = get_accounts()
        for url, added_at in accounts.items() - threads.keys():
            arguments = url, partial(is_current, url, added_at)
            threads[url, added_at] = threading.Thread(target=worker, args=arguments, daemon=True)
            threads[url, added_at].start()
        if not (alive := [threads[item] for item in accounts.items() if threads[item].is_alive()]):
            return
        alive[0].join(ACCOUNT_POLL_INTERVAL_SECONDS)


def watch_account(
    session: SyncSession,
    move: bool,
    report_summary: Callable[[SyncSummary], None],
    is_current: Callable[[], bool],
    is_added: bool,
) -> None:
    """Sync while `is_current`. If `is_added`, or after one login, retry through any failure."""
    directory, url = session.repository.directory, session.address.url
    has_state = is_added
    outage_delays = _repeat_last(OUTAGE_RETRY_DELAYS_SECONDS)
    login_delays = _repeat_last(LOGIN_RETRY_DELAYS_SECONDS)

    def should_continue() -> bool:  # a sync would recreate a removed account's state
        return is_current() and (url in list_account_urls(directory) or not has_state)

    with hold_watcher_lock(directory, url) if move else nullcontext():
        while should_continue():
            try:
                with session.record_errors(), session.open_mailbox() as mailbox:
                    login_delays = _repeat_last(LOGIN_RETRY_DELAYS_SECONDS)
                    for _ in _iter_runs(session, mailbox, move, report_summary, should_continue):
                        has_state, outage_delays = True, _repeat_last(OUTAGE_RETRY_DELAYS_SECONDS)
            except StoreError:
                raise
            except SpamlrError as error:
                if not (is_added or session.has_logged_in or isinstance(error, UnknownUserError)):
                    raise
                delay = next(
                    login_delays if isinstance(error, AuthenticationError) else outage_delays
                )
                session.notify(f"{error} (trying again in {delay:,} s)")
                time.sleep(delay)


def _iter_runs(
    session: SyncSession,
    mailbox: ImapMailbox,
    move: bool,
    report_summary: Callable[[SyncSummary], None],
    should_continue: Callable[[], bool],
) -> Iterator[None]:
    """Yield after each run on `mailbox`, and wait for a reason to start the next."""
    directory, skip_list = session.repository.directory, session.skip_list
    skip_delays = _repeat_last(SKIP_RETRY_DELAYS_SECONDS)
    next_full_scan_at, next_retry_at = 0.0, math.inf
    while should_continue():
        now, reported_count = time.monotonic(), len(skip_list.reported_messages)
        if now >= next_retry_at:
            skip_list.retry_messages()
            next_retry_at = math.inf
        if full_scan := now >= next_full_scan_at:
            next_full_scan_at = now + FULL_SCAN_INTERVAL_SECONDS
        summary = SyncSummary()
        try:
            context = session.run_stages(mailbox, move, summary, full_scan=full_scan)
        finally:
            report_summary(summary)
        yield
        if len(skip_list.reported_messages) > reported_count:  # a new failure may pass soon
            skip_delays, next_retry_at = _repeat_last(SKIP_RETRY_DELAYS_SECONDS), math.inf
        if skip_list.messages and next_retry_at == math.inf:
            next_retry_at = time.monotonic() + next(skip_delays)
        model_version = directory.get_model_version()
        while (timeout := min(next_full_scan_at, next_retry_at) - time.monotonic()) > 0:
            if model_version != directory.get_model_version() or _poll_for_change(context, timeout):
                break


def _repeat_last(delays: tuple[int, ...]) -> Iterator[int]:
    return chain(delays, repeat(delays[-1]))


def _poll_for_change(context: SyncContext, timeout: float) -> bool:
    """Return whether a watched folder changed since the run, or during one IDLE period."""
    mailbox, excluded = context.mailbox, {INBOX, *context.failed_folders}
    for folder in context.folders:
        if folder.role in WATCHED_ROLES and folder.name not in excluded:
            with suppress(ImapCommandError):
                status = mailbox.get_folder_status(folder.name)
                if status != mailbox.initial_statuses.get(folder.name):
                    return True
    if mailbox.select_folder(INBOX) != mailbox.initial_statuses[INBOX]:
        return True
    if mailbox.connection.has_capability("IDLE"):
        with suppress(ImapCommandError):
            return mailbox.connection.wait_for_change(min(timeout, IDLE_TIMEOUT_SECONDS))
    time.sleep(min(timeout, POLL_INTERVAL_SECONDS))
    return False
