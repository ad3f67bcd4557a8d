"""Storing one run's training messages, and deciding the label that each ends up with."""

import os
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence, Set
from enum import Enum, auto
from typing import NamedTuple

from spamlr.mail.message import Label
from spamlr.model.labels import (
    MAX_CORRECTION_COUNT,
    MIN_BULK_RELABEL_COUNT,
    LabelSource,
    TrainingLabel,
)
from spamlr.model.verdict import Verdict
from spamlr.service.model_repository import ModelRepository
from spamlr.sources.types import Mail, Skipped, SourceItem
lazy from spamlr.service.label_candidates import LabelCandidates, get_label_source
lazy from spamlr.service.label_verification import find_contradicted_labels
lazy from spamlr.service.message_lookup import find_stored_id
lazy from spamlr.service.store_access import open_for_write
lazy from spamlr.store.messages import MessageRepository

HELD_REASON = "held back for review"
BULK_REASON = "whose folder now gives the opposite label (run this on a terminal to relabel them)"


class HeldMessage(NamedTuple):
    """A message that was not trained, because its inferred `label` is probably wrong."""

    source: str
    label: Label
    verdict: Verdict
    sender: str
    subject: str


class Taught(NamedTuple):
    """The result of a training run."""

    skipped: list[Skipped]
    new: int = 0
    known: int = 0
    relabelled: int = 0
    overruled: int = 0
    """How many of `known` kept a label of a higher rank against this run's."""
    run: int | None = None
    """The run's id in the history, if it changed anything."""
    held: Sequence[HeldMessage] = ()
    """These are in `skipped` too."""
    spam: int = 0
    ham: int = 0
    """`new` and `relabelled`, by their label."""


class _Outcome(Enum):
    NEW = auto()
    KNOWN = auto()
    RELABELED = auto()
    OVERRULED = auto()


def train_messages(
    repository: ModelRepository,
    items: Iterable[SourceItem],
    *,
    refit: bool = True,
    vocabulary_limit: int | None = None,
    confirm_relabel: Callable[[int], bool] = lambda count: False,
    run_id: int | None = None,
    origin: str = "",
    max_correction_count: int = MAX_CORRECTION_COUNT,
    correspondents: Set[str] = frozenset(),
) -> Taught:
    """Store the labeled `items` in one transaction. Without `refit`, the model stays stale.

    `confirm_relabel` gets the number of messages in a bulk relabeling. It may raise to abort, and
    returns whether the user agreed; if not, inferred labels reverse nothing.
    With `run_id`, the changes join that run, so that one undo reverts both.
    The user's labels are corrections if there are at most `max_correction_count`.
    """
    repository.validate_model_file()
    with open_for_write(repository.directory, repository.worker_count) as store:
        candidates = LabelCandidates()
        store.staging.insert_records(candidates.collect_records(items, repository.worker_count))
        stored = store.get_staged_labels()
        resolved = candidates.resolve_label_conflicts(stored)
        _skip_bulk_relabels(candidates, resolved, stored, confirm_relabel)
        held = _hold_contradicted_labels(
            repository, store, candidates, resolved, stored, correspondents
        )
        is_correction = sum(mail.by_user for mail in resolved.values()) <= max_correction_count
        user_source = LabelSource.USER_CORRECTION if is_correction else LabelSource.USER_BULK
        with store.open_transaction():
            result = _store_training_messages(
                store, candidates, resolved, user_source, run_id, origin
            )
            if vocabulary_limit:
                settings = store.settings.get_metadata().settings
                store.settings.update_settings(settings._replace(vocabulary_limit=vocabulary_limit))
        del candidates, resolved, stored  # the fit can use their memory
        if refit:
            repository.refit_from_store(store)
    return result._replace(held=held)


def _skip_bulk_relabels(
    candidates: LabelCandidates,
    resolved: dict[str, Mail],
    stored: dict[str, TrainingLabel],
    confirm_relabel: Callable[[int], bool],
) -> None:
    """Remove a bulk of inferred reversals from `resolved`, unless the user confirms them."""
    ids = [
        id
        for id in stored
        if id in resolved and _get_outcome(stored[id], resolved[id]) == _Outcome.RELABELED
    ]
    if len(ids) >= MIN_BULK_RELABEL_COUNT and not confirm_relabel(len(ids)):
        for id in (id for id in ids if resolved[id].evidence):
            candidates.skipped.append(Skipped(resolved.pop(id).source, BULK_REASON, failed=False))


