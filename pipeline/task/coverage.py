"""What the data covers: how far each cascade was followed, and the moment of the data.

Data can stop although the cascades went on: it ends, it has a hole, one export ends before the others, or posts were
followed only to some age. A cascade is covered up to the first of these after its post.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, bounds_of, run_starts
from cassubts.pipeline.task.durations import DAY, format_moment
from cassubts.pipeline.task.protocol import Protocol

NEVER = 2**62
_BIN = 11  # activity is counted in bins of 2**11 seconds, 34 minutes, so a shorter hole may go unseen
_STRAYS = 3  # so few events prove nothing
_CROWD = 10  # so many cascades do not fall silent together by chance


class Coverage(NamedTuple):
    end: pl.Series
    """For each cascade, the first tick after its post that the data does not cover."""
    moment: int
    """The tick after the latest event that can be trusted: the moment as of which a forecast is made."""
    notes: list[str]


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
    moment, inferred = int(end.max()) % NEVER, end.max() == NEVER and sound.any()
    due = cascades["posted"].to_numpy()[sound] + (protocol.horizon if labelled else protocol.window)
    if inferred:
        moment, end[sound], doubts = _infer(cascades.filter(sound), surveys, due, protocol)
    ending = f"The data seems to run until {_shown(moment, protocol)}"
    if protocol.end is not None:
        doubts += [ending] if inferred and ((moment < due) & (due <= protocol.end)).any() else []
        end[:] = moment = protocol.end
        notes = [f"{doubt}; --until overrides that." for doubt in doubts]
    elif inferred and labelled and protocol.name != "cassubts" and not protocol.any_age:
        end[:] = NEVER
        notes = [f"{doubt}; --protocol {protocol.name} keeps every label." for doubt in [ending, *doubts]]
    else:
        notes = [f"{doubt}; --until states otherwise." for doubt in [ending, *doubts] if protocol.source != "synthetic"]
    return Coverage(pl.Series(end), moment, notes)


def _infer(
    cascades: pl.DataFrame, surveys: pl.DataFrame, due: Array, protocol: Protocol
) -> tuple[int, Array, list[str]]:
    """Return the moment, each cascade's end, and the doubts that stop some cascade before it is `due`."""
    posted, age = cascades["posted"].to_numpy(), cascades["last"].to_numpy()
    moment, limits = int((posted + age).max()) + 1, dict[str, Array]()
    exports = _exports(cascades)
    for rows in [np.arange(len(posted)), *exports]:
        if followed := _followed(age[rows], protocol):
            cause = f"Posts seem to be followed for only {protocol.duration(followed)}"
            limits.setdefault(cause, np.full(len(posted), NEVER))[rows] = posted[rows] + followed
            moment = moment if posted.any() else max(moment, followed)  # with no dates, ages are all there is
    if exports and posted.any():
        limits["Some files seem to follow their own posts only, until they end"] = ends = np.empty_like(posted)
        for rows in exports:
            ends[rows] = _largest(posted[rows] + age[rows], protocol)[0] + 1
    if protocol.clock == "seconds" and posted.any():
        moment, holes = _holes(surveys, posted, protocol)
        for what, (starts, stops) in {"have a hole": holes, "start anew": _restarts(posted, posted + age)}.items():
            if len(starts):
                more = f" and {len(starts) - 1:,} more times" * (len(starts) > 1)
                cause = f"The data seems to {what} at {_shown(starts[0], protocol)}{more}"
                limits[cause] = np.append(starts, NEVER)[np.searchsorted(stops, posted, "right")]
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
    table = cascades.select("posted", home=home, linked=home.is_in(linked), place=pl.col("posted").rank("min"))
    place, alone = pl.col("place"), pl.len().over("home") == 1
    fills_gap = (place.max() - place.min() < pl.len()).over("home") & (pl.col("linked").mean() > 0.25)
    pooled = pl.col("linked") | fills_gap | (alone & (alone.sum() >= _CROWD) & (alone.mean() > 0.5))
    exports = table.with_row_index().group_by(pl.when(~pooled).then("home"), maintain_order=True).agg("index")
    return [rows.to_numpy() for rows in exports["index"]] if len(exports) > 1 else []


