"""The second stage: download each queued message once, newest first, within the daily quota."""

import time
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import batched

from spamlr.errors import MailError, SpamlrError
from spamlr.features.sender_identity import identify_sender
from spamlr.imap.client.download import (
    MessageAttributes,
    fetch_attributes,
    fetch_headers,
    fetch_messages,
)
from spamlr.imap.client.errors import ImapCommandError, ServerBusyError
from spamlr.imap.client.folders import ImapFolder
from spamlr.imap.client.mailbox import MAX_UIDS_PER_COMMAND, make_since_criterion
from spamlr.imap.state.types import MessageFingerprint, PendingMessage
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.policy import MAX_PENDING_AGE_SECONDS, UNTRAINED_ROLES
from spamlr.mail.digest import is_digest
from spamlr.mail.headers import read_headers
from spamlr.mail.limits import MAX_HEADER_BYTES
from spamlr.mail.message import parse_addresses
from spamlr.mail.parser import normalize_newlines, parse_message
from spamlr.service.store_access import pack_message_tokens
from spamlr.sources.folder_roles import FolderRole

MAX_DISCONNECT_COUNT = 3  # while fetching one message, before it is skipped
MAX_DISPLAYED_FIELD_LENGTH = 200
NEW_MAIL_DAYS = 8

_AGE_LIMITS_DAYS = NEW_MAIL_DAYS, 30, 90, 365, 3 * 365, None
"""Every folder is downloaded back to one limit before any is downloaded to the next."""
_ROLE_ORDER = (
    *UNTRAINED_ROLES,
    FolderRole.JUNK,
    FolderRole.UNSURE,
    FolderRole.INBOX,
    FolderRole.ARCHIVE,
    FolderRole.HAM,
    FolderRole.ALL,  # last, because it duplicates the others
)
_FINGERPRINT_FIELDS = ["message-id", "date"]
_RECIPIENT_FIELDS = ["to", "cc", "bcc"]


def download_backlog(context: SyncContext) -> None:
    """Download the queued messages. Those beyond the quota stay queued for a later run."""
    backlog = {
        folder: context.list_pending_uids(folder.name)
        for folder in sorted(context.folders, key=lambda folder: _ROLE_ORDER.index(folder.role))
    }
    total_count = sum(map(len, backlog.values()))
    if total_count > MAX_UIDS_PER_COMMAND and not context.quota.is_exhausted(for_old_mail=True):
        context.notify(f"Reading {total_count:,} messages, the newest first…")
    for max_age_days in _AGE_LIMITS_DAYS:
        for folder, uids in backlog.items():
            if not uids or folder.name in context.failed_folders:
                continue
            try:
                if not _download_folder(context, folder, uids, max_age_days):
                    context.summary.deferred_count = sum(map(len, backlog.values()))
                    return
            except ServerBusyError as error:  # the messages stay queued, and the run goes on
                context.skip_list.disconnect_counts.clear()
                context.summary.busy_error = error
                uids.clear()
            except ImapCommandError as error:
                context.skip_folder(folder.name, error)


def _download_folder(
    context: SyncContext, folder: ImapFolder, remaining_uids: set[int], max_age_days: int | None
) -> bool:
    """Process and remove the `remaining_uids` up to `max_age_days`. Return False at the quota."""
    skip_list, is_old_mail = context.skip_list, max_age_days != NEW_MAIL_DAYS
    if context.quota.is_exhausted(is_old_mail):
        return False
    context.mailbox.select_folder(folder.name)
    # Untrained folders have no age limit: their headers are small, and every correspondent must
    # be known before a message is moved.
    uids = remaining_uids
    if max_age_days and folder.role not in UNTRAINED_ROLES:
        criteria = f"UID {min(uids)}:{max(uids)} {make_since_criterion(max_age_days)}"
        uids = uids & context.mailbox.search_uids(criteria)
    for batch in _iter_batches(context, folder, uids):
        folder_uids = [(folder.name, uid) for uid in batch]
        skip_list.disconnect_counts.update(folder_uids)  # reverted unless the connection drops
        for processed_uids in _process_batch(context, folder, batch):
            remaining_uids -= processed_uids
            context.summary.processed_count += len(processed_uids)
            is_exhausted = context.quota.is_exhausted(is_old_mail)
            context.state.commit()
            if is_exhausted:
                break
        skip_list.disconnect_counts -= Counter(folder_uids)
        if is_exhausted:
            return False
        if len(batch) == MAX_UIDS_PER_COMMAND and skip_list.messages.issuperset(folder_uids):
            raise ImapCommandError(f"FETCH failed for {len(batch)} consecutive messages")
    return True


def _iter_batches(
    context: SyncContext, folder: ImapFolder, uids: set[int]
) -> Iterator[tuple[int, ...]]:
    """Yield `uids`, highest first. One in flight at a disconnect is retried alone, then skipped."""
    skip_list = context.skip_list
    disconnect_counts = {
        uid: skip_list.disconnect_counts[folder.name, uid] for uid in sorted(uids, reverse=True)
    }
    for uid in filter(disconnect_counts.get, disconnect_counts):
        if disconnect_counts[uid] < MAX_DISCONNECT_COUNT:
            yield (uid,)
        elif (folder.name, uid) not in skip_list.messages:
            context.skip_message(folder.name, uid, "the server disconnects when it is fetched")
    other_uids = [uid for uid, count in disconnect_counts.items() if not count]
    yield from batched(other_uids, MAX_UIDS_PER_COMMAND, strict=False)


