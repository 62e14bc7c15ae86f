"""GGUF files against llama.cpp, whose values make_gguf_reference.py stores, and safetensors."""

import json
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from numpy.testing import assert_allclose, assert_array_equal

from heedmap.engine.backends import load_engine
from heedmap.engine.gradients import Objective, find_gradients
from heedmap.errors import InputError
from heedmap.figures.caption import caption
from heedmap.model import choices, hub
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.gguf.file import GgufFile
from heedmap.model.gguf.tensors import GgufTensors
from heedmap.progress import Reporter
from heedmap.report.documents import run_report
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.opening import folder_files
from heedmap.runs.run import Request
from heedmap.storage import saved
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer
from heedmap.text.tokenizer_gguf import read_gguf_tokenizer
from tests.engine.passes import all_logits
from tests.engine.small_models import save_with_tokenizer
from tests.model.gguf_files import (
    MARKED,
    PROMPT,
    SMALL,
    TEXTS,
    VOCABULARIES,
    write_gguf,
    write_vocabulary,
)

LLAMA_CPP = json.loads(Path(__file__).with_name("gguf_reference.json").read_bytes())
IDS = list(range(3, 240, 7))


@pytest.fixture
def written(tmp_path):
    """Writes one of SMALL as a folder, and returns the GGUF file made from that."""

    def write(name="llama", kind=Type.F32, file="model.gguf", **options):
        save_with_tokenizer(tmp_path / name, SMALL[name])
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        return write_gguf(tmp_path / name, tmp_path / file, kind, **options)

    return write


def load(path, backend="numpy", precision="full"):
    return load_model(ModelOptions(str(path), backend, precision))


@pytest.mark.parametrize("name", SMALL)
def test_each_family_matches_llama_cpp_and_its_safetensors(written, tmp_path, name):
    model = load(written(name))
    ids = prompt_ids(model.tokenizer, Conversation.of(PROMPT))
    logits = all_logits(model.engine, ids)
    # llama.cpp looks GELU up in a table of 16-bit numbers, and has no exact form of it here.
    tolerance = 2e-4 if model.engine.config.activation == "swiglu" else 0.01
    assert_allclose(logits[-1, ::8], LLAMA_CPP["logits"][name], atol=tolerance)
    assert_allclose(logits, all_logits(load(tmp_path / name).engine, ids), atol=1e-4)
    assert model.info.rounded_to is None


@pytest.mark.parametrize("name", SMALL)
def test_tensors_come_out_as_they_were_published(written, name):
    tensors = GgufTensors(written(name))
    for published, values in SMALL[name].tensors().items():
        assert_allclose(tensors.read(published, values.shape), values, atol=1e-7)


@pytest.mark.parametrize("name", ["gemma3", "neox", "gpt2"])
def test_a_plain_folder_can_be_made_of_it(written, tmp_path, name):
    path, plain = written(name), SMALL[name].save(tmp_path / "plain")
    for file, text in folder_files(hub.locate(str(path))).items():
        (plain / file).write_text(text, encoding="utf-8")
    ours, made = load(path), load(plain)
    assert made.engine.config == ours.engine.config
    assert made.tokenizer.encode(TEXTS[1]) == ours.tokenizer.encode(TEXTS[1])
    assert made.tokenizer.end_ids == ours.tokenizer.end_ids


@pytest.mark.parametrize("name", VOCABULARIES)
def test_each_tokenizer_gives_the_ids_of_llama_cpp(tmp_path, name):
    file = GgufFile(write_vocabulary(tmp_path / "vocabulary", name))
    tokenizer = Tokenizer(read_gguf_tokenizer(file, 20_000))
    ids = [list(prompt_ids(tokenizer, Conversation.of(text))) for text in TEXTS]
    assert ids == LLAMA_CPP["ids"][name]
    assert tokenizer.decode_answer(tokenizer.encode_answer(TEXTS[1]), True)[0] == TEXTS[1]


@pytest.mark.parametrize("backend", ["numpy", "cpu", "wgsl"])
@pytest.mark.parametrize(("kind", "precision"), [(Type.Q8_0, "q8"), (Type.Q4_0, "q4")])
def test_q8_0_and_q4_0_stay_packed_and_equal_our_own(written, tmp_path, kind, precision, backend):
    stored = load_engine(GgufTensors(written("llama", kind)), backend, precision)
    rounded = load_engine(Checkpoint(tmp_path / "llama"), backend, precision)
    assert stored.backend.resident_bytes == rounded.backend.resident_bytes
    assert_array_equal(all_logits(stored, IDS), all_logits(rounded, IDS))


