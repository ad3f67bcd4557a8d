"""Moving mail to where the user's later label, or a sender rule, says that it belongs."""

from spamlr.features.sender_identity import identify_sender
from spamlr.imap.state.types import MessageLocation, MessageState, Side
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.move import move_messages
from spamlr.imap.sync.summary import ReportedMessage
from spamlr.mail.message import Label
from spamlr.mail.parser import parse_message
from spamlr.model.labels import LabelSource
from spamlr.model.sender_rules import match_rules
from spamlr.service.classification import classify_message
from spamlr.service.forwards import parse_header_block
from spamlr.service.store_access import open_for_read
from spamlr.sources.folder_roles import FolderRole

_TARGET_ROLES = {"spam": FolderRole.JUNK, "ham": FolderRole.INBOX}
_MISPLACED_SIDES = {"spam": Side.INBOX | Side.UNSURE, "ham": Side.JUNK | Side.UNSURE}
_OPEN_STATES = MessageState.UNSURE, MessageState.MOVED, MessageState.HELD, MessageState.SEEN


def apply_answers(context: SyncContext, move: bool) -> None:
    """Move each untrained message that has since got a label. Without `move`, only report it."""
    state, summary = context.state, context.summary
    locations = state.locations.list_copies_with_data(_OPEN_STATES)
    labels = _find_labels(context, locations)
    for label, role in _TARGET_ROLES.items():
        misplaced = [
            location
            for location in locations
            if labels.get(location.key) == label and location.side & _MISPLACED_SIDES[label]
        ]
        if misplaced and (folder := context.get_target_folder(role)):
            entries = {location.key: _classify_copy(context, location) for location in misplaced}
            state.moves.set_probabilities({k: e.verdict.probability for k, e in entries.items()})
            moved = move_messages(context, misplaced, folder) if move else misplaced
            destination = (summary.moved if move else summary.would_move)[role.title()]
            destination += [entries[location.key] for location in moved]


def _find_labels(context: SyncContext, locations: list[MessageLocation]) -> dict[str, Label]:
    """Return the answers by key. Outside Unsure, only a correction is specific enough to count."""
    messages, labels = context.state.messages, {}
    rules = context.repository.get_model().metadata.sender_rules
    with open_for_read(context.repository.directory) as store:
        for location in locations:
            is_unsure = location.side == Side.UNSURE
            min_source = LabelSource.USER_BULK if is_unsure else LabelSource.USER_CORRECTION
            stored = store.get_label(messages.get_message_id(location.key) or "")
            if stored and stored.source >= min_source:
                labels[location.key] = stored.label
            elif is_unsure and rules:
                headers = parse_header_block(messages.load_data(location.key) or b"")
                if rule := match_rules(rules, identify_sender(headers).sender).rule:
                    labels[location.key] = rule.label
    return labels


def _classify_copy(context: SyncContext, location: MessageLocation) -> ReportedMessage:
    message = parse_message(context.state.messages.load_data(location.key) or b"")
    verdict = classify_message(context.repository.get_model(), message).verdict
    return ReportedMessage(verdict, message.sender, message.subject)
