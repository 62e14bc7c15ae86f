"""The pages of runs, findings, comparisons and tests, in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import heedmap
from heedmap.cli.main import main

BANANA, SKY = "What colour is a banana?", "What colour is the sky?"
MARKUP = '</script><img src=x onerror="alert(1)"> <!-- {{ 7*7 }} &amp; "\x1b[31m'
STRONGEST = """return [...document.querySelectorAll('.Dialogue .for')]
.sort((a, b) => b.style.getPropertyValue('--strength') - a.style.getPropertyValue('--strength'))
.map(part => part.textContent)[0]"""


@pytest.fixture(scope="module")
def model():
    return heedmap.load("tiny", backend="cpu", quiet=True)


@pytest.fixture
def show(browser, tmp_path):
    def show(result, **how):
        result.export(tmp_path / "a.html")
        browser.show(tmp_path / "a.html", **how)

    return show


@pytest.mark.parametrize("kind", ["run", "finding"])
def test_a_word_of_the_answer_lights_its_causes_by_pointer_and_by_keys(browser, show, model, kind):
    run = model.run(BANANA)
    show(run.why() if kind == "finding" else run)
    assert browser.texts("[aria-pressed=true]") == ["yellow"]
    assert browser.execute_script(STRONGEST) == "banana"
    about_yellow = browser.texts(".Dialogue .says")
    ActionChains(browser, 0).move_to_element(browser.every(".answer button")[1]).perform()
    about_is = browser.texts(".Dialogue .says")
    assert "“is”" in about_is[0] and browser.execute_script(STRONGEST) == "colour"
    ActionChains(browser, 0).move_to_element(browser.one("h1")).perform()
    assert browser.texts(".Dialogue .says") == about_yellow
    browser.one("[aria-pressed=true]").send_keys(Keys.LEFT)
    assert browser.texts(".Dialogue .says") == about_is


def test_a_comparison_reads_out_both_sides_and_their_difference(browser, show, model):
    both = model.compare(BANANA, SKY, answer="It is")
    show(both)
    for name, at in (("layer", 1), ("head", 1)):
        Select(browser.one(f"[name={name}]")).select_by_index(at)
    browser.one(".map").send_keys(Keys.DOWN * 9, Keys.LEFT * 12, Keys.RIGHT * 4)
    key, said = both.a.tokens.index(" banana"), browser.texts(".cell")[0]
    assert "reads “banana → sky”" in said
    shares = [float(text.split()[-1].split("%")[0]) / 100 for text in said.split(" in ")[:2]]
    expected = [run.attention(1, 1)[-1, key] for run in (both.a, both.b)]
    assert shares == pytest.approx(expected, abs=0.009)
    Select(browser.one("[name=side]")).select_by_index(1)
    assert "sky" in browser.texts(".row span") and "banana" not in browser.texts(".row span")


def test_users_text_stays_text_and_fits_a_phone_in_the_dark(browser, show, model):
    prompt = f"{MARKUP} {'w' * 70}"
    results = (
        model.run(prompt, answer=MARKUP).why(),
        model.compare(prompt, "a", max_tokens=2, steer=False),
        model.heads([{"prompt": prompt, "answer": MARKUP}]),
        model.try_inputs(f"{MARKUP} {{input}}", [{"input": prompt, "expect": "<i>"}], max_tokens=2),
    )
    for result in results:
        show(result, width=360, scheme="dark")
        assert MARKUP.replace("\x1b", "U+001B") in browser.texts("main")[0].partition('{"')[0]
        assert not browser.every("img") and "\x1b" not in browser.page_source
        assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    assert browser.one("body").value_of_css_property("background-color") == "rgba(16, 19, 24, 1)"


def test_a_table_of_tests_marks_what_matched(browser, tmp_path):
    (tmp_path / "a.csv").write_text("input,expect\na banana,yellow\nthe sky,red\n")
    files = "--inputs", str(tmp_path / "a.csv"), "--export", str(tmp_path / "a.html")
    assert (
        main(["try", "What colour is {input}?", "--model", "tiny", "--backend", "cpu", *files]) == 0
    )
    browser.show(tmp_path / "a.html")
    assert "1 of 2 passed" in browser.one("main").text and "yellow" in browser.texts("b.pass")


def test_two_pages_share_a_notebook(browser, model, tmp_path):
    cells = "".join(model.run(prompt).why()._repr_html_() for prompt in (BANANA, SKY))
    (tmp_path / "a.html").write_text(f"<meta charset=utf-8>{cells}", encoding="utf-8")
    browser.show(tmp_path / "a.html")
    for frame, cause in zip(browser.every("iframe"), ("banana", "sky"), strict=True):
        browser.switch_to.frame(frame)
        browser.wait_for_maps()
        assert browser.execute_script(STRONGEST) == cause
        browser.switch_to.default_content()
        assert frame.size["height"] > 720
