import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest

from heedmap.diagnostics.trace.source import kernel_source, list_kernels, usual_constants
from heedmap.diagnostics.trace.timing import trace_token
from heedmap.engine.backends import open_device
from heedmap.engine.generation import read_answer
from heedmap.errors import InputError
from heedmap.kernels.source import read_source
from heedmap.model.families import read_config
from heedmap.model.synthetic import SHAPES
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.passes import all_logits
from tests.engine.small_models import IDS, MODELS, save_with_tokenizer

IN_A_LAYER = ["project_qkv", "attend", "project_out", "feed_up", "feed_down"]
PATH = [(None, "embed"), *((at, name) for at in (0, 1) for name in IN_A_LAYER), (None, "score")]


def load(folder, backend, name="llama"):
    return load_model(ModelOptions(save_with_tokenizer(folder, MODELS[name]), backend))


def by_place(trace):
    groups = groupby(trace.steps, lambda step: (step.layer, step.operation))
    return {place: list(steps) for place, steps in groups}


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_both_back_ends_show_the_same_path(tmp_path, name):
    models = [load(tmp_path, backend, name) for backend in ("numpy", "wgsl")]
    traces = [trace_token(model, IDS[:9]) for model in models]
    token = models[0].tokenizer.token_text(int(all_logits(models[0].engine, IDS[:9])[-1].argmax()))
    for trace in traces:
        assert (trace.token, trace.position, list(by_place(trace))) == (token, 9, PATH)
        assert all(step.description and step.bytes > 0 and step.seconds > 0 for step in trace.steps)

    on_numpy, on_wgsl = map(by_place, traces)
    for place, (step,) in on_numpy.items():
        twin = next(one for one in on_wgsl[place] if one.file == step.file)
        assert step.shapes == twin.shapes
        for name in twin.constants.keys() - {"format", "lanes", "reduce", "rounds", "by_position"}:
            assert step.constants[name] == twin.constants[name] or step.operation == "embed"
    assert "const HEAD_DIM = " in on_wgsl[0, "attend"][0].source
    assert "on 10 positions" in on_wgsl[0, "attend"][0].shapes
    assert "host" in traces[0].clock


def test_bytes_count_the_weights_as_they_are_kept(tmp_path):
    moved = {
        backend: by_place(trace_token(load(tmp_path, backend), [1]))[1, "feed_down"][0].bytes
        for backend in ("numpy", "cpu", "wgsl")
    }
    assert 2 * 72 * 200 < moved.pop("cpu") < 3.2 * 72 * 200  # bf16, in panels with some padding
    activations = 4 * (200 + 72)
    assert moved == {"numpy": 4 * 72 * 200 + activations, "wgsl": 2 * 72 * 224 + activations}


def test_without_timestamps_the_host_keeps_time(tmp_path, monkeypatch):
    model, device = load(tmp_path, "wgsl"), open_device()
    stamped = trace_token(model, [1]).clock.startswith("GPU timestamps")
    assert stamped == ("timestamp-query" in device.features)
    monkeypatch.setattr(device, "features", device.features - {"timestamp-query"})
    trace = trace_token(model, [1])
    assert trace.clock.startswith("The host's clock") and trace.seconds > 0


def test_timestamps_of_zero_give_way_to_the_host_clock(tmp_path, monkeypatch):
    """As on macOS 26."""
    model, device = load(tmp_path, "wgsl"), open_device()
    monkeypatch.setattr(device, "read", lambda view: np.zeros(view.size, np.uint8))
    trace = trace_token(model, [1])
    assert trace.clock.startswith("The host's clock")
    assert all(step.seconds > 0 for step in trace.steps)


@pytest.mark.parametrize("backend", ["numpy", "wgsl"])
def test_a_trace_does_not_disturb_the_cached_run(tmp_path, backend):
    model = load(tmp_path, backend)
    before = read_answer(model.engine, IDS[:9], IDS[9:12])
    trace_token(model, IDS[:4])
    after = read_answer(model.engine, IDS[:9], [*IDS[9:12], 0])[:3]
    assert [one.logprob for one in after] == pytest.approx([c.logprob for c in before], abs=2e-4)


def test_a_full_context_and_an_empty_one(tmp_path):
    model = load(tmp_path, "numpy", "gpt2")
    assert trace_token(model, (IDS * 2)[:128]).position == 127
    with pytest.raises(InputError, match="Run a prompt"):
        trace_token(model, [])


def test_a_source_comes_filled_in_with_the_includes_that_it_uses():
    constants = usual_constants(read_config(SHAPES["small-llama"]), "q4") | {
        "epilogue": "swiglu",
        "lanes": 128,
    }
    text = kernel_source("matvec.wgsl", constants)
    assert text.startswith(read_source("matvec.wgsl").splitlines()[0])
    assert "const LANES = 128u;" in text
    for included in ("weights/scales.wgsl", "epilogue/swiglu.wgsl"):
        assert text.count(read_source(included).rstrip()) == 1
    assert "bf16.wgsl" not in text


@pytest.mark.parametrize("name", ["small-gemma3", "small-gpt2"])
def test_every_kernel_reads_as_plain_wgsl(name):
    config = read_config(SHAPES[name])
    forward, backward = list_kernels().values()
    assert "attend_step.wgsl" in forward and "backward/adamw.wgsl" in backward
    device = open_device().handle
    for file in forward + backward:
        device.create_shader_module(code=kernel_source(file, usual_constants(config)))


def test_reading_a_source_loads_no_wgpu():
    code = (
        "import sys, heedmap.diagnostics.doctor.diagnosis, heedmap.diagnostics.ladder;"
        "import heedmap.diagnostics.tax.measuring;"
        "import heedmap.diagnostics.trace.timing, heedmap.diagnostics.trace.source as trace;"
        "assert trace.kernel_source('ladder/naive.wgsl', {}) and 'wgpu' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
