"""The rolling backtest: at each origin, fit on what was known then, and forecast what came until the next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.devices import require_device
from cassubts.model.evaluate.backtest_options import COMMAND, FORECASTS, REPORT, RESULTS, BacktestOptions, origin_name
from cassubts.model.evaluate.scoring import LEVELS, score_forecasts, top_hits
from cassubts.model.interface import Fitting, Model
from cassubts.model.registry import label, model_class
from cassubts.model.report.folder import write_out
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.run import fit_model
from cassubts.model.state import table_bytes
from cassubts.model.target import to_count
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.stages.runner import Progress, silent
from cassubts.pipeline.task.protocol import Protocol
from cassubts.pipeline.task.split import split

ALL = "all"
HEADINGS = {
    "msle": "MSLE",
    "pinball": "Pinball loss",
    "bias": "Bias",
    "below": "Below 5%",
    "above": "Above 95%",
    "top_hits": "Top ten found",
}
_STYLES = ".3f", ".3f", "+z.2f", ".1%", ".1%", ".1f"
_FEWEST_TO_FIT = 10
_ERRORS_A_GROUP, _MOST_GROUPS = 200, 8


@dataclass(frozen=True)
class Backtest:
    forecasts: pl.DataFrame
    """The rows of `forecasts.parquet`."""
    results: pl.DataFrame
    """The rows of `results.csv`."""
    failed: dict[str, str]
    """Why each model that has no rows has none."""

    @property
    def overall(self) -> pl.DataFrame:
        """Each model's row of `results` over all origins and ages, the best first."""
        return self.results.filter(origin=ALL, age=ALL)

    def overview(self) -> list[list[str]]:
        """Return `overall` as text: each model, and its scores under `HEADINGS`."""
        return [
            [
                model,
                *("-" if score is None else format(score, style) for score, style in zip(scores, _STYLES, strict=True)),
            ]
            for model, *scores in self.overall.select("model", *HEADINGS).rows()
        ]


def backtest(shards: str | Path | Shards, *, progress: Progress = silent, **options: Any) -> Backtest:
    """Do what `cascade-backtest` does. The keywords are the fields of `BacktestOptions`; only `out` writes files."""
    asked = BacktestOptions(**options)
    shards = shards if isinstance(shards, Shards) else Shards(shards)
    cascades, protocol = shards.any_age(), shards.protocol
    queries = _queries(cascades, asked.chosen_ages(cascades), asked.chosen_origins(cascades))
    require_device(asked.device)
    for training in asked.trainings():
        training.chosen_settings()

    rounds = list(product(asked.trainings(), queries.partition_by("origin")))
    parts, failed = list[pl.DataFrame](), dict[str, str]()
    for number, (training, some) in enumerate(rounds):
        if (model := label(training.model)) not in failed:
            about = f"{model} at {origin_name(some['origin'][0], protocol)}"
            try:
                fitting = Fitting(int(training.seed), _within(progress, about, number, len(rounds)))
                parts += _forecast(cascades, some, training, fitting)
            except InputError as error:
                failed[model] = f"{about}: {error}"
    if len(failed) == len(asked.trainings()):
        raise InputError(f"No model could be fitted. {next(iter(failed.values()))}")

    forecasts = pl.concat(parts).filter(~pl.col("model").is_in(list(failed)))
    done = Backtest(forecasts, _results(forecasts, protocol), failed)
    if asked.out is not None:
        from cassubts.model.evaluate.backtest_page import report

        progress("Writing the report", 1.0)
        page = report(done, shards, asked).encode()
        files = {FORECASTS: table_bytes(forecasts), RESULTS: csv_bytes(done.results), REPORT: page}
        write_out(Path(asked.out), COMMAND, files)
    return done


def _labelled(cascades: Cascades, age: int) -> pl.DataFrame:
    """Return the cascades that reached their horizon and were in the cohort at this age."""
    protocol, rows = cascades.protocol, np.flatnonzero(cascades.table["followed"] >= cascades.protocol.horizon)
    observed, total = cascades.count_before(rows, np.tile([age, protocol.horizon], (len(rows), 1))).T
    table = cascades.table["cascade_id", "posted"][rows].with_columns(
        row=rows, age=pl.lit(age, pl.Int64), observed=observed, growth=total - observed
    )
    return table.filter(pl.col("observed").is_between(protocol.min_observed, protocol.max_observed or np.inf))


def _queries(cascades: Cascades, ages: list[int], origins: list[int]) -> pl.DataFrame:
    """Return every query that can be scored, with the latest origin at or before its moment."""
    queries = pl.concat(_labelled(cascades, age) for age in ages).filter(pl.col("posted") + pl.col("age") >= origins[0])
    if queries.is_empty():
        raise InputError(
            f"No cascade is of an age in --ages after {origin_name(origins[0], cascades.protocol)}, has enough events "
            "by then, and is followed to its horizon: give earlier --origins, or later --ages."
        )
    latest = np.searchsorted(origins, queries["posted"] + queries["age"], "right") - 1
    return queries.with_columns(origin=np.array(origins)[latest]).sort("origin", "age", "row")


