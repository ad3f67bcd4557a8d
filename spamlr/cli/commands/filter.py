"""`spamlr filter`."""

import sys

import click

from spamlr.cli.options import home_option, open_repository
from spamlr.cli.terminal import print_error
from spamlr.integrations.pipe_filter import filter_stream, format_verdict_fields
from spamlr.service.classification import classify_live_message

EX_TEMPFAIL = 75
"""The sysexits.h status on which a delivery agent keeps the message and retries."""


class _TempfailCommand(click.Command):
    """Exits with EX_TEMPFAIL on a usage error, since status 2 would bounce the message."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            sys.exit(EX_TEMPFAIL)


@click.command("filter", cls=_TempfailCommand)
@home_option
def filter_message() -> None:
    """Copy a message from stdin to stdout, adding verdict headers.

    For procmail, maildrop and Sieve. If the message cannot be classified, it still comes out whole.
    The exit status is 0 once it is written, else 75.

    \b
    Example:
      spamlr filter < message.eml
    """
    try:
        with open(1, "wb", closefd=False) as stdout:
            filter_stream(sys.stdin.buffer, stdout, _make_verdict_fields)
    except BaseException as error:
        print_error(f"the message was not written to stdout ({error!r}); retry the delivery")
        sys.exit(EX_TEMPFAIL)


def _make_verdict_fields(message: bytes) -> list[str]:
    # The model loads inside this callback, so that a corrupt store cannot block delivery.
    model = (repository := open_repository()).get_model()
    verdict = classify_live_message(repository.directory, model, message).verdict
    return format_verdict_fields(verdict, model.status.cutoffs)
