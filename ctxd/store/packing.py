"""Compression for stored bytes."""

import threading

import zstandard


class _Codec(threading.local):
    """A context may not be shared between threads, and making one costs more than a small job."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_CODEC = _Codec()


def pack(data: bytes, like: bytes = b"") -> bytes:
    """With `like`, only what differs from those bytes is kept, and unpacking needs them too."""
    if not like:
        return _CODEC.compressor.compress(data)
    compressor = zstandard.ZstdCompressor(dict_data=_dictionary(like), write_checksum=True)
    return compressor.compress(data)


def unpack(data: bytes, like: bytes = b"") -> bytes:
    if not like:
        return _CODEC.decompressor.decompress(data)
    return zstandard.ZstdDecompressor(_dictionary(like)).decompress(data)


def _dictionary(data: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(data, zstandard.DICT_TYPE_RAWCONTENT)
