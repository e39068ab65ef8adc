"""Who is in the cohort, and with what label. A filter gives a reason; nothing here looks past the window to choose."""

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, bounds_of
from cassubts.pipeline.task.protocol import ALL_HOURS, Protocol

_OPTIONAL = {"line": pl.UInt32, "digest": pl.UInt64, "problem": pl.String, "excluded": pl.String}


def label(events: Events, protocol: Protocol) -> pl.DataFrame:
    """Count each cascade's events, and give the `reason` of those that a filter drops."""
    size, times = len(events.cascades), events.events["time"].to_numpy()
    columns = events.cascades.to_dict()
    columns |= {name: pl.Series([None] * size, dtype=kind) for name, kind in _OPTIONAL.items() if name not in columns}
    bounds = bounds_of(events.events["cascade"].to_numpy(), size)
    observed = _reduce(np.add, (times < protocol.window).view(np.uint8), bounds)
    counts = {
        "observed": observed,
        "growth": _reduce(np.add, (times < protocol.horizon).view(np.uint8), bounds) - observed,
        "events": np.diff(bounds),
        "last": _reduce(np.maximum, times, bounds),
    }
    local = local_time(columns["posted"], protocol) if protocol.clock == "seconds" else {}
    start, stop = protocol.hours
    filters = {
        "bad_line": columns["problem"].is_not_null().to_numpy(),
        "no_post": columns["excluded"].eq_missing("no_post").to_numpy(),  # the other filters count from the post
        "posted_late": (columns["posted"] >= (protocol.posted_before or 2**62)).fill_null(False).to_numpy(),
        "outside_hours": protocol.hours != ALL_HOURS and (local["hour"] - start) % 24 >= (stop - start) % 24,
        "too_small": observed < protocol.min_observed * (not protocol.any_age),  # then it is asked of each query
        "too_large": observed > (protocol.max_observed or np.inf),
    }
    first = np.select([np.broadcast_to(dropped, size) for dropped in filters.values()], range(len(filters)), -1)
    reason = pl.Series([*filters, None]).gather(first).zip_with(pl.Series(first >= 0), columns.pop("excluded"))
    return pl.DataFrame({**columns, **local, **counts, "reason": reason})


def _reduce(how: np.ufunc, values: Array, bounds: Array) -> Array:
    result = np.zeros(len(bounds) - 1, np.int64)
    filled = bounds[1:] > bounds[:-1]
    result[filled] = how.reduceat(values, bounds[:-1][filled], dtype=np.int64)
    return result


def local_time(posted: pl.Series, protocol: Protocol) -> dict[str, Array]:
    """Return the hour of the day, to the minute, and the weekday, from 1 for Monday."""
    moment = (posted * 1000).cast(pl.Datetime("ms", protocol.timezone))
    minutes = moment.dt.replace_time_zone(None).to_numpy().view(np.int64) // 60_000
    return {"hour": minutes % 1440 / 60, "weekday": ((minutes // 1440 + 3) % 7 + 1).astype(np.int8)}


def merge_copies(cascades: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    """Of the lines with one id, keep the fullest, with the latest `end` of any. Two posts with one id are an error."""
    if cascades["cascade_id"].n_unique() == len(cascades):
        return cascades
    sound = pl.col("problem").is_null()
    marked = cascades.with_columns(repeated=sound & pl.when(sound).then("cascade_id").is_duplicated())
    copies = marked.filter("repeated").with_columns(clash=pl.struct("root", "posted").n_unique().over("cascade_id") > 1)
    if copies["clash"].any() and not protocol.skip_bad_lines:
        first_id = pl.col("cascade_id") == pl.col("cascade_id").filter("clash").first()
        one, other, *_ = copies.filter(first_id).unique(["root", "posted"], maintain_order=True).iter_rows(named=True)
        raise InputError(
            f"{other['file']}, line {other['line']}: the id {other['cascade_id']!r} is also on a different post in "
            f"{one['file']}, line {one['line']}. Change one id, or pass --skip-bad-lines to drop both."
        )
    lesser = ~pl.col("cascade_id").is_first_distinct()
    reason = pl.when("clash").then(pl.lit("id_clash")).when(lesser).then(pl.lit("duplicate")).otherwise("reason")
    copies = copies.sort("events", "last", "digest", descending=True, maintain_order=True).with_columns(
        pl.col("end").max().over("cascade_id"), pl.col("position").min().over("cascade_id"), reason=reason
    )
    return pl.concat([marked.filter(~pl.col("repeated")), copies.drop("clash")]).drop("repeated")


def drop_young(cascades: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    """A cascade whose horizon runs past the end of the data has no label. At any age, a tick is enough."""
    young = pl.when(pl.col("posted") + (1 if protocol.any_age else protocol.horizon) > pl.col("end")).then(
        pl.lit("too_young")
    )
    return cascades.with_columns(pl.coalesce("reason", young))
