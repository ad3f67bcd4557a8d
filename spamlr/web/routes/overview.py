"""The overview, and the evaluation with the cutoffs."""

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from spamlr.errors import SpamlrError
from spamlr.imap.state.accounts import list_account_health
from spamlr.model.verdict import Cutoffs
from spamlr.service.statistics import LiveStatistics, compute_daily_statistics
from spamlr.service.triage import list_doubtful_mail
from spamlr.web import tasks
from spamlr.web.context import get_context

CHART_DAYS = 30

blueprint = Blueprint("overview", __name__)


@blueprint.get("/")
def show_overview() -> str:
    repository = get_context().repository
    days = compute_daily_statistics(repository.directory, CHART_DAYS)
    return render_template(
        "overview.html",
        status=repository.get_model().status,
        accounts=list_account_health(repository.directory),
        days=days,
        totals=LiveStatistics._make(map(sum, zip(*days.values(), strict=True))),
        doubtful_count=sum(not item.is_junked for item in list_doubtful_mail(repository)),
    )


@blueprint.get("/evaluation")
def show_evaluation() -> str:
    context = get_context()
    cutoffs = context.repository.get_model().status.cutoffs
    return render_template("evaluation.html", job=context.jobs.get_job("evaluate"), cutoffs=cutoffs)


@blueprint.post("/evaluation")
def start_evaluation() -> Response:
    get_context().start_task("evaluate", "Evaluating", tasks.evaluate_store)
    return redirect(url_for(".show_evaluation"), 303)


@blueprint.post("/cutoffs")
def change_cutoffs() -> Response:
    try:
        cutoffs = Cutoffs(*(round(float(request.form[name]) / 100, 12) for name in ("ham", "spam")))
    except ValueError:
        raise SpamlrError("a cutoff is not a number; enter percentages, such as 99") from None
    if not 0 < cutoffs.ham <= cutoffs.spam < 1:
        raise SpamlrError("enter percentages between 0 and 100, with the one for spam the higher")
    get_context().start_task("cutoffs", "Changing the cutoffs", tasks.change_cutoffs, cutoffs)
    return redirect(url_for(".show_evaluation"), 303)