def _forecast(
    cascades: Cascades, queries: pl.DataFrame, training: TrainOptions, fitting: Fitting
) -> Iterator[pl.DataFrame]:
    """Forecast the queries of one origin: with one fit, or, for a fixed-window model, with one for each age."""
    known, any_age = cascades.until(queries["origin"][0]), model_class(training.model).any_age
    for some in [queries] if any_age else queries.partition_by("age"):
        rows, ages = some["row"].to_numpy(), some["age"].to_numpy()
        if any_age:
            logs = _distribution(fit_model(known, training, fitting), cascades.view(rows, ages))
        else:
            age = int(ages[0])
            logs = _at_one_age(known.at(age), cascades.at(age).view(rows, age), training, fitting)
        if not np.isfinite(logs).all():
            raise InputError("Some of its forecasts are not numbers: check its settings.")
        counts = to_count(logs, cascades.protocol.target)
        yield some.select(
            pl.lit(label(training.model)).alias("model"),
            *("origin", "cascade_id", "age", "observed", "growth"),
            predicted=counts[:, 0],
            quantiles=pl.Series(counts[:, 1:]).arr.to_list(),
        )


def _distribution(model: Model, view: View) -> Array:
    """Return the mean log growth, followed by its quantiles if the model has any: [queries, 1 or 20]."""
    mean, quantiles, *_ = model.predict(view, [model.protocol.horizon])
    return np.hstack([mean, quantiles(LEVELS.tolist())[:, 0]]) if quantiles else mean


def _at_one_age(known: Cascades, asked: View, training: TrainOptions, fitting: Fitting) -> Array:
    """Fit on a time split of the cohort, as on shards of this window. Its `test` gives the forward errors."""
    protocol, age = known.protocol, known.protocol.window
    cohort = split(_labelled(known, age), replace(protocol, split="time"))
    if len(cohort) < _FEWEST_TO_FIT:
        raise InputError(
            f"Only {len(cohort)} finished cascades had enough events at {protocol.duration(age)} to learn from: "
            "give later --ages or --origins."
        )
    given, tested = cohort.filter(pl.col("split") != "test"), cohort.filter(split="test")
    rows, model = (
        given["row"].to_numpy(),
        model_class(training.model)(training.chosen_settings(), protocol, training.device),
    )
    model.fit(known.view(rows, age), known.labels(rows, age, (given["split"] == "val").to_numpy()), fitting)
    logs = _distribution(model, asked)
    if model.gives_ranges:
        return logs
    before = _distribution(model, known.view(tested["row"].to_numpy(), age))[:, 0]
    return np.hstack([logs, with_errors(logs[:, 0], before, model.log(tested["growth"].to_numpy()))])


def with_errors(predicted: Array, before: Array, actual: Array) -> Array:
    """Return [forecasts, levels]: each forecast plus the quantiles of the errors of earlier ones of about its size."""
    predicted, before = np.maximum(predicted, 0), np.maximum(before, 0)
    groups = np.clip(len(before) // _ERRORS_A_GROUP, 1, _MOST_GROUPS)
    lows = np.unique(np.quantile(before, np.arange(groups) / groups, method="lower"))
    group, group_before = (np.searchsorted(lows[1:], each, "right") for each in (predicted, before))
    offsets = [np.quantile((actual - before)[group_before == each], LEVELS) for each in range(len(lows))]
    return predicted[:, None] + np.array(offsets)[group]


def _results(forecasts: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    """Return each model's scores over everything, by age, by origin, and by both."""
    hits, parts = top_hits(forecasts, ["model", "origin", "age"]), []
    for by in (["model"], ["model", "age"], ["model", "origin"], ["model", "origin", "age"]):
        scores = score_forecasts(forecasts, protocol.target, by).sort(by[1:] or "msle", maintain_order=True)
        parts.append(scores.join(hits.group_by(by).agg(pl.col("^top_.*$").mean()), by, "left", maintain_order="left"))
    table = pl.concat(parts, how="diagonal")
    origins = {origin: origin_name(origin, protocol) for origin in forecasts["origin"].unique()}
    ages = {age: protocol.duration(age) for age in forecasts["age"].unique()}
    named = pl.col("origin").replace_strict(origins, default=ALL), pl.col("age").replace_strict(ages, default=ALL)
    return table.select("model", *named, pl.exclude("model", "origin", "age"))


def _within(progress: Progress, about: str, number: int, rounds: int) -> Progress:
    progress(about, number / rounds)
    return lambda what, share: progress(f"{about}: {what}", (number + (share or 0)) / rounds)
