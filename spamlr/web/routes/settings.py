"""Sender rules, accounts and the background service."""

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from spamlr.errors import SpamlrError
from spamlr.imap import autostart, oauth
from spamlr.imap.client.address import AccountAddress, load_providers
from spamlr.imap.state.accounts import list_account_health, load_accounts
from spamlr.imap.state.settings import AccountSettings
from spamlr.imap.sync.digest import PERIOD_DAYS
from spamlr.model.sender_rules import is_shared_domain, normalize_rule_sender
from spamlr.web import account_tasks, tasks
from spamlr.web.context import get_context, get_request_label

blueprint = Blueprint("settings", __name__)


@blueprint.get("/settings")
def show_settings() -> str:
    context = get_context()
    directory = context.repository.directory
    return render_template(
        "settings.html",
        rules=context.repository.get_model().metadata.sender_rules,
        accounts=list_account_health(directory),
        has_service=autostart.get_autostart_manager(directory.path).path.exists(),
        providers=[provider for provider in load_providers() if provider.password_help],
        microsoft_steps=oauth.REGISTRATION_INSTRUCTIONS,
    )


@blueprint.post("/rules")
def change_rule() -> Response | str:
    context, label = get_context(), get_request_label()
    sender = normalize_rule_sender(request.form["sender"])
    if label and is_shared_domain(sender) and "confirmed" not in request.form:
        return render_template("confirm_rule.html", sender=sender, label=label)
    queue = account_tasks.__name__  # so that the rule is stored before mail is moved by it
    context.start_task(
        ("rule", sender), "Changing the rules", tasks.change_rule, sender, label, queue=queue
    )
    context.apply_labels(moves_mail=True)
    return redirect(url_for(".show_settings", _anchor="rules"), 303)


@blueprint.post("/accounts")
def add_account() -> Response:
    context, form = get_context(), request.form
    name, server = form["address"].strip(), form.get("server", "").strip()
    try:
        address = AccountAddress.from_text(f"imaps://{name}@{server}" if server else name)
    except ValueError as error:
        raise SpamlrError(
            f"{str(error).partition(';')[0]}; check the address, or enter its IMAP server"
        ) from None
    settings = (
        load_accounts(context.repository.directory)
        .get(address.url, AccountSettings())
        ._replace(
            name=name,
            unsure_folder="Unsure" * ("unsure" in form),
            digest=digest if (digest := form.get("digest", "")) in PERIOD_DAYS else "off",
            password_command=form.get("password_command", "").strip(),
            client_id=form.get("client_id", "").strip(),
        )
    )
    if address.provider and address.provider.oauth_only and not settings.client_id:
        raise SpamlrError("Microsoft accepts no password; follow the steps under More options")
    if not (form.get("password") or settings.password_command or settings.client_id):
        raise SpamlrError("the password is missing; go back and enter it")
    arguments = address.url, settings, form.get("password", "")
    context.start_task(address.url, f"Adding {name}", account_tasks.connect_account, *arguments)
    return redirect(url_for(".show_account", url=address.url), 303)


@blueprint.get("/account")
def show_account() -> str:
    context, url = get_context(), request.args.get("url", "")
    accounts = {
        account.url: account for account in list_account_health(context.repository.directory)
    }
    status = context.repository.get_model().status
    return render_template(
        "account.html", account=accounts.get(url), job=context.jobs.get_job(url), status=status
    )


@blueprint.post("/account")
def change_account() -> Response:
    context, url, action = get_context(), request.form["url"], request.form["action"]
    if url not in load_accounts(context.repository.directory):
        raise SpamlrError("there is no such account; add it on the Settings page")
    if action == "remove":
        context.start_task(
            ("remove", url),
            "Removing the account",
            account_tasks.disconnect_account,
            url,
            queue=url,
        )
        return redirect(url_for(".show_settings"), 303)
    context.start_task(url, "Syncing", account_tasks.sync_account, url, action == "move")
    return redirect(url_for(".show_account", url=url), 303)


@blueprint.post("/service")
def change_service() -> Response:
    context = get_context()
    manager = autostart.get_autostart_manager(context.repository.directory.path)
    if request.form["action"] == "stop":
        if manager.path.exists():
            manager.remove()
        context.notices.append("Stopped the service. Mail is no longer filtered in the background.")
    elif error := manager.install():
        raise SpamlrError(
            f"the service is installed, but did not start ({error}); log out and in again, or "
            "use Filter now on the account's page"
        )
    else:
        context.notices.append("Started the service. It also starts at every login.")
    return redirect(url_for(".show_settings"), 303)
