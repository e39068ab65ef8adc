"""`cascade-predict`: a run and new raw cascades to forecasts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cassubts.flows.cli.shell import (
    Version,
    as_override,
    new_app,
    on_interrupt,
    plain_errors,
    text_table,
    warn,
    with_flags,
)
from cassubts.flows.forecast_options import READER_OPTIONS, ForecastOptions
from cassubts.model.devices import check_device
from cassubts.model.run_folder import read_record
from cassubts.pipeline.task.durations import UNITS
from cassubts.pipeline.task.protocol import Protocol

if TYPE_CHECKING:
    import polars as pl

SHOWN, MOST_NOTES = 10, 8

app = new_app()


@app.command(no_args_is_help=True)
@plain_errors
@with_flags(as_override(each, "the run's") for each in READER_OPTIONS)
@on_interrupt("The forecast was not finished.")
def main(
    run: Annotated[Path, Option(help="A folder that cascade-train wrote.")],
    raw: Annotated[list[Path], Option(metavar="<path>", help="New cascades, as the run's source; repeatable.")],
    out: Annotated[Path, Option(help="The forecast file: .csv or .parquet.")],
    until: Annotated[
        str | None, Option(help="The moment of the data, or now; for dblp the last whole year. Default: inferred.")
    ] = None,
    skip_bad_lines: Annotated[bool, Option("--skip-bad-lines", help="Drop and count malformed lines.")] = False,
    posts: Annotated[Path | None, Option(help="The new posts' table, if the run uses one.")] = None,
    follows: Annotated[Path | None, Option(help="The following network, if the run uses one.")] = None,
    level: Annotated[float | None, Option(help="The share of outcomes that a range holds. Default: 0.9.")] = None,
    at: Annotated[str | None, Option(help="Also forecast growth up to these times, such as 3h,6h,24h.")] = None,
    over: Annotated[
        list[int] | None, Option(metavar="N", help="Add the chance that the total passes N; repeat for more.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Say what moved each forecast most.")] = False,
    plot: Annotated[Path | None, Option(help="Draw the first cascades' curves: .png, .svg or .pdf.")] = None,
    cache: Annotated[Path | None, Option(help="A folder that keeps what was parsed, for the next call.")] = None,
    model: Annotated[str | None, Option(metavar="FILE:CLASS", help="Your own model, if the run is of one.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    version: Version = False,
    **reader: Any,
) -> None:
    """Forecast how much new cascades will grow.

    --level, --at, --over, --explain and --plot need a run of --model ensemble.
    """
    options = reader | {"out": out, "until": until, "skip_bad_lines": skip_bad_lines, "posts": posts}
    options |= {"follows": follows, "level": level, "at": at, "over": over, "explain": explain, "plot": plot}
    options |= {"cache": cache}
    check_device(device)
    ForecastOptions.given(raw, **options).check(read_record(run))

    from cassubts.flows.forecast import forecast
    from cassubts.model.run import Run

    notes: list[str] = []
    table = forecast(loaded := Run(run, device, model), raw, say=notes.append, **options)
    print(_preview(table, loaded.protocol))
    for note in notes[:MOST_NOTES]:
        warn(note)
    waiting = table["predicted"].null_count()
    print(f"{len(table):,} cascade{'s' * (len(table) != 1)} in {out}", end="")
    print(f"; the window is still open for {waiting:,}" if waiting else "")


def _preview(table: pl.DataFrame, protocol: Protocol) -> str:
    def cell(column: str, value: Any) -> str:
        if column == "age":
            unit, size = next(each for each in UNITS[protocol.clock].items() if value >= 2 * each[1] or each[1] == 1)
            return f"{value // size}{unit}"
        if isinstance(value, float):
            return f"{value:.0%}" if column.startswith("over_") else f"{value:,.1f}"
        return "" if value is None else str(value)

    shown = table.head(SHOWN).drop("as_of", "run", *["age"] * (not protocol.any_age))
    lines = [shown.columns, *([cell(*each) for each in row.items()] for row in shown.rows(named=True))]
    return text_table(lines, left=[n for n, kind in enumerate(shown.dtypes) if not kind.is_numeric()]) + "\n..." * (
        len(table) > SHOWN
    )
