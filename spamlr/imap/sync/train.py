"""The third stage: train on the user's acts, and then on the labels that are only inferred."""

from collections.abc import Iterator
from typing import NamedTuple

from spamlr.filesystem import quote_shell_argument
from spamlr.imap.client.folders import INBOX
from spamlr.imap.state.types import MessageLocation, MessageState, Side
from spamlr.imap.sync.context import SyncContext
from spamlr.imap.sync.plan import PlannedLabel, plan_labels
from spamlr.imap.sync.policy import Decision
from spamlr.imap.sync.summary import ReportedMessage
from spamlr.model.labels import MIN_BULK_RELABEL_COUNT
from spamlr.service.message_lookup import load_stored_message
from spamlr.service.store_access import open_for_read
from spamlr.sources.label_policy import LabelEvidence
from spamlr.sources.types import STORED_SOURCE_PREFIX, Mail
lazy from spamlr.service.train import train_messages

# A sync sees all the moves since the last one, which the user may have made one at a time.
MAX_MOVED_CORRECTION_COUNT = 40


class TrainingOptions(NamedTuple):
    """What the user has requested of one sync."""

    ham_folders: tuple[str, ...] = ()
    """Folders that are ham from now on, including the mail that was held back in them."""
    trust_junk: bool = False
    """Whether all of Junk is spam, including the mail that was held back."""
    relearn: bool = False
    """Whether to train again on mail that was undone or forgotten."""


def train_account(context: SyncContext, options: TrainingOptions, full_scan: bool) -> bool:
    """Train on each label that the policy assigns, and refit the model.

    Return whether any message's data was missing, and has been queued for download.
    """
    if options.relearn:
        with open_for_read(context.repository.directory) as store:
            context.state.messages.reset_untrained_messages(store.get_labels())
    planned = plan_labels(context, full_scan)
    acts = _hold_bulk_relabels(context, [item for item in planned if not item.decision.evidence])
    inferred = [item for item in planned if item.decision.evidence]
    has_missing = _train_labels(context, acts, by_user=True)
    has_missing |= _train_labels(context, _release_held_mail(context, options), by_user=True)
    has_missing |= _train_labels(context, _trust_folders(context, inferred, options), by_user=False)
    context.state.prune_rows()
    context.repository.refit_model()
    return has_missing


def _hold_bulk_relabels(context: SyncContext, acts: list[PlannedLabel]) -> list[PlannedLabel]:
    """Return `acts` without the reversals, if those are too many to be the user's verdicts."""
    reversed_states = {"spam": {MessageState.HAM}, "ham": {MessageState.SPAM, MessageState.MOVED}}
    for label, states in reversed_states.items():
        reversals = [
            (location, decision)
            for location, decision in acts
            if decision.label == label
            and location.status.state in states
            # However many of spamlr's own moves the user takes back to the Inbox, each is meant.
            and (location.status.state, location.folder) != (MessageState.MOVED, INBOX)
        ]
        if len(reversals) >= MIN_BULK_RELABEL_COUNT:
            held = {
                location.key: decision.status._replace(state=MessageState.HELD)
                for location, decision in reversals
            }
            context.state.messages.set_statuses(held.items())
            acts = [item for item in acts if item.location.key not in held]
            folder = reversals[0][0].folder
            remedy = "--trust-junk" if label == "spam" else f"--ham {quote_shell_argument(folder)}"
            context.notify(
                f"Did not relabel {len(held):,} messages that reached {folder} at once. "
                f"If they are {label}, run `spamlr imap sync {remedy}`."
            )
    return acts


def _release_held_mail(context: SyncContext, options: TrainingOptions) -> list[PlannedLabel]:
    """Return the folder's label for the held mail in each folder that `options` trusts."""
    if not (options.trust_junk or options.ham_folders):
        return []
    released = []
    for location in context.state.locations.list_locations():
        is_spam = options.trust_junk and location.side == Side.JUNK
        if location.status.state == MessageState.HELD and (
            is_spam or location.folder in options.ham_folders
        ):
            status = location.status._replace(
                state=MessageState.SPAM if is_spam else MessageState.HAM
            )
            released.append(PlannedLabel(location, Decision(status, "spam" if is_spam else "ham")))
    return released


def _trust_folders(
    context: SyncContext, inferred: list[PlannedLabel], options: TrainingOptions
) -> list[PlannedLabel]:
    """Return `inferred`, with no `evidence`, and so no verification, for each trusted label."""
    answered_uids: set[int] = set()
    if any(item.decision.evidence == LabelEvidence.INBOX for item in inferred):
        context.mailbox.select_folder(INBOX)
        answered_uids = context.mailbox.search_uids("ANSWERED")

    def is_trusted(location: MessageLocation, decision: Decision) -> bool:
        if decision.label == "spam":
            return options.trust_junk
        is_answered = location.folder == INBOX and location.uid in answered_uids
        return is_answered or location.folder in options.ham_folders

    return [
        item._replace(decision=item.decision._replace(evidence=None)) if is_trusted(*item) else item
        for item in inferred
    ]


def _train_labels(context: SyncContext, planned: list[PlannedLabel], by_user: bool) -> bool:
    """Train on `planned` and store their statuses. Return whether any had to be queued instead."""
    if not planned:
        return False
    state, summary, statuses = context.state, context.summary, {}

    def iter_labeled_mail() -> Iterator[Mail]:
        for location, decision in planned:
            if mail := _load_message(context, location):
                statuses[location.key] = decision.status
                yield mail._replace(
                    source=location.key,
                    label=decision.label,
                    by_user=by_user,
                    folder=location.folder,
                    evidence=decision.evidence,
                )
            else:
                state.folders.enqueue_uids(location.folder, [location.uid])

    state.commit()
    result = train_messages(
        context.repository,
        iter_labeled_mail(),
        refit=False,
        run_id=summary.training_run_id,
        origin="IMAP",
        max_correction_count=MAX_MOVED_CORRECTION_COUNT,
        correspondents=context.get_correspondents(),
    )
    summary.training_run_id = result.run
    summary.trained_counts.update(spam=result.spam, ham=result.ham)
    for held in result.held:
        statuses[held.source] = statuses[held.source]._replace(state=MessageState.HELD)
        state.moves.set_probabilities({held.source: held.verdict.probability})
        summary.held[held.label].append(ReportedMessage(held.verdict, held.sender, held.subject))
    state.messages.set_statuses(statuses.items())
    state.commit()
    return len(statuses) < len(planned)


def _load_message(context: SyncContext, location: MessageLocation) -> Mail | None:
    """Return the message's downloaded data or else, if it was trained, its stored form."""
    if data := context.state.messages.load_data(location.key):
        return Mail("", data)
    source = f"{STORED_SOURCE_PREFIX}{context.state.messages.get_message_id(location.key)}"
    item = load_stored_message(context.repository.directory, source)
    return item if isinstance(item, Mail) else None
