import codecs
import io
import sys

import pytest

from app.errors import InputError
from app.progress import Reporter
from app.text.prompt_file import read_prompt_file

TEXT = "“Café” costs €3.\n\n  Seán’s  line "
WINDOWS = (TEXT + "\n").replace("\n", "\r\n")


def read(tmp_path, data):
    (tmp_path / "prompt.txt").write_bytes(data)
    notices = []
    return read_prompt_file(str(tmp_path / "prompt.txt"), Reporter(notice=notices.append)), notices


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r").encode(),
        WINDOWS.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + WINDOWS.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + WINDOWS.encode("utf-16-be"),
        WINDOWS.encode("utf-32"),
    ],
    ids=["utf-8", "cr", "bom", "utf-16-le", "utf-16-be", "utf-32"],
)
def test_a_known_encoding_reads_without_a_notice(tmp_path, data):
    assert read(tmp_path, data) == (TEXT, [])


@pytest.mark.parametrize("encoding", ["Windows-1252", "UTF-16LE", "UTF-16BE"])
def test_a_guessed_encoding_is_named(tmp_path, encoding):
    text, (notice,) = read(tmp_path, WINDOWS.encode(encoding))
    assert text == TEXT
    assert encoding in notice


def test_only_the_final_line_end_is_dropped(tmp_path):
    assert read(tmp_path, b"Hi\n\n")[0] == "Hi\n"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(WINDOWS.encode("utf-16"))))
    assert read_prompt_file("-") == TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not a text file"),
        (b"one\0two\0\0three four five", "not a text file"),
        ("然后我们".encode()[:-1], "not valid UTF-8 at byte 10"),
        ("Hello".encode("utf-16")[:-1], "not valid UTF-16"),
        (b"word " * 300_000, "1,500,000 bytes, far past the limit of 8,192 tokens"),
    ],
    ids=["png", "nul", "cut-utf-8", "cut-utf-16", "large"],
)
def test_what_is_not_a_prompt_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"prompt.txt.*{cause}"):
        read(tmp_path, data)


@pytest.mark.parametrize("name", ["missing.txt", "."])
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"Cannot read the prompt file .*{tmp_path.name}"):
        read_prompt_file(str(tmp_path / name))
