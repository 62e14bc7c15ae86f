"""The figures of a training run: its curves, and its heads at one step."""

import math
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from heedmap.arrays import Floats
from heedmap.attention.maps import Block
from heedmap.figures.axis import Axis
from heedmap.figures.curves import Chart, Curve, Curves
from heedmap.figures.grid import Grid
from heedmap.figures.of_attention import READ, READER
from heedmap.figures.page import Band, Page
from heedmap.figures.raster import to_image
from heedmap.figures.scale import Scale
from heedmap.figures.text import CENTRE, RIGHT, draw_text
from heedmap.figures.theme import Theme
from heedmap.model.config import Head
from heedmap.text.wording import label
from heedmap.training.history import History, Points

_MOST_POINTS = 200
_SCALE = Scale("attention", "attention", 1, root=True)
_LEFT, _TOP = 52, 16


def training_curves(
    history: History | None, steps: int, marked: int | None = None, lesson: bool = True
) -> Curves:
    """A training run's charts. With no history, the empty axes that a run will fill."""
    losses, top = [], 4.0
    if history and len(history.losses):
        losses = [
            _smoothed(history.losses, steps),
            _curve("held out", history.validation_losses, "steering", dots=True),
        ]
        top = _round_up(max(float(curve.values.max(initial=1e-3)) for curve in losses))
    charts = [Chart("Loss", "how badly it guesses the next token", losses, top, 3)]
    induction = history.induction_scores if history else ()
    previous = history.previous_token_scores if history else ()
    if previous or not (history or lesson):
        scores = [
            _curve("previous token", previous, "steering"),
            _curve("induction", induction, "attention"),
        ]
        note = "attention of the best head of each kind"
        charts.append(Chart("Heads", note, scores if history else [], 1, 2))
    elif induction or history is None:
        note = "how much a head reads what came next last time"
        scores = [_curve("best head", induction, "attention")] if history else []
        charts.append(Chart("Induction score", note, scores, 1, 2))
    return Curves(charts, steps, marked)


def curves_page(history: History) -> Page:
    recipe = history.recipe
    curves = training_curves(history, recipe.steps)
    caption = (
        f"{history.model} Each step reads {recipe.rows:,} × {recipe.context:,} tokens at most. "
        f"Peak rate {recipe.rate:.2g}, seed {recipe.seed}. The loss is in nats a token."
    )
    band = Band([(curves, 1)], lambda width: 90 + 170 * len(curves.charts), stretches=True)
    return Page(f"Training on {history.subject}", [band], caption, narrowest=560)


def head_grid(maps: Floats, labels: tuple[str, ...], head: Head) -> Grid:
    names = [label(text) for text in labels]
    rows, columns = Axis(READER, names), Axis(READ, names)
    return Grid("", rows, columns, Block(_causal(maps[head])), _SCALE, aspect=1.15)


@dataclass(frozen=True, eq=False)
class HeadTiles:
    """Each head's map of the probe, with a row for each layer. All share one scale, so that a
    head is seen to sharpen.
    """

    maps: Floats  # [layer, head, query, key]
    selected: Head

    def tile(self, rect: QRectF, head: Head) -> QRectF:
        layers, heads = self.maps.shape[:2]
        height = (rect.height() - _TOP) // layers
        width = min((rect.width() - _LEFT) // heads, 2 * height)
        gap = 8 if min(width, height) > 40 else 2
        x, y = rect.left() + _LEFT + head[1] * width, rect.top() + _TOP + head[0] * height
        return QRectF(x, y + gap / 2, width - gap, min(height, width) - gap)

    def head_at(self, rect: QRectF, point: QPointF) -> Head | None:
        heads = ((layer, head) for layer, head in np.ndindex(self.maps.shape[:2]))
        return next((head for head in heads if self.tile(rect, head).contains(point)), None)

    def paint(self, painter: QPainter, rect: QRectF, theme: Theme) -> None:
        pixels = _SCALE.palette(theme).take(_SCALE.levels(_causal(self.maps)))
        for layer, head in np.ndindex(self.maps.shape[:2]):
            tile = self.tile(rect, (layer, head))
            painter.drawImage(tile, to_image(pixels[layer, head]))
            if not layer:
                box = QRectF(tile.left(), rect.top(), tile.width(), _TOP - 2)
                name = f"head {head}" if tile.width() > 46 else str(head)
                draw_text(painter, box, name, theme.muted, 11, CENTRE)
            if not head and layer % math.ceil(10 / max(tile.height(), 1)) == 0:
                box = QRectF(rect.left(), tile.top(), _LEFT - 9, tile.height())
                draw_text(painter, box, f"layer {layer}", theme.muted, 11, RIGHT)
        painter.setPen(QPen(QColor(theme.steering), 1.6))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(self.tile(rect, self.selected).adjusted(-3, -3, 3, 3), 4, 4)


def _causal(maps: Floats) -> Floats:
    """A token cannot read those after it, and their cells stay empty."""
    return np.where(np.tri(maps.shape[-1], dtype=bool), maps, np.float32(np.nan))


def _curve(name: str, points: Points, colour: str, dots: bool = False) -> Curve:
    steps, values = np.array(points, np.float32).reshape(-1, 2).T
    return Curve(name, steps, values, colour, dots)


def _smoothed(losses: Floats, steps: int) -> Curve:
    """Means over runs of steps, each drawn at its last step. The first step stands alone."""
    size = math.ceil(steps / _MOST_POINTS)
    starts = np.array([0, *range(1, len(losses), size)])
    ends = np.append(starts[1:], len(losses))
    means = np.add.reduceat(losses, starts) / (ends - starts)
    return Curve("training", ends.astype(np.float32), means.astype(np.float32), "text")


def _round_up(value: float) -> float:
    gap = 10.0 ** math.floor(math.log10(value)) / 2
    return math.ceil(value / gap) * gap
