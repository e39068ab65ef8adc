"""Tables as Parquet, read a few row groups at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.raw.rows import Rows, quoted

BLOCK_ROWS, MOST_GROUP_ROWS = 500_000, 1 << 26


@dataclass(frozen=True)
class Parquet:
    file: RawFile
    path: Path
    """The file itself, or its unpacked copy."""
    header: list[str]
    places: dict[str, int]
    first_line = 0
    unit = "row"

    @classmethod
    def open(cls, file: RawFile, scratch: Path, columns: Columns) -> Self:
        path = _unpacked(file, scratch) if file.compressed else file.path.absolute()
        with _reading(file, path) as reader:
            schema = reader.schema_arrow
            places = columns.locate(schema.names, str(file))
            for field in map(schema.field, places.values()):
                if pa.types.is_nested(field.type):
                    raise InputError(f"{file}: the column {quoted(field.name)} is nested. Give it one value a row.")
            return cls(file, path, schema.names, places)

    def blocks(self, scratch: Path) -> Iterator[range]:
        with _reading(self.file, self.path) as reader:
            sizes = [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
        if max(sizes, default=0) > MOST_GROUP_ROWS:
            raise InputError(f"{self.file} has a row group of over {MOST_GROUP_ROWS:,} rows: write smaller ones.")
        start = rows = 0
        for stop, size in enumerate(sizes, 1):
            rows += size
            if rows >= BLOCK_ROWS or stop == len(sizes):
                yield range(start, stop)
                start, rows = stop, 0

    def read(self, groups: range) -> Rows:
        names = [self.header[place] for place in self.places.values()]
        with _reading(self.file, self.path) as reader:
            table = reader.read_row_groups(groups, names, use_threads=False).select(names)
            table.validate(full=True)
            frame = pl.DataFrame(table.rename_columns(list(self.places)))
            numbers = all(kind.is_integer() or kind.is_temporal() for kind in frame.dtypes)
            rows = Rows(frame.with_row_index("line", 1), len(frame), plain=numbers)
            for column in frame.select(pl.col(pl.Float32)).columns:
                rounded = pl.col(column).fill_nan(None).abs() >= 2**24
                rows.refuse(rounded, column, f"its {column} {{}} was rounded as a 32-bit float, so store it as text")
            rows.frame = rows.frame.with_columns(
                pl.col(list(self.places)).exclude(pl.Datetime, pl.Date).cast(pl.String)
            )
        if not numbers:
            rows.trim()
        return rows


def _unpacked(file: RawFile, scratch: Path) -> Path:
    path = scratch / uuid4().hex
    with path.open("wb") as copy:
        for span in file.spans(scratch, boundary=re.compile(b"")):
            copy.write(span.read())
            span.path.unlink()
    return path


@contextmanager
def _reading(file: RawFile, path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb") as stream:
            yield pq.ParquetFile(stream, page_checksum_verification=True)
    except InputError:
        raise
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, ValueError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(f"{file} cannot be read as Parquet ({quoted(error)}): export it again.") from None
