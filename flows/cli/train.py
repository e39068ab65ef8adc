"""`cascade-train`: shards to a run."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cassubts.flows.cli import shell
from cassubts.flows.options_file import as_fields, from_table, read_toml
from cassubts.model.registry import from_folder
from cassubts.model.run_folder import restore
from cassubts.model.settings import option
from cassubts.model.train_options import SHORTHANDS, TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.manifest import read_manifest
from cassubts.pipeline.task.durations import format_moment
from cassubts.pipeline.task.protocol import Protocol

if TYPE_CHECKING:
    from cassubts.model.run import Run

app = shell.new_app()


@dataclass(frozen=True)
class _Config(TrainOptions):
    shards: Path | None = option(None, "A folder that cascade-prep wrote.")


_FLAGS = sorted((each for each in fields(_Config) if each.metadata), key=lambda each: each.name != "shards")


@app.command(no_args_is_help=True)
@shell.plain_errors
@shell.with_flags(map(shell.as_override, _FLAGS))
@shell.on_interrupt("Nothing was saved.")
def main(
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting of the model; repeat for more.")
    ] = None,
    config: Annotated[Path | None, Option(help="A TOML file of options and settings. Flags override it.")] = None,
    kept: Annotated[Path | None, Option("--restore", help="Train nothing, but put RUN/previous back in use.")] = None,
    version: shell.Version = False,
    **flags: Any,
) -> None:
    """Train a model on a folder of shards.

    Once a neural model has finished an epoch, Ctrl-C or SIGTERM keeps its best so far, and --resume goes on from there.
    Before that, and for the ensemble, they save nothing.
    """
    if kept:
        restore(kept)
        print(f"{kept} is now the run in {kept.parent}")
        return
    options = asdict(_read_config(config) if config else _Config())
    changed = as_fields(shell.read_changes(changes, "patience=20"), "--set")
    if twice := [name for name in SHORTHANDS if name in changed and flags[name] is not None]:
        raise InputError(f"--{twice[0].replace('_', '-')} and --set both give {twice[0]}: keep one.")
    options["settings"] |= changed
    options |= dict.fromkeys(changed.keys() & SHORTHANDS)  # --set overrides the file too
    options |= {name: value for name, value in flags.items() if value is not None}
    shards = options.pop("shards")
    (asked := TrainOptions(**options)).check()
    if shards is None:
        raise InputError("Give --shards, a folder that cascade-prep wrote.")
    shell.keep_freed_memory()
    asked = asked.for_protocol(Protocol.from_json(read_manifest(shards)["protocol"]))
    asked.check_choices()

    from cassubts.model.run import train

    with _sigterm_as_ctrl_c(), shell.shown_progress() as progress:
        run = train(shards, **asdict(asked), progress=progress, keep_interrupted=True)
    print(run_summary(run))


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _read_config(path: Path) -> _Config:
    """Keys that are not options of the command are settings, as are those under `[settings]`."""
    table = read_toml(path)
    try:
        table = as_fields(table, "the file")
        loose = {name: table.pop(name) for name in list(table) if name not in vars(_Config())}
        table["settings"] = loose | as_fields(table.get("settings", {}), "settings")
        config = from_table(_Config, table, "the file", path.parent)
        return replace(config, model=from_folder(config.model, path.parent))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def run_summary(run: Run) -> str:
    from cassubts.flows.summary import scored_parts
    from cassubts.model.evaluate.metrics import SCORES

    metrics, facts, protocol = run.metrics, run.metrics["facts"], run.protocol

    def row(name: str, of: dict[str, Any]) -> list[str]:
        count = f"{of['cascades']:,}" if "cascades" in of else ""
        return [name, count, *("-" if of[key] is None else f"{of[key]:z.3f}" for key in SCORES)]

    parts = scored_parts(metrics)
    last = metrics[parts[-1]]
    table = [
        ["", "forecasts" if protocol.any_age else "cascades", *SCORES.values()],
        *(row(name, metrics[name]) for name in parts),
        *(row(f"forward, at {protocol.duration(each['age'])}", each) for each in last.get("by_age", ())),
        row(f"{parts[-1]}, training mean", last["training_mean"]),
    ]
    epochs = f", and kept epoch {facts['best_epoch']} of {facts['epochs']}" if "best_epoch" in facts else ""
    lines = [
        f"{run.name} on {protocol}",
        f"{'Interrupted after' if metrics['interrupted'] else 'Trained in'} {metrics['seconds']:.1f} s{epochs}. "
        f"The log scale is {metrics['target']}.",
        shell.text_table(table),
    ]
    if last.get("coverage") is not None:
        lines.append(
            f"The {metrics['level']:.0%} ranges hold {last['coverage']:.1%} of {parts[-1]} cascades, "
            f"and are {last['width_log']:.2f} wide on the log scale."
        )
    if "origin" in last:
        origin = format_moment(last["origin"], protocol.clock, protocol.timezone)
        lines.append(f"The forward score is of a fit on the data until {origin}. The saved run is fitted on all of it.")
    elif protocol.any_age:
        lines.append(
            "The data is too short for a forward score, and new cascades will be forecast less well than these."
        )
    if metrics.get("hindsight"):
        lines.append(
            "The test score is hindsight: some training labels closed after the test forecasts were due. "
            "cascade-backtest gives a forward score."
        )
    if facts.get("capped"):
        lines.append(f"The model's cap on size touched {facts['capped']:,} cascades.")
    return "\n".join([*lines, f"The run is in {run.path}"])
