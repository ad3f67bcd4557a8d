"""Background jobs and temporary files, without a browser."""

import io
from threading import Event

import pytest
from helpers import run_json, write_file
from web_app import run_web_app

from spamlr.errors import SpamlrError
from spamlr.imap.state.settings import AccountSettings
from spamlr.service.model_repository import ModelRepository
from spamlr.store.data_directory import DataDirectory
from spamlr.web import account_tasks, jobs
from spamlr.web.app import create_app
from spamlr.web.context import AppContext
from spamlr.web.routes import words


def make_client(home):
    """Return a test client of the app, and the app's JobRunner."""
    context = AppContext(ModelRepository(DataDirectory(str(home))), str(home))
    return create_app(context).test_client(), context.jobs


def wait_for_jobs(runner):
    assert all(job.finished.wait(60) for job in runner.list_jobs())


def test_error_of_a_slow_query_is_shown_before_the_query_is_retried(home, monkeypatch):
    (client, runner), first_response_sent = make_client(home), Event()

    def fail_query(*arguments, **options):
        first_response_sent.wait()
        first_response_sent.clear()
        raise SpamlrError("the query's error")

    monkeypatch.setattr(words, "select_top_words", fail_query)
    assert "data-pending" in client.get("/words").text
    first_response_sent.set()
    wait_for_jobs(runner)
    assert "A task failed" in client.get("/words").text
    assert "data-pending" in client.get("/words").text
    first_response_sent.set()
    wait_for_jobs(runner)


def test_mail_is_moved_after_the_last_of_several_queued_rules(home, monkeypatch):
    (client, runner), all_rules_queued, task_names = make_client(home), Event(), []

    def record_task(task, report):
        all_rules_queued.wait()
        task_names.append(task.func.__name__)

    monkeypatch.setattr(jobs, "_run_in_process", record_task)
    form = {"csrf": client.application.jinja_env.globals["csrf_token"], "label": "spam"}
    for sender in "a@shop.example", "b@shop.example":
        assert client.post("/rules", data=form | {"sender": sender}).status_code == 303
    all_rules_queued.set()
    wait_for_jobs(runner)
    assert [name for name in task_names if name != "refit_model"][-1] == "apply_answers"


def test_startup_deletes_only_the_temporary_directories_of_killed_apps(home):
    abandoned_lock = home / "web-0abc_xyz" / "lock"
    user_files = [home / "web-projects" / "index.html", home / "web-app" / "lock"]
    for path in abandoned_lock, *user_files:
        path.parent.mkdir(parents=True)
        write_file(path, b"")
    with run_web_app() as url:
        assert url
    assert not abandoned_lock.parent.exists()
    assert all(path.exists() for path in user_files)


def test_uploads_with_the_same_name_are_all_trained(home):
    home.mkdir(exist_ok=True)
    client, runner = make_client(home)
    files = [(io.BytesIO(f"Subject: offer {n}\n\nbuy {n}".encode()), "mail.eml") for n in (1, 2)]
    form = {"csrf": client.application.jinja_env.globals["csrf_token"], "label": "spam"}
    assert client.post("/train/preview", data=form | {"files": files}).status_code == 303
    wait_for_jobs(runner)
    assert run_json("train", "--spam", runner.get_job("preview").result.path)[0]["new"] == 2


def test_answers_reach_every_account_although_one_fails(home, monkeypatch):
    attempted_urls = []

    def refuse_session(home, url, report):
        attempted_urls.append(url)
        raise SpamlrError(f"cannot reach {url}")

    accounts = dict.fromkeys(("first", "second"), AccountSettings(added_at=1))
    monkeypatch.setattr(account_tasks, "load_accounts", lambda directory: accounts)
    monkeypatch.setattr(account_tasks, "_open_session", refuse_session)
    with pytest.raises(SpamlrError, match="cannot reach first; cannot reach second"):
        account_tasks.apply_answers(str(home), print)
    assert attempted_urls == ["first", "second"]
