"""Scoring: forecast files and later raw data in, a report out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from cassubts.flows.forecast_options import TABLES, ForecastOptions
from cassubts.model.evaluate.outcomes import Scores, join_outcomes, posted_of
from cassubts.model.report.folder import check_out, write_out
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.run import LEVEL, Run
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.task.options import listed
from cassubts.pipeline.task.protocol import ALL_HOURS, Protocol

COMMAND, FILES = "cascade-score", ("scored.parquet", "results.csv", "report.html")
ARCHIVE = "archive"


def score(
    run: Run | str | Path,
    forecasts: Any,
    raw: Any,
    *,
    out: str | Path | None = None,
    cache: Path | None = None,
    **options: Any,
) -> Scores:
    """Do what `cascade-score` does. `forecasts` and `raw` are paths or frames, and the keywords are its options."""
    run = run if isinstance(run, Run) else Run(run)
    asked = ForecastOptions.given(raw, **options)
    protocol, _ = asked.check({**run.record, "needs": []})
    if out:
        check_out(Path(out), COMMAND, FILES)
    sources = listed(forecasts)
    made = _read_forecasts(sources, run.protocol)
    since = made.select(posted_of(made, protocol).min()).item()
    everything = replace(protocol, window=0, hours=ALL_HOURS, min_observed=1, max_observed=None)
    others = [path for path in (*sources, asked.posts, asked.follows, out and Path(out)) if isinstance(path, Path)]
    cascades = observe(everything, asked.raw, cache=cache, since=since, but=others).any_age()
    scores = join_outcomes(run, made, cascades, asked.level or LEVEL)
    if out:
        from cassubts.model.report.scores import page

        contents = bytes(to_parquet(scores.scored)), csv_bytes(scores.results), page(scores).encode()
        write_out(Path(out), COMMAND, dict(zip(FILES, contents, strict=True)))
    return scores


def _read_forecasts(sources: Sequence[Any], protocol: Protocol) -> pl.DataFrame:
    """Return the rows of files, folders and frames. Those that an archive marks with another horizon are left out."""
    tables = [_read(each, protocol) for source in sources for each in _files(source)]
    if not tables:
        raise InputError(f"--forecasts {', '.join(map(str, sources))}: there is no forecast file there yet.")
    table = pl.concat(tables, how="diagonal_relaxed")
    return (
        table.filter(pl.col("horizon").fill_null(protocol.horizon) == protocol.horizon) if "horizon" in table else table
    )


def _files(source: Any) -> list[Any]:
    if not isinstance(source, Path) or source.is_file():
        return [source]
    if not source.exists():
        raise InputError(f"--forecasts {source}: there is no such file or folder.")
    folder = source / ARCHIVE if (source / ARCHIVE).is_dir() else source
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in TABLES)


def _read(source: Any, protocol: Protocol) -> pl.DataFrame:
    """A file of release 0.1.0 has no `age` or `run`."""
    try:
        if not isinstance(source, Path):
            table = pl.DataFrame(source)
        elif source.suffix.lower() == ".csv":
            table = pl.read_csv(source, infer_schema=False, glob=False)
            table = table.with_columns(pl.col("cascade_id").str.replace(r"^'(\s*[=+\-@])", "$1"))  # see csv_bytes
        else:
            table = pl.read_parquet(source, glob=False)
        age = pl.col("age") if protocol.any_age or "age" in table else pl.lit(protocol.window).alias("age")
        table = table.with_columns(
            pl.col("^(predicted|low|high|total|over)(_.*)?$").cast(pl.Float64),
            age.cast(pl.Int64),
            pl.col("observed").cast(pl.Int64),
            pl.col("cascade_id").cast(pl.String),
            run=pl.col("run").cast(pl.String) if "run" in table else pl.lit(""),
        )
        ages = table.drop_nulls("predicted").select("age", posted=posted_of(table, protocol))["age"]
    except pl.exceptions.PolarsError as error:
        name = source if isinstance(source, Path) else "The table"
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{name} is not a forecast of this run ({cause}): give it as cascade-predict wrote it."
        ) from None
    if not ages.is_between(0, protocol.horizon).all() or (not protocol.any_age and (ages != protocol.window).any()):
        raise InputError(f"{source} has forecasts at ages that this run does not serve: give the run that made them.")
    return table
