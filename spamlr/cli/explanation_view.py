"""Formatting the explanation of one verdict, for `explain` and `review`."""

from collections.abc import Iterator

import click

from spamlr.cli.terminal import (
    colorize_text,
    draw_bar,
    format_count,
    get_display_width,
    truncate_end,
)
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.explanation import VERDICT_PHRASES
from spamlr.service.explanation import VerdictReport

MIN_COLORED_CONTRIBUTION, MIN_BOLD_CONTRIBUTION = 0.04, 0.2


def iter_summary_lines(report: VerdictReport, width: int) -> Iterator[str]:
    """Yield the verdict, the score by topic, any notices, and the main headers."""
    verdict = report.classification.verdict
    opening = VERDICT_PHRASES[verdict.verdict]
    summary = click.wrap_text(sanitize_text(report.summary), width)
    yield from summary.replace(opening, colorize_text(verdict.verdict, text=opening), 1).split("\n")
    terms = ", ".join(f"{topic} {total:+.1f}" for topic, total in report.topic_totals.items())
    yield from click.wrap_text(
        f"Score {verdict.score:+.1f} = {terms}, base {report.bias:+.1f}", width
    ).split("\n")
    yield ""
    for notice in report.notices:
        yield from (*click.wrap_text(sanitize_text(notice), width).split("\n"), "")
    for name, value in report.headers.items():
        yield f"{name:9}{truncate_end(value, width - 9)}"


def iter_clue_lines(report: VerdictReport, width: int, limit: int) -> Iterator[str]:
    """Yield the first `limit` clues in each direction, and the sum of the rest."""
    sections = report.list_sections(limit)
    magnitudes = (abs(group.contribution) for section in sections for group in section.groups)
    max_magnitude = max(magnitudes, default=0)
    for label, groups, other_count, other_total in sections:
        yield from ("", click.style(f"Towards {label}", bold=True))
        for (topic, phrase, _), contribution, _ in groups:
            bar = draw_bar(contribution, max_magnitude)
            yield f"{contribution:+6.2f} {bar} {topic:8} {truncate_end(phrase, width - 25)}"
        if other_count:
            yield f"{other_total:+6.2f} {'':8} {'':8} {format_count(other_count, 'other clue')}"


def iter_text_lines(report: VerdictReport, width: int) -> Iterator[str]:
    """Yield the visible text, wrapped and indented, with each word colored by its contribution."""
    line, line_width = "", 0
    for word, contribution, starts_line in report.iter_weighted_words(max_length=width // 2 - 1):
        word = sanitize_text(word)
        if line and (line_width + get_display_width(word) > width - 2 or starts_line):
            yield f"  {line.rstrip()}"
            line, line_width = "", 0
        line_width += get_display_width(word) + 1
        if abs(contribution) >= MIN_COLORED_CONTRIBUTION:
            label = "spam" if contribution > 0 else "ham"
            word = colorize_text(label, text=word, bold=abs(contribution) >= MIN_BOLD_CONTRIBUTION)
        line += f"{word} "
    yield f"  {line.rstrip()}"
