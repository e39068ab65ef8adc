"""What the parser of every layout returns, and the compact tables that are kept of it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, offsets_of

LONGEST_ID = 500  # an id is copied once for each of its references


class Problem(NamedTuple):
    line: int
    """Counted from 1 at the start of the block."""
    cause: str


class Records(NamedTuple):
    """A block of a dump.

    table:      a row a record, with `id` and `year` as text, and `count`, its number of references. A layout may add
                `key`, the id as references spell it. A row with a key and no id only holds references.
    references: those of each record in turn, as text.
    bad:        how many malformed records were left out. `problem` is the first.
    """

    table: pl.DataFrame
    references: pl.Series
    bad: int = 0
    problem: Problem | None = None

    def compact(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the records, with `year` as a number or null, and the references, with 64-bit hashes for keys.

        Of five million papers, two share a hash about once in a million dumps. `digest` stands for a record's
        references, in any order.
        """
        cited = self.references.hash().to_numpy()
        table = self.table.select(
            "id",
            pl.col("year").str.extract(r"^\s*([1-9][0-9]{3})(?:[^0-9]|$)").cast(pl.Int16),
            pl.col("count").cast(pl.UInt32),
            key=pl.col("key" if "key" in self.table.columns else "id").hash(),
            digest=totals(cited.view(np.int64), offsets_of(self.table["count"].to_numpy())),
        )
        return table, pl.DataFrame({"key": cited})


def totals(values: Array, offsets: Array) -> Array:
    """Return the sum of each group of `values`, empty groups included."""
    return np.diff(offsets_of(values)[offsets])


def lines_of(data: bytes) -> pl.LazyFrame:
    """Return `line`, counted from 1, and its `text` with no blanks at the ends."""
    lines = pl.read_lines(data if data.isascii() else data.decode(errors="replace").encode(), name="text")
    return lines.lazy().select(pl.col("text").str.strip_chars(" \t\r\ufeff")).with_row_index("line", 1)
