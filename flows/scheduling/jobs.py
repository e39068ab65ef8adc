"""The kinds of scheduled job, and the TOML file that has a table for each. None of this imports Prefect."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cronsim import CronSim, CronSimError

from cassubts.flows.live_options import LiveOptions
from cassubts.flows.options_file import as_fields, from_table, read_toml
from cassubts.model.registry import from_folder, model_class
from cassubts.model.run_folder import read_record
from cassubts.model.settings import option
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.folder import refuse_foreign
from cassubts.pipeline.task.durations import parse_duration
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.resolve import check_timezone, resolve


@dataclass(frozen=True)
class Job:
    """When a job runs. Each kind below adds what it does."""

    name: str
    _: KW_ONLY
    cron: str | None = option(None, "When to run, such as '0 3 * * *'.")
    interval: str | None = option(None, "How often to run, such as 6h.")
    timezone: str = option("UTC", "Zone of the schedule. Default: UTC.")

    @property
    def seconds(self) -> int | None:
        return None if self.interval is None else parse_duration(self.interval, "seconds", "interval")

    @property
    def outputs(self) -> list[Path]:
        raise NotImplementedError

    def check(self, jobs: Sequence[Job] = ()) -> None:
        """Raise now whatever would otherwise fail in the night. `jobs` are all that are scheduled together."""
        if (self.cron is None) == (self.seconds is None):
            raise InputError("Give either cron, such as '0 3 * * *', or interval, such as 6h.")
        if self.cron is not None:
            _check_cron(self.cron)
        check_timezone(self.timezone)


@dataclass(frozen=True)
class PrepareJob(Job):
    options: PrepOptions
    train: TrainOptions | None = None
    dask: str | None = option(None, "Spread the blocks over the Dask cluster at this address, or 'local'.")

    @property
    def outputs(self) -> list[Path]:
        shards = self.options.out_path
        return [shards, self.train.for_protocol(resolve(self.options)).out_path(shards)] if self.train else [shards]

    def check(self, jobs: Sequence[Job] = ()) -> None:
        super().check()
        resolve(self.options)
        _require_inputs(self.options)
        refuse_foreign(self.options.out_path)
        if self.dask is not None:
            require_dask()
        if self.train:
            _check_training(self.train.for_protocol(resolve(self.options)), *self.outputs)


@dataclass(frozen=True)
class ForecastJob(Job):
    forecast: LiveOptions

    @property
    def outputs(self) -> list[Path]:
        return [self.forecast.out]

    def trainer(self, jobs: Sequence[Job]) -> PrepareJob | None:
        """Return the job that trains this one's run, if any."""
        trains = [job for job in jobs if isinstance(job, PrepareJob) and job.train]
        return next((job for job in trains if job.outputs[1].resolve() == self.forecast.run.resolve()), None)

    def check(self, jobs: Sequence[Job] = ()) -> None:
        super().check()
        _require_inputs(self.forecast)
        if (trainer := self.trainer(jobs)) and trainer.train:
            model = trainer.train.for_protocol(protocol := resolve(trainer.options)).model
            ranges = bool(self.forecast.sizes) and model_class(model).gives_ranges
            self.forecast.check({"model": model, "protocol": protocol.to_json(), "needs": [], "gives_ranges": ranges})
        else:
            self.forecast.check(read_record(self.forecast.run))


@dataclass(frozen=True)
class ScoreJob(Job):
    score: ForecastJob
    retrain: bool = False

    @property
    def outputs(self) -> list[Path]:
        return [self.score.forecast.folders("score")["out"]]

    def check(self, jobs: Sequence[Job] = ()) -> None:
        super().check()
        if self.retrain and not self.score.trainer(jobs):
            raise InputError(f"retrain needs a job that trains into {self.score.forecast.run}: add one.")


def require_dask() -> None:
    if find_spec("prefect_dask") is None:
        raise InputError('--dask needs the dask extra: run pip install ".[dask]" in your copy of cassubts.')


def read_jobs(path: Path) -> list[Job]:
    """Return the file's jobs, checked. If any is wrong, the error has a line for each that is."""
    jobs, problems = list[Job](), list[str]()
    owners: dict[Path, str] = {}
    tables = read_toml(path)
    for name in sorted(tables, key=lambda name: _kind(tables[name])):  # a job comes after those that it refers to
        try:
            (job := _job(name, tables[name], path.parent, jobs)).check(jobs)
            for out in job.outputs:
                if (owner := owners.setdefault(out.resolve(), name)) != name:
                    raise InputError(f"Job {owner} writes {out} too, and each would undo the other: give another out.")
            jobs.append(job)
        except InputError as error:
            problems.append(f"{path}, job {name}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    if not jobs:
        raise InputError(f'{path} has no jobs: add a table such as [nightly], with source = "weibo" and a cron.')
    return jobs


def _kind(table: Any) -> list[bool]:
    """Return whether a table scores, forecasts and prepares."""
    return [isinstance(table, dict) and key in table for key in ("score", "forecast", "source")]


def _job(name: str, table: Any, folder: Path, earlier: Sequence[Job]) -> Job:
    if sum(_kind(table)) != 1:
        raise InputError("A job is a table of its own, such as [nightly], with one of source, forecast and score.")
    if not re.fullmatch(r"\w[\w -]{0,99}", name):
        raise InputError("Give it a name of up to 100 letters, digits, spaces, - and _.")
    table = as_fields(table, "the job")
    if "score" in table:
        named = [job for job in earlier if isinstance(job, ForecastJob) and job.name == table["score"]]
        if not named:
            raise InputError(f"score = {table['score']!r}: give the name of a sound forecast job in this file.")
        return from_table(ScoreJob, table | {"score": named[0]}, "the job", folder, name=name)
    if "forecast" in table:
        live = from_table(LiveOptions, table["forecast"], "forecast", folder)
        table["forecast"] = replace(live, model=from_folder(live.model, folder))
        return from_table(ForecastJob, table, "the job", folder, name=name)
    table["options"] = from_table(PrepOptions, table.get("options", {}), "options", folder, source=table.pop("source"))
    for key in table.keys() & {each.name for each in fields(PrepOptions)} - {"timezone"}:
        raise InputError(f"{key} is an option of cascade-prep: move it under [{name}.options].")
    if (train := table.pop("train", False)) is not False:
        train = from_table(TrainOptions, {} if train is True else train, "train", folder)
        table["train"] = replace(train, model=from_folder(train.model, folder))
    return from_table(PrepareJob, table, "the job", folder, name=name)


def _require_inputs(options: PrepOptions | LiveOptions) -> None:
    named = [path for name, path in vars(options).items() if name not in ("out", "run")]
    for path in (*(options.raw or ()), *named):
        if isinstance(path, Path) and not path.exists():
            raise InputError(f"{path} does not exist: fix the name, or make it. A folder may be empty for now.")


def _check_cron(cron: str) -> None:
    try:
        if len(cron.split()) != 5:
            raise CronSimError("not five fields")
        CronSim(cron, datetime.now(UTC))
    except CronSimError as error:
        raise InputError(
            f"cron {cron!r}: {str(error).lower()}. Give minute, hour, day, month and weekday, such as '0 3 * * *'."
        ) from None


def _check_training(train: TrainOptions, shards: Path, run: Path) -> None:
    replace(train, out=run).check()
    if shards.resolve().is_relative_to(run.resolve()):
        raise InputError(f"{run} is named for both the shards and the run: give each a folder of its own.")
    if train != TrainOptions(train.model, train.out, train.seed, device=train.device):
        train.chosen_settings()  # last, and only if one was changed, since it imports the model
