"""How tables and ragged arrays become the bytes of a shard file, and back."""

from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load_file, save

from cassubts.pipeline.ragged import Array, Ragged, narrow
from cassubts.pipeline.storage.store import MemoryStore, Store


def to_parquet(frame: pl.DataFrame, compress: bool = True) -> bytes:
    buffer = BytesIO()
    frame.rechunk().write_parquet(buffer, compression="lz4" if compress else "uncompressed", statistics=False)
    return buffer.getvalue()


def from_parquet(source: Path | bytes | pl.DataFrame) -> pl.DataFrame:
    return source if isinstance(source, pl.DataFrame) else pl.read_parquet(source, glob=False, hive_partitioning=False)


def put_table(store: Store, kind: str, frame: pl.DataFrame, compress: bool = True) -> str:
    """Store a shard's table for `from_parquet`, and return its name. A store in memory holds it as it is."""
    if isinstance(store, MemoryStore):
        return store.hold(frame.rechunk())
    return store.put(f"shards/{kind}.parquet", to_parquet(frame, compress))


def put_tensors(store: Store, kind: str, **tables: Ragged) -> str:
    """As `put_table`, for `from_tensors`."""
    if isinstance(store, MemoryStore):
        return store.hold(_as_read(_arrays(tables)))
    return store.put(f"shards/{kind}.safetensors", to_tensors(**tables))


def to_tensors(**tables: Ragged) -> bytes:
    """Store each table's arrays as `table.offsets` and `table.column`, each column in the narrowest type that fits."""
    return save({key: array if key.endswith(".offsets") else narrow(array) for key, array in _arrays(tables).items()})


def from_tensors(source: Path | dict[str, Ragged]) -> dict[str, Ragged]:
    """Return each table. Whole numbers come as int32, but for hashes."""
    return _as_read(load_file(source)) if isinstance(source, Path) else source


def _arrays(tables: dict[str, Ragged]) -> dict[str, Array]:
    return {
        f"{name}.{column}": array
        for name, table in tables.items()
        for column, array in {"offsets": table.offsets, **table.columns}.items()
    }


def _as_read(arrays: dict[str, Array]) -> dict[str, Ragged]:
    tables: dict[str, dict[str, Array]] = {}
    for key, array in arrays.items():
        table, _, column = key.partition(".")
        kept = column == "offsets" or array.dtype in (bool, np.uint64)
        tables.setdefault(table, {})[column] = array if kept else array.astype(np.int32)
    return {name: Ragged(columns.pop("offsets"), dict(sorted(columns.items()))) for name, columns in tables.items()}