def _largest(ticks: Array, protocol: Protocol) -> Array:
    """Return the largest few in falling order, without strays that lie far beyond a crowd."""
    top = np.sort(ticks)[::-1][: _STRAYS + _CROWD]
    for strays in range(min(_STRAYS, len(top) // 4), 0, -1):
        if top[strays - 1] - top[strays] > 5 * (top[strays] - top[-1]) + protocol.horizon // 4:
            return top[strays:]
    return top


def _followed(ages: Array, protocol: Protocol) -> int | None:
    """Return the age to which posts were followed, if the ages of their last events crowd just below one."""
    top = _largest(ages, protocol)[: min(_CROWD, len(ages) // 5)]
    if len(top) <= _STRAYS or (spread := top[0] - top[-1]) >= top[0] / 10:
        return None
    least = top[0] + min(np.gcd.reduce(ages), 60 if top[0] < 30 * DAY else DAY)  # times may be to the minute or day
    usual = (protocol.horizon, protocol.window, -(-least // DAY) * DAY, -(-least // 3600) * 3600)
    return int(next((age for age in usual if least <= age <= least + 3 * spread), least))


def _holes(surveys: pl.DataFrame, posted: Array, protocol: Protocol) -> tuple[int, tuple[Array, Array]]:
    """Return the moment of the data, and where the holes start and stop.

    A hole is a silence at a time when reposts are usual: just before and after, on nearby days and in nearby weeks.
    """
    bins = surveys.group_by(bin=pl.col("first") // 2**_BIN).agg(pl.min("first"), pl.max("last"), pl.sum("active"))
    first, last, active = (column.to_numpy() for column in bins.sort("bin").drop("bin"))
    seen = np.sort(np.concatenate([last, posted]))
    bulk = seen[-1 - min(_STRAYS + len(seen) // 10_000, len(seen) // 2)]
    starts, stops = np.append(seen[0], last + 1), np.append(first, seen[-1])  # posts may begin first, or go on longer
    long = stops - starts >= max(2**_BIN, 3 * np.median(first[1:] - last[:-1]) if len(last) > 1 else 0)
    long[0] = len(last) and stops[0] - starts[0] > protocol.horizon  # reposts are few at the start of any data
    starts, stops = starts[long], stops[long]
    if len(starts):
        so_far = np.column_stack([np.cumsum(active) - active, np.cumsum(active)]).ravel()
        edges, usual = np.column_stack([first, last + 1]).ravel(), np.full(len(starts), np.inf)
        for period in (1, DAY, 7 * DAY):
            shifts = np.outer([-3, -2, -1, 1, 2, 3], -((starts - stops - 1) // period) * period)
            counts = np.interp(stops + shifts, edges, so_far) - np.interp(starts + shifts, edges, so_far)
            outside = (stops + shifts <= first[0]) | (starts + shifts > min(bulk, last[-1]))
            usual = np.minimum(usual, np.ma.median(np.ma.masked_where(outside, counts), axis=0).filled(np.inf))
        real = np.isfinite(usual) & (usual >= 2 * _CROWD)
        starts, stops = starts[real], stops[real]
    tail = seen[seen >= bulk]
    far = np.diff(tail) > np.maximum(max(protocol.horizon, 14 * DAY), (tail[:-1] - seen[0]) // 4)

    return int(min(*starts[starts > bulk], *tail[:-1][far] + 1, tail[-1] + 1, NEVER)), (starts, stops)


def _restarts(posted: Array, last: Array) -> tuple[Array, Array]:
    """Return the gaps that no cascade outlives, though a crowd was alive two hours before: exports put in one file."""
    order = np.argsort(posted)
    posted, reach = posted[order], np.maximum.accumulate(last[order])
    gaps = np.flatnonzero(reach[:-1] < posted[1:])
    before = reach[gaps] - 7200
    abrupt = np.searchsorted(posted, before) - np.searchsorted(np.sort(last), before) >= _CROWD
    gaps = gaps[abrupt | (2 * abrupt.sum() > len(gaps))]
    return reach[gaps] + 1, posted[gaps + 1]


def _shown(tick: int, protocol: Protocol) -> str:
    return format_moment(int(tick), protocol.clock, protocol.timezone)
