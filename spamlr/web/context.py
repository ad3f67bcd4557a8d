"""The state that the routes of one running app share."""

import secrets
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from flask import abort, current_app, request

from spamlr.mail.message import Label
from spamlr.service.inputs import read_path
from spamlr.service.model_repository import ModelRepository
from spamlr.service.triage import Answer
from spamlr.sources.types import Mail, get_single_message
from spamlr.web import account_tasks, tasks
from spamlr.web.jobs import Job, JobRunner

MAX_CHECKED_BYTES = 256 << 20  # of the uploaded mail that stays in memory, to be labeled
_CHECKED_PREFIX = "checked:"


@dataclass
class AppContext:
    """`upload_directory` is private, inside the store, and deleted when the app stops."""

    repository: ModelRepository
    upload_directory: str
    jobs: JobRunner = field(default_factory=JobRunner)
    notices: deque[str] = field(default_factory=deque)
    """Shown once, on the next page."""
    answers: list[Answer] = field(default_factory=list)
    """The triage answers that can be undone, oldest first."""
    checked_batches: OrderedDict[str, list[Mail]] = field(default_factory=OrderedDict)

    def start_task(
        self,
        key: Hashable,
        title: str,
        task: Callable[..., Any],
        *arguments: Any,
        queue: Hashable = None,
    ) -> Job:
        """Start `task(home, *arguments, report)` as a job."""
        home = self.repository.directory.path
        return self.jobs.start_job(key, title, partial(task, home, *arguments), queue)

    def run_query(self, function: Callable[..., Any], *arguments: Hashable) -> Job:
        """Return the job of `function(repository, *arguments)`, which is cached for this model."""
        key = function, arguments, self.repository.directory.get_model_version()
        return self.jobs.run_query(key, partial(function, self.repository, *arguments))

    def apply_labels(self, moves_mail: bool) -> None:
        """Refit and, if `moves_mail`, move the answered mail, after the queued jobs."""
        for task in [tasks.refit_model, *[account_tasks.apply_answers] * moves_mail]:
            if not self.jobs.is_waiting_last(task, task.__module__):
                self.start_task(task, "", task, queue=task.__module__)

    def keep_checked_mail(self, batch: list[Mail]) -> str:
        """Keep `batch` in memory in place of the oldest ones, and return its id."""
        batches = self.checked_batches
        batches[batch_id := secrets.token_hex(8)] = batch
        while sum(len(mail.data) for b in batches.values() for mail in b) > MAX_CHECKED_BYTES:
            batches.popitem(last=False)
        return batch_id

    def get_checked_mail(self, batch_id: str) -> dict[str, Mail]:
        """Return the messages of a batch, by their source for `load_mail`."""
        if (batch := self.checked_batches.get(batch_id)) is None:
            abort(404, "That mail is no longer in memory. Drop it on the Check page again.")
        return {f"{_CHECKED_PREFIX}{batch_id}:{index}": mail for index, mail in enumerate(batch)}

    def load_mail(self, source: str) -> Mail:
        """Return the message at `source`: a PATH, or one from `get_checked_mail`."""
        if source.startswith(_CHECKED_PREFIX):
            return self.get_checked_mail(source.split(":")[1]).get(source) or abort(404)
        if source in ("", "-"):
            abort(404)
        return get_single_message(read_path(self.repository.directory, source), source)


def get_context() -> AppContext:
    """Return the context of the app that is handling this request."""
    return cast(AppContext, current_app.extensions["spamlr"])


def get_request_label() -> Label | None:
    """Return the request's `label` field, or None if it is neither `spam` nor `ham`."""
    label = request.values.get("label")
    return "spam" if label == "spam" else "ham" if label == "ham" else None
