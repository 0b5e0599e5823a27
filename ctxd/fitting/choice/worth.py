"""What a token of each kind of text is worth, and what it costs to keep one.

Worth stands for the chance that the model needs the text again. One rule gives it:

    worth of a token = weight of its kind x fading with age / square root of the piece's size

A text four times as long is only twice as likely to be needed. Fading is slow and never ends,
since agents come back to a file after hundreds of steps. The figures were chosen on half of the
recorded conversations, and the results change little when one is halved or doubled.
"""

from collections.abc import Iterable
from math import sqrt

RECENT_STEPS = 5

# The weight of a step whose outputs are stubs, and that of one whole output.
STEP = 4.0
OUTPUT = 1.0
# What each use of a file adds to its weight. The user may name it, or the model read or edit it.
EDIT = MENTION = 3.0
READ = 2.0
# Factors on a file's weight: for lines that hold a name under discussion, and for its outline.
ON_TOPIC = 2.0
OUTLINE = 15.0
# What goes before all else: a factor for the recent steps, and the weight of a skill or a plan.
_RECENT = 30.0
_GUIDE = 90.0

# The ages at which a quarter of the worth is left. A guide's is in messages from the user.
_STEP_LIFE = 10
_FILE_LIFE = 40
_GUIDE_LIFE = 2
# Smaller pieces count as this large, in tokens.
_SMALLEST = 100
# The price of a token when half of the room is taken.
_PRICE = 0.012


def of_step_part(weight: float, age: int, tokens: float, *, is_recent: bool) -> float:
    if is_recent:
        return _per_token(weight * _RECENT, tokens)
    return _per_token(_faded(weight, age, _STEP_LIFE), tokens)


def of_guide(messages_since: int, tokens: float) -> float:
    return _per_token(_faded(_GUIDE, messages_since, _GUIDE_LIFE), tokens)


def weight_of_file(uses: Iterable[tuple[float, int]]) -> float:
    """From each use's weight and age. The tenth use says less than the first."""
    return sqrt(sum(_faded(weight, age, _FILE_LIFE) for weight, age in uses))


def of_file_part(weight: float, tokens: float) -> float:
    """For lines, `tokens` is the size of the read or edit that showed them."""
    return _per_token(weight, tokens)


def price(fill: float) -> float:
    """What a token must be worth to stay, once this share of the room is taken.

    It is paid for on every turn, and it brings nearer the next cut, which rewrites the cache. So
    the price grows without bound as the room fills.
    """
    return _PRICE * (fill / max(1 - fill, 1e-9)) ** 2


def _faded(weight: float, age: int, life: int) -> float:
    return weight / (1 + age / life) ** 2


def _per_token(weight: float, tokens: float) -> float:
    return weight / sqrt(max(tokens, _SMALLEST))
