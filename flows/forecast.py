"""Forecasting new cascades: raw input goes through the code that made the shards, and then through the run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassubts.flows.forecast_options import CREATOR, ForecastOptions
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.run import LEVEL, Run
from cassubts.pipeline.prepare import observe
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.stages.runner import silent
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.outputs import replace_file
from cassubts.pipeline.task.cohort import local_time
from cassubts.pipeline.task.durations import DAY, as_of, format_moment, parse_until
from cassubts.pipeline.task.protocol import SIDE_COLUMNS
from cassubts.pipeline.task.reasons import describe

Say = Callable[[str], object]
_WHOLE_DUMP = 0.95  # the share of the papers in training that the input must hold too
_NOT_LISTED = {
    "posts": "--posts has nothing on it, so typical values stand in",
    "follows": "--follows lacks its poster, so typical values stand in",
}


def forecast(run: Run | str | Path, raw: Any, **options: Any) -> pl.DataFrame:
    """Do what `cascade-predict` does, and return the rows of its file.

    `raw` is a path, a polars, pandas or Arrow table, or a list of those. The keywords are the command's options:
    `forecast(run, "new.txt", at="3h,6h")`. Nothing is written unless `out`, `plot` or `cache` is given. `say`, a
    function, hears what was assumed about the input and what was left out of it.
    """
    return read_and_forecast(run, raw, **options)[0]


def read_and_forecast(
    run: Run | str | Path, raw: Any, *, say: Say = silent, since: int | None = None, **options: Any
) -> tuple[pl.DataFrame, Shards]:
    """As `forecast`, with the cascades that were read. Those posted before the tick `since` may be left out."""
    run = run if isinstance(run, Run) else Run(run)
    asked = ForecastOptions.given(raw, **options)
    protocol, at = asked.check(run.record)
    side = {name: getattr(asked, name) for name in run.record["needs"]}
    for name in SIDE_COLUMNS:
        if getattr(asked, name) is not None and name not in side:
            say(f"--{name} is not read, as this run does not use it.")
    if since is None and asked.cache and protocol.any_age and protocol.clock == "seconds":
        since = min(run.record["moment"], protocol.end or 2**62) - protocol.horizon  # the run remembers the rest
    shards = observe(protocol, asked.raw, side, asked.cache, since, but=asked.outputs())
    if protocol.timezone != run.protocol.timezone:  # the model knows the hours of the zone that it was trained in
        shards.cascades = shards.cascades.with_columns(**local_time(shards.cascades["posted"], run.protocol))

    view, level = _live(shards) if protocol.any_age else _closed(shards), asked.level or LEVEL
    predicted = run.predict(view, level=level, at=at, over=asked.over, explain=asked.explain)
    if protocol.any_age:
        table = _live_table(view, predicted, run)
        order = table.select(pl.arg_sort_by("total", "cascade_id", descending=[True, False])).to_series().to_numpy()
        table, view = table[order], view.take(order)
    else:
        table = _window_table(shards, view, predicted, run)
        if since is not None:  # a cascade whose post was not read is an old one
            table = table.filter(shards.cascades["reason"].ne_missing("no_post"))
    if asked.out:
        replace_file(asked.out, csv_bytes(table) if asked.out.suffix.lower() == ".csv" else to_parquet(table))
    if asked.plot:
        _plot(asked.plot, run, view, level, at, say)
    _say_notes(shards, run, say)
    return table, shards


def _live(shards: Shards) -> View:
    """Ask each cascade that has not reached its horizon: at the data's moment, or where its own data ends."""
    cascades, protocol = shards.any_age(), shards.protocol
    if protocol.end is not None and cascades.resolution() == DAY:  # an event of this date may have come later
        date = format_moment(protocol.end, protocol.clock, protocol.timezone)[:10]
        cascades = cascades.until(parse_until(date, protocol.clock, protocol.timezone))
    age = cascades.moment - cascades.table["posted"].to_numpy()
    rows = np.flatnonzero(age < cascades.protocol.horizon)
    age, followed = age[rows], cascades.table["followed"].to_numpy()[rows]
    if (followed < age).any():
        covered, seen = cascades.count_before(rows, np.column_stack([followed, age])).T
        age = np.where(covered == seen, np.minimum(followed, age), age)
    return cascades.view(rows, age)


def _closed(shards: Shards) -> View:
    return shards.view(np.flatnonzero(shards.cascades["followed"].to_numpy() >= shards.protocol.window))


