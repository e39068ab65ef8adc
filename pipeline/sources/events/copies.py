"""Rows that were exported more than once. They are compared by a 64-bit hash."""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import run_starts
from cassubts.pipeline.stages.graphs import order_by


def one_row_a_message(rows: pl.DataFrame, *same: str) -> pl.DataFrame:
    """Of the rows with one id in one minute, keep the one that says most: a later export may have lost the author."""
    key = rows.select("cascade", "id", *same).hash_rows()
    if key.n_unique() == len(rows):
        return rows
    copies = rows.with_row_index("row").with_columns(copy=key).filter(key.is_duplicated(), pl.col("id") > 0)
    copies = copies.sort(pl.col("user").is_null(), "precision", "time", "user", "parent")
    spare = ~pl.col("copy").is_first_distinct() & ((pl.col("time") - pl.first("time").over("copy")).abs() <= 60_000)
    return rows.filter(~np.isin(np.arange(len(rows)), copies.filter(spare)["row"], kind="table"))


def without_overlap(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep each row as many times as the file that repeats it most has it.

    Files with coarser times are compared with the finer ones, whose times they have either cut or rounded.
    """
    kept = rows.clear()
    for (precision,), more in sorted(rows.partition_by("precision", as_dict=True).items()):
        both = pl.concat([kept, more])
        place = np.arange(len(both), dtype=np.uint64)
        file = np.where(place < len(kept), -1, both["file"].to_numpy().astype(np.int32))
        tries = []
        for half in (0, precision // 2) if len(kept) else (0,):
            key = both.select("cascade", "user", "parent", (pl.col("time") + half) // precision).hash_rows().to_numpy()
            order, copy = order_by(key, np.arange(len(both))), np.empty_like(place)  # equal rows stay in file order
            copy[order] = place - np.maximum.accumulate(place * run_starts(key[order], file[order]))
            tries.append(pl.Series(key + copy).is_first_distinct())
        kept = both.filter(min(tries, key=pl.Series.sum))
    return kept
