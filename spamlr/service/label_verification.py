"""Finding the inferred labels that the model strongly contradicts, so that they are held back.

A folder says only where a message is. Spam is opened and left in the Inbox, and providers put good
mail in Junk.
"""

from collections import Counter, defaultdict
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from spamlr.features.sender_identity import Sender, identify_sender
from spamlr.mail.message import ParsedMail
from spamlr.model.labels import LabelSource, TrainingLabel
from spamlr.model.linear_model import Model
from spamlr.model.sender_rules import match_rules
from spamlr.model.verdict import Verdict, to_log_odds
from spamlr.service.model_repository import ModelRepository
from spamlr.sources.label_policy import LabelEvidence
from spamlr.sources.types import Mail
from spamlr.store.messages import MessageRepository
from spamlr.store.record import MessageRecord
from spamlr.training.feature_matrix import Mask, TokenMatrix
from spamlr.training.loss import Vector
from spamlr.training.trainer import Trainer
lazy from spamlr.training.cross_validation import Split, cross_val_predict
lazy from spamlr.training.near_duplicates import cluster_near_duplicates

# An unknown sender's mail in Junk with a higher probability is far more often spam than ham.
MAX_SUSPECTED_HAM_SCORE = to_log_odds(0.05)
# Leaving mail in the Inbox takes no decision, so it is weaker evidence than filing it.
MIN_INBOX_SPAM_SCORE, MIN_FILED_SPAM_SCORE = to_log_odds(0.8), to_log_odds(0.99)
# A ham folder with this much probable spam, and no more other mail, is Junk under another name.
MIN_JUNK_FOLDER_COUNT = 5
# A spammer seldom keeps one address for this many messages and this long.
MIN_REGULAR_SENDER_COUNT, MIN_REGULAR_SENDER_SECONDS = 3, 14 * 24 * 3600
FOLD_COUNT = 3  # more would cost time on a large import, and hardly change its scores


class _KeptMessage(NamedTuple):
    """A message that is labeled ham, by the store or by this run."""

    sender: Sender
    arrival: float
    is_undisputed: bool


def find_contradicted_labels(
    repository: ModelRepository,
    store: MessageRepository,
    candidates: dict[str, Mail],
    correspondents: Set[str],
) -> dict[str, Verdict]:
    """Return the verdict of each of the staged `candidates` whose label is probably wrong."""
    model, mail = repository.get_model(), list(candidates.values())
    records = list(store.staging.iter_records(candidates))
    spam = np.array([item.label == "spam" for item in mail])
    scores = _score_held_out(repository, store, records, spam)
    junk_folders = _find_junk_folders(mail, scores)
    min_scores = [
        MIN_INBOX_SPAM_SCORE if item.evidence == LabelEvidence.INBOX else MIN_FILED_SPAM_SCORE
        for item in mail
    ]
    is_disputed = np.where(
        spam, scores < to_log_odds(model.status.cutoffs.spam), scores >= min_scores
    )
    is_disputed |= ~spam & [item.folder in junk_folders for item in mail]
    kept_mail = _list_kept_mail(store, records, spam, is_disputed)

    contradicted = {}
    for index in np.flatnonzero(is_disputed):
        record, score = records[index], float(scores[index])
        sender = _load_sender(store, record.id, staged=True)
        is_known = bool(sender.credible_addresses & correspondents) or _is_regular_sender(
            sender, kept_mail[record.sender_hash]
        )
        if rule := match_rules(model.metadata.sender_rules, sender).rule:
            is_contradicted = rule.label != mail[index].label
        elif spam[index]:
            is_contradicted = is_known or score < MAX_SUSPECTED_HAM_SCORE
        else:
            is_contradicted = not is_known or mail[index].folder in junk_folders
        if is_contradicted:
            contradicted[record.id] = model.status.classify_score(score, rule=rule)
    return contradicted


