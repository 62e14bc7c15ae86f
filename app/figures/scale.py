"""From values to colours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pyqtgraph import colormap
from PySide6.QtGui import QColor

from heedmap.arrays import Bytes, Floats
from heedmap.figures.theme import Theme
from heedmap.text.wording import nats, signed

Ramp = Literal["steering", "attention", "difference", "signed", "weights", "both"]
Pixels = NDArray[np.uint32]  # 0xAARRGGBB

# Oklab, in which equal steps look equal: linear sRGB to cone responses, whose cube roots it mixes.
_TO_CONES = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
_SIGNED_HALF = np.arange(128) // 2 * 4 + np.arange(128) % 2


def share(value: float) -> str:
    return f"{100 * value:.{0 if value == 0 or abs(value) >= 0.095 else 1}f}%".replace("-", "−")


@dataclass(frozen=True)
class Scale:
    """A colour scale.

    Values become levels: 0 is empty, and a larger magnitude is always a higher level.
    So pooling levels by their maximum keeps the strongest cell, for differences too.
    """

    name: str
    ramp: Ramp
    top: float
    text: Callable[[float], str] = share
    root: bool = False  # where one large value would hide all the others

    @property
    def diverges(self) -> bool:
        return self.ramp in ("difference", "signed", "weights")

    def levels(self, values: Floats) -> Bytes:
        # In place, since this runs on the UI thread for every new map.
        levels = np.abs(values)
        levels /= np.float32(self.top or 1)
        np.minimum(levels, 1, out=levels)
        if self.root:
            np.sqrt(levels, out=levels)
        if self.diverges:
            levels = 1 + 2 * np.rint(levels * 126) + (values < 0)  # quicker than a mask
        else:
            levels *= 254
            levels += 1.5
        return np.asarray(np.fmax(levels, 0, out=levels), np.uint8)

    def palette(self, theme: Theme) -> Pixels:
        return _palette(self.ramp, theme)

    def colour(self, value: float, theme: Theme) -> QColor:
        level = self.levels(np.array([value], np.float32))[0]
        return QColor.fromRgba(int(self.palette(theme)[level]))

    def values_along(self, steps: int) -> Floats:
        """Evenly spaced along the colour bar, from its top down."""
        places = np.linspace(1, -1 if self.diverges else 0, steps, dtype=np.float32)
        return np.asarray(self.top * places * (np.abs(places) if self.root else 1), np.float32)


def nats_scale(name: str, top: float) -> Scale:
    return Scale(name, "steering", top, lambda value: nats(value) if value else "0", root=True)


def signed_scale(name: str, top: float) -> Scale:
    """A scale with one colour for the answer, and another against it."""
    return Scale(name, "signed", top, signed)


def weight_text(value: float) -> str:
    """A recurrent layer's weight, which is small and is no share of anything."""
    return f"{value:+.2g}".replace("-", "−") if value else "0"


def ink_on(colour: QColor) -> QColor:
    """Text that can be read on this colour."""
    brightness = 0.3 * colour.redF() + 0.59 * colour.greenF() + 0.11 * colour.blueF()
    return QColor("#10131a" if brightness > 0.5 else "#ffffff")


@cache
def _palette(ramp: Ramp, theme: Theme) -> Pixels:
    if ramp == "both":  # For one image with both kinds of map, each in half as many steps.
        shares, weights = _palette("attention", theme), _palette("weights", theme)
        return np.concatenate([shares[::2], weights[1:].take(_SIGNED_HALF)])
    ground = "#232833" if theme.dark else "#f1f2f5"
    colours = np.zeros((255, 3))
    if ramp == "attention" and theme.viridis:
        colours[:] = colormap.get("viridis").getLookupTable(nPts=255, alpha=False)
    elif ramp == "attention":
        # It goes on past the theme's blue, which leaves more steps for the eye to tell apart.
        faintest, fullest = ("#1f2836", "#f0faff") if theme.dark else ("#ebf1f9", "#08214f")
        middle = "#2d9fe6" if theme.dark else "#1c7ccb"
        colours[:150] = _blend(faintest, middle, 150)
        colours[149:] = _blend(middle, fullest, 106)
    elif ramp == "steering":
        colours[:] = _blend(ground, theme.steering, 255)
    elif ramp == "weights":
        colours[0:254:2] = _blend(ground, theme.attention, 127)
        colours[1:254:2] = _blend(ground, theme.error, 127)
    else:
        sides = ramp == "difference"
        colours[0:254:2] = _blend(ground, theme.side_b if sides else theme.steering, 127)
        colours[1:254:2] = _blend(ground, theme.side_a if sides else theme.against, 127)
    red, green, blue = colours.round().astype(np.uint32).T
    return np.concatenate([[0], 0xFF000000 | red << 16 | green << 8 | blue]).astype(np.uint32)


def _blend(start: str, end: str, steps: int) -> NDArray[np.float64]:
    ends = np.array([(c.redF(), c.greenF(), c.blueF()) for c in (QColor(start), QColor(end))])
    linear = np.where(ends <= 0.04045, ends / 12.92, ((ends + 0.055) / 1.055) ** 2.4)
    first, last = np.cbrt(linear @ _TO_CONES.T)
    linear = np.clip(np.linspace(first, last, steps) ** 3 @ np.linalg.inv(_TO_CONES).T, 0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(255 * encoded)
