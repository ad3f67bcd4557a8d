"""ParsedMail to tokens, combining the token modules. docs/model.md lists the token families."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from spamlr.features.attachment_tokens import extract_attachment_tokens
from spamlr.features.header_tokens import extract_header_tokens
from spamlr.features.impersonation import extract_impersonation_signals
from spamlr.features.link_tokens import extract_hosts, extract_link_tokens
from spamlr.features.markup_tokens import extract_markup_tokens
from spamlr.features.normalization import concatenate_words, normalize_unicode, split_words
from spamlr.features.obfuscation import extract_obfuscation_signals
from spamlr.features.pretexts import extract_pretext_signals
from spamlr.features.reputation import extract_reputation_signals
from spamlr.features.sender_alignment import extract_alignment_tokens
from spamlr.features.sender_identity import Authentication, OriginalMail, identify_sender
from spamlr.features.sender_tokens import extract_sender_tokens
from spamlr.features.text_tokens import extract_text_tokens
from spamlr.features.visible_content import VisibleContent, extract_visible_content
from spamlr.mail.limits import MAX_SHORT_BODY_WORD_COUNT
from spamlr.mail.message import ParsedMail, TextPart

VERSION = 7
"""Increment on any change to the tokens. Stores then retokenize their messages and refit."""

# An alternative part is a separate view if this many of its words are not in the primary view.
_MIN_NOVEL_WORD_FRACTION = 0.6
_MIN_NOVEL_WORD_COUNT = 8  # excludes a placeholder that only refers to the HTML part


class View(NamedTuple):
    """A message as one kind of mail client displays it."""

    tokens: dict[str, Collection[bytes]]
    """The distinct tokens, by family name."""
    content: VisibleContent
    message: ParsedMail
    """The headers that `tokens` come from, which are not a relay's."""


class RenderedMail(NamedTuple):
    """A message's visible content, before tokenization."""

    message: ParsedMail
    original: OriginalMail
    primary: VisibleContent
    """What most mail clients display."""
    alternative: VisibleContent | None


class TokenizedMail(NamedTuple):
    """A message with its views, of which the first is the primary one."""

    message: ParsedMail
    original: OriginalMail
    views: list[View]


def tokenize_message(message: ParsedMail) -> dict[str, Collection[bytes]]:
    """Return the tokens of the primary view by family."""
    return tokenize_views(message)[0]


def tokenize_views(message: ParsedMail) -> list[dict[str, Collection[bytes]]]:
    """Return the tokens of each view from `extract_views`."""
    return [view.tokens for view in extract_views(render_message(message)).views]


def render_message(message: ParsedMail) -> RenderedMail:
    """Return the content of `message` as its sender wrote it, and as mail clients display it."""
    original = identify_sender(message)

    def render_parts(parts: Iterable[TextPart]) -> VisibleContent:
        content = extract_visible_content(parts)
        return service.remove_banner(content) if (service := original.alias_service) else content

    primary = render_parts(message.texts)
    if message.documents and len(primary.text.split()) <= MAX_SHORT_BODY_WORD_COUNT:
        primary = render_parts([*message.texts, *message.documents])  # the body introduces them
    alternative = render_parts(message.alternatives) if message.alternatives else None
    return RenderedMail(message, original, primary, alternative)


def extract_views(rendered: RenderedMail) -> TokenizedMail:
    """Return the primary view, then any alternative with other words, then any returned mail."""
    message, original, primary, alternative = rendered
    views = [_tokenize_content(original, primary)]
    if alternative:
        words = set(split_words(normalize_unicode(alternative.text)))
        novel_word_count = len(words.difference(views[0].tokens["word"]))
        if novel_word_count >= max(_MIN_NOVEL_WORD_COUNT, _MIN_NOVEL_WORD_FRACTION * len(words)):
            views.append(_tokenize_content(original, alternative))
    if len(message.texts) > 1 and "message/delivery-status" in dict(message.attachments):
        # A bounce's own headers and report are the same whether it returns ham or spam.
        returned = render_message(ParsedMail({}, message.texts[1:], []))
        views.append(_tokenize_content(returned.original, returned.primary))
    return TokenizedMail(message, original, views)


def _tokenize_content(original: OriginalMail, content: VisibleContent) -> View:
    message, is_suspect = original.message, original.sender.authentication == Authentication.SUSPECT
    body, link_hosts = normalize_unicode(content.text), extract_hosts(content.links)
    text_tokens = extract_text_tokens(message.subject, body)
    words, display_name = text_tokens["word"], message.sender.rpartition("<")[0]
    joined_words = concatenate_words(body)
    signals = {
        *extract_obfuscation_signals(
            display_name, message.subject, content.text, content.hidden_text, words
        ),
        *extract_reputation_signals(original, link_hosts),
        *extract_impersonation_signals(message, content.labeled_links),
        *extract_pretext_signals(message, content.text, words),
    }
    tokens = {
        **text_tokens,
        "signal": set(map(str.encode, signals)),
        **extract_sender_tokens(original, joined_words, link_hosts),
        **extract_header_tokens(message, is_suspect),
        **extract_alignment_tokens(message, joined_words, link_hosts),
        **extract_link_tokens(content, link_hosts),
        **extract_markup_tokens(content, link_hosts),
        **extract_attachment_tokens(message),
    }
    return View(tokens, content, message)
