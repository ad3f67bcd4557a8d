"""CSS lengths and colors. None represents an unknown value, which never hides text."""

import re
from functools import lru_cache
from typing import NamedTuple

lazy from tinycss2 import color4

type Style = dict[str, str]
"""Values by longhand property. These synthetic properties each flag a set of real ones:
affects_geometry, disables_wrapping, resets_style, right_aligned, shifts_baseline,
stacking_context, text_effect and unsupported_layout."""


class RgbaColor(NamedTuple):
    """An sRGB color with channels from 0 to 255 and `alpha` from 0 to 1."""

    red: float
    green: float
    blue: float
    alpha: float = 1


BLACK, WHITE, TRANSPARENT = RgbaColor(0, 0, 0), RgbaColor(255, 255, 255), RgbaColor(0, 0, 0, 0)
EM_PIXELS = 16

_NAMED_COLORS = {"white": WHITE, "black": BLACK, "transparent": TRANSPARENT, "?": None}
_DIMENSION = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20}))([a-z%]{0,4})")
_PIXELS_PER_UNIT = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.95}
_PIXELS_PER_UNIT |= {"em": EM_PIXELS, "rem": EM_PIXELS, "ex": EM_PIXELS / 2, "ch": EM_PIXELS / 2}
_PIXELS_PER_UNIT |= dict.fromkeys(("%", "vw", "vh", "vmin", "vmax"), 8)  # for an 800px viewport
_HEX_COLOR = re.compile(r"#([\da-f]{6}|[\da-f]{3})")
_RGB_COLOR = re.compile(r"rgb\((\d{1,3}), ?(\d{1,3}), ?(\d{1,3})\)")
_MAX_COLOR_LENGTH = 60
_MIN_READABLE_COLOR_DISTANCE = 30  # the L1 distance between text and background


@lru_cache(1024)
def parse_dimension(value: str) -> tuple[float, str] | None:
    """Return the number and the unit of `value`."""
    match = _DIMENSION.fullmatch(value)
    return (float(match[1]), match[2]) if match else None


@lru_cache(1024)
def parse_length(value: str) -> float | None:
    """Return the approximate length of `value` in pixels."""
    number, unit = parse_dimension(value) or (1, "")
    if unit in _PIXELS_PER_UNIT:
        return number * _PIXELS_PER_UNIT[unit]
    return 0 if number == 0 else None


def parse_fraction(value: str) -> float | None:
    """Parse `value` as a unitless number or a percentage."""
    number, unit = parse_dimension(value) or (0, "?")
    return {"": number, "%": number / 100}.get(unit)


@lru_cache(1024)
def parse_color(value: str) -> RgbaColor | None:
    """Parse `value` as a color. The common syntaxes avoid the slow import of tinycss2."""
    if match := _HEX_COLOR.fullmatch(value):
        digits = match[1] if len(match[1]) == 6 else re.sub("(.)", r"\1\1", match[1])
        return RgbaColor(*bytes.fromhex(digits))
    if match := _RGB_COLOR.fullmatch(value):
        return RgbaColor(*[min(int(channel), 255) for channel in match.groups()])
    if value in _NAMED_COLORS or len(value) > _MAX_COLOR_LENGTH or not value[:1].strip():
        return _NAMED_COLORS.get(value)
    try:
        color = color4.parse_color(value).to("srgb")
    except AttributeError, NotImplementedError, ArithmeticError, ValueError:  # not a valid color
        return None
    red, green, blue = (255 * min(max(channel or 0, 0), 1) for channel in color.coordinates)
    return RgbaColor(red, green, blue, color.alpha)


def composite_colors(source: RgbaColor | None, backdrop: RgbaColor | None) -> RgbaColor | None:
    """Return `source` alpha-composited over the opaque `backdrop`."""
    if source is None or (alpha := source.alpha) >= 1:
        return source
    if backdrop is None:
        return None
    return RgbaColor(
        source.red * alpha + backdrop.red * (1 - alpha),
        source.green * alpha + backdrop.green * (1 - alpha),
        source.blue * alpha + backdrop.blue * (1 - alpha),
    )


@lru_cache(1024)
def is_low_contrast(text_color: RgbaColor | None, background: RgbaColor | None) -> bool:
    """Return whether text in `text_color` is unreadable on `background`."""
    if background is None or (composited := composite_colors(text_color, background)) is None:
        return text_color is not None and text_color.alpha == 0
    distance = sum(
        abs(text_channel - background_channel)
        for text_channel, background_channel in zip(composited, background, strict=True)
    )
    return distance < _MIN_READABLE_COLOR_DISTANCE
