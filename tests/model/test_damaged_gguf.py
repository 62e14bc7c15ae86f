"""A damaged GGUF file gives a clean error, and one past a limit is refused before it is read."""

import struct
import tracemalloc

import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.model.gguf import file as gguf_file
from heedmap.runs.model import ModelOptions, load_model
from tests.engine.small_models import save_with_tokenizer
from tests.model.gguf_files import SMALL, write_gguf

SEEDED = settings(derandomize=True, deadline=None, max_examples=250, database=None)
ODD_VALUES = [0, 1, 3, 2**31 - 1, -1, 0.5, float("nan"), "", "text", True, [1, 2], ["a"], [0.5]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    for name in ("gemma3", "neox"):
        save_with_tokenizer(folder / name, SMALL[name])
    write_gguf(folder / "neox", folder / "whole.gguf", Type.Q8_0)
    return folder


def loads_or_names_the_file(path):
    try:
        load_model(ModelOptions(str(path), "numpy"))
    except InputError as error:
        assert path.name in str(error) and len(str(error)) < 700
        return False
    return True


@SEEDED
@given(st.data())
def test_any_damage_to_the_header(folder, data):
    whole = (folder / "whole.gguf").read_bytes()
    # The settings come first, and the list of tensors last. Between them lies the vocabulary.
    tensors_at, end = whole.index(b"tokenizer.ggml.merges"), whole.rindex(b".weight") + 40
    at = data.draw(st.integers(0, 700) | st.integers(tensors_at, end) | st.integers(0, end))
    patch = data.draw(st.binary(min_size=1, max_size=8) | st.sampled_from([b"\xff" * 8, bytes(4)]))
    (folder / "damaged.gguf").write_bytes(whole[:at] + patch + whole[at + len(patch) :])
    loads_or_names_the_file(folder / "damaged.gguf")


@settings(SEEDED, max_examples=40)
@given(st.floats(0, 0.999))
def test_a_file_that_is_cut_off_anywhere_is_refused(folder, share):
    whole = (folder / "whole.gguf").read_bytes()
    (folder / "short.gguf").write_bytes(whole[: int(len(whole) * share**4)])
    assert not loads_or_names_the_file(folder / "short.gguf")


@settings(SEEDED, max_examples=50)
@given(st.sampled_from(["gemma3", "neox"]), st.integers(0, 99), st.sampled_from(ODD_VALUES))
def test_any_setting_with_a_wrong_value(folder, name, index, value):
    def edit(writer):
        stored = writer.kv_data[0]
        key = list(stored)[index % len(stored)]
        del stored[key]
        writer.add_key_value(key, value, GGUFValueType.get_type(value))

    loads_or_names_the_file(write_gguf(folder / name, folder / "odd.gguf", edit=edit))


def _header(tensors, count, *rest):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, count) + b"".join(rest)


KEY = struct.pack("<Q", 1) + b"k"


@pytest.mark.parametrize(
    ("header", "what"),
    [
        (_header(gguf_file.MOST_TENSORS + 1, 0), "tensors"),
        (_header(0, gguf_file.MOST_SETTINGS + 1), "settings"),
        (_header(0, 1, KEY, struct.pack("<IIQ", 9, 8, gguf_file.MOST_ITEMS + 1)), "items"),
        (_header(0, 1, KEY, struct.pack("<IQ", 8, gguf_file.LARGEST_HEADER)), "bytes of header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_refused_unread(tmp_path, header, what):
    with (tmp_path / "large.gguf").open("wb") as file:
        file.write(header)
        file.truncate(100 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{what}.*the limit is"):
            gguf_file.GgufFile(tmp_path / "large.gguf")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
