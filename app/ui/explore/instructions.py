"""The report on a system prompt: which of its sentences work, and which change nothing."""

from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QEnterEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from heedmap.explain.instructions import Instruction, Instructions
from heedmap.figures.text import drawable
from heedmap.runs.run import Run
from heedmap.text.conversation import Span
from heedmap.text.wording import shorten
from heedmap.ui.look import Look
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.findings import INSTRUCTIONS
from heedmap.ui.widgets.controls import STRETCH, Line, boxed, column, label, row, styled
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.window_state import WindowState

_PROMISE = "Each sentence of the instructions is taken out in turn, and the model answers again."
_CAUTION = "A sentence can move the answer a lot and still not be obeyed."
_VERDICTS = {
    "strong": "large effect",
    "weak": "small effect",
    "unclear": "no clear effect",
    None: "…",
}


class InstructionsReport(Panel):
    picked = Signal(object)  # a Span

    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Instructions")
        self.rows: list[InstructionRow] = []
        self._shown: Instructions | None = None
        self.title = Line(kind="title")
        self._stack = column(STRETCH, spacing=0)
        scroller = QScrollArea(widgetResizable=True)
        scroller.setWidget(boxed(self._stack, styled(QWidget(), "clear")))
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        hint = Line("What each sentence does to this answer. Click one to reword it.")
        body = boxed(column(self.title, hint, (scroller, 1), Line(_CAUTION), spacing=4))
        self.placeholder, self.overlay = Placeholder(body), StaleOverlay(state.look, body)
        boxed(column(self.placeholder), self)
        self.follow(state.workspace.main.changed, state.worker.changed, state.worker.progressed)

    def refresh(self) -> None:
        pane = self.state.workspace.main
        report = pane.ready.result(INSTRUCTIONS) if pane.ready else None
        empty_state = empty_states.of_measurement(self.state, pane, INSTRUCTIONS, _PROMISE)
        self.overlay.cover(None if report else "")
        read = pane.ready.request.conversation if pane.ready else pane.conversation
        if read.raw or not (read.system or "").strip():
            self.placeholder.explain(
                EmptyState(f"This conversation has no instructions. {_PROMISE}")
            )
        elif report and pane.ready:
            self.placeholder.explain(None)
            self._show(pane.ready, report)
        elif not (self._shown and (empty_state.busy or not pane.ready)):
            self.placeholder.explain(empty_state)

    def _show(self, run: Run, report: Instructions) -> None:
        if report is self._shown:
            return
        self._shown = report
        self.title.say(report.summary())
        while len(self.rows) < len(report.sentences):
            self.rows.append(added := InstructionRow(self.state.look))
            added.pointed.connect(self._point)
            added.picked.connect(self._pick)
            self._stack.insertWidget(len(self.rows) - 1, added)
        for at, line in enumerate(self.rows):
            line.setVisible(at < len(report.sentences))
        for line, sentence in zip(self.rows, report.sentences, strict=False):
            line.show_instruction(run, report, sentence)

    @property
    def _is_current(self) -> bool:
        run = self.state.workspace.main.ready
        return run is not None and run.result(INSTRUCTIONS) is self._shown

    def _point(self, span: Span | None) -> None:
        self.state.selection.point(**{"removal": (span,)} if span and self._is_current else {})

    def _pick(self, span: Span) -> None:
        if self._is_current:
            self.picked.emit(span)


class InstructionRow(QFrame):
    pointed = Signal(object)  # its Span, or None
    picked = Signal(object)

    def __init__(self, look: Look) -> None:
        super().__init__()
        self._span: Span | None = None
        self.text, self.result = label(kind="body", wrap=True), label(kind="hint", wrap=True)
        self.verdict, self._meter = label(kind="hint"), _Meter(look)
        for part in (self.text, self.result):
            part.setMinimumWidth(80)  # or one long word would widen the report
        # Room for the answer that is still to come, so that no row moves from under the pointer.
        self.result.ensurePolished()
        self.result.setMinimumHeight(2 * self.result.fontMetrics().lineSpacing())
        self.result.setAlignment(Qt.AlignmentFlag.AlignTop)
        judged = column(self.verdict, self._meter, STRETCH, spacing=3)
        layout = row((column(self.text, self.result, spacing=2), 1), judged, spacing=14)
        styled(self, "row").setLayout(layout)
        layout.setContentsMargins(8, 6, 8, 6)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_instruction(self, run: Run, report: Instructions, sentence: Instruction) -> None:
        verdict = report.verdict(sentence)
        self._span = sentence.span
        self.text.setText(drawable(shorten(sentence.text, 240)))
        self.result.setText(drawable(report.explanation(run, sentence)))
        styled(self.verdict, "steering" if verdict == "strong" else "hint")
        self.verdict.setText(_VERDICTS[verdict])
        self._meter.share = report.share(sentence)
        self._meter.update()
        self.setAccessibleName(f"{sentence.text} {_VERDICTS[verdict]}. {self.result.text()}")

    def enterEvent(self, event: QEnterEvent) -> None:
        self.pointed.emit(self._span)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(None)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(self._span)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.picked.emit(self._span)
        else:
            event.ignore()


class _Meter(QWidget):
    def __init__(self, look: Look) -> None:
        super().__init__()
        self._look, self.share = look, 0.0
        self._size()
        look.changed.connect(self._size)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, height = self._look.theme, self.height()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for colour, share in ((theme.control, 1.0), (theme.steering, self.share)):
                painter.setBrush(QColor(colour))
                painter.drawRoundedRect(QRectF(0, 0, share * self.width(), height), 3, 3)

    def _size(self) -> None:
        self.setFixedSize(self._look.pixels(92), self._look.pixels(7))
