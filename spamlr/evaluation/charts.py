"""The report's charts, drawn with matplotlib (the `plot` extra)."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from spamlr.errors import SpamlrError
from spamlr.evaluation.metrics import Rate
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.verdict import Cutoffs, to_log_odds
from spamlr.service.vocabulary import RankedWord
from spamlr.training.feature_matrix import Mask
from spamlr.training.loss import Vector, compute_sigmoid

try:
    from matplotlib import font_manager, rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    raise SpamlrError(
        'charts require matplotlib; install spamlr as ".[plot]", or pip install matplotlib'
    ) from None

SPAM_COLOR, HAM_COLOR, UNSURE_COLOR, TEXT_COLOR = "#d1495b", "#00798c", "#edae49", "#39424e"
IMAGE_FORMATS = ("png", "svg", "pdf")
MAX_LABEL_LENGTH = 22
# Substrings of the names of fonts for scripts that DejaVu Sans lacks.
FALLBACK_FONT_NAMES = (
    "CJK",
    "Thai",
    "PingFang",
    "Hiragino",
    "YaHei",
    "Malgun",
    "Arial Unicode",
    "WenQuanYi",
)


@contextmanager
def _open_chart(output: str | io.StringIO, height_inches: float = 3.3) -> Iterator[Axes]:
    """Yield styled axes, then save the figure to `output`: a path, or a buffer for SVG."""
    installed_fonts = {font.name for font in font_manager.fontManager.ttflist}
    fallback_fonts = sorted(
        font for font in installed_fonts if any(name in font for name in FALLBACK_FONT_NAMES)
    )
    color_keys = "text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"
    style = {
        "font.family": ["DejaVu Sans", *fallback_fonts, "sans-serif"],
        "font.size": 10.5,
        "text.parse_math": False,  # a "$" in a token is literal
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        **dict.fromkeys(color_keys, TEXT_COLOR),
    }
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((4.8, height_inches), dpi=160, layout="constrained")
        yield figure.subplots()
        figure.savefig(output, format=None if isinstance(output, str) else "svg")


def plot_score_histogram(output: io.StringIO, scores: Vector, spam: Mask, cutoffs: Cutoffs) -> None:
    """Plot a histogram of each class's `scores`, with `cutoffs` marked."""
    ham_threshold, spam_threshold = to_log_odds(cutoffs.ham), to_log_odds(cutoffs.spam)
    low, high = np.quantile(scores, [0.005, 0.995])
    edges = np.linspace(min(low, ham_threshold - 2), max(high, spam_threshold + 2), 50)
    with _open_chart(output) as axes:
        for class_mask, color, label in (~spam, HAM_COLOR, "ham"), (spam, SPAM_COLOR, "spam"):
            clipped_scores = scores[class_mask].clip(edges[0], edges[-1])
            axes.hist(clipped_scores, edges.tolist(), color=color, alpha=0.7, label=label, log=True)
        axes.axvspan(
            ham_threshold, spam_threshold, color=UNSURE_COLOR, alpha=0.25, label="unsure", zorder=0
        )
        for threshold in ham_threshold, spam_threshold:
            axes.axvline(threshold, color=TEXT_COLOR, linewidth=0.8, linestyle="--")
        axes.set(xlabel="score (log-odds of spam)", ylabel="messages")
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def plot_det_curve(output: io.StringIO, scores: Vector, spam: Mask, cutoffs: Cutoffs) -> None:
    """Plot the detection error tradeoff: the false negative against the false positive rate."""
    thresholds = np.append(np.unique(scores), to_log_odds(cutoffs.spam))
    ham_scores, spam_scores = np.sort(scores[~spam]), np.sort(scores[spam])
    # The rates are percentages. A log axis has no 0, so 0 is drawn at half a message, on the edge.
    min_fpr, min_fnr = 50 / len(ham_scores), 50 / len(spam_scores)
    fpr = np.maximum(100 - 100 * ham_scores.searchsorted(thresholds) / len(ham_scores), min_fpr)
    fnr = np.maximum(100 * spam_scores.searchsorted(thresholds) / len(spam_scores), min_fnr)
    with _open_chart(output) as axes:
        axes.loglog(fpr[:-1], fnr[:-1], color=TEXT_COLOR, clip_on=False)
        axes.plot(
            fpr[-1], fnr[-1], "o", color=SPAM_COLOR, label="your cutoff", clip_on=False, zorder=3
        )
        axes.set(xlabel="ham junked", xlim=(min_fpr, 100))
        axes.set(ylabel="spam missed", ylim=(min_fnr, 100))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:g}%")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()


def plot_calibration_curve(output: io.StringIO, scores: Vector, spam: Mask) -> None:
    """Plot the observed fraction of spam in each bin of predicted probability."""
    probabilities = compute_sigmoid(scores)
    bin_indices = np.digitize(probabilities, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
    bin_masks = [bin_indices == index for index in np.unique(bin_indices)]
    predicted = [probabilities[mask].mean() for mask in bin_masks]
    rates = [Rate.from_mask(spam[mask]) for mask in bin_masks]
    observed = [rate.rate for rate in rates]
    errors = np.abs([(rate.rate - rate.low, rate.high - rate.rate) for rate in rates]).T
    with _open_chart(output) as axes:
        axes.plot([0, 1], [0, 1], color=TEXT_COLOR, linewidth=0.8, linestyle="--", label="perfect")
        axes.errorbar(predicted, observed, errors, fmt="o", color=HAM_COLOR, label="your mail")
        axes.set(xlabel="stated probability of spam", ylabel="share that was spam")
        axes.legend()


def plot_top_words(
    output: str | io.StringIO,
    spam_words: list[RankedWord],
    ham_words: list[RankedWord],
    sort_key: str,
) -> None:
    """Plot each word's `sort_key` as a diverging bar. The suffix of a path selects the format."""
    if isinstance(output, str) and os.path.splitext(output)[1][1:].lower() not in IMAGE_FORMATS:
        raise SpamlrError(f"unknown image format for {output}; use the suffix .png, .svg or .pdf")
    words = ham_words + spam_words[::-1]
    with _open_chart(output, height_inches=1.2 + 0.2 * len(words)) as axes:
        axes.barh(
            range(len(words)),
            [word.strength for word in words],
            color=[SPAM_COLOR if word.strength > 0 else HAM_COLOR for word in words],
        )
        for row, (token, _) in enumerate(words):
            x_offset, alignment = (-4, "right") if token.weight > 0 else (4, "left")
            label = token.name
            if len(label) > MAX_LABEL_LENGTH:
                label = f"{label[: MAX_LABEL_LENGTH - 1]}…"
            axes.annotate(
                sanitize_text(label),
                (0, row),
                (x_offset, 0),
                textcoords="offset points",
                ha=alignment,
                va="center",
            )
        x_limit = 1.05 * max((abs(word.strength) for word in words), default=1)
        axes.set(
            title=f"The strongest words, by {sort_key}",
            xlabel=f"← towards ham · {sort_key} · towards spam →",
            yticks=[],
            xlim=(-x_limit, x_limit),
            ymargin=0.01,
        )
        axes.spines["left"].set_visible(False)
