"""The last stage: classify the Inbox, and move spam and unsure mail."""

import time

from spamlr.errors import SpamlrError
from spamlr.imap.client.folders import INBOX
from spamlr.imap.client.mailbox import make_since_criterion
from spamlr.imap.state.sync_state import SyncState
from spamlr.imap.state.types import CopyFlag, MessageLocation, PendingMessage
from spamlr.imap.sync.backlog import NEW_MAIL_DAYS
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.move import move_messages
from spamlr.imap.sync.policy import MAX_PENDING_AGE_SECONDS, UNDECIDED_STATES, choose_target_role
from spamlr.imap.sync.summary import ReportedMessage
from spamlr.model.sender_rules import match_rules
from spamlr.sources.folder_roles import FolderRole
from spamlr.store.live_log import LiveEvent, append_events
lazy from spamlr.training.feature_matrix import TokenMatrix


def filter_inbox(context: SyncContext, move: bool) -> None:
    """Classify the pending messages with the current model. Without `move`, only report them."""
    state, summary = context.state, context.summary
    _expire_pending_messages(state)
    if not (pending := state.pending.list_messages()):
        return
    entries, exempt_keys = _classify_pending(context, pending)
    inbox = [
        location for location in state.locations.list_locations(INBOX) if location.key in entries
    ]
    moves = _select_moves(context, inbox, entries, exempt_keys)

    moving_keys = {location.key for locations in moves.values() for location in locations}
    new_keys = [message.key for message in pending if not message.is_reported]
    summary.classified_count += len(new_keys)
    summary.left_in_inbox += [
        entries[key]
        for key in new_keys
        if key not in moving_keys and entries[key].verdict.verdict != "ham"
    ]
    state.pending.mark_reported(new_keys)
    state.moves.set_probabilities(
        {key: entry.verdict.probability for key, entry in entries.items()}
    )
    for location in inbox:
        if location.move_target and location.key not in moving_keys:
            state.moves.set_target(location.key, None)
    state.commit()

    outcomes = {
        key: "unsure" if entries[key].verdict.verdict == "unsure" else "ham" for key in new_keys
    }
    for role, locations in moves.items():
        folder = context.get_target_folder(role)
        if move and locations:
            if not folder:
                raise SpamlrError("the account has no Junk folder; create one in your mail client")
            locations = move_messages(context, locations, folder)
        name = folder.name if folder and role == FolderRole.UNSURE else "Junk"
        keys = dict.fromkeys(location.key for location in locations)
        (summary.moved if move else summary.would_move)[name] += [entries[key] for key in keys]
        outcomes |= {key: entries[key].verdict.verdict for key in keys if move}
    events = (
        LiveEvent(
            time.time(),
            outcomes[key],
            state.messages.get_message_id(key) or key,
            context.account_tag,
        )
        for key in outcomes
    )
    append_events(context.repository.directory, events)
    _expire_pending_messages(state)


def _classify_pending(
    context: SyncContext, pending: list[PendingMessage]
) -> tuple[dict[str, ReportedMessage], set[str]]:
    """Return the verdicts by key, and the keys from correspondents that no sender rule matches."""
    model, correspondents = context.repository.get_model(), context.get_correspondents()
    status, sender_rules = model.status, model.metadata.sender_rules
    matrix = TokenMatrix((message.tokens for message in pending), model)
    entries, exempt_keys = {}, set()
    for message, score in zip(pending, matrix.score_messages(matrix.model), strict=True):
        rule = match_rules(sender_rules, message.identity).rule
        verdict = status.classify_score(float(score), True, rule)
        entries[message.key] = ReportedMessage(verdict, message.sender, message.subject)
        if message.identity.credible_addresses & correspondents and not rule:
            exempt_keys.add(message.key)
    return entries, exempt_keys


def _select_moves(
    context: SyncContext,
    inbox: list[MessageLocation],
    entries: dict[str, ReportedMessage],
    exempt_keys: set[str],
) -> dict[FolderRole, list[MessageLocation]]:
    """Return the locations of `inbox` that the policy allows to move, by target role."""
    context.mailbox.select_folder(INBOX)
    criteria = f"UNSEEN UNFLAGGED UNANSWERED {make_since_criterion(NEW_MAIL_DAYS)}"
    eligible_uids = context.mailbox.search_uids(criteria)
    if not _check_sent_folders(context):
        eligible_uids = set()
    is_live = not context.repository.get_model().status.describe_shortfall()
    moves_unsure = is_live and context.get_target_folder(FolderRole.UNSURE) is not None
    moves: dict[FolderRole, list[MessageLocation]] = {FolderRole.JUNK: [], FolderRole.UNSURE: []}
    for location in inbox:
        is_movable = not location.flags & (CopyFlag.MOVED | CopyFlag.DELETED)
        role = choose_target_role(
            location.status.state,
            entries[location.key].verdict.verdict,
            is_untouched=location.uid in eligible_uids and bool(location.move_target or is_movable),
            is_correspondent=location.key in exempt_keys,
        )
        if role and (role == FolderRole.JUNK or moves_unsure):
            moves[role].append(location)
    return moves


def _check_sent_folders(context: SyncContext) -> bool:
    """Return whether all sent mail is processed or skipped. If it is not, notify the user."""
    folders = context.state.folders
    for name in (folder.name for folder in context.folders if folder.role == FolderRole.SENT):
        if context.list_pending_uids(name) or name not in folders.get_cursors():
            context.notify(f"Nothing is moved until your correspondents are read from {name}.")
            return False
    return True


def _expire_pending_messages(state: SyncState) -> None:
    """Keep only the pending messages that are recent, undecided and still in the Inbox."""
    undecided_keys = {
        location.key
        for location in state.locations.list_locations(INBOX)
        if location.move_target or location.status.state in UNDECIDED_STATES
    }
    state.pending.retain_messages(undecided_keys, time.time() - MAX_PENDING_AGE_SECONDS)
    state.commit()
