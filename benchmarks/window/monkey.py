"""Seeded random clicks, keys, drags and drops on the real window, and what must hold after each."""

import gc
import os
import random
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator

from PySide6.QtCore import QEventLoop, QMimeData, QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QAction, QDragEnterEvent, QDragMoveEvent, QDropEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QApplication,
    QDialog,
    QMenu,
    QTabBar,
    QWidget,
)

from benchmarks.window.memory import resident_megabytes
from heedmap.model.hub import BUILT_IN
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.ui.drops import CardData
from heedmap.ui.examples import examples
from heedmap.ui.explore.conversation import ConversationView
from heedmap.ui.window import Window
from tools.stage import Stage

_Key, _LEFT, _PLAIN = Qt.Key, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
_KEYS = (
    *(_Key.Key_Return, _Key.Key_Backspace, _Key.Key_Delete, _Key.Key_Tab, _Key.Key_Space),
    *(_Key.Key_Left, _Key.Key_Right, _Key.Key_Up, _Key.Key_Down, _Key.Key_Home, _Key.Key_C),
)
_TYPED = ("Tell a sad story.", " Mia", " red", "{input}", "Be brief. ", "?", " ", "a")
_PASTED = (*_TYPED, "one\tyes\ntwo\tno\n", "猫 🦙 שלום", "<b>&amp;</b>", "\n\n", "word " * 300, "")
_ONLY_LOOKED_AT = ("engine", "train")  # their buttons start minutes of work, or write files
_STEPS_A_READING = 500


