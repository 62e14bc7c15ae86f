"""Staying with the hub through a reset connection, a rate limit or a stale token."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import httpx
from huggingface_hub import HfApi, errors, get_session, get_token
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from heedmap.progress import Reporter

_ATTEMPTS = 4
_USUAL_WAIT_SECONDS = 5
_Result = TypeVar("_Result")


class RateLimited(Exception):
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds


class TokenRefused(Exception):
    """The hub takes neither the user's token nor a request without one."""


def persevere(api: HfApi, work: Callable[[], _Result], reporter: Reporter) -> _Result:
    """Do `work` again where that can help, and say why. Files that it finished are kept."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return once(work)
        except RateLimited as limit:
            reporter.notice(f"The hub is busy, and asks for a wait of {limit.seconds:,} seconds.")
            _wait(limit.seconds, reporter)
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            reporter.notice("The connection to the hub broke, so the download is tried again.")
            _wait(attempt - 1, reporter)
        except errors.HfHubHTTPError as error:
            if error.response.status_code != 401 or not get_token():
                raise
            if api.token is False:
                raise TokenRefused from error
            api.token = False
            reporter.notice(
                "The hub did not accept your access token (HF_TOKEN, or the one that `hf auth "
                "login` stored), so Heedmap asks without it."
            )
    return once(work)


def once(work: Callable[[], _Result]) -> _Result:
    hooks = get_session().event_hooks["response"]
    hooks.append(_inspect)
    try:
        return work()
    finally:
        hooks.remove(_inspect)


def _inspect(response: httpx.Response) -> None:
    """Sees each response before the library, which would sleep out a 429 unseen."""
    if response.status_code == 429:
        seconds = _USUAL_WAIT_SECONDS
        with suppress(KeyError, ValueError):
            seconds = int(response.headers["Retry-After"])
        if limit := parse_ratelimit_headers(response.headers):
            seconds = limit.reset_in_seconds
        raise RateLimited(max(seconds, 0))
    if isinstance(response.stream, httpx.SyncByteStream):
        response.stream = _ResumableBody(response.stream)


class _ResumableBody(httpx.SyncByteStream):
    """The library goes on from its last byte if a body ends early, but not if it is reset."""

    def __init__(self, body: httpx.SyncByteStream) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._body
        except httpx.ReadError as error:
            raise httpx.RemoteProtocolError(str(error)) from error

    def close(self) -> None:
        self._body.close()


def _wait(seconds: int, reporter: Reporter) -> None:
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        reporter.check()
        reporter.progress("Waiting for the hub", int(waited), seconds)
        time.sleep(0.1)
