"""A scheduled job: what to prepare, when, and whether to train. All of it is checked without importing Prefect."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from cronsim import CronSim, CronSimError

from cassubts.flows.extras import require_dask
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
    cron: str | None = None
    interval: str | None = None
    timezone: str = "UTC"
    train: TrainOptions | None = None
    dask: str | None = None

    @property
    def seconds(self) -> int | None:
        return None if self.interval is None else parse_duration(self.interval, "seconds", "interval")

    @property
    def outputs(self) -> list[Path]:
        shards = self.options.out_path
        return [shards, self.train.out_path(shards)] if self.train else [shards]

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
                raise InputError(f"{path} does not exist: mend the name, or make it. A folder may be empty for now.")
        refuse_foreign(self.options.out_path)
        if self.dask is not None:
            require_dask()
        if self.train:
            _check_training(self.train, *self.outputs)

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
