"""The cards of earlier wordings. One dragged onto another starts a comparison."""

import html
from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import (
    QPoint,
    QRect,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
)
from PySide6.QtGui import (
    QColor,
    QDrag,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDragMoveEvent,
    QDropEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPixmap,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QInputDialog,
    QListView,
    QMenu,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
)

from heedmap.runs.model import short_name
from heedmap.text.conversation import Conversation
from heedmap.ui.drops import CardData, can_drop, compare_with, receive
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.wording_card import (
    CARD_HEIGHT,
    NARROWEST_CARD,
    CardFace,
    answer_beside,
    change_from,
    context_of,
    one_line,
    origin_of,
)
from heedmap.ui.widgets.controls import ModelIndex, boxed, column, label
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.window_state import WindowState

_GAP = 6


class WordingsPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Wordings panel")
        self.cards, self._hint = CardList(state), label(kind="hint", wrap=True)
        self._placeholder = Placeholder(self.cards)
        boxed(column(self._hint, (self._placeholder, 1)), self)
        self.follow(state.settings.changed, state.look.changed, state.worker.loaded)
        self.follow(state.workspace.changed)

    def refresh(self) -> None:
        workspace = self.state.workspace
        self.cards.show_cards(workspace.cards.all)
        click = "make it B" if workspace.comparing else "use it"
        self._hint.setText(
            f"Click a wording to {click}, drag it onto another to compare, or name it with F2."
        )
        empty = EmptyState("Each wording that you run is kept here as a card.")
        self._placeholder.explain(None if self.cards.prompts else empty)


