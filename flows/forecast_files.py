"""The files that a forecast writes. Each replaces only an earlier one of its kind, and only once it is whole."""

import re
from pathlib import Path

import polars as pl

from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.state import table_bytes
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.outputs import replace_files

CREATOR = "cassubts cascade-predict"
"""What a picture of ours names as its maker."""

_ENDING = re.compile(r"_\d+(y|d|h|m|s|steps)")


def check_forecast_out(path: Path, flag: str) -> None:
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _is_ours(path))):
        raise InputError(f"{path} exists and is not from cascade-predict, so it is left alone: give another {flag}.")


def write_table(path: Path, table: pl.DataFrame) -> None:
    write_file(path, csv_bytes(table) if path.suffix.lower() == ".csv" else table_bytes(table))


def write_file(path: Path, content: bytes) -> None:
    path = path.resolve()
    replace_files(path.parent, {path.name: content})


def _is_ours(path: Path) -> bool:
    """A table to which someone has added a column is no longer ours."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".csv":
            columns = file.readline(1 << 20).decode("utf-8-sig", "replace").strip().split(",")
        elif path.suffix.lower() == ".parquet":
            try:
                columns = list(pl.read_parquet_schema(file))
            except pl.exceptions.PolarsError:
                return False
        else:
            return CREATOR.encode() in file.read(1 << 24)
    endings = ["", *filter(_ENDING.fullmatch, (name.removeprefix("predicted") for name in columns[5:-1:3]))]
    ranges = [name + ending for ending in endings for name in ("predicted", "low", "high")]
    return columns in (["cascade_id", "observed", *middle, "note"] for middle in (["predicted"], ranges))
