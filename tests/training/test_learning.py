"""What a run learns. benchmarks/learning.py has more seeds, the control and Shakespeare."""

import gc
import shutil
import sys
from contextlib import closing
from itertools import islice

import pytest

from heedmap.explain.why import WhyQuestion, newest_finding
from heedmap.progress import SILENT
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.training.induction_score import SPAN_LENGTHS
from heedmap.training.lessons.induction import TAUGHT_LENGTHS
from heedmap.training.probe import opening_for
from heedmap.training.watching import TrainingMonitor
from tests.training.small_runs import finish, start

BOOT_LOG = """\
[0.000] boot: 2 cores
[0.120] temp: 41 °C
[0.902] login ✓
"""


def continuation(folder, text, length, backend="numpy", precision="full"):
    model = load_model(ModelOptions(str(folder), backend, precision))
    return answer(model, Request(Conversation.of(text, raw=True), length)).answer


def test_the_lesson_forms_an_induction_head(out):
    training = finish(start(out, lesson="induction", backend="cpu"))
    tried = TrainingMonitor(training).catch_up(SILENT).observations[-1].knock_outs
    assert tried.without_all < 0.2 < 0.7 < tried.without_best <= tried.intact
    model = load_model(ModelOptions(str(out), "cpu"))
    run = WhyQuestion().finish(model, answer(model, Request(opening_for(out), 4)))
    finding = newest_finding(run)
    assert (finding.text, finding.lead.span, finding.lead.verdict) == ("c", (0, 3, 4), "strong")
    assert not set(SPAN_LENGTHS) & set(TAUGHT_LENGTHS)
    assert training.position.induction_scores[0][1] < 0.2 < 0.7 < training.status.induction_score
    assert continuation(out, "kqzmdwkqz", 2) == "md"
    assert continuation(out, "thequickbrownfxjmps" + "the", 16) == "quickbrownfxjmps"


@pytest.fixture(scope="module")
def boot_model(tmp_path_factory):
    log = tmp_path_factory.mktemp("boot") / "boot.log"
    log.write_text(BOOT_LOG * 30, encoding="utf-8")
    shape = {"layers": 2, "width": 32, "context": 64, "batch": 4, "steps": 150, "rate": 0.01}
    return finish(start(log.parent / "run", log, tokenizer="bytes", **shape)).folder.path


@pytest.mark.parametrize("backend", ["numpy", "cpu", "wgsl"])
def test_a_model_of_a_boot_log_writes_it_at_q8(boot_model, backend):
    opening, rest = BOOT_LOG[:12], BOOT_LOG[12:]
    assert continuation(boot_model, opening, len(rest.encode()), backend, "q8") == rest


def test_a_model_of_characters_gets_an_opening_that_it_can_read(text, out, tiny_folder):
    finish(start(out, text, snapshots=1))
    assert opening_for(out) == opening_for(out / "snapshots/step-0")
    assert opening_for(out).text in text.read_text("utf-8") and opening_for(tiny_folder) is None
    shutil.rmtree(out / "training")
    assert continuation(out, opening_for(out).text, 1)


def test_memory_does_not_grow_over_a_thousand_steps(text, out):
    with closing(start(out, text, steps=1100, width=8, batch=1)) as training:
        steps = training.run()
        assert len(list(islice(steps, 100))) == 100
        gc.collect()
        before = sys.getallocatedblocks()
        assert sum(1 for _ in steps) == 1000
        gc.collect()
        # Whatever a step left behind, an array included, would hold at least one block.
        assert sys.getallocatedblocks() - before < 500
