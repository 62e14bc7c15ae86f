"""Saved runs that are whole: they give the same numbers, and can be measured further."""

import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file

from heedmap.engine.sampling import Sampling
from heedmap.errors import InputError
from heedmap.explain.ablate import ablations
from heedmap.explain.archive import archives
from heedmap.explain.comparison import compare
from heedmap.explain.heads import HEADS, ROLES
from heedmap.explain.lens import LENS
from heedmap.explain.steering import Steer, steering_of
from heedmap.explain.what_if import WhatIf, what_ifs
from heedmap.explain.why import WhyQuestion
from heedmap.progress import Reporter
from heedmap.report.documents import run_report
from heedmap.runs.answering import last, stream_answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.storage.saved import load, save
from heedmap.text.conversation import Conversation
from tests.explain.samples import add_phrase, ask, assert_same, steer

DATA = Path(__file__).parents[1] / "data"
# Every later version must open these two. They are never written again.
VERSION_1 = {"run-v1.heed": "3cdde31f9cafb6ab", "comparison-v1.heed": "98918c8c422bfe5b"}

MEASUREMENTS = {
    "steering": lambda model, run, to: Steer().finish(model, run, to),
    "phrase": lambda model, run, to: add_phrase(model, run, "a bird", to),
    "why": WhyQuestion().finish,
    "heads": lambda model, run, to: last(HEADS.measure(model, run, to)),
    "lens": LENS.finish,
    "what-if": lambda model, run, to: WhatIf.with_heads(frozenset({(0, 0)})).finish(model, run, to),
    "compare": lambda model, run, to: compare(model, run, ask(model, "Name a fish.", 2), to),
}


def reopened(subject, folder):
    save(subject, folder / "run.heed")
    return load(folder / "run.heed")


@pytest.fixture(scope="module")
def bird(tiny):
    return steer(tiny, ask(tiny, "Name a bird.", 2))


def test_a_run_with_every_measurement_comes_back_exactly(full_run, tmp_path):
    opened = reopened(full_run, tmp_path)
    assert_same(opened, full_run)
    assert run_report(opened) == run_report(full_run)


def test_a_comparison_comes_back_exactly(full_comparison, tmp_path):
    assert_same(reopened(full_comparison, tmp_path), full_comparison)


def test_runs_that_share_their_activations_store_them_once(tiny, bird, tmp_path):
    comparison = compare(tiny, bird, replace(bird, results={}))
    opened = reopened(comparison, tmp_path)
    assert opened.over_a.run is opened.b and opened.a.activations.keys is opened.b.activations.keys


def test_measurements_that_were_cut_short_come_back_as_they_were(tiny, bird, tmp_path):
    begun = next(Steer().measure(tiny, next(HEADS.measure(tiny, bird))))
    assert not (HEADS.is_done(begun) or steering_of(begun).complete)
    assert_same(reopened(begun, tmp_path), begun)


def test_an_answer_that_still_streams_is_not_saved(tiny, tmp_path):
    with pytest.raises(InputError, match="not finished"):
        save(next(stream_answer(tiny, Request(Conversation.of("Hi")))), tmp_path / "run.heed")


READABLE = st.text(st.sampled_from('aZ 7\n\t"\\é́🦙然<>$'), min_size=1, max_size=10)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    text=READABLE.filter(str.strip),
    system=st.none() | READABLE,
    given_answer=st.none() | READABLE,
    raw=st.booleans(),
    by=st.sampled_from(["word", "sentence", "token"]),
)
def test_any_run_comes_back(tiny, tmp_path_factory, text, system, given_answer, raw, by):
    run = steer(tiny, ask(tiny, text, 2, raw, system, answer=given_answer), by)
    assert_same(reopened(run, tmp_path_factory.getbasetemp()), run)


def test_another_program_reads_the_file_as_the_docs_describe_it(full_run, tmp_path):
    path = tmp_path / "run.heed"
    save(full_run, path)
    with safe_open(path, "np") as file:
        metadata = file.metadata()
        (run,) = json.loads(metadata["heedmap.document"])["runs"]
        np.testing.assert_array_equal(file.get_tensor(run["keys"]), full_run.activations.keys)
        kl = file.get_tensor(run["results"][0]["result"]["items"][1]["held"]["kl"])
    np.testing.assert_array_equal(kl, ablations(full_run).items[1].held.kl)
    prompt = run["request"]["conversation"]["messages"][-1]["content"]
    assert (metadata["heedmap.format"], prompt) == ("3", "Go 🦙. Go on.")
    blanked = path.read_bytes().replace(metadata["heedmap.sha256"].encode(), b"0" * 64)
    assert hashlib.sha256(blanked).hexdigest() == metadata["heedmap.sha256"]


