"""Random clicks, keys, drags and drops. `python -m benchmarks.window monkey` is the long run."""

from benchmarks.window.monkey import Monkey
from heedmap.ui.modes import MODES


def test_random_use_of_every_mode_breaks_nothing(start):
    app = start("tiny", draft={"text": "Please tell a sad story about Mia."})
    monkey = Monkey(app.window, seed=0)
    for mode in reversed(MODES):
        app.workspace.set_mode(mode)
        monkey.play(30)
        app.state.trials.stop()
        app.settle()
        monkey.check_answers()
    assert monkey.faults == {} and monkey.modes.keys() == MODES.keys()
