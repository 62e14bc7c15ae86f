"""Fetching a model from the hub into the cache: Heedmap's only use of the network."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import httpx
from huggingface_hub import HfApi, constants, errors, hf_hub_url

from app.errors import HeedmapError
from app.model import folder
from app.model.cache import TEMPLATE_HOLDER, cache_folder, is_whole
from app.model.unavailable import ModelUnavailable, UnknownModel
from app.progress import Reporter

constants.HF_HUB_DISABLE_TELEMETRY = True
# Progress and cancelling happen between chunks. Xet transfers run in native code and have none.
constants.HF_HUB_DISABLE_XET = True
constants.DOWNLOAD_CHUNK_SIZE = 2**19
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

_TIMEOUT_SECONDS = 15


@dataclass
class _ByteCounter:
    """Stands in for the library's progress bar, and adds several files up to one total."""

    label: str
    total: int
    reporter: Reporter
    done: int = 0

    def update(self, count: int) -> None:
        self.reporter.check()
        self.done += count
        self.reporter.progress(self.label, self.done, self.total)

    def as_bar(self, **_options: object) -> AbstractContextManager["_ByteCounter"]:
        return nullcontext(self)


def download(name: str, reporter: Reporter, vet: Callable[[Path], object]) -> Path:
    """The model's snapshot folder. `vet` sees it, and may refuse it, before any weights come."""
    api = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    reporter.check()
    try:
        siblings = api.model_info(name, timeout=_TIMEOUT_SECONDS).siblings or []
        listed = {sibling.rfilename for sibling in siblings}
        folder.require_model_files(name, listed)
        index = () if folder.WEIGHTS in listed else (folder.SHARD_INDEX,)
        small = [file for file in (*folder.REQUIRED, *folder.OPTIONAL, *index) if file in listed]
        snapshot = _fetch(api, name, small, f"Downloading the tokenizer of {name}", reporter)
        if TEMPLATE_HOLDER not in listed:
            with suppress(errors.EntryNotFoundError):  # The library notes that it is absent.
                api.hf_hub_download(name, TEMPLATE_HOLDER, cache_dir=cache_folder())
        vet(snapshot)
        # Weights come last, so a snapshot that has them has everything.
        _fetch(api, name, folder.weight_names(snapshot), f"Downloading {name}", reporter)
    except (httpx.HTTPError, OSError, ValueError) as error:
        raise _explain(name, error) from error
    if not is_whole(snapshot):
        raise ModelUnavailable(f"{name} changed on the hub during the download. Try again.")
    return snapshot


def _fetch(api: HfApi, name: str, files: Sequence[str], label: str, reporter: Reporter) -> Path:
    sizes = []
    for file in files:
        reporter.check()
        url = hf_hub_url(name, file, endpoint=api.endpoint)
        sizes.append(api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_SECONDS).size or 0)
    counter = _ByteCounter(label, sum(sizes), reporter)
    counter.update(0)
    paths = []
    for file, size in zip(files, sizes, strict=True):
        expected = counter.done + size
        bar = cast(Any, counter.as_bar)
        paths.append(api.hf_hub_download(name, file, cache_dir=cache_folder(), tqdm_class=bar))
        counter.update(expected - counter.done)  # A file that was here already reported nothing.
    return Path(paths[0]).parent


def _explain(name: str, error: Exception) -> HeedmapError:
    from_folder = "or give the path of a folder that holds the model"
    if isinstance(error, errors.GatedRepoError):
        return ModelUnavailable(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, and set "
            "HF_TOKEN to your access token."
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return UnknownModel(
            f"There is no folder {name}, and no such model on the hub. Check the spelling; "
            "for a private model, set HF_TOKEN."
        )
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        return ModelUnavailable(
            f"The hub did not serve {name} (HTTP {status}). Try again later, {from_folder}."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        return ModelUnavailable(
            f"{name} is not cached, and HF_HUB_OFFLINE forbids a download. Unset it, {from_folder}."
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return ModelUnavailable(
            f"{name} is not cached, and the hub cannot be reached ({error}). Connect to the "
            f"internet and try again, {from_folder}."
        )
    if isinstance(error, OSError) and error.strerror:
        return ModelUnavailable(
            f"Cannot store {name} in {cache_folder()}: {error.strerror}. Make room there, or set "
            "HF_HOME to another folder."
        )
    cause = str(error).partition("\n")[0] or type(error).__name__
    return ModelUnavailable(
        f"The download of {name} was cut off ({cause}). Try again: finished files are kept."
    )
