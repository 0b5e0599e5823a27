"""Compression for stored bytes."""

import threading

import zstandard


class _Codec(threading.local):
    """A context may not be shared between threads, and making one costs more than a small job."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_CODEC = _Codec()


def pack(data: bytes) -> bytes:
    return _CODEC.compressor.compress(data)


def unpack(data: bytes) -> bytes:
    return _CODEC.decompressor.decompress(data)
