"""Jobs as Prefect deployments: when each runs next, serving them, and handing them to a work pool."""

import asyncio
import json
import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy, FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Schedule
from prefect.server.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType
from pydantic import TypeAdapter

from cassubts.flows.prepare import prepare_flow
from cassubts.flows.scheduling.jobs import ForecastJob, Job, PrepareJob, ScoreJob
from cassubts.model.registry import from_folder
from cassubts.model.run_folder import RECORD
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.storage.store import digest


def next_run(job: Job, after: datetime | None = None) -> datetime:
    """Ask the very code that Prefect's scheduler uses."""
    try:
        dates = asyncio.run((CronSchedule if job.cron else IntervalSchedule)(**_timing(job)).get_dates(1, after))
    except ValueError:
        raise InputError(f"Job {job.name}: Prefect finds no next run for cron {job.cron!r}. Simplify it.") from None
    return dates[0].astimezone(ZoneInfo(job.timezone))


def plan(jobs: Sequence[Job]) -> str:
    return "\n".join(
        f"{job.name}: next run {next_run(job):%a %Y-%m-%d %H:%M:%S} {job.timezone}, "
        f"into {' and '.join(map(str, job.outputs))}"
        for job in jobs
    )


def serve(jobs: Sequence[Job], project: Path, ui: str) -> None:
    """Run the jobs as they fall due, until Ctrl-C. `project` tells them from others' jobs of the same name."""
    runner = Runner("cascade-schedule", limit=None)
    with get_client(sync_client=True) as client:
        for job, planned in _deployments(client, jobs, project):
            deployment = cast(UUID, runner.add_deployment(planned))
            for run in _runs(client, deployment, "PENDING", "RUNNING"):  # these would hold the job's one slot
                client.set_flow_run_state(run.id, Crashed(message="cascade-schedule was killed during this run."), True)
            _catch_up(client, job, deployment, jobs)
        print(f"Prefect UI: {ui}\n{plan(jobs)}\nServing. Ctrl-C stops.", flush=True)
        try:
            _until_interrupted(runner)
        except Exception as error:
            if client.api_healthcheck():
                raise ConnectionError("The Prefect server stopped answering: start cascade-schedule again.") from error
            raise


def deploy(jobs: Sequence[Job], project: Path, pool: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(f"--pool {pool}: no such work pool. Make it with prefect work-pool create.") from None
        for job, planned in _deployments(client, jobs, project, pool):
            _catch_up(client, job, cast(UUID, planned.apply()), jobs)


def _until_interrupted(runner: Runner) -> None:
    """Off the main thread Prefect leaves signals to us. Its processes inherit the mask, so Ctrl-C reaches only us."""
    with ThreadPoolExecutor(initializer=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})) as thread:
        serving = thread.submit(copy_context().run, asyncio.run, runner.start())
        try:
            serving.result()
        except KeyboardInterrupt:
            while not (runner.started or serving.done()):
                time.sleep(0.1)
            runner.execute_in_background(runner.astop)


def _timing(job: Job) -> dict[str, Any]:
    if job.seconds is None:
        return {"cron": job.cron, "timezone": job.timezone}
    midnight = datetime(2024, 1, 1, tzinfo=ZoneInfo(job.timezone))  # fixed, so that a restart puts no run off
    return {"interval": timedelta(seconds=job.seconds), "anchor_date": midnight, "timezone": job.timezone}


def _deployments(
    client: SyncPrefectClient, jobs: Sequence[Job], project: Path, pool: str | None = None
) -> Iterator[tuple[Job, RunnerDeployment]]:
    about, names = f"Scheduled by cassubts for `{project.resolve()}`", dict[str, str]()
    for job in jobs:
        flow, parameters = _call(job, jobs)
        if isinstance(job, ScoreJob) and job.retrain and (trainer := job.score.trainer(jobs)):
            parameters["retrain"] = names[trainer.name]
        ours = {
            each.name: about == each.description
            or each.parameters.get("options", {}).get("out") == str(job.outputs[0].absolute())
            for each in client.read_deployments(flow_filter=FlowFilter.model_validate({"name": {"any_": [flow.name]}}))
        }
        apart = f"{job.name}-{digest(about)[:6]}"
        deployment = flow.to_deployment(
            name := job.name if ours.get(job.name, apart not in ours) else apart,
            description=about,
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            schedule=Schedule(**_timing(job), active=True),
            paused=False,
            parameters=parameters,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        assert isinstance(deployment, RunnerDeployment)
        deployment.work_pool_name = pool  # None, set like this, takes the job back from a pool
        names[job.name] = f"{flow.name}/{name}"
        yield job, deployment


def _call(job: Job, jobs: Sequence[Job] = ()) -> tuple[Flow[..., Any], dict[str, Any]]:
    """Return a job's flow and its parameters. A flow is imported only if a job needs it."""
    if isinstance(job, ForecastJob | ScoreJob):
        from cassubts.flows.live import forecast_flow, score_flow

        if isinstance(job, ScoreJob):
            return score_flow, {"live": _given(job.score.forecast)}
        trained = trainer.train.model if (trainer := job.trainer(jobs)) and trainer.train else ""
        return forecast_flow, {"live": _given(replace(job.forecast, model=job.forecast.model or trained))}
    assert isinstance(job, PrepareJob)
    raw = job.options.raw_paths if SOURCES[job.options.source].expects else None
    parameters = {"options": _given(replace(job.options, raw=raw, out=job.outputs[0])), "dask": job.dask}
    if not job.train:
        return prepare_flow, parameters
    from cassubts.flows.train import train_flow

    return train_flow, parameters | {"training": _given(replace(job.train, out=job.outputs[1]))}


def _given(options: object) -> dict[str, Any]:
    """Return what is not a default, with every path spelt out, since a run may start in another working directory."""
    changed = TypeAdapter(type(options)).dump_python(options, exclude_defaults=True)
    changed |= {"model": from_folder(changed["model"], Path.cwd())} if "model" in changed else {}
    return json.loads(json.dumps(changed, default=lambda path: str(path.absolute())))


def _catch_up(client: SyncPrefectClient, job: Job, deployment: UUID, jobs: Sequence[Job]) -> None:
    """Run a job once if it fell due since it last ran to its end, or if forecasts are waiting for its first run.

    Overdue runs are deleted, as they have the old settings.
    """
    now = datetime.now(UTC)
    while overdue := _runs(client, deployment, "SCHEDULED", expected_start_time={"before_": now}):
        for run in overdue:
            client.delete_flow_run(run.id)
    ended = _runs(client, deployment, "COMPLETED", "FAILED")
    waiting = [each for each in jobs if isinstance(each, ForecastJob) and not (each.forecast.run / RECORD).exists()]
    awaited = any(each.trainer(jobs) is job for each in waiting)
    if awaited or next_run(job, (ended and ended[0].start_time) or client.read_deployment(deployment).created) < now:
        client.create_flow_run_from_deployment(deployment)


def _runs(client: SyncPrefectClient, deployment: UUID, *states: str, **conditions: Any) -> list[FlowRun]:
    """Return a page of a job's runs in these states, the latest first."""
    return client.read_flow_runs(
        deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment]}}),
        flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": states}}, **conditions}),
        sort=FlowRunSort.START_TIME_DESC,
    )
