"""The preparation flow."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from pydantic import with_config

from cassubts.flows.scheduling.jobs import require_dask
from cassubts.flows.scheduling.tasks import FlowRunner, as_task, taking_turns
from cassubts.flows.summary import markdown_summary, summary
from cassubts.pipeline.prepare import Prepared, run
from cassubts.pipeline.task.options import PrepOptions

with_config(extra="forbid")(PrepOptions)  # a misspelt parameter is an error, and not its default


@flow(name="prepare", persist_result=False)
def prepare_flow(options: PrepOptions, dask: str | None = None) -> Prepared:
    """Turn raw dumps into shards, unless they are up to date.

    Args:
        options: The options of cascade-prep.
        dask: The address of a Dask scheduler, or "local".
    """
    with taking_turns():
        return prepare_in_tasks(options, dask)


def prepare_in_tasks(options: PrepOptions, dask: str | None) -> Prepared:
    """Prepare inside a flow. A retry starts from the top, since the fault may be that the inputs have changed."""

    def attempt() -> Prepared:
        with _runner(dask) as runner:
            return run(options, runner)

    prepared = as_task(f"Prepare {options.source}", attempt, retried=True)
    get_run_logger().info(summary(prepared))
    create_markdown_artifact(markdown_summary(prepared), key=f"{options.source}-cohort", description="Kept and dropped")
    return prepared


@contextmanager
def _runner(dask: str | None) -> Iterator[FlowRunner]:
    if dask is None:
        yield FlowRunner()
        return
    require_dask()
    from cassubts.flows.scheduling.cluster import cluster_runner

    with cluster_runner(dask) as runner:
        yield runner
