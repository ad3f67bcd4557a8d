"""Training on files, and browsing and undoing what was learned."""

import os
import shutil
import tempfile
from itertools import islice
from pathlib import Path

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from spamlr.errors import SpamlrError
from spamlr.mail.message import Label
from spamlr.service.history import (
    StoredMessageSummary,
    find_undo_target,
    list_events,
    search_stored_messages,
)
from spamlr.service.model_repository import ModelRepository
from spamlr.web import tasks
from spamlr.web.context import get_context, get_request_label

PAGE_LENGTH, MAX_LISTED_ENTRY_COUNT = 30, 300

blueprint = Blueprint("train", __name__)


@blueprint.get("/train")
def show_training() -> str:
    jobs = get_context().jobs
    preview = jobs.get_job("preview") if request.args.get("step") == "preview" else None
    training = jobs.get_job("train") if request.args.get("step") == "result" else None
    return render_template(
        "train.html", preview=preview, training=training, path=request.args.get("path", "")
    )


@blueprint.get("/train/browse")
def browse_files() -> str:
    directory = Path(request.args.get("path") or Path.home()).absolute()
    with os.scandir(directory) as listing:
        entries = sorted(
            (not entry.is_dir(), entry.name.startswith("."), entry.name.lower(), entry.path)
            for entry in islice(listing, 10 * MAX_LISTED_ENTRY_COUNT)
            if entry.name.isprintable()
        )
    listed = [(Path(path), is_file) for is_file, *_, path in entries[:MAX_LISTED_ENTRY_COUNT]]
    return render_template(
        "browse.html", directory=directory, entries=listed, is_truncated=len(listed) < len(entries)
    )


@blueprint.post("/train/preview")
def start_preview() -> Response:
    context, path = get_context(), request.form.get("path", "").strip().strip('"')
    if files := list(filter(None, request.files.getlist("files"))):
        path = tempfile.mkdtemp(dir=context.upload_directory)
        for index, file in enumerate(files):
            name = Path(file.filename or "").name.replace("\0", "").strip(".") or str(index)
            if (file_path := Path(path, name)).exists():  # keep the name, which may give a label
                file_path = Path(tempfile.mkdtemp(dir=path), name)
            with open(file_path, "xb") as output:
                shutil.copyfileobj(file.stream, output)
        path = os.path.join(path, name) if len(files) == 1 else path
    if not path or not os.path.exists(path := os.path.abspath(os.path.expanduser(path))):
        raise SpamlrError("there is nothing at that location; browse to a mailbox, or drop a file")
    context.start_task(
        "preview", "Looking through the mail", tasks.preview_training, path, get_request_label()
    )
    return redirect(url_for(".show_training", step="preview"), 303)


@blueprint.post("/train")
def start_training() -> Response:
    context = get_context()
    preview = (job := context.jobs.get_job("preview")) and job.result
    if not preview or request.form["preview"] != f"{preview.label} {preview.path}":
        raise SpamlrError("that preview is out of date; choose the mail again on the Train page")
    context.start_task("train", "Training", tasks.train_previewed, preview)
    return redirect(url_for(".show_training", step="result"), 303)


@blueprint.get("/learned")
def show_learned() -> str:
    query, label = request.args.get("query", "").strip(), get_request_label()
    offset = max(0, min(request.args.get("offset", 0, int), 10**9))
    job = get_context().run_query(_list_page, query, label, offset)
    values = {"query": query, "label": label, "offset": offset, "page_length": PAGE_LENGTH}
    return render_template("learned.html", job=job, **values)


@blueprint.get("/history")
def show_history() -> str:
    directory = get_context().repository.directory
    events = list_events(directory)[:MAX_LISTED_ENTRY_COUNT]
    return render_template("history.html", events=events, undo_target=find_undo_target(directory))


@blueprint.post("/history/undo")
def undo_training() -> Response:
    get_context().start_task("undo", "Undoing", tasks.undo_run, request.form.get("run", 0, int))
    return redirect(url_for(".show_history"), 303)


def _list_page(
    repository: ModelRepository, query: str, label: Label | None, offset: int
) -> list[StoredMessageSummary]:
    """Return one message more than a page, which shows that there is a next page."""
    return list(
        islice(search_stored_messages(repository.directory, query, label, offset), PAGE_LENGTH + 1)
    )
