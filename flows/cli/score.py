"""`cascade-score`: past forecasts against what happened."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cassubts.flows.cli import shell
from cassubts.flows.forecast_options import READER_OPTIONS
from cassubts.model.run_folder import read_record

app = shell.new_app()


@app.command(no_args_is_help=True)
@shell.plain_errors
@shell.with_flags(shell.as_override(each, "the run's") for each in READER_OPTIONS)
@shell.on_interrupt("Nothing was saved.")
def main(
    run: Annotated[Path, Option(help="The run that made the forecasts, or the latest of them.")],
    forecasts: Annotated[
        list[Path], Option(metavar="<path>", help="A forecast file, or a folder of them; repeatable.")
    ],
    raw: Annotated[list[Path], Option(metavar="<path>", help="The cascades as they are known now; repeatable.")],
    out: Annotated[Path, Option(help="The folder for scored.parquet, results.csv and report.html.")],
    until: Annotated[str | None, Option(help="When the data ends, or now. Default: inferred.")] = None,
    level: Annotated[float | None, Option(help="The --level of the forecasts. Default: 0.9.")] = None,
    skip_bad_lines: Annotated[bool, Option("--skip-bad-lines", help="Drop malformed lines.")] = False,
    version: shell.Version = False,
    **reader: Any,
) -> None:
    """Score the forecasts whose horizon has passed, beside what the run promised when it was trained."""
    read_record(run)

    import polars as pl

    from cassubts.flows.score import score
    from cassubts.model.report.scores import counted, grid, key, verdict

    scores = score(run, forecasts, raw, out=out, until=until, level=level, skip_bad_lines=skip_bad_lines, **reader)
    print(counted(scores))
    if len(scores.scored):
        table = grid(scores.results.filter(pl.col("by").is_in(["all", "cohort", "age"])))
        rows = [[each if isinstance(each, str) else f"{each.text} {each.aside}" for each in row] for row in table.rows]
        print(shell.text_table([table.header, *rows]), key(scores.results), sep="\n")
    finding = verdict(scores)
    print(f"{finding.claim} {finding.evidence}\nThe report is {out / 'report.html'}")
