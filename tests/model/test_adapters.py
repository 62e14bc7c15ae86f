"""LoRA adapters that peft saved, against the logits that make_adapter_reference.py stores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from heedmap.errors import InputError
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.passes import all_logits
from tests.engine.small_models import IDS, LLAMA, MODELS, SmallModel, save_with_tokenizer
from tests.model.sample_tokenizers import byte_level, install

ADAPTERS = Path(__file__).parents[1] / "data/adapters"
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture
def adapter(tmp_path):
    """Copies an adapter beside the base that it names, with some settings changed."""

    def copy(name="llama.usual", **changes):
        save_with_tokenizer(tmp_path / "base", MODELS[name.partition(".")[0]])
        folder = shutil.copytree(ADAPTERS / name, tmp_path / "tuned")
        settings = folder / "adapter_config.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | changes))
        return folder

    return copy


def load(folder, backend="numpy"):
    return load_model(ModelOptions(str(folder), backend))


def last_logits(folder, backend="numpy"):
    return all_logits(load(folder, backend).engine, IDS)[-1]


@pytest.mark.parametrize("name", sorted(path.name for path in ADAPTERS.iterdir()))
def test_an_adapter_matches_peft(adapter, tmp_path, name):
    folder = adapter(name)
    expected = np.load(folder / "logits.npy")
    assert_allclose(last_logits(folder), expected, atol=2e-4)
    assert np.abs(last_logits(tmp_path / "base") - expected).max() > 0.05


@pytest.mark.parametrize("backend", ["cpu", "wgsl"])
def test_changed_and_unchanged_matrices_run_together_on_every_back_end(adapter, backend):
    folder = adapter()
    assert_allclose(last_logits(folder, backend), np.load(folder / "logits.npy"), atol=2e-4)


def test_an_adapter_beside_full_weights_is_applied_to_those(adapter, tmp_path):
    folder = adapter(base_model_name_or_path="not/there/at/all")
    shutil.copytree(tmp_path / "base", folder, dirs_exist_ok=True)
    assert_allclose(last_logits(folder), np.load(folder / "logits.npy"), atol=2e-4)


def test_an_adapter_brings_its_own_tokenizer_and_template(adapter):
    folder = adapter()
    assert not load(folder).tokenizer.has_template
    install(folder, byte_level(), eos_token="<end>", chat_template="{{ messages[0].content }}")
    tokenizer = load(folder).tokenizer
    assert tokenizer.has_template and tokenizer.end_ids == {tokenizer.special_ids["<end>"]}


def test_an_adapter_may_have_added_tokens_and_resized_the_embedding(adapter, tmp_path):
    folder, larger = (
        adapter(),
        SmallModel(LLAMA | {"vocab_size": 340, "tie_word_embeddings": False}),
    )
    tensors, saved = larger.tensors(), {}
    for module in ("model.embed_tokens", "lm_head"):
        trained, at = tensors[f"{module}.weight"], f"base_model.model.{module}"
        saved |= {f"{at}.weight": trained, f"{at}.modules_to_save.weight": trained.copy()}
        saved[f"{at}.original_module.weight"] = np.zeros_like(trained)
    save_file(saved, folder / WEIGHTS)
    whole = SmallModel(MODELS["llama"].fields | larger.fields)
    assert_allclose(last_logits(folder), last_logits(save_with_tokenizer(tmp_path / "all", whole)))


def test_a_change_to_the_adapter_or_to_its_base_is_noticed(adapter, tmp_path):
    folder = adapter()
    for file in (folder / WEIGHTS, tmp_path / "base/model.safetensors"):
        before = load(folder)
        save_file({name: 2 * values for name, values in load_file(file).items()}, file)
        assert before.files.changed() and not load(folder).info.same_weights(before.info)


@pytest.mark.parametrize(
    "change",
    [
        {"use_dora": True},
        {"lora_bias": True},
        {"layer_replication": [[0, 2], [1, 2]]},
        {"trainable_token_indices": [3]},
        {"alora_invocation_tokens": [3]},
        {"target_parameters": ["mlp.up_proj.weight"]},
        {"a_setting_of_next_year": 1},
        {"peft_type": "IA3"},
        {"task_type": "SEQ_CLS"},
        {"init_lora_weights": "pissa"},
        {"revision": "step1000"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(adapter, change):
    with pytest.raises(InputError, match=f"adapter_config.json sets {next(iter(change))}"):
        load(adapter(**change))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"base_model_name_or_path": None}, "names no base model"),
        ({"base_model_name_or_path": "/content/drive/base"}, "no folder.*base_model_name_or_path"),
        ({"r": 4}, "lora_A.weight has the shape"),
    ],
)
def test_an_adapter_that_does_not_fit_says_why(adapter, change, cause):
    with pytest.raises(InputError, match=cause):
        load(adapter(**change))


def test_no_tensor_of_an_adapter_is_passed_over(adapter):
    folder = adapter()
    tensors = load_file(folder / WEIGHTS)
    save_file({name.replace(".1.", ".7."): one for name, one in tensors.items()}, folder / WEIGHTS)
    with pytest.raises(InputError, match=r"layers\.7\..*has no place for"):
        load(folder)


def test_an_adapter_on_a_quantised_base_is_told_which_base_to_name(adapter, tmp_path):
    folder = adapter(base_model_name_or_path="small-unsloth-bnb-4bit")
    config = (tmp_path / "base").rename(tmp_path / "small-unsloth-bnb-4bit") / "config.json"
    quantised = {"quantization_config": {"quant_method": "bitsandbytes"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantised))
    with pytest.raises(InputError, match=r"quantised copy.*such as small\. .*adapter_config\.json"):
        load(folder)


def test_a_pickled_adapter_is_never_opened(adapter):
    folder = adapter()
    (folder / WEIGHTS).rename(folder / "adapter_model.bin")
    with pytest.raises(InputError, match=r"only adapter_model\.bin"):
        load(folder)
