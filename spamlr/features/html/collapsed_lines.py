"""Whether `line-height: 0` makes the text of a block unreadable. One unclipped line is readable."""

import re

from turbohtml import Element, Text

from spamlr.features.html.cascade import StyleContext
from spamlr.features.html.stylesheets import RuleBlocks

_CHARACTER_WIDTH_EM = 0.5
_MAX_READABLE_OVERLAP = 2  # the total width of the lines, divided by the width of the widest
_WORD = re.compile(r"\w+")


def has_collapsed_lines(
    element: Element, context: StyleContext, rule_blocks: dict[Element, RuleBlocks]
) -> bool:
    """Return whether all content of `element` is in zero-height lines that clip or overlap.

    The traversal stops at a nested block, so the total cost is linear in the document size.
    """
    style = context.style
    if not style.may_collapse_lines:
        return False
    lines: list[list[str]] = [[]]
    if not _collect_lines(element, context, rule_blocks, lines):
        return False
    if style.lines.clips_lines:
        return True
    words_by_line = [_WORD.findall("".join(fragments)) for fragments in lines]
    line_lengths = [len(" ".join(words)) for words in words_by_line]
    max_length = max(line_lengths)
    if style.lines.may_wrap and element.attr("nowrap") is None:
        wrap_length = int(style.lines.max_width / (style.font_size * _CHARACTER_WIDTH_EM))
        word_length = max((len(word) for words in words_by_line for word in words), default=0)
        max_length = min(max_length, max(wrap_length, word_length))
    return sum(line_lengths) > _MAX_READABLE_OVERLAP * max_length


def _collect_lines(
    parent: Element,
    context: StyleContext,
    rule_blocks: dict[Element, RuleBlocks],
    lines: list[list[str]],
) -> bool:
    """Append the visible text to `lines`. Return False if a descendant may separate the lines."""
    style = context.style
    for node in parent:
        if type(node) is Text:
            if style.is_text_visible:
                lines[-1].append(node.data)
        elif type(node) is Element:
            child_context, *_ = context[node.tag, node.attr("style"), rule_blocks.get(node)]
            if child_context is None:  # it may still have a height, as with `opacity: 0`
                return False
            child_style = child_context.style
            if node.tag == "br" and child_style.lines.has_zero_height:
                lines.append([])
            elif not (
                child_style.lines.is_plain_inline
                and child_style.lines.may_wrap == style.lines.may_wrap
                and child_style.font_size == style.font_size
                and child_style.background == style.background
                and _collect_lines(node, child_context, rule_blocks, lines)
            ):
                return False
    return True
