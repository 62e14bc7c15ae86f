"""Whatever a model keeps between passes, its results are those of one fresh pass."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from heedmap.engine.backends import open_compiled
from heedmap.engine.batching import Continuation, generate_many
from heedmap.engine.experiments import Base, read_layers, read_sites, rerun_writes
from heedmap.engine.generation import generate, score_residual
from heedmap.engine.twin import Twin
from heedmap.errors import never_cancel
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.config import DeltaNet
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import Write
from heedmap.reference import delta
from tests.engine.passes import all_logits, answer_logprobs
from tests.families.models import HIDDEN, IDS

pytestmark = pytest.mark.slow_on_wgsl(but_for=["gemma4", "qwen3.5"])


def is_greedy(engine, ids, prompt_length, heads_off=frozenset()):
    logits = all_logits(engine, ids[:-1], heads_off)[prompt_length - 1 :]
    chosen = logits[range(len(logits)), ids[prompt_length:]]
    return (chosen > logits.max(axis=1) - 1e-3).all()


@pytest.mark.parametrize("name", ["gemma2", "gemma4", "qwen3.5"])
def test_answers_written_side_by_side_are_greedy(engine_of, name, backend):
    engine = engine_of(name, backend)
    engine.hold(IDS[:100], frozenset(), never_cancel)
    other = IDS[::-1]
    on_the_base = [IDS[:60], [*IDS[:64], 9], [*IDS[:90], *other[:5]]]
    on_each_other = [other[:80], [*other[:70], 3], [*other[:64], 4, 5], [*other[:30], 6]]
    sequences = [Continuation(ids, 9, draft=IDS[:9]) for ids in on_the_base + on_each_other]
    sequences.append(Continuation(IDS[:62], 9, heads_off=frozenset({(0, 3)})))
    assert len(list(generate_many(engine, sequences))) == 9 * len(sequences)
    for one in sequences:
        assert is_greedy(engine, one.ids, one.prompt_length, one.heads_off)
    after = engine.run(Batch((Branch((5,), 100),), (0,), keep_logits=True), never_cancel)
    assert_allclose(after.logits[0], all_logits(engine, [*IDS[:100], 5])[-1:], atol=1e-4)


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
@pytest.mark.slow_on_wgsl(but_for=["qwen3.5"])
def test_edits_and_a_draft_that_goes_wrong(engine_of, name, backend):
    engine, answer = engine_of(name, backend), []
    for prompt in (IDS[:125], [*IDS[:70], *IDS[71:125]], IDS[:64], [3, *IDS[1:60]]):
        draft = [*answer[:3], 1, 2, 3]
        answer = [step.choice.id for step in generate(engine, prompt, 6, draft=draft)]
        assert is_greedy(engine, [*prompt, *answer], len(prompt))


def test_an_edit_starts_from_a_saved_state(engine_of, monkeypatch):
    engine, read = engine_of("qwen3.5", "numpy"), []
    engine.hold(IDS, frozenset(), never_cancel)
    monkeypatch.setattr(
        delta, "_unit", lambda *given, unit=delta._unit: read.append(1) or unit(*given)
    )
    engine.run(Batch((Branch((1, 2, 3), 140),), (0,)), never_cancel)
    layers, vectors = len(engine.config.recurrent.layers), 2  # a query and a key
    assert len(read) == (140 % DeltaNet.SAVED_EVERY + 3) * layers * vectors


@pytest.mark.parametrize("name", ["qwen3.5"])
def test_nothing_of_a_hidden_token_passes_through_a_state(engine_of, name, backend):
    engine, hidden = engine_of(name, backend), frozenset(HIDDEN)
    others = [200 if at in hidden else token for at, token in enumerate(IDS)]
    shown = [at for at in range(len(IDS)) if at not in hidden]
    logits = all_logits(engine, IDS, hidden=hidden)
    assert_allclose(all_logits(engine, others, hidden=hidden)[shown], logits[shown], atol=1e-5)
    assert np.abs(all_logits(engine, others)[-1] - all_logits(engine, IDS)[-1]).max() > 0.01
    assert_allclose(logits, all_logits(engine_of(name, "numpy"), IDS, hidden=hidden), atol=2e-4)


@pytest.mark.parametrize(
    ("name", "head", "size"), [("qwen3.5", (0, 3), 24), ("qwen3.5", (1, 1), 48)]
)
def test_a_knock_out_takes_one_head_of_that_layers_size(engine_of, name, head, size, backend):
    engine, (layer, index) = engine_of(name, backend), head
    batch = Batch((Branch(tuple(IDS[:9])),), reads=frozenset({"z"}))
    whole = engine.run(batch, never_cancel).sites["z"][layer]
    off = Branch(tuple(IDS[:9]), 0, (Write("z", layer, head=index),))
    without = engine.run(replace(batch, branches=(off,)), never_cancel).sites["z"][layer]
    assert_array_equal(
        np.flatnonzero((whole != without).any(axis=0)), np.arange(size) + index * size
    )


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
@pytest.mark.slow_on_wgsl
def test_knock_outs_and_the_lens_skip_no_layer_that_they_need(engine_of, name, backend):
    engine, base = engine_of(name, backend), Base(tuple(IDS[:20]), tuple(IDS[20:23]))
    writes = [Write("z", layer, head=1) for layer in range(engine.config.layers)]
    done = list(rerun_writes(engine, base, writes))
    assert [write for some, _ in done for write in some] == writes
    for write, logprobs in zip(
        writes, np.concatenate([one.logprob for _, one in done]), strict=True
    ):
        whole = answer_logprobs(engine, base.prompt, base.answer, frozenset({(write.layer, 1)}))
        assert_allclose(logprobs, whole[range(3), base.answer], atol=1e-4)

    inputs = read_sites(engine, base, ["resid_pre"])[0]["resid_pre"][1:, -3:]
    lens = [[choice.logprob for choice in layer] for layer in read_layers(engine, base)]
    below = [score_residual(engine, rows, base.answer, never_cancel) for rows in inputs]
    assert_allclose(lens[:-1], [[choice.logprob for choice in layer] for layer in below], atol=1e-4)
    assert_allclose(
        lens[-1],
        answer_logprobs(engine, base.prompt, base.answer)[range(3), base.answer],
        atol=1e-4,
    )


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5"])
def test_the_doctor_compares_every_operation(folder_of, name):
    tensors = Checkpoint(folder_of(name))
    checks = Twin(tensors, open_compiled(tensors.config), "q8").compare(70)
    assert all(check.agrees for check in checks), checks[-1]
    assert {"gate", "pad_heads" if name == "gemma4" else "delta_rule"} <= {
        one.operation for one in checks
    }
