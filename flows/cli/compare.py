"""`cascade-compare`: models side by side."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cassubts.flows.cli.shell import (
    Version,
    new_app,
    on_interrupt,
    plain_errors,
    read_changes,
    shown_progress,
    text_table,
    warn,
)
from cassubts.model.compare.plan import DEFAULT_MODELS, FILES, Plan
from cassubts.model.registry import MODELS, OWN
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.manifest import read_manifest

if TYPE_CHECKING:
    from cassubts.model.compare.trials import Trial
    from cassubts.model.report.page import Grid

Epochs = Annotated[int | None, Option(help="The most epochs to run. Default: each model's.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="MODEL.NAME=VALUE", help="A setting of one model; repeat for more.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]

app = new_app()


@app.command(no_args_is_help=True)
@plain_errors
@on_interrupt("The same command resumes from the runs that had finished.")
def main(
    shards: Annotated[list[Path], Option(metavar="DIR", help="A folder that cascade-prep wrote; repeat for more.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the runs, the tables and the report.")],
    models: Annotated[
        list[str] | None, Option(metavar="A,B", help=f"From {', '.join(MODELS)}, {OWN}. Default: all but ensemble.")
    ] = None,
    seeds: Annotated[int, Option(help="How many seeds each model is trained with, counting from 0.")] = Plan.seeds,
    epochs: Epochs = None,
    changes: Changes = None,
    predictions: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="Also score a table of cascade_id and predicted growth.")
    ] = None,
    tune: Annotated[int, Option(metavar="N", help="Try N settings of each model on val, with Optuna.")] = 0,
    jobs: Annotated[int | None, Option(help="How many models train at once. Default: one a core, up to 4.")] = None,
    device: Device = Plan.device,
    version: Version = False,
) -> None:
    """Train models on the same shards and compare them. Run it again to resume: finished runs are kept.

    Give --set several values, such as cascn.width=16,32, and the one that does best on val is used.
    """
    plan = Plan(
        shards,
        out,
        models or DEFAULT_MODELS,
        seeds,
        epochs,
        device,
        read_settings(changes, several=True),
        tune,
        jobs,
        _files(predictions),
    )
    for folder in shards:
        read_manifest(folder)

    from cassubts.model.compare.comparison import compare

    with shown_progress() as progress:
        done = compare(plan, progress, _announce)
    print(_plain(done.overview))
    print(f"{', '.join(FILES)} and the runs are in {out}")
    if failed := done.results["error"].count():
        raise InputError(f"{failed} of {len(done.results)} runs failed, as told above. The same command retries them.")


def read_settings(changes: list[str] | None, several: bool = False) -> dict[str, dict[str, str]]:
    settings: dict[str, dict[str, str]] = {}
    for key, value in read_changes(changes, "cascn.max_nodes=100", 1, several).items():
        model, _, name = key.rpartition(".")
        settings.setdefault(model, {})[name] = value
    return settings


def _files(predictions: list[str] | None) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for given in predictions or ():
        name, _, file = given.partition("=")
        if not file:
            raise InputError(f"--predictions {given}: give a name and a file, such as --predictions CasFT=casft.csv.")
        files.setdefault(name.strip(), []).append(Path(file).expanduser())
    return files


def _announce(trial: Trial) -> None:
    if trial.error:
        outcome = f"failed. {trial.error}"
    else:
        source = "kept from before" if trial.resumed else f"{trial.metrics['seconds']:.1f} s"
        split = "val" if trial.tried else "test"
        outcome = f"{split} MSLE {trial.metrics[split]['msle']:.3f} ({source})"
    which = ", ".join(f"{name}={value}" for name, value in trial.tried.items()) if trial.tried else f"seed {trial.seed}"
    warn(f"{trial.shards}, {trial.model}, {which}: {outcome}")


def _plain(grid: Grid) -> str:
    """Return the overview as text, in which a star stands for bold."""
    cells = [[each if isinstance(each, str) else "* " * each.strong + each.text for each in row] for row in grid.rows]
    key = "Test MSLE over seeds. * is the lowest, and † is within noise of it."
    return f"{text_table([grid.header, *cells])}\n{key}"