def test_the_backward_pass_reads_a_packed_file(written, tmp_path):
    stored = load_engine(GgufTensors(written("gemma3", Type.Q4_0)), "cpu")
    rounded = load_engine(Checkpoint(tmp_path / "gemma3"), "numpy", "q4")
    ours, theirs = (
        find_gradients(engine, IDS, [5], Objective((0,))) for engine in (stored, rounded)
    )
    assert_allclose(ours.embedding, theirs.embedding, atol=1e-4)


@pytest.mark.parametrize("kind", [Type.Q4_0, Type.Q5_1, Type.BF16, Type.F16])
def test_any_type_has_the_values_that_the_library_unpacks(written, kind):
    name = "model.layers.1.mlp.down_proj.weight"
    expected = gguf.dequantize(gguf.quantize(SMALL["llama"].tensors()[name], kind), kind)
    matrix = GgufTensors(written("llama", kind)).read_matrix(name, *expected.shape)
    assert_array_equal(matrix.to_float32(), expected)


def test_a_run_its_file_and_its_exports_say_that_the_model_is_rounded(written, tmp_path):
    run = answer(load(written("llama", Type.Q5_1)), Request(Conversation.of("Hi"), 2))
    saved.save(run, tmp_path / "run.heed")
    opened = saved.load(tmp_path / "run.heed")
    assert "rounded model: Q5_1" in caption(opened) and "full" not in caption(opened)
    assert run_report(opened)["rounded"] == "Q5_1"


@pytest.mark.parametrize(("kind", "precision"), [(Type.F16, "full"), (Type.Q8_0, "q8")])
def test_smollm2_answers_as_from_safetensors(tmp_path, reference, kind, precision):
    path = write_gguf(hub.locate(hub.CPU_DEFAULT).folder, tmp_path / "smol.gguf", kind, "smollm")
    case, theirs = reference[0], LLAMA_CPP["smol"][kind.name]
    request = Request(Conversation.of(case["prompt"]), case["max_tokens"])
    stored = answer(load(path, "cpu", precision), request)
    path.unlink()
    published = answer(load(hub.CPU_DEFAULT, "cpu", precision), request)
    assert list(stored.base.prompt) == case["prompt_ids"] == theirs["prompt_ids"]
    assert stored.tokens == published.tokens and stored.answer == theirs["answer"]
    assert_allclose(stored.logprobs, published.logprobs, atol=1e-4)


@pytest.mark.parametrize("name", LLAMA_CPP["marked"])
def test_white_space_after_a_special_token_is_read_as_by_llama_cpp(tmp_path, name):
    file = GgufFile(write_vocabulary(tmp_path / "vocabulary", name))
    typed = replace(Conversation.of(MARKED, raw=True), special_tokens=True)
    ids = prompt_ids(Tokenizer(read_gguf_tokenizer(file, 20_000)), typed)
    assert list(ids) == LLAMA_CPP["marked"][name][1:]  # llama.cpp doubles the start token


@pytest.mark.parametrize("pre", ["default", None])
def test_a_llama_from_ollama_create_runs_with_a_notice_of_its_splitter(written, tmp_path, pre):
    def as_ollama(writer):
        writer.add_uint32("llama.attention.head_dim", 16)
        writer.add_tokenizer_pre("default")
        if pre is None:
            del writer.kv_data[0]["tokenizer.ggml.pre"]

    notices = []
    options = ModelOptions(str(written(edit=as_ollama)), "numpy")
    logits = all_logits(load_model(options, Reporter(notice=notices.append)).engine, IDS)
    assert_allclose(logits, all_logits(load(tmp_path / "llama").engine, IDS), atol=1e-4)
    assert len(notices) == 1 and "does not say how to split" in notices[0]


@pytest.mark.parametrize("pre", ["llama-bpe", "default"])
def test_llama_3_starts_and_stops_as_its_folder_does(written, pre):
    marks = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|eot_id|>"]

    def as_ollama_0_24(writer):
        writer.add_token_list([*marks, "1", "2", "3", "123"])
        writer.add_token_types([3] * 4 + [1] * 4)
        writer.add_token_scores([float(at) for at in range(8)])
        del writer.kv_data[0]["tokenizer.ggml.merges"]
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(3)
        writer.add_add_bos_token(False)

    tokenizer = load(written(pre=pre, edit=as_ollama_0_24)).tokenizer
    assert prompt_ids(tokenizer, Conversation.of("1231", raw=True)) == (0, 7, 4)
    assert tokenizer.end_ids == {1, 3}


def test_a_model_in_parts_is_read_from_any_of_them(written, tmp_path):
    written(file="parts/small.gguf", part_tensors=8)
    first, second, third = sorted((tmp_path / "parts").iterdir())
    whole = all_logits(load(written()).engine, IDS)
    for given in (first, second, first.parent):
        model = load(given)
        assert model.info.name == str(first)
        assert_array_equal(all_logits(model.engine, IDS), whole)
    with pytest.raises(InputError, match=r"one of 3 parts.*named like"):
        load(third.rename(tmp_path / "renamed.gguf"))
    assert model.files.changed()
    with pytest.raises(InputError, match=f"{third.name} is not beside it"):
        load(second)


