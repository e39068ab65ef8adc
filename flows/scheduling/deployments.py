"""Jobs as Prefect deployments: when each runs next, serving them, and handing them to a work pool."""

import asyncio
import signal
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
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
from cassubts.flows.scheduling.jobs import ScheduledJob
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.store import digest


def next_run(job: ScheduledJob, after: datetime | None = None) -> datetime:
    """Ask the very code that Prefect's scheduler uses."""
    try:
        dates = asyncio.run((CronSchedule if job.cron else IntervalSchedule)(**_timing(job)).get_dates(1, after))
    except ValueError:
        raise InputError(f"Job {job.name}: Prefect finds no next run for cron {job.cron!r}. Simplify it.") from None
    return dates[0].astimezone(ZoneInfo(job.timezone))


def plan(jobs: Sequence[ScheduledJob]) -> str:
    return "\n".join(
        f"{job.name}: next run {next_run(job):%a %Y-%m-%d %H:%M:%S} {job.timezone}, "
        f"into {' and '.join(map(str, job.outputs))}"
        for job in jobs
    )


def serve(jobs: Sequence[ScheduledJob], project: Path, ui: str) -> None:
    """Run the jobs as they fall due, until Ctrl-C. `project` tells them from others' jobs of the same name."""
    runner = Runner("cascade-schedule", limit=None)
    with get_client(sync_client=True) as client:
        for job in jobs:
            deployment = cast(UUID, runner.add_deployment(_deployment(client, job, project)))
            for run in _runs(client, deployment, "PENDING", "RUNNING"):  # these would hold the job's one slot
                client.set_flow_run_state(run.id, Crashed(message="cascade-schedule was killed during this run."), True)
            _catch_up(client, job, deployment)
        print(f"Prefect UI: {ui}\n{plan(jobs)}\nServing. Ctrl-C stops.", flush=True)
        try:
            _until_interrupted(runner)
        except Exception as error:
            if client.api_healthcheck():
                raise ConnectionError("The Prefect server stopped answering: start cascade-schedule again.") from error
            raise


def deploy(jobs: Sequence[ScheduledJob], project: Path, pool: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(f"--pool {pool}: no such work pool. Make it with prefect work-pool create.") from None
        for job in jobs:
            _catch_up(client, job, cast(UUID, _deployment(client, job, project, pool).apply()))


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


def _timing(job: ScheduledJob) -> dict[str, Any]:
    if job.seconds is None:
        return {"cron": job.cron, "timezone": job.timezone}
    midnight = datetime(2024, 1, 1, tzinfo=ZoneInfo(job.timezone))  # fixed, so that a restart puts no run off
    return {"interval": timedelta(seconds=job.seconds), "anchor_date": midnight, "timezone": job.timezone}


def _deployment(
    client: SyncPrefectClient, job: ScheduledJob, project: Path, pool: str | None = None
) -> RunnerDeployment:
    job = job.anchored()
    flow: Flow[..., Any] = prepare_flow
    parameters: dict[str, Any] = {"options": _given(job.options), "dask": job.dask}
    if job.train:
        from cassubts.flows.train import train_flow

        flow, parameters["training"] = train_flow, _given(job.train)
    about = f"Scheduled by cassubts for `{project.resolve()}`"
    ours = {
        each.name: each.description == about or each.parameters.get("options", {}).get("out") == str(job.outputs[0])
        for each in client.read_deployments(flow_filter=FlowFilter.model_validate({"name": {"any_": [flow.name]}}))
    }
    apart = f"{job.name}-{digest(about)[:6]}"
    deployment = flow.to_deployment(
        job.name if ours.get(job.name, apart not in ours) else apart,
        description=about,
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        schedule=Schedule(**_timing(job), active=True),
        paused=False,
        parameters=parameters,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    assert isinstance(deployment, RunnerDeployment)
    deployment.work_pool_name = pool  # None, set like this, takes the job back from a pool
    return deployment


def _given(options: object) -> dict[str, Any]:
    return TypeAdapter(type(options)).dump_python(options, mode="json", exclude_defaults=True)


def _catch_up(client: SyncPrefectClient, job: ScheduledJob, deployment: UUID) -> None:
    """If the job fell due since it last ran to its end, run it once. Overdue runs go: they have the old settings."""
    now = datetime.now(UTC)
    while overdue := _runs(client, deployment, "SCHEDULED", expected_start_time={"before_": now}):
        for run in overdue:
            client.delete_flow_run(run.id)
    ended = _runs(client, deployment, "COMPLETED", "FAILED")
    if next_run(job, (ended and ended[0].start_time) or client.read_deployment(deployment).created) < now:
        client.create_flow_run_from_deployment(deployment)


def _runs(client: SyncPrefectClient, deployment: UUID, *states: str, **conditions: Any) -> list[FlowRun]:
    """Return a page of a job's runs in these states, the latest first."""
    return client.read_flow_runs(
        deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment]}}),
        flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": states}}, **conditions}),
        sort=FlowRunSort.START_TIME_DESC,
    )
