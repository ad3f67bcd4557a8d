"""`spamlr explain`."""

import sys
from itertools import islice

import click

from spamlr.cli.explanation_view import iter_clue_lines, iter_summary_lines, iter_text_lines
from spamlr.cli.inputs import InputReader
from spamlr.cli.options import (
    PATH_TYPE,
    describe_model,
    home_option,
    json_option,
    open_repository,
    print_json,
)
from spamlr.cli.terminal import get_screen_width, print_message
from spamlr.errors import MailError
from spamlr.mail.containers import get_unreadable_reason
from spamlr.service.classification import Classification, classify_message
from spamlr.service.explanation import VerdictReport

MAX_WIDTH, MAX_EXCERPT_LINE_COUNT, MAX_CLUE_COUNT = 110, 6, 8


@click.command("explain")
@click.argument("path", type=PATH_TYPE, required=False)
@json_option
@home_option
def explain_verdict(path: str | None, as_json: bool) -> None:
    """Show why one message got its verdict.

    The score is the log-odds of spam. Each clue adds to it or takes from it.

    \b
    Example:
      spamlr explain message.eml
      spamlr explain inbox.mbox:17
    """
    repository = open_repository()
    mail = InputReader(repository.directory).read_single_message(path)
    model = repository.get_model()
    try:
        classification = classify_message(model, mail.parse_content())
    except MailError as error:
        raise MailError(f"{mail.source}: {error}") from None
    if as_json:
        _print_json_explanation(classification, mail.source)
    else:
        report, width = VerdictReport(classification), min(get_screen_width(), MAX_WIDTH)
        excerpt = islice(
            iter_text_lines(report, width), MAX_EXCERPT_LINE_COUNT * sys.stdout.isatty()
        )
        clues = iter_clue_lines(report, width, MAX_CLUE_COUNT)
        click.echo("\n".join((*iter_summary_lines(report, width), *excerpt, *clues)))
        print_message(f"Classified by {describe_model(model.status)}.")


def _print_json_explanation(classification: Classification, source: str) -> None:
    explanation = classification.explain_score()
    rule, ignored_rule, ignored_reason = classification.rule_match
    print_json(
        source=source,
        **classification.verdict._asdict(),
        bias=explanation.bias,
        words=[clue._asdict() for clue in explanation.clues],
        rule=rule._asdict() if rule else None,
        ignored_rule=ignored_rule and ignored_rule._asdict() | {"reason": ignored_reason},
        unread=get_unreadable_reason(classification.message.attachments),
    )
