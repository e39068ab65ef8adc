"""Forecasting new cascades: raw input goes through the code that made the shards, and then through the run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassubts.flows.forecast_files import CREATOR, check_forecast_out, write_file, write_table
from cassubts.flows.forecast_options import ForecastOptions, Place
from cassubts.model.run import LEVEL, Run
from cassubts.model.run_folder import Record
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observing
from cassubts.pipeline.raw.files import find
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.cohort import local_time
from cassubts.pipeline.task.protocol import SIDE_COLUMNS
from cassubts.pipeline.task.reasons import describe

_NOT_LISTED = {
    "posts": "--posts has nothing on it, so typical values stand in",
    "follows": "--follows lacks its poster, so typical values stand in",
}


def forecast(
    run: Run | Place, raw: Place | Sequence[Place], *, say: Callable[[str], object] = lambda note: None, **options: Any
) -> pl.DataFrame:
    """Do what `cascade-predict` does, and return a row for every cascade of the input, in its order.

    The keywords are the command's options: `forecast(run, "new.txt", at="3h,6h")`. Nothing is written unless `out`
    or `plot` is given. `say` hears what was assumed about the input and what was left out of it.
    """
    run = run if isinstance(run, Run) else Run(run)
    asked = ForecastOptions.given(raw, **options)
    protocol, at = asked.check(run.record)
    level = asked.level or LEVEL
    side = {name: getattr(asked, name) for name in run.record["needs"]}
    for name in ("posts", "follows"):
        if getattr(asked, name) and name not in side:
            say(f"--{name} is not read, as this run does not use it.")

    with observing(protocol, _inputs(asked), **side) as folder:
        shards = Shards(folder)
        if protocol.timezone != run.protocol.timezone:  # the model knows the hours of the zone that it was trained in
            shards.cascades = shards.cascades.with_columns(**local_time(shards.cascades["posted"], run.protocol))
        cascades = shards.cascades
        closed = ~cascades["open"].to_numpy()
        rows = np.flatnonzero(closed)
        place = pl.Series(np.where(closed, closed.cumsum() - 1, len(rows)))
        predicted = run.predict(shards.view(rows), level=level, at=at).select(pl.all().extend_constant(None, 1))[place]
        table = pl.DataFrame([cascades["cascade_id"], cascades["observed"], *predicted, _notes(cascades, run.record)])
        if asked.out:
            write_table(asked.out, table)
        if asked.plot and len(rows):
            from cassubts.model.report.curves import plot_curves

            ending = asked.plot.suffix.lower().removeprefix(".")
            write_file(asked.plot, plot_curves(run, shards.view(rows), level, at, ending, CREATOR))
        elif asked.plot:
            say(f"{asked.plot} is not drawn, as every window is still open.")
        for kind in ("dropped", "skipped"):
            for reason, count in shards.manifest["counts"][kind].items():
                say(f"Left out {count:,}: {describe(reason, protocol)}.")
        for note in shards.manifest["notes"]:
            say(note)
    return table


def _notes(cascades: pl.DataFrame, record: Record) -> pl.Series:
    """Return each cascade's own note, and then any further reason to doubt its forecast."""
    most = record["most_observed"]
    doubts = {f"larger than any cascade in training, where the most observed was {most:,}": pl.col("observed") > most}
    for table in record["needs"]:
        doubts[_NOT_LISTED[table]] = pl.all_horizontal(pl.col(f"^{SIDE_COLUMNS[table]}.*$").is_null())
    notes = (pl.when(~pl.col("open") & applies).then(pl.lit(note)) for note, applies in doubts.items())
    return cascades.select(pl.concat_str("note", *notes, separator="; ", ignore_nulls=True))["note"].replace("", None)


def _inputs(asked: ForecastOptions) -> list[Path]:
    """Return the raw files, once it is sure that no output would replace an input or anything else of the user's."""
    outputs = {flag: path for flag, path in (("--out", asked.out), ("--plot", asked.plot)) if path}
    tables = [path for path in (asked.posts, asked.follows) if path]
    for flag, path in outputs.items():
        if path.exists() and any(given.exists() and path.samefile(given) for given in (*asked.raw, *tables)):
            raise InputError(f"{flag} {path} is also an input, and would be lost: give another {flag}.")
        check_forecast_out(path, flag)
    files = find(asked.raw, "the new cascades", but=[*outputs.values(), *tables])
    return list(dict.fromkeys(file.path for file in files))
