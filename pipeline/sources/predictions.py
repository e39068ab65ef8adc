"""`cascade-compare --predictions`: a table of forecasts that another program made."""

from pathlib import Path
from typing import Any

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import find, is_frame, unpack
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage.cache import Cache
from cassubts.pipeline.storage.store import MemoryStore
from cassubts.pipeline.task.protocol import Protocol

_NAMES = {"cascade_id": ("cascade_id", "cascade", "casid", "id"), "predicted": ("predicted",)}
_COLUMNS = Columns(_NAMES, tuple(_NAMES), "--predictions needs a header with cascade_id and predicted")


def read_predictions(given: Any, protocol: Protocol) -> pl.DataFrame:
    """Return the distinct rows of a file or a frame. `predicted` is null where the table leaves it empty."""
    if not is_frame(given) and not Path(given).exists():
        raise InputError(f"--predictions {given}: there is no such file.")
    store = MemoryStore()
    files = unpack(find([given], "a table"), lambda: store.scratch)
    job = Job(protocol, files, store, Cache(store), Runner(), "")
    parts = [part for file in files for _, part in scan(job, file, _COLUMNS, _checked).results]
    return pl.concat([pl.DataFrame(schema={"cascade_id": str, "predicted": float}), *parts]).unique(maintain_order=True)


def _checked(rows: Rows) -> pl.DataFrame:
    rows.require("cascade_id")
    rows.check_ids("cascade_id")
    cell = pl.col("predicted").cast(pl.String)
    number = cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    rows.refuse(cell.is_not_null() & ~number.is_finite().fill_null(False), "predicted", "{} is not a finite number")
    return rows.frame.select("cascade_id", number)
