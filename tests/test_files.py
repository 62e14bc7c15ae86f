"""A file that is replaced keeps all but its contents, and no partial file outlives its writer."""

import os
import stat
import threading

import pytest

from heedmap.errors import InputError
from heedmap.files import atomic_write, make_private, private_folder, remove_partial_files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and signals")


def write(path, text="new"):
    with atomic_write(path) as scratch:
        scratch.write_text(text)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("kept", [0o600, 0o640, 0o664, 0o755])
def test_the_mode_stays_and_nobody_else_reads_the_partial_file(tmp_path, kept):
    path = tmp_path / "run.heed"
    path.touch()
    path.chmod(kept)
    with atomic_write(path) as scratch:
        assert mode(scratch) == 0o600
        scratch.write_text("new")
    assert (mode(path), path.read_text()) == (kept, "new")


def test_a_new_file_gets_the_usual_mode(tmp_path):
    write(tmp_path / "ours")
    (tmp_path / "usual").touch()
    assert mode(tmp_path / "ours") == mode(tmp_path / "usual")


@pytest.mark.parametrize("exists", [True, False])
def test_a_chain_of_links_stays_and_its_target_is_written(tmp_path, exists):
    target = tmp_path / "paper" / "figure.png"
    target.parent.mkdir()
    if exists:
        target.write_text("old")
    (tmp_path / "first.png").symlink_to("paper/figure.png")
    (tmp_path / "second.png").symlink_to("first.png")
    write(tmp_path / "second.png")
    assert (tmp_path / "second.png").is_symlink() and (tmp_path / "first.png").is_symlink()
    assert list(target.parent.iterdir()) == [target] and target.read_text() == "new"


def test_a_link_into_a_missing_folder_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("gone/figure.png")
    with pytest.raises(InputError, match="gone does not exist"):
        write(tmp_path / "link")


def test_a_named_pipe_is_written_into(tmp_path):
    pipe, received = tmp_path / "pipe.json", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    write(pipe)
    reader.join(10)
    assert received == ["new"] and pipe.is_fifo()


def test_what_a_kill_left_goes_once_it_is_old(tmp_path):
    for name in (".heedmap-0123abcd.npy", ".heedmap-notes.txt"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / ".heedmap-4567abcd.npy").touch()
    write(tmp_path / "ours")
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"ours", ".heedmap-notes.txt", ".heedmap-4567abcd.npy"}


def test_a_private_file_is_its_owners_from_the_start_whatever_was_there(tmp_path):
    (tmp_path / "old").touch(0o644)
    for path in (tmp_path / "new", tmp_path / "old"):
        with atomic_write(path, private=True) as scratch:
            assert mode(scratch) == 0o600
        assert mode(path) == 0o600


def test_what_exists_is_tightened(tmp_path):
    (tmp_path / "old").mkdir(0o755)
    (tmp_path / "file").touch(0o444)
    for name in ("old", "a/new"):
        private_folder(tmp_path / name)
        assert mode(tmp_path / name) == 0o700
    make_private(tmp_path / "file")
    make_private(tmp_path / "missing")
    assert mode(tmp_path / "file") == 0o400


def test_a_hurried_exit_takes_what_is_being_written(tmp_path):
    with pytest.raises(SystemExit), atomic_write(tmp_path / "figure.png"):
        remove_partial_files()
        assert list(tmp_path.iterdir()) == []
        raise SystemExit


def test_any_name_that_fits_can_be_written(tmp_path):
    path = tmp_path / f"v1.{'n' * 240}"
    with atomic_write(path) as scratch:
        scratch.write_text("whole")
    assert path.read_text() == "whole"
