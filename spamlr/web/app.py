"""Assembling the Flask app: its pages, its template functions, and its error pages."""

import time
from typing import Any

from flask import Flask, Response, jsonify, render_template, request
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from spamlr.errors import SpamlrError, describe_error
from spamlr.mail import limits
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.explanation import format_probability
from spamlr.web.context import AppContext
from spamlr.web.routes import check, overview, settings, train, triage, words
from spamlr.web.security import protect_app

MAX_UPLOAD_BYTES, MAX_PASTED_BYTES, MAX_UPLOAD_FILE_COUNT = 128 * limits.MB, 8 * limits.MB, 1000
TOO_LARGE_MESSAGE = (
    f"That is over {MAX_UPLOAD_BYTES // limits.MB} MB or {MAX_UPLOAD_FILE_COUNT:,} files, or over "
    f"{MAX_PASTED_BYTES // limits.MB} MB of pasted text. Give its location on the Train page."
)


def create_app(context: AppContext) -> Flask:
    """Return the app for `context`, without the access token's check."""
    app = Flask(__name__)
    app.extensions["spamlr"] = context
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES,
        MAX_FORM_MEMORY_SIZE=MAX_PASTED_BYTES,
        MAX_FORM_PARTS=MAX_UPLOAD_FILE_COUNT + 10,
    )
    app.jinja_options = {
        "undefined": StrictUndefined,
        "finalize": _sanitize_value,
        "trim_blocks": True,
    }
    app.jinja_env.filters.update(
        number="{:,}".format,
        probability=format_probability,
        time=lambda timestamp: time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp)),
    )
    app.jinja_env.globals.update(max_upload_bytes=MAX_UPLOAD_BYTES, too_large=TOO_LARGE_MESSAGE)

    @app.before_request
    def limit_form_size() -> None:
        if request.mimetype != "multipart/form-data":  # MAX_FORM_MEMORY_SIZE limits no other type
            request.max_content_length = MAX_PASTED_BYTES

    protect_app(app)
    for page in overview, triage, check, train, words, settings:
        app.register_blueprint(page.blueprint)

    @app.template_global()
    def collect_activity() -> dict[str, Any]:
        """Return the running jobs, and the notices and errors that have not been shown."""
        notices, errors = [context.notices.popleft() for _ in range(len(context.notices))], []
        jobs = context.jobs.list_jobs()
        running = [job for job in jobs if job.title and not job.is_done]
        for job in jobs:
            if job.is_done and not job.is_reported and job not in running:
                job.is_reported = True
                if job.error:
                    errors.append(f"{job.title or 'A task'} failed: {job.error}")
                elif isinstance(job.result, str):
                    notices.append(job.result)
        return {"running": running, "notices": notices, "errors": errors}

    @app.get("/activity")
    def get_activity() -> Response:
        jobs = context.jobs.list_jobs()
        return jsonify(
            running=[vars(job.progress) for job in jobs if job.title and not job.is_done],
            is_busy=any(not job.is_done for job in jobs),
            is_querying=any(job.is_query and not job.is_done for job in jobs),
            has_error=any(job.error and not job.is_reported for job in jobs),
        )

    @app.errorhandler(Exception)
    def show_error(error: Exception) -> tuple[str, int]:
        message, status = describe_error(error), 400 if isinstance(error, SpamlrError) else 500
        if isinstance(error, HTTPException):
            status = error.code or 500
            message = (
                TOO_LARGE_MESSAGE
                if isinstance(error, RequestEntityTooLarge)
                else str(error.description)
            )
        return render_template("error.html", message=message), status

    return app


def _sanitize_value(value: object) -> object:
    """Remove control characters from every string that a template prints. Jinja then escapes it."""
    return (
        sanitize_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value
    )
