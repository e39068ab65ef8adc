"""The files through which rows travel from the block that parsed them to the block that holds their cascade.

A row has `line`, `time` (milliseconds), `user`, `cascade` and `key`, and perhaps `parent`, `id` (a key) and `offset`,
which says that its time counts from the post. `key` is its cascade's or, until that is known, an ancestor's.
`cascade` only gives the name, so a reply may leave it out.
"""

from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from cassubts.pipeline.ragged import Array, offsets_of
from cassubts.pipeline.storage.store import Store

BUCKETS = 256  # every block opens every piece, so more would cost time by the square
ALL_BUCKETS = range(BUCKETS)
POST, EITHER, REPLY = 1, 0, -1  # what a row is known to be: its `role`
MINUTE = 60_000
_FEW_ROWS = 4096


class Piece(NamedTuple):
    source: Path | bytes
    file: int
    """Its file's place among them all, by their latest rows."""
    first_line: int
    """The lines before it, in all the files."""
    precision: int
    """The milliseconds to which its file gives times: 1, 1,000 or 60,000."""
    role: int
    """`POST` in a file of posts, `REPLY` in one that can hold none, and otherwise `EITHER`."""


def write_piece(rows: pl.DataFrame, store: Store) -> str:
    """Store the rows as an Arrow file, by bucket. Unless they are few, each bucket is a batch."""
    bucket = _bucket(rows["key"].to_numpy())
    ids = (_compact(rows[name]) for name in ("cascade", "user", "parent") if name in rows.columns)
    rows = rows.with_columns(*ids)
    if rows["cascade"].dtype == pl.String and "parent" in rows.columns and rows["cascade"].count():
        rows = rows.with_columns(
            pl.when(pl.col("parent").is_null() | pl.col("key").is_first_distinct()).then("cascade")
        )
    rows = rows.rechunk()[np.argsort(bucket, kind="stable")]
    (batch,) = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).to_batches()
    cuts = offsets_of(np.bincount(bucket, minlength=BUCKETS)).tolist() if len(rows) > _FEW_ROWS else [0, len(rows)]
    content = pa.BufferOutputStream()
    with pa.ipc.new_file(content, batch.schema) as writer:
        for start, stop in pairwise(cuts):
            writer.write_batch(batch.slice(start, stop - start))
    return store.put("cache/events.arrow", memoryview(content.getvalue()))


def _bucket(keys: Array) -> Array:
    return (keys >> 56).astype(np.uint8)


def _compact(ids: pl.Series) -> pl.Series:
    """Return the ids as numbers, which are far quicker to move, if each reads back as the very same text."""
    if ids.dtype != pl.String:
        return ids
    try:
        ids.drop_nulls().head(1).cast(pl.UInt64)  # a cast that fails takes as long as one that works
        numbers = ids.cast(pl.UInt64)
    except pl.exceptions.InvalidOperationError:
        return ids
    if ((ids < "1") & (ids != "0")).any():  # a sign or a leading zero
        return ids
    return numbers if (numbers >= 2**32).any() else numbers.cast(pl.UInt32)


def read_piece(source: Path | bytes, buckets: range = ALL_BUCKETS, *columns: str) -> pa.RecordBatch:
    """Return the rows of these buckets, with all columns or with those named that the piece has."""
    # A memory map would bring in far more than is asked for.
    with pa.OSFile(bytes(source)) if isinstance(source, Path) else pa.BufferReader(source) as file:
        names = pa.ipc.open_file(file).schema.names if columns else []
        wanted = [place for place, name in enumerate(names) if name in columns]
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=wanted))
        if reader.num_record_batches > 1:
            return pa.concat_batches(list(map(reader.get_batch, buckets)))
        batch = reader.get_batch(0)
    start, stop = np.searchsorted(_bucket(batch["key"].to_numpy()), [buckets.start, buckets.stop])
    return batch.take(np.arange(start, stop))


def read_pieces(pieces: list[Piece], buckets: range) -> pl.DataFrame:
    """Return the buckets' rows, with what is known of their files. Ids may be numbers; a cast to text restores them."""
    batches = [read_piece(piece.source, buckets) for piece in pieces]
    sizes = [batch.num_rows for batch in batches]
    alike = (pl.DataFrame(pa.concat_batches(list(run))) for _, run in groupby(batches, attrgetter("schema")))
    rows = pl.concat(alike, how="diagonal_relaxed").rechunk()
    file, first_line, precision, role = np.array([piece[1:] for piece in pieces]).T
    return rows.with_columns(
        line=rows["line"].to_numpy() + np.repeat(first_line, sizes),
        file=np.repeat(file.astype(np.uint32), sizes),
        precision=np.repeat(precision.astype(np.uint16), sizes),
        role=np.repeat(role.astype(np.int8), sizes),
    )
