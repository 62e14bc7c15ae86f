"""The strip that leads through the tour, and the ring around what it speaks of."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, Qt
from PySide6.QtWidgets import QFrame, QWidget

from heedmap.figures.text import drawable
from heedmap.ui.examples import first_prompt
from heedmap.ui.explore.marking import Extras
from heedmap.ui.panels.panel import Panel
from heedmap.ui.tour.steps import STEPS
from heedmap.ui.widgets.controls import STRETCH, button, column, label, row, styled

if TYPE_CHECKING:
    from heedmap.ui.window import Window

_WAITING = "The tour goes on as soon as the model has answered."


class TourGuide(Panel):
    def __init__(self, window: "Window") -> None:
        super().__init__(window.state, "Tour")
        self._window, state = window, window.state
        self.index = 0
        self._area: QWidget | None = None  # None until the step has been set up
        self._extras_before = Extras()
        self.counter, self.title = label(kind="hint"), label(kind="title")
        self.text = label(wrap=True)
        self.skip = button("✕", self.end, "quiet", "End the tour")
        self.back = button("Back", lambda: self.go_to(self.index - 1))
        self.next = button("Next", lambda: self.go_to(self.index + 1), "primary")
        words = column(row(self.title, self.counter, STRETCH), self.text, spacing=2)
        layout = row((words, 1), self.back, self.next, self.skip)
        layout.setContentsMargins(16, 12, 8, 8)
        styled(self, "tour").setLayout(layout)
        self._ring = styled(QFrame(), "ring")
        self._ring.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        for part in (self._ring, self):
            part.setParent(window)
            part.hide()
        self.follow(state.workspace.main.changed, state.workspace.changed)
        self.follow(state.selection.changed, state.findings.changed, state.look.changed)

    def offer(self, text: str) -> None:
        """As a tip that begins with `text`, for someone who has not taken the tour."""
        if not self.state.settings.values.toured:
            self.state.messages.tip(text, ("Take a one-minute tour", self.start))

    def start(self) -> None:
        state = self.state
        if not state.workspace.main.conversation.text.strip():
            state.workspace.use(first_prompt(state.worker.model_name))
        state.messages.dismiss_tip()
        state.workspace.set_mode("explore")
        if not self.isVisible():
            self._extras_before = self._window.explore.conversation.extras
        self.show()
        self.go_to(0)
        self.next.setFocus()

    def go_to(self, index: int) -> None:
        if index == len(STEPS):
            self.end()
            return
        self._put_back()
        self.index, self._area = index, None
        self.refresh()

    def end(self) -> bool:
        """Whether the tour was under way."""
        if not self.isVisible():
            return False
        self.hide()
        self._ring.hide()
        self._put_back()
        self.state.settings.update(toured=True)
        return True

    def refresh(self) -> None:
        step, run = STEPS[self.index], self.state.workspace.main.ready
        if run and self._area is None:
            self._area = step.show(self._window)
            self._area.installEventFilter(self)
        self.title.setText(step.title)
        self.counter.setText(f"{self.index + 1} of {len(STEPS)}")
        self.text.setText(drawable(step.tell(self._window, run)) if run else _WAITING)
        self.back.setVisible(self.index > 0)
        self.next.setText("Done" if self.index == len(STEPS) - 1 else "Next")
        self._place()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Move):
            self.refresh_soon()
        return False

    def _put_back(self) -> None:
        self._window.explore.conversation.show_extras(**vars(self._extras_before))
        if self.state.workspace.mode != "explore":
            self.state.workspace.set_mode("explore")

    def _place(self) -> None:
        area = self._area
        self._ring.setVisible(area is not None and area.isVisible())
        if area:
            self._ring.setGeometry(QRect(area.mapTo(self._window, QPoint()), area.size()))
            self._ring.raise_()
