"""The memoized CSS cascade: default styles, presentational hints, rules and inline styles.

Most mail uses a few templates, so the caches persist across messages.
"""

from functools import cache

from spamlr.features.html.computed_style import ComputedStyle, compute_style
from spamlr.features.html.declarations import parse_declaration_block
from spamlr.features.html.default_styles import (
    DEFAULT_STYLES,
    NON_RENDERED_TAGS,
    QUIRKS_MODE_TABLE_STYLE,
)
from spamlr.features.html.stylesheets import RuleBlocks, parse_rule_block
from spamlr.features.html.values import Style

HINT_PREFIX = "\0"
"""Marks the last of an element's RuleBlocks as its presentational hints."""

_MAX_CACHED_CHARACTERS = 8 << 20  # above this, all caches are cleared before the next document
_CACHE_ENTRY_OVERHEAD_CHARACTERS = 200
_INITIAL_STYLE = ComputedStyle()

# Both are plain tuples, which are the fastest to create and to unpack.
type StyleKey = tuple[str, str | None, RuleBlocks | None]
"""An element's tag, `style` attribute and rule blocks."""
type ElementStyle = tuple[StyleContext | None, frozenset[bytes], bool, bool]
"""The result of the cascade for one element:

- the context for its children, or None if it is not displayed;
- the property names of its inline style and hints (not of stylesheets, which spam copies);
- whether it breaks the line;
- whether it is special: a link, an image or an input, or with offscreen or collapsed lines.
"""


class StyleContext(dict[StyleKey, ElementStyle]):
    """A computed style, and a cache of the styles of the child elements that inherit from it."""

    __slots__ = "_is_standards_mode", "_link_style", "is_text_visible", "style"

    def __init__(self, style: ComputedStyle, link_style: str, is_standards_mode: bool) -> None:
        self.style, self._link_style, self._is_standards_mode = style, link_style, is_standards_mode
        self.is_text_visible = style.is_text_visible

    def __missing__(self, key: StyleKey) -> ElementStyle:
        tag, inline_css, rule_blocks = key
        key_length = len(inline_css or "") + sum(map(len, rule_blocks or ()))
        _contexts.character_count += _CACHE_ENTRY_OVERHEAD_CHARACTERS + key_length
        cascaded, property_names = _resolve_cascade(key, self._link_style, self._is_standards_mode)
        element_style: ElementStyle = None, property_names, False, False
        if tag not in NON_RENDERED_TAGS and (style := compute_style(self.style, tag, cascaded)):
            is_special = (
                style.position.is_first_line_offscreen
                or style.may_collapse_lines
                or tag in ("a", "img", "input")
            )
            context = _contexts[style, self._link_style, self._is_standards_mode]
            element_style = context, property_names, style.breaks_line, is_special
        self[key] = element_style
        return element_style


class _ContextCache(dict[tuple[ComputedStyle, str, bool], StyleContext]):
    """The one StyleContext for each combination of its arguments."""

    character_count = 0
    """The approximate size of the keys in all contexts."""

    def __missing__(self, arguments: tuple[ComputedStyle, str, bool]) -> StyleContext:
        context = self[arguments] = StyleContext(*arguments)
        return context

    def discard_contexts(self) -> None:
        """Empty each context too, since their reference cycles would need a slow collection."""
        for context in list(self.values()):  # a copy, since another thread may be rendering
            context.clear()
        self.clear()
        self.character_count = 0


_contexts = _ContextCache()
_parse_block_cached = cache(parse_rule_block)


def get_root_context(link_style: str, is_standards_mode: bool) -> StyleContext:
    """Return the context of a document's root, first clearing the caches if they are full."""
    if _contexts.character_count > _MAX_CACHED_CHARACTERS:
        _contexts.discard_contexts()
        _resolve_cascade.cache_clear()
        _parse_block_cached.cache_clear()
    return _contexts[_INITIAL_STYLE, link_style, is_standards_mode]


@cache
def _resolve_cascade(
    key: StyleKey, link_style: str, is_standards_mode: bool
) -> tuple[Style, frozenset[bytes]]:
    """Return the cascaded style for `key`, and the names of its inline and hinted properties."""
    tag, inline_css, rule_blocks = key
    default_css = link_style if tag == "a" else DEFAULT_STYLES.get(tag, "")
    if tag == "table" and not is_standards_mode:
        default_css = QUIRKS_MODE_TABLE_STYLE
    inline = parse_declaration_block(inline_css or "")
    blocks, property_names = [_parse_block_cached(default_css)], inline.property_names
    for css in rule_blocks or ():
        if css.startswith(HINT_PREFIX):
            blocks.insert(1, hints := _parse_block_cached(css.removeprefix(HINT_PREFIX)))
            property_names |= hints.property_names - {b"direction"}
        else:
            blocks.append(_parse_block_cached(css))
    style: Style = {}
    important: Style = {}
    for block in *blocks, inline:
        style |= block.normal
        important |= block.important
    style |= important
    return style, property_names
