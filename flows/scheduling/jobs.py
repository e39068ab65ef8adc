"""A scheduled job, and the TOML file that has a table for each. All of it is checked without importing Prefect."""

import re
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cronsim import CronSim, CronSimError

from cassubts.flows.options_file import as_fields, from_table, read_toml
from cassubts.model.settings import option
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.storage.folder import refuse_foreign
from cassubts.pipeline.task.durations import parse_duration
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.resolve import check_timezone, resolve


@dataclass(frozen=True)
class ScheduledJob:
    name: str
    options: PrepOptions
    cron: str | None = option(None, "When to run, such as '0 3 * * *'.")
    interval: str | None = option(None, "How often to run, such as 6h.")
    timezone: str = option("UTC", "Zone of the schedule. Default: UTC.")
    train: TrainOptions | None = None
    dask: str | None = option(None, "Spread the blocks over the Dask cluster at this address, or 'local'.")

    @property
    def seconds(self) -> int | None:
        return None if self.interval is None else parse_duration(self.interval, "seconds", "interval")

    @property
    def outputs(self) -> list[Path]:
        shards = self.options.out_path
        return [shards, self.train.for_protocol(resolve(self.options)).out_path(shards)] if self.train else [shards]

    def check(self) -> None:
        """Raise now whatever would otherwise fail in the night."""
        if (self.cron is None) == (self.seconds is None):
            raise InputError("Give either cron, such as '0 3 * * *', or interval, such as 6h.")
        if self.cron is not None:
            _check_cron(self.cron)
        check_timezone(self.timezone)
        resolve(self.options)
        for path in (*(self.options.raw or ()), self.options.posts, self.options.follows):
            if path and not path.exists():
                raise InputError(f"{path} does not exist: fix the name, or make it. A folder may be empty for now.")
        refuse_foreign(self.options.out_path)
        if self.dask is not None:
            require_dask()
        if self.train:
            _check_training(self.train.for_protocol(resolve(self.options)), *self.outputs)

    def anchored(self) -> "ScheduledJob":
        """Return the job with every path spelt out, since its runs may start in another working directory."""
        shards, *run = (path.absolute() for path in self.outputs)
        options = self.options
        options = replace(
            options,
            raw=[path.absolute() for path in options.raw_paths] if SOURCES[options.source].expects else None,
            out=shards,
            posts=options.posts and options.posts.absolute(),
            follows=options.follows and options.follows.absolute(),
        )
        return replace(self, options=options, train=self.train and replace(self.train, out=run[0]))


def require_dask() -> None:
    if find_spec("prefect_dask") is None:
        raise InputError('--dask needs the dask extra: run pip install ".[dask]" in your copy of cassubts.')


def read_jobs(path: Path) -> list[ScheduledJob]:
    """Return the file's jobs, checked. If any is wrong, the error has a line for each that is."""
    jobs, problems = [], []
    owners: dict[Path, str] = {}
    for name, table in read_toml(path).items():
        try:
            jobs.append(job := _job(name, table, path.parent))
            job.check()
            for out in job.outputs:
                if (owner := owners.setdefault(out.resolve(), name)) != name:
                    raise InputError(f"Job {owner} writes {out} too, and each would undo the other: give another out.")
        except InputError as error:
            problems.append(f"{path}, job {name}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    if not jobs:
        raise InputError(f'{path} has no jobs: add a table such as [nightly], with source = "weibo" and a cron.')
    return jobs


def _job(name: str, table: Any, folder: Path) -> ScheduledJob:
    if not isinstance(table, dict) or "source" not in table:
        raise InputError('A job is a table of its own, such as [nightly], with a line such as source = "weibo".')
    if not re.fullmatch(r"\w[\w -]{0,99}", name):
        raise InputError("Give it a name of up to 100 letters, digits, spaces, - and _.")
    table = as_fields(table, "the job")
    table["options"] = from_table(PrepOptions, table.get("options", {}), "options", folder, source=table.pop("source"))
    for key in table.keys() & {each.name for each in fields(PrepOptions)} - {"timezone"}:
        raise InputError(f"{key} is an option of cascade-prep: move it under [{name}.options].")
    if (train := table.pop("train", False)) is not False:
        table["train"] = from_table(TrainOptions, {} if train is True else train, "train", folder)
    return from_table(ScheduledJob, table, "the job", folder, name=name)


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
