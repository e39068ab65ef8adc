"""Tables whose columns have types: Parquet, read a few row groups at a time, and data frames."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import Frame, RawFile
from cassubts.pipeline.raw.rows import Rows, quoted

BLOCK_ROWS, MOST_GROUP_ROWS = 500_000, 1 << 26


class RowGroups(NamedTuple):
    """A block of a Parquet file, whose `path` is that of its copy if it was compressed."""

    file: RawFile
    path: Path
    groups: list[int]


@dataclass(frozen=True)
class Columnar:
    header: list[str]
    places: dict[str, int]
    first_line = 0
    unit = "row"

    def read(self, block: pl.DataFrame | RowGroups) -> Rows:
        names = [self.header[place] for place in self.places.values()]
        if isinstance(block, pl.DataFrame):
            return _rows(block[names].rename(dict(zip(names, self.places, strict=True))))
        with _reading(block.file), block.path.open("rb") as stream:
            reader = pq.ParquetFile(stream, page_checksum_verification=True)
            table = reader.read_row_groups(block.groups, names, use_threads=False).select(names)
            table.validate(full=True)
            return _rows(pl.DataFrame(table.rename_columns(list(self.places))))


def as_frame(table: Any, name: str) -> Frame:
    """Take a polars, pandas or Arrow table as input."""
    if hasattr(table, "iloc"):  # pandas, whose object columns may mix types, and whose index may be a column
        table = table.reset_index(drop=not set(table.index.names) - {None, *table.columns})
        table = table.astype({column: "string" for column, kind in table.dtypes.items() if kind == "object"})
    with _reading(name):
        frame = pl.DataFrame(table.collect() if isinstance(table, pl.LazyFrame) else table).select(
            pl.exclude(pl.Object)
        )
        content = xxhash.xxh3_128(str(frame.schema).encode())
        content.update(frame.hash_rows().to_numpy().data if frame.width else b"")
    return Frame(Path(name), int(frame.estimated_size()), digest=content.hexdigest(), table=frame)


def open_frame(file: Frame, columns: Columns) -> tuple[Columnar, Iterator[pl.DataFrame]]:
    return _locate(file, file.table.schema, columns), file.table.iter_slices(BLOCK_ROWS)


def open_parquet(file: RawFile, scratch: Path, columns: Columns) -> tuple[Columnar, Iterator[RowGroups]]:
    path = file.path.absolute() if file.plain else _decompressed(file, scratch)
    with _reading(file), path.open("rb") as stream:
        reader = pq.ParquetFile(stream)
        sizes = [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
        table = _locate(file, pl.Schema(reader.schema_arrow), columns)
    if max(sizes, default=0) > MOST_GROUP_ROWS:
        raise InputError(f"{file} has a row group of over {MOST_GROUP_ROWS:,} rows: write smaller ones.")
    starts = [0, *accumulate(sizes)]
    runs = groupby(range(len(sizes)), lambda group: starts[group] // BLOCK_ROWS)
    return table, (RowGroups(file, path, list(groups)) for _, groups in runs)


def _locate(file: RawFile, schema: pl.Schema, columns: Columns) -> Columnar:
    header = schema.names()
    places = columns.locate(header, str(file))
    if nested := [header[place] for place in places.values() if schema[header[place]].is_nested()]:
        raise InputError(f"{file}: the column {quoted(nested[0])} is nested. Give it one value a row.")
    return Columnar(header, places)


def _rows(frame: pl.DataFrame) -> Rows:
    numbers = all(kind.is_integer() or kind.is_temporal() for kind in frame.dtypes)
    rows = Rows(frame.with_row_index("line", 1), len(frame), plain=numbers)
    for column in frame.select(pl.col(pl.Float32)).columns:
        rounded = pl.col(column).fill_nan(None).abs() >= 2**24
        rows.refuse(rounded, column, f"its {column} {{}} was rounded as a 32-bit float, so store it as text")
    rows.frame = rows.frame.with_columns(pl.col(frame.columns).exclude(pl.Datetime, pl.Date).cast(pl.String))
    if not numbers:
        rows.trim()
    return rows


def _decompressed(file: RawFile, scratch: Path) -> Path:
    path = scratch / uuid4().hex
    with path.open("wb") as copy:
        for span in file.spans(scratch, boundary=re.compile(b"")):
            copy.write(span.read())
            span.path.unlink()
    return path


@contextmanager
def _reading(file: RawFile | str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, ValueError) as error:
        if isinstance(error, InputError) or getattr(error, "errno", None):  # errno: the disk's fault, not the file's
            raise
        form = "Parquet" if isinstance(file, RawFile) else "a table"
        raise InputError(f"{file} cannot be read as {form} ({quoted(error)}): export it again.") from None
