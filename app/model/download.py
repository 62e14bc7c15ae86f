"""Fetching a model from the hub into the cache: Heedmap's only use of the network.

huggingface_hub finds the files and lays out the cache. It deletes a partial file when a transfer
fails, so the bytes are fetched here, into a file that any later try continues.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import httpx
import tenacity
from filelock import FileLock, Timeout
from huggingface_hub import HfApi, HfFileMetadata, errors, get_session, get_token, hf_hub_url
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    disable_progress_bars,
    hf_raise_for_status,
    parse_ratelimit_headers,
)

from heedmap.model import cache, folder
from heedmap.model.download_errors import FAILURES, explain, real_cause
from heedmap.model.unavailable import ModelUnavailable
from heedmap.progress import Reporter

_TIMEOUT_SECONDS = 15
_BRIEF_SECONDS = 4  # where the model can run without an answer
_PAUSES = (1, 2, 4, 8, *[15] * 8)  # seconds between tries that bring nothing
_PAUSES_AT_FIRST = 2  # until the hub has answered, so that a user who is offline hears at once
_Result = TypeVar("_Result")


def download(name: str, reporter: Reporter, vet: Callable[[Path], object]) -> Path:
    """The model's snapshot folder. `vet` sees it, and may refuse it, before any weights come."""
    repository = _Repository(name, reporter)
    try:
        listed = repository.list_files()
        folder.require_model_files(name, listed)
        small = folder.small_names(listed)
        if folder.has_weights(listed) and folder.WEIGHTS not in listed:
            small.append(folder.SHARD_INDEX)
        snapshot = repository.fetch(small, f"Downloading the tokenizer of {name}")
        with suppress(*FAILURES):
            repository.fetch_optional()
        if folder.has_weights(listed):
            vet(snapshot)
        # Weights come last, so a snapshot that has them has everything.
        repository.fetch(folder.weight_names(snapshot, listed), f"Downloading {name}")
    except FAILURES as error:
        raise explain(name, error, token_refused=repository.api.token is False) from error
    if not cache.can_run(snapshot):
        raise ModelUnavailable(f"{name} changed on the hub during the download. Try again.")
    return snapshot


def complete(name: str, snapshot: Path, reporter: Reporter) -> None:
    """Fetch the optional files that a cached model lacks. If that fails, it runs without them."""
    repository = _Repository(name, reporter)
    try:
        newest = repository.api.model_info(name, timeout=_BRIEF_SECONDS).sha
        repository.fetch_optional(None if newest in (None, snapshot.name) else snapshot.name)
    except FAILURES:
        if "chat_template.jinja" in cache.unknown_files(snapshot):
            reporter.notice(
                f"The cache has no chat template for {name}, and the hub cannot be asked now "
                "whether there is one."
            )


