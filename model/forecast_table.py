"""A model's forecast as users read it: a row a query, in counts."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cassubts.model.interface import Forecast, Model
from cassubts.model.target import to_count
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.task.protocol import Target

_NOTABLE = 0.07  # doublings, or 5%: a third reason that moved the forecast less is not named


def forecast_table(
    model: Model,
    view: View,
    level: float,
    at: Sequence[int] = (),
    over: Sequence[int] = (),
    explain: bool = False,
) -> pl.DataFrame:
    protocol, at = model.protocol, sorted(at) if model.gives_ranges else []
    horizons = sorted({*at, protocol.horizon})
    forecast = model.predict(view, horizons) if len(view) else _of_nothing(model, len(horizons))
    counts = mean_and_range(forecast, level, protocol.target)
    endings = {"": protocol.horizon} | {f"_{protocol.duration(horizon)}": horizon for horizon in at}
    columns: dict[str, Array | pl.Series] = {
        name + ending: column
        for ending, horizon in endings.items()
        for name, column in zip(("predicted", "low", "high"), counts[:, horizons.index(horizon)].T, strict=False)
    }
    for total in sorted(over):
        if not forecast.above:
            raise _lacking("--over")
        columns[f"over_{total}"] = forecast.above(total - view.queries["observed"].to_numpy().astype(np.int64))
    if explain:
        if not forecast.moves:
            raise _lacking("--explain")
        columns["why"] = _why(forecast.moves()) if len(view) else pl.Series(dtype=pl.String)
    return pl.DataFrame(columns)


def mean_and_range(forecast: Forecast, level: float, target: Target) -> Array:
    """Return counts as [queries, horizons, 1], or as [queries, horizons, 3] with the low and the high end.

    The range always takes in the mean, which can lie outside it where one count is nearly certain.
    """
    mean = to_count(forecast.mean, target)
    if not forecast.quantiles:
        return mean[..., None]
    ends = to_count(forecast.quantiles([(1 - level) / 2, (1 + level) / 2]), target)
    return np.stack([mean, np.minimum(ends[..., 0], mean), np.maximum(ends[..., 1], mean)], -1)


def _of_nothing(model: Model, horizons: int) -> Forecast:
    quantiles = (lambda levels: np.empty((0, horizons, len(levels)))) if model.gives_ranges else None
    return Forecast(np.empty((0, horizons)), quantiles, lambda counts: np.empty(0), dict)


def _why(moves: dict[str, Array]) -> pl.Series:
    """Name the two or three largest moves, each as a percentage of the growth plus one."""
    names, sizes = pl.Series(list(moves)), np.array(list(moves.values()))
    ranked = np.argsort(-np.abs(sizes), 0, kind="stable")[:3]
    reasons = []
    for place, (which, size) in enumerate(zip(ranked, np.take_along_axis(sizes, ranked, 0), strict=True)):
        percent = pl.Series(np.rint(100 * np.exp2(size) - 100).astype(np.int64).clip(-99))
        text = pl.format(
            "{} {}{}%", names.gather(which), pl.when(percent >= 0).then(pl.lit("+")).otherwise(pl.lit("")), percent
        )
        reasons.append(pl.when(pl.Series((np.abs(size) >= _NOTABLE) | (place < 2))).then(text))
    return pl.select(pl.concat_str(reasons, separator="; ", ignore_nulls=True)).to_series()


def _lacking(flag: str) -> InputError:
    return InputError(f"This run cannot answer {flag}: train one with cascade-train --model ensemble.")
