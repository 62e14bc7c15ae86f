"""Why there is no comparison to show."""

from heedmap.explain.comparison import Comparison
from heedmap.explain.two_models import ModelComparison
from heedmap.ui.panels import empty_states
from heedmap.ui.state.plan import ComparisonKey
from heedmap.ui.state.worker import LOAD
from heedmap.ui.widgets.placeholder import EmptyState
from heedmap.ui.window_state import WindowState


def present_comparison(state: WindowState) -> Comparison | ModelComparison | None:
    """The comparison of the wordings as they stand, if there is one yet."""
    workspace = state.workspace
    return None if any(pane.stale for pane in workspace.sides) else workspace.comparison


def why_no_comparison(state: WindowState) -> EmptyState:
    workspace, worker = state.workspace, state.worker
    if workspace.pausing:
        return EmptyState("Waiting for you to finish typing…", busy=True)
    if not all(pane.conversation.text.strip() for pane in workspace.sides):
        return EmptyState("Write two wordings, to see what the change does to the answer.")
    if worker.status(LOAD).state == "failed":
        return empty_states.of_answer(state, workspace.sides[0])
    unanswered = (pane.key for pane in workspace.sides if not pane.ready)
    key = next(unanswered, ComparisonKey(*(pane.key for pane in workspace.sides)))
    idle = EmptyState("These two wordings are not compared yet.", ("Run", workspace.run))
    return empty_states.of_task(state, key, idle)
