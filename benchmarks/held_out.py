"""Counts each source's recordings with framing constants that were fitted without that source.

A count is linear in the constants, so they are fitted by least absolute deviations. The unknowns
are each constant's first value, and its change wherever the shipped table changes it. A change
costs a little, so a model that the other sources lack keeps its predecessor's constants.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

from benchmarks.recordings import Recording
from ctxd.messages.dialects import DIALECTS
from ctxd.models.family import Vendor, family_of
from ctxd.tokens.breakdown import count_request
from ctxd.tokens.counter import Counter
from ctxd.tokens.framing.constants import FRAMINGS, Framing, framing_for
from ctxd.tokens.tokenizer import tokenizer_for

CONSTANTS = (
    *("request", "message", "system", "reply", "tools", "forced", "named", "serial", "tool"),
    *("no_system", "schema", "schema_reply", "thinking", "task_budget", "call", "argument"),
    *("result", "lone", "parallel", "around_image", "adaptive", "no_item_id", "after_result"),
)
# What Anthropic's documentation gives for each model, from this version on. These are not fitted.
_PUBLISHED = {"tools": (0, 0), "forced": (4, 0)}
# Of a change by one token, against an error of one token in one request.
_PENALTY = 0.1

_Array: TypeAlias = NDArray[np.float64]
# A constant, and a label for one place where the table changes it.
_Change = tuple[str, str]


def held_out_counts(recordings: Sequence[Recording]) -> list[int]:
    bare, uses = _linear_form(recordings)
    wanted = np.array([each.reported for each in recordings]) - bare
    sources = np.array([each.source for each in recordings])
    counts = bare.copy()
    for source in set(sources):
        own = sources == source
        counts[own] += uses[own] @ _fitted(uses[~own], wanted[~own])
    return [round(count) for count in counts]


def _linear_form(recordings: Sequence[Recording]) -> tuple[_Array, _Array]:
    """Each count with all constants at zero, and how often it uses each unknown."""
    bare, uses = [], []
    for recording in recordings:
        zero, *raised = _counts(recording)
        bare.append(zero)
        times = {name: count - zero for name, count in zip(CONSTANTS, raised, strict=True)}
        uses.append({key: times[key[0]] for key in _changes(recording) if times[key[0]]})
    unknowns = sorted({key for each in uses for key in each})
    matrix = [[each.get(key, 0) for key in unknowns] for each in uses]
    return np.array(bare, float), np.array(matrix, float)


def _fitted(uses: _Array, wanted: _Array) -> _Array:
    # Test suites send one request many times, which is no more evidence than sending it once.
    rows, times = np.unique(np.column_stack([uses, wanted]), axis=0, return_counts=True)
    (height, width), weights = rows[:, :-1].shape, np.sqrt(times)
    # Each unknown and each error is a positive part less a negative one.
    parts = sparse.hstack([sparse.csr_array(rows[:, :-1]), sparse.eye_array(height)])
    costs = np.concatenate([np.full(width, _PENALTY), weights])
    found = linprog(np.tile(costs, 2), A_eq=sparse.hstack([parts, -parts]), b_eq=rows[:, -1]).x
    solution: _Array = np.round(found[:width] - found[width + height :][:width])
    return solution


def _counts(recording: Recording) -> list[int]:
    """With every constant at zero, and then with each in turn at one."""
    frame, messages = recording.read()
    model, tokenizer = recording.model, tokenizer_for(recording.model)
    family = family_of(model)
    shipped = framing_for(model, family, frame.dialect)
    kept = {
        name: getattr(shipped, name)
        for name, since in _PUBLISHED.items()
        if family.vendor is Vendor.ANTHROPIC and family.version >= since
    }
    zeros = dict.fromkeys(CONSTANTS, 0)
    ones: list[dict[str, int]] = [{}, *({name: 1} for name in CONSTANTS)]
    framings = (replace(shipped, **zeros | one | kept) for one in ones)
    return [count_request(Counter(model, tokenizer, frame, f), messages).tokens for f in framings]


def _changes(recording: Recording) -> list[_Change]:
    """Where each constant is first set, and then changes, on the way to the model's row."""
    family = family_of(recording.model)
    lineage: list[Framing] = []
    for line, since, row in FRAMINGS[family.vendor]:
        if line in ("", family.line) and since <= family.version:
            lineage.append(row)
    lineage.append(framing_for(recording.model, family, DIALECTS[recording.dialect]))
    changes: list[_Change] = []
    for name in CONSTANTS:
        values = [None, *(getattr(row, name) for row in lineage)]
        # A value that comes back undoes the changes in between.
        path: list[int | None] = []
        for value in values:
            path = path[: path.index(value) + 1] if value in path else [*path, value]
        changes += [(name, f"{family.vendor} {old} to {new}") for old, new in pairwise(path)]
    return changes
