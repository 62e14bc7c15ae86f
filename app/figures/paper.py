"""The size and ground of an exported figure."""

from dataclasses import dataclass
from typing import Literal

from heedmap.errors import InputError

Ground = Literal["light", "dark", "transparent"]
Colours = Literal["viridis", "blue"]  # of attention


@dataclass(frozen=True)
class Paper:
    width: float = 10.0  # inches
    height: float | None = None  # None: as tall as the figure needs
    dpi: int = 200
    ground: Ground = "light"
    colours: Colours = "viridis"

    def __post_init__(self) -> None:
        if not all(1 <= side <= 100 for side in (self.width, self.height or 1)) or self.height == 0:
            raise InputError("A figure's width and height must be from 1 to 100 inches.")
        if not 30 <= self.dpi <= 2400:
            raise InputError("A figure's DPI must be from 30 to 2,400.")
