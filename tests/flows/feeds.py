"""A made-up live feed: 36 days of posts, 24 a day, whose replies die down within a day."""

from functools import cache

import numpy as np
import polars as pl

HOUR, DAY = 3600, 86_400
START, HORIZON = 1_700_000_000, DAY


@cache
def feed():
    rng = np.random.default_rng(0)
    posted = np.sort(START + rng.integers(36 * DAY, size=36 * 24))
    cascade = np.repeat(np.arange(len(posted)), 1 + rng.poisson(rng.lognormal(2.6, 0.7, len(posted))))
    age = np.where(np.diff(cascade, prepend=-1), 0, 1 + rng.exponential(8 * HOUR, len(cascade)).astype(int))
    table = pl.DataFrame(
        {"cascade": cascade, "user": rng.integers(3000, size=len(cascade)), "time": posted[cascade] + age}
    )
    return table.cast({"cascade": pl.String}).filter(pl.col("time") < START + 36 * DAY).sort("time")


def before(moment):
    return feed().filter(pl.col("time") < moment)


def growth_in(events, forecasts):
    """The growth of each forecast, by a plain join."""
    ages = events.select(cascade_id="cascade", at=pl.col("time") - pl.min("time").over("cascade"))
    joined = forecasts.select("cascade_id", "age").with_row_index().join(ages, "cascade_id")
    later = pl.col("at").is_between(pl.col("age"), HORIZON, closed="left")
    return joined.group_by("index").agg(growth=later.sum().cast(pl.Int64)).sort("index")["growth"]
