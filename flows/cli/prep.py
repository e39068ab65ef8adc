"""`cascade-prep`: raw dumps to shards."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from cassubts.flows.cli.process import tune_process
from cassubts.flows.cli.shell import Version, new_app, plain_errors, progress_bar, with_flags
from cassubts.flows.extras import require_dask
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.protocol import ALL_HOURS
from cassubts.pipeline.task.resolve import resolve

if TYPE_CHECKING:
    from rich.progress import Progress

    from cassubts.pipeline.prepare import Prepared

R = TypeVar("R")
Prefect = Annotated[bool, Option("--prefect", help="Run as a Prefect flow. A set PREFECT_API_URL does so too.")]
Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the blocks over this Dask cluster, or 'local'.")]

app = new_app(no_args_is_help=True)


class _PlainRunner(Runner):
    def say(self, message: str) -> None:
        print(message, file=sys.stderr)


class _ShownRunner(_PlainRunner):
    def __init__(self, bar: "Progress") -> None:
        self.bar, self.task = bar, bar.add_task("", total=None)

    def stage(self, name: str, work: Callable[[], R]) -> R:
        self.bar.update(self.task, description=name)
        return work()

    def expect(self, size: int) -> None:
        self.bar.update(self.task, total=size or None)

    def advance(self, size: int) -> None:
        self.bar.advance(self.task, size)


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
            require_dask()
        tune_process()
        from cassubts.flows.summary import summary
        from cassubts.pipeline.prepare import run

        with _watcher() as watcher:
            as_flow = prefect or dask is not None or os.environ.get("PREFECT_API_URL")
            prepared = _run_flow(options, dask, watcher) if as_flow else run(options, watcher)
        print(summary(prepared))


@contextmanager
def _watcher() -> Iterator[Runner]:
    if not sys.stderr.isatty():
        yield _PlainRunner()
        return
    with progress_bar() as bar:
        yield _ShownRunner(bar)


def _run_flow(options: PrepOptions, dask: str | None, watcher: Runner) -> "Prepared":
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # the log is for the UI
    from cassubts.flows.prepare import prepare_flow
    from cassubts.flows.scheduling.server import prefect_server
    from cassubts.flows.scheduling.tasks import WATCHER

    WATCHER.set(watcher)
    with prefect_server(port=0, ui=False):
        return prepare_flow(options, dask)


for name in SOURCES:
    _add_command(name)
