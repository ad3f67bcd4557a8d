"""Parsing of a document's stylesheets, and selector matching within a step budget.

A rule is conditional if it depends on the viewport, on user interaction or on unsupported CSS.
A conditional rule can reveal text but never hides it.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, islice
from operator import attrgetter
from typing import NamedTuple, cast

from turbohtml import Document, Element, Node

from spamlr.features.html.declarations import (
    CSS_COMMENT,
    DeclarationBlock,
    parse_declaration_block,
    remove_hiding_declarations,
)
from spamlr.features.html.values import parse_length
from spamlr.mail.step_budget import StepBudget

type SelectorParts = tuple[tuple[str, str], ...]
"""Pairs of a combinator and a compound selector, from the leftmost to the subject."""
type Specificity = tuple[int, int, int]
type RuleBlocks = tuple[str, ...]
"""The `CssRule.block` of each rule that matches an element, in ascending precedence."""
type _RawRule = tuple[str, str, bool, list[frozenset[str]]]
"""A selector list, its declarations, whether it is unconditional, and each selector's classes."""

_CONDITIONAL_PREFIX = "?"
_CONDITIONAL_SPECIFICITY = 1000, 0, 0  # overrides other rules, so that text stays visible
_VIEWPORT_WIDTH_RANGE_PIXELS = 320.0, 1920.0
_MAX_CACHED_STYLESHEET_LENGTH = 30_000  # a sender reuses one stylesheet across messages
_MAX_CACHED_RULE_LENGTH = 2000
_MAX_SELECTOR_LENGTH = 1000
_MAX_MEDIA_QUERY_LENGTH = 500

_TEXT_AND_BRACE = re.compile(r"""((?:[^{}"']++|"[^"\n]*+"?|'[^'\n]*+'?)*+)([{}]|\Z)""")
_ESCAPE = r"\\(?:[\da-fA-F]{1,6}+ ?|.)"
_IDENTIFIER = rf"(?!-?\d)(?:[^\0-,./:-@\[-^`{{-\x7f]++|{_ESCAPE})++"
_ATTRIBUTE_SELECTOR = r"""\[[\w-]++(?:[~|^$*]?=(?:[^\W\d][\w-]*+|"[^"]*+"|'[^']*+'))?\]"""
_SUBCLASS_SELECTOR = (
    rf"[.#]{_IDENTIFIER}|{_ATTRIBUTE_SELECTOR}|:(?:link|root|first-child|last-child)\b(?!-)"
)
_SELECTOR_PART = re.compile(
    r"\s*+(?P<combinator>[>+~]?)\s*+"
    rf"(?P<compound>(?:\*|{_IDENTIFIER})?+"
    rf"(?:{_SUBCLASS_SELECTOR}|:not\((?:{_SUBCLASS_SELECTOR}|{_IDENTIFIER})\))*+)"
    r"(?P<unsupported>(?:[^\s>+~(\[]|\([^()]*+\)|\[[^\]]*+\])*+)"
)
_SELECTOR_LIST_ITEM = re.compile(r"""(?:[^,(\[]++|\([^()]*+\)?|\[[^\]]*+\]?)++""")
_PLAIN_SELECTOR_PREFIX = re.compile(r"^[\w\s.#>+~*-]*+(?=[:\[]|\Z)", re.ASCII)
_CLASS_NAME = re.compile(r"\.([\w-]+)")
_WIDTH_FEATURE = re.compile(r"\((min|max)-(?:device-)?width ?: ?([\w.]+) ?\)")
_PSEUDO_ELEMENT = re.compile(r"::?(?:before|after)$")


class CssRule(NamedTuple):
    """A style rule with a single selector."""

    specificity: Specificity
    selector_parts: SelectorParts
    block: str
    """The declarations, prefixed with _CONDITIONAL_PREFIX if conditional, or else a space."""
    generates_content: bool


class _ParsedSelector(NamedTuple):
    parts: SelectorParts
    specificity: Specificity
    is_supported: bool
    has_pseudo_element: bool


