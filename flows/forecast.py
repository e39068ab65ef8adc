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
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.stages.runner import silent
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.outputs import replace_file
from cassubts.pipeline.task.cohort import local_time
from cassubts.pipeline.task.durations import format_moment
from cassubts.pipeline.task.protocol import SIDE_COLUMNS
from cassubts.pipeline.task.reasons import describe

_NOT_LISTED = {
    "posts": "--posts has nothing on it, so typical values stand in",
    "follows": "--follows lacks its poster, so typical values stand in",
}


def forecast(run: Run | str | Path, raw: Any, *, say: Callable[[str], object] = silent, **options: Any) -> pl.DataFrame:
    """Do what `cascade-predict` does, and return the rows of its file.

    `raw` is a path, a polars, pandas or Arrow table, or a list of those. The keywords are the command's options:
    `forecast(run, "new.txt", at="3h,6h")`. Nothing is written unless `out` or `plot` is given. `say` hears what was
    assumed about the input and what was left out of it.
    """
    run = run if isinstance(run, Run) else Run(run)
    asked = ForecastOptions.given(raw, **options)
    protocol, at = asked.check(run.record)
    side = {name: getattr(asked, name) for name in run.record["needs"]}
    for name in SIDE_COLUMNS:
        if getattr(asked, name) is not None and name not in side:
            say(f"--{name} is not read, as this run does not use it.")
    shards = observe(protocol, asked.raw, side, but=asked.outputs())
    if protocol.timezone != run.protocol.timezone:  # the model knows the hours of the zone that it was trained in
        shards.cascades = shards.cascades.with_columns(**local_time(shards.cascades["posted"], run.protocol))
    closed = shards.cascades["followed"].to_numpy() >= protocol.window
    view, level = shards.view(np.flatnonzero(closed)), asked.level or LEVEL
    predicted = _spread(run.predict(view, level=level, at=at), closed)
    table = pl.DataFrame([*shards.cascades.select("cascade_id", "observed"), *predicted, _notes(shards, run)])
    if asked.out:
        replace_file(asked.out, csv_bytes(table) if asked.out.suffix.lower() == ".csv" else to_parquet(table))
    if asked.plot:
        _plot(asked.plot, run, view, level, at, say)
    for kind in ("dropped", "skipped"):
        for reason, count in shards.manifest["counts"][kind].items():
            say(f"Left out {count:,}: {describe(reason, protocol)}.")
    for note in shards.manifest["notes"]:
        say(note)
    return table


def _spread(rows: pl.DataFrame, places: Array) -> pl.DataFrame:
    """Return the rows at the places that a mask marks, with nulls between them."""
    return rows.select(pl.all().extend_constant(None, 1))[np.where(places, places.cumsum() - 1, len(rows))]


def _plot(path: Path, run: Run, view: View, level: float, at: Sequence[int], say: Callable[[str], object]) -> None:
    from cassubts.model.report.curves import plot_curves

    if len(view):
        replace_file(path, plot_curves(run, view, level, at, path.suffix.lower().removeprefix("."), CREATOR))
    else:
        say(f"{path} is not drawn, as no cascade has a forecast.")


def _notes(shards: Shards, run: Run) -> pl.Series:
    """Return why each cascade has no forecast, or every reason to doubt it."""
    protocol, cascades, most = shards.protocol, shards.cascades, run.record["most_observed"]
    observed, reason = pl.col("observed"), pl.col("reason")
    unusual = {each: describe(each, protocol) for each in cascades["reason"].drop_nulls().unique()}
    also_small = (reason == "outside_hours") & (observed < protocol.min_observed)
    doubts = [
        pl.format(
            "outside the training cohort: {}{}",
            reason.replace_strict(unusual, default=None, return_dtype=pl.String),
            pl.when(also_small).then(pl.lit(f", and {describe('too_small', protocol)}")).otherwise(pl.lit("")),
        ),
        pl.when(observed > most).then(
            pl.lit(f"larger than any cascade in training, where the most observed was {most:,}")
        ),
    ]
    for table in run.record["needs"]:
        unknown = pl.all_horizontal(pl.col(f"^{SIDE_COLUMNS[table]}.*$").is_null())
        doubts.append(pl.when(unknown).then(pl.lit(_NOT_LISTED[table])))
    closes = pl.when(pl.col("followed") < protocol.window).then(pl.col("posted") + protocol.window)
    waiting = {
        tick: f"window still open: no forecast until {format_moment(tick, protocol.clock, protocol.timezone)}"
        for tick in cascades.select(closes.drop_nulls().unique()).to_series()
    }
    note = closes.replace_strict(waiting, default=pl.concat_str(doubts, separator="; ", ignore_nulls=True))
    return cascades.select(note=note.cast(pl.String).replace("", None)).to_series()
