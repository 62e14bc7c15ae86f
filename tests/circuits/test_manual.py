"""The commands of docs/heads.md, on GPT-2's published weights."""

import json
import re
import shlex
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.cli.main import main
from heedmap.explain.heads import top_heads
from heedmap.figures import axis, text

CLOSE = {"atol": 2e-3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    page = (Path(__file__).parents[2] / "docs/heads.md").read_text(encoding="utf-8")
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", "").splitlines()
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        for command in commands:
            assert main(shlex.split(command)[1:]) == 0
    return folder


def report(folder, name):
    assert main(["export", str(folder / f"{name}.heed"), str(folder / "a.json")]) == 0
    return json.loads((folder / "a.json").read_bytes())


def test_the_name_movers_have_the_largest_direct_shares(folder, expected):
    found = report(folder, "circuit")
    heads, parts = found["why"]["heads"], found["why"]["direct"]
    for kind in ("direct", "effect", "estimate"):
        assert_allclose(heads[kind], expected("ioi", kind), **CLOSE)
    direct = np.array(heads["direct"])
    assert top_heads(direct, 2) == [(9, 9), (9, 6)]
    assert top_heads(-direct, 2) == [(10, 7), (11, 10)]
    total = direct.sum() + parts["embedding"] + sum(parts["feed_forward"]) + parts["biases"]
    assert_allclose([total, found["why"]["margin"]], expected("ioi", "margin"), **CLOSE)

    promoted = found["cell"]["promotes"]
    assert [token["id"] for token in promoted] == expected("ioi", "promoted_ids").tolist()
    assert promoted[0]["text"] == " Mary"
    strongest = found["why"]["attention"][0]
    assert [strongest[name] for name in ("layer", "head", "query", "key")] == [10, 7, 14, 2]


def test_patching_finds_the_margin_at_the_name_and_then_at_the_end(folder, expected):
    patch = report(folder, "patch")["patch"]
    assert patch["pairs"] == [[at, at] for at in range(15)] and patch["versus"] == " John"
    for kind in ("margin_b", "residual", "heads"):
        assert_allclose(patch[kind], expected("ioi", kind), **CLOSE)
    assert np.argmax(patch["residual"], axis=1).tolist() == [10] * 9 + [14] * 3
    assert {(8, 6), (8, 10)} < set(top_heads(np.array(patch["heads"]), 3))


@pytest.mark.parametrize("width", ["3.3", "5.5"])
@pytest.mark.parametrize("bare", [[], ["--bare"]])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("circuit", "--by-effect"),
        ("circuit", "--view head:9.9 --token 0 --unfold"),
        ("circuit", "--view head:10.7 --by-gradient --range 2"),
        ("circuit", "--view layers"),
        ("circuit", "--view lens"),
        ("circuit", "--cell 9.9:14:2"),
        ("patch", "--view patch"),
        ("patch", "--view compare:9.9"),
    ],
)
def test_a_narrow_figure_cuts_no_text_and_drops_no_label(
    folder, monkeypatch, name, options, bare, width
):
    faults, shape, thin = [], text._shape, axis.Axis.thinned

    def shaped(line, *how):
        found = shape(line, *how)
        faults.extend([line] if found[0].text() != text.drawable(line) else [])
        return found

    def thinned(self, *how):
        kept = thin(self, *how)
        faults.extend([self.name] if len(kept) < len(self) else [])
        return kept

    monkeypatch.setattr(text, "_kept_shape", shaped)
    monkeypatch.setattr(axis.Axis, "thinned", thinned)
    out = folder / "a.svg"
    files = [str(folder / f"{name}.heed"), str(out)]
    assert main(["export", *files, *options.split(), *bare, "--width", width]) == 0
    assert not faults
    drawn = out.read_text(encoding="utf-8")
    assert "<image" not in drawn
    assert ("gpt2 · " in drawn) != bool(bare)


def test_the_numbers_of_the_layers_figure_add_up_to_its_margin(folder, expected):
    out = folder / "layers.svg"
    assert main(["export", str(folder / "circuit.heed"), str(out), "--view", "layers"]) == 0
    texts = [text.strip() for text in ElementTree.parse(out).getroot().itertext()]
    end, *parts = (float(t.replace("−", "-")) for t in texts if re.fullmatch(r"[+−]\d+\.\d+", t))
    assert {"embedding", "biases"} < set(texts)
    assert_allclose([end, sum(parts)], expected("ioi", "margin"), atol=0.05)
