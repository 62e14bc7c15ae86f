"""The rounded panel that every page is made of."""

from PySide6.QtCore import QMargins
from PySide6.QtWidgets import QFrame, QLayout

from heedmap.ui.widgets.controls import styled

CARD_MARGINS = QMargins(18, 11, 14, 11)
CARD_GAP = 8  # between two cards


def card(layout: QLayout, frame: QFrame | None = None) -> QFrame:
    frame = styled(frame or QFrame(), "card")
    layout.setContentsMargins(CARD_MARGINS)
    frame.setLayout(layout)
    return frame
