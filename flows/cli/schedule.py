"""`cascade-schedule`: reprocessing on a schedule."""

import os
import signal
import sys
from dataclasses import fields
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cassubts.flows.cli.prep import Dask
from cassubts.flows.cli.shell import Version, new_app, plain_errors, with_flags
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.task.options import PrepOptions

if TYPE_CHECKING:
    from cassubts.flows.scheduling.jobs import ScheduledJob

app = new_app()

_PREP = [field for field in fields(PrepOptions)[1:] if field.name != "timezone"]


@app.command(no_args_is_help=True)
@plain_errors
@with_flags(_PREP, hidden=True)
def main(
    jobs: Annotated[str, Argument(metavar="FILE|SOURCE", help="A TOML file of jobs, or the source of one job.")],
    data_timezone: Annotated[str | None, Option(help="What cascade-prep calls --timezone.")] = None,
    cron: Annotated[str | None, Option(help="When to run, such as '0 3 * * *'.")] = None,
    interval: Annotated[str | None, Option(help="How often to run, such as 6h.")] = None,
    timezone: Annotated[str | None, Option(help="Zone of the schedule. Default: UTC.")] = None,
    train: Annotated[bool, Option("--train", help="Also train, whenever the shards change.")] = False,
    model: Annotated[str | None, Option(help="The model to train. Default: cassubts.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="The most epochs to train for.")] = None,
    dask: Dask = None,
    check: Annotated[bool, Option("--check", help="Check the jobs, print their next runs, and exit.")] = False,
    pool: Annotated[str | None, Option(help="Deploy the jobs to this Prefect work pool, and exit.")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="Of the local server. Default: 4200 if free.")] = None,
    version: Version = False,
    **options: Any,
) -> None:
    """Keep shards fresh on a schedule, with a UI that shows each run.

    Give a file of jobs, or a source with --cron or --interval and any options of cascade-prep.
    """
    from cassubts.flows.scheduling.jobs import ScheduledJob
    from cassubts.flows.scheduling.jobs_file import read_jobs
    from cassubts.model.train_options import TrainOptions

    training = TrainOptions(model or TrainOptions.model, epochs=epochs) if train or model or epochs else None
    prep = PrepOptions(jobs, timezone=data_timezone, **options)
    job = ScheduledJob(prep.out_path.name, prep, cron, interval, timezone or "UTC", training, dask)
    if jobs in SOURCES:
        if timezone and not data_timezone and jobs in PrepOptions.__dataclass_fields__["timezone"].metadata["only"]:
            raise InputError("--timezone is the schedule's zone here: give the data's too, with --data-timezone.")
        job.check()
        _start([job], check, pool, port)
    elif not Path(jobs).is_file():
        raise InputError(f"{jobs} is neither a file of jobs nor a source: the sources are {', '.join(SOURCES)}.")
    elif timezone or job != ScheduledJob(job.name, PrepOptions(jobs)):
        raise InputError(f"{jobs} describes its own jobs: beside it, give only --check, --pool or --port.")
    else:
        _start(read_jobs(Path(jobs)), check, pool, port)


def _start(jobs: "list[ScheduledJob]", check: bool, pool: str | None, port: int | None) -> None:
    serving = not (check or pool)
    if serving:
        _stop_gently()
    from cassubts.flows.scheduling.deployments import deploy, plan, serve
    from cassubts.flows.scheduling.server import configured_server, prefect_server

    planned = plan(jobs)
    if serving:
        with prefect_server(port) as server:
            serve(jobs, server)
    elif check or not pool:
        print(planned)
    elif configured_server():
        deploy(jobs, pool)
        print(f"{planned}\nDeployed. A worker of the pool {pool} will run them.")
    else:
        raise InputError("--pool needs a Prefect server that stays up: set PREFECT_API_URL to its address.")


def _stop_gently() -> None:
    """Make Ctrl-C a SIGTERM to this process alone, which then cancels its run and stops the server, in that order."""

    def relay() -> None:
        while signal.sigwait({signal.SIGINT}):
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))  # if an earlier thread catches it
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # threads and processes inherit this
    Thread(target=relay, daemon=True).start()
