"""The cards of earlier wordings. One dragged onto another starts a comparison."""

from PySide6.QtCore import (
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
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
    QFontMetricsF,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPixmap,
)
from PySide6.QtWidgets import (
    QApplication,
    QListView,
    QMenu,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from app.figures.text import RIGHT, draw_text, drawable, font, text_width
from app.text.conversation import Conversation
from app.text.wording import shorten
from app.ui.drops import CardData, can_drop, compare_with, receive
from app.ui.panels.panel import Panel
from app.ui.widgets.controls import Line, column, label, row
from app.ui.widgets.placeholder import Absence, Placeholder
from app.ui.window_state import WindowState

CARD_HEIGHT = 27
Index = QModelIndex | QPersistentModelIndex


class WordingsPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Wordings panel")
        self.cards = CardList(state)
        self._placeholder = Placeholder(self.cards)
        hint = Line("drag one onto another to compare", right=True)
        self.as_card(
            column(row(label("WORDINGS", "heading"), (hint, 1)), self._placeholder, spacing=4)
        )
        self.follow(state.settings.changed)

    def refresh(self) -> None:
        self.cards.show_cards(self.state.workspace.cards.all)
        empty = Absence("Each wording that you run is kept here as a card.")
        self._placeholder.explain(None if self.cards.prompts else empty)


class CardList(QListView):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state = state
        self.prompts: tuple[Conversation, ...] = ()
        self.target = -1  # the card that something is dragged over
        self._pressed: tuple[QPoint, Conversation] | None = None
        self._texts = QStringListModel(self)
        self.setAccessibleName("Wordings")
        self.setAccessibleDescription(
            "Enter uses a wording, C compares with it, Delete removes it."
        )
        self.setModel(self._texts)
        self.setItemDelegate(_Card(self))
        self.setUniformItemSizes(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._open_menu)

    def show_cards(self, prompts: tuple[Conversation, ...]) -> None:
        if prompts != self.prompts:
            self.prompts = prompts
            self._texts.setStringList([shorten(prompt.text, 200) for prompt in prompts])
        self.viewport().update()

    def paint_card(self, painter: QPainter, box: QRectF, index: int, lifted: bool = False) -> None:
        theme, prompt, workspace = (
            self._state.look.theme,
            self.prompts[index],
            self._state.workspace,
        )
        panes = [pane for pane in workspace.active if pane.conversation == prompt]
        marked = index == self.target or (self.hasFocus() and index == self.currentIndex().row())
        box = box.adjusted(0.5, 1.5, -0.5, -1.5)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(QColor(theme.control if panes or lifted else theme.window))
        painter.setPen(QColor(theme.muted) if marked or lifted else Qt.PenStyle.NoPen)
        painter.drawRoundedRect(box, 6, 6)
        system = f"system: {shorten(prompt.system or '', 16)}"
        notes = ["raw"] if prompt.raw else [system] * (prompt.system is not None)
        note = "compare with this" if index == self.target else " · ".join(notes)
        inner = box.adjusted(8, 0, -8, 0)
        if panes and workspace.comparing:
            draw_text(painter, inner, panes[0].name, theme.side(panes[0].side), 12, bold=True)
        else:
            draw_text(painter, inner, "⠿", theme.muted, 13)
        draw_text(painter, inner, note, theme.muted, 11, RIGHT)
        words = inner.adjusted(18, 0, -text_width(note, 11) - 4, 0)
        draw_text(
            painter,
            words,
            _both_ends(prompt.text, words.width()),
            theme.text if panes else theme.muted,
            13,
        )

    def minimumSizeHint(self) -> QSize:
        return QSize(100, 2 * CARD_HEIGHT)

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
                self._drag(prompt, start)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if pressed:
            self._state.workspace.use(pressed[1])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        index, workspace = self.currentIndex().row(), self._state.workspace
        actions = {
            Qt.Key.Key_Return.value: workspace.use,
            Qt.Key.Key_Enter.value: workspace.use,
            Qt.Key.Key_C.value: lambda prompt: compare_with(self._state, prompt),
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

    def _drag(self, prompt: Conversation, start: QPoint) -> None:
        ratio = self.devicePixelRatioF()
        size = QSize(min(self.viewport().width(), 320), CARD_HEIGHT)
        picture = QPixmap(size * ratio)
        picture.setDevicePixelRatio(ratio)
        picture.fill(QColor(self._state.look.theme.panel))
        with QPainter(picture) as painter:
            box = QRectF(0, 0, size.width(), size.height())
            self.paint_card(painter, box, self.prompts.index(prompt), lifted=True)
        drag = QDrag(self)
        drag.setMimeData(CardData(prompt))
        drag.setPixmap(picture)
        drag.setHotSpot(QPoint(-10, -10))  # beside the pointer, so that it hides no target
        drag.exec(Qt.DropAction.CopyAction)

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
            menu.addAction("Remove\tDelete", lambda: self._remove(prompt))
            menu.popup(self.viewport().mapToGlobal(position))


class _Card(QStyledItemDelegate):
    def __init__(self, owner: CardList) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, CARD_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        self._owner.paint_card(painter, QRectF(option.rect), index.row())


def _both_ends(text: str, width: float) -> str:
    """Wordings of a long prompt tend to differ at its end."""
    line = drawable(text if len(text) <= 400 else f"{text[:200]}…{text[-200:]}")
    return QFontMetricsF(font(13)).elidedText(line, Qt.TextElideMode.ElideMiddle, width - 2)
