"""Parsing of CSS declaration blocks into the longhand properties that affect visibility.

The value "?" represents an unknown value.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from spamlr.features.html.geometry import affects_geometry
from spamlr.features.html.values import Style, parse_dimension, parse_length

CSS_COMMENT = re.compile(r"/\*(?s:.*?)(?:\*/|\Z)")
_DECLARATION = re.compile(
    r"""(?:[^;("']++|\((?:[^()]++|\([^()]*+\))*+\)?|"[^"\n]*+"?|'[^'\n]*+'?)++"""
)
_ESCAPE_PATTERN = r"\\(?:0*(?P<hex>[\da-f]{1,4})\s?|(?P<literal>[g-z-]))"
_IMAGE_VALUE = re.compile(r"url\(|gradient\(|image|var\(")
_COLOR_CANDIDATE = re.compile(r"#\w+|\w+\([^()]*+\)|(?<![\d.])\b[a-z-]++")
_NON_COLOR_KEYWORDS = frozenset(
    "none repeat no-repeat repeat-x repeat-y scroll fixed top bottom left right center cover "
    "contain auto border-box padding-box content-box".split()
)
_FONT_SHORTHAND_SIZE = re.compile(r"(?:[a-z-]++ |[1-9]00 )*?([\d.]++[a-z%]++|0)(?: ?/ ?(\S+))? \S")
_MAX_DECLARATION_LENGTH = 300  # the value of a longer one is unknown, except for `content`
_MAX_PROPERTY_NAME_LENGTH = 40

_SUPPORTED_LONGHANDS = frozenset(
    "display visibility opacity color background-color background-image font-size position height "
    "max-height min-height width max-width min-width overflow-x overflow-y clip clip-path left top "
    "right bottom margin-left margin-top text-indent transform zoom scale float "
    "content-visibility content padding-top padding-left padding-bottom padding-right "
    "border-left-width line-height z-index".split()
)
_TEXT_EFFECT_PROPERTIES = frozenset(  # can make text of any color readable
    "text-shadow box-shadow filter mix-blend-mode background-clip -webkit-background-clip "
    "-webkit-text-stroke -webkit-text-stroke-width -webkit-text-fill-color".split()
)
_STACKING_CONTEXT_PROPERTIES = frozenset(
    "isolation will-change contain container container-type perspective transform-style "
    "backdrop-filter mask mask-image -webkit-mask -webkit-mask-image -webkit-transform "
    "-webkit-filter view-transition-name".split()
)
_RESET_PROPERTIES = frozenset(("all", "animation", "animation-name"))  # can override any property
_UNSUPPORTED_LAYOUT_PATTERN = (  # properties that can override an offset or a size
    r"(?:margin|inset|padding)-(?:inline|block).*|(?:m..-)?(?:inline|block)-size"
    r"|flex(?:-grow|-basis)?|translate|rotate"
)
_ALIGNMENT_PROPERTIES = ("text-align", "direction", "justify-content")
_RIGHT_ALIGNMENT_VALUES = ("right", "end", "-webkit-right", "rtl", "flex-end")
_BOX_SHORTHANDS = frozenset(("margin", "padding", "inset"))
_NON_HIDING_DECLARATIONS = {("display", "block"), ("display", "inline")}


class DeclarationBlock(NamedTuple):
    """The declarations of one rule or one `style` attribute."""

    normal: Style
    important: Style
    property_names: frozenset[bytes]
    """All declared properties, supported or not, before shorthand expansion."""


def parse_declaration_block(css: str) -> DeclarationBlock:
    """Parse the semicolon-separated declarations in `css`."""
    css = css.lower()
    if "/*" in css:
        css = CSS_COMMENT.sub(" ", css)
    if "\\" in css:
        css = re.sub(_ESCAPE_PATTERN, _decode_escape, css)
    normal: Style = {}
    important: Style = {}
    names = []
    has_nested_syntax = "(" in css or '"' in css or "'" in css
    for declaration in _DECLARATION.findall(css) if has_nested_syntax else css.split(";"):
        if len(declaration) <= _MAX_DECLARATION_LENGTH:
            parsed = _parse_declaration_cached(declaration)
        elif declaration.lstrip().startswith("content"):
            parsed = _parse_declaration(declaration)
        else:
            parsed = _parse_declaration_cached(_replace_with_unknown_value(declaration))
        name, is_important, longhands = parsed
        if name:
            names.append(name)
            if longhands:
                (important if is_important else normal).update(longhands)
    return DeclarationBlock(normal, important, frozenset(names))


def _decode_escape(match: re.Match[str]) -> str:
    return match["literal"] or chr(min(int(match["hex"], 16), 0xD000))


def _replace_with_unknown_value(declaration: str) -> str:
    priority = "!important" if "!imp" in declaration[-20:] else ""
    return f"{declaration[:50].partition(':')[0]}:url(?){priority}"


def _parse_declaration(declaration: str) -> tuple[bytes, bool, Style]:
    """Return the property name (b"" if invalid), the !important flag and the relevant longhands."""
    name, colon, value = declaration.partition(":")
    if not (colon and (name := name.strip()).replace("-", "").isalpha()):
        return b"", False, {}
    value, _, priority = value.partition("!")
    is_important = priority.strip() == "important"
    value = "?" if priority and not is_important else " ".join(value.split())
    is_supported = name in _SUPPORTED_LONGHANDS
    longhands = {name: value} if is_supported else dict(_expand_property(name, value))
    if longhands and any(affects_geometry(*longhand) for longhand in longhands.items()):
        longhands["affects_geometry"] = "?"
    return name[:_MAX_PROPERTY_NAME_LENGTH].encode(), is_important, longhands


_parse_declaration_cached = lru_cache(1 << 14)(_parse_declaration)  # they recur across messages


def _expand_property(name: str, value: str) -> Iterator[tuple[str, str]]:
    """Yield the longhand or synthetic properties that `name: value` sets, with their values."""
    components = value.split(" ")
    if name == "background":
        has_image = bool(_IMAGE_VALUE.search(value))
        candidates = [] if has_image else _COLOR_CANDIDATE.findall(value)
        colors = [candidate for candidate in candidates if candidate not in _NON_COLOR_KEYWORDS]
        yield "background-image", "?" if has_image else "none"
        if len(colors) == 1:
            yield "background-color", colors[0]
        elif not colors and (value in _NON_COLOR_KEYWORDS or value == "0 0"):
            yield "background-color", "transparent"
        else:
            yield "background-color", "?"
    elif name == "font":
        match = _FONT_SHORTHAND_SIZE.match(value)
        yield "font-size", match[1] if match else "inherit" if value == "inherit" else "?"
        yield (
            "line-height",
            (match[2] or "normal") if match else "inherit" if value == "inherit" else "?",
        )
    elif name in ("white-space", "text-wrap", "text-wrap-mode") and value in ("nowrap", "pre"):
        yield "disables_wrapping", "?"
    elif name == "vertical-align" and (value in ("sub", "super") or parse_length(value)):
        yield "shifts_baseline", "?"
    elif value != "none" and name in _STACKING_CONTEXT_PROPERTIES:
        yield "stacking_context", "?"
    elif name == "overflow":
        yield from (("overflow-x", components[0]), ("overflow-y", components[-1]))
    elif name in _BOX_SHORTHANDS:
        lengths = (components * 4)[:4] if len(components) != 3 else (*components, components[1])
        prefix = "" if name == "inset" else f"{name}-"
        for side, length in zip(("top", "right", "bottom", "left"), lengths, strict=True):
            yield prefix + side, length
    elif name in ("border", "border-left", "border-width"):
        yield "border-left-width", next(filter(parse_dimension, reversed(components)), "0")
    elif value in _RIGHT_ALIGNMENT_VALUES and name in _ALIGNMENT_PROPERTIES:
        yield "right_aligned", "?"
    elif value != "none" and name in _TEXT_EFFECT_PROPERTIES:
        yield "text_effect", "?"
    elif value != "none" and name in _RESET_PROPERTIES:
        yield "resets_style", "?"
    elif value != "none" and re.fullmatch(_UNSUPPORTED_LAYOUT_PATTERN, name):
        yield "unsupported_layout", "?"


def remove_hiding_declarations(block: DeclarationBlock) -> DeclarationBlock:
    """Return `block` as it applies for a conditional rule, which can reveal but not hide text."""

    def filter_style(style: Style) -> Style:
        return {
            name: value if (name, value) in _NON_HIDING_DECLARATIONS else "?"
            for name, value in style.items()
            if not _is_hiding_declaration(name, value) and name != "content"
        }

    return DeclarationBlock(filter_style(block.normal), filter_style(block.important), frozenset())


def _is_hiding_declaration(name: str, value: str) -> bool:
    if name in ("display", "visibility", "overflow-x", "overflow-y"):
        return value in ("none", "hidden", "collapse")
    return name != "z-index" and parse_length(value) == 0
