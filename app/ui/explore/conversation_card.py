"""Explore's conversation, with its reply box and its replay."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QSlider

from heedmap.explain.calls import find_call
from heedmap.ui.explore.conversation import ConversationView
from heedmap.ui.explore.reply_box import ReplyBox
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, button, column, row
from heedmap.ui.window_state import WindowState

_REPLAY_MS = 420


class ConversationCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Conversation card")
        workspace = state.workspace
        self.view = ConversationView(state, workspace.main)
        self.reply = ReplyBox(state.look)
        self.reply.edited.connect(self.refresh_soon)
        self.reply.entered.connect(self.go_on)
        self.reply.refused.connect(state.messages.error)
        self.run = button("Run ↵", self.go_on, "primary")

        self.release = button(
            "Let the model answer",
            lambda: workspace.hold(False),
            "link",
            "Stop holding this answer",
        )
        self.longer = button("Cut short: go on", workspace.lengthen, "link", "Write as much again")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Answer token")
        self.slider.setFixedWidth(110)
        self.slider.valueChanged.connect(self.view.pin_token)
        self.slider.sliderPressed.connect(self._pause)
        self.play = button("▶", self.toggle_replay, "quiet", "Replay the answer as it was written")
        self.end = button("✕", self.end_replay, "quiet", "End the replay")
        for control in (self.release, self.longer, self.slider, self.play, self.end):
            self.view.answer_section.bar.addWidget(control)
        self._timer = QTimer(self, interval=_REPLAY_MS)
        self._timer.timeout.connect(self._advance)

        layout = column((self.view, 1), row((self.reply, 1000), STRETCH, self.run, spacing=8))
        card(layout, self)
        layout.setContentsMargins(16, 12, 14, 12)
        self.follow(workspace.main.changed, workspace.changed, state.selection.changed)
        self.follow(state.settings.changed)

    def go_on(self) -> None:
        """Send the reply if there is one, and otherwise run the conversation as it stands."""
        workspace, text = self.state.workspace, self.reply.text()
        if not text.strip() or workspace.is_plain(workspace.main):
            workspace.run()
        elif workspace.main.ready or workspace.held is not None:
            self.reply.set_text("")
            workspace.reply(text)
            self.view.document.reveal_end()
        elif not workspace.main.conversation.text.strip():
            self.reply.set_text("")
            workspace.use(workspace.main.conversation.with_text(text))
        else:
            self.state.messages.notice("Your reply can be sent once the answer is finished.")
            if not self.state.worker.current:
                workspace.run()

    def toggle_replay(self) -> None:
        if self._timer.isActive():
            self._pause()
        elif self.state.workspace.main.ready:
            if not self._replaying or self.slider.value() == self.slider.maximum():
                self.view.pin_token(0)
            self.state.selection.pin(replaying=True)
            self._timer.start()
            self.refresh_soon()

    def end_replay(self) -> bool:
        """Whether there was one."""
        selection, run = self.state.selection, self.state.workspace.main.ready
        if not self._replaying:
            return False
        self._timer.stop()
        chosen = selection.pinned.chosen
        row = run.row_writing(chosen[0]) if run and chosen else None
        selection.pin(replaying=False, row=row)
        return True

    def refresh(self) -> None:
        workspace, pinned = self.state.workspace, self.state.selection.pinned
        pane, run = workspace.main, workspace.main.ready
        if run is None:
            self.end_replay()
        if not self._replaying:
            self._timer.stop()
        self.release.setVisible(workspace.held is not None)
        self.play.setEnabled(run is not None)
        self.play.setText(
            "❚❚" if self._timer.isActive() else "▶" if self._replaying else "▶ Replay"
        )
        for control in (self.slider, self.end):
            control.setVisible(self._replaying)
        if run and self._replaying:
            self.slider.blockSignals(True)
            self.slider.setMaximum(len(run.predictions) - 1)
            self.slider.setValue(pinned.answer_token(run) or 0)
            self.slider.blockSignals(False)
        plain = workspace.is_plain(pane)
        is_cut = run is not None and run.stop in ("max_tokens", "max_reasoning")
        call = run and find_call(run)
        self.reply.setPlaceholderText(f"The result of {call.tool}…" if call else "Reply…")
        self.longer.setText("Go on" if plain else "Cut short: go on")
        self.longer.setVisible(is_cut and not self._replaying)
        self.reply.setVisible(not plain)  # plain text is continued, and has no turns
        sending = bool(self.reply.text().strip()) and not plain
        self.run.setText("Send ↵" if sending else "Run ↵")
        self.run.setVisible(sending or not self.state.settings.values.live)

    @property
    def _replaying(self) -> bool:
        return self.state.selection.pinned.replaying

    def _pause(self) -> None:
        self._timer.stop()
        self.refresh_soon()

    def _advance(self) -> None:
        if self.slider.value() < self.slider.maximum():
            self.slider.setValue(self.slider.value() + 1)
        else:
            self.end_replay()
