"""What the data covers: how far each cascade was followed, and the moment of the data.

Data can stop although the cascades went on: it ends, it has a hole, one export ends before the others, or posts were
followed only to some age. A cascade is covered up to the first of these after its post.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, bounds_of, offsets_of, run_starts
from cassubts.pipeline.task.durations import DAY, HOUR, format_moment
from cassubts.pipeline.task.protocol import Protocol

NEVER = 2**62
_BIN = 11  # activity is counted in bins of 2**11 seconds, 34 minutes, so a shorter hole may go unseen
_STRAYS = 3  # so few events prove nothing
_STRAY_SHARE = 10_000  # and in large data, nor does one more in every so many
_STRAY_LEAP = 5  # a stray lies beyond the latest few cascades by this many times their own spread
_STRAY_GAP = 14 * DAY  # the shortest silence that, without being a hole, makes what follows a stray
_CROWD = 10  # so many cascades do not fall silent together by chance
_USUALLY_ACTIVE = 2 * _CROWD  # a silence is a hole if this many cascades are usually active then
_LONG_SILENCE = 3  # and if it lasts this many times the median silence
_PERIODS, _NEARBY = (1, DAY, 7 * DAY), (-3, -2, -1, 1, 2, 3)  # where "usually" is measured
_STREAM_SHARE = 0.25  # the share of cascades in a stream's parts at which other files may fill its gaps
_BEFORE_RESTART = 2 * HOUR
_RECENT = 64  # the cascades, latest first, that may be missed after a moment
_FEW_MISSED, _MANY_MISSED, _SURELY_MISSED = 1, 7, 15  # chance alone misses up to 12 on real streams
_HABIT = 0.02  # if this share of moments miss many cascades, the data was cut again and again


class Coverage(NamedTuple):
    end: pl.Series
    """For each cascade, the first tick after its post that the data does not cover."""
    moment: int
    """The tick after the latest event that can be trusted: the moment as of which a forecast is made."""
    notes: list[str]


class _Gaps(NamedTuple):
    """Stretches of time, in order."""

    starts: Array
    stops: Array

    def where(self, kept: Array) -> Self:
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])

    def next(self, ticks: Array) -> Array:
        """Return the start of the gap that each tick is in, or comes to first."""
        return np.append(self.starts, NEVER)[np.searchsorted(self.stops, ticks, "right")]


def survey(events: Events, protocol: Protocol) -> pl.DataFrame:
    """Return, for each bin of time, its `first` and `last` repost and how many cascades were `active` in it."""
    rows = events.events if protocol.clock == "seconds" else events.events.clear()
    cascade, age = rows["cascade"].to_numpy(), rows["time"].to_numpy()
    bins, shift = np.divmod(events.cascades["posted"].fill_null(0).to_numpy(), 2**_BIN)
    bits = (int(age.max(initial=0)) + 2**_BIN).bit_length()
    kind = np.uint32 if len(bins) << bits < 2**32 else np.uint64  # half the bits sort twice as fast
    posts = ((np.arange(len(bins)) << bits) + shift).astype(kind)  # each cascade has its own stretch of one time axis
    key = (posts.repeat(np.diff(bounds_of(cascade, len(bins)))) + age.astype(kind))[age > 0]
    key.sort()
    visits = np.flatnonzero(run_starts(key >> _BIN))  # a visit is a cascade's reposts in one bin
    first, last = (key.take(rows).astype(np.int64) for rows in (visits, np.roll(visits, -1) - 1))
    first, last = (np.sort((bins.take(each >> bits) << _BIN) + (each & 2**bits - 1)) for each in (first, last))
    bounds = np.append(np.flatnonzero(run_starts(first >> _BIN)), len(first))
    return pl.DataFrame({"first": first[bounds[:-1]], "last": last[bounds[1:] - 1], "active": np.diff(bounds)})


def cover(cascades: pl.DataFrame, surveys: pl.DataFrame, protocol: Protocol, labelled: bool = True) -> Coverage:
    """`cascades` has `capture`, a number, and `stated`, the end that its reader knows. Not `labelled` is a forecast."""
    sound, doubts = cascades["problem"].is_null().to_numpy(), list[str]()
    end = cascades["stated"].fill_null(NEVER).to_numpy(writable=True)
    unstated = end.max() == NEVER
    moment, inferred = 0 if unstated else int(end.max()), unstated and sound.any()
    due = cascades["posted"].to_numpy()[sound] + (protocol.horizon if labelled else protocol.window)
    if inferred:
        moment, end[sound], doubts = _infer(cascades.filter(sound), surveys, due, protocol)
    ending = f"The data seems to run until {_shown(moment, protocol)}"
    if protocol.end is not None:
        if inferred and ((moment < due) & (due <= protocol.end)).any():
            doubts.append(ending)
        end[:] = moment = protocol.end
        notes = [f"{doubt}; --until overrides that." for doubt in doubts]
    elif inferred and labelled and protocol.name != "cassubts" and not protocol.any_age:
        end[:] = NEVER
        notes = [f"{doubt}; --protocol {protocol.name} keeps every label." for doubt in [ending, *doubts]]
    elif protocol.source == "synthetic":
        notes = []
    else:
        notes = [f"{doubt}; if that is wrong, give --until." for doubt in [ending, *doubts]]
    return Coverage(pl.Series(end), moment, notes)


def _infer(
    cascades: pl.DataFrame, surveys: pl.DataFrame, due: Array, protocol: Protocol
) -> tuple[int, Array, list[str]]:
    """Return the moment, each cascade's end, and the doubts that stop some cascade before it is `due`."""
    posted, age = cascades["posted"].to_numpy(), cascades["last"].to_numpy()
    last, dated, exports = posted + age, posted.any(), _exports(cascades)
    moment, limits = int(last.max()) + 1, dict[str, Array]()
    for rows in [np.arange(len(posted)), *exports]:
        if followed := _followed(age[rows], protocol):
            cause = f"Posts seem to be followed for only {protocol.duration(followed)}"
            limits.setdefault(cause, np.full(len(posted), NEVER))[rows] = posted[rows] + followed
            moment = moment if dated else max(moment, followed)
    if exports and dated:
        limits["Some files seem to follow only their own posts, and to end early"] = ends = np.empty_like(posted)
        for rows in exports:
            ends[rows] = _largest(last[rows], protocol)[0] + 1
    if protocol.clock == "seconds" and dated:
        bins = surveys.group_by(bin=pl.col("first") // 2**_BIN).agg(pl.min("first"), pl.max("last"), pl.sum("active"))
        bins = bins.sort("bin").drop("bin")
        moment, holes = _moment_and_holes(bins, posted, protocol)
        for what, gaps in {"have a hole": holes, "stop following its posts": _cuts(bins, posted, last, moment)}.items():
            if len(gaps.starts):
                more = f", the first of {len(gaps.starts):,}" if len(gaps.starts) > 1 else ""
                limits[f"The data seems to {what} at {_shown(gaps.starts[0], protocol)}{more}"] = gaps.next(posted)
    end, doubts = np.full(len(posted), moment), []
    for cause, limit in limits.items():
        if short := np.count_nonzero((limit < due) & (due <= end)):
            doubts.append(f"{cause}, which cuts {short:,} of the cascades short")
        end = np.minimum(end, limit)
    return moment, end, doubts


def _exports(cascades: pl.DataFrame) -> list[Array]:
    """Return the cascades of each export that has an end of its own, if there are several.

    A file is one, unless it is a part of the stream: a cascade goes on from one file into another, or the file fills
    a gap between such parts. A folder with a file for each cascade is one export too.
    """
    home, later = (cascades.get_column(name, default=cascades["capture"]) for name in ("home_file", "last_file"))
    if home.min() == home.max():
        return []
    linked = pl.concat([home.filter(home != later), later.filter(home != later)]).unique().implode()
    table = cascades.select(home=home, linked=home.is_in(linked), place=pl.col("posted").rank("min"))
    place, alone = pl.col("place"), pl.len().over("home") == 1
    fills_gap = (place.max() - place.min() < pl.len()).over("home") & (pl.col("linked").mean() > _STREAM_SHARE)
    file_each = alone & (alone.sum() >= _CROWD) & (alone.mean() > 0.5)
    export = pl.when(~(pl.col("linked") | fills_gap | file_each)).then("home")
    exports = table.with_row_index().group_by(export, maintain_order=True).agg("index")
    return [rows.to_numpy() for rows in exports["index"]] if len(exports) > 1 else []


def _largest(ticks: Array, protocol: Protocol) -> Array:
    """Return the largest few in falling order, without strays that lie far beyond a crowd."""
    top = np.sort(ticks)[::-1][: _STRAYS + _CROWD]
    for strays in range(min(_STRAYS, len(top) // 4), 0, -1):
        leap, spread = top[strays - 1] - top[strays], top[strays] - top[-1]
        if leap > _STRAY_LEAP * spread + protocol.horizon // 4:
            return top[strays:]
    return top


def _followed(ages: Array, protocol: Protocol) -> int | None:
    """Return the age to which posts were followed, if the oldest last events lie within a tenth of it.

    At most a fifth of the cascades are looked at. The age is rounded up to a usual one if that is near.
    """
    top = _largest(ages, protocol)[: min(_CROWD, len(ages) // 5)]
    if len(top) <= _STRAYS or (spread := top[0] - top[-1]) >= top[0] / 10:
        return None
    precision = min(np.gcd.reduce(ages), 60 if top[0] < 30 * DAY else DAY)  # times may be to the minute or the day
    least = top[0] + precision
    usual = (protocol.horizon, protocol.window, _round_up(least, DAY), _round_up(least, HOUR))
    return int(next((age for age in usual if least <= age <= least + 3 * spread), least))


def _moment_and_holes(bins: pl.DataFrame, posted: Array, protocol: Protocol) -> tuple[int, _Gaps]:
    """A hole is a silence at a time when reposts are usual. The moment ignores strays after a hole or a long gap."""
    seen = np.sort(np.concatenate([bins["last"].to_numpy(), posted]))
    trusted = seen[-1 - min(_STRAYS + len(seen) // _STRAY_SHARE, len(seen) // 2)]  # all after it may be strays
    holes = _silences(bins, seen, protocol)
    if len(holes.starts):
        holes = holes.where(_usually_active(bins, holes, trusted) >= _USUALLY_ACTIVE)
    tail = seen[seen >= trusted]
    far = np.diff(tail) > np.maximum(max(protocol.horizon, _STRAY_GAP), (tail[:-1] - seen[0]) // 4)
    ends = np.concatenate([holes.starts[holes.starts > trusted], tail[:-1][far] + 1, tail[-1:] + 1])
    return int(ends.min()), holes


def _silences(bins: pl.DataFrame, seen: Array, protocol: Protocol) -> _Gaps:
    """Return the long stretches with no repost. Posts may begin before the reposts do, or go on after them."""
    first, last = bins["first"].to_numpy(), bins["last"].to_numpy()
    gaps = _Gaps(np.append(seen[0], last + 1), np.append(first, seen[-1]))
    lengths, usual = gaps.stops - gaps.starts, np.median(first[1:] - last[:-1]) if len(bins) > 1 else 0
    long = lengths >= max(2**_BIN, _LONG_SILENCE * usual)
    long[0] = len(bins) and lengths[0] > protocol.horizon  # reposts are few at the start of any data
    return gaps.where(long)


def _usually_active(bins: pl.DataFrame, gaps: _Gaps, trusted: int) -> Array:
    """Return how many cascades are active in stretches like each gap, or 0 if there is none to compare with.

    That is the least of three medians: just before and after, on nearby days, and in nearby weeks.
    """
    first, last, active = (column.to_numpy() for column in bins)
    ticks = np.column_stack([first, last + 1]).ravel()
    so_far = np.column_stack([np.cumsum(active) - active, np.cumsum(active)]).ravel()
    medians = []
    for period in _PERIODS:
        shifts = np.outer(_NEARBY, _round_up(gaps.stops - gaps.starts + 1, period))
        starts, stops = gaps.starts + shifts, gaps.stops + shifts
        counts = np.interp(stops, ticks, so_far) - np.interp(starts, ticks, so_far)
        outside = (stops <= first[0]) | (starts > min(trusted, last[-1]))
        medians.append(np.ma.median(np.ma.masked_where(outside, counts), axis=0))
    least: Array = np.ma.stack(medians).min(axis=0).filled(0)
    return least


def _cuts(bins: pl.DataFrame, posted: Array, last: Array, moment: int) -> _Gaps:
    """Return the moments at which all cascades posted so far fall silent too abruptly: exports put in one file.

    Each gap starts at such a moment, and stops at the first post that outlives it, which may be earlier.
    """
    order = np.lexsort([-last, posted])
    posted, reach = posted[order], np.maximum.accumulate(last[order])
    steps = np.flatnonzero(reach[:-1] < reach[1:])
    ends, following = reach[steps], posted[steps + 1]
    restart, before = ends < following, ends - _BEFORE_RESTART
    abrupt = restart & (np.searchsorted(posted, before) - np.searchsorted(np.sort(last), before) >= _CROWD)
    missed = _missed(posted, np.sort(last[order] - posted), steps, _awake(bins, ends, moment), moment)
    habit = np.count_nonzero(missed > _MANY_MISSED) >= max(_STRAYS, _HABIT * len(steps))
    cut = restart if 2 * abrupt.sum() > restart.sum() else abrupt
    return _Gaps(ends + 1, following).where(cut | (missed > (_FEW_MISSED if habit else _SURELY_MISSED)))


def _awake(bins: pl.DataFrame, ticks: Array, moment: int) -> Array:
    """Return when a crowd has next been active after each tick: no cascade is missed during a quiet night."""
    so_far = offsets_of(bins["active"].to_numpy())
    wanted = so_far[np.searchsorted(bins["first"].to_numpy(), ticks, "right")] + _CROWD
    awake: Array = np.append(bins["first"].to_numpy(), moment)[np.searchsorted(so_far[1:], wanted)]
    return awake.clip(max=moment)


def _missed(posted: Array, ages: Array, steps: Array, ends: Array, moment: int) -> Array:
    """Return how many cascades up to each step should have outlived its end, going by the `ages` that all reach."""

    def chance(rows: Array, ends: Array) -> Array:
        shorter, within = (np.searchsorted(ages, end - posted[rows], "right") for end in (ends, moment))
        return (rows >= 0) * (within - shorter) / len(ages)

    missed = np.zeros(len(steps))
    young = np.flatnonzero(ends - posted[steps] < ages[-1 - len(ages) // _RECENT])  # the others miss under one
    for back in range(min(_RECENT, len(posted))):
        missed[young] += chance(steps[young] - back, ends[young])
    return missed


def _round_up(ticks: Any, unit: int) -> Any:
    return -(-ticks // unit) * unit


def _shown(tick: int, protocol: Protocol) -> str:
    return format_moment(int(tick), protocol.clock, protocol.timezone)
