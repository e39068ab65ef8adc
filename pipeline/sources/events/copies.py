"""Rows that were exported more than once. They are compared by a 64-bit hash."""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, run_starts
from cassubts.pipeline.sources.events.pieces import MINUTE
from cassubts.pipeline.stages.graphs import order_by


def one_row_a_message(rows: pl.DataFrame, same: list[str]) -> pl.DataFrame:
    """Of the rows with one id in one minute, keep the one that says most: a later export may have lost the author."""
    key = rows.select("cascade", *same).hash_rows()
    if key.n_unique() == len(rows):
        return rows
    copies = rows.with_row_index("row").with_columns(copy=key).filter(key.is_duplicated(), pl.col("id") > 0)
    copies = copies.sort(pl.col("user").is_null(), "precision", "time", "user", "parent")
    spare = ~pl.col("copy").is_first_distinct() & ((pl.col("time") - pl.first("time").over("copy")).abs() <= MINUTE)
    return rows.filter(~np.isin(np.arange(len(rows)), copies.filter(spare)["row"], kind="table"))


def without_overlap(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep each row as many times as the file that repeats it most has it.

    Files with coarser times are compared with the finer ones, whose times they have either cut or rounded.
    """
    kept = rows.clear()
    for (precision,), more in sorted(rows.partition_by("precision", as_dict=True).items()):
        both = pl.concat([kept, more])
        file = np.where(np.arange(len(both)) < len(kept), -1, both["file"].to_numpy().astype(np.int32))
        roundings = (0, precision // 2) if len(kept) else (0,)
        tries = (_first_copies(both, (pl.col("time") + half) // precision, file) for half in roundings)
        kept = both.filter(min(tries, key=pl.Series.sum))
    return kept


def _first_copies(rows: pl.DataFrame, time: pl.Expr, file: Array) -> pl.Series:
    """Number the copies of a row within each file, and tell the first row that has each number."""
    key = rows.select("cascade", "user", "parent", time).hash_rows().to_numpy()
    order, place = order_by(key, np.arange(len(rows))), np.arange(len(rows), dtype=np.uint64)
    copy = np.empty_like(place)
    copy[order] = place - np.maximum.accumulate(place * run_starts(key[order], file[order]))
    return pl.Series(key + copy).is_first_distinct()
