"""Which back end a model lands on, and what happens when a GPU is wrong, full or lost."""

import gc
import shutil
import weakref
from dataclasses import replace

import pytest

from heedmap.engine import backends, first_use
from heedmap.engine.backends import load_engine, open_device, uses_gpu
from heedmap.engine.generation import generate
from heedmap.errors import DeviceError, HeedmapError, InputError
from heedmap.kernels.adapters import list_adapters
from heedmap.model.synthetic import RandomTensors
from heedmap.progress import Reporter
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from tests.engine.machines import use_adapters, use_gpu, use_no_numba
from tests.engine.small_models import LLAMA, save_with_tokenizer

TENSORS = RandomTensors(LLAMA)


def load(choice="auto", precision="full", tensors=TENSORS):
    notices = []
    engine = load_engine(tensors, choice, precision, Reporter(notice=notices.append))
    return engine, " ".join(notices)


def first_token(engine):
    return next(generate(engine, [3], 1)).choice.id


@pytest.fixture
def first_start(monkeypatch, tmp_path):
    monkeypatch.setenv("HEEDMAP_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def sound_gpu(monkeypatch):
    """The device that other tests share, taken for a GPU."""
    open_device()
    monkeypatch.setattr(backends, "_has_gpu", lambda: True)


@pytest.fixture
def checks(monkeypatch, first_start):
    """One entry for each time that the quick check runs."""
    ran, compare = [], first_use.Twin.compare
    monkeypatch.setattr(first_use.Twin, "compare", lambda *args: ran.append(1) or compare(*args))
    return ran


@pytest.mark.parametrize("software", [False, True])
def test_without_a_gpu_auto_takes_the_cpu_and_says_so(monkeypatch, software):
    use_adapters(monkeypatch, *[replace(list_adapters()[0], kind="software")] * software)
    engine, notice = load()
    assert engine.backend.name == "cpu" and "No GPU" in notice
    assert not uses_gpu("auto")


def test_without_numba_the_cpu_runs_on_numpy_and_says_so(monkeypatch, tmp_path):
    use_no_numba(monkeypatch, tmp_path)
    engine, notice = load("cpu")
    assert engine.backend.name == "numpy" and "numba cannot load" in notice


def test_without_an_adapter_wgsl_fails(monkeypatch):
    use_adapters(monkeypatch)
    with pytest.raises(DeviceError, match=r"No graphics adapter.*the CPU"):
        load("wgsl")


def test_a_sound_gpu_is_checked_once_for_a_driver_and_kernels(
    sound_gpu, checks, monkeypatch, tmp_path
):
    assert uses_gpu("auto") and not uses_gpu("numpy")
    engine, notice = load()
    assert (engine.backend.name, notice, len(checks)) == ("wgsl", "", 1)
    assert len(list((tmp_path / "cache/checked").iterdir())) == 1

    device = open_device()
    monkeypatch.setattr(device, "adapter", replace(device.adapter, driver="a newer one"))
    load()
    assert len(checks) == 2

    edited = shutil.copytree(first_use.WGSL_FOLDER, tmp_path / "wgsl")
    (edited / "weights/q8.wgsl").write_text("// edited")
    monkeypatch.setattr(first_use, "WGSL_FOLDER", edited)
    load()
    assert len(checks) == 3


def test_a_cache_that_cannot_be_written_is_no_obstacle(sound_gpu, first_start, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert load()[0].backend.name == "wgsl"


@pytest.mark.parametrize(
    ("fault", "precision", "cause"),
    [
        ("one element", "full", "layer 0, feed_up"),
        ("q4", "q4", "embed"),
        ("no compile", "full", "compiling"),
    ],
)
def test_a_bad_driver_leads_to_the_cpu_and_a_notice(
    monkeypatch, first_start, fault, precision, cause
):
    use_gpu(monkeypatch, fault)
    engine, notice = load("auto", precision)
    assert engine.backend.name == "cpu"
    assert cause in notice and "runs on the CPU" in notice
    with pytest.raises(DeviceError, match=cause):
        load("wgsl", precision)
    if precision == "full":
        assert not uses_gpu("auto")


def test_a_shape_that_the_kernels_lack_runs_on_the_cpu(sound_gpu):
    odd = RandomTensors(LLAMA | {"intermediate_size": 201})
    engine, notice = load(tensors=odd)
    assert engine.backend.name == "cpu" and "intermediate_size" in notice
    with pytest.raises(InputError, match="intermediate_size"):
        load("wgsl", tensors=odd)


def test_a_lost_device_is_reported_and_not_used_again(monkeypatch):
    load("wgsl")  # The first check is then behind us.
    use_gpu(monkeypatch)
    engine, _ = load()
    engine.backend.device.handle.destroy()
    with pytest.raises(DeviceError, match="the CPU"):
        first_token(engine)
    again, notice = load()
    assert (again.backend.name, notice) == ("wgsl", "")
    assert first_token(again) == first_token(load("numpy")[0])


def test_a_model_too_large_for_the_gpu_is_offered_less(sound_gpu, monkeypatch):
    for precision in ("full", "q4"):
        load("wgsl", precision)
    wide = RandomTensors(LLAMA | {"intermediate_size": 2000})
    monkeypatch.setattr(open_device(), "binding_limit", 100_000)
    with pytest.raises(DeviceError, match=r"does not fit.*smaller model, rounded weights"):
        load("wgsl", tensors=wide)
    engine, notice = load(tensors=wide)
    assert engine.backend.name == "cpu" and "does not fit" in notice
    assert load("wgsl", "q4", wide)[0].backend.name == "wgsl"


def test_a_model_too_large_for_the_memory_is_refused_before_it_is_read(monkeypatch):
    huge = RandomTensors(LLAMA | {"num_hidden_layers": 1000, "intermediate_size": 2**31 - 1})
    monkeypatch.setattr(backends, "Engine", None)
    with pytest.raises(HeedmapError, match=r"needs [\d,.]+ GB.*smaller model"):
        load("numpy", tensors=huge)


def test_dropping_a_model_frees_its_weights_at_once_while_its_run_lives_on(tmp_path, backend):
    gc.disable()
    try:
        model = load_model(ModelOptions(save_with_tokenizer(tmp_path), backend))
        run = answer(model, Request(Conversation.of("Hi there", raw=True), max_tokens=2))
        kept = model.engine.weights.embedding
        if backend == "wgsl":
            memory = kept.slabs[0].views["weights"].buffer
        else:
            memory = kept.weight if backend == "numpy" else kept.values.base
        watched = list(map(weakref.ref, (model, model.engine.backend, memory)))
        del model, kept, memory
        assert [reference() for reference in watched] == [None, None, None]
        assert run.done
    finally:
        gc.enable()
