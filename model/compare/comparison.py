"""A comparison as users call it: shard folders in; runs, tables and a report out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cassubts.model.compare import tables
from cassubts.model.compare.page import report
from cassubts.model.compare.plan import COMMAND, REPORT, RESULTS, TABLES, Plan
from cassubts.model.compare.standings import Standings, Trial, run_trial
from cassubts.model.devices import require_device
from cassubts.model.registry import choose_settings
from cassubts.model.report.folder import write_out
from cassubts.model.report.page import Grid
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Progress, silent


class Comparison(NamedTuple):
    results: pl.DataFrame
    """The rows of `results.csv`."""
    overview: Grid


def compare(
    shards: Plan | str | Path | Sequence[str | Path],
    progress: Progress = silent,
    finished: Callable[[Trial], object] = lambda trial: None,
    **options: Any,
) -> Comparison:
    """Do what `cascade-compare` does. Give the fields of a `Plan` as keywords, or the plan itself.

    A model that fails has an `error` in its rows. If all fail, that is raised.
    """
    folders = [shards] if isinstance(shards, str | Path) else shards
    plan = replace(folders, **options) if isinstance(folders, Plan) else Plan(folders, **options)
    require_device(plan.device)
    models = plan.models
    for model, changes in plan.settings.items():
        choose_settings(model, plan.epochs, changes)
    opened = {name: _open(path) for name, path in plan.named_shards().items()}
    wanted = list(product(opened, models, range(plan.seeds)))
    trials: list[Trial] = []

    def advance(trial: str, what: str, share: float | None) -> None:
        progress(f"{trial}: {what}", (len(trials) + (share or 0)) / len(wanted))

    for name, model, seed in wanted:
        trials.append(run_trial(plan, name, opened[name], model, seed, partial(advance, f"{model}, seed {seed}")))
        finished(trials[-1])
    if all(trial.error for trial in trials):
        raise InputError(f"Every run failed, so no report is written. The first: {trials[0].error}")

    progress("Writing the report", 1.0)
    every = [Standings(name, opened[name], [trial for trial in trials if trial.shards == name]) for name in opened]
    results, overview = tables.results(trials), tables.overview(every, models)
    files = {
        RESULTS: csv_bytes(results),
        TABLES: tables.latex([overview, *(tables.scores(each) for each in every if each.trials)]).encode(),
        REPORT: report(every, models, plan.seeds).encode(),
    }
    write_out(Path(plan.out), COMMAND, files)
    return Comparison(results, overview)


def _open(path: Path) -> Shards:
    shards = Shards(path)
    shards.verify()
    if not all(len(shards.rows(split)) for split in ("train", "val", "test")):
        raise InputError(f"{path} has only {len(shards)} cascades, too few to fill train, val and test: prepare more.")
    return shards
