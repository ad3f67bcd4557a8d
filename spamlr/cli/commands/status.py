"""`spamlr status`."""

import sys
from collections.abc import Iterator
from itertools import chain

import click

from spamlr.cli.options import describe_model, home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import ISO_8601_FORMAT, format_time, get_screen_width
from spamlr.imap.state.accounts import AccountHealth, list_account_health
from spamlr.imap.state.settings import AccountSettings
from spamlr.mail.sanitize import sanitize_text
from spamlr.service.statistics import compute_statistics

_LABEL_WIDTH = 13
_UNWRAPPED_LABELS = "Store", "Account"


@click.command("status")
@json_option
@home_option
def show_status(as_json: bool) -> None:
    """Show the training counts, the active model, and each account's last sync.

    \b
    Example:
      spamlr status
    """
    repository = open_repository()
    accounts = list_account_health(repository.directory)
    model_status = repository.get_model().status
    cutoffs, shortfall = model_status.cutoffs, model_status.describe_shortfall()
    dates = {
        "oldest": _format_date(model_status.oldest),
        "newest": _format_date(model_status.newest),
        "taught": _format_date(model_status.taught),
    }
    if as_json:
        print_json(
            **model_status._asdict() | dates | {"cutoffs": cutoffs._asdict()},
            model=model_status.model,
            live=not shortfall,
            home=repository.directory.path,
            accounts=list(map(_serialize_account, accounts)),
        )
        return
    date_range = f", dated {dates['oldest']} to {dates['newest']}" if model_status.oldest else ""
    rows = {
        "Store": sanitize_text(repository.directory.path),
        "Learned": f"{model_status.spam:,} spam and {model_status.ham:,} ham{date_range}",
        "Last trained": dates["taught"] or "never",
        "Model": describe_model(model_status),
        "Vocabulary": f"{model_status.vocabulary:,} tokens, "
        f"of at most {model_status.vocabulary_limit:,}",
        "Cutoffs": f"spam from {cutoffs.spam}, ham below {cutoffs.ham}",
        "Live mail": _describe_live_mail(shortfall, accounts),
        "Last 7 days": compute_statistics(repository.directory, days=7).format_summary(),
    }
    for label, value in chain(
        rows.items(), *map(_iter_account_rows, (account.settings for account in accounts))
    ):
        prefix = label.ljust(_LABEL_WIDTH)
        if sys.stdout.isatty() and label not in _UNWRAPPED_LABELS:
            click.echo(click.wrap_text(value, get_screen_width(), prefix, " " * _LABEL_WIDTH))
        else:
            click.echo(prefix + value)


def _describe_live_mail(shortfall: str, accounts: list[AccountHealth]) -> str:
    problems = [f"at worst unsure, and never moved, until you train {shortfall}"] * bool(shortfall)
    for account in accounts:
        settings = account.settings
        if not account.is_watched:
            problems.append(f"no watcher is filtering {settings.name} (run `spamlr imap service`)")
        elif account.is_failing:
            problems.append(f"{settings.name} is failing, and its watcher keeps trying")
    return sanitize_text("; ".join(problems)) or "ready"


def _iter_account_rows(settings: AccountSettings) -> Iterator[tuple[str, str]]:
    synced_at, failed_at = settings.last_sync_at, settings.last_error_at
    yield "Account", sanitize_text(settings.name)
    yield "  Last sync", format_time(synced_at) if synced_at else "never"
    if failed_at:
        suffix = "" if failed_at > synced_at else " (it has synced since)"
        error = sanitize_text(settings.last_error)
        yield "  Last error", f"{format_time(failed_at)}{suffix}: {error}"
    if settings.unsure_folder:
        yield "  Unsure to", sanitize_text(settings.unsure_folder)


def _serialize_account(account: AccountHealth) -> dict[str, object]:
    url, settings, is_watched = account
    synced_at, failed_at = settings.last_sync_at, settings.last_error_at
    return {
        "account": settings.name,
        "url": url,
        "watching": is_watched,
        "unsure": settings.unsure_folder or None,
        "last_sync": format_time(synced_at, ISO_8601_FORMAT) if synced_at else None,
        "last_error": settings.last_error or None,
        "failed": format_time(failed_at, ISO_8601_FORMAT) if failed_at else None,
    }


def _format_date(timestamp: float | None) -> str | None:
    return format_time(timestamp, "%Y-%m-%d") if timestamp else None
