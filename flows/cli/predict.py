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
    plot: Annotated[Path | None, Option(help="Draw the first cascades' curves: .png, .svg or .pdf.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    version: Version = False,
    **reader: Any,
) -> None:
    """Forecast how much new cascades will grow. --level, --at and --plot need a run of --model ensemble."""
    options = reader | {"out": out, "until": until, "skip_bad_lines": skip_bad_lines, "posts": posts}
    options |= {"follows": follows, "level": level, "at": at, "plot": plot}
    check_device(device)
    ForecastOptions.given(raw, **options).check(read_record(run))

    from cassubts.flows.forecast import forecast
    from cassubts.model.run import Run

    notes: list[str] = []
    table = forecast(Run(run, device), raw, say=notes.append, **options)
    print(_preview(table))
    for note in notes[:MOST_NOTES]:
        warn(note)
    waiting = table["predicted"].null_count()
    print(f"{len(table):,} cascade{'s' * (len(table) != 1)} in {out}", end="")
    print(f"; the window is still open for {waiting:,}" if waiting else "")


def _preview(table: "pl.DataFrame") -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:,.1f}" if isinstance(value, float) else str(value)

    lines = [table.columns, *([cell(value) for value in row] for row in table.head(SHOWN).rows())]
    return text_table(lines, left=(0, table.width - 1)) + "\n..." * (len(table) > SHOWN)
