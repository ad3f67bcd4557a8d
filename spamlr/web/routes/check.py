"""Classifying dropped or pasted mail, and showing and labeling any one message."""

from itertools import islice

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from spamlr.errors import SpamlrError
from spamlr.service.classification import classify_items, classify_message
from spamlr.service.explanation import VerdictReport
from spamlr.service.message_lookup import find_stored_label
from spamlr.service.train import train_messages
from spamlr.sources.discovery import find_stream_messages
from spamlr.sources.types import ACCOUNT_SOURCE_PREFIX, Mail, SourceItem
from spamlr.web import tasks
from spamlr.web.context import MAX_CHECKED_BYTES, get_context, get_request_label

MAX_CHECKED_COUNT = 200

blueprint = Blueprint("check", __name__)


@blueprint.get("/check")
def show_form() -> str:
    return render_template("check.html", rows=None, max_count=MAX_CHECKED_COUNT)


@blueprint.post("/check")
def check_mail() -> Response:
    context, text = get_context(), request.form.get("text", "")
    items: list[SourceItem] = []
    if text.strip():
        items.append(Mail("Pasted text", text.encode(errors="replace")))
    byte_count = 0
    for file in filter(None, request.files.getlist("files")):
        for item in islice(
            find_stream_messages(file.filename or "", file.stream), MAX_CHECKED_COUNT + 1
        ):
            items.append(item)
            byte_count += len(item.data) if isinstance(item, Mail) else 0
            if len(items) > MAX_CHECKED_COUNT or byte_count > MAX_CHECKED_BYTES // 2:
                raise SpamlrError(
                    f"that is over {MAX_CHECKED_COUNT} messages, or too large; check fewer"
                )
    problems = [f"{item.source}: {item.reason}" for item in items if not isinstance(item, Mail)]
    if not (batch := [item for item in items if isinstance(item, Mail)]):
        raise SpamlrError(
            f"{'; '.join(problems) or 'there was no mail'}; choose a mail file, or paste some text"
        )
    context.notices += problems
    batch_id = context.keep_checked_mail(batch)
    if len(batch) == 1:
        (source,) = context.get_checked_mail(batch_id)
        return redirect(url_for(".show_message", source=source), 303)
    return redirect(url_for(".show_batch", batch_id=batch_id), 303)


@blueprint.get("/check/<batch_id>")
def show_batch(batch_id: str) -> str:
    context = get_context()
    batch = context.get_checked_mail(batch_id)
    results = classify_items(context.repository.get_model(), batch.values(), worker_count=1)
    return render_template(
        "check.html", rows=list(zip(batch, results, strict=True)), max_count=MAX_CHECKED_COUNT
    )


@blueprint.get("/message")
def show_message() -> str:
    context, source = get_context(), request.args.get("source", "")
    message, repository = context.load_mail(source).parse_content(), context.repository
    return render_template(
        "message.html",
        source=source,
        report=VerdictReport(classify_message(repository.get_model(), message)),
        stored=find_stored_label(repository.directory, message),
    )


@blueprint.post("/message/label")
def label_message() -> Response:
    context, source, label = get_context(), request.form["source"], get_request_label()
    mail = context.load_mail(source)._replace(label=label, by_user=True)
    if skipped := train_messages(context.repository, [mail], refit=False).skipped:
        raise SpamlrError(f"it was not learned: {skipped[0].reason}")
    context.start_task("label", f"Learning it as {label}", tasks.refit_model)
    if source.startswith(ACCOUNT_SOURCE_PREFIX):
        context.apply_labels(moves_mail=True)
    return redirect(url_for(".show_message", source=source), 303)


@blueprint.post("/message/forget")
def forget_message() -> Response:
    get_context().start_task("forget", "Forgetting", tasks.forget_source, request.form["source"])
    return redirect(url_for("train.show_learned"), 303)
