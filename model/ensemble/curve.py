"""The growth curve: log growth up to a few marks between the window and the horizon, and between those marks."""

from collections.abc import Sequence

import numpy as np

from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Protocol

MARKS = 6


def marks_of(protocol: Protocol, count: int = MARKS) -> Array:
    """Return whole ticks, evenly spread in log time, the horizon last. A coarse clock gets fewer."""
    ticks = np.rint(np.geomspace(protocol.window, protocol.horizon, count + 1)).astype(np.int64)
    return np.unique(ticks[ticks > protocol.window])


def rising(curve: Array) -> Array:
    """Lower each value to the least that follows it, so that the horizon's stands. None is negative."""
    return np.maximum(np.minimum.accumulate(curve[:, ::-1], 1)[:, ::-1], 0)


def between_marks(curve: Array, marks: Array, window: int, at: Sequence[int], start: Array | float = 0) -> Array:
    """Return the curve at any moments. From `start` at the window, counts rise evenly in log time."""
    knots, counts = np.log(np.append(window, marks)), np.exp2(np.insert(curve, 0, start, 1))
    place = np.interp(np.log(at), knots, np.arange(len(knots)))
    before = np.minimum(place.astype(int), len(marks) - 1)
    return np.log2(counts[:, before] + (place - before) * np.diff(counts)[:, before])