def _live_table(view: View, predicted: pl.DataFrame, run: Run) -> pl.DataFrame:
    assert view.cascades is not None
    protocol, observed = run.protocol, pl.col("observed")
    gap = pl.lit(view.cascades.table["followed"].gather(view.rows)) < pl.col("age")
    doubts: list[pl.Expr] = [pl.when(gap).then(pl.lit("the data seems to miss a part of its life"))]
    if protocol.of_papers and view.cascades.moment >= run.record["moment"]:
        lacking = len(view.cascades.until(run.record["moment"])) < _WHOLE_DUMP * run.record["cascades"]
        doubts += [pl.lit("the input lacks papers that the run knows, so references to them are missed")] * lacking
    reason = (
        pl.when(observed < protocol.min_observed)
        .then(pl.lit(describe("too_small", protocol)))
        .when(observed > (protocol.max_observed or np.inf))
        .then(pl.lit(describe("too_large", protocol)))
    )
    return view.queries.hstack(predicted).select(
        "cascade_id",
        as_of(pl.col("posted") + pl.col("age"), protocol.clock),
        "age",
        pl.lit(run.id).alias("run"),
        "observed",
        "predicted",
        "low",
        "high",
        (observed + pl.col("predicted")).alias("total"),
        *predicted.columns[3:],
        _note(reason, run, *doubts),
        "^title$",
    )


def _window_table(shards: Shards, view: View, predicted: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Return a row for every cascade. One whose window is still open has only a note."""
    protocol, closes, is_open = (
        shards.protocol,
        pl.col("posted") + shards.protocol.window,
        pl.col("predicted").is_null(),
    )
    predicted = predicted.with_columns(row=view.rows)
    cascades = shards.cascades.with_row_index("row").cast({"row": pl.Int64})
    cascades = cascades.join(predicted, "row", "left", maintain_order="left")
    words = {each: describe(each, protocol) for each in cascades["reason"].drop_nulls().unique()}
    also_small = (pl.col("reason") == "outside_hours") & (pl.col("observed") < protocol.min_observed)
    reason = pl.col("reason").replace_strict(words, default=None, return_dtype=pl.String)
    reason += pl.when(also_small).then(pl.lit(f", and {describe('too_small', protocol)}")).otherwise(pl.lit(""))
    waiting = {
        tick: f"window still open: no forecast until {format_moment(tick, protocol.clock, protocol.timezone)}"
        for tick in cascades.select(closes.filter(is_open).unique()).to_series()
    }
    until = closes.replace_strict(waiting, default=None, return_dtype=pl.String)
    return cascades.select(
        "cascade_id",
        "observed",
        *predicted.columns[:-1],
        pl.when(is_open).then(until).otherwise(_note(reason, run)).alias("note"),
        as_of(pl.when(~is_open).then(closes), protocol.clock),
        pl.lit(protocol.window, pl.Int64).alias("age"),
        pl.lit(run.id).alias("run"),
        "^title$",
    )


def _note(reason: pl.Expr, run: Run, *more: pl.Expr) -> pl.Expr:
    """Return every reason to doubt a forecast. `reason` says why training would have left the cascade out."""
    most = run.record["most_observed"]
    larger = f"larger than any cascade in training, where the most observed was {most:,}"
    doubts = ["outside the training cohort: " + reason, pl.when(pl.col("observed") > most).then(pl.lit(larger)), *more]
    for table in run.record["needs"]:
        unknown = pl.all_horizontal(pl.col(f"^{SIDE_COLUMNS[table]}.*$").is_null())
        doubts.append(pl.when(unknown).then(pl.lit(_NOT_LISTED[table])))
    return pl.concat_str(doubts, separator="; ", ignore_nulls=True).replace("", None).alias("note")


def _plot(path: Path, run: Run, view: View, level: float, at: Sequence[int], say: Say) -> None:
    from cassubts.model.report.curves import plot_curves

    if len(view):
        replace_file(path, plot_curves(run, view, level, at, path.suffix.lower().removeprefix("."), CREATOR))
    else:
        say(f"{path} is not drawn, as no cascade has a forecast.")


def _say_notes(shards: Shards, run: Run, say: Say) -> None:
    protocol, manifest = shards.protocol, shards.manifest
    if len(shards) and manifest["moment"] < run.record.get("moment", 0):
        trained = format_moment(run.record["moment"], protocol.clock, protocol.timezone)
        say(f"The run learned from data up to {trained}, after this moment. For honest scores use cascade-backtest.")
    for kind in ("dropped", "skipped"):
        for reason, count in manifest["counts"][kind].items():
            say(f"Left out {count:,}: {describe(reason, protocol)}.")
    for note in manifest["notes"]:
        say(note)