class CardList(QListView):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state, self.look = state, state.look
        self.prompts: tuple[Conversation, ...] = ()
        self.target = -1  # the card that something is dragged over
        self._pressed: tuple[QPoint, Conversation] | None = None
        self._texts = QStringListModel(self)
        self.setAccessibleName("Wordings")
        self.setAccessibleDescription(
            "Enter uses a wording, C compares with it, F2 names it, Delete removes it."
        )
        self.setModel(self._texts)
        self.setItemDelegate(_CardPainter(self))
        self.setFlow(self.Flow.LeftToRight)
        self.setWrapping(True)
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._open_menu)

    def show_cards(self, prompts: tuple[Conversation, ...]) -> None:
        if prompts != self.prompts:
            self.prompts = prompts
            self._texts.setStringList([one_line(prompt.text) for prompt in prompts])
        self._size_cards()
        self.viewport().update()

    def face(self, index: int, pointed: bool = False) -> CardFace:
        workspace, prompt = self._state.workspace, self.prompts[index]
        panes = [pane for pane in workspace.active if pane.conversation == prompt]
        origin = origin_of(self.prompts, index)
        change = change_from(origin, prompt) if origin else ""
        return CardFace(
            one_line(prompt.text) or "(no question yet)",
            "Drop to compare with this" if index == self.target else change,
            context_of(prompt),
            self._answer_line(prompt, origin),
            panes[0].side if panes and workspace.comparing else None,
            name=workspace.cards.card(prompt).name,
            lit=pointed or (bool(panes) and not workspace.comparing),
            outlined=index == self.target
            or (self.hasFocus() and index == self.currentIndex().row()),
        )

    def paint_card(self, painter: QPainter, rect: QRect, face: CardFace) -> None:
        scale = self.look.scale
        painter.save()
        painter.translate(rect.topLeft())
        painter.scale(scale, scale)
        box = QRectF(0, 0, rect.width() / scale - _GAP, rect.height() / scale - _GAP)
        face.paint(painter, box, self.look.theme)
        painter.restore()

    def minimumSizeHint(self) -> QSize:
        return QSize(100, self.look.pixels(CARD_HEIGHT))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._size_cards()
        super().resizeEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        index = self.indexAt(at)
        self.setCurrentIndex(index)
        left = event.button() == Qt.MouseButton.LeftButton
        self._pressed = (at, self.prompts[index.row()]) if index.isValid() and left else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed:
            start, prompt = self._pressed
            moved = (event.position().toPoint() - start).manhattanLength()
            if moved >= QApplication.startDragDistance() and prompt in self.prompts:
                self._pressed = None
                self._drag(prompt)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        workspace = self._state.workspace
        if pressed and workspace.comparing:
            compare_with(self._state, pressed[1])
        elif pressed:
            workspace.use(pressed[1])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        index, workspace = self.currentIndex().row(), self._state.workspace
        actions: dict[int, Callable[[Conversation], object]] = {
            Qt.Key.Key_Return.value: workspace.use,
            Qt.Key.Key_Enter.value: workspace.use,
            Qt.Key.Key_C.value: lambda prompt: compare_with(self._state, prompt),
            Qt.Key.Key_F2.value: self._ask_for_name,
            Qt.Key.Key_Delete.value: self._remove,
        }
        if index >= 0 and event.key() in actions:
            actions[event.key()](self.prompts[index])
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(can_drop(event.mimeData()))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        self._aim(self._card_under(event))
        event.accept()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._aim(-1)

    def dropEvent(self, event: QDropEvent) -> None:
        index, workspace = self._card_under(event), self._state.workspace
        self._aim(-1)
        event.acceptProposedAction()
        if index >= 0:
            target = self.prompts[index]
            receive(self._state, event.mimeData(), lambda prompt: workspace.compare(target, prompt))
        else:
            receive(self._state, event.mimeData(), workspace.cards.add)

    def _card_under(self, event: QDropEvent) -> int:
        index, data = self.indexAt(event.position().toPoint()).row(), event.mimeData()
        return -1 if index < 0 or CardData.prompt_of(data) == self.prompts[index] else index

    def _aim(self, index: int) -> None:
        self.target = index
        self.viewport().update()

    def _answer_line(self, prompt: Conversation, origin: Conversation | None) -> str:
        cards, model = self._state.workspace.cards, self._state.worker.model_name
        answer, earlier = cards.card(prompt).answer, origin and cards.card(origin).answer
        if answer is None:
            return "Not answered yet"
        if model and short_name(model) != answer.model:
            return f"{answer.model}: {one_line(answer.text)}"
        comparable = earlier and earlier.model == answer.model
        return answer_beside(answer.text, earlier.text if earlier and comparable else None)

    def _size_cards(self) -> None:
        """As many abreast as fit. The scroll bar's room is always left, so that none rewraps."""
        room = self.width() - self.verticalScrollBar().sizeHint().width() - 2
        abreast = max(room // self.look.pixels(NARROWEST_CARD), 1)
        size = QSize(room // abreast, self.look.pixels(CARD_HEIGHT + _GAP))
        if size != self.gridSize():
            self.setGridSize(size)

    def _drag(self, prompt: Conversation) -> None:
        ratio, size = self.devicePixelRatioF(), self.gridSize()
        picture = QPixmap(size * ratio)
        picture.setDevicePixelRatio(ratio)
        picture.fill(QColor(self.look.theme.panel))
        with QPainter(picture) as painter:
            face = replace(self.face(self.prompts.index(prompt)), outlined=True)
            self.paint_card(painter, QRect(QPoint(_GAP // 2, _GAP // 2), size), face)
        drag = QDrag(self)
        drag.setMimeData(CardData(prompt))
        drag.setPixmap(picture)
        drag.setHotSpot(QPoint(-10, -10))  # beside the pointer, so that it hides no target
        drag.exec(Qt.DropAction.CopyAction)

    def _ask_for_name(self, prompt: Conversation) -> None:
        cards, dialog = self._state.workspace.cards, QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Name this wording")
        dialog.setLabelText("A named wording is kept until you remove it.")
        dialog.setTextValue(cards.card(prompt).name)
        dialog.textValueSelected.connect(lambda name: cards.rename(prompt, name))
        dialog.open()

    def _remove(self, prompt: Conversation) -> None:
        wordings = self._state.workspace.cards
        wordings.remove(prompt)
        self._state.messages.notice(
            "The wording was removed.", ("Undo", lambda: wordings.add(prompt))
        )

    def _open_menu(self, position: QPoint) -> None:
        if (index := self.indexAt(position)).isValid():
            prompt, menu = self.prompts[index.row()], QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction("Use this wording\tEnter", lambda: self._state.workspace.use(prompt))
            menu.addAction("Compare with it\tC", lambda: compare_with(self._state, prompt))
            menu.addAction("Name it…\tF2", lambda: self._ask_for_name(prompt))
            menu.addAction("Remove\tDelete", lambda: self._remove(prompt))
            menu.popup(self.viewport().mapToGlobal(position))


class _CardPainter(QStyledItemDelegate):
    def __init__(self, owner: CardList) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return self._owner.gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        pointed = bool(option.state & QStyle.StateFlag.State_MouseOver)
        self._owner.paint_card(painter, option.rect, self._owner.face(index.row(), pointed))

    def helpEvent(
        self,
        event: QHelpEvent,
        view: QAbstractItemView,
        option: QStyleOptionViewItem,
        index: ModelIndex,
    ) -> bool:
        """A card shows only the start of each line."""
        lines = self._owner.face(index.row()).lines if index.isValid() else ()
        QToolTip.showText(
            event.globalPos(), "".join(f"<p>{html.escape(t)}</p>" for t in lines), view
        )
        return True
