"""What an image costs, from its dimensions, by each family's formula."""

import io
from binascii import a2b_base64
from math import ceil, isqrt, sqrt

import imagesize
from msgspec import Struct

# A size is nearly always in the first bytes, but a JPEG's follows its thumbnail and profiles.
_HEADER_LENGTHS = (2**10, 2**17, 2**20)
_MAX_SIDE = 2**20
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
# The longest side and the patches of an image that is kept at its own size.
_FULL_SIZE = (6000, 10_000)
# Gemini's resolutions, as multiples of its default budget.
_RESOLUTIONS = {"low": 0.25, "medium": 0.5, "ultra_high": 2}


class Tiles(Struct, frozen=True):
    """OpenAI's older models: an overview, plus each square of 512 px."""

    base: int
    tile: int

    def tokens(self, width: int, height: int, detail: str) -> int:
        if detail == "low":
            return self.base
        scale = min(1, 2048 / max(width, height), 768 / min(width, height))
        across, down = (_cells(side * scale, 512) for side in (width, height))
        return self.base + self.tile * across * down

    def most(self, detail: str) -> int:
        return self.tokens(2048, 768, detail)


class Patches(Struct, frozen=True):
    """Square patches, after shrinking the image to a longest side and a number of patches."""

    patch: int
    side: int
    budget: int
    multiplier: float = 1
    # The details at which the image may keep up to `_FULL_SIZE`.
    full_at: tuple[str, ...] = ()

    def tokens(self, width: int, height: int, detail: str) -> int:
        side, budget = _FULL_SIZE if detail in self.full_at else (self.side, self.budget)
        long, short = max(width, height), min(width, height)
        ratio = short / long
        long = min(long, side, ceil(self.patch * sqrt(budget / ratio)))
        while (patches := _cells(long, self.patch) * _cells(long * ratio, self.patch)) > budget:
            long -= 1
        return ceil(patches * self.multiplier)

    def most(self, detail: str) -> int:
        return ceil(self.budget * self.multiplier)


class Crops(Struct, frozen=True):
    """Gemini 2: a small image is one square; a larger one is that and its crops."""

    square: int
    # The longest side of a small image.
    small: int

    def tokens(self, width: int, height: int, detail: str) -> int:
        if max(width, height) <= self.small:
            return self.square
        crop = min(max(int(min(width, height) / 1.5), 256), 768)
        scale = min(1, 3072 / max(width, height))
        return self.square * (1 + _cells(width * scale, crop) * _cells(height * scale, crop))

    def most(self, detail: str) -> int:
        return self.tokens(1920, 1080, detail)


class Grid(Struct, frozen=True):
    """Gemini 3: the largest grid of the image's shape within a budget, whatever its size."""

    budget: int

    def tokens(self, width: int, height: int, detail: str) -> int:
        budget = self.most(detail)
        across, down = isqrt(budget * width // height), isqrt(budget * height // width)
        return across * down or budget

    def most(self, detail: str) -> int:
        return int(self.budget * _RESOLUTIONS.get(detail, 1))


Formula = Tiles | Patches | Crops | Grid


def dimensions(data: str) -> tuple[int, int] | None:
    """The width and height of a base64 image, or None if its header cannot be read."""
    for length in _HEADER_LENGTHS:
        width, height = imagesize.get(io.BytesIO(decoded(data[:length])), exif_rotation=False)
        if 0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE:
            return width, height
        if len(data) <= length:
            break
    return None


def decoded(data: str) -> bytes:
    """The bytes of base64 in either alphabet, even wrapped or cut short, and up to two zeros."""
    encoded = data.encode("ascii", "ignore").translate(_URL_SAFE, b"= \r\n")
    try:
        return a2b_base64(encoded + b"A" * (-len(encoded) % 4))
    except ValueError:
        return b""


def _cells(length: float, cell: int) -> int:
    return max(1, -(-round(length) // cell))
