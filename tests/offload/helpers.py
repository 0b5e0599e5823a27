import random
import re

import pytest
import zstandard

from ctxd.errors import CtxdError
from ctxd.store.schema import whole_schema
from tests.histories import text_of


def log(lines, start=0):
    return "".join(f"line {n}: compiled module_{n}.py\n" for n in range(start, start + lines))


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def whole(chat, id, limit=2**20):
    pages = [chat.read(id, 0, limit)]
    while not pages[-1].done:
        pages.append(chat.read(id, pages[-1].next_offset, limit))
    return b"".join(page.data for page in pages)


def references(body):
    return list(dict.fromkeys(re.findall(r"\(context:([\w.]+)\)", text_of(body))))


def reason_of(call, *arguments, **options):
    with pytest.raises(CtxdError) as caught:
        call(*arguments, **options)
    return caught.value.reason


def files_of(daemon):
    return list(daemon.home.database.parent.glob(f"{daemon.home.database.name}*"))


def disk_size(daemon):
    return sum(path.stat().st_size for path in files_of(daemon))


def traces(daemon, secret):
    """How often it is in the database's files, as it is or in any compressed frame, live or not."""
    found = 0
    for data in (path.read_bytes() for path in files_of(daemon)):
        found += data.count(secret.encode())
        for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
            found += secret.encode() in _unpacked(data[frame.start() : frame.start() + 4096])
    with daemon.database() as database, database.reading() as connection:
        for table in whole_schema().tables.values():
            cells = (cell for row in connection.execute(table.select()) for cell in row)
            found += sum(secret.encode() in _unpacked(c) for c in cells if isinstance(c, bytes))
    return found


def _unpacked(data):
    try:
        return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    except zstandard.ZstdError:
        return b""
