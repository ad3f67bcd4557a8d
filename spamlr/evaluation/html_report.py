"""Rendering an evaluation result as one self-contained HTML page."""

import base64
import html
import io
import os
from collections.abc import Callable, Iterable
from importlib.resources import files
from string import Template

from spamlr.evaluation import charts
from spamlr.evaluation.evaluator import EvaluationResult, Misclassification
from spamlr.evaluation.metrics import ConfusionRates, Rate, format_percent
from spamlr.filesystem import open_private_file
from spamlr.mail.sanitize import sanitize_text

MAX_EXPANDED_ITEM_COUNT = 10  # the rest of a list is collapsed
MAX_HEADER_LENGTH = 200
MAX_REASON_LENGTH = 60


def write_report(result: EvaluationResult, path: str) -> None:
    """Write the page to `path`. Only its owner can read it, since it quotes their mail."""
    scores, spam, cutoffs = result.scores, result.spam, result.cutoffs
    page = Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        description=_escape_text(result.description),
        rate_tiles="".join(
            _render_tile(*entry) for entry in result.current_rates.get_named_rates().items()
        ),
        metrics_summary=result.metrics_summary,
        histogram_url=_render_chart(charts.plot_score_histogram, scores, spam, cutoffs),
        det_curve_url=_render_chart(charts.plot_det_curve, scores, spam, cutoffs),
        calibration_url=_render_chart(charts.plot_calibration_curve, scores, spam),
        word_weights_url=_render_chart(charts.plot_top_words, *result.top_words, "influence"),
        cutoff_rows="".join(
            _render_cutoff_row(rates, is_current=rates.spam_cutoff == cutoffs.spam)
            for rates in result.candidate_rates
        ),
        recommendation=_escape_text(f"{result.recommendation_text} {result.cutoff_command_text}"),
        mistakes=_render_misclassifications(result.misclassified, show_command=False),
        mislabeled=_render_misclassifications(result.mislabeled, show_command=True),
    )
    with open(path, "w", encoding="utf-8", opener=_recreate_private_file) as file:
        file.write(page)


def _recreate_private_file(path: str, flags: int) -> int:
    """Open a new file at `path`. An existing one would keep its mode and its open readers."""
    if os.path.isfile(path):
        path = os.path.realpath(path)
        os.remove(path)
    return open_private_file(path, flags)


def _escape_text(text: str) -> str:
    return html.escape(sanitize_text(text))


def _render_tile(name: str, rate: Rate) -> str:
    interval = f"{format_percent(rate.low)} to {format_percent(rate.high)}"
    return (
        f"<div class=tile><h3>{name}</h3><b>{format_percent(rate.rate)}</b>{rate.counts_text}"
        f"<small>95% interval: {interval}</small></div>"
    )


def _render_cutoff_row(rates: ConfusionRates, is_current: bool) -> str:
    cells = "".join(
        f"<td>{rate.numerator:,} <small>({format_percent(rate.rate)})</small>"
        for rate in (rates.false_positives, rates.true_positives)
    )
    return f"<tr{' class=current' * is_current}><td>{rates.spam_cutoff}{cells}"


def _render_chart[*Args](plot_chart: Callable[[io.StringIO, *Args], None], *args: *Args) -> str:
    """Return the chart as a data URL. An SVG in an <img> element cannot run scripts."""
    svg = io.StringIO()
    plot_chart(svg, *args)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue().encode()).decode()


def _render_misclassifications(entries: Iterable[Misclassification], show_command: bool) -> str:
    items = [_render_list_item(entry, show_command) for entry in entries]
    if not items:
        return "<p>None.</p>"
    markup = f"<ul>{''.join(items[:MAX_EXPANDED_ITEM_COUNT])}</ul>"
    if collapsed := items[MAX_EXPANDED_ITEM_COUNT:]:
        summary = f"<summary>{len(collapsed)} more</summary>"
        markup += f"<details>{summary}<ul>{''.join(collapsed)}</ul></details>"
    return markup


def _render_list_item(entry: Misclassification, show_command: bool) -> str:
    subject = _escape_text(entry.subject[:MAX_HEADER_LENGTH]) or "(no subject)"
    reasons = " ".join(
        f"<span>{_escape_text(reason[:MAX_REASON_LENGTH])}</span>" for reason in entry.reasons
    )
    return (
        f"<li class={entry.label}><b>{subject}</b>"
        f"<small>{_escape_text(entry.sender[:MAX_HEADER_LENGTH])}</small>"
        f"Labelled {entry.label}, called {entry.verdict} at {entry.probability:.4f}, for {reasons}"
        f"<code>{_escape_text(entry.relabel_command if show_command else entry.source)}</code>"
    )
