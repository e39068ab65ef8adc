"""`cascade-prep`: raw dumps to shards."""

import gc
import os
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cassubts.flows.cli.shell import Version, keep_freed_memory, new_app, plain_errors, shown_progress, warn, with_flags
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.protocol import ALL_HOURS
from cassubts.pipeline.task.resolve import resolve

if TYPE_CHECKING:
    from cassubts.pipeline.prepare import Prepared

Prefect = Annotated[bool, Option("--prefect", help="Run as a Prefect flow. A set PREFECT_API_URL does so too.")]
Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the blocks over this Dask cluster, or 'local'.")]

app = new_app(no_args_is_help=True)


@app.callback()
def main(version: Version = False) -> None:
    """Turn raw dumps into a folder of shards."""


def _add_command(source: str) -> None:
    about = SOURCES[source]
    taken = [field for field in fields(PrepOptions)[1:] if source in (field.metadata["only"] or [source])]
    taken = [field for field in taken if about.expects or field.name != "raw"]
    hours = " --hours {}-{}".format(*about.hours) * (about.hours != ALL_HOURS)
    span = f"Defaults: --window {about.window} --horizon {about.horizon}{hours}"

    @app.command(source, help=f"{about.summary}\n\n{span if about.window else 'Give --window and --horizon'}.")
    @plain_errors
    @with_flags(taken)
    def command(prefect: Prefect = False, dask: Dask = None, **given: Any) -> None:
        resolve(options := PrepOptions(source, **given))
        if dask is not None:
            from cassubts.flows.scheduling.jobs import require_dask

            require_dask()
        _tune_process()
        from cassubts.flows.summary import summary
        from cassubts.pipeline.prepare import run

        with shown_progress() as progress:
            watcher = Runner(progress, warn)
            as_flow = prefect or dask is not None or os.environ.get("PREFECT_API_URL")
            prepared = _run_flow(options, dask, watcher) if as_flow else run(options, watcher)
        print(summary(prepared))


def _tune_process() -> None:
    """Speed up preparation, before polars and numpy are imported. This holds for the process, so only a command may."""
    keep_freed_memory()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin at start-up, and get no work
    gc.set_threshold(100_000)  # imports make many objects and no garbage


def _run_flow(options: PrepOptions, dask: str | None, watcher: Runner) -> Prepared:
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # the log is for the UI
    from cassubts.flows.prepare import prepare_flow
    from cassubts.flows.scheduling.server import prefect_server
    from cassubts.flows.scheduling.tasks import WATCHER

    WATCHER.set(watcher)
    with prefect_server(port=0, ui=False):
        return prepare_flow(options, dask)


for name in SOURCES:
    _add_command(name)