def _hold_contradicted_labels(
    repository: ModelRepository,
    store: MessageRepository,
    candidates: LabelCandidates,
    resolved: dict[str, Mail],
    stored: dict[str, TrainingLabel],
    correspondents: Set[str],
) -> list[HeldMessage]:
    """Remove the inferred labels that the model contradicts from `resolved`, and return them."""
    # A stored message that is now in another directory has been moved. Over IMAP the sync sees
    # moves itself, so there it is a second copy.
    verified_outcomes = {True: [_Outcome.NEW], False: [_Outcome.NEW, _Outcome.RELABELED]}
    inferred = {
        id: mail
        for id, mail in resolved.items()
        if mail.evidence and _get_outcome(stored.get(id), mail) in verified_outcomes[mail.on_disk]
    }
    verdicts = (
        find_contradicted_labels(repository, store, inferred, correspondents) if inferred else {}
    )
    held = []
    for id, verdict in verdicts.items():
        label, message = resolved.pop(id).label, store.load_message(id, staged=True)
        assert label and message
        for mail in candidates.by_id[id]:
            held.append(HeldMessage(mail.source, label, verdict, message.sender, message.subject))
            candidates.skipped.append(Skipped(mail.source, HELD_REASON, failed=False))
    return held


def _store_training_messages(
    store: MessageRepository,
    candidates: LabelCandidates,
    resolved: dict[str, Mail],
    user_source: LabelSource,
    run_id: int | None,
    origin: str,
) -> Taught:
    stored_labels, has_outdated_parses = store.get_staged_labels(), store.has_outdated_parses()
    outcomes: Counter[_Outcome] = Counter()
    class_counts: Counter[Label] = Counter()
    labels: dict[str, tuple[Label, LabelSource]] = {}
    changed: dict[str, Label] = {}
    for id, mail in resolved.items():
        assert mail.label
        if not (stored := stored_labels.get(id)) and has_outdated_parses:
            stored = _adopt_outdated_parse(store, id, candidates.header_hashes[id], mail, resolved)
        label, source = mail.label, user_source if mail.by_user else get_label_source(mail)
        outcomes[outcome := _get_outcome(stored, mail)] += 1
        if stored and outcome != _Outcome.RELABELED:
            label, source = stored.label, LabelSource(max(stored.source, source))
        else:
            class_counts[label] += 1
        labels[id] = label, source
        if not stored or (label, source) != (stored.label, stored.source):
            changed[id] = label

    replacement_ids = [id for id in store.staging.list_replacement_ids() if id in labels]
    for id in replacement_ids:
        changed[id], _ = labels[id]
    if changed:
        origin = origin or "files" * next(iter(resolved.values())).on_disk
        spam_count = list(changed.values()).count("spam")
        counts = spam_count, len(changed) - spam_count, outcomes[_Outcome.RELABELED]
        run_id = store.history.add_run("train", origin, *counts, run_id=run_id)
        store.history.save_prior_state(run_id, list(changed))
    if store.staging.store_messages(labels, candidates.list_source_paths(), replacement_ids):
        store.settings.increment_revision()

    duplicate_count = sum(len(candidates.by_id[id]) - 1 for id in resolved)
    return Taught(
        candidates.skipped,
        new=outcomes[_Outcome.NEW],
        known=outcomes[_Outcome.KNOWN] + outcomes[_Outcome.OVERRULED] + duplicate_count,
        relabelled=outcomes[_Outcome.RELABELED],
        overruled=outcomes[_Outcome.OVERRULED],
        run=run_id,
        spam=class_counts["spam"],
        ham=class_counts["ham"],
    )


def _get_outcome(stored: TrainingLabel | None, mail: Mail) -> _Outcome:
    if not stored:
        return _Outcome.NEW
    if stored.label == mail.label:
        return _Outcome.KNOWN
    if LabelSource(stored.source).is_above(get_label_source(mail)):
        return _Outcome.OVERRULED
    return _Outcome.RELABELED


def _adopt_outdated_parse(
    store: MessageRepository,
    id: str,
    header_hash: str | None,
    mail: Mail,
    staged_ids: Container[str],
) -> TrainingLabel | None:
    """If an earlier parser stored the staged message under another id, rename it to `id`."""
    path = os.path.abspath(mail.source) if mail.on_disk else None
    if store.find_outdated_parses(header_hash, path) and (message := store.load_message(id, True)):
        old_id = find_stored_id(store, message, path)
        if old_id not in staged_ids:
            store.change_id(old_id, id)
    return store.get_label(id)