def _score_held_out(
    repository: ModelRepository, store: MessageRepository, records: list[MessageRecord], spam: Mask
) -> Vector:
    """Score `records` by the current model or, if they would double it, by cross-validation."""
    model, count = repository.get_model(), len(records)
    if not model.status.describe_shortfall() and count < model.status.spam + model.status.ham:
        return _score_records(model, records)
    with store.open_transaction(write=False):
        stored = store.get_labels()
        tokens = [*(record.tokens for record in records), *store.iter_packed_tokens(stored)]
    labels = [
        TrainingLabel("spam" if is_spam else "ham", LabelSource.FOLDER, record.arrival, 0)
        for record, is_spam in zip(records, spam, strict=True)
    ]
    trainer = Trainer(tokens, [*labels, *stored.values()], model.metadata.settings)
    # Spam that is labeled ham must not vouch for other spam, so no fold trains on the likeliest.
    is_likely_spam = trainer.score_messages(trainer.prior.model)[:count] > 0
    train_mask = np.pad(spam | ~is_likely_spam, (0, len(stored)), constant_values=True)
    folds = cluster_near_duplicates(trainer.matrix, count) % FOLD_COUNT
    test_masks = (np.pad(folds == fold, (0, len(stored))) for fold in np.unique(folds))
    splits = [Split(train_mask & ~test_mask, test_mask) for test_mask in test_masks]
    fit, score = trainer.fit_model, trainer.score_messages
    thread_count = trainer.limit_thread_count(repository.worker_count)
    return cross_val_predict(fit, score, splits, thread_count).scores[:count]


def _score_records(model: Model, records: list[MessageRecord]) -> Vector:
    matrix = TokenMatrix((record.tokens for record in records), model)
    return matrix.score_messages(matrix.model)


def _find_junk_folders(mail: list[Mail], scores: Vector) -> set[str]:
    """Return the ham folders, other than the Inbox, in which most of `mail` is probably spam."""
    counts = Counter(
        (item.folder, bool(score > 0))
        for item, score in zip(mail, scores, strict=True)
        if item.label == "ham" and item.evidence == LabelEvidence.FOLDER
    )
    return {
        folder
        for folder, _ in counts
        if counts[folder, True] >= max(MIN_JUNK_FOLDER_COUNT, counts[folder, False])
    }


def _list_kept_mail(
    store: MessageRepository, records: list[MessageRecord], spam: Mask, is_disputed: Mask
) -> dict[int | None, list[_KeptMessage]]:
    """Return some ham for the sender hash of each of `records` that `is_disputed`."""
    hashes = {records[index].sender_hash for index in np.flatnonzero(is_disputed)}
    kept_mail = defaultdict(list)
    for id, sender_hash in store.find_ham_by_sender(hashes):
        kept_mail[sender_hash].append(_KeptMessage(_load_sender(store, id), 0, True))
    for record, is_spam, disputed in zip(records, spam, is_disputed, strict=True):
        if not is_spam and record.sender_hash in hashes:
            sender = _load_sender(store, record.id, staged=True)
            kept_mail[record.sender_hash].append(
                _KeptMessage(sender, record.arrival or 0, not disputed)
            )
    return kept_mail


def _is_regular_sender(sender: Sender, kept_mail: list[_KeptMessage]) -> bool:
    """Return whether `sender` has sent undisputed ham, or has kept sending for a long time."""
    own_mail = [m for m in kept_mail if m.sender.credible_addresses & sender.credible_addresses]
    arrivals = [message.arrival for message in own_mail if message.arrival]
    return any(message.is_undisputed for message in own_mail) or (
        len(arrivals) >= MIN_REGULAR_SENDER_COUNT
        and max(arrivals) - min(arrivals) >= MIN_REGULAR_SENDER_SECONDS
    )


def _load_sender(store: MessageRepository, id: str, staged: bool = False) -> Sender:
    return identify_sender(store.load_message(id, staged) or ParsedMail({}, [], [])).sender
