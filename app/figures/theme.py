"""The colours of the window and of exported figures. Orange is steering, and blue attention."""

from dataclasses import dataclass
from functools import cache

from PySide6.QtGui import QColor


@dataclass(frozen=True)
class Theme:
    dark: bool
    window: str
    panel: str
    control: str
    chip: str  # a quieter control, on a panel
    line: str
    text: str
    muted: str
    steering: str  # what pushes for the answer
    against: str  # what pushes against it
    steering_text: str  # the same orange, dark enough to read as small text
    attention: str
    side_a: str
    side_b: str
    error: str
    viridis: bool = False  # in place of blue, for the attention maps

    def side(self, index: int) -> str:
        return (self.side_a, self.side_b)[index]


DARK = Theme(
    dark=True,
    window="#101318",
    panel="#191d25",
    control="#2a303c",
    chip="#242933",
    line="#394150",
    text="#e7eaf0",
    muted="#98a1b2",
    steering="#ff9f43",
    against="#a394ff",
    steering_text="#ffab5c",
    attention="#4cc2ff",
    side_a="#e08bf0",
    side_b="#62d98b",
    error="#ff7b7b",
)
LIGHT = Theme(
    dark=False,
    window="#eef0f4",
    panel="#ffffff",
    control="#e1e4eb",
    chip="#f1f2f6",
    line="#d0d5de",
    text="#1b202a",
    muted="#5d6676",
    steering="#f07f13",
    against="#6e5bd8",
    steering_text="#b85a00",
    attention="#0b76c2",
    side_a="#8e2fa8",
    side_b="#14773c",
    error="#c22a2a",
)


def faded(colour: str, opacity: float) -> QColor:
    return _with_alpha(colour, round(255 * min(max(opacity, 0.0), 1.0)))


@cache
def _with_alpha(colour: str, alpha: int) -> QColor:
    result = QColor(colour)
    result.setAlpha(alpha)
    return result
