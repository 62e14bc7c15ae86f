"""Exports, read back by Pillow, an XML parser and a PDF renderer."""

import io
import re
from base64 import b64decode
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, QRectF

from heedmap.attention.maps import Target
from heedmap.errors import HeedmapError, InputError
from heedmap.explain.comparison import compare
from heedmap.explain.lens import LENS
from heedmap.explain.steering import Steer
from heedmap.figures.atlas import Atlas
from heedmap.figures.grid import Grid
from heedmap.figures.output import layout_size, write_image
from heedmap.figures.pages import Figure, build_page
from heedmap.figures.paper import Paper
from heedmap.figures.view import View
from heedmap.runs.answering import answer, last
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation

# Matplotlib's viridis, from 0 to 1 in tenths.
VIRIDIS = [
    "440154",
    "482475",
    "414487",
    "355f8d",
    "2a788e",
    "21918c",
    "22a884",
    "44bf70",
    "7ad151",
    "bddf26",
    "fde725",
]
PAPER = Paper(width=12, dpi=192)  # two pixels to each logical one
MARKUP = '{{ 7*7 }} <b>a&b</b> "c" =SUM(A1)\tA 🦙'
SVG = "{http://www.w3.org/2000/svg}"


def viridis(value):
    anchors = np.array([list(bytes.fromhex(colour)) for colour in VIRIDIS])
    return [np.interp(value, np.linspace(0, 1, 11), channel) for channel in anchors.T]


def placed(page, kind):
    return next(
        (part, part.plot(box))
        for part, box in page.boxes(QRectF(QPointF(), layout_size(PAPER, page)))
        if isinstance(part, kind)
    )


def pixels(path):
    if path.suffix == ".pdf":
        return np.array(
            pypdfium2.PdfDocument(path)[0].render(scale=192 / 72).to_pil().convert("RGB")
        )
    return np.array(Image.open(path).convert("RGB"))


def svg_items(path, tag):
    """Each element with its fill, and its place on the page."""
    for group in ElementTree.parse(path).iter(f"{SVG}g"):
        for item in group.findall(SVG + tag):
            a, b, c, d, e, f = map(float, re.findall(r"[-\d.e]+", group.get("transform")))
            x, y = float(item.get("x")), float(item.get("y"))
            yield item, group.get("fill"), a * x + c * y + e, b * x + d * y + f


def texts(path):
    if path.suffix == ".pdf":
        return pypdfium2.PdfDocument(path)[0].get_textpage().get_text_range()
    return " ".join(item.text or "" for item, *_ in svg_items(path, "text"))


@pytest.fixture
def one_head(known):
    """Unfolded and with sinks, row 0 is 100%, so a weight is also its place on the scale."""
    run, row = known
    view = View(Target(row["layer"], row["head"]), fold=False, hide_sinks=False)
    return build_page(Figure(run, "head", view)), row


@pytest.fixture(scope="module")
def marked_up(tiny):
    run = answer(tiny, Request(Conversation.of(MARKUP), answer="<i>&amp;</i> \x07 ok"))
    return LENS.finish(tiny, last(Steer().measure(tiny, run)))


@pytest.mark.parametrize("suffix", [".png", ".pdf"])
def test_each_cell_has_the_colour_of_its_value_up_to_its_edges(one_head, tmp_path, suffix):
    page, row = one_head
    write_image(page, tmp_path / f"a{suffix}", PAPER)
    image, (grid, plot) = pixels(tmp_path / f"a{suffix}"), placed(page, Grid)
    size = 2 * plot.size() / len(grid.rows)
    top = 2 * plot.top() + row["row"] * size.height()
    assert max(row["weights"]) > 0.3
    for column, weight in enumerate(row["weights"]):
        left = 2 * plot.left() + column * size.width()
        cell = image[
            round(top + 2) : round(top + size.height() - 2),
            round(left + 2) : round(left + size.width() - 2),
        ]
        assert np.ptp(cell, axis=(0, 1)).max() == 0
        np.testing.assert_allclose(cell[0, 0], viridis(weight), atol=6)
    assert (image[round(2 * plot.top() + 9), round(2 * plot.right() - 9)] == 255).all()


def test_an_svg_cell_lies_between_the_right_labels(one_head, known, tmp_path):
    page, row = one_head
    write_image(page, tmp_path / "a.svg", PAPER)
    grid, plot = placed(page, Grid)
    size, column = plot.size() / len(grid.rows), int(np.argmax(row["weights"]))
    cell = QRectF(
        plot.left() + column * size.width(),
        plot.top() + row["row"] * size.height(),
        *size.toTuple(),
    )
    (fill,) = (
        f
        for _, f, x, y in svg_items(tmp_path / "a.svg", "rect")
        if abs(x - cell.left()) + abs(y - cell.top()) < 0.1
    )
    np.testing.assert_allclose(
        list(bytes.fromhex(fill[1:])), viridis(row["weights"][column]), atol=6
    )

    labels = list(svg_items(tmp_path / "a.svg", "text"))
    (beside,) = (
        t.text for t, _, x, y in labels if 40 < x < plot.left() and cell.top() < y < cell.bottom()
    )
    slanted = (item for item in labels if plot.bottom() < item[3] < plot.bottom() + 75)
    # A slanted label starts on the line that runs down and left from its column at 55°.
    below = min(
        slanted,
        key=lambda item: abs(
            item[2] - 4.7 + (item[3] - plot.bottom() - 6) * 0.7 - cell.center().x()
        ),
    )
    names = [token.text.strip(" ").replace("\n", "↵") for token in known[0].tokens]
    assert (beside, below[0].text) == (names[row["row"]], names[column])


