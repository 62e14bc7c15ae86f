"""`--from`: any family's weights and tokenizer, and conversations in which only answers count."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file, save_file

from heedmap.errors import HeedmapError, InputError
from heedmap.model.checkpoint import Checkpoint
from heedmap.progress import Reporter
from heedmap.runs.model import ModelOptions, load_model
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.sampler import unmarked
from tests.engine.passes import all_logits
from tests.engine.small_models import MODELS, save_with_tokenizer
from tests.model import gguf_files
from tests.training.small_runs import conversation_lines, files_of, finish, resume, start

FAMILIES = ["llama3", "qwen2", "qwen3", "gpt2", "mistral", "gemma3", "neox"]
ADAPTER = Path(__file__).parents[1] / "data/adapters/llama.usual"
BRIEF = {"context": 12, "batch": 2, "steps": 2}


@pytest.fixture
def talks(tmp_path):
    path = tmp_path / "talks.jsonl"
    path.write_text(conversation_lines(("Hi there", "Hello!", "Two and two?", "Four.")))
    return path


def only_example(training):
    """Its text, and the part that counts in the loss."""
    training.close()
    row = training.data.corpora[0].row(0, 0)
    library = tokenizers.Tokenizer.from_file(str(training.folder.path / "tokenizer.json"))
    return [library.decode(ids.tolist(), False) for ids in (unmarked(row), row[row >= 0])]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_starts_from_its_own_weights_and_resumes_exactly(family, text, tmp_path):
    base = save_with_tokenizer(tmp_path / "base", MODELS[family])
    before = files_of(tmp_path / "base")
    finish(start(tmp_path / "alone", text, base=base, rate=1e-4, **BRIEF))
    finish(start(tmp_path / "stopped", text, base=base, rate=1e-4, **BRIEF), until=1)
    resume(tmp_path / "stopped")
    weights = [files_of(tmp_path / run)["model.safetensors"] for run in ("alone", "stopped")]
    assert weights[0] == weights[1] and files_of(tmp_path / "base") == before
    original, tuned = Checkpoint(tmp_path / "base"), Checkpoint(tmp_path / "alone")
    assert tuned.config == original.config
    for name, weight in load_file(tmp_path / "alone/model.safetensors").items():
        # Adam moves a weight by about the rate in each step.
        assert 0 < np.abs(weight - original.read(name, weight.shape).astype(float)).max() < 2e-4


def test_only_the_answers_and_their_end_tokens_count_in_smollm2s_template(talks, out, tiny_folder):
    whole, counted = only_example(start(out, talks, base=str(tiny_folder)))
    assert whole == (
        "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
        "<|im_end|>\n<|im_start|>user\nHi there<|im_end|>\n<|im_start|>assistant\nHello!<|im_end|>"
        "\n<|im_start|>user\nTwo and two?<|im_end|>\n<|im_start|>assistant\nFour.<|im_end|>"
    )
    assert counted == "Hello!<|im_end|>Four.<|im_end|>"


def test_a_new_model_learns_to_answer_and_to_stop(heedmap, talks, out):
    training = start(out, talks, tokenizer="chars", context=48, width=32, steps=80, rate=0.02)
    assert only_example(training)[1] == "Hello!<|end|>Four.<|end|>"
    resume(out)
    answer = heedmap("run", "Hi there", "--model", out, "--backend=numpy", "--no-steer", "--json")
    assert answer.json["answer"] == "Hello!"


def test_a_model_without_a_template_learns_a_plain_one(talks, out, tmp_path):
    llama = MODELS["llama"]
    base = save_with_tokenizer(
        tmp_path / "base", replace(llama, fields=llama.fields | {"eos_token_id": 0})
    )
    notices = []
    training = start(out, talks, base=base, reporter=Reporter(notice=notices.append))
    training.close()
    whole, _ = Tokenizer.from_folder(out).spell(
        unmarked(training.data.corpora[0].row(0, 0)).tolist()
    )
    assert (
        whole == "User:\nHi there\nAssistant:\nHello!</s>User:\nTwo and two?\nAssistant:\nFour.</s>"
    )
    assert "has no chat template" in notices[0]


def test_conversations_that_are_cut_off_or_left_out_are_counted(talks, out):
    talks.write_text(conversation_lines(("a", "b"), ("a", "b" * 30), ("a" * 30, "b"), ("a",)))
    notices = []
    start(out, talks, tokenizer="chars", reporter=Reporter(notice=notices.append)).close()
    assert "2 of 4 conversations" in notices[0] and "1 of the 4 conversations" in notices[1]


def test_conversations_with_no_answer_are_refused(talks, out):
    talks.write_text(conversation_lines(("a",)))
    with pytest.raises(InputError, match=r"No conversation in talks\.jsonl has an answer"):
        start(out, talks)


def test_characters_that_the_base_lacks_are_named(text, tmp_path):
    finish(start(tmp_path / "base", text))
    text.write_text(text.read_text(encoding="utf-8") + "Zürich", encoding="utf-8")
    notices = []
    reporter = Reporter(notice=notices.append)
    start(tmp_path / "tuned", text, base=str(tmp_path / "base"), reporter=reporter).close()
    assert notices[0].endswith("lacks 3 of the characters in text.txt, which are left out: Ziü")


@pytest.mark.parametrize("kind", ["gguf", "adapter"])
def test_a_gguf_file_or_an_adapter_becomes_a_plain_folder(kind, text, out, tmp_path):
    if kind == "gguf":
        save_with_tokenizer(tmp_path / "base", gguf_files.SMALL["llama"])
        base = gguf_files.write_gguf(tmp_path / "base", tmp_path / "base.gguf", Type.Q8_0)
    else:
        save_with_tokenizer(tmp_path / "base")
        base = shutil.copytree(ADAPTER, tmp_path / "adapter")
    finish(start(out, text, base=str(base), rate=1e-9, **BRIEF))
    before, after = (load_model(ModelOptions(str(path), "numpy")) for path in (base, out))
    ids = before.tokenizer.encode("the café")
    assert after.tokenizer.encode("the café") == ids
    logits = [all_logits(model.engine, ids) for model in (before, after)]
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_a_damaged_base_is_not_blamed_on_the_rate(text, tmp_path):
    base = save_with_tokenizer(tmp_path / "base", MODELS["llama3"])
    for shard in Path(base).glob("*.safetensors"):
        save_file(
            {name: np.full_like(one, np.nan) for name, one in load_file(shard).items()}, shard
        )
    with pytest.raises(HeedmapError, match="before any update"):
        finish(start(tmp_path / "run", text, base=base, **BRIEF))
