"""Saved runs that are cut off, altered, newer or inconsistent."""

import hashlib
import json
import tracemalloc
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from heedmap.errors import InputError
from heedmap.explain.aligned_maps import head_changes
from heedmap.progress import SILENT, Reporter
from heedmap.report.documents import comparison_report
from heedmap.storage.saved import load
from heedmap.storage.saved.container import read_container, write_container

SOURCE = Path(__file__).parents[1] / "data/comparison-v1.heed"
WHOLE = SOURCE.read_bytes()
DATA_START = 8 + int.from_bytes(WHOLE[:8], "little")
QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "bad.heed"


def with_header(change):
    """The file with another header, and a checksum that matches."""
    header = json.loads(WHOLE[8:DATA_START])
    header["__metadata__"]["heedmap.sha256"] = "0" * 64
    change(header)
    text = json.dumps(header).encode()
    data = len(text).to_bytes(8, "little") + text + WHOLE[DATA_START:]
    return data.replace(b"0" * 64, hashlib.sha256(data).hexdigest().encode(), 1)


def write_changed(path, place, value):
    document, tensors, version = read_container(SOURCE, SILENT)
    reduce(getitem, place[:-1], document)[place[-1]] = value
    write_container(path, document, tensors, SILENT, version)


DAMAGE = {
    "is empty": b"",
    "is cut off. Copy": WHOLE[:5],
    "is cut off: it has 500 bytes": WHOLE[:500],
    f"is cut off: .* needs at least {len(WHOLE):,}": WHOLE[:-1],
    "goes on after its last tensor": WHOLE + b"\n",
    "altered: its checksum": WHOLE[:-1] + bytes([WHOLE[-1] ^ 1]),
    "damaged or was altered: its checksum": WHOLE.replace(b"Be brief.", b"Be terse."),
    "newer format 99.*Update": with_header(
        lambda h: h["__metadata__"].update({"heedmap.format": "99"})
    ),
    "format version is unreadable": WHOLE.replace(b'format":"1"', b'format":"x"'),
    "header claims 1,099,511,627,776 bytes": (2**40).to_bytes(8, "little") + WHOLE[8:],
    "not valid JSON": (100_005).to_bytes(8, "little") + b'{"a":' + b"[" * 100_000,
    "is not a saved run": b"\x80\x04\x95 a pickle, or any other file",
    "keys does not lie where": with_header(lambda h: h["runs.0.keys"].update(shape=[2**30] * 4)),
    "Invalid enum value 'F64'": with_header(lambda h: h["runs.0.keys"].update(dtype="F64")),
    "is cut off: .* needs at least 4,": with_header(
        lambda h: h.update(
            huge={
                "dtype": "F32",
                "shape": [2**30],
                "data_offsets": [len(WHOLE) - DATA_START, len(WHOLE) - DATA_START + 2**32],
            }
        )
    ),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named_with_no_large_allocation(path, cause):
    path.write_bytes(DAMAGE[cause])
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"bad.heed .*{cause}"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_what_is_not_a_saved_run_is_named(tmp_path):
    save_file({"weight": np.zeros(3, np.float32)}, tmp_path / "model.heed")
    causes = {"model.heed": "but not a saved run", "gone.heed": "Cannot read", ".": "not a file"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load(tmp_path / name)


@QUICK
@given(at=st.integers(0, DATA_START) | st.integers(0, len(WHOLE) - 1), flip=st.integers(0, 255))
def test_any_changed_byte_and_any_cut_is_refused(path, at, flip):
    path.write_bytes(
        WHOLE[:at] + bytes([WHOLE[at] ^ flip]) + WHOLE[at + 1 :] if flip else WHOLE[:at]
    )
    with pytest.raises(InputError, match=r"bad\.heed"):
        load(path)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("runs", 0, "sinks"), [999], "sinks must be"),
        (("runs", 0, "queries"), "runs.1.queries", "queries must name a tensor"),
        (("runs", 0, "answer"), "", "token [0-9]+ lies outside its text"),
        (("runs", 0, "request", "heads_off"), [[2, 0]], "head that its model lacks"),
        (("runs", 0, "request", "top_p"), 7, "must be"),
        (("over_a", "run"), 0, "one wording's prompt to the other's answer"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(path, place, value, cause):
    write_changed(path, place, value)
    with pytest.raises(InputError, match=f"inconsistent: .*{cause}"):
        load(path)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("runs", 0, "steering", "words", 0, "spans"), [[0, 99]], "inside its prompt"),
        (("runs", 0, "lens", "ids"), [], "lacks the text of a guess"),
    ],
)
def test_a_result_that_contradicts_its_run_is_left_out(path, place, value, cause):
    write_changed(path, place, value)
    notices = []
    assert load(path, Reporter(notice=notices.append)).a.newest("roles")
    assert len(notices) == 1 and cause in notices[0]


def test_a_nan_is_refused(path):
    document, tensors, version = read_container(SOURCE, SILENT)
    tensors["runs.0.keys"][3, 1, 1, 5] = np.nan
    write_container(path, document, tensors, SILENT, version)
    with pytest.raises(InputError, match="keys holds a NaN"):
        load(path)


def test_a_field_that_a_later_version_adds_is_ignored(path):
    write_changed(path, ("runs", 0, "novelty"), {"any": "thing"})
    assert load(path).a.request.conversation.system == "Be brief."


def places_in(value, place=()):
    children = value.items() if isinstance(value, dict) else ()
    for key, child in enumerate(value[:2]) if isinstance(value, list) else children:
        yield (*place, key)
        yield from places_in(child, (*place, key))


@QUICK
@given(
    place=st.sampled_from(list(places_in(read_container(SOURCE, SILENT)[0]))),
    value=st.sampled_from([None, True, -1, 0, 1, 10**400, 0.5, "", "runs.0.keys", [], [[]], {}]),
)
def test_any_changed_field_is_refused_or_harmless(path, place, value):
    write_changed(path, place, value)
    try:
        comparison = load(path)
    except InputError:
        return
    json.dumps(comparison_report(comparison), allow_nan=False)
    assert np.isfinite(head_changes(comparison, own_answers=False, by_value=True)).all()
