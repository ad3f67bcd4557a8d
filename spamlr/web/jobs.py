"""Work that outlasts a request. A page starts a job, waits briefly, and then shows its progress."""

import multiprocessing
import signal
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from spamlr.errors import SpamlrError, describe_error

MAX_WAIT_SECONDS = 0.1  # within a request
MAX_KEPT_JOB_COUNT = 40


@dataclass(frozen=True)
class Progress:
    """What a job is doing. `total` is 0 if it is unknown."""

    text: str = ""
    done: int = 0
    total: int = 0


type Report = Callable[[Progress], None]
type Task = Callable[[Report], Any]


@dataclass(eq=False)
class Job:
    """One run of a task. A job with a `title` is shown on every page until it has been reported."""

    title: str
    progress: Progress = Progress()
    result: Any = None
    error: str = ""
    is_query: bool = False
    has_started: bool = False
    is_reported: bool = False
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def is_done(self) -> bool:
        """Whether `result` or `error` is final."""
        return self.finished.is_set()


class JobRunner:
    """Runs jobs in the background, and keeps the newest by key. Those of one queue run in turn."""

    def __init__(self) -> None:
        self._jobs: OrderedDict[Hashable, Job] = OrderedDict()
        self._last_job_by_queue: dict[Hashable, Job] = {}
        self._lock = threading.Lock()

    def get_job(self, key: Hashable) -> Job | None:
        """Return the last job that was started under `key`."""
        return self._jobs.get(key)

    def is_waiting_last(self, key: Hashable, queue: Hashable) -> bool:
        """Return whether the job of `key` is the last in `queue`, and has not started."""
        job = self.get_job(key)
        return job is not None and job is self._last_job_by_queue.get(queue) and not job.has_started

    def list_jobs(self) -> list[Job]:
        """Return the kept jobs, oldest first."""
        with self._lock:
            return list(self._jobs.values())

    def start_job(self, key: Hashable, title: str, task: Task, queue: Hashable = None) -> Job:
        """Run `task` in its own process, after the earlier jobs of `queue`, by default `key`."""
        return self._start_thread(key, title, lambda report: _run_in_process(task, report), queue)

    def run_query(self, key: Hashable, function: Callable[[], Any]) -> Job:
        """Return the job of `key`, which runs `function` once, or again after a reported error."""
        if not (job := self.get_job(key)) or (job.error and job.is_reported):
            job = self._start_thread(key, "", lambda _: function(), None)
            job.is_query = True
        job.finished.wait(MAX_WAIT_SECONDS)
        return job

    def _start_thread(self, key: Hashable, title: str, task: Task, queue: Hashable) -> Job:
        with self._lock:
            previous, job = self._last_job_by_queue.get(queue or key), Job(title)
            self._jobs[key] = self._last_job_by_queue[queue or key] = job
            self._jobs.move_to_end(key)
            for old_key in list(self._jobs)[:-MAX_KEPT_JOB_COUNT]:
                if self._jobs[old_key].is_done and not self._jobs[old_key].title:
                    del self._jobs[old_key]
                    self._last_job_by_queue.pop(old_key, None)

        def run_task() -> None:
            if previous:
                previous.finished.wait()
            job.has_started = True
            try:
                job.result = task(lambda progress: setattr(job, "progress", progress))
            except Exception as error:
                job.error = describe_error(error)
            job.finished.set()

        threading.Thread(target=run_task, daemon=True).start()
        return job


def _run_in_process(task: Task, report: Report) -> Any:
    """A process keeps the server responsive, may use worker processes, and releases its memory."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve_task, args=(task, sender))
    process.start()
    sender.close()
    try:
        with receiver:
            while isinstance(message := receiver.recv(), Progress):
                report(message)
    except EOFError:
        raise SpamlrError("it was stopped, perhaps for lack of memory; try again") from None
    finally:
        process.join()
    if isinstance(message, SpamlrError):
        raise message
    return message


def _serve_task(task: Task, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # every write is atomic, so it may stop at once
    with suppress(BrokenPipeError):
        try:
            sender.send(task(sender.send))
        except Exception as error:
            sender.send(SpamlrError(describe_error(error)))
