"""What became of each cascade: labels and descriptions, gathered in one pass. None of it is ever a model's input."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from cassubts.model.study.options import PeakRule
from cassubts.pipeline.ragged import Array, Ragged, in_order, ranges, run_starts
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.cohort import local_time


@dataclass(frozen=True)
class Hindsight:
    growth: Array
    """From the window to each horizon, [horizons, cascades]."""
    peaks: Ragged
    reposts_by_hour: Array
    """By local hour of day; zeros on a clock that has no hours."""


def look_back(shards: Shards, horizons: list[int], rule: PeakRule) -> Hindsight:
    posted, peaks, by_hour = shards.cascades["posted"].to_numpy(), [], np.zeros(24, np.int64)
    for rows, events in whole_lives(shards):
        peaks.append((rows, find_peaks(events, rule)))
        if shards.protocol.clock == "seconds":
            moments = np.delete(posted[rows][events.owner] + events["time"], events.offsets[:-1])  # less the posts
            by_hour += np.bincount(local_time(pl.Series(moments), shards.protocol)["hour"].astype(int), minlength=24)
    return Hindsight(shards.labels().growth_by(np.array(horizons)).T, in_order(peaks), by_hour)


def whole_lives(shards: Shards, rows: Array | None = None) -> Iterator[tuple[Array, Ragged]]:
    """Yield rows, and the rising `time` of their events from the post to the horizon, a shard at a time."""
    for chosen, graphs in shards.chunks(rows):
        early, later = graphs.events.where(graphs.events["counted"]), shards.later(chosen)
        offsets = early.offsets + later.offsets
        time = np.empty(offsets[-1], np.int64)
        time[ranges(offsets[:-1], early.sizes)] = early["time"]
        time[ranges(offsets[:-1] + early.sizes, later.sizes)] = later["time"]
        yield chosen, Ragged(offsets, {"time": time})


def find_peaks(events: Ragged, rule: PeakRule) -> Ragged:
    """Return each cascade's peaks, as `interval` and `height`, from the rising `time` of its events.

    With c(j) the events in interval j from the post, the paper calls j a peak if
    1. c(j) is the largest of c(j - w) to c(j + w), and the first of equals;
    2. c(j) is at least k times the mean of c; and
    3. c(j) differs by more than m from the peak before it. The paper does not say which of two such peaks goes.
    """
    interval = events["time"].astype(np.int64) // rule.interval
    starts = np.flatnonzero(run_starts(events.owner, interval))
    owner, interval, height = events.owner[starts], interval[starts], np.diff(starts, append=len(interval))

    # Whatever overtops a tall interval is tall too, so the rest need no comparing.
    tall = height * rule.intervals >= rule.k * events.sizes[owner]
    owner, interval, height = owner[tall], interval[tall], height[tall]
    top = _local_maxima(owner, interval, height, rule.w)
    owner, interval, height = owner[top], interval[top], height[top]
    kept = _unlike_the_last(Ragged.group(owner, len(events), height=height), rule.m)
    return Ragged.group(owner[kept], len(events), interval=interval[kept], height=height[kept])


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
        height, before = peaks["height"][rows], last[cascades]
        kept[rows] = unlike = np.abs(height - before) > m
        last[cascades] = np.where(unlike, height, before)
    return kept
