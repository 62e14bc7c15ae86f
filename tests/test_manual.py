"""The manual's links lead somewhere, and its example of a measurement runs as it is printed."""

import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_the_example_of_a_measurement_runs():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], names)
    np.testing.assert_allclose(names["bits"], -names["run"].logprobs / np.log(2), rtol=1e-4)
