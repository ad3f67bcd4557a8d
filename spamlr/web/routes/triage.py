"""Answering the accounts' doubtful mail, one message at a time."""

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from spamlr.errors import SpamlrError
from spamlr.imap.state.accounts import load_accounts
from spamlr.service.classification import classify_message
from spamlr.service.explanation import VerdictReport
from spamlr.service.triage import list_doubtful_mail, load_headers, record_answer, retract_answer
from spamlr.web import account_tasks
from spamlr.web.context import get_context, get_request_label

UPCOMING_COUNT = 8

blueprint = Blueprint("triage", __name__)


@blueprint.get("/triage")
def show_triage() -> str:
    context = get_context()
    repository, queue = context.repository, list_doubtful_mail(context.repository)
    ids = [item.id for item in queue]
    requested_id = request.args.get("id", "")
    index = ids.index(requested_id) if requested_id in ids else 0
    queue = queue[index:] + queue[:index]
    message = context.load_mail(queue[0].source).parse_content() if queue else None
    return render_template(
        "triage.html",
        queue=queue,
        report=message and VerdictReport(classify_message(repository.get_model(), message)),
        upcoming=[(item, load_headers(repository, item)) for item in queue[1 : UPCOMING_COUNT + 1]],
        last_answer=context.answers[-1] if context.answers else None,
        has_accounts=bool(load_accounts(repository.directory)),
    )


@blueprint.post("/triage")
def answer_message() -> Response:
    context, label = get_context(), get_request_label()
    if not label:
        raise SpamlrError("the answer is missing; choose Spam or Ham")
    if answer := record_answer(context.repository, request.form["id"], label):
        context.answers.append(answer)
        context.apply_labels(moves_mail=True)
    return redirect(url_for(".show_triage", id=request.form.get("next")), 303)


@blueprint.post("/triage/undo")
def undo_answer() -> Response:
    context = get_context()
    if not context.answers:
        raise SpamlrError("there is no answer to undo; the History page can undo other training")
    retract_answer(context.repository, answer := context.answers.pop())
    item, task = answer.item, account_tasks.return_message
    context.start_task(
        (task, item.id), "", task, item.url, item.id, item.folder, queue=task.__module__
    )
    context.apply_labels(moves_mail=False)
    return redirect(url_for(".show_triage", id=item.id), 303)
