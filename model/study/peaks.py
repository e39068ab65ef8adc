"""The paper's peak detector, over many cascades at once. Only intervals that hold an entry are ever stored.

With c(j) the entries in interval j from the post, j is a peak if

1. c(j) is the largest of c(j - w) to c(j + w), and the first of equals;
2. c(j) is at least k times the mean of c; and
3. c(j) differs by more than m from the peak before it. The paper does not say which of two such peaks goes.
"""

import numpy as np

from cassubts.model.study.options import PeakRule
from cassubts.pipeline.ragged import Array, Ragged, run_starts


def find_peaks(entries: Ragged, rule: PeakRule) -> Ragged:
    """Return each cascade's peaks in order, as `interval` and `height`. `entries` has each one's `time`, rising."""
    interval = entries["time"].astype(np.int64) // rule.interval
    starts = np.flatnonzero(run_starts(entries.owner, interval))
    owner, interval, height = entries.owner[starts], interval[starts], np.diff(starts, append=len(interval))

    # Whatever overtops a tall interval is tall too, so the rest need no comparing.
    tall = height * rule.intervals >= rule.k * entries.sizes[owner]
    owner, interval, height = owner[tall], interval[tall], height[tall]
    top = _local_maxima(owner, interval, height, rule.w)
    owner, interval, height = owner[top], interval[top], height[top]
    kept = _unlike_the_last(Ragged.group(owner, len(entries), height=height), rule.m)
    return Ragged.group(owner[kept], len(entries), interval=interval[kept], height=height[kept])


def _local_maxima(owner: Array, interval: Array, height: Array, w: int) -> Array:
    top = np.ones(len(owner), bool)
    for apart in range(1, w + 1):
        near = (owner[apart:] == owner[:-apart]) & (interval[apart:] - interval[:-apart] <= w)
        if not near.any():
            break
        rises = height[apart:] > height[:-apart]
        top[:-apart] &= ~(near & rises)
        top[apart:] &= ~(near & ~rises)
    return top


def _unlike_the_last(peaks: Ragged, m: float) -> Array:
    """Go through every cascade's first peak, then every second one, and so on."""
    kept, last = np.zeros(len(peaks.owner), bool), np.full(len(peaks), np.inf)
    cascades = np.arange(len(peaks))
    for place in range(peaks.sizes.max(initial=0)):
        cascades = cascades[peaks.sizes[cascades] > place]
        rows = peaks.offsets[cascades] + place
        kept[rows] = np.abs(peaks["height"][rows] - last[cascades]) > m
        last[cascades] = np.where(kept[rows], peaks["height"][rows], last[cascades])
    return kept
