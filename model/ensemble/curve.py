"""The growth curve: log growth up to a few marks between a query's moment and the horizon, and between those marks."""

from collections.abc import Sequence

import numpy as np

from cassubts.pipeline.ragged import Array

SHARES = 0.5 ** np.array([10, 8, 6, 4, 2, 1, 0])
"""Of the time that is left."""


def marks_of(ages: Array, ends: Array | int, shares: Array) -> Array:
    """Return whole ticks since the post, as [queries, shares]. On a coarse clock, some are equal."""
    return ages[:, None] + np.ceil((ends - ages)[:, None] * shares - 1e-6).astype(np.int64)


def rising(curve: Array) -> Array:
    """Lower each value to the least that follows it, so that the horizon's stands. None is negative."""
    return np.maximum(np.minimum.accumulate(curve[:, ::-1], 1)[:, ::-1], 0)


def between_marks(curve: Array, marks: Array, ages: Array, at: Sequence[int], start: Array | float = 0) -> Array:
    """Return the curve at any times since the post. From `start` at the moment, counts rise evenly in log time."""
    knots, counts = np.log(np.column_stack([ages, marks])), np.exp2(np.insert(curve, 0, start, 1))
    before = (marks[:, None] < np.array(at)[:, None]).sum(-1)
    (first, last), (low, high) = ([np.take_along_axis(each, before + n, 1) for n in (0, 1)] for each in (knots, counts))
    left = ((last - np.log(at)) / (last - first)).clip(0, 1)
    return np.log2(high - left * (high - low)) * (ages[:, None] < at)
