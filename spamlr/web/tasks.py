"""The functions that run in a job's process. A result that is a string is shown as a notice."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from spamlr import parallel
from spamlr.mail.message import Label
from spamlr.model.verdict import Cutoffs
from spamlr.service.inputs import read_labeled_path
from spamlr.service.model_repository import ModelRepository
from spamlr.sources.types import Mail, Skipped, SourceItem
from spamlr.store.data_directory import DataDirectory
from spamlr.web.jobs import Progress, Report
lazy from spamlr.evaluation.evaluator import evaluate_dataset
lazy from spamlr.service.dataset import load_stored_dataset
lazy from spamlr.service.forget import forget_paths
lazy from spamlr.service.history import undo_last_run
lazy from spamlr.service.settings import set_cutoffs, set_sender_rules
lazy from spamlr.service.train import Taught, train_messages

PROGRESS_INTERVAL_SECONDS = 0.2


class TrainingPreview(NamedTuple):
    """What training on `path` with `label` would learn."""

    path: str
    label: Label | None
    folder_counts: Counter[tuple[str, str, str]]
    """By folder, label and reason."""
    failures: list[Skipped]

    @property
    def labeled_count(self) -> int:
        """The number of messages that have a label."""
        return sum(count for (_, label, _), count in self.folder_counts.items() if label)


def open_repository(home: str) -> ModelRepository:
    """Return the repository in `home`, with a worker for each core."""
    return ModelRepository(DataDirectory(home), parallel.get_worker_count())


def preview_training(home: str, path: str, label: Label | None, report: Report) -> TrainingPreview:
    """Count the messages at `path` by folder, and train on none."""
    preview = TrainingPreview(path, label, Counter(), [])
    for item in _report_progress(read_labeled_path(DataDirectory(home), path, label), 0, report):
        if isinstance(item, Mail):
            folder = "Everything" if item.by_user else item.folder
            preview.folder_counts[folder, item.label or "", item.reason] += 1
        elif item.failed:
            preview.failures.append(item)
    return preview


def train_previewed(home: str, preview: TrainingPreview, report: Report) -> Taught:
    """Train on what `preview` showed."""
    repository = open_repository(home)
    items = read_labeled_path(repository.directory, preview.path, preview.label)
    return train_messages(
        repository, _report_progress(items, preview.folder_counts.total(), report)
    )


def refit_model(home: str, report: Report) -> None:
    """Fit the model to the labels that requests have stored."""
    open_repository(home).refit_model()


def forget_source(home: str, source: str, report: Report) -> str:
    """Forget the message at the PATH `source`."""
    is_forgotten = forget_paths(open_repository(home), [source]).forgotten
    return "Forgot the message, and erased its text." if is_forgotten else "It was not learned."


def undo_run(home: str, run_id: int, report: Report) -> str:
    """Undo the training run `run_id`, which must still be the last."""
    entry = undo_last_run(open_repository(home), run_id)
    return f"Undid {entry.format_counts()}." if entry else "There was nothing to undo."


def change_cutoffs(home: str, cutoffs: Cutoffs, report: Report) -> str:
    """Store `cutoffs`."""
    set_cutoffs(open_repository(home), cutoffs)
    return f"Mail is now spam from {cutoffs.spam:.2%}, and ham below {cutoffs.ham:.2%}."


def change_rule(home: str, sender: str, label: Label | None, report: Report) -> str:
    """Allow or block `sender`, or delete its rule if `label` is None."""
    set_sender_rules(open_repository(home), [sender], label)
    action = {"ham": "Allowed", "spam": "Blocked", None: "Removed the rule for"}[label]
    return f"{action} {sender}."


def evaluate_store(home: str, report: Report) -> dict[str, Any]:
    """Evaluate on the training messages. The result has only built-in types, which load quickly."""
    repository = open_repository(home)
    report(Progress("Replaying your mail"))
    result = evaluate_dataset(repository, load_stored_dataset(repository.directory))
    named_rates = result.current_rates.get_named_rates()
    return {
        "description": result.description,
        "rates": {name: rate._asdict() for name, rate in named_rates.items()},
        "candidates": [
            (rates.spam_cutoff, rates.false_positives._asdict(), rates.true_positives._asdict())
            for rates in result.candidate_rates
        ],
        "recommendation": result.recommendation_text,
        "mistakes": [entry._asdict() for entry in result.misclassified],
        "mislabeled": [entry._asdict() for entry in result.mislabeled],
    }


def _report_progress(
    items: Iterable[SourceItem], total: int, report: Report
) -> Iterator[SourceItem]:
    next_report_at = 0.0
    for count, item in enumerate(items):
        if time.monotonic() > next_report_at:
            report(Progress(f"Read {count:,} messages", count, total))
            next_report_at = time.monotonic() + PROGRESS_INTERVAL_SECONDS
        yield item
    if total:
        report(Progress("Fitting the model"))
