"""Opens compressed bodies, so that they can be read. What is passed on stays as it came."""

import zlib

import zstandard

from ctxd.errors import InvalidArgument, ResourceExhausted
from ctxd.limits import MAX_REQUEST_BYTES

_PLAIN = ("", "identity")
_ZLIB = ("gzip", "x-gzip", "deflate")
# With this, zlib tells the two formats apart by their headers.
_EITHER_HEADER = 32 + zlib.MAX_WBITS
_SLICE, _MOST_MEMBERS = 2**14, 10_000


def readable_only(accept_encoding: str) -> str:
    """An Accept-Encoding header without the encodings whose replies ctxd could not read."""
    offers = [offer.strip() for offer in accept_encoding.split(",")]
    kept = [offer for offer in offers if offer.partition(";")[0].strip().lower() in _ZLIB]
    return ", ".join(kept) or "identity"


class Decoder:
    """For a body that comes in pieces."""

    def __init__(self, encoding: str) -> None:
        is_plain = encoding.strip().lower() in _PLAIN
        self._zlib = None if is_plain else zlib.decompressobj(_EITHER_HEADER)

    def decode(self, piece: bytes) -> bytes:
        """Raises `zlib.error`."""
        if not self._zlib:
            return piece
        plain, members = bytearray(), 0
        # In slices, since zlib copies all that follows the end of a member.
        for start in range(0, len(piece), _SLICE):
            rest = piece[start : start + _SLICE]
            while rest and len(plain) <= MAX_REQUEST_BYTES:
                # A gzip body is a series of members.
                if self._zlib.eof:
                    if (members := members + 1) > _MOST_MEMBERS:
                        raise zlib.error
                    self._zlib = zlib.decompressobj(_EITHER_HEADER)
                plain += self._zlib.decompress(rest, MAX_REQUEST_BYTES + 1 - len(plain))
                rest = self._zlib.unused_data
        return bytes(plain)


def decoded(body: bytes, encoding: str) -> bytes:
    try:
        if encoding.strip().lower() == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
            plain = reader.read(MAX_REQUEST_BYTES + 1)
        else:
            plain = Decoder(encoding).decode(body)
    except (zlib.error, zstandard.ZstdError):
        problem = "A compressed body must be valid gzip, deflate or zstd."
        raise InvalidArgument("UNKNOWN_ENCODING", problem) from None
    if len(plain) > MAX_REQUEST_BYTES:
        raise ResourceExhausted.too_large()
    return plain
