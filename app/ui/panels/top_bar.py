"""The row above the panels: the model, its precision, the template, and the main actions."""

from dataclasses import replace
from typing import Literal

from app.model.matrix import Precision
from app.runs.model import short_name
from app.text.wording import head_names, shorten
from app.ui.commands import Commands
from app.ui.panels.panel import Panel
from app.ui.widgets.controls import Dropdown, Line, boxed, button, literal, row
from app.ui.window_state import WindowState

Template = Literal["chat", "system", "raw"]
_PRECISIONS: dict[Precision, str] = {
    "full": "Full precision: the model as it was published",
    "q8": "q8: weights rounded to 8 bits",
    "q4": "q4: weights rounded to 4 bits, which changes answers",
}
_TEMPLATES: dict[Template, str] = {
    "chat": "Chat: the model's own template",
    "system": "Own system prompt: chat, with a system prompt that you write",
    "raw": "Raw: plain completion, with no template",
}


class TopBar(Panel):
    def __init__(self, state: WindowState, commands: Commands) -> None:
        super().__init__(state, "Top bar")
        self.model = button("Model", commands.choose_model, tip="Choose a model (Ctrl+M)")
        self.precision = Dropdown("Precision", _PRECISIONS, self._round, "")
        self.template = Dropdown("Template", _TEMPLATES, self._use_template, "")
        options = button("Options…", commands.options, tip="Answer length and sampling")
        self.compare = button(
            "Compare", commands.toggle_comparison, tip="Compare two wordings (Ctrl+D)"
        )
        self.save = button("Save run", commands.save)
        self.export = button("Export image…", commands.export_image)
        self.knocked = Line(kind="warning", right=True)
        self.restore = button(
            "Restore", lambda: state.workspace.knock_out(()), "small", "Turn every head on"
        )
        left = self.model, self.precision, self.template, options
        boxed(
            row(*left, (self.knocked, 1), self.restore, self.compare, self.save, self.export), self
        )
        workspace = state.workspace
        self.follow(
            state.worker.changed, state.settings.changed, workspace.changed, workspace.main.changed
        )

    def refresh(self) -> None:
        workspace, worker = self.state.workspace, self.state.worker
        short = short_name(worker.model_name or "Default model")
        self.model.setText(f"{literal(shorten(short, 34))} ▾")
        self.precision.show_value(worker.options.precision)
        prompt = workspace.active[0].conversation
        self.template.show_value(
            "raw" if prompt.raw else "chat" if prompt.system is None else "system"
        )
        run = None if workspace.active[0].stale else workspace.active[0].run
        if run and run.request.conversation.raw and not prompt.raw:
            self.template.setText("Raw (no template) ▾")
        self.knocked.say(
            f"knocked out: {head_names(workspace.heads_off)}" * bool(workspace.heads_off)
        )
        self.restore.setVisible(bool(workspace.heads_off))
        self.compare.setText("Leave comparison" if workspace.comparing else "Compare")
        for entry in (self.save, self.export):
            entry.setEnabled(workspace.subject is not None)

    def _round(self, precision: Precision) -> None:
        self.state.workspace.pick_model(replace(self.state.worker.options, precision=precision))

    def _use_template(self, template: Template) -> None:
        self.state.workspace.set_template(raw=template == "raw", own_system=template == "system")