class _Repository:
    def __init__(self, name: str, reporter: Reporter) -> None:
        self.name, self.reporter, self.api = name, reporter, HfApi()
        self._digests: dict[str, str | None] = {}  # by file name, once the hub has answered

    def list_files(self) -> set[str]:
        try:
            info = self._retry(
                lambda: self.api.model_info(
                    self.name, files_metadata=True, timeout=_TIMEOUT_SECONDS
                )
            )
        except errors.HfHubHTTPError as error:
            if error.response.status_code != 401 or self.api.token is False or not get_token():
                raise
            self.api.token = False
            self.reporter.notice(
                "The hub did not accept your access token (HF_TOKEN, or the one that `hf auth "
                "login` stored), so Heedmap asks without it."
            )
            return self.list_files()
        self._digests = {
            file.rfilename: file.lfs.sha256 if file.lfs else None for file in info.siblings or ()
        }
        return set(self._digests)

    def fetch_optional(self, revision: str | None = None) -> None:
        """The library also stores the list of files, so that a missing one is not sought again."""
        with disable_progress_bars():
            self.api.snapshot_download(
                self.name, revision=revision, allow_patterns=list(folder.OPTIONAL)
            )

    def fetch(self, files: Sequence[str], label: str) -> Path:
        """Put these files in the cache, and return their snapshot folder."""
        facts = [self._facts(file) for file in files]
        done, total = 0, sum(one.size or 0 for one in facts)
        stored = cache.repository_folder(self.name)
        for file, one in zip(files, facts, strict=True):
            blob = stored / "blobs" / Path(one.etag or "").name
            if one.etag and not (stored / "snapshots" / str(one.commit_hash) / file).exists():
                self._fetch_blob(file, blob, one.size, (label, done, total))
            path = self._link(file)
            if not path.is_symlink() and blob.is_file():  # Without links, the library copies it.
                blob.unlink()
            done += one.size or 0
            self.reporter.progress(label, done, total)
        return path.parent

    def _url(self, file: str) -> str:
        return hf_hub_url(self.name, file, endpoint=self.api.endpoint)

    def _facts(self, file: str) -> HfFileMetadata:
        url = self._url(file)
        return self._retry(lambda: self.api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_SECONDS))

    def _link(self, file: str) -> Path:
        return Path(self._retry(lambda: self.api.hf_hub_download(self.name, file)))

    def _fetch_blob(
        self, file: str, blob: Path, size: int | None, bar: tuple[str, int, int]
    ) -> None:
        part = blob.with_name(f"{blob.name}.incomplete")
        part.parent.mkdir(parents=True, exist_ok=True)
        # The library's own lock, so that no two programs fetch one file.
        lock = FileLock(cache.hub_cache_folder() / ".locks" / blob.parts[-3] / f"{blob.name}.lock")
        while not lock.is_locked:
            self.reporter.check()
            self.reporter.progress(*bar)
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
        try:
            if blob.exists():
                return
            while not self._retry(lambda: self._append(file, part, size, bar)):
                pass
            if known := self._digests.get(file):
                with part.open("rb") as fetched:
                    digest = hashlib.file_digest(fetched, "sha256").hexdigest()
                if digest != known:
                    part.unlink()
                    raise ModelUnavailable(f"{file} of {self.name} arrived damaged. Try again.")
            part.replace(blob)
        finally:
            lock.release()

    def _append(self, file: str, part: Path, size: int | None, bar: tuple[str, int, int]) -> bool:
        """Add to `part` for as long as one connection lasts. Return whether it is whole."""
        label, done, total = bar
        with part.open("ab") as out:
            if size is not None and out.tell() > size:  # It is not a part of this file.
                out.truncate(out.seek(0))
            if (start := out.tell()) == size:
                return True
            headers = build_hf_headers(token=self.api.token) | {"Accept-Encoding": "identity"}
            if start:
                headers["Range"] = f"bytes={start}-"
            try:
                with get_session().stream(
                    "GET", self._url(file), headers=headers, timeout=_TIMEOUT_SECONDS
                ) as response:
                    hf_raise_for_status(response)
                    if response.status_code != 206:  # This server sends only whole files.
                        out.truncate(out.seek(0))
                    for chunk in response.iter_bytes(2**18):
                        out.write(chunk)
                        self.reporter.progress(label, done + out.tell(), total)
                        self.reporter.check()
                if size and out.tell() < size:
                    raise httpx.RemoteProtocolError("the file ended early")
            except httpx.TransportError:
                if out.tell() <= start:
                    raise
                return False
        return True

    def _retry(self, work: Callable[[], _Result]) -> _Result:
        self.reporter.check()
        pauses = _PAUSES if self._digests else _PAUSES[:_PAUSES_AT_FIRST]

        def pause(state: tenacity.RetryCallState) -> float:
            asked = _asked_wait(state.outcome.exception() if state.outcome else None)
            return pauses[min(state.attempt_number, len(pauses)) - 1] if asked is None else asked

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            stop=tenacity.stop_after_attempt(len(pauses) + 1),
            wait=pause,
            sleep=self._wait,
            reraise=True,
        )(work)

    def _may_pass(self, error: BaseException) -> bool:
        error = real_cause(error)
        if isinstance(error, errors.HfHubHTTPError):
            return error.response.status_code in (408, 429, 500, 502, 503, 504)
        if isinstance(error, httpx.ConnectError | httpx.TimeoutException | httpx.ProxyError):
            return bool(self._digests)
        return isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError)

    def _wait(self, seconds: float) -> None:
        if seconds > max(_PAUSES):
            self.reporter.notice(f"The hub is busy, and asks for a wait of {seconds:,.0f} seconds.")
        start = time.monotonic()
        while (waited := time.monotonic() - start) < seconds:
            self.reporter.check()
            self.reporter.progress("Waiting for the hub", int(waited), int(seconds))
            time.sleep(0.1)


def _asked_wait(error: BaseException | None) -> int | None:
    if not isinstance(error, errors.HfHubHTTPError):
        return None
    headers = error.response.headers
    if (limit := parse_ratelimit_headers(headers)) and not limit.remaining:
        return limit.reset_in_seconds
    asked = headers.get("Retry-After", "")
    return int(asked) if asked.isdecimal() else None
