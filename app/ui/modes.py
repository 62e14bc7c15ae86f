"""The window's pages: four modes, in the order of their buttons, and the Engine."""

from collections.abc import Callable
from typing import NamedTuple

from heedmap.ui.compare.page import ComparePage
from heedmap.ui.engine.page import EnginePage
from heedmap.ui.explore.page import ExplorePage
from heedmap.ui.mode import ModePage
from heedmap.ui.state.stored import Mode
from heedmap.ui.train.page import TrainPage
from heedmap.ui.trying.page import TryPage
from heedmap.ui.window_state import WindowState


class ModeEntry(NamedTuple):
    title: str
    tip: str
    make: Callable[[WindowState], ModePage]


MODES: dict[Mode, ModeEntry] = {
    "explore": ModeEntry("Explore", "See why the model wrote what it wrote", ExplorePage),
    "compare": ModeEntry("Compare", "See what changes between two wordings", ComparePage),
    "try": ModeEntry("Test", "See whether a prompt works on many inputs", TryPage),
    "train": ModeEntry("Train", "Train a small model, and watch its heads form", TrainPage),
}
PAGES: dict[Mode, ModeEntry] = MODES | {
    "engine": ModeEntry("Engine", "Watch the kernels that run the model", EnginePage)
}
