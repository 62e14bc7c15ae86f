"""What the selection means for one wording: which run and row to read, and the weights there."""

from dataclasses import dataclass, replace
from functools import partial

from heedmap.arrays import Floats
from heedmap.attention.maps import Target, answer_reading, reading
from heedmap.explain.comparison import Comparison, Pair
from heedmap.figures.view import View
from heedmap.runs.run import Run
from heedmap.ui.state.pane import Pane
from heedmap.ui.state.selection import Selection
from heedmap.ui.state.workspace import Workspace

_OWN_WORDS_END = 3  # the last tokens before a row are read for their place, whatever they say


@dataclass(frozen=True, eq=False)
class Focus:
    run: Run  # in a comparison, this may be B read over A's answer
    view: View
    weights: Floats | None  # [key]


class Focuser:
    """Finds each pane's `Focus`. Also keeps the selection meaningful while runs come and go."""

    def __init__(self, workspace: Workspace, selection: Selection) -> None:
        self._workspace, self._selection = workspace, selection
        self._seen: dict[Pane, Run | None] = {}
        self._weights: dict[Pane, tuple[tuple[object, ...], Floats | None]] = {}
        self._found: dict[Pane, tuple[tuple[object, ...], Focus | None]] = {}
        self._comparing = workspace.comparing
        self._model: str | None = None
        self._suggested: Target | None = None
        for pane in (workspace.main, *workspace.sides):
            pane.changed.connect(partial(self._follow, pane))
        workspace.changed.connect(self._follow_mode)
        selection.changed.connect(self._check_choice)

    def of(self, pane: Pane) -> Focus | None:
        """Every panel asks at every change, so the last answer is kept."""
        asked = (pane.run, self._selection.view, self._workspace.comparison)
        if pane not in self._found or self._found[pane][0] != asked:
            self._found[pane] = asked, self._find(pane, pane.run) if pane.run else None
        return self._found[pane][1]

    def suggest(self, head: Target) -> None:
        """Show this head, unless the user has picked one."""
        if self._selection.pinned.target == self._suggested:
            self._pin_head(head)

    def bring_head(self, model: str, head: Target) -> None:
        """Show this head, as if picked, when a run of that model arrives."""
        self._model = model
        self._selection.pin(target=head)

    def _pin_head(self, head: Target) -> None:
        self._suggested = head
        self._selection.pin(target=head)

    def _find(self, pane: Pane, run: Run) -> Focus:
        view = self._selection.view
        if view.side != pane.side:
            run, view = _across(self._workspace.comparison, run, view)
        if not fits(view.target, run):
            view = replace(view, target=Target())
        count = len(run.activations)
        if view.row is None or view.row >= count:
            view = replace(view, row=None if run.done else count - 1)
        if (view.column or 0) >= count:
            view = replace(view, column=None)
        messages = len(run.request.conversation.messages)
        if any(span.message >= messages for span in view.removal or ()):
            view = replace(view, removal=None)  # from a list that still shows the run before
        key = (run.identity, run.done, view.row, view.target, view.by_value)
        if pane not in self._weights or self._weights[pane][0] != key:
            self._weights[pane] = key, _weights(run, view)
        return Focus(run, view, self._weights[pane][1])

    def _check_choice(self) -> None:
        """A click may come from a view that still shows the answer before."""
        pinned = self._selection.pinned
        runs = (pane.run for pane in self._workspace.active if pane.side == pinned.side)
        count = sum(len(run.predictions) for run in runs if run)
        if not all(0 <= token < count for token in pinned.chosen):
            self._selection.pin(chosen=(), versus=None, row=None)

    def _follow_mode(self) -> None:
        if self._comparing != self._workspace.comparing:
            self._comparing = self._workspace.comparing
            self._selection.release()
        # The other mode's runs may be from a model with more heads.
        run = self._workspace.active[0].run
        if run and not fits(self._selection.pinned.target, run):
            self._pin_head(telling_head(run))

    def _follow(self, pane: Pane) -> None:
        old, run = self._seen.get(pane), pane.run
        self._seen[pane] = run
        self._found.pop(pane, None)
        self._follow_mode()
        if run is None or pane not in self._workspace.active:
            return
        if old and old.identity is run.identity:
            return
        before = self._selection.pinned
        self._selection.point()
        self._selection.release()
        if old and old.done and old.base.answer == run.base.answer and before.side == pane.side:
            # The same answer under another prompt: the token stays.
            token = before.answer_token(old)
            row = None if token is None else run.row_writing(token)
            self._selection.pin(side=pane.side, row=row, chosen=before.chosen, versus=before.versus)
        if run.model.name != self._model or not fits(before.target, run):
            self._model = run.model.name
            self._pin_head(telling_head(run))


def fits(target: Target, run: Run) -> bool:
    return target.lies_in(run.activations)


def telling_head(run: Run) -> Target:
    """A first head to show: the one that reads a word of the prompt most as the answer begins."""
    read = run.newest_read if run.answer_read is None else run.answer_read
    early = run.tokens[: run.prompt_length - _OWN_WORDS_END]
    words = [at for at, token in enumerate(early) if token.role == "prompt" and len(token.text) > 3]
    words = [at for at in words if at not in run.sinks]
    if read is None or not words:
        return Target()
    return Target.highest(read[:, :, words].max(axis=2), run.activations.softmax_layers)


def _weights(run: Run, view: View) -> Floats | None:
    if view.row is not None:
        return reading(run, view.row, view.target, view.by_value)
    return answer_reading(run, view.target)


def _across(comparison: Pair | None, run: Run, view: View) -> tuple[Run, View]:
    """The other side's selection, in this side's tokens."""
    blank = replace(view, row=None, column=None, removal=None, chosen=(), side=1 - view.side)
    if comparison is None or not comparison.maps_agree:
        return run, blank
    pointed = (comparison.a, comparison.b)[view.side]
    shared = comparison.parts_at if view.own_answers or not comparison.crossed else None
    if (
        isinstance(comparison, Comparison)
        and not view.own_answers
        and view.answer_token(pointed) is not None
    ):
        run = (comparison.over_a, comparison.over_b)[view.side].run
    pairs = {pair[view.side]: pair[1 - view.side] for pair in comparison.places}

    def match(token: int | None) -> int | None:
        if token is None or token < pointed.prompt_length:
            return None if token is None else pairs.get(token)
        index = token - pointed.prompt_length
        return run.prompt_length + index if shared is None or index < shared else None

    return run, replace(blank, row=match(view.row), column=match(view.column))
