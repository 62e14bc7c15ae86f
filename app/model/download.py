"""Fetching a model from the hub into the cache: Heedmap's only use of the network."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import httpx
from huggingface_hub import HfApi, ModelInfo, constants, errors, hf_hub_url
from socksio import SOCKSError

from heedmap.errors import HeedmapError
from heedmap.files import partial_files
from heedmap.model import cache, folder
from heedmap.model.connection import RateLimited, TokenRefused, once, persevere
from heedmap.model.unavailable import ModelUnavailable, UnknownModel
from heedmap.progress import Reporter

constants.HF_HUB_DISABLE_TELEMETRY = True
# Progress and cancelling happen between chunks. Xet transfers run in native code and have none.
constants.HF_HUB_DISABLE_XET = True
constants.DOWNLOAD_CHUNK_SIZE = 2**19
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

_TIMEOUT_SECONDS = 15
_BRIEF_SECONDS = 4  # where the model can run without an answer
_FAILURES = (httpx.HTTPError, OSError, ValueError, SOCKSError, RateLimited, TokenRefused)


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

    def fetch_all() -> Path:
        listed = _file_names(api.model_info(name, timeout=_TIMEOUT_SECONDS))
        folder.require_model_files(name, listed)
        snapshot = _fetch_small_files(api, name, listed, reporter)
        if folder.has_weights(listed):
            vet(snapshot)
        # Weights come last, so a snapshot that has them has everything.
        _fetch(api, name, folder.weight_names(snapshot, listed), f"Downloading {name}", reporter)
        return snapshot

    reporter.check()
    cache.clear_abandoned_downloads()
    try:
        snapshot = persevere(api, fetch_all, reporter)
    except _FAILURES as error:
        raise _explain(name, error) from error
    cache.clear_abandoned_downloads()
    if not cache.can_run(snapshot):
        raise ModelUnavailable(f"{name} changed on the hub during the download. Try again.")
    return snapshot


def complete(name: str, snapshot: Path, reporter: Reporter) -> None:
    """Fetch the optional files that a cached model lacks. If that fails, it runs without them."""
    api = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))

    def fetch_missing() -> None:
        info, revision = api.model_info(name, timeout=_BRIEF_SECONDS), None
        if info.sha not in (None, snapshot.name):
            revision = snapshot.name
            info = api.model_info(name, revision=revision, timeout=_BRIEF_SECONDS)
        small = folder.small_names(_file_names(info))
        if missing := [file for file in small if not (snapshot / file).is_file()]:
            _fetch(api, name, missing, f"Completing {name}", reporter, revision)
        cache.note_absent(snapshot, small)

    try:
        once(fetch_missing)
    except _FAILURES:
        if not (cache.has_template(snapshot) or cache.is_absent(snapshot, "chat_template.jinja")):
            reporter.notice(
                f"The cache has no chat template for {name}, and the hub cannot be asked now "
                "whether there is one."
            )


def _file_names(info: ModelInfo) -> set[str]:
    return {sibling.rfilename for sibling in info.siblings or ()}


def _fetch_small_files(api: HfApi, name: str, listed: set[str], reporter: Reporter) -> Path:
    small = folder.small_names(listed)
    index = (
        [folder.SHARD_INDEX] if folder.has_weights(listed) and folder.WEIGHTS not in listed else []
    )
    snapshot = _fetch(api, name, small + index, f"Downloading the tokenizer of {name}", reporter)
    cache.note_absent(snapshot, small)
    return snapshot


def _fetch(
    api: HfApi,
    name: str,
    files: Sequence[str],
    label: str,
    reporter: Reporter,
    revision: str | None = None,
) -> Path:
    facts = []
    for file in files:
        reporter.check()
        url = hf_hub_url(name, file, revision=revision, endpoint=api.endpoint)
        facts.append(api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_SECONDS))
    counter = _ByteCounter(label, sum(one.size or 0 for one in facts), reporter)
    counter.update(0)
    bar = cast(Any, counter.as_bar)
    for file, one in zip(files, facts, strict=True):
        expected = counter.done + (one.size or 0)
        with partial_files(cache.repository_folder(name) / "blobs", f"{one.etag}.*.incomplete"):
            path = api.hf_hub_download(
                name, file, revision=revision, cache_dir=cache.hub_cache_folder(), tqdm_class=bar
            )
        counter.update(expected - counter.done)  # A file that was here already reported nothing.
    return Path(path).parent


def _explain(name: str, error: Exception) -> HeedmapError:
    from_folder = "or give the path of a folder that holds the model"
    if isinstance(error, TokenRefused):
        if not isinstance(error.__cause__, errors.GatedRepoError):
            return UnknownModel(
                f"There is no folder {name}, and no public model of that name on the hub. Check "
                "the spelling; for a private model, renew HF_TOKEN, which may have expired."
            )
        return ModelUnavailable(
            f"{name} is gated, and your access token was refused. Make a new one at "
            "https://huggingface.co/settings/tokens, and set HF_TOKEN to it."
        )
    if isinstance(error, RateLimited):
        return ModelUnavailable(
            f"The hub is still too busy to serve {name} (HTTP 429). Try again in "
            f"{error.seconds:,} seconds, {from_folder}."
        )
    if isinstance(error, SOCKSError | httpx.ProxyError) or "proxy URL" in str(error):
        return ModelUnavailable(
            f"{name} is not cached, and the proxy cannot be used. Check ALL_PROXY and HTTPS_PROXY, "
            f"which must start with http://, https:// or socks5://, {from_folder}."
        )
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
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return ModelUnavailable(
            f"{name} is not cached, and the hub cannot be reached ({error}). Connect to the "
            f"internet and try again, {from_folder}."
        )
    if isinstance(error, OSError) and error.strerror:
        return ModelUnavailable(
            f"Cannot store {name} in {cache.hub_cache_folder()}: {error.strerror}. Make room "
            "there, or set HF_HOME to another folder."
        )
    cause = str(error).partition("\n")[0] or type(error).__name__
    return ModelUnavailable(
        f"The download of {name} was cut off ({cause}). Try again: finished files are kept."
    )
