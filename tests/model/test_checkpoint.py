"""A damaged model folder gives a message that names the file or the tensor."""

import codecs
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.engine.backends import load_engine
from heedmap.errors import InputError
from heedmap.model.checkpoint import Checkpoint
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.passes import all_logits
from tests.engine.small_models import MODELS, save_with_tokenizer

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 269060552\n"
INDEX = "model.safetensors.index.json"
NEEDED = [
    ("llama", "config.json"),
    ("llama", "tokenizer.json"),
    ("llama", "model.safetensors"),
    ("llama3", "model-1.safetensors"),
    ("llama3", INDEX),
]


def load(folder):
    return load_model(ModelOptions(str(folder), "numpy"))


@pytest.mark.parametrize(("model", "file"), NEEDED)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:-1], "cut off"),
        (lambda data: b"", "cut off"),
        (lambda data: LFS_POINTER, "Git LFS pointer"),
        (lambda data: b"<!DOCTYPE html><title>Sign in</title>", "damaged|not a safetensors file"),
    ],
    ids=["halved", "a byte short", "empty", "pointer", "web page"],
)
def test_a_damaged_file_is_named(tmp_path, model, file, damage, cause):
    save_with_tokenizer(tmp_path, MODELS[model])
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(InputError, match=f"{file} .*({cause})"):
        load(tmp_path)


@pytest.mark.parametrize(("model", "file"), NEEDED)
def test_a_missing_file_is_named(tmp_path, model, file):
    save_with_tokenizer(tmp_path, MODELS[model])
    (tmp_path / file).unlink()
    with pytest.raises(InputError, match="(has no|lacks) " + file.removesuffix(".index.json")):
        load(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: None, "lack the tensor model.layers.1.mlp.up_proj.weight"),
        (lambda values: values[:-1], r"up_proj.weight has the shape \[199, 72\].*\[200, 72\]"),
        (lambda values: values.astype(np.int8), "up_proj.weight is I8"),
    ],
)
def test_a_wrong_tensor_is_named(tmp_path, change, cause):
    tensors, name = MODELS["llama"].tensors(), "model.layers.1.mlp.up_proj.weight"
    if (changed := change(tensors.pop(name))) is not None:
        tensors[name] = changed
    with pytest.raises(InputError, match=cause):
        load(save_with_tokenizer(tmp_path, tensors=tensors))


@pytest.mark.parametrize("count", [1, 3])
def test_a_config_with_another_number_of_layers_is_refused(tmp_path, count):
    save_with_tokenizer(tmp_path)
    fields = MODELS["llama"].fields | {"num_hidden_layers": count}
    (tmp_path / "config.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match=f"model.layers.{min(count, 2)}."):
        load(tmp_path)


def test_a_head_that_is_called_tied_must_equal_the_embedding(tmp_path):
    tensors = MODELS["llama"].tensors()
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
    load(save_with_tokenizer(tmp_path / "equal", tensors=tensors))
    tensors["lm_head.weight"][-1, -1] *= 2
    with pytest.raises(InputError, match="tie_word_embeddings"):
        load(save_with_tokenizer(tmp_path / "different", tensors=tensors))


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name.replace("model.embed_tokens", "lm_head"),
        lambda name: f"_orig_mod.{name}",
        lambda name: f"base_model.model.{name}",
        lambda name: f"module._orig_mod.{name}",
        lambda name: name.replace(".mlp.", "._orig_mod.mlp."),
    ],
    ids=["only the head", "compiled", "peft", "parallel and compiled", "compiled by layer"],
)
def test_tensors_are_found_under_the_names_that_training_leaves(tmp_path, whole, rename):
    tensors = {rename(name): values for name, values in MODELS["llama"].tensors().items()}
    engine = load(save_with_tokenizer(tmp_path, tensors=tensors)).engine
    assert (all_logits(engine, [1, 2, 3]) == whole[2]).all()


def test_pickled_weights_are_never_opened(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    save_with_tokenizer(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(Touches()))
    with pytest.raises(InputError, match=r"only pytorch_model\.bin"):
        load(tmp_path)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("shard", ["../other/model.safetensors", "weights.bin"])
def test_an_index_lists_only_safetensors_files_beside_it(tmp_path, shard):
    MODELS["llama"].save(tmp_path / "other")
    folder = MODELS["llama3"].save(tmp_path / "model")
    (folder / INDEX).write_text(json.dumps({"weight_map": {"lm_head.weight": shard}}))
    with pytest.raises(InputError, match="not a safetensors file beside it"):
        Checkpoint(folder)


@pytest.mark.parametrize("size", [90 << 20, 2**63])
def test_an_oversized_header_is_refused_unread(tmp_path, monkeypatch, size):
    MODELS["llama"].save(tmp_path)
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(size.to_bytes(8, "little") + b"{")
        file.truncate(100 << 20)
    monkeypatch.setattr("heedmap.model.checkpoint.safe_open", None)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="header is too large"):
            Checkpoint(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")],
    ids=["Notepad", "PowerShell"],
)
def test_a_config_saved_on_windows_reads_the_same(tmp_path, mark, encoding):
    expected = Checkpoint(MODELS["llama"].save(tmp_path)).config
    text = json.dumps(MODELS["llama"].fields, indent=2).replace("\n", "\r\n")
    (tmp_path / "config.json").write_bytes(mark + text.encode(encoding))
    assert Checkpoint(tmp_path).config == expected


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = MODELS["llama"].save(tmp_path_factory.mktemp("damaged"))
    logits = all_logits(load_engine(Checkpoint(folder), "numpy"), [1, 2, 3])
    return folder, (folder / "model.safetensors").read_bytes(), logits


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.data())
def test_any_damage_to_a_header_or_a_length_gives_a_clean_error_or_the_same_model(whole, data):
    folder, original, logits = whole
    header_end = 8 + int.from_bytes(original[:8], "little")
    at = data.draw(st.integers(0, header_end - 1))
    patch = data.draw(
        st.binary(max_size=3) | st.text('0123456789"[],F', max_size=3).map(str.encode)
    )
    patched = (
        original[:at] + patch[: header_end - at] + original[min(at + len(patch), header_end) :]
    )
    length = data.draw(st.none() | st.integers(0, len(original)))
    (folder / "model.safetensors").write_bytes(patched[:length])
    try:
        engine = load_engine(Checkpoint(folder), "numpy")
    except InputError as error:
        assert "model.safetensors" in str(error) or "lack the tensor" in str(error)
    else:
        assert (all_logits(engine, [1, 2, 3]) == logits).all()
