"""A huge string is read and written in pieces, and must come out as if it were not."""

import json
import random

import msgspec
import pytest

from ctxd import CtxdError
from ctxd.messages import jsonio

ALPHABETS = ['a "\\\n\x01é中🙂', "🙂", "中", "\\", '\\"', "\\ud83du🙂"]


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_a_huge_string_survives_wherever_its_pieces_end(alphabet, escaped):
    rng = random.Random(1)
    unit = "".join(rng.choices(alphabet, k=1009))
    text = unit * (4_500_000 // len(json.dumps(unit, ensure_ascii=escaped).encode()))
    value = {"z": [1, {"text": text}], "a": None}
    assert jsonio.loads(json.dumps(value, ensure_ascii=escaped).encode()) == value
    whole = msgspec.json.encode(value, order="sorted")
    assert jsonio.dumps(value, sort_keys=True, is_large=True) == whole


def test_half_a_character_in_a_huge_string_is_kept():
    value = {"text": "a" * 4_500_000 + "\ud83d"}
    assert jsonio.loads(json.dumps(value).encode()) == value
    assert jsonio.dumps(value, is_large=True) == jsonio.dumps(value)


@pytest.mark.parametrize("flaw", [b'","', b"\\x", b"\n"])
def test_a_flaw_in_a_huge_string_is_refused(flaw):
    with pytest.raises(CtxdError, match="Not valid JSON"):
        jsonio.loads(b'"%b%b"' % (b"a" * 4_500_000, flaw))
