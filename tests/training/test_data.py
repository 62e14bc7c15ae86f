"""Text and conversations, as people save them, become the right tokens or a clear error."""

import codecs
import json
import tracemalloc

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.text.files import LARGEST_BYTES
from heedmap.training import sources
from heedmap.training.sources import file_sources
from tests.training.small_runs import conversation_lines, finish, prose, start

TALK = conversation_lines(("Hi", "Hello"))
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["user", "assistant", "", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["messages", "role", "content"]), inner)
    ),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


def read(path, encoding=None, reporter=SILENT):
    return [item for one in file_sources([path], (), encoding, reporter) for item in one.read()]


def stored_tokens(training):
    training.close()
    return training.data.corpora[0].tokens.tolist()


@pytest.mark.parametrize("kind", ["chars", "bytes", "bpe:280"])
def test_the_stored_tokens_are_those_of_the_whole_text(text, out, kind, monkeypatch):
    monkeypatch.setattr(sources, "_PIECE", 50)
    whole = prose() + " 日本語 🙂  two  spaces\n\n\tand a tab"
    text.write_text(whole, encoding="utf-8")
    tokens = stored_tokens(start(out, text, tokenizer=kind))
    library = tokenizers.Tokenizer.from_file(str(out / "tokenizer.json"))
    assert tokens == library.encode(whole).ids
    assert library.decode(tokens) == whole
    sizes = {"chars": len(set(whole)), "bytes": 257, "bpe:280": 280}
    assert library.get_vocab_size() == sizes[kind]
    lengths = {"chars": len(whole), "bytes": len(whole.encode())}
    assert len(tokens) == lengths[kind] if kind in lengths else len(tokens) < len(whole) / 2


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n"), ("utf-8", "\r")],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    talks = conversation_lines(("Hi", "Hello"), ("A café?", "Oui")).replace("\\u00e9", "é")
    for name, content in (("text.txt", prose()), ("talks.jsonl", talks + "\n")):
        clean, saved = tmp_path / name, tmp_path / f"saved-{name}"
        clean.write_bytes(content.encode())
        saved.write_bytes(content.replace("\n", line_end).encode(encoding))
        assert read(saved) == read(clean) != []


@settings(max_examples=40, deadline=None)
@given(st.text(st.sampled_from("ab é\n\t🙂"), min_size=1).filter(str.strip), st.integers(1, 30))
def test_no_character_is_lost_between_pieces(scratch, content, size):
    (scratch / "text.txt").write_bytes(codecs.BOM_UTF8 + content.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_PIECE", size)
        assert "".join(read(scratch / "text.txt")) == content


@settings(max_examples=60, deadline=None)
@given(JSON.map(lambda value: json.dumps(value).encode()) | st.binary(max_size=40))
def test_any_line_is_a_conversation_or_an_error_that_names_the_file(scratch, line):
    (scratch / "talks.jsonl").write_bytes(TALK.encode() + line)
    try:
        talks = read(scratch / "talks.jsonl", "utf-8")
    except InputError as error:
        assert "talks.jsonl" in str(error)
    else:
        assert [message.content for message in talks[0].conversation.messages] == ["Hi", "Hello"]
        said = (message.content for talk in talks for message in talk.conversation.messages)
        assert all(isinstance(content, str) for content in said)


def test_a_bad_line_is_named_by_its_number(tmp_path):
    (tmp_path / "talks.jsonl").write_text(TALK + "\n" + TALK.replace("assistant", "robot"))
    with pytest.raises(InputError, match=r"talks.jsonl, line 3: .*robot"):
        read(tmp_path / "talks.jsonl")


def test_a_folder_gives_its_text_in_order_and_nothing_else(tmp_path):
    files = {"b.txt": "second", "a/z.md": "first", ".git/config": "hidden", "c.png": "\x89\0\0\1"}
    files |= {"model/model.safetensors": "x", "model/config.json": "{}", "empty.txt": ""}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    notices = []
    assert read(tmp_path, reporter=Reporter(notice=notices.append)) == ["first", "", "second"]
    assert len(notices) == 1 and "c.png is not a text file" in notices[0]


def test_a_run_inside_its_own_data_does_not_learn_from_itself(text):
    assert finish(start(text.parent / "run", text.parent)).data.record.originals.keys() == {
        str(text)
    }


def test_a_corpus_is_never_held_in_memory(text, out):
    with text.open("w", encoding="utf-8") as file:
        file.writelines(["0123456789abcde " * 2**16] * 16)
    tracemalloc.start()
    characters = sum(map(len, file_sources([text], (), "utf-8", SILENT)[0].read()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert characters == 16 * LARGEST_BYTES and peak < 8 * LARGEST_BYTES
    text.write_text(prose(), encoding="utf-8")
    assert isinstance(finish(start(out, text)).data.corpora[0].tokens, np.memmap)