def _process_batch(
    context: SyncContext, folder: ImapFolder, uids: tuple[int, ...]
) -> Iterator[set[int]]:
    """Record the messages `uids`, yielding the processed UIDs after each download."""
    mailbox, folders = context.mailbox, context.state.folders
    results = fetch_attributes(mailbox, uids)
    attributes = {uid: item for uid, item in results.items() if isinstance(item, MessageAttributes)}
    for uid in results.keys() - attributes.keys():
        context.skip_message(folder.name, uid, results[uid])
    if omitted_uids := set(uids) - results.keys():
        existing_uids = mailbox.list_uids()
        folders.dequeue_uids(folder.name, omitted_uids - existing_uids)
        for uid in omitted_uids & existing_uids:
            context.skip_message(folder.name, uid, "the server omitted it from the FETCH response")

    unknown_uids = attributes.keys() - _match_fingerprints(context, folder, attributes)
    yield set(uids) - unknown_uids
    sizes = {uid: attributes[uid].size for uid in unknown_uids}
    for batch in fetch_messages(mailbox, sizes, context.quota.batch_bytes):
        for uid, data in batch.items():
            try:
                if isinstance(data, SpamlrError):
                    raise data
                _record_message(context, folder, uid, attributes[uid], data)
            except (MailError, ImapCommandError) as error:
                context.skip_message(folder.name, uid, error)
        finished = (uid for uid, data in batch.items() if not isinstance(data, ImapCommandError))
        folders.dequeue_uids(folder.name, finished)
        yield set(batch)


def _match_fingerprints(
    context: SyncContext, folder: ImapFolder, attributes: dict[int, MessageAttributes]
) -> set[int]:
    """Record and return the UIDs that need no body: known messages, and untrained folders'."""
    state = context.state
    is_untrained, is_all_mail = folder.role in UNTRAINED_ROLES, folder.role == FolderRole.ALL
    candidate_uids = [
        uid
        for uid, (size, arrival) in attributes.items()
        if is_untrained
        or (
            state.messages.has_attributes(size, arrival, ignore_arrival=is_all_mail)
            and not state.locations.get_key(folder.name, uid)
        )
    ]
    is_sent = folder.role == FolderRole.SENT
    names = [*_FINGERPRINT_FIELDS, "from", *_RECIPIENT_FIELDS] if is_sent else _FINGERPRINT_FIELDS
    processed_uids = set(candidate_uids if is_untrained else ())
    for uid, data in fetch_headers(context.mailbox, candidate_uids, names).items():
        try:
            if isinstance(data, SpamlrError):
                raise data
            headers = _parse_headers(data)
        except (MailError, ImapCommandError) as error:
            if is_untrained:
                context.skip_message(folder.name, uid, error)
            continue
        fingerprint = _compute_fingerprint(headers, attributes[uid])
        key = state.messages.find_key(
            fingerprint,
            ignore_arrival=is_all_mail,
            include_placeholders=is_untrained or is_all_mail,
        )
        if not key and not is_untrained:
            continue
        if not key and fingerprint.header_hash:
            key = state.messages.add_placeholder(fingerprint)
        if key:
            state.locations.add_location(folder.name, uid, key)
        processed_uids.add(uid)
        state.folders.dequeue_uids(folder.name, [uid])
        if is_sent:
            authors = parse_addresses(headers.get("from", ""))
            recipients = parse_addresses(",".join(headers.get(n, "") for n in _RECIPIENT_FIELDS))
            state.addresses.count_addresses(authors, is_own=True)
            state.addresses.count_addresses(set(recipients).difference(authors), is_own=False)
    return processed_uids


def _parse_headers(data: bytes) -> dict[str, str]:
    data = normalize_newlines(data[: 2 * MAX_HEADER_BYTES])
    headers, _ = read_headers(data, 0, len(data))
    return headers


def _compute_fingerprint(
    headers: dict[str, str], attributes: MessageAttributes
) -> MessageFingerprint:
    text = "".join(headers.get(name, "") for name in _FINGERPRINT_FIELDS)
    header_hash = _hash_text("".join(text.split())) if text else None
    return MessageFingerprint(attributes.size, attributes.arrival, header_hash)


def _hash_text(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]


def _record_message(
    context: SyncContext, folder: ImapFolder, uid: int, attributes: MessageAttributes, data: bytes
) -> None:
    state, arrival = context.state, attributes.arrival
    is_pending = folder.role == FolderRole.INBOX and arrival > time.time() - MAX_PENDING_AGE_SECONDS
    is_pending &= not is_digest(data)
    try:
        message = parse_message(data)
        fingerprint = _compute_fingerprint(_parse_headers(data), attributes)
        id = message.compute_content_hash()
        tokens = pack_message_tokens(message) if is_pending else b""
    except MailError:
        raise
    except Exception as error:  # one message must not stop the account's sync
        raise MailError(f"internal error {error!r}; please report it") from error
    # `last_hop` distinguishes a second delivery from a moved message. A copy that a later release
    # downloads again keeps its key.
    key = state.locations.get_key(folder.name, uid) or _hash_text(id + message.last_hop)
    state.locations.add_location(folder.name, uid, key)
    state.messages.add_message(key, id, fingerprint, data)
    if tokens:
        sender = message.sender[-MAX_DISPLAYED_FIELD_LENGTH:]
        subject = message.subject[:MAX_DISPLAYED_FIELD_LENGTH]
        identity = identify_sender(message).sender
        state.pending.add_message(PendingMessage(key, arrival, tokens, sender, subject, identity))
