import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from heedmap.diagnostics.tax import measuring as tax_module
from heedmap.diagnostics.tax.measuring import measure_tax
from heedmap.diagnostics.tax.tables import tax_tables
from heedmap.engine.backends import load_engine
from heedmap.errors import Cancelled, never_cancel
from heedmap.model.checkpoint import Checkpoint
from heedmap.progress import Reporter
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.passes import all_logits, answer_logprobs, kl
from tests.engine.small_models import MODELS, save_with_tokenizer
from tests.model.block_rounding import rounded_tensors
from tests.model.sample_tokenizers import byte_level

WORDS = ["red", "fox", "and", "old", "hen", "ran"]
PROMPT = " ".join(WORDS)
TOKENS = 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_with_tokenizer(tmp_path_factory.mktemp("tax"))


@pytest.fixture(scope="module")
def tax(folder):
    return measure_tax(ModelOptions(folder, "numpy"), [PROMPT], max_tokens=TOKENS)


def encode(words):
    return byte_level().encode(" ".join(words)).ids


def greedy(engine):
    ids = encode(WORDS)
    for _ in range(TOKENS):
        ids.append(int(all_logits(engine, ids)[-1].argmax()))
    return ids[-TOKENS:]


def measure_by_hand(engine, answer):
    """Whole passes and float64, sharing nothing with the tax but the engine."""
    prompt = encode(WORDS)
    logprobs = answer_logprobs(engine, prompt, answer)
    removals = (encode(WORDS[:at] + WORDS[at + 1 :]) for at in range(len(WORDS)))
    scores = [kl(logprobs, answer_logprobs(engine, ids, answer)).sum() for ids in removals]
    engine.hold(prompt + answer, frozenset(), never_cancel)
    rows = [engine.cache.activations().row(len(prompt) - 1 + at) for at in range(TOKENS)]
    return logprobs, np.array(scores), rows


@pytest.mark.parametrize(("index", "precision"), [(1, "q8"), (2, "q4")])
def test_every_figure_equals_that_of_a_separately_rounded_model(tax, tmp_path, index, precision):
    small = MODELS["llama"]
    rounded_folder = small.save(tmp_path / "rounded", rounded_tensors(small.tensors(), precision))
    full = load_engine(Checkpoint(small.save(tmp_path / "full")), "numpy")
    rounded = load_engine(Checkpoint(rounded_folder), "numpy")
    answer = greedy(full)
    logprobs, scores, rows = measure_by_hand(full, answer)
    new_logprobs, new_scores, new_rows = measure_by_hand(rounded, answer)

    assert tax.precisions[index].precision == precision
    (found,) = tax.precisions[index].prompts
    assert_allclose(found.kl_per_token, kl(logprobs, new_logprobs), rtol=1e-3, atol=2e-6)
    assert found.top1_agreement == np.mean(new_logprobs.argmax(axis=1) == answer)
    moved = [np.abs(a - b).sum(axis=-1).mean() / 2 for a, b in zip(rows, new_rows, strict=True)]
    assert found.attention_moved == pytest.approx(np.mean(moved), rel=1e-3)
    ranks = [one.argsort().argsort() for one in (scores, new_scores)]
    assert found.steering_spearman == pytest.approx(np.corrcoef(*ranks)[0, 1])
    assert found.top_word == WORDS[new_scores.argmax()]
    partings = np.flatnonzero(np.not_equal(greedy(rounded), answer)).tolist()
    assert found.parts_at == (partings[0] if partings else None)
    assert precision == "q8" or partings


def test_full_pays_no_tax(tax):
    (found,) = tax.precisions[0].prompts
    assert (max(found.kl_per_token), found.attention_moved, found.parts_at) == (0, 0, None)
    assert found.top1_agreement == 1


def test_resident_bytes_shrink_on_wgsl_alone(tax, folder):
    assert len({one.resident_bytes for one in tax.precisions}) == 1
    assert "save neither memory" in tax_tables(tax)[0].notes[-1]

    on_wgsl = measure_tax(ModelOptions(folder, "wgsl"), [PROMPT], max_tokens=TOKENS)
    # Rows of 72 and 200 weights are padded to 3 and 7 blocks; five norms stay float32.
    blocks = 3 * (331 + 2 * (120 + 72 + 400)) + 7 * 2 * 72
    expected = [blocks * size + 5 * 72 * 4 for size in (64, 34, 18)]
    assert_allclose([one.resident_bytes for one in on_wgsl.precisions], expected, atol=32)
    for ours, twin in zip(on_wgsl.precisions, tax.precisions, strict=True):
        assert_allclose(ours.prompts[0].kl_per_token, twin.prompts[0].kl_per_token, atol=1e-4)


def test_one_precision_is_in_memory_at_a_time(folder, monkeypatch):
    engines = []

    def watched_load(*arguments):
        assert not any(engine() for engine in engines)
        model = load_model(*arguments)
        engines.append(weakref.ref(model.engine))
        return model

    monkeypatch.setattr(tax_module, "load_model", watched_load)
    measure_tax(ModelOptions(folder, "numpy"), ["a b"], max_tokens=2)
    assert len(engines) == 3


def test_the_built_in_prompts_are_closed_and_open(folder):
    overview, *prompts = tax_tables(measure_tax(ModelOptions(folder, "numpy"), max_tokens=2))
    assert overview.columns[1:] == ("full", "q8", "q4")
    assert {"on closed questions", "on open questions"} <= {row[0].strip() for row in overview.rows}
    assert prompts[0].title == "“What is the capital of France?” (closed)"
    assert all(len(row) == len(t.columns) for t in (overview, *prompts) for row in t.rows)


@pytest.mark.parametrize("prompt", ["I", "?", "a" * 127])
def test_a_prompt_with_nothing_to_rank_has_no_correlation(folder, prompt):
    tax = measure_tax(ModelOptions(folder, "numpy"), [prompt], max_tokens=2)
    assert [one.prompts[0].steering_spearman for one in tax.precisions] == [None] * 3
    assert ("Steering ranking", "–", "–", "–") in tax_tables(tax)[0].rows


def test_it_can_be_cancelled_midway(folder):
    labels = []

    def check():
        if "Measuring q8" in labels:
            raise Cancelled

    reporter = Reporter(progress=lambda label, *_: labels.append(label), check=check)
    with pytest.raises(Cancelled):
        measure_tax(ModelOptions(folder, "numpy"), ["a b"], reporter, max_tokens=2)
    assert "Measuring q4" not in labels
