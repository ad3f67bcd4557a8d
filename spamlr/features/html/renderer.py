"""HTML to its visible content. Hidden content produces no tokens, so it cannot lower a score."""

import re
from itertools import accumulate, islice
from typing import NamedTuple, cast

import turbohtml
from turbohtml import Document, Element, Node, Text

from spamlr.features.html.cascade import HINT_PREFIX, StyleContext, get_root_context
from spamlr.features.html.collapsed_lines import has_collapsed_lines
from spamlr.features.html.computed_style import MIN_READABLE_FONT_PIXELS, ComputedStyle
from spamlr.features.html.default_styles import (
    DEFAULT_STYLES,
    PRESENTATIONAL_HINT_SELECTOR,
    get_link_style,
    get_presentational_hints,
    has_standards_doctype,
)
from spamlr.features.html.stylesheets import match_stylesheets
from spamlr.mail.step_budget import BudgetExceededError, StepBudget

_STEPS_PER_ELEMENT = 6
_TAG_COMPARISONS_PER_STEP = 1000
# A negative text-indent hides only the first line. Content at these limits may have more lines.
_MAX_LINE_NODE_COUNT = 50
_MAX_LINE_LENGTH = 500
_MAX_LABEL_FRAGMENT_COUNT = 10
_LINE_BREAK_TAG_PATTERN = r"(?i)</?(?:p|br|div|t[dhr]|li|h\d)\b[^<>]*+>"
_TAG_PATTERN = r"<[a-zA-Z/!][^<>]*+>"


class RenderedPage(NamedTuple):
    """The visible content of an HTML document."""

    text: str
    links: list[str]
    images: list[str]
    fragments: list[str]
    """The strings that were concatenated into `text`."""
    styled_ranges: list[tuple[frozenset[bytes], int, int]]
    """Each visible element's CSS property names, and its start and end index in `fragments`."""
    hidden_fragments: list[str]
    """The text that is not visible, other than styles and scripts."""
    labeled_links: list[tuple[str, str]]
    """The text and target of each link whose text looks like a URL."""

    def collect_css_properties(self, excluded_spans: list[tuple[int, int]]) -> set[bytes]:
        """Return the property names of the elements, except those within `excluded_spans`."""
        styled_ranges = self.styled_ranges
        if excluded_spans:
            masked_text, offsets = self.text, [0, *accumulate(map(len, self.fragments))]
            for start, end in excluded_spans:
                masked_text = masked_text[:start] + " " * (end - start) + masked_text[end:]
            find_non_space = re.compile(r"\S").search
            styled_ranges = [
                (names, start, end)
                for names, start, end in styled_ranges
                if find_non_space(masked_text, offsets[start], offsets[end])
                or not find_non_space(self.text, offsets[start], offsets[end])
            ]
        return set().union(*{names for names, _, _ in styled_ranges})