class Monkey:
    """Dialogs are opened and closed again, so no file is written and no model is fetched."""

    def __init__(self, window: Window, seed: int) -> None:
        self._window, self._state, self._chance = window, window.state, random.Random(seed)
        self.faults: dict[str, int] = {}  # each with the step at which it first showed
        self.modes: Counter[str] = Counter()  # steps that were taken in each
        self._actions: dict[Callable[[], object], int] = {
            self._press_a_button: 20,
            self._click: 18,
            self._point: 12,
            self._type: 10,
            self._press_a_key: 10,
            self._use_a_menu: 10,
            self._drag: 6,
            self._change_mode: 5,
            self._paste: 3,
            self._drop: 3,
            self._scroll: 2,
            self._resize: 1,
        }

    def play(self, steps: int) -> None:
        """From timers, so that it goes on inside a menu's or a drag's own event loop."""
        loop, last = QEventLoop(), self.modes.total() + steps

        def step() -> None:
            if self.modes.total() >= last:
                self._close_pop_ups()
                loop.quit()
                return
            self.modes[self._state.workspace.mode] += 1
            QTimer.singleShot(self._chance.choice([0, 0, 5, 20, 120]), step)
            self._close_pop_ups()
            self._chance.choices(list(self._actions), list(self._actions.values()))[0]()
            for fault in self._faults():
                self.note(fault)

        QTimer.singleShot(0, step)
        loop.exec()

    def note(self, fault: str) -> None:
        self.faults.setdefault(fault, self.modes.total())

    def check_answers(self) -> None:
        """Once the window is idle: each answer in view is what a fresh model gives."""
        for pane in self._state.workspace.active:
            if run := pane.ready:
                options = ModelOptions(run.model.name, "numpy", run.model.precision)
                afresh = answer(load_model(options), run.request)
                unsure = run.request.sampling.temperature or any(
                    p.near_tie for p in run.predictions
                )
                if afresh.answer != run.answer and not unsure:
                    self.note(f"{pane.name} shows {run.answer!r}, not {afresh.answer!r}")

    def _faults(self) -> Iterator[str]:
        state, workspace = self._state, self._state.workspace
        yield from (
            shown.text for shown in state.messages.shown if "fault of its own" in shown.text
        )
        for pane in workspace.active:
            typed = pane.conversation.text
            if pane.run and not pane.stale and pane.run.request.conversation.text != typed:
                yield f"{pane.name} shows a run of another prompt as fresh"
        views = (v for v in self._window.findChildren(ConversationView) if v.isVisible())
        for view, pane in zip(views, workspace.active, strict=False):
            if view.editor.text() != pane.conversation.text:
                yield f"the editor of {pane.name} shows another text than is answered"
        if comparison := workspace.comparison:
            compared = [run.identity for run in (comparison.a, comparison.b)]
            if compared != [pane.run and pane.run.identity for pane in workspace.sides]:
                yield "the comparison is of other runs than the sides show"
        finding, run = state.findings.current, workspace.main.run
        if finding and run and finding.run.identity is not run.identity:
            yield "the finding is about another answer"

    def _close_pop_ups(self) -> None:
        for widget in QApplication.topLevelWidgets():
            if isinstance(widget, QDialog | QMenu) and widget.isVisible():
                widget.close()

    def _target(self) -> tuple[QWidget, QPoint]:
        """Texts, lists and maps get most of the pointer, and the top of each most of all."""
        areas = [
            *self._window.findChildren(QAbstractScrollArea),
            *self._window.findChildren(QTabBar),
        ]
        area = self._chance.choice([self._window, *(each for each in areas if each.isVisible())])
        x, y = self._chance.random() * area.width(), self._chance.random() ** 2 * area.height()
        at = area.mapTo(self._window, QPoint(int(x), int(y)))
        widget = self._window.childAt(at)
        if widget is None or isinstance(widget, QAbstractButton):
            widget = self._window
        return widget, widget.mapFrom(self._window, at)

    def _press_a_button(self) -> None:
        buttons = self._window.current_page.findChildren(QAbstractButton)
        if self._state.workspace.mode in _ONLY_LOOKED_AT:
            buttons = [each for each in buttons if each.isCheckable()]
        buttons += self._window.banners.findChildren(QAbstractButton)
        if usable := [each for each in buttons if each.isVisible()]:
            QTest.mouseClick(self._chance.choice(usable), _LEFT)

    def _change_mode(self) -> None:
        QTest.mouseClick(
            self._chance.choice(list(self._window.top_bar.modes.buttons.values())), _LEFT
        )

    def _click(self) -> None:
        widget, at = self._target()
        self._chance.choice([QTest.mouseClick] * 5 + [QTest.mouseDClick])(widget, _LEFT, _PLAIN, at)

    def _point(self) -> None:
        QTest.mouseMove(*self._target())

    def _drag(self) -> None:
        widget, start = self._target()
        end = start + QPoint(self._chance.randint(-200, 200), self._chance.randint(-80, 80))
        QTest.mousePress(widget, _LEFT, _PLAIN, start)
        QTest.mouseMove(widget, end)
        QTest.mouseRelease(widget, _LEFT, _PLAIN, end)

    def _scroll(self) -> None:
        (widget, at), turn = self._target(), QPoint(0, self._chance.choice([-240, 240]))
        held = Qt.MouseButton.NoButton, _PLAIN, Qt.ScrollPhase.NoScrollPhase, False
        event = QWheelEvent(QPointF(at), QPointF(widget.mapToGlobal(at)), QPoint(), turn, *held)
        QApplication.sendEvent(widget, event)

    def _typed_into(self) -> QWidget:
        focused = self._window.focusWidget()
        return focused if focused and not isinstance(focused, QAbstractButton) else self._window

    def _type(self) -> None:
        for letter in self._chance.choice(_TYPED):
            QTest.keyClicks(self._typed_into(), letter)

    def _press_a_key(self) -> None:
        held = self._chance.choice([_PLAIN] * 3 + [Qt.KeyboardModifier.ShiftModifier])
        QTest.keyClick(self._typed_into(), self._chance.choice(_KEYS), held)

    def _paste(self) -> None:
        QApplication.clipboard().setText(self._chance.choice(_PASTED))
        for key in (_Key.Key_A, _Key.Key_V):
            QTest.keyClick(self._typed_into(), key, Qt.KeyboardModifier.ControlModifier)

    def _drop(self) -> None:
        cards, data = self._state.workspace.cards.all, QMimeData()
        data.setText(self._chance.choice(_PASTED))
        if cards and self._chance.random() < 0.6:
            data = CardData(self._chance.choice(cards))
        widget, at = self._target()
        if not widget.acceptDrops():
            widget, at = self._window, widget.mapTo(self._window, at)
        for kind in (QDragEnterEvent, QDragMoveEvent, QDropEvent):
            event = kind(QPointF(at), Qt.DropAction.CopyAction, data, _LEFT, _PLAIN)
            QApplication.sendEvent(widget, event)

    def _use_a_menu(self) -> None:
        menus = [m for m in self._window.findChildren(QMenu) if m.actions()]
        menu = self._chance.choice(menus)
        menu.aboutToShow.emit()
        entry: QAction = self._chance.choice(menu.actions())
        spared = [
            "Quit",
            *(each.title for each in examples() if each.model != BUILT_IN),
        ]  # or it would download
        if entry.isEnabled() and not entry.menu() and entry.text().replace("&", "") not in spared:
            entry.trigger()

    def _resize(self) -> None:
        self._window.resize(self._chance.randint(900, 1600), self._chance.randint(560, 1000))


def long_run(args: Namespace) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    readings = []
    with Stage(name=args.model, backend=args.backend) as stage:
        monkey = Monkey(stage.window, args.seed)

        def note(kind: type[BaseException], error: BaseException, trace: object) -> None:
            if repr(error) not in monkey.faults:
                sys.__excepthook__(kind, error, error.__traceback__)
            monkey.note(repr(error))

        sys.excepthook = note
        stage.ask("Please tell a sad story about Mia.", max_tokens=12)
        while monkey.modes.total() < args.steps:
            monkey.play(min(_STEPS_A_READING, args.steps))
            stage.state.trials.stop()
            stage.until(lambda: stage.state.idle)
            monkey.check_answers()
            gc.collect()
            readings.append(
                f"{resident_megabytes():.0f} MB, {len(QApplication.allWidgets())} widgets"
            )
    print(f"Seed {args.seed}, steps in each mode: {dict(monkey.modes)}")
    print(f"After every {_STEPS_A_READING}: {'; '.join(readings)}")
    if monkey.faults:
        raise SystemExit("\n".join(f"Step {at}: {fault}" for fault, at in monkey.faults.items()))
