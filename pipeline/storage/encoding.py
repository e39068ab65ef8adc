"""How tables and ragged arrays become the bytes of a shard file, and back."""

from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load, load_file, save

from cassubts.pipeline.ragged import Array, Ragged, narrow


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
        arrays |= {f"{name}.{key}": narrow(column) for key, column in table.columns.items()}
    return save(arrays)


def from_tensors(source: Path | bytes) -> dict[str, Ragged]:
    """Return each table. Whole numbers come as int32, but for hashes."""
    tables: dict[str, dict[str, Array]] = {}
    for key, array in (load_file(source) if isinstance(source, Path) else load(source)).items():
        table, _, column = key.partition(".")
        kept = column == "offsets" or array.dtype in (bool, np.uint64)
        tables.setdefault(table, {})[column] = array if kept else array.astype(np.int32)
    return {name: Ragged(columns.pop("offsets"), dict(sorted(columns.items()))) for name, columns in tables.items()}
