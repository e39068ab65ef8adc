"""A comparison as users call it: shard folders in; runs, tables and a report out."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import loky
import polars as pl

from cassubts.model.compare import tables
from cassubts.model.compare.page import report
from cassubts.model.compare.plan import COMMAND, REPORT, RESULTS, SEARCH, TABLES, Plan
from cassubts.model.compare.standings import Standings
from cassubts.model.compare.trials import Trial, imported, trials_of
from cassubts.model.devices import require_device
from cassubts.model.registry import CLASSES, MODELS, model_class
from cassubts.model.report.folder import write_out
from cassubts.model.report.page import Grid
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Progress, process_pool, silent

_MOST_JOBS = 4


class Comparison(NamedTuple):
    results: pl.DataFrame
    """The rows of `results.csv`."""
    overview: Grid
    search: pl.DataFrame
    """The rows of `search.csv`."""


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
    for model in {*plan.models} - {*MODELS}:
        model_class(model)
    opened = {name: _open(path) for name, path in plan.named_shards().items()}
    elsewhere, heard = list(imported(plan, opened)), list[Trial]()

    def advance(what: str, share: float | None) -> None:
        progress(what, sum(not trial.tried for trial in heard) / (len(opened) * len(plan.models) * plan.seeds))

    for trial in _trials(plan, opened, advance):
        heard.append(trial)
        finished(trial)
    heard += elsewhere
    heard.sort(key=lambda trial: (list(opened).index(trial.shards), plan.labels.index(trial.model)))
    trials, searched = [each for each in heard if not each.tried], [each for each in heard if each.tried]
    if all(trial.error for trial in trials):
        raise InputError(f"Every run failed, so no report is written. The first: {trials[0].error}")

    progress("Writing the report", 1.0)
    every = [Standings(name, opened[name], [trial for trial in trials if trial.shards == name]) for name in opened]
    done = Comparison(tables.results(trials), tables.overview(every, plan.labels), tables.search(searched))
    files = {
        RESULTS: csv_bytes(done.results),
        SEARCH: csv_bytes(done.search),
        TABLES: tables.latex(every, plan.labels).encode(),
        REPORT: report(every, plan.labels, plan.seeds, searched).encode(),
    }
    write_out(Path(plan.out), COMMAND, files)
    return done


def _trials(plan: Plan, opened: dict[str, Shards], progress: Progress) -> Iterator[Trial]:
    """Work on each folder and model in turn, or on several at once, in processes that share the cores."""
    tasks, threads = list(product(opened, plan.models)), os.environ.get("OMP_NUM_THREADS", "")
    cores = int(threads) if threads.isdigit() else loky.cpu_count()
    jobs = min(plan.jobs or min(cores, _MOST_JOBS), len(tasks))
    if jobs <= 1 or CLASSES.keys() & plan.models:  # another process could not find a class
        for name, model in tasks:
            yield from trials_of(plan, name, opened[name], model, progress)
        return
    shares = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), str(max(cores // jobs, 1)))
    pool = process_pool(jobs, shares)
    try:
        work = [
            pool.submit(_in_a_worker, replace(plan, predictions={}), name, opened[name].fingerprint, model)
            for name, model in tasks
        ]
        progress(f"Training {jobs} models at a time", None)
        for done in as_completed(work):
            yield from done.result()
            progress(f"Training {jobs} models at a time", None)
    except BrokenExecutor:
        raise InputError("A training was killed, perhaps for want of memory: resume with --jobs 1.") from None
    finally:
        pool.shutdown(kill_workers=True)


def _in_a_worker(plan: Plan, name: str, fingerprint: str, model: str) -> list[Trial]:
    shards = Shards(plan.named_shards()[name])
    if shards.fingerprint != fingerprint:
        raise InputError(f"{shards.path} was prepared again during the comparison: run the command again.")
    return list(trials_of(plan, name, shards, model, silent))


def _open(path: Path) -> Shards:
    shards = Shards(path)
    shards.verify()
    if not all(len(shards.rows(split)) for split in ("train", "val", "test")):
        raise InputError(f"{path} has only {len(shards)} cascades, too few to fill train, val and test: prepare more.")
    return shards
