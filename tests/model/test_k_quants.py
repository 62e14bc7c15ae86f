"""A file of K-quants against the same model as the gguf package unpacks it to float32."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from numpy.testing import assert_allclose, assert_array_equal

from heedmap.engine import backends, memory
from heedmap.engine.backends import load_engine
from heedmap.engine.generation import generate
from heedmap.engine.gradients import Objective, find_gradients
from heedmap.errors import HeedmapError
from heedmap.kernels.device import OutOfMemoryError
from heedmap.model.choices import ModelChoice
from heedmap.model.gguf.tensors import GgufTensors
from heedmap.model.random_quants import SMALL_SHAPE, random_quant
from heedmap.model.weights import count_formats
from heedmap.progress import Reporter
from heedmap.runs.footprint import footprint
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.machines import use_gpu
from tests.engine.passes import all_logits
from tests.engine.small_models import SmallModel, save_with_tokenizer
from tests.model.gguf_files import write_gguf

IDS = list(range(3, 240, 7))
MIX = {"token_embd": Type.Q6_K, "attn_v": Type.Q6_K, "attn_k": Type.Q5_K, "ffn_down": Type.Q5_K}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("k-quants")
    fields = SMALL_SHAPE | {"vocab_size": 265, "rms_norm_eps": 1e-5}
    save_with_tokenizer(folder, SmallModel(fields, np.float32))
    return folder


def write_mix(folder, name, mix=MIX, unpacked=False):
    def replace_matrices(writer):
        for seed, (tensor, info) in enumerate(list(writer.tensors[0].items())):
            if len(info.shape) == 2:
                kind = mix.get(tensor.split(".")[-2], Type.Q4_K)
                stored = blocks_of(kind, writer.tensors[0].pop(tensor).tensor, seed)
                if unpacked:
                    stored, kind = gguf.dequantize(stored, kind), Type.F32
                writer.add_tensor(tensor, stored, raw_dtype=kind)

    return write_gguf(folder, folder.parent / f"{name}.gguf", edit=replace_matrices)


def blocks_of(kind, values, seed):
    """The gguf package cannot make K-quants, so their bits are random."""
    if not kind.name.endswith("_K"):
        return gguf.quantize(values, kind)
    padded = random_quant(kind.name.lower(), *values.shape, seed).read().values
    blocks = padded.reshape(len(values), values.shape[1] // 256, -1)
    return blocks[..., : gguf.GGML_QUANT_SIZES[kind][1]].reshape(len(values), -1)


@pytest.fixture(scope="module")
def plain(folder):
    return load_engine(GgufTensors(write_mix(folder, "plain", unpacked=True)), "numpy")


@pytest.mark.parametrize("backend", ["numpy", "cpu", "wgsl"])
def test_they_stay_packed_with_their_exact_values_forward_and_backward(folder, plain, backend):
    path = write_mix(folder, "mix")
    engine = load_engine(GgufTensors(path), backend)
    assert engine.backend.resident_bytes < 1.1 * path.stat().st_size
    assert_allclose(all_logits(engine, IDS), all_logits(plain, IDS), atol=5e-5)
    ours, theirs = ([step.choice for step in generate(one, IDS, 3)] for one in (engine, plain))
    assert [one.id for one in ours] == [one.id for one in theirs]
    assert_allclose([one.logprob for one in ours], [one.logprob for one in theirs], atol=5e-5)
    ours, theirs = (find_gradients(one, IDS, [5], Objective((0,))) for one in (engine, plain))
    assert_allclose(ours.embedding, theirs.embedding, atol=1e-4 * np.abs(theirs.embedding).max())


def test_at_q8_they_keep_their_values_and_the_cpu_multiplies_integers(folder, plain):
    path = write_mix(folder, "mix")
    engine = load_engine(GgufTensors(path), "cpu", "q8")
    assert engine.backend.resident_bytes < 1.1 * path.stat().st_size
    gaps = all_logits(engine, IDS) - all_logits(plain, IDS)
    assert gaps.std() < 2e-3 * all_logits(plain, IDS).std()


def test_at_q4_only_the_finer_ones_are_rounded_again(folder):
    tensors = GgufTensors(write_mix(folder, "mix"))
    formats = count_formats(tensors, "q4")
    assert set(formats) == {"q4", "q4_k"}
    resident = load_engine(tensors, "cpu", "q4").backend.resident_bytes
    assert resident == pytest.approx(memory.weight_bytes(formats), rel=0.1)


@pytest.mark.parametrize(
    ("mix", "unpacked"),
    [({"attn_v": Type.Q5_0}, 0), ({"attn_v": Type.Q5_1}, 64), ({"ffn_gate": Type.Q5_K}, 1024)],
    ids=["Q5_0 fits q8", "Q5_1 does not", "a gate unlike its up rows"],
)
def test_any_other_mix_is_exact_too(folder, mix, unpacked):
    tensors = GgufTensors(write_mix(folder, "other", mix))
    assert count_formats(tensors, "full")["f32"] == 256 * unpacked
    plain = load_engine(GgufTensors(write_mix(folder, "other-plain", mix, True)), "numpy")
    assert_allclose(all_logits(load_engine(tensors, "cpu"), IDS), all_logits(plain, IDS), atol=5e-5)


def test_what_would_not_fit_as_float32_becomes_q8_and_says_so(folder, monkeypatch):
    path, notices = write_gguf(folder, folder.parent / "q5_1.gguf", Type.Q5_1), []
    roomy = load_model(ModelOptions(str(path), "cpu"))
    needed = memory.memory_needed(GgufTensors(path), "full")
    monkeypatch.setattr(memory, "installed_memory", lambda: needed - 1)
    short = load_model(ModelOptions(str(path), "cpu"), Reporter(notice=notices.append))
    assert "Q5_1 weights would not fit in memory as float32" in notices[0]
    assert (roomy.info.rounded_to, short.info.rounded_to) == ("Q5_1", "Q5_1 held as q8")
    assert short.engine.backend.resident_bytes < 0.3 * roomy.engine.backend.resident_bytes
    assert_allclose(all_logits(short.engine, IDS), all_logits(roomy.engine, IDS), atol=0.2)

    stored = GgufTensors(path)
    name, shape = "model.layers.0.mlp.down_proj.weight", (256, 512)
    expected = gguf.dequantize(gguf.quantize(stored.read(name, shape), Type.Q8_0), Type.Q8_0)
    assert stored.round_unpacked() == "Q5_1"
    assert_array_equal(stored.read(name, shape), expected)


def test_a_gpu_that_runs_out_of_memory_tries_again_with_q8(folder, monkeypatch):
    tensors = GgufTensors(write_gguf(folder, folder.parent / "q5_1.gguf", Type.Q5_1))
    load = backends.Engine

    def engine(tensors, *rest):
        if count_formats(tensors, "full")["f32"]:
            raise OutOfMemoryError("It is full.")
        return load(tensors, *rest)

    monkeypatch.setattr(backends, "Engine", engine)
    monkeypatch.setattr("heedmap.engine.first_use.require_sound", lambda *_: None)
    assert load_engine(tensors, "wgsl").weights.embedding.slabs[0].format == "q8"


def test_a_gpu_that_shares_the_memory_is_refused_before_it_loads(folder, monkeypatch):
    tensors = GgufTensors(write_gguf(folder, folder.parent / "f32.gguf"))
    use_gpu(monkeypatch)
    monkeypatch.setattr(backends, "Engine", None)
    monkeypatch.setattr(memory, "installed_memory", lambda: memory.memory_needed(tensors, "q8"))
    with pytest.raises(HeedmapError, match=r"needs 0.\d GB.*--precision q8"):
        load_engine(tensors, "auto")


def test_the_picker_is_told_what_loading_then_takes(folder, monkeypatch):
    mix, other = write_mix(folder, "mix"), write_gguf(folder, folder.parent / "q.gguf", Type.Q5_1)
    working = memory.working_bytes(GgufTensors(mix).config)
    monkeypatch.setattr(memory, "installed_memory", lambda: working + 3_000_000)
    for path in (folder, mix, other):
        told = footprint(ModelChoice("it", 1, "", path), "full")
        for backend, size in zip(("cpu", "numpy"), told, strict=True):
            resident = load_model(ModelOptions(str(path), backend)).engine.backend.resident_bytes
            assert size - working == pytest.approx(resident, rel=0.05)
    other.write_bytes(b"GGUF")
    assert footprint(ModelChoice("it", 1, "", other), "full") is None
