"""What all commands share: `--home`, `--json`, and the model repository that they open."""

import json
import sys
from collections.abc import Callable
from typing import Any

import click

from spamlr import parallel
from spamlr.cli.terminal import print_message
from spamlr.model.metadata import MIN_PERSONAL_CLASS_COUNT, Status
from spamlr.service.model_repository import ModelRepository
from spamlr.store.data_directory import DataDirectory

type CommandFunction = Callable[..., Any]
type CommandDecorator = Callable[[CommandFunction], CommandFunction]

PATH_TYPE = click.Path(readable=False)
"""Enables shell completion and validates nothing, since a source need not be a file."""


def _save_home_option(ctx: click.Context, _: click.Parameter, home: str | None) -> None:
    if home:
        ctx.meta["home"] = home


home_option: CommandDecorator = click.option(
    "--home",
    metavar="DIR",
    expose_value=False,
    callback=_save_home_option,
    help="The store's folder. [default: $SPAMLR_HOME, else your data folder]",
)
json_option: CommandDecorator = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object a line."
)


def get_data_directory() -> DataDirectory:
    """Return the data directory that this command line selects."""
    return DataDirectory(click.get_current_context().meta.get("home"))


def open_repository(may_create_store: bool = False) -> ModelRepository:
    """Return that directory's repository. If `may_create_store`, announce a new store."""
    directory = get_data_directory()
    if may_create_store and not directory.has_store():
        print_message(directory.format_creation_notice())
    return ModelRepository(directory, parallel.get_worker_count())


def print_json(**fields: Any) -> None:
    """Print `fields` as one line of `--json` output."""
    sys.stdout.write(json.dumps(fields) + "\n")


def describe_model(status: Status) -> str:
    """Return a noun phrase for the starter, mixed or personal model that `status` summarizes."""
    counts = f"{status.spam:,} spam and {status.ham:,} ham"
    if status.model == "starter":
        return "the starter model (`spamlr train` trains it on your own mail)"
    if status.model == "mixed":
        shortfall = status.describe_shortfall(MIN_PERSONAL_CLASS_COUNT)
        return f"the starter model, corrected by your {counts} (yours leads after {shortfall})"
    return f"your own model, from {counts}"
