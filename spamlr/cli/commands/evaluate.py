"""`spamlr evaluate`."""

import click

from spamlr.cli.inputs import InputReader, LabeledPathsCommand, add_labeled_inputs
from spamlr.cli.options import home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import (
    colorize_text,
    get_screen_width,
    print_message,
    track_progress,
    truncate_end,
    truncate_start,
)
from spamlr.mail.sanitize import sanitize_text
lazy from spamlr.evaluation import html_report
lazy from spamlr.evaluation.evaluator import EvaluationResult, Misclassification, evaluate_dataset
lazy from spamlr.evaluation.metrics import Rate, format_percent
lazy from spamlr.service.dataset import load_file_dataset, load_stored_dataset

MAX_LISTED_MISLABELED_COUNT = 10


@click.command("evaluate", cls=LabeledPathsCommand)
@add_labeled_inputs
@click.option(
    "--html", "html_path", metavar="FILE", help="Also write the report as a page with charts."
)
@json_option
@home_option
def evaluate_filter(
    corpora: tuple[str, ...],
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    html_path: str | None,
    as_json: bool,
) -> None:
    """Show what the filter would have done with your mail.

    It takes the inputs of `train` or, with none, the mail already learned. It changes nothing.

    \b
    Example:
      spamlr evaluate ~/Maildir --html report.html
      spamlr evaluate
    """
    if html_path:
        # Resolve the lazy import now, so that a missing matplotlib fails before the evaluation.
        write_report = html_report.write_report
    repository = open_repository()
    reader = InputReader(repository.directory)
    if corpora or spam or ham:
        items = track_progress(
            reader.read_labeled_paths(corpora, spam, ham), "Messages read", "Replaying…"
        )
        dataset, skipped_items = load_file_dataset(items, repository.worker_count)
        for line in reader.format_folder_table():
            print_message(line)
        for skipped in skipped_items:
            reader.record_skipped(skipped)
    else:
        dataset = load_stored_dataset(repository.directory)

    result = evaluate_dataset(repository, dataset, include_vocabulary=bool(html_path))
    if html_path:
        write_report(result, html_path)
        print_message(f"Wrote {html_path}.")
    if as_json:
        _print_json_report(result)
    else:
        _print_text_report(result)
    reader.report_skipped()


def _print_json_report(result: EvaluationResult) -> None:
    rates = result.current_rates
    print_json(
        method=result.method,
        roc_auc=result.roc_auc,
        precision=rates.precision,
        recall=rates.true_positives.rate,
        junked=_serialize_rate(rates.false_positives),
        caught=_serialize_rate(rates.true_positives),
        ham_unsure=_serialize_rate(rates.ham_unsure),
        spam_unsure=_serialize_rate(rates.spam_unsure),
        cutoffs=[
            {
                "spam": other.spam_cutoff,
                "junked": other.false_positives.numerator,
                "caught": other.true_positives.numerator,
            }
            for other in result.candidate_rates
        ],
        recommended=result.recommended_rates.spam_cutoff,
        mistakes=[_serialize_misclassification(entry) for entry in result.misclassified],
        mislabelled=[
            _serialize_misclassification(entry) | {"command": entry.relabel_command}
            for entry in result.mislabeled
        ],
    )


def _serialize_rate(rate: Rate) -> dict[str, float]:
    return {
        "number": rate.numerator,
        "of": rate.denominator,
        "rate": rate.rate,
        "low": rate.low,
        "high": rate.high,
    }


def _serialize_misclassification(entry: Misclassification) -> dict[str, object]:
    return {
        "source": entry.source,
        "label": entry.label,
        "verdict": entry.verdict,
        "probability": entry.probability,
        "sender": entry.sender,
        "subject": entry.subject,
        "words": entry.words,
        "reasons": entry.reasons,
    }


def _print_text_report(result: EvaluationResult) -> None:
    paragraph_width, detail_width = min(get_screen_width(), 88), get_screen_width() - 4
    click.echo(click.wrap_text(result.description, paragraph_width))
    _print_heading(f"{'':22}{'messages':>17}  rate (95% confidence interval)")
    for name, rate in result.current_rates.get_named_rates().items():
        click.echo(f"{name:22}{rate.counts_text:>17}  {rate.interval_text}")
    click.echo(result.metrics_summary)

    _print_heading("Spam from          ham junked      spam caught")
    for alternative in result.candidate_rates:
        cells = "".join(
            f"{rate.numerator:9,} {format_percent(rate.rate):>7}"
            for rate in (alternative.false_positives, alternative.true_positives)
        )
        marker = "  ← yours" if alternative.spam_cutoff == result.cutoffs.spam else ""
        click.echo(f"{alternative.spam_cutoff:<12}{cells}{marker}")
    click.echo(click.wrap_text(result.recommendation_text, paragraph_width))
    if result.cutoff_command_text:
        click.echo(result.cutoff_command_text)

    _print_heading("The worst mistakes" if result.misclassified else "No mistakes.")
    for entry in result.misclassified:
        reasons = truncate_end(f"for {'; '.join(entry.reasons)}", detail_width)
        _print_misclassification(entry, truncate_start(entry.source, detail_width), reasons)
    _print_heading(
        "Probably mislabelled (read each first)" if result.mislabeled else "No label looks wrong."
    )
    for entry in result.mislabeled[:MAX_LISTED_MISLABELED_COUNT]:
        _print_misclassification(entry, entry.relabel_command)
    if omitted := result.mislabeled[MAX_LISTED_MISLABELED_COUNT:]:
        click.echo(f"and {len(omitted):,} more, which --html and --json list")


def _print_heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _print_misclassification(entry: Misclassification, *detail_lines: str) -> None:
    verdict = f"{colorize_text(entry.verdict, 6)} {entry.probability:.4f}"
    subject = truncate_end(entry.subject or "(no subject)", get_screen_width() - 28)
    click.echo(f"{entry.label:4} called {verdict}  {subject}")
    for line in detail_lines:
        click.echo(f"    {sanitize_text(line)}")
