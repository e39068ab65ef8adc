"""The files through which rows travel from the block that parsed them to the block that holds their cascade."""

from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from cassubts.pipeline.ragged import offsets_of
from cassubts.pipeline.storage.store import Store

BUCKETS = 256  # every block opens every piece, so more would cost time by the square
_READING = pa.ipc.IpcReadOptions(use_threads=False)


class Piece(NamedTuple):
    source: Path | bytes
    file: int
    """Its file's place among them all, by their latest rows."""
    precision: int
    """The milliseconds to which that file gives its times: 1, 1,000 or 60,000."""
    first_line: int
    """The lines before it, in all the files."""


def write_piece(rows: pl.DataFrame, store: Store) -> str:
    """Store the rows as an Arrow file, with a batch for each bucket of cascades."""
    bucket = (rows["cascade"].hash().to_numpy() % BUCKETS).astype(np.uint8)
    ids = (_compact(rows[name]) for name in ("cascade", "user", "parent") if name in rows.columns)
    rows = rows.with_columns(*ids).rechunk()[np.argsort(bucket, kind="stable")]
    (batch,) = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).to_batches()
    content = pa.BufferOutputStream()
    with pa.ipc.new_file(content, batch.schema) as writer:
        for start, stop in pairwise(offsets_of(np.bincount(bucket, minlength=BUCKETS)).tolist()):
            writer.write_batch(batch.slice(start, stop - start))
    return store.put("cache/events.arrow", memoryview(content.getvalue()))


def _compact(ids: pl.Series) -> pl.Series:
    """Return the ids as numbers, which are far quicker to move, if each reads back as the very same text."""
    try:
        ids.head(1).cast(pl.UInt64)  # a cast that fails takes as long as one that works
        numbers = ids.cast(pl.UInt64)
    except pl.exceptions.InvalidOperationError:
        return ids
    if ((ids < "1") & (ids != "0")).any():  # a sign or a leading zero
        return ids
    return numbers if (numbers >= 2**32).any() else numbers.cast(pl.UInt32)


def read_pieces(pieces: list[Piece], buckets: range) -> pl.DataFrame:
    """Return the buckets' rows, with `file` and `precision`. Ids may be numbers; a cast to text restores them."""
    batches: list[pa.RecordBatch] = []
    for piece in pieces:
        # A memory map would bring in far more than is asked for.
        with (
            pa.OSFile(bytes(piece.source)) if isinstance(piece.source, Path) else pa.BufferReader(piece.source) as file
        ):
            batches += map(pa.ipc.open_file(file, options=_READING).get_batch, buckets)
    sizes = np.reshape([batch.num_rows for batch in batches], (len(pieces), -1)).sum(axis=1)
    alike = (pl.DataFrame(pa.concat_batches(list(run))) for _, run in groupby(batches, attrgetter("schema")))
    rows = pl.concat(alike, how="diagonal_relaxed").rechunk()
    file, precision, first_line = np.array([piece[1:] for piece in pieces]).T
    return rows.with_columns(
        line=rows["line"].to_numpy() + np.repeat(first_line, sizes),
        file=np.repeat(file.astype(np.uint32), sizes),
        precision=np.repeat(precision.astype(np.uint16), sizes),
    )
