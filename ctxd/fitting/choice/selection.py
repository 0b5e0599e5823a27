"""Takes pieces, the worthiest first, for as long as they are worth their price and fit."""

from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter

from msgspec import Struct


class Piece(Struct, eq=False):
    # Of each of its tokens.
    worth: float
    # Called only for a piece that is worth taking, since counting takes time.
    tokens: Callable[[], int]
    # The piece without which it cannot stay. That one must come earlier, and be worth no less.
    needs: "Piece | None" = None
    # Pieces that, if all of them stay, show its text already.
    repeats: "tuple[Piece, ...]" = ()

    def is_repeat(self, taken: "Container[Piece]") -> bool:
        return bool(self.repeats) and all(each in taken for each in self.repeats)


def select(
    pieces: Iterable[Piece], used: float, limit: float, price: Callable[[float], float]
) -> dict[Piece, int]:
    """Those that stay, with their tokens. `price` takes the tokens that are used."""
    taken: dict[Piece, int] = {}
    for piece in sorted(pieces, key=attrgetter("worth"), reverse=True):
        if piece.worth < price(used) or used >= limit:
            break
        if (piece.needs is None or piece.needs in taken) and not piece.is_repeat(taken):
            tokens = piece.tokens()
            if used + tokens <= limit and piece.worth >= price(used + tokens / 2):
                taken[piece] = tokens
                used += tokens
    return taken


def pooled(worths: Sequence[float], sizes: Sequence[float]) -> list[float]:
    """The worths of pieces that can only be taken in order.

    A poor piece that stands before rich ones is worth their average, so that none rises.
    """
    pools: list[tuple[float, float, int]] = []
    for worth, size in zip(worths, sizes, strict=True):
        total, tokens, count = worth * max(size, 1), max(size, 1), 1
        while pools and pools[-1][0] / pools[-1][1] < total / tokens:
            earlier = pools.pop()
            total, tokens, count = total + earlier[0], tokens + earlier[1], count + earlier[2]
        pools.append((total, tokens, count))
    return [total / tokens for total, tokens, count in pools for _ in range(count)]
