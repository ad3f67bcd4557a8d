"""`spamlr words`."""

import click

from spamlr.cli.options import describe_model, home_option, json_option, open_repository, print_json
from spamlr.cli.terminal import (
    colorize_text,
    draw_bar,
    get_display_width,
    get_screen_width,
    pad_to_width,
    print_columns,
    print_message,
    truncate_start,
)
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.linear_model import Token
from spamlr.service.vocabulary import (
    RankedWord,
    count_stored_campaigns,
    lookup_words,
    select_top_words,
)
from spamlr.store.data_directory import DataDirectory
lazy from spamlr.cli.commands.learned import serialize_summary
lazy from spamlr.evaluation.charts import plot_top_words
lazy from spamlr.service.history import find_messages_with_token

MAX_EXAMPLE_COUNT = 5
"""How many training messages of each class a lookup lists."""


@click.command("words")
@click.argument("queries", nargs=-1, metavar="[WORD]...")
@click.option(
    "--top",
    "limit",
    type=click.IntRange(min=1),
    default=15,
    metavar="N",
    help="How many of each. [default: 15]",
)
@click.option(
    "--by",
    "sort_key",
    type=click.Choice(["influence", "weight"]),
    default="influence",
    help="Influence is weight together with how much mail a word is in. [default: influence]",
)
@click.option("--all", "all_families", is_flag=True, help="Include header, link and other tokens.")
@click.option(
    "--plot", "plot_path", metavar="FILE", help="Draw the chart to a .png, .svg or .pdf file."
)
@json_option
@home_option
def show_words(
    queries: tuple[str, ...],
    limit: int,
    sort_key: str,
    all_families: bool,
    plot_path: str | None,
    as_json: bool,
) -> None:
    """Show the strongest spam and ham words, or look words up.

    A looked-up word comes with the messages of yours that contain it.

    \b
    Example:
      spamlr words --top 20
      spamlr words viagra picnic
      spamlr words --plot words.png
    """
    if queries and plot_path:
        raise click.UsageError("--plot cannot be combined with WORD; it charts the top words")
    repository = open_repository()
    model = repository.get_model()
    if queries:
        for name, token in lookup_words(list(model.iter_tokens()), queries):
            _print_lookup(repository.directory, name, token, as_json)
    else:
        counts = count_stored_campaigns(repository, model)
        spam, ham = select_top_words(model, counts, limit, all_families, sort_key == "weight")
        if plot_path:
            plot_top_words(plot_path, spam, ham, sort_key)
            print_message(f"Drew {plot_path}.")
        elif as_json:
            for token, strength in spam + ham:
                print_json(**_serialize_token(token) | {sort_key: strength})
        else:
            print_columns(
                _format_column("SPAM WORDS", spam, sort_key),
                _format_column("HAM WORDS", ham, sort_key),
            )
    print_message(f"From {describe_model(model.status)}.")


def _serialize_token(token: Token) -> dict[str, object]:
    return {"word": token.name, "weight": token.weight, "spam": token.spam, "ham": token.ham}


def _format_column(title: str, words: list[RankedWord], sort_key: str) -> list[str]:
    name_widths = (get_display_width(sanitize_text(word.token.name)) for word in words)
    width = min(max([len(title), *name_widths]), get_screen_width() - 29)
    max_strength = abs(words[0].strength) if words else 0
    bar_title = "" if sort_key == "weight" else sort_key.upper()
    return [click.style(f"{title:{width}} {bar_title:9} WEIGHT  SPAM   HAM", bold=True)] + [
        f"{pad_to_width(token.name, width)} {draw_bar(strength, max_strength, 9)} "
        f"{token.weight:+6.2f} {token.spam:5} {token.ham:5}"
        for token, strength in words
    ]


def _print_lookup(directory: DataDirectory, name: str, token: Token | None, as_json: bool) -> None:
    """Print the weight and training messages of `token`, which is None if out of vocabulary."""
    examples = find_messages_with_token(directory, token, MAX_EXAMPLE_COUNT) if token else []
    if as_json:
        fields = _serialize_token(token) if token else {"word": name, "weight": None}
        print_json(**fields, messages=[serialize_summary(example) for example in examples])
    elif not token:
        click.echo(f"{sanitize_text(name)}: outside the vocabulary, so it counts for nothing")
    else:
        label = "spam" if token.weight > 0 else "ham"
        click.echo(
            f"{sanitize_text(name)}: {token.weight:+.2f}, towards {colorize_text(label)}; "
            f"in {token.spam:,} spam and {token.ham:,} ham"
        )
        available_width = get_screen_width() - 12
        for example in examples:
            cells = (
                colorize_text(example.label, 4),
                pad_to_width(example.subject, available_width // 2),
                pad_to_width(example.sender, available_width // 4),
                truncate_start(example.source, available_width // 4),
            )
            click.echo("  " + "  ".join(cells))
