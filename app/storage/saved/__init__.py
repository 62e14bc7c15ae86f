"""Saved runs and comparisons: .heed files, as docs/file-format.md defines them."""

from pathlib import Path

from heedmap.errors import InputError
from heedmap.explain.comparison import Comparison
from heedmap.explain.two_models import ModelComparison
from heedmap.progress import SILENT, Reporter
from heedmap.runs.run import Run, require_done
from heedmap.storage.saved.container import read_container, write_container
from heedmap.storage.saved.decoding import decode
from heedmap.storage.saved.encoding import encode
from heedmap.storage.saved.tensors import to_document

SUFFIX = ".heed"
Saved = Run | Comparison | ModelComparison


def save(subject: Saved, path: Path, reporter: Reporter = SILENT) -> None:
    """Write a .heed file.

    An earlier file at `path` stays whole unless this one is written to its end.
    """
    if isinstance(subject, Run):
        require_done(subject)
    write_container(path, *to_document(encode(subject)), reporter)


def load(path: Path, reporter: Reporter = SILENT) -> Saved:
    """Open a .heed file. That needs no model and no network."""
    document, tensors, version = read_container(path, reporter)
    try:
        return decode(document, tensors, version, reporter)
    except (ValueError, InputError) as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is inconsistent: {cause}. Save the run again.") from error
