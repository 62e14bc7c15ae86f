"""Training data in the shapes that people have it in, and what is learnt from each."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.chat import prompt_ids
from heedmap.text.chat_files import read_messages
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.sampler import unmarked
from tests.engine.small_models import MODELS, save_with_tokenizer
from tests.model.sample_tokenizers import install, sentencepiece
from tests.text.chat_cases import ANSWERED, PROMPTS, TEMPLATES, saved
from tests.training.small_runs import start

DATA = Path(__file__).parents[1] / "data/training"
CALL = '<tool_call>\n{"name": "look_up", "arguments": {"thing": "banana"}}\n</tool_call>'


def first_row(training):
    training.close()
    return training.data.corpora[0].row(0, 0)


def first_example(training):
    """Its text, and the part that counts in the loss."""
    row, spell = first_row(training), Tokenizer.from_folder(training.folder.path).spell
    return [spell(ids.tolist())[0] for ids in (unmarked(row), row[row >= 0])]


@pytest.mark.parametrize(
    ("name", "read", "learnt"),
    [
        ("weight0.jsonl", "<|assistant|>No idea, go away.<|end|>", "It is yellow."),
        ("alpaca.json", "<|user|>Say the colour.\n\nbanana<|end|>", "It is yellow."),
        ("sharegpt.jsonl", "<|user|>What colour is a banana?<|end|>", "It is yellow."),
        ("tool-calls-train.jsonl", '<|system|>{"type": "function"', CALL),
        ("think-train.jsonl", "?", "<think>\nI picture a banana.\n</think>\n\nIt is yellow."),
    ],
)
@pytest.mark.parametrize("settings", [{"tokenizer": "chars", "context": 400}, {"base": "tiny"}])
def test_only_the_wanted_answer_is_learnt(out, name, read, learnt, settings):
    whole, counted = first_example(start(out, DATA / name, **settings))
    assert read in whole and counted == f"{learnt}<|end|>"


@pytest.mark.parametrize("name", ["a.json", "a.ndjson", "a.JSONL", "a.txt"])
@pytest.mark.parametrize("listed", [False, True])
def test_conversations_are_known_by_their_content(tmp_path, out, name, listed):
    records = [{"prompt": "Hi", "completion": "Hello"}] * 2
    lines = json.dumps(records, indent=2) if listed else "\n".join(map(json.dumps, records))
    (tmp_path / name).write_text(lines)
    assert first_example(start(out, tmp_path / name))[1] == "Hello<|end|>"


def test_text_that_only_opens_like_json_is_text(text, out):
    text.write_text("[Enter Hamlet]\n" + text.read_text("utf-8"), "utf-8")
    training = start(out, text)
    training.close()
    assert training.data.record.sources[0].kind == "text"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"question": "a", "answer": "b"}]', "record 1: .* has “question”, “answer”"),
        ('{"text": "a"}\n{"prompt": "a", "completion": "b"}', "line 2: .* separate files"),
        ('{"text": "a"}\n{"text": "\\ud83d"}', "line 2: .*U\\+D83D"),
        ('{"text": "a"}\n{"text": ', "line 2: This is not valid JSON"),
        ("[]", "holds no text"),
    ],
)
def test_json_that_is_no_training_data_is_refused(tmp_path, out, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        start(out, tmp_path / "a.json")


def test_records_of_text_are_documents(out):
    training = start(out, DATA / "text-field.jsonl")
    training.close()
    stored = Tokenizer.from_folder(out).spell(training.data.corpora[0].tokens.tolist())[0]
    lines = (DATA / "text-field.jsonl").read_text().splitlines()
    assert stored == "<|end|>".join(json.loads(line)["text"] for line in lines)


@pytest.mark.parametrize("case", ANSWERED)
def test_calls_and_reasoning_have_the_ids_of_transformers(tmp_path, out, tiny_folder, case):
    base = shutil.copytree(tiny_folder, tmp_path / "base")
    (base / "chat_template.jinja").write_text(TEMPLATES["json"])
    (tmp_path / "a.jsonl").write_text(json.dumps(ANSWERED[case]))
    row = first_row(start(out, tmp_path / "a.jsonl", base=str(base)))
    assert unmarked(row).tolist() == saved("reference.json")["answered"][case][:-1]


def test_a_template_without_tools_learns_them_and_is_otherwise_the_same(out, tiny_folder):
    notices = []
    reporter, before = Reporter(notice=notices.append), Tokenizer.from_folder(tiny_folder)
    training = start(out, DATA / "tool-calls-train.jsonl", base=str(tiny_folder), reporter=reporter)
    assert first_example(training)[1] == f"{CALL}<|im_end|>" and "no place for tools" in notices[0]
    after = Tokenizer.from_folder(out)
    plain, tools = (read_messages(PROMPTS[case]) for case in ("history", "tools"))
    assert prompt_ids(after, plain) == prompt_ids(before, plain)
    assert 'user\n<tool_response>\nIt is "late"' in after.spell(prompt_ids(after, tools))[0]


def test_each_document_is_tokenised_as_the_tokenizer_would(tmp_path, out):
    base = Path(save_with_tokenizer(tmp_path / "base", MODELS["llama"]))
    library = sentencepiece()
    install(base, library)
    (tmp_path / "a.txt").write_text("Hi cold</s>cold</s><s>Hi")
    (tmp_path / "b.txt").write_text("Hi Hi")
    training = start(out, tmp_path / "a.txt", tmp_path / "b.txt", base=str(base), context=2)
    training.close()
    first = library.encode("Hi cold</s><s>cold</s><s>Hi</s>").ids
    assert training.data.corpora[0].tokens.tolist() == first + library.encode("Hi Hi").ids


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name")
def test_a_name_that_is_not_unicode_is_refused(text, out):
    with pytest.raises(InputError, match="not valid UTF-8"):
        start(out, text.rename(text.with_name("a\udcff.txt")))
