"""The strongest words, and any word's weight and messages."""

from flask import Blueprint, render_template, request

from spamlr.model.linear_model import Token
from spamlr.service.history import StoredMessageSummary, find_messages_with_token
from spamlr.service.model_repository import ModelRepository
from spamlr.service.vocabulary import (
    RankedWord,
    count_stored_campaigns,
    lookup_words,
    select_top_words,
)
from spamlr.web.context import get_context

TOP_WORD_COUNT, EXAMPLE_COUNT, MAX_QUERY_WORD_COUNT = 20, 5, 5

blueprint = Blueprint("words", __name__)


@blueprint.get("/words")
def show_words() -> str:
    context, query = get_context(), request.args.get("word", "").strip()
    by_weight = request.args.get("by") == "weight"
    job = (
        context.run_query(_query_words, query)
        if query
        else context.run_query(_rank_words, by_weight)
    )
    status = context.repository.get_model().status
    return render_template("words.html", job=job, query=query, by_weight=by_weight, status=status)


def _rank_words(repository: ModelRepository, by_weight: bool) -> tuple[list[RankedWord], ...]:
    model = repository.get_model()
    return select_top_words(
        model, count_stored_campaigns(repository, model), TOP_WORD_COUNT, by_weight=by_weight
    )


def _query_words(
    repository: ModelRepository, query: str
) -> list[tuple[str, Token | None, list[StoredMessageSummary]]]:
    entries = list(lookup_words(list(repository.get_model().iter_tokens()), [query]))
    return [
        (
            name,
            token,
            find_messages_with_token(repository.directory, token, EXAMPLE_COUNT) if token else [],
        )
        for name, token in entries[:MAX_QUERY_WORD_COUNT]
    ]
