"""`--split-file`: a table that says which part each cascade is in."""

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.rows import Rows, quoted
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.task.split import SPLITS

_NAMES = {"cascade_id": ("cascade_id", "cascade", "casid", "id"), "split": ("split",)}
_COLUMNS = Columns(_NAMES, tuple(_NAMES), "--split-file needs a header with cascade_id and split")


def add_split(job: Job, cascades: pl.DataFrame) -> pl.DataFrame:
    """Return `cascades` with the `split` that the file gives each. Those that it lacks get a `reason`."""
    scans = [scan(job, file, _COLUMNS, _checked) for file in job.side["split-file"]]
    parts = [part for each in scans for _, part in each.results]
    given = pl.concat([pl.DataFrame(schema=dict.fromkeys(_NAMES, pl.String)), *parts]).unique(maintain_order=True)
    if len(twice := given.filter(pl.col("cascade_id").is_duplicated())):
        raise InputError(f"{scans[0].name}: the cascade {quoted(twice['cascade_id'][0])} is in two splits. Keep one.")
    cascades = cascades.join(given, "cascade_id", "left", maintain_order="left")
    return cascades.with_columns(pl.coalesce("reason", pl.when(pl.col("split").is_null()).then(pl.lit("not_in_split"))))


def _checked(rows: Rows) -> pl.DataFrame:
    rows.require("cascade_id", "split")
    rows.check_ids("cascade_id")
    split = pl.col("split").cast(pl.String).str.to_lowercase().str.replace("^(valid|validation|dev)$", "val")
    rows.refuse(~split.is_in(SPLITS), "split", "its split {} is not train, val or test")
    return rows.frame.select("cascade_id", split)
