"""The vocabularies that ship with ctxd. `data/NOTICE.md` says where they come from."""

from pathlib import Path

import zstandard

_DATA = Path(__file__).with_name("data")


def read_shipped(name: str) -> bytes:
    return zstandard.decompress((_DATA / f"{name}.zst").read_bytes())


def write_shipped(name: str, content: bytes) -> None:
    compressor = zstandard.ZstdCompressor(level=19, write_checksum=True)
    (_DATA / f"{name}.zst").write_bytes(compressor.compress(content))
