"""Scores of a table of forecasts whose outcomes are known, by any grouping. The log scale is the protocol's target.

The table has `growth` and `predicted`, in counts, and may have `low` and `high`, or `quantiles` at `LEVELS`.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cassubts.model.target import to_log
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.protocol import Target

LEVELS = np.arange(1, 20) / 20
TOP = 10
_ROUNDING = 1e-6


def errors(forecasts: pl.DataFrame, target: Target) -> pl.DataFrame:
    """Return each forecast's share of every score that its columns allow.

    msle, bias:             the squared error, and predicted less actual, on the log scale.
    pinball:                the mean pinball loss of the quantiles, on the log scale.
    below, above, coverage: whether the outcome is under, over or inside the range, which for quantiles is 5% to 95%.
    """
    actual = to_log(forecasts["growth"].to_numpy(), target)
    bias = to_log(forecasts["predicted"].to_numpy(), target) - actual
    columns = {"msle": bias**2, "bias": bias}
    if {"quantiles", "low"} & {*forecasts.columns}:
        misses = _misses(forecasts, target)
        if "quantiles" in forecasts:
            columns["pinball"] = np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean(1)
        below, above = misses[:, 0] < -_ROUNDING, misses[:, -1] > _ROUNDING
        columns |= {"below": below, "above": above, "coverage": ~(below | above)}
    return pl.DataFrame(columns)


def score_forecasts(forecasts: pl.DataFrame, target: Target, by: Sequence[str] = ()) -> pl.DataFrame:
    """Return a row for each group, in order of appearance, with its number of `forecasts` and its mean `errors`."""
    each = errors(forecasts, target)
    scores = pl.len().alias("forecasts"), pl.col(each.columns).mean()
    return each.hstack(forecasts[by]).group_by(by, maintain_order=True).agg(scores) if by else each.select(scores)


def calibration(forecasts: pl.DataFrame, target: Target) -> tuple[Array, Array]:
    """Return the shares of outcomes under each quantile, and at or under it. A calibrated level lies between them."""
    misses = _misses(forecasts, target)
    return (misses < -_ROUNDING).mean(0), (misses <= _ROUNDING).mean(0)


def top_hits(forecasts: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Return how many of each group's `TOP` largest final totals are among its `TOP` largest forecast totals.

    That is `top_hits`. `top_hits_by_count` ranks by `observed` alone. A group too small to choose from has neither.
    """
    observed = pl.col("observed")
    largest = (observed + pl.col("growth")).rank("min", descending=True) <= TOP
    rankings = {"top_hits": observed + pl.col("predicted"), "top_hits_by_count": observed}
    hits = {name: (largest & (key.rank("ordinal", descending=True) <= TOP)).sum() for name, key in rankings.items()}
    return forecasts.filter(pl.len().over(by) > TOP).group_by(by, maintain_order=True).agg(**hits)


def _misses(forecasts: pl.DataFrame, target: Target) -> Array:
    """Return the outcome less each quantile, or less each end of the range."""
    ends = forecasts["quantiles"].list.to_array(len(LEVELS)) if "quantiles" in forecasts else forecasts["low", "high"]
    return to_log(forecasts["growth"].to_numpy(), target)[:, None] - to_log(ends.to_numpy(), target)
