"""What became of each cascade: labels and descriptions, gathered in one pass. None of it is ever a model's input."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from cassubts.model.study.options import PeakRule
from cassubts.model.study.peaks import find_peaks
from cassubts.pipeline.ragged import Array, Ragged, ranges
from cassubts.pipeline.shards import Shards

_QUARTER_HOUR = 900  # every time zone is a whole number of these from UTC


@dataclass(frozen=True)
class Hindsight:
    growth: Array
    """From the window to each horizon, [horizons, cascades]."""
    peaks: Ragged
    reposts_by_hour: Array
    """By local hour of day; zeros on a clock that has no hours."""


def look_back(shards: Shards, horizons: list[int], rule: PeakRule) -> Hindsight:
    growth, by_hour = np.zeros((len(horizons), len(shards)), np.int64), np.zeros(24, np.int64)
    posted, found, peaks = shards.cascades["posted"].to_numpy(), [], []
    for rows, entries in whole_lives(shards):
        key = (entries.owner << 32) | entries["time"]
        before = np.searchsorted(key, (np.arange(len(rows)) << 32) | np.c_[[shards.protocol.window, *horizons]])
        growth[:, rows] = before[1:] - before[0]
        found.append(rows)
        peaks.append(find_peaks(entries, rule))
        if shards.protocol.clock == "seconds":
            moments = np.delete(posted[rows][entries.owner] + entries["time"], entries.offsets[:-1])  # less the posts
            by_hour += _by_hour(moments, shards.protocol.timezone)
    return Hindsight(growth, Ragged.concat(peaks).take(np.argsort(np.concatenate(found))), by_hour)


def whole_lives(shards: Shards, rows: Array | None = None) -> Iterator[tuple[Array, Ragged]]:
    """Yield rows, and the rising `time` of their entries from the post to the horizon, a shard at a time."""
    for chosen, graphs in shards.chunks(rows):
        later = shards.later(chosen)
        counted = graphs.events["counted"]
        early = Ragged.group(graphs.events.owner[counted], len(graphs), time=graphs.events["time"][counted])
        offsets = early.offsets + later.offsets
        time = np.empty(offsets[-1], np.int64)
        time[ranges(offsets[:-1], early.sizes)] = early["time"]
        time[ranges(offsets[:-1] + early.sizes, later.sizes)] = later["time"]
        yield chosen, Ragged(offsets, {"time": time})


def _by_hour(moments: Array, timezone: str) -> Array:
    quarters, counts = np.unique(moments // _QUARTER_HOUR, return_counts=True)
    local = pl.Series(quarters * (_QUARTER_HOUR * 1000)).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(timezone)
    return np.bincount(local.dt.hour().to_numpy(), counts, 24).astype(np.int64)
