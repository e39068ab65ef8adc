"""`cascade-export`: shards to the files of other programs."""

import gc
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from cassubts.flows.cli.shell import Version, new_app, on_interrupt, plain_errors

app = new_app()


@app.command(no_args_is_help=True)
@plain_errors
@on_interrupt("Nothing was saved.")
def main(
    shards: Annotated[Path, Option(metavar="DIR", help="A folder that cascade-prep wrote, with a fixed window.")],
    format: Annotated[Literal["casflow", "ctcp", "deephawkes"], Option(help="The program that will read the files.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    version: Version = False,
) -> None:
    """Write the cohort, split and labels as another program reads them, so that its results compare with ours."""
    from cassubts.flows.export import export

    gc.set_threshold(1_000_000)  # a networkx graph is millions of dicts, and no garbage
    print(f"Wrote {', '.join(path.name for path in export(shards, format, out))} in {out}")
