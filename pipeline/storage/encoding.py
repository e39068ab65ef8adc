"""How tables and packed arrays become the bytes of a shard file, and back."""

from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import safe_open
from safetensors.numpy import save

from cassubts.pipeline.ragged import Array, Ragged


def to_parquet(frame: pl.DataFrame, compress: bool = True) -> memoryview:
    buffer = BytesIO()
    frame.rechunk().write_parquet(buffer, compression="lz4" if compress else "uncompressed", statistics=False)
    return buffer.getbuffer()


def from_parquet(path: Path | bytes) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False, hive_partitioning=False)


def to_tensors(**tables: Ragged) -> bytes:
    """Store each table's arrays as `table.offsets` and `table.column`, each column in the narrowest type that fits."""
    arrays = {f"{name}.offsets": table.offsets for name, table in tables.items()}
    for name, table in tables.items():
        arrays |= {f"{name}.{key}": _narrow(column) for key, column in table.columns.items()}
    return save(arrays)


def from_tensors(path: Path, table: str) -> Ragged:
    with safe_open(path, framework="numpy") as file:
        keys = [key for key in file.keys() if key.startswith(f"{table}.")]  # noqa: SIM118 (not a dict)
        columns = {key.partition(".")[2]: file.get_tensor(key) for key in keys}
    offsets = columns.pop("offsets")
    return Ragged(
        offsets, {key: each if each.dtype == bool else each.astype(np.int32) for key, each in columns.items()}
    )


def _narrow(column: Array) -> Array:
    return column if column.dtype == bool else column.astype(np.min_scalar_type(column.max(initial=0)))
