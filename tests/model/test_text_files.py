import codecs
import io
import sys

import pytest

from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.text.files import LARGEST_BYTES, read_prompt_file, read_text_blocks

TEXT = "“Café” costs €3.\n\n  Seán’s  line "
WINDOWS = (TEXT + "\n").replace("\n", "\r\n")


def read(tmp_path, data, encoding=None):
    (tmp_path / "prompt.txt").write_bytes(data)
    notices = []
    reporter = Reporter(notice=notices.append)
    return read_prompt_file(str(tmp_path / "prompt.txt"), reporter, encoding), notices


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


@pytest.mark.parametrize("encoding", ["Windows-1252", "utf-16-le", "utf-16-be"])
def test_a_guessed_encoding_is_named(tmp_path, encoding):
    text, (notice,) = read(tmp_path, WINDOWS.encode(encoding))
    assert text == TEXT
    assert encoding in notice


@pytest.mark.parametrize("text", ["It’s £5 – ok?", "Café", "é", "Déjà vu!", "Größe", "¿Qué?"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_short_western_texts_are_read_rightly(tmp_path, text, encoding):
    assert read(tmp_path, text.encode(encoding))[0] == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Привет, как дела?", "cp1251"), ("今天天气很好", "gbk"), ("こんにちは", "shift_jis")],
)
def test_another_encoding_is_read_when_named_and_shown_when_not(tmp_path, text, encoding):
    assert read(tmp_path, text.encode(encoding), encoding) == (text, [])
    garbled, (notice,) = read(tmp_path, text.encode(encoding))
    assert garbled in notice
    assert "--encoding" in notice


@pytest.mark.parametrize("encoding", ["klingon", "base64", "a\0b"])
def test_what_is_no_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(InputError, match="is not an encoding"):
        read(tmp_path, b"Hi", encoding)


@pytest.mark.parametrize("text", ["", "\x1b[31mréd\x1b[0m"])
def test_empty_files_and_coloured_output_are_text(tmp_path, text):
    assert read(tmp_path, text.encode()) == (text, [])


@pytest.mark.parametrize("seam", ["é", "\r\n"])
def test_blocks_join_up(tmp_path, seam):
    text = "é" + "a" * (LARGEST_BYTES - 3) + seam + "the end"
    (tmp_path / "long.txt").write_bytes(text.encode())
    blocks = list(read_text_blocks(tmp_path / "long.txt", SILENT, None))
    assert len(blocks) == 2
    assert "".join(blocks) == text.replace("\r", "")


def test_bytes_that_windows_1252_lacks_name_the_option(tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, "こんにちは世界".encode("shift_jis"))


def test_only_the_final_line_end_is_dropped(tmp_path):
    assert read(tmp_path, b"Hi\n\n")[0] == "Hi\n"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(WINDOWS.encode("utf-16"))))
    assert read_prompt_file("-") == TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "save it as plain text"),
        (b"one\0two\0\0three four five", "not a text file"),
        ("然后我们".encode()[:-1], "not valid utf-8 at byte 10"),
        ("Hello".encode("utf-16")[:-1], "not valid UTF-16"),
        (b"word " * 300_000, "over 1,048,576 bytes, the limit"),
    ],
    ids=["png", "nul", "cut-utf-8", "cut-utf-16", "large"],
)
def test_what_is_not_a_prompt_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"prompt.txt.*{cause}"):
        read(tmp_path, data)


@pytest.mark.parametrize("name", ["missing.txt", "."])
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"Cannot read .*{tmp_path.name}"):
        read_prompt_file(str(tmp_path / name))