def render_html(source: str, budget: StepBudget) -> RenderedPage:
    """Render the HTML `source`. If that exceeds `budget`, treat all its content as visible."""
    tag_count = source.count("<")
    try:
        # In the worst case, the parser compares each start tag with every earlier one.
        start_tag_count = tag_count
        if tag_count > _TAG_COMPARISONS_PER_STEP:
            start_tag_count -= source.count("</")
        budget.consume_steps(tag_count // 2 + start_tag_count**2 // _TAG_COMPARISONS_PER_STEP)
        return _PageRenderer(turbohtml.parse(source, positions=False), source, budget).render_page()
    except BudgetExceededError:
        text = re.sub(_TAG_PATTERN, "", re.sub(_LINE_BREAK_TAG_PATTERN, "\n", source))
        links, images = (
            re.findall(rf"{name}=[\"']?([^\"'\s<>]*)", source) for name in ("href", "src")
        )
        return RenderedPage(turbohtml.unescape(text), links, images, [], [], [], [])


class _PageRenderer:
    """One traversal of a document. Recursion is safe: the parser limits the depth to 512."""

    def __init__(self, document: Document, source: str, budget: StepBudget) -> None:
        element_count = int(cast(float, document.xpath("count(//*)")))
        budget.consume_steps(element_count * _STEPS_PER_ELEMENT + len(source) // 32)
        self._document = document
        self._rule_blocks, generated_texts = match_stylesheets(document, element_count, budget)
        for element in document.select(PRESENTATIONAL_HINT_SELECTOR):
            self._rule_blocks[element] = (
                *self._rule_blocks.get(element, ()),
                HINT_PREFIX + get_presentational_hints(element),
            )
        self._root_context = get_root_context(
            get_link_style(document.select_one("body")), has_standards_doctype(source)
        )
        self._fragments = [f"{text}\n" for text in generated_texts]
        self._hidden_fragments: list[str] = []
        self._styled_ranges: list[tuple[frozenset[bytes], int, int]] = []
        self._links: list[str] = []
        self._images: list[str] = []
        self._labeled_links: list[tuple[str, str]] = []

    def render_page(self) -> RenderedPage:
        self._render_children(self._document, self._root_context)
        return RenderedPage(
            "".join(self._fragments),
            self._links,
            self._images,
            self._fragments,
            self._styled_ranges,
            self._hidden_fragments,
            self._labeled_links,
        )

    def _render_children(self, parent: Node, context: StyleContext) -> bool:
        """Collect the visible content of `parent`, and return whether it has any."""
        fragments, has_content = self._fragments, False
        for node in parent:
            if type(node) is Text:
                if context.is_text_visible:
                    fragments.append(text := node.data)
                    has_content = has_content or not text.isspace()
                else:
                    self._render_unreadable_text(node.data, context.style)
            elif type(node) is Element:
                key = node.tag, node.attr("style"), self._rule_blocks.get(node)
                child_context, property_names, breaks_line, is_special = context[key]
                if child_context is None:
                    if node.tag not in ("style", "script"):
                        self._render_hidden_element(node)
                    continue
                start_index = len(fragments)
                if breaks_line:
                    fragments.append("\n")
                if is_special:
                    is_visible = self._render_special_element(node, child_context)
                else:
                    is_visible = self._render_children(node, child_context)
                if breaks_line:
                    fragments.append("\n")
                if is_visible:
                    has_content = True
                    if property_names:
                        self._styled_ranges.append((property_names, start_index, len(fragments)))
        return has_content

    def _render_special_element(self, element: Element, context: StyleContext) -> bool:
        """Like `_render_children`, for an `element` whose ElementStyle is special."""
        tag, style, fragments = element.tag, context.style, self._fragments
        if (style.position.is_first_line_offscreen and _is_single_line(element)) or (
            style.may_collapse_lines and has_collapsed_lines(element, context, self._rule_blocks)
        ):
            self._render_hidden_element(element)
            return False
        if tag == "img" and style.is_box_visible:
            self._images.append(element.attr("src") or "")
            return True
        if tag == "input" and style.is_text_visible and element.attr("type") != "hidden":
            fragments.append(element.attr("value") or "")
            return True
        start_index = len(fragments)
        has_content = self._render_children(element, context)
        if tag == "a" and (has_content or style.is_text_visible):
            self._links.append(target := element.attr("href") or "")
            label = "".join(fragments[start_index : start_index + _MAX_LABEL_FRAGMENT_COUNT])
            if (label := label.lstrip()).startswith(("http", "www.")):
                self._labeled_links.append((label, target))
        return has_content

    def _render_unreadable_text(self, text: str, style: ComputedStyle) -> None:
        """Collect `text` as hidden. Unless it is tiny, its spaces still separate words."""
        self._hidden_fragments.append(text)
        if style.font_size >= MIN_READABLE_FONT_PIXELS and style.is_box_visible and " " in text:
            self._fragments.append(" ")

    def _render_hidden_element(self, element: Element) -> None:
        self._hidden_fragments += element.remove("style, script").strings


def _is_single_line(element: Element) -> bool:
    nodes = list(islice(element.descendants, _MAX_LINE_NODE_COUNT))
    may_break = any(type(node) is Element and node.tag in DEFAULT_STYLES for node in nodes)
    return (
        len(nodes) < _MAX_LINE_NODE_COUNT and not may_break and len(element.text) < _MAX_LINE_LENGTH
    )
