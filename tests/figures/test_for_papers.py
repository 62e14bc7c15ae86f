"""Bare figures, fixed colours, awkward sizes, other scripts, and sliding windows."""

import io
import sys
from base64 import b64decode
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QRectF

from heedmap.attention.maps import Target
from heedmap.figures import output
from heedmap.figures.atlas import Atlas
from heedmap.figures.grid import Grid
from heedmap.figures.output import write_image
from heedmap.figures.pages import Figure, build_page
from heedmap.figures.paper import Paper
from heedmap.figures.prose import Prose
from heedmap.figures.view import View
from heedmap.storage.saved import load, save
from tests.explain.samples import ask
from tests.figures.test_exports import PAPER, pixels, placed, svg_items, texts, viridis

HEAD = View(Target(1, 2), hide_sinks=False)


@pytest.fixture(scope="module")
def run(tiny):
    return ask(tiny, "red cat and red dog", raw=True, answer=" ran")


def test_a_bare_map_has_only_its_axes_and_its_key(run, tmp_path):
    write_image(build_page(Figure(run, "head", HEAD, bare=True)), tmp_path / "a.svg", PAPER)
    found = {item.text for item, *_ in svg_items(tmp_path / "a.svg", "text")}
    tokens = {"red (0)", "cat", "and", "red (3)", "dog", "ran"}
    assert found == tokens | {"query", "key", "attention", "0%", "50%", "100%"}


def test_a_fixed_range_gives_a_weight_the_same_colour_in_map_and_atlas(known, tmp_path):
    run, row = known
    view = View(Target(row["layer"], row["head"]), fold=False, hide_sinks=False)
    column = int(np.argmax(row["weights"]))
    share = row["weights"][column] / 2

    page = build_page(Figure(run, "head", view, colour_top=2))
    write_image(page, tmp_path / "a.png", PAPER)
    grid, plot = placed(page, Grid)
    spot = 2 * grid.cell(plot, row["row"], column).center()
    found = pixels(tmp_path / "a.png")[int(spot.y()), int(spot.x())]
    np.testing.assert_allclose(found, viridis(share), atol=6)

    atlas, _ = placed(build_page(Figure(run, "heads", view, colour_top=2)), Atlas)
    level = atlas.thumbnails.levels[row["layer"], row["head"], row["row"], column]
    assert (level - 1) / 254 == pytest.approx(share, abs=0.01)


def test_the_atlas_is_drawn_at_a_low_resolution(known, tmp_path):
    page = build_page(Figure(known[0], "heads", View()))
    for dpi in (30, 72):
        write_image(page, tmp_path / "a.png", Paper(3.3, dpi=dpi))
        assert pixels(tmp_path / "a.png").std() > 10


def test_an_image_inside_a_very_wide_svg_follows_its_content(tiny, tmp_path):
    run = ask(tiny, " ".join(["red"] * 299), raw=True, answer=" ran")
    for name, most in (("head", 2 * 300), ("heads", 6 * 140)):
        write_image(build_page(Figure(run, name, HEAD)), tmp_path / "a.svg", Paper(100))
        ((image, *_),) = svg_items(tmp_path / "a.svg", "image")
        data = b64decode(image.get("{http://www.w3.org/1999/xlink}href").partition(",")[2])
        assert max(Image.open(io.BytesIO(data)).size) <= most


@pytest.mark.parametrize("text", ["הכלב רץ אל הים", "ركض الكلب إلى البحر"])
def test_the_first_word_of_right_to_left_text_is_tinted_on_the_right(text):
    starts = [0, *(at + 1 for at, letter in enumerate(text) if letter == " ")]
    spans = [(at, at + len(word)) for at, word in zip(starts, text.split(), strict=True)]
    boxes = [box for (box,) in Prose(text).boxes(QRectF(0, 0, 400, 30), spans)]
    assert all(later.right() <= earlier.left() for earlier, later in pairwise(boxes))


def test_a_saved_sliding_window_is_empty_beyond_its_reach(run, tmp_path):
    first, second = run.activations.attention
    activations = replace(run.activations, attention=(first, replace(second, window=2)))
    save(replace(run, activations=activations), tmp_path / "a.heed")
    opened = load(tmp_path / "a.heed")
    values = placed(build_page(Figure(opened, "head", HEAD)), Grid)[0].block.values
    assert np.flatnonzero(np.isfinite(values[4])).tolist() == [3, 4]
    np.testing.assert_allclose(np.nansum(values, axis=1), 1, atol=1e-6)
    write_image(
        build_page(Figure(opened, "cell", replace(HEAD, column=0))), tmp_path / "a.svg", PAPER
    )
    assert "sliding window" in texts(tmp_path / "a.svg")


def test_windows_paints_on_its_own_platform_which_has_the_system_fonts(monkeypatch):
    started = []

    class Application:
        instance = staticmethod(lambda: None)
        __init__ = staticmethod(started.append)

    monkeypatch.setattr(output, "QGuiApplication", Application)
    monkeypatch.setattr(sys, "platform", "win32")
    output.start_offscreen()
    assert started == [["heedmap", "-platform", "windows"]]
