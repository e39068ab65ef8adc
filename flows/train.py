"""The flow that prepares and then trains."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from pydantic import with_config

from cassubts.flows.prepare import prepare_in_tasks
from cassubts.flows.scheduling.tasks import as_task
from cassubts.model.run import Run, current_run, train
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.task.options import PrepOptions

with_config(extra="forbid")(TrainOptions)


@flow(name="prepare-and-train", persist_result=False)
def train_flow(options: PrepOptions, training: TrainOptions | None = None, dask: str | None = None) -> Run:
    """Turn raw dumps into shards, and train on them unless neither they nor the settings have changed.

    Args:
        options: The options of cascade-prep.
        training: The options of cascade-train.
        dask: The address of a Dask scheduler, or "local".
    """
    asked = training or TrainOptions()
    folder = prepare_in_tasks(options, dask).path
    out = asked.out_path(folder)
    with _turn_at(out):
        shards = Shards(folder)
        same = partial(current_run, out, shards, asked)
        run = None if options.force else as_task("Check the last run", same, retried=True)
        if run:
            outcome = "Training skipped, as neither the shards nor the settings have changed."
        else:
            run = as_task(f"Train {asked.model}", lambda: train(shards, **{**asdict(asked), "out": out}), retried=True)
            outcome = f"Trained {asked.model} on {len(shards):,} cascades."
    get_run_logger().info("%s The run is in %s", outcome, out)
    scores = [f"| {split} | {run.metrics[split]['msle']:.3f} |" for split in ("train", "val", "test")]
    table = "\n".join([outcome, "", "| Split | MSLE |", "| --- | ---: |", *scores])
    create_markdown_artifact(table, key=f"{options.source}-scores", description="Errors of the current run")
    return run


def _turn_at(out: Path) -> IO[bytes]:
    """Wait for any flow that is training into `out`. The lock lies beside it, since a run replaces its folder."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    return lock(out.parent / f".{out.name}.lock", "ab")
