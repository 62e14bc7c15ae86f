"""Heads in a page: picked and read in a real browser, and held to transformers' attention."""

import base64
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from heedmap.cli.main import main
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.web.document import Page
from heedmap.web.maps import run_maps
from tests.circuits import cases
from tests.explain.samples import ask

READOUT = re.compile(r"Head (\d+)\.(\d+): “.*” \((\d+)\) reads “.*” \((\d+)\).*: \D*([\d.]+)%")


def cell(browser):
    """The layer, head, query and key that the page reads out, and the weight."""
    *place, percent = READOUT.fullmatch(browser.texts(".cell")[0]).groups()
    return tuple(map(int, place)), float(percent) / 100


def test_any_head_is_picked_by_keys_and_its_cells_equal_transformers(browser, gpt2, tmp_path):
    run = answer(
        gpt2,
        Request(replace(Conversation.of(cases.IOI_CLEAN, True), start_token=True), answer=" Mary"),
    )
    Page("", [run_maps(run, "")], "").write(tmp_path / "a.html")
    browser.show(tmp_path / "a.html")
    (layer, head, query, _), _ = cell(browser)
    across = (Keys.RIGHT if layer < 9 else Keys.LEFT) * abs(9 - layer)
    browser.one(".atlas").send_keys(across, Keys.UP * head, Keys.DOWN * 9)
    browser.switch_to.active_element.send_keys(Keys.TAB)
    browser.switch_to.active_element.send_keys(Keys.LEFT * query)
    for key, weight in enumerate(np.load(cases.REFERENCE)["ioi.weights"]):
        assert cell(browser) == ((9, 9, 14, key), pytest.approx(weight, abs=0.009))
        browser.switch_to.active_element.send_keys(Keys.RIGHT)

    browser.execute_script("scrollTo(0, 0)")
    atlas = browser.one(".atlas")
    corner = atlas.size["width"] // 2 - 6, 22 - atlas.size["height"] // 2
    ActionChains(browser, 0).move_to_element_with_offset(atlas, *corner).click().perform()
    assert cell(browser)[0][:2] == (11, 0)
    Select(browser.one("[name=head]")).select_by_index(7)
    assert cell(browser)[0][:2] == (11, 7)


def test_a_hundred_tokens_of_the_default_model_keep_every_cell_under_5_mb(smol):
    text = " ".join(json.loads(line)["a"] for line in cases.PAIRS_FILE.read_text().splitlines()[:7])
    run = ask(smol, text, answer="They all gave something away.")
    maps = run_maps(run, "")
    assert sum(token.role == "prompt" for token in run.tokens) >= 100
    assert len(Page("", [maps], "").html().encode()) < 5_000_000
    assert sorted(maps.data["rows"]) == list(range(len(run.tokens)))
    levels = np.frombuffer(zlib.decompress(base64.b64decode(maps.data["rows"][99])), np.uint8)
    assert np.abs((levels / 255) ** 2 - run.activations.row(99).ravel()).max() < 0.004


@pytest.mark.parametrize(("budget", "kept"), [(3000, r"tokens \d+ to \d+"), (10, "none")])
def test_a_longer_run_says_which_rows_it_leaves_out(browser, tiny, tmp_path, budget, kept):
    run = ask(tiny, "one two three " * 10, 3, raw=True)
    maps = run_maps(run, "", budget=budget)
    assert sum(map(len, maps.data["rows"].values())) <= budget
    Page("", [maps], "").write(tmp_path / "a.html")
    browser.show(tmp_path / "a.html")
    assert re.search(f"are left out. It has every head for {kept}", browser.one("main").text)
    if maps.data["rows"]:
        browser.one(".map").send_keys(Keys.UP * 40)
        assert cell(browser)[0][2] == min(maps.data["rows"]) > 0


def test_the_lessons_slider_goes_through_its_steps(browser, tmp_path):
    page = tmp_path / "lesson.html"
    lesson = f"train --lesson induction --steps 30 --batch 2 --out {tmp_path / 'run'}"
    assert main([*lesson.split(), "--snapshots", "3", "--export", str(page)]) == 0
    browser.show(page, width=360)
    assert browser.texts(".sample")[0].startswith("Step 30: after “blacksmithbla”")
    last = browser.execute_script("return document.querySelector('.atlas').toDataURL()")
    browser.one("[name=step]").send_keys(Keys.HOME, Keys.RIGHT)
    assert browser.texts(".sample")[0].startswith("Step 10:")
    assert browser.execute_script("return document.querySelector('.atlas').toDataURL()") != last
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