def match_stylesheets(
    document: Document, element_count: int, budget: StepBudget
) -> tuple[dict[Element, RuleBlocks], list[str]]:
    """Return the rule blocks of each element, and the text that ::before and ::after generate."""
    rule_blocks: dict[Element, RuleBlocks] = {}
    generated_texts: list[str] = []
    matcher = _SelectorMatcher(document, element_count, budget)
    for rule in sorted(_collect_rules(document, budget), key=attrgetter("specificity")):
        if not (elements := matcher.find_elements(rule.selector_parts)):
            continue
        if rule.generates_content:
            budget.consume_steps(len(rule.block))
            block = parse_declaration_block(rule.block.removeprefix(_CONDITIONAL_PREFIX))
            content = (block.normal | block.important)["content"]
            generated_texts += re.findall(r"[\"']([^\"']*+)", content)
            continue
        budget.consume_steps(len(elements) * (2 + len(rule.block) // 200))
        for element in elements:
            rule_blocks[element] = (*rule_blocks.get(element, ()), rule.block)
    return rule_blocks, generated_texts


def parse_rule_block(block: str) -> DeclarationBlock:
    """Parse a `CssRule.block`, without its hiding declarations if it is conditional."""
    declarations = parse_declaration_block(block.removeprefix(_CONDITIONAL_PREFIX))
    is_conditional = block.startswith(_CONDITIONAL_PREFIX)
    return remove_hiding_declarations(declarations) if is_conditional else declarations


class _SelectorMatcher:
    """Evaluates combinators itself, because turbohtml's ancestor search has no cost bound."""

    def __init__(self, document: Document, element_count: int, budget: StepBudget) -> None:
        self._document, self._budget = document, budget
        self._steps_per_traversal = element_count // 8 + 2
        self._elements_by_compound: dict[str, list[Element]] = {}

    def find_elements(self, parts: SelectorParts) -> list[Element]:
        for _, compound in parts:
            if not self._select_compound(compound):
                return []
        (_, first_compound), *remaining_parts = parts
        elements = self._select_compound(first_compound)
        for combinator, compound in remaining_parts:
            related_nodes = self._collect_related_nodes(elements, combinator)
            candidates = self._select_compound(compound)
            self._budget.consume_steps(len(elements) + (len(related_nodes) + len(candidates)) // 8)
            elements = list(filter(related_nodes.__contains__, candidates))
        return elements

    def _select_compound(self, compound: str) -> list[Element]:
        if compound not in self._elements_by_compound:
            self._budget.consume_steps(self._steps_per_traversal * (1 + len(compound) // 20))
            try:
                self._elements_by_compound[compound] = self._document.select(compound)
            except ValueError:  # browsers also ignore an invalid selector
                self._elements_by_compound[compound] = []
        return self._elements_by_compound[compound]

    @staticmethod
    def _collect_related_nodes(elements: list[Element], combinator: str) -> set[Node]:
        """Return the nodes that can be right of `combinator` when one of `elements` is left of it.

        `elements` are in document order, so that no node is visited twice.
        """
        nodes: set[Node] = set()
        for element in elements:
            if combinator == ">":
                nodes.update(element)
            elif combinator == "+":
                nodes.update(islice((n for n in element.next_siblings if type(n) is Element), 1))
            elif element not in nodes:
                nodes.update(element.next_siblings if combinator else element.iter_elements())
        return nodes


def _collect_rules(document: Document, budget: StepBudget) -> Iterator[CssRule]:
    """Yield the rules that may match. Most lack their classes, and are not parsed any further."""
    raw_rules = list(_iter_document_rules(document, budget))
    attributes = document.xpath("//@class") if raw_rules else []
    class_names = set(" ".join(cast(list[str], attributes)).lower().split())
    for selector_list, block, is_unconditional, class_sets in raw_rules:
        if any(has_classes := list(map(class_names.issuperset, class_sets))):
            is_cacheable = len(selector_list) + len(block) < _MAX_CACHED_RULE_LENGTH
            parse = _parse_rule_cached if is_cacheable else _parse_rule
            rules = parse(selector_list, block, is_unconditional)
            yield from filter(None, compress(rules, has_classes))


def _iter_document_rules(document: Document, budget: StepBudget) -> Iterator[_RawRule]:
    for element in document.select("style:not(template style)"):
        applies = _evaluate_media_queries((element.attr("media") or "")[:_MAX_MEDIA_QUERY_LENGTH])
        if applies is not False and (element.attr("type") or "text/css").lower() == "text/css":
            budget.consume_steps(len(css := element.text) // 4)
            # The user selects one of the stylesheets that have a title.
            is_unconditional = bool(applies) and not element.attr("title")
            is_cacheable = len(css) < _MAX_CACHED_STYLESHEET_LENGTH
            split = _split_stylesheet_cached if is_cacheable else _split_stylesheet
            yield from split(css, is_unconditional)


def _split_stylesheet(css: str, is_unconditional: bool) -> list[_RawRule]:
    is_unconditional = is_unconditional and "@namespace" not in css.lower()
    return [
        (selector_list, block, is_unconditional and always_applies, _find_class_sets(selector_list))
        for selector_list, block, always_applies in _iter_raw_rules(css)
    ]


_split_stylesheet_cached = lru_cache(256)(_split_stylesheet)


def _find_class_sets(selector_list: str) -> list[frozenset[str]]:
    """Return, for each selector, some lowercase class names that a document needs to match it."""
    return [
        frozenset(_CLASS_NAME.findall("".join(_PLAIN_SELECTOR_PREFIX.findall(selector))))
        for selector in _SELECTOR_LIST_ITEM.findall(selector_list.lower())
    ]


def _iter_raw_rules(css: str) -> Iterator[tuple[str, str, bool]]:
    """Yield (selector list, declarations, is unconditional) for each rule that can apply."""
    css = CSS_COMMENT.sub("", css).replace("<!--", "").replace("-->", "")
    # The prelude of each open block, and whether it applies always, never or (None) conditionally.
    stack: list[tuple[str, bool | None]] = []
    for text, brace in _TEXT_AND_BRACE.findall(css):
        statements, _, prelude = text.rpartition(";") if brace == "{" else (text, "", "")
        parent_prelude, parent_applies = stack[-1] if stack else ("@", True)
        is_in_style_rule = not parent_prelude.startswith("@")
        if statements and parent_applies is not False and is_in_style_rule:
            yield parent_prelude, statements, bool(parent_applies)
        if brace == "{":
            prelude = prelude.strip()
            if prelude.startswith("@"):
                applies = _evaluate_at_rule(prelude.lower())
            elif is_in_style_rule or (statements and not statements.lstrip().startswith("@")):
                applies = None  # browsers parse a nested rule or a stray semicolon differently
            else:
                applies = True
            conditions = parent_applies, applies
            applies = False if False in conditions else None if None in conditions else True
            stack.append((prelude, applies))
        elif stack:
            stack.pop()


def _evaluate_at_rule(prelude: str) -> bool | None:
    if prelude.startswith("@media"):
        return _evaluate_media_queries(prelude[:_MAX_MEDIA_QUERY_LENGTH].removeprefix("@media"))
    return None if prelude.startswith(("@supports", "@layer", "@container", "@scope")) else False


@lru_cache(256)
def _evaluate_media_queries(query_list: str) -> bool | None:
    """Return True if `query_list` matches every viewport, False if none, and None if some."""
    results: set[bool | None] = set()
    for query in " ".join(query_list.lower().split()).removeprefix("only ").split(","):
        min_width, max_width = _VIEWPORT_WIDTH_RANGE_PIXELS
        for bound, length in _WIDTH_FEATURE.findall(query):
            if (width := parse_length(length)) is None:
                continue
            if bound == "min":
                min_width = max(min_width, width)
            else:
                max_width = min(max_width, width)
        terms = set(_WIDTH_FEATURE.sub("", query).split()) - {"and", "only", "screen", "all"}
        if "not" not in terms and (min_width > max_width or terms & {"print", "speech"}):
            results.add(False)
        elif terms or (min_width, max_width) != _VIEWPORT_WIDTH_RANGE_PIXELS:
            results.add(None)
        else:
            results.add(True)
    return True if True in results else None if None in results else False


def _parse_rule(selector_list: str, block: str, is_unconditional: bool) -> list[CssRule | None]:
    """Return the CssRule of each selector, or None if it has no effect.

    Unsupported selector syntax is dropped, which matches more elements, so the rule is conditional.
    """
    declarations = parse_declaration_block(block)
    if not (declarations.normal or declarations.important):
        return []
    selectors = [
        _parse_selector(selector.strip()[:_MAX_SELECTOR_LENGTH])
        for selector in _SELECTOR_LIST_ITEM.findall(selector_list)
    ]
    # Browsers drop the whole rule if one selector is invalid or empty.
    is_unconditional = (
        is_unconditional
        and all(selector.is_supported for selector in selectors)
        and len(selectors) > selector_list.count(",")
    )
    block = f" {block}" if is_unconditional else _CONDITIONAL_PREFIX + block
    has_content = "content" in declarations.normal or "content" in declarations.important
    return [
        CssRule(
            selector.specificity if is_unconditional else _CONDITIONAL_SPECIFICITY,
            selector.parts,
            block,
            selector.has_pseudo_element,
        )
        if selector.parts and (has_content or not selector.has_pseudo_element)
        else None
        for selector in selectors
    ]


_parse_rule_cached = lru_cache(1 << 13)(_parse_rule)


@lru_cache(4096)
def _parse_selector(selector: str) -> _ParsedSelector:
    selector, pseudo_element_count = _PSEUDO_ELEMENT.subn("", selector)
    matches = [match for match in _SELECTOR_PART.finditer(selector) if match[0].strip()]
    parts = tuple((match["combinator"], match["compound"] or "*") for match in matches)
    is_supported = (
        bool(matches)
        and sum(len(match[0]) for match in matches) == len(selector) < _MAX_SELECTOR_LENGTH
        and all(match["compound"] and not match["unsupported"] for match in matches)
        and not matches[0]["combinator"]
    )
    # Mask escapes and attribute values, whose punctuation must not count toward specificity.
    masked = re.sub(r"\\.", "a", " ".join(compound for _, compound in parts))
    masked = re.sub(r"\[[^\]]*\]", "[", masked)
    class_count = sum(map(masked.count, ".[:")) - masked.count(":not")
    type_count = len(re.findall(r"(?:^|[ (])[^\W\d]", masked))
    specificity = masked.count("#"), class_count, type_count
    return _ParsedSelector(parts, specificity, is_supported, bool(pseudo_element_count))