def test_the_atlas_has_each_head_in_its_place(known, tmp_path):
    run, row = known
    page = build_page(Figure(run, "heads", View(fold=False, hide_sinks=False)))
    write_image(page, tmp_path / "a.png", PAPER)
    (atlas, plot), count = placed(page, Atlas), len(run.tokens)
    tile, column = atlas.tile(plot, (row["layer"], row["head"])), int(np.argmax(row["weights"]))
    x = 2 * (tile.left() + (column + 0.5) / count * tile.width())
    y = 2 * (tile.top() + (row["row"] + 0.5) / count * tile.height())
    found = pixels(tmp_path / "a.png")[int(y), int(x)]
    np.testing.assert_allclose(found, viridis(row["weights"][column] ** 0.5), atol=6)


@pytest.mark.parametrize("suffix", [".svg", ".pdf"])
def test_a_figure_stands_alone_in_real_text(known, tmp_path, suffix):
    run = replace(known[0], model=replace(known[0].model, precision="q4"))
    write_image(
        build_page(Figure(run, "head", View(Target(15, 5)))), tmp_path / f"a{suffix}", PAPER
    )
    found = " ".join(texts(tmp_path / f"a{suffix}").split())
    for text in (
        "Layer 15 · head 5",
        "gravity",
        "the token that reads",
        "attention",
        "0%",
        "SmolLM2-135M-Instruct",
        "rounded to q4",
        "template tokens folded",
        "sinks set aside",
    ):
        assert text in found


@pytest.mark.parametrize("name", ["heads", "head", "steering", "layers", "compare"])
def test_every_view_exports_markup_literally(marked_up, tiny, tmp_path, name):
    subject = (
        compare(tiny, marked_up, answer(tiny, Request(Conversation.of("a b"), 3)))
        if name == "compare"
        else marked_up
    )
    page = build_page(Figure(subject, name, View()))
    for suffix in (".svg", ".pdf", ".png"):
        write_image(page, tmp_path / f"a{suffix}", Paper(dpi=60))
    for suffix in (".svg", ".pdf"):
        found = texts(tmp_path / f"a{suffix}")
        assert '<b>a&b</b> "c" =SUM(A1)' in found and "<i>&amp;</i> U+0007" in found
    assert pixels(tmp_path / "a.png").std() > 10


def test_the_wipe_exports_as_it_stands(tiny, tmp_path):
    a, b = (
        answer(tiny, Request(Conversation.of(text, raw=True), answer=" so"))
        for text in ("red green blue", "red blue cat")
    )
    comparison = compare(tiny, a, b)
    for wipe, drawn in ((0.9, "green"), (0.1, "cat")):
        page = build_page(Figure(comparison, "compare", View(hide_sinks=False, wipe=wipe)))
        write_image(page, tmp_path / "a.png", PAPER)
        (grid, plot), image = placed(page, Grid), pixels(tmp_path / "a.png")
        for word in ("green", "cat"):
            spot = 2 * grid.cell(plot, 4, grid.columns.labels.index(word)).center()
            assert (image[round(spot.y()), round(spot.x())] != 255).any() == (word == drawn)


def test_a_long_prompt_keeps_its_labels_apart_and_its_thin_columns(tiny, tmp_path):
    text = " ".join(f"word{n}" for n in range(330))
    run = answer(tiny, Request(Conversation.of(text, raw=True), answer=" end"))
    page = build_page(Figure(run, "head", View(Target(0, 0), hide_sinks=False)))
    write_image(page, tmp_path / "a.svg", PAPER)
    grid, plot = placed(page, Grid)
    assert len(grid.rows) > 1200
    rows = sorted(
        y
        for _, _, x, y in svg_items(tmp_path / "a.svg", "text")
        if 40 < x < plot.left() and plot.top() < y < plot.bottom()
    )
    assert len(rows) > 30 and np.diff(rows).min() >= 12
    image = max(
        (item for item, *_ in svg_items(tmp_path / "a.svg", "image")),
        key=lambda item: float(item.get("width")),
    )
    assert image.get("image-rendering") == "optimizeSpeed"
    data = b64decode(image.get("{http://www.w3.org/1999/xlink}href").partition(",")[2])
    # The first token gives itself 100%: one cell in over a million.
    np.testing.assert_allclose(
        Image.open(io.BytesIO(data)).getpixel((0, 0))[:3], viridis(1), atol=6
    )


@pytest.mark.parametrize(
    ("ground", "corner"),
    [("light", (255, 255, 255, 255)), ("dark", (25, 29, 37, 255)), ("transparent", (0, 0, 0, 0))],
)
def test_size_dpi_and_ground(marked_up, tmp_path, ground, corner):
    page, paper = build_page(Figure(marked_up, "steering", View())), Paper(3.5, 2, 300, ground)
    write_image(page, tmp_path / "a.png", paper)
    image = Image.open(tmp_path / "a.png")
    assert (image.size, round(image.info["dpi"][0])) == ((1050, 600), 300)
    assert image.convert("RGBA").getpixel((0, 0)) == corner
    write_image(page, tmp_path / "a.pdf", paper)
    assert pypdfium2.PdfDocument(tmp_path / "a.pdf")[0].get_size() == pytest.approx(
        (252, 144), abs=1
    )


def test_a_failed_export_leaves_the_earlier_file(marked_up, tmp_path, monkeypatch):
    page, path = build_page(Figure(marked_up, "heads", View())), tmp_path / "a.png"
    path.write_bytes(b"earlier")
    with pytest.raises(InputError, match="too large"):
        write_image(page, path, Paper(100, dpi=2400))

    def full_disk(scratch, data):
        with scratch.open("wb") as file:
            file.write(data[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(HeedmapError, match="No space left"):
        write_image(page, path, Paper(dpi=40))
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"earlier"
