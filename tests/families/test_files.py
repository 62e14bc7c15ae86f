"""The newer families' files as other programs write them, and Gemma 4's rows read from disk."""

import json
import os
import tracemalloc

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

from heedmap.engine.backends import load_engine
from heedmap.errors import InputError
from heedmap.model.adapter import MergedTensors
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.gguf.tensors import GgufTensors
from tests.engine.passes import all_logits
from tests.families.models import HERE, IDS, MODELS, ROWS, Published

TABLE = "model.embed_tokens_per_layer.weight"


def rewritten(name, path, change_settings=dict, change_tensors=dict, quantised=()):
    """One of the converter's files, changed. Its tensors become float32, or else Q8_0."""
    reader = gguf.GGUFReader(HERE / f"gguf/{name}.gguf")
    architecture = reader.fields["general.architecture"].contents()
    own = {
        key: one.contents() for key, one in reader.fields.items() if key.startswith(architecture)
    }
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in change_settings(own).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    tensors = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in reader.tensors}
    for key, values in change_tensors(tensors).items():
        kind = Type.Q8_0 if key in quantised else Type.F32
        writer.add_tensor(key, gguf.quantize(np.ascontiguousarray(values), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_qwen3_5_as_ollama_and_older_converters_write_it(expected, tmp_path, backend):
    def settings(own):
        del own["qwen35.attention.recurrent_layers"]
        return own | {
            "qwen35.attention.head_count_kv": [0, 1, 0, 1],
            "qwen35.ssm.v_head_reordered": True,
            "qwen35.rope.mrope_interleaved": True,
            "qwen35.vision.block_count": 1,
        }

    def tensors(named):
        for at in ("blk.0.", "blk.2."):
            both, rates = (
                named.pop(at + "attn_qkv_gate.weight"),
                named.pop(at + "ssm_beta_alpha.weight"),
            )
            named[at + "attn_qkv.weight"], named[at + "attn_gate.weight"] = both[:-96], both[-96:]
            named[at + "ssm_beta.weight"], named[at + "ssm_alpha.weight"] = rates[:4], rates[4:]
            named[at + "ssm_dt"] = named.pop(at + "ssm_dt.bias")
        return named | dict.fromkeys(("v.norm.weight", "mtp.norm.weight"), np.ones(8, np.float32))

    path = rewritten("qwen3.5", tmp_path / "model.gguf", settings, tensors)
    logits = all_logits(load_engine(GgufTensors(path), backend), IDS)
    assert_allclose(logits[ROWS], expected["qwen3.5.logits"], atol=2e-4)


def test_a_layer_that_only_guesses_ahead_is_passed_over(tmp_path):
    more = {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    guessing = {"blk.4.nextn.enorm.weight": np.ones(32, np.float32)}
    path = rewritten(
        "qwen3.5", tmp_path / "model.gguf", lambda own: own | more, lambda own: own | guessing
    )
    assert GgufTensors(path).config == GgufTensors(HERE / "gguf/qwen3.5.gguf").config


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("gemma4", {"gemma4.expert_count": 128}, "mixture of experts"),
        ("gemma4", {"gemma4.attention.head_count_kv": [2, 2, 1, 2, 1]}, "attention_k_eq_v"),
        ("gemma4", {"gemma4.rope.dimension_count_swa": 4}, "dimension_count_swa"),
        ("qwen3.5", {"qwen35.ssm.conv_kernel": 3}, "linear_conv_kernel_dim"),
        ("qwen3.5", {"qwen35.ssm.v_head_reordered": False}, "v_head_reordered"),
    ],
)
def test_a_gguf_setting_is_refused_by_name(tmp_path, name, change, named):
    with pytest.raises(InputError, match=named):
        GgufTensors(rewritten(name, tmp_path / "model.gguf", lambda own: own | change))


def test_rows_of_a_quantised_table(folder_of, tmp_path):
    path = rewritten("gemma4", tmp_path / "model.gguf", quantised=["per_layer_token_embd.weight"])
    table = Checkpoint(folder_of("gemma4")).read(TABLE, (265, 160)).astype(np.float32)
    rows = np.array([264, 0, 7, 7])
    wanted = gguf.dequantize(gguf.quantize(table, Type.Q8_0), Type.Q8_0)[rows]
    assert_array_equal(GgufTensors(path).open_rows(TABLE, table.shape)(rows), wanted)


def test_the_per_layer_table_is_never_loaded(tmp_path):
    large = {"vocab_size": 20_000, "vocab_size_per_layer_input": 20_000}
    fields = MODELS["gemma4"].fields
    text = fields["text_config"] | large | {"hidden_size_per_layer_input": 192}
    tensors = Checkpoint(Published(fields | {"text_config": text}).save(tmp_path))
    tracemalloc.start()
    all_logits(load_engine(tensors, "numpy"), IDS[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "model.safetensors").stat().st_size / 2


def test_a_replaced_file_is_still_read_and_an_overwritten_one_is_refused(tmp_path):
    weights = MODELS["gemma4"].save(tmp_path) / "model.safetensors"
    first, second = (load_engine(Checkpoint(tmp_path), "numpy") for _ in range(2))
    logits = all_logits(first, IDS[:5])
    weights.rename(old := tmp_path / "old")
    weights.write_bytes(b"another model")
    assert_array_equal(all_logits(first, IDS[:5]), logits)
    os.truncate(old, 100)
    with pytest.raises(InputError, match="has changed since it was loaded"):
        all_logits(second, IDS[:5])


def test_scalars_of_the_part_for_sound_are_passed_over(expected, tmp_path):
    weights = MODELS["gemma4"].save(tmp_path) / "model.safetensors"
    scalar = {"model.audio_tower.layers.0.input_max": np.array(3, np.float32)}
    save_file(load_file(weights) | scalar, weights)
    logits = all_logits(load_engine(Checkpoint(tmp_path), "numpy"), IDS)
    assert_allclose(logits[ROWS], expected["gemma4.logits"], atol=2e-4)


def test_an_adapters_patterns_name_the_wrappers_modules(folder_of, tmp_path):
    module = "model.language_model.layers.0.self_attn.q_proj"
    down, up = np.ones((2, 48), np.float32), np.ones((64, 2), np.float32)
    factors = {
        f"base_model.model.{module}.lora_{at}.weight": one
        for at, one in zip("AB", (down, up), strict=True)
    }
    save_file(factors, tmp_path / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "alpha_pattern": {module: 6}}
    (tmp_path / "adapter_config.json").write_text(json.dumps(settings))
    base, wanted = (
        Checkpoint(folder_of("qwen3-vl")),
        ("model.layers.0.self_attn.q_proj.weight", (64, 48)),
    )
    change = MergedTensors(base, tmp_path).read(*wanted) - base.read(*wanted).astype(np.float32)
    assert_allclose(change, 6, atol=1e-5)
