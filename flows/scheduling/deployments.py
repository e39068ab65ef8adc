"""Jobs as Prefect deployments: when each runs next, serving them, and handing them to a work pool."""

import asyncio
import os
import signal
from collections.abc import Sequence
from datetime import datetime, timedelta
from threading import Timer
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import Flow, get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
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
from cassubts.flows.scheduling.server import Server
from cassubts.pipeline.errors import InputError


class _Serving(Runner):
    def handle_sigterm(self, *args: Any, **kwargs: Any) -> None:
        """Prefect's own exits on the spot while it is starting or stopping, which may end in a traceback."""
        if self.started and not self.stopping:
            super().handle_sigterm(*args, **kwargs)
        elif not self.stopping:
            later = Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM])
            later.daemon = True
            later.start()


def next_run(job: ScheduledJob) -> datetime:
    """Ask the very code that Prefect's scheduler uses."""
    try:
        dates = asyncio.run((CronSchedule if job.cron else IntervalSchedule)(**_timing(job)).get_dates(1))
    except ValueError:
        raise InputError(f"Job {job.name}: Prefect finds no next run for cron {job.cron!r}. Simplify it.") from None
    return dates[0].astimezone(ZoneInfo(job.timezone))


def plan(jobs: Sequence[ScheduledJob]) -> str:
    return "\n".join(
        f"{job.name}: next run {next_run(job):%a %Y-%m-%d %H:%M:%S} {job.timezone}, "
        f"into {' and '.join(map(str, job.outputs))}"
        for job in jobs
    )


def serve(jobs: Sequence[ScheduledJob], server: Server) -> None:
    """Run the jobs as they fall due, until SIGTERM. Each uses every core, so they take turns."""
    runner = _Serving("cascade-schedule", limit=1)
    deployments = [cast(UUID, runner.add_deployment(_deployment(job))) for job in jobs]
    if server.ours:
        _close_abandoned_runs(deployments)
    print(f"Prefect UI: {server.ui}\n{plan(jobs)}\nServing. Ctrl-C stops.", flush=True)
    try:
        asyncio.run(runner.start())
    except Exception as error:
        with get_client(sync_client=True) as client:
            if client.api_healthcheck():
                raise ConnectionError("The Prefect server stopped answering: start cascade-schedule again.") from error
        raise


def deploy(jobs: Sequence[ScheduledJob], pool: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f"--pool {pool}: there is no such work pool. Make it with prefect work-pool create."
            ) from None
    for job in jobs:
        _deployment(job, pool).apply()


def _timing(job: ScheduledJob) -> dict[str, Any]:
    if job.seconds is None:
        return {"cron": job.cron, "timezone": job.timezone}
    midnight = datetime(2024, 1, 1, tzinfo=ZoneInfo(job.timezone))  # fixed, so that a restart puts no run off
    return {"interval": timedelta(seconds=job.seconds), "anchor_date": midnight, "timezone": job.timezone}


def _deployment(job: ScheduledJob, pool: str | None = None) -> RunnerDeployment:
    job = job.anchored()
    flow: Flow[..., Any] = prepare_flow
    parameters: dict[str, Any] = {"options": _given(job.options), "dask": job.dask}
    if job.train:
        from cassubts.flows.train import train_flow

        flow, parameters["training"] = train_flow, _given(job.train)
    deployment = RunnerDeployment.from_flow(
        flow,
        job.name,
        schedule=Schedule(**_timing(job), active=True),
        paused=False,
        parameters=parameters,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment.work_pool_name = pool  # None, set like this, takes the job back from a pool
    return deployment


def _given(options: object) -> dict[str, Any]:
    return TypeAdapter(type(options)).dump_python(options, mode="json", exclude_defaults=True)


def _close_abandoned_runs(deployments: list[UUID]) -> None:
    """A run that died together with its server would show as running for ever."""
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": deployments}}),
            flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}),
        ):
            client.set_flow_run_state(run.id, Crashed(message="cascade-schedule was killed during this run."), True)
