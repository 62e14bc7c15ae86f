"""Picks the head to enlarge for each answer, until the user picks one."""

import numpy as np

from heedmap.attention.maps import Target
from heedmap.explain.parts import tokens_of
from heedmap.explain.why import sentences
from heedmap.runs.run import Run
from heedmap.ui.state.findings import Findings
from heedmap.ui.state.focus import Focuser
from heedmap.ui.state.pane import Pane


class FirstHead:
    """Suggests the head that reads the first finding's cause most, as the word is written."""

    def __init__(self, pane: Pane, findings: Findings, focuser: Focuser) -> None:
        self._findings, self._focuser = findings, focuser
        self._done_for: object = None
        pane.changed.connect(self._follow)

    def _follow(self) -> None:
        finding = self._findings.chosen
        if not finding or not finding.subject or finding.run.identity is self._done_for:
            return
        if lead := sentences.lead_cause(finding):
            run, cause = finding.run, lead[0]
            self._done_for = run.identity
            row = run.row_writing(finding.subject.tokens[0])
            read = tokens_of(run, (cause.span,))
            self._focuser.suggest(_keenest_reader(run, row, read))


def _keenest_reader(run: Run, row: int, tokens: list[int]) -> Target:
    held, rows = run.activations, np.array([row])
    shares = [
        held.weights(layer, rows, None, False)[:, 0, tokens].sum(axis=1)
        for layer in range(held.layers)
    ]
    return Target.highest(np.stack(shares))
