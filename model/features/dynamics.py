"""Early dynamics: how the events are spread over the window. Times are shares of the window."""

import numpy as np

from cassubts.model.features.matrix import Columns, log_count
from cassubts.pipeline.ragged import Ragged, interval_of

INTERVALS = 12


def early_dynamics(nodes: Ragged, events: Ragged, window: int) -> Columns:
    return {
        "observed": log_count(events.sizes),
        **_series(events, window),
        **_pace(events, window),
        **_drivers(nodes, events, window),
    }


def _series(events: Ragged, window: int) -> Columns:
    """The counts by interval, the latest first, and the four summaries of them in Cao, Liu and Xu (2021).

    A window of fewer ticks than `INTERVALS` has an interval a tick, and 0 in the other columns.
    """
    used = min(INTERVALS, window)
    interval = interval_of(events["time"], INTERVALS, window)
    counts = np.bincount(events.owner * used + interval, minlength=len(events) * used).reshape(-1, used)
    ticks = np.diff(-(-np.arange(used + 1) * window // used))
    series = counts * (window / used / ticks)
    level = series.mean(axis=1)
    relative = series / np.maximum(level, 1e-9)[:, None]
    position = (np.arange(used) + 0.5) / used - 0.5
    latest_first = np.zeros((INTERVALS, len(events)))
    latest_first[:used] = log_count(series.T[::-1])
    return {
        **{f"interval_{back + 1}": column for back, column in enumerate(latest_first)},
        "level": log_count(level),
        "trend": (relative * position).sum(axis=1) / max(position @ position, 1e-9),
        "peak": log_count(series.max(axis=1)),
        "peak_at": position[series.argmax(axis=1)] + 0.5,
        "stability": relative.std(axis=1),
    }


def _pace(events: Ragged, window: int) -> Columns:
    """How much of the cascade is recent, and how long its first and last few events took."""
    time, size = events["time"] / window, np.maximum(events.sizes, 1)
    columns = {"mean_time": events.mean(time)}
    columns["time_spread"] = np.sqrt(events.mean((time - columns["mean_time"][events.owner]) ** 2))
    for percent in (10, 25, 50, 66, 75, 90, 95):
        recent = events.total(time >= percent / 100)
        columns[f"after_{percent}"] = log_count(recent)
        columns[f"share_after_{percent}"] = recent / size
    for percent in (10, 25, 50, 75, 90):
        columns[f"time_to_{percent}"] = events.nth(time, percent * (size - 1) // 100)
    for halvings in (2, 6, 18):
        columns[f"faded_{halvings}"] = log_count(events.total(np.exp2(halvings * (time - 1))))
    for count in (1, 3, 9):
        columns[f"first_{count}_took"] = np.log2(events.nth(time, count) + 1e-3)
        columns[f"last_{count}_took"] = np.log2(1 - events.nth(time, size - count) + 1e-3)
    columns["slowing"] = log_count(events.sizes - events.total(time >= 0.5)) - columns["after_50"]
    columns["slowing_late"] = columns["after_50"] - columns["after_75"]
    return columns


def _drivers(nodes: Ragged, events: Ragged, window: int) -> Columns:
    """Whom the recent events came from: a reposter who has just joined promises more than a fading post."""
    source = events["source"] + nodes.offsets[events.owner]
    weight = np.exp2(4 * (events["time"] / window - 1)) * (events["source"] != events["target"])
    drawn = np.bincount(source, weight, len(nodes.owner))
    by_poster, everyone = drawn[nodes.offsets[:-1]], nodes.total(drawn)
    drawn[nodes.offsets[:-1]] = 0
    by_top, joined = nodes.largest(drawn), nodes["time"] / window
    return {
        "recent_from_poster": log_count(by_poster),
        "recent_from_reposters": log_count(nodes.total(drawn)),
        "recent_from_top_reposter": log_count(by_top),
        "recent_poster_share": by_poster / np.maximum(everyone, 1e-9),
        "recent_sources_joined": nodes.total(drawn * joined) / np.maximum(everyone, 1e-9),
        "top_reposter_joined": nodes.largest(joined * ((drawn > 0) & (drawn == by_top[nodes.owner]))),
        "delay": events.mean(events["time"] / window - joined[source]),
    }
