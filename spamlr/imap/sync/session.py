"""Running the stages of a sync on one account, with reconnection and error recording."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from spamlr.errors import SpamlrError, StoreError
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.connection import Credentials, ServerThrottle, open_connection
from spamlr.imap.client.errors import ImapConnectionError
from spamlr.imap.client.mailbox import ImapMailbox
from spamlr.imap.state.database import list_account_urls, open_sync_state
from spamlr.imap.sync.answers import apply_answers
from spamlr.imap.sync.backlog import download_backlog
from spamlr.imap.sync.context import SkipList, SyncContext
from spamlr.imap.sync.digest import append_digest
from spamlr.imap.sync.filtering import filter_inbox
from spamlr.imap.sync.move import record_interrupted_moves, return_message, undo_last_moves
from spamlr.imap.sync.policy import describe_folders
from spamlr.imap.sync.quota import DownloadQuota
from spamlr.imap.sync.scan import scan_folders
from spamlr.imap.sync.summary import SyncSummary
from spamlr.imap.sync.train import TrainingOptions, train_account
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import create_store

# Consecutive retries without progress: enough to isolate two messages that cause a disconnect.
MAX_RETRY_COUNT = 6
DEFAULT_OPTIONS = TrainingOptions()


class SyncSession:
    """One account and its model. Progress messages go to `notify`."""

    def __init__(
        self,
        repository: ModelRepository,
        address: AccountAddress,
        credentials: Credentials,
        notify: Callable[[str], None],
    ) -> None:
        self.repository, self.address, self.notify = repository, address, notify
        self.skip_list = SkipList()
        self.has_logged_in = False
        self._credentials, self._throttle = credentials, ServerThrottle(notify)
        self._has_described_folders = False

    def sync_account(
        self,
        move: bool,
        summary: SyncSummary,
        options: TrainingOptions = DEFAULT_OPTIONS,
    ) -> None:
        """Connect and call `run_stages`, reconnecting if the connection drops."""
        retry_count = 0
        with self.record_errors():
            while True:
                initial_count = summary.processed_count
                try:
                    with self.open_mailbox() as mailbox:
                        self.run_stages(mailbox, move, summary, options=options)
                    return
                except ImapConnectionError:
                    if summary.processed_count > initial_count:
                        retry_count = 0
                    if not self.has_logged_in or retry_count == MAX_RETRY_COUNT:
                        raise
                    self.notify("The connection dropped; reconnecting.")
                    time.sleep(retry_count / 2)
                    retry_count += 1

    def undo_moves(self) -> int:
        """Restore the last run's moved messages to the Inbox, and return their count."""
        with self._open_scanned_context() as context:
            return undo_last_moves(context)

    def move_answered_mail(self) -> None:
        """Move the mail that the user has labeled or made a rule for, and no other."""
        with self._open_scanned_context() as context:
            apply_answers(context, move=True)

    def return_message(self, id: str, folder: str) -> None:
        """Move the untrained message `id` back to `folder`."""
        with self._open_scanned_context() as context:
            return_message(context, id, folder)

    def run_stages(
        self,
        mailbox: ImapMailbox,
        move: bool,
        summary: SyncSummary,
        *,
        full_scan: bool = True,
        options: TrainingOptions = DEFAULT_OPTIONS,
    ) -> SyncContext:
        """Scan, download, train and filter. The account saves the `ham_folders` of `options`."""
        with self._open_context(mailbox, summary, options.ham_folders) as context:
            state = context.state
            is_first_run = not state.folders.get_cursors()
            if not self._has_described_folders and (is_first_run or not move):
                self._has_described_folders = True
                for line in describe_folders(context.folders):
                    self.notify(line)
            scan_folders(context, full_scan)
            download_backlog(context)
            record_interrupted_moves(context)
            if train_account(context, options, full_scan):
                download_backlog(context)
                train_account(context, options, full_scan=False)
            filter_inbox(context, move)
            apply_answers(context, move)
            if move:
                append_digest(context)
            if summary.busy_error:
                raise summary.busy_error
            state.account.update_settings(last_sync_at=time.time())
            return context

    @contextmanager
    def open_mailbox(self) -> Iterator[ImapMailbox]:
        """Connect to the account's server, and log in."""
        with open_connection(self.address, self._credentials, self._throttle) as connection:
            self.has_logged_in = True
            yield ImapMailbox(connection)

    @contextmanager
    def record_errors(self) -> Iterator[None]:
        """Store any exception for `status`, and raise it as SpamlrError so other accounts run."""
        try:
            try:
                yield
            except SpamlrError:
                raise
            except Exception as error:
                raise SpamlrError(f"internal error {error!r}; please report it") from error
        except SpamlrError as error:
            directory, url = self.repository.directory, self.address.url
            if url in list_account_urls(directory):
                with (
                    suppress(StoreError),
                    open_sync_state(directory, url, exclusive=False) as state,
                ):
                    state.account.update_settings(last_error=str(error), last_error_at=time.time())
                    state.commit()
            raise

    @contextmanager
    def _open_scanned_context(self) -> Iterator[SyncContext]:
        with self.open_mailbox() as mailbox, self._open_context(mailbox, SyncSummary()) as context:
            scan_folders(context, full_scan=False)
            download_backlog(context)
            record_interrupted_moves(context)
            yield context

    @contextmanager
    def _open_context(
        self, mailbox: ImapMailbox, summary: SyncSummary, new_ham_folders: tuple[str, ...] = ()
    ) -> Iterator[SyncContext]:
        create_store(self.repository.directory)
        self.repository.validate_model_file()
        with open_sync_state(self.repository.directory, self.address.url) as state:
            settings = state.account.get_settings()
            quota = DownloadQuota(state.account, self._throttle)
            ham_folders = sorted({*settings.ham_folders, *new_ham_folders})
            folders = mailbox.list_folders(settings.unsure_folder, ham_folders)
            if missing := set(new_ham_folders).difference(folder.name for folder in folders):
                raise SpamlrError(f"the account has no folder {min(missing)}; check its name")
            state.account.update_settings(ham_folder_lines="\n".join(ham_folders))
            state.commit()
            try:
                yield SyncContext(
                    self.repository,
                    self.address,
                    mailbox,
                    folders,
                    state,
                    quota,
                    self.skip_list,
                    summary,
                    self.notify,
                )
                state.commit()
            finally:
                state.rollback()  # the uncommitted changes of a failed stage
                quota.record_usage()
                state.commit()
