"""Why a download failed, in words for the user."""

import httpx
from huggingface_hub import constants, errors
from socksio import SOCKSError

from heedmap.model import cache
from heedmap.model.unavailable import ModelUnavailable, UnknownModel

FAILURES = (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, SOCKSError)

_TOKENS = "https://huggingface.co/settings/tokens"
_OR_FOLDER = "or give the path of a folder that holds the model"


def real_cause(error: BaseException) -> BaseException:
    """The library reports any failure to reach a file as its absence from the cache."""
    wraps = isinstance(error, errors.LocalEntryNotFoundError)
    return (error.__cause__ or error) if wraps else error


def explain(name: str, error: BaseException, token_refused: bool) -> ModelUnavailable:
    error = real_cause(error)
    if isinstance(error, errors.HfHubHTTPError):
        return _refusal(name, error, token_refused)
    if isinstance(error, errors.HFValidationError):
        return UnknownModel(
            f"There is no folder {name}, and no model on the hub can have that name."
        )
    return ModelUnavailable(_breakdown(name, error))


def _refusal(name: str, error: errors.HfHubHTTPError, token_refused: bool) -> ModelUnavailable:
    status = error.response.status_code
    said = f": “{error.server_message.strip()[:300]}”" if error.server_message else ""
    if isinstance(error, errors.GatedRepoError):
        return ModelUnavailable(
            f"{name} is gated, and your access token was refused. Make a new one at {_TOKENS}, "
            "and set HF_TOKEN to it."
            if token_refused
            else f"{name} is gated. Accept its terms at https://huggingface.co/{name}, and set "
            "HF_TOKEN to your access token."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        token = "renew HF_TOKEN, which may have expired" if token_refused else "set HF_TOKEN"
        return UnknownModel(
            f"There is no folder {name}, and no such model on the hub. Check the spelling; "
            f"for a private model, {token}."
        )
    if status in (401, 403) and "authorization" in error.response.request.headers:
        advice = (
            f"Your access token may not read it. If that is a fine-grained token, give it read "
            f"access to gated repositories at {_TOKENS}"
        )
    elif status in (401, 403):
        advice = "Set HF_TOKEN, or ask whether a firewall blocks the hub"
    elif status in (408, 429) or status >= 500:
        advice = "Try again later, and the download goes on from where it was"
    else:
        advice = "Check HF_ENDPOINT, if you have set it"
    return ModelUnavailable(
        f"The hub did not serve {name} (HTTP {status}{said}). {advice}; {_OR_FOLDER}."
    )


def _breakdown(name: str, error: BaseException) -> str:
    cause = str(error).partition("\n")[0] or type(error).__name__
    if isinstance(error, SOCKSError | httpx.ProxyError) or "proxy URL" in cause:
        return (
            f"{name} is not cached, and the proxy cannot be used. Check ALL_PROXY and HTTPS_PROXY, "
            f"which must start with http://, https:// or socks5://, {_OR_FOLDER}."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        return (
            f"{name} is not cached, and HF_HUB_OFFLINE forbids a download. Unset it, {_OR_FOLDER}."
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return (
            f"{name} is not cached, and the certificate of {constants.ENDPOINT} is not trusted. "
            f"If your network inspects traffic, set SSL_CERT_FILE to its certificate, {_OR_FOLDER}."
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return (
            f"{name} is not cached, and {constants.ENDPOINT} cannot be reached ({cause}). Connect "
            f"to the internet and try again, {_OR_FOLDER}."
        )
    if isinstance(error, httpx.UnsupportedProtocol | httpx.InvalidURL):
        return (
            f"HF_ENDPOINT is “{constants.ENDPOINT}”, which is no address. Start it with https://."
        )
    if isinstance(error, UnicodeEncodeError | httpx.LocalProtocolError):
        return "HF_TOKEN holds a character that no access token has. Copy the token again."
    if isinstance(error, ValueError | errors.FileMetadataError):
        return (
            f"{constants.ENDPOINT} does not answer as a model hub does. Check HF_ENDPOINT, and "
            f"whether the network wants you to sign in, {_OR_FOLDER}."
        )
    if isinstance(error, OSError) and error.strerror:
        return (
            f"Cannot store {name} in {cache.hub_cache_folder()}: {error.strerror}. Make room "
            "there, or set HF_HOME to another folder."
        )
    return f"The download of {name} was cut off ({cause}). Try again, and it continues."
