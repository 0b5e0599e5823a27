"""A step is a run of model messages with all that follows them, up to the next model message.

Step 0 is the task: whatever comes before the first model message. A cut never splits a step.
"""

from collections.abc import Sequence
from itertools import pairwise

from ctxd.messages.model import Message


def split_steps(messages: Sequence[Message]) -> list[range]:
    """The indexes of each step. Step 0 is empty if the model speaks first."""
    starts = [
        index
        for index, message in enumerate(messages)
        if message.from_model and not (index and messages[index - 1].from_model)
    ]
    return [range(start, stop) for start, stop in pairwise([0, *starts, len(messages)])]
