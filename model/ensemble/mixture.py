"""A distribution of whole counts: a mixture of logistics on the log scale, rounded, with all below a half at zero.

The discretised mixture is that of Salimans et al., PixelCNN++ (2017).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cassubts.model.target import to_count, to_log
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Target

_SMALL = np.arange(4)  # the counts that the mean takes one by one; past them, rounding changes nothing
_HALVINGS = 20


def quick_tanh(values: Array) -> Array:
    """In single precision, which is several times as fast. Sums stay in double, so that their order does not show."""
    return np.tanh(values, dtype=np.float32)


@dataclass(frozen=True)
class Mixture:
    """Each array is [components, queries, marks]."""

    weights: Array
    centres: Array
    scales: Array
    target: Target

    def above(self, counts: Array | int) -> Array:
        """Return the chance that growth passes these whole counts."""
        return np.where(np.less(counts, 0), 1.0, self._above(to_log(np.maximum(counts, 0) + 0.5, self.target)))

    @cached_property
    def mean(self) -> Array:
        """The mean of the log growth."""
        logs = to_log(_SMALL, self.target)
        past = (self.centres - logs[-1]) / self.scales
        tail = self.weights * self.scales * (np.maximum(past, 0) + np.log1p(np.exp(-np.abs(past))))
        return sum((step * self.above(count) for count, step in enumerate(np.diff(logs))), tail.sum(0))

    def quantile(self, level: float) -> Array:
        """Return the log of the least count that growth stays at or below with this chance."""
        ends = self.centres + self.scales * np.log(level / (1 - level))
        low, high = ends.min(0), ends.max(0)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            short = self._above(middle) > 1 - level
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return to_log(to_count(high, self.target).round(), self.target)

    def stretched(self, factor: Array | float) -> Self:
        middle = (self.weights * self.centres).sum(0)
        return replace(self, centres=middle + factor * (self.centres - middle), scales=factor * self.scales)

    def moved_to(self, mean: Array) -> Self:
        """Shift it toward this mean by Newton's method. One that is nearly all at zero moves only part of the way."""
        moved = self
        for _ in range(2):
            moved = replace(moved, centres=moved.centres + (mean - moved.mean) / np.maximum(moved.above(0), 0.3))
        return moved

    def _above(self, logs: Array) -> Array:
        return (0.5 + 0.5 * (self.weights * quick_tanh((self.centres - logs) * self._steepness)).sum(0)).clip(0, 1)

    @cached_property
    def _steepness(self) -> Array:
        return 0.5 / self.scales
