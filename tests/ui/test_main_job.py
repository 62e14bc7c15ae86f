"""From a typed prompt to the pixels, on a real model, against transformers' values."""

import itertools
import json
import time
from pathlib import Path

import numpy as np

from heedmap.attention.maps import Target
from heedmap.text.answer_text import AnswerText

LAST_HEAD = Path(__file__).parents[1] / "data" / "last-head.json"


def test_a_typed_prompt_is_answered_tinted_and_drawn(start, reference, monkeypatch):
    case = reference[0]
    app = start(case["model"], max_tokens=case["max_tokens"], fold=False, hide_sinks=False)
    page = app.tab("Heads")
    frames, lit = [], set()

    def note_frame():
        atlas = page.atlas.view.atlas
        if atlas and atlas.thumbnails and not app.run.done:
            frames.append(atlas.thumbnails.tokens)

    page.atlas.view.image.sigImageChanged.connect(note_frame)
    app.workspace.main.changed.connect(lambda: lit.add(tuple(app.editor.marks.shares)))
    # However fast the machine, the model waits for each of its first frames to be drawn.
    written, add = itertools.count(), AnswerText.add

    def add_slowly(text, token):
        earlier, deadline = next(written), time.monotonic() + 20
        while len(set(frames)) < min(earlier, 4) and time.monotonic() < deadline:
            time.sleep(0.01)
        return add(text, token)

    monkeypatch.setattr(AnswerText, "add", add_slowly)
    app.type(case["prompt"])
    app.settle()

    assert app.answer.text().removesuffix(" ∎") == case["answer"]
    assert frames == sorted(frames) and len(set(frames)) >= 3
    assert len(lit) >= 4

    finding = app.reading.finding
    assert set(app.causes) == {each.text for each in finding.listed} and finding.checked == 3
    assert finding.lead.span[1:] in {tint[:2] for tint in app.editor.marks.tints}

    app.tab("Heads")
    rows = [*case["attention_rows"], json.loads(LAST_HEAD.read_text())]
    assert {(0, 0), (29, 8)} <= {(row["layer"], row["head"]) for row in rows}
    for row in rows:
        atlas, view = page.atlas.view, page.map.view
        head, weights = (row["layer"], row["head"]), np.array(row["weights"])
        app.click(atlas, atlas.atlas.tile(atlas.atlas.plot(atlas.area), head).center())
        app.settle()
        assert page.title.text() == str(Target(*head))
        np.testing.assert_allclose(
            view.grid.block.values[row["row"], : len(weights)], weights, atol=1e-3
        )
        # Row 0 gives all to token 0, so both pictures' scales end at 1.
        image, size = view.image.image, len(view.grid.rows)
        y = int((row["row"] + 0.5) / size * image.shape[0])
        xs = ((np.arange(len(weights)) + 0.5) / size * image.shape[1]).astype(int)
        np.testing.assert_allclose((image[y, xs] - 1) / 254, weights, atol=1e-3 + 0.5 / 254)
        tile = atlas.atlas.thumbnails.levels[head][row["row"], : len(weights)]
        np.testing.assert_allclose((tile - 1) / 254, weights, atol=1e-3 + 0.5 / 254)

    status = app.window.status
    assert status.engine.text() == "CPU · full precision"
    app.mode("engine")
    assert status.engine.text() == "Compiled · CPU · full precision"
    assert "first token" in status.speed.text() and "tokens/s" in status.speed.text()
