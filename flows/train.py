"""The flow that prepares and then trains."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from pydantic import with_config

from cassubts.flows.prepare import prepare_in_tasks
from cassubts.flows.scheduling.tasks import as_task, taking_turns
from cassubts.flows.summary import scored_parts
from cassubts.flows.takeover import objection
from cassubts.model.run import Run, current_run, train
from cassubts.model.run_folder import REJECTED, read_run, write_run
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.storage.outputs import drafting
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.resolve import resolve

with_config(extra="forbid")(TrainOptions)


@flow(name="prepare-and-train", persist_result=False)
def train_flow(options: PrepOptions, training: TrainOptions | None = None, dask: str | None = None) -> Run:
    """Turn raw dumps into shards, and train on them unless neither they nor the settings have changed.

    The flow fails if the new run is worse than the one that it would replace.

    Args:
        options: The options of cascade-prep.
        training: The options of cascade-train.
        dask: The address of a Dask scheduler, or "local".
    """
    asked = (training or TrainOptions()).for_protocol(resolve(options))
    with taking_turns():
        folder = prepare_in_tasks(options, dask).path
        with _turn_at(out := asked.out_path(folder)):
            shards = Shards(folder)
            if run := None if options.force else current_run(out, shards, asked):
                outcome = "Training skipped, as neither the shards nor the settings have changed."
            elif not options.force and current_run(out / REJECTED, shards, asked):
                raise _rejected(out, "Neither the shards nor the settings have changed since then.")
            else:
                run = as_task(f"Train {asked.model}", lambda: _retrain(shards, asked, out), retried=True)
                outcome = f"Trained {asked.model} on {len(shards):,} cascades."
    get_run_logger().info("%s The run is in %s", outcome, out)
    scores = [f"| {part} | {run.metrics[part]['msle']:.3f} |" for part in scored_parts(run.metrics)]
    table = "\n".join([outcome, "", "| Split | MSLE |", "| --- | ---: |", *scores])
    create_markdown_artifact(table, key=f"{options.source}-scores", description="Errors of the current run")
    return run


def _retrain(shards: Shards, asked: TrainOptions, out: Path) -> Run:
    """Train aside, and let the new run take over if there is no objection."""
    try:
        old = Run(out, asked.device)
    except InputError:
        return train(shards, **asdict(replace(asked, out=out)))
    with drafting(out.resolve().parent) as draft:
        new = train(shards, **asdict(replace(asked, out=draft)))
        reason = objection(new, old, shards)
        shutil.rmtree(out / REJECTED, ignore_errors=True)
        write_run(out / REJECTED if reason else out, *read_run(draft))
    if reason:
        raise _rejected(out, reason)
    return Run(out, asked.device)


def _rejected(out: Path, reason: str) -> InputError:
    return InputError(
        f"The new run was rejected, and the one in {out} stays in use. {reason} "
        f"Check the input, or accept it with cascade-train --restore {out / REJECTED}"
    )


def _turn_at(out: Path) -> IO[bytes]:
    """Wait for any flow that is training into `out`. The lock lies beside it, since a run replaces its folder."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    return lock(out.parent / f".{out.name}.lock", "ab")
