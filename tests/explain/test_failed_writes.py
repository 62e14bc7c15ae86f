"""However a write fails, there is an error, and the earlier file is whole."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from heedmap.api.exports import Export
from heedmap.errors import Cancelled, HeedmapError, InputError
from heedmap.progress import Reporter
from heedmap.storage.data_files import write_attention, write_steering
from heedmap.storage.saved import load, save


def write_json(run, path):
    Export(run).write(path, kind=".json")


EVERY_WRITER = pytest.mark.parametrize("write", [save, write_attention, write_steering, write_json])
LARGE_WRITERS = pytest.mark.parametrize("write", [save, write_attention])
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")
SAVED = Path(__file__).parents[1] / "data/run-v1.heed"
NOBODY = 65534


@pytest.fixture
def earlier():
    # Not under tmp_path, which other users cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "earlier"
        path.write_text("whole")
        yield path


def assert_untouched(path):
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "whole"


@EVERY_WRITER
def test_a_missing_folder(full_run, tmp_path, write):
    with pytest.raises(InputError, match="gone does not exist"):
        write(full_run, tmp_path / "gone/out")


@POSIX
@EVERY_WRITER
def test_a_read_only_folder(full_run, earlier, write):
    earlier.parent.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)  # root may write anywhere
    try:
        with pytest.raises(HeedmapError, match="Permission denied"):
            write(full_run, earlier)
    finally:
        os.seteuid(user)
    assert_untouched(earlier)


@POSIX
@EVERY_WRITER
def test_a_disk_that_fills_in_mid_write(full_run, earlier, write):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(HeedmapError, match=r"Cannot write .*too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        try:
            write(full_run, earlier)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_untouched(earlier)


@LARGE_WRITERS
def test_free_space_is_checked_first(full_run, earlier, monkeypatch, write):
    usage = shutil.disk_usage(earlier.parent)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(HeedmapError, match=r"it needs .* MB, and the disk has"):
        write(full_run, earlier)
    assert_untouched(earlier)


@LARGE_WRITERS
def test_a_cancel(full_run, earlier, write):
    pieces = iter(range(3))

    def check():
        if next(pieces, None) is None:
            raise Cancelled

    with pytest.raises(Cancelled):
        write(full_run, earlier, Reporter(check=check))
    assert_untouched(earlier)


def test_a_kill_in_mid_save(tmp_path):
    script = """
import itertools, sys
from pathlib import Path
from heedmap.storage.saved import load, save
from heedmap.progress import Reporter
path, pieces = Path(sys.argv[1]), itertools.count()
save(load(path), path, Reporter(check=lambda: next(pieces) == 20 and input("saving\\n")))
"""
    path = Path(shutil.copy(SAVED, tmp_path))
    command = [sys.executable, "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saver:
        assert saver.stdout.readline().strip() == b"saving"
        saver.kill()
        saver.wait()
    (scratch,) = set(tmp_path.iterdir()) - {path}
    save(load(SAVED), whole := tmp_path / "whole.heed")
    assert 0 < scratch.stat().st_size < whole.stat().st_size
    assert path.read_bytes() == SAVED.read_bytes() and load(path).newest("steering")
