"""Newer limits and prices, fetched on request and kept in the home, over those that ctxd ships."""

import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ctxd.errors import CtxdError, FailedPrecondition, InvalidArgument, Unavailable
from ctxd.home import write_atomically
from ctxd.locked_files import check_not_locked
from ctxd.logs.records import only_value
from ctxd.models.catalogue import Catalogue, Listing, shipped_catalogue
from ctxd.models.derive import indexed, read_table

MAX_SOURCE_BYTES = 32 * 2**20
_DOWNLOAD_SECONDS = 30
_SOURCE = "The source"


def stored_catalogue(path: Path) -> Catalogue:
    if not path.exists():
        return shipped_catalogue()
    try:
        newer = msgspec.json.decode(path.read_bytes(), type=dict[str, Listing])
    except (OSError, ValueError):
        problem = f"{path.name} is damaged. Run `ctxd models refresh` or `ctxd models reset`."
        raise FailedPrecondition("CATALOGUE_BROKEN", problem) from None
    shipped = shipped_catalogue().models
    # A source may give limits alone.
    for name in newer.keys() & shipped.keys():
        if not newer[name].rates:
            old = shipped[name]
            newer[name] = replace(newer[name], rates=old.rates, min_prefix=old.min_prefix)
    return indexed(shipped | newer)


def store_catalogue(path: Path, source: str) -> int:
    """Returns the number of models in the source."""
    is_url = source.lower().startswith(("http://", "https://"))
    content = _download(source) if is_url else _read(Path(source))
    if len(content) > MAX_SOURCE_BYTES:
        raise _unusable(f"is over {MAX_SOURCE_BYTES >> 20} MiB")
    try:
        table = only_value(_SOURCE, content)
    except CtxdError as error:
        raise _refused(error.message) from None
    if not (models := read_table(table) if isinstance(table, dict) else {}):
        raise _unusable('has no row like "NAME": {"max_input_tokens": 8192}')
    write_atomically(path, msgspec.json.encode(models))
    return len(models)


def _read(path: Path) -> bytes:
    try:
        if not (path.is_absolute() and path.is_file()):
            raise _unusable("is neither an http(s) URL nor the absolute path of a file")
        check_not_locked(path.stat())
        with path.open("rb") as file:
            return file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise _unusable(f"cannot be read: {error.strerror}") from None


def _download(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.error import URLError
    from urllib.request import urlopen

    deadline, content = time.monotonic() + _DOWNLOAD_SECONDS, bytearray()
    try:
        with urlopen(url, timeout=_DOWNLOAD_SECONDS) as response:
            while len(content) <= MAX_SOURCE_BYTES and (piece := response.read1(2**16)):
                content += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
    except (OSError, HTTPException, ValueError) as error:
        # Other errors quote the URL, which may hold a key.
        cause = error.reason if isinstance(error, URLError) else type(error).__name__
        problem = f"The download failed: {cause}. Check the URL. The catalogue is as it was."
        raise Unavailable("DOWNLOAD_FAILED", problem) from None
    return bytes(content)


def _unusable(problem: str) -> InvalidArgument:
    return _refused(f"{_SOURCE} {problem}.")


def _refused(sentence: str) -> InvalidArgument:
    return InvalidArgument("INVALID_CATALOGUE", f"{sentence} The catalogue is as it was.")