@pytest.mark.parametrize("name", VERSION_1)
def test_the_files_of_version_1_still_open(name):
    assert hashlib.sha256((DATA / name).read_bytes()).hexdigest().startswith(VERSION_1[name])
    opened = load(DATA / name)
    run = opened if name.startswith("run") else opened.a
    prompt = Conversation.of("Go 🦙. Go on.", raw=False, system="Be brief.")
    sampling = Sampling(0.7, 40, 0.9, 1.1, 3, 5)
    assert run.request == Request(prompt, 3, None, sampling, frozenset({(1, 2)}))
    assert (run.model.name, run.answer, run.sinks) == ("tiny", " bankruptcy Sofiagear", (0,))
    assert [each.change for each in what_ifs(run)] == ["Without “on”"]
    steering, cache = steering_of(run), ablations(run)
    assert archives(run)["deep fit (delete)"][0]["subsets"] == 64
    assert steering.groups[0].spans == ((1, 0, 2), (1, 6, 8))
    tensors = {
        "runs.0.queries": run.activations.queries,
        "runs.0.keys": run.activations.keys,
        "runs.0.value_norms": run.activations.value_norms,
        "runs.0.guesses.logprobs": [run.logprobs],
        "runs.0.steering.words.3.kl": cache[steering.edit(steering.words[3])].held.kl,
        "runs.0.steering.sentences.1.kl": cache[steering.edit(steering.sentences[1])].held.kl,
        "runs.0.steering.phrases.0.logprobs": cache[
            steering.edit(steering.phrases[0])
        ].held.logprobs,
        "runs.0.steering.controls.4.kl": cache.controls[4].held.kl,
        "runs.0.heads.logprob_drop": run.result(HEADS).logprob_drop,
        "runs.0.roles.induction": run.result(ROLES).induction,
        "runs.0.lens.top_ids": run.result(LENS).top_ids,
    }
    if run is not opened:
        assert (opened.b.request.answer, opened.over_a.run.answer) == (" é!", run.answer)
        tensors["over_a.shift.kl"] = opened.shift.kl
        tensors["over_b.deletion.kl"] = opened.swapped().deletion.kl
    stored = load_file(DATA / name)
    for key, found in tensors.items():
        np.testing.assert_array_equal(found, stored[key], key)


def test_a_file_opens_with_no_model_no_network_and_no_pickle():
    script = """
import sys
from pathlib import Path
from heedmap.report.documents import run_report
from heedmap.storage.saved import load
events = []
sys.addaudithook(lambda event, args: events.append((event, str(args[:1]))))
print(run_report(load(Path(sys.argv[1])))["system"])
assert not [e for e, _ in events if e.startswith(("socket", "pickle"))]
assert not [at for e, at in events if e == "open" and (".json" in at or ".safetensors" in at)]
"""
    command = [sys.executable, "-c", script, DATA / "run-v1.heed"]
    assert subprocess.check_output(command, text=True) == "Be brief.\n"


@pytest.fixture(scope="module")
def fresh_model(tiny_folder):
    return load_model(ModelOptions(str(tiny_folder), "numpy"))


@pytest.mark.parametrize("measure", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_an_opened_run_is_measured_further(tiny, fresh_model, bird, tmp_path, measure):
    fresh_model.engine.forget()
    notices = []
    reporter = Reporter(notice=notices.append)
    found = measure(fresh_model, reopened(bird, tmp_path), reporter)
    assert_same(found, measure(tiny, bird, reporter), tolerance=1e-4, but=("identity", "timing"))
    assert not notices


@pytest.mark.parametrize("measure", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_a_model_of_another_shape_is_refused(tiny, bird, measure):
    deeper = replace(bird.activations, queries=np.tile(bird.activations.queries, (1, 2, 1, 1)))
    with pytest.raises(InputError, match=r"cannot measure it: it has 2 layers .* the run has 4"):
        measure(tiny, replace(bird, activations=deeper), Reporter())


@pytest.mark.parametrize("where", ["prompt", "answer"])
def test_a_model_of_another_vocabulary_is_refused(tiny, tiny_folder, tmp_path, where):
    folder = shutil.copytree(tiny_folder, tmp_path / "other")
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    changed = {"prompt": "Ġbird", "answer": "Ġowl"}[where]
    ids[changed], ids["Ġfish"] = ids["Ġfish"], ids[changed]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    other = load_model(ModelOptions(str(folder), "numpy"))
    with pytest.raises(InputError, match="other cannot measure it: its vocabulary"):
        steer(other, ask(tiny, "Name a bird.", answer="An owl"))


def test_other_weights_of_the_same_shape_get_a_warning(tiny, bird):
    notices = []
    rounded = replace(bird, model=replace(bird.model, precision="q4"))
    assert LENS.finish(tiny, rounded, Reporter(notice=notices.append)).result(LENS)
    assert len(notices) == 1 and "q4), and is now measured with tiny" in notices[0]
