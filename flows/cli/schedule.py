"""`cascade-schedule`: reprocessing on a schedule."""

import re
import signal
from contextlib import suppress
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cassubts.flows.cli.shell import Version, as_override, new_app, plain_errors, with_flags
from cassubts.flows.scheduling.jobs import Job, PrepareJob, read_jobs
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.task.options import PrepOptions

app = new_app()

_JOB = [as_override(each) for each in fields(PrepareJob) if each.metadata]
_TRAIN = [as_override(each) for each in fields(TrainOptions) if each.name in ("model", "epochs")]
_PREP = [each for each in fields(PrepOptions)[1:] if each.name != "timezone"]


@app.command(no_args_is_help=True)
@plain_errors
@with_flags(_JOB + _TRAIN)
@with_flags(_PREP, hidden=True)
def main(
    jobs: Annotated[str, Argument(metavar="FILE|SOURCE", help="A TOML file of jobs, or the source of one job.")],
    data_timezone: Annotated[str | None, Option(help="What cascade-prep calls --timezone.")] = None,
    train: Annotated[bool, Option("--train", help="Also train, whenever the shards change.")] = False,
    check: Annotated[bool, Option("--check", help="Check the jobs, print their next runs, and exit.")] = False,
    pool: Annotated[str | None, Option(help="Deploy the jobs to this Prefect work pool, and exit.")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="Of the local server. Default: 4200 if free.")] = None,
    version: Version = False,
    **options: Any,
) -> None:
    """Prepare, train, forecast and score on a schedule, with a UI that shows each run.

    Give a file of jobs, or a source with --cron or --interval and any options of cascade-prep.
    """
    timing, training, prep = (
        {each.name: options[each.name] for each in group if options[each.name] != each.default}
        for group in (_JOB, _TRAIN, _PREP)
    )
    if jobs in SOURCES:
        dated = jobs in PrepOptions.__dataclass_fields__["timezone"].metadata["only"]
        if dated and "timezone" in timing and not data_timezone:
            raise InputError("--timezone is the schedule's zone here: give the data's too, with --data-timezone.")
        shards = PrepOptions(jobs, timezone=data_timezone, **prep)
        name = re.sub(r"[^\w .-]", "_", shards.out_path.resolve().name)  # Prefect refuses some letters
        job = PrepareJob(name, shards, train=TrainOptions(**training) if train or training else None, **timing)
        job.check()
        _start([job], shards.out_path, check, pool, port)
    elif not Path(jobs).is_file():
        raise InputError(f"{jobs} is neither a file of jobs nor a source: the sources are {', '.join(SOURCES)}.")
    elif timing or training or prep or train or data_timezone:
        raise InputError(f"{jobs} describes its own jobs: beside it, give only --check, --pool or --port.")
    else:
        _start(read_jobs(Path(jobs)), Path(jobs), check, pool, port)


def _start(jobs: list[Job], project: Path, check: bool, pool: str | None, port: int | None) -> None:
    from cassubts.flows.scheduling.deployments import deploy, plan, serve
    from cassubts.flows.scheduling.server import configured_server, prefect_server

    planned = plan(jobs)
    if check:
        print(planned)
    elif not pool:
        _interrupt_once()
        with suppress(KeyboardInterrupt), prefect_server(port) as ui:
            serve(jobs, project, ui)
    elif configured_server():
        deploy(jobs, project, pool)
        print(f"{planned}\nDeployed. A worker of the pool {pool} will run them.")
    else:
        raise InputError("--pool needs a Prefect server that stays up: set PREFECT_API_URL to its address.")


def _interrupt_once() -> None:
    """Make SIGTERM a Ctrl-C, and let no second one disturb the cancelling of runs and the stopping of the server."""
    heard = count()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *which: next(heard) or signal.default_int_handler(*which))
