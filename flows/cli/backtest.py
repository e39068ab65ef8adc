"""`cascade-backtest`: forecasts made forward in time, and scored."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cassubts.flows.cli.compare import Changes, Device, Epochs, read_settings
from cassubts.flows.cli.shell import Version, new_app, on_interrupt, plain_errors, shown_progress, text_table
from cassubts.model.evaluate.backtest_options import DEFAULT_MODELS, FILES, BacktestOptions
from cassubts.model.registry import OWN
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.manifest import read_manifest

app = new_app()
_ORIGINS = "When to refit, each written like --until. Default: when 60% and 80% of the cascades had been posted."
_AGES = "The ages to forecast at, such as 1h,6h. Default: three, up to a third of the horizon."


@app.command(no_args_is_help=True)
@plain_errors
@on_interrupt("Nothing was saved.")
def main(
    shards: Annotated[Path, Option(metavar="DIR", help="A folder that cascade-prep --window any wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help=f"The folder for {', '.join(FILES)}.")],
    models: Annotated[
        list[str] | None,
        Option(metavar="A,B", help=f"Any that cascade-train takes, {OWN}. Default: {','.join(DEFAULT_MODELS)}."),
    ] = None,
    origins: Annotated[list[str] | None, Option(metavar="A,B", help=_ORIGINS)] = None,
    ages: Annotated[list[str] | None, Option(metavar="A,B", help=_AGES)] = None,
    seed: Annotated[int, Option(help="The seed of every training.")] = 0,
    epochs: Epochs = None,
    changes: Changes = None,
    device: Device = "auto",
    version: Version = False,
) -> None:
    """Refit models at each origin on the data until then, forecast forward, and score the forecasts."""
    options: dict[str, Any] = {"out": out, "seed": seed, "epochs": epochs, "device": device}
    options |= {
        name: ",".join(given) for name, given in {"models": models, "origins": origins, "ages": ages}.items() if given
    }
    BacktestOptions(**options, settings=read_settings(changes))
    read_manifest(shards)

    from cassubts.model.evaluate.backtest import ALL, HEADINGS, backtest

    with shown_progress() as progress:
        done = backtest(shards, progress=progress, settings=read_settings(changes), **options)
    best = done.overall.row(0, named=True)
    origins, ages = (
        [name for name in done.results[key].unique(maintain_order=True) if name != ALL] for key in ("origin", "age")
    )
    print(f"{best['forecasts']:,} forecasts at ages {', '.join(ages)}, refitted at {', '.join(origins)}")
    print(text_table([["Model", *HEADINGS.values()], *done.overview()]))
    if best["top_hits"] is not None:
        print(f"Sorting by the current count finds {best['top_hits_by_count']:.1f} of the final top ten.")
    print(f"{', '.join(FILES)} are in {out}")
    if done.failed:
        raise InputError(f"Left out: {' '.join(done.failed.values())}")
