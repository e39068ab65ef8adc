"""Percentile bootstrap intervals, over cascades."""

from typing import NamedTuple

import numpy as np

from cassubts.pipeline.ragged import Array

DRAWS = 2000
LEVEL = 0.95
_CELLS = 1 << 21


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of 0, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)


def resampled_means(values: Array, seed: int = 0) -> Array:
    """Return the mean over the last axis, followed by `DRAWS` resamples of it: [..., cascades] to [..., 1 + DRAWS].

    The resamples depend only on the seed and the number of cascades. So results for the same cascades are paired,
    and results for different cascades need different seeds. Do any arithmetic on them, and then call `estimate`.
    """
    cascades, rng = values.shape[-1], np.random.default_rng(seed)
    values = values.astype(np.float64)
    means, at_once = [values.mean(axis=-1, keepdims=True)], max(_CELLS // cascades, 1)
    for done in range(0, DRAWS, at_once):
        drawn = rng.integers(cascades, size=(min(at_once, DRAWS - done), cascades))
        counts = np.array([np.bincount(draw, minlength=cascades) for draw in drawn], np.float64)
        means.append(values @ counts.T / cascades)
    return np.concatenate(means, axis=-1)


def estimate(draws: Array, level: float = LEVEL) -> Estimate:
    """Return the value and interval of one row of `resampled_means`, or of arithmetic on such rows."""
    low, high = np.quantile(draws[1:], [(1 - level) / 2, (1 + level) / 2])
    return Estimate(float(draws[0]), float(low), float(high))
