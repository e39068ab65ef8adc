"""What a model has learned, as files: arrays in safetensors, tables in Parquet and the rest in JSON."""

import json
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl
from safetensors.numpy import load, save

from cassubts.pipeline.ragged import Array

STATE, WEIGHTS = "state.json", "weights.safetensors"


def table_bytes(table: pl.DataFrame) -> bytes:
    buffer = BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def to_files(fitted: dict[str, Any]) -> dict[str, bytes]:
    """Return the files by name. In `state.json`, each array or table is a pointer to where it is kept."""
    arrays: dict[str, Array] = {}
    tables: dict[str, bytes] = {}

    def stored(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = np.array(value, order="C")
            return {"$array": path}
        if isinstance(value, pl.DataFrame):
            tables[name := f"table-{len(tables)}.parquet"] = table_bytes(value)
            return {"$table": name}
        if isinstance(value, dict):
            return {key: stored(each, f"{path}/{key}") for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [stored(each, f"{path}/{number}") for number, each in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    state = json.dumps(stored(fitted, ""), indent=1).encode()
    return {STATE: state, WEIGHTS: save(arrays), **tables}


def from_files(files: dict[str, bytes]) -> dict[str, Any]:
    arrays = load(files[WEIGHTS])

    def restored(value: dict[str, Any]) -> Any:
        if "$array" in value:
            return arrays[value["$array"]]
        return pl.read_parquet(files[value["$table"]]) if "$table" in value else value

    return json.loads(files[STATE], object_hook=restored)