def test_an_unknown_tensor_type_is_not_called_damage(written):
    path, name = written(), b"output_norm.weight"
    data = bytearray(path.read_bytes())
    data[data.index(name) + len(name) + 12] = 142  # after one dimension and its length
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"output_norm.weight in tensor type 142.*another file"):
        load(path)


@pytest.mark.parametrize(
    "trace",
    [
        lambda writer: writer.add_bool("tokenizer.ggml.add_padding_token", False),  # up to 0.24
        lambda writer: writer.add_float32("gemma3.rope.local.freq_base", 10_000),
        lambda writer: writer.add_uint32("gemma3.vision.block_count", 27),
        lambda writer: writer.add_tensor("v.post_layernorm.weight", np.ones(4, "f4")),
    ],
)
def test_what_ollama_leaves_out_of_gemma_is_filled_in(written, trace):
    pieces = [
        "<bos>",
        "<start_of_turn>",
        "<end_of_turn>",
        *("<table>", "▁▁", "▁▁▁"),
        *"▁\nabcdefghijklmnopqrstuvwxyz",
    ]
    pieces += [f"<unused{at}>" for at in range(266 - len(pieces))]  # one more than the embedding

    def as_ollama(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list(pieces)
        writer.add_token_scores([0.0] * len(pieces))
        writer.add_token_types([3] + [1] * (len(pieces) - 1))
        writer.add_bos_token_id(0)
        writer.add_add_bos_token(False)
        trace(writer)
        writer.add_final_logit_softcapping(30.0)
        writer.add_context_length(131_072)

    model = load(written("gemma3", edit=as_ollama))
    ids = prompt_ids(model.tokenizer, Conversation.of("say hi ", system="be kind"))
    turn = "<start_of_turn>user\nbe▁kind\n\nsay▁hi<end_of_turn>\n"
    assert "".join(pieces[at] for at in ids) == f"<bos>{turn}<start_of_turn>model\n"
    assert prompt_ids(model.tokenizer, Conversation.of("<table>     ", raw=True)) == (0, 3, 5, 4)
    assert (
        2 in model.tokenizer.end_ids and model.engine.config.attention[5].rope.scaling.factor == 8
    )


def test_a_mix_of_types_goes_by_its_usual_name(written):
    path = written("llama", Type.Q5_0, edit=lambda writer: writer.add_file_type(15))
    assert load(path, precision="q8").info.precision_note == "rounded model: Q4_K_M, then q8"


def test_lm_studio_keeps_a_folder_with_the_part_for_images(written, tmp_path, monkeypatch):
    path = written(file=".lmstudio/models/someone/small-GGUF/small-F32.gguf")
    path.with_name("mmproj-small.gguf").write_bytes(b"GGUF")
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    assert [one.name for one in choices.other_models() if "LM Studio" in one.note] == [str(path)]
    assert load(path.parent).info.name == str(path)
    path.with_name("small-Q8_0.gguf").write_bytes(b"GGUF")
    with pytest.raises(InputError, match=r"such as small-F32\.gguf"):
        load(path.parent)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda w: w.add_expert_count(8), "mixture of experts"),
        (lambda w: w.add_final_logit_softcapping(30.0), "final_logit_softcapping"),
        (lambda w: w.add_causal_attention(False), "attention.causal"),
        (lambda w: w.add_rope_dimension_count(8), "rope.dimension_count to 8"),
        (lambda w: w.add_string("general.architecture", "mamba"), "holds a mamba model"),
        (lambda w: w.add_type("adapter"), "holds a llama adapter"),
        (lambda w: w.add_uint16("split.count", 3), "one of 3 parts"),
        (lambda w: w.add_tokenizer_pre("falcon"), "tokenizer.ggml.pre to falcon"),
        (lambda w: w.add_tokenizer_model("bert"), 'sets model to "bert"'),
        (lambda w: w.add_tensor("blk.0.attn_sinks.weight", np.ones(4, "f4")), "attn_sinks"),
        (lambda w: w.tensors[0].pop("blk.1.ffn_up.weight"), "lacks the tensor blk.1.ffn_up"),
        (
            lambda w: (
                w.add_string("llama.rope.scaling.type", "yarn"),
                w.add_rope_scaling_factor(4),
            ),
            "yarn",
        ),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(written, edit, cause):
    with pytest.raises(InputError, match=f"model.gguf.*{cause}"):
        load(written(edit=edit))
