"""Runs some work on every block of a table, whatever its form."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columnar import Columnar, open_frame, open_parquet
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.delimited import HEAD, Delimited, open_delimited
from cassubts.pipeline.raw.files import Frame, RawFile
from cassubts.pipeline.raw.json_lines import JsonLines, LateColumn, open_json_lines
from cassubts.pipeline.raw.lines import Lines
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.stages.job import Job

Reader = Delimited | Columnar | JsonLines


@dataclass(kw_only=True)
class Scan[R](Lines):
    table: Reader
    results: list[tuple[int, R]] = field(default_factory=list)
    """For each block, the lines before it and what the work returned."""


def scan[R](
    job: Job, file: RawFile, columns: Columns, work: Callable[[Rows], R], late: tuple[str, ...] = ()
) -> Scan[R]:
    """Call `work` on each block's rows, empty ones left out. It runs on a worker: it and its result pickle small.

    An empty file has no blocks and no columns.
    """
    table, blocks = _open(job, file, replace(columns, folders=tuple(file.partitions)), late)
    header, cells = [*table.header, *file.partitions], [None] * len(table.header) + [*file.partitions.values()]
    whole = replace(table, header=header, places=columns.among(header))
    values = {column: cells[place] or None for column, place in whole.places.items() if column not in table.places}
    done = Scan[R](str(file), job.protocol.skip_bad_lines, table.unit, table.first_line, table=whole)
    try:
        with closing(job.runner.map(partial(_work_on, table, values, work), blocks)) as results:
            done.results += ((done.add(lines, problem, bad), result) for result, lines, problem, bad in results)
    except LateColumn as found:
        return scan(job, file, columns, work, late + found.args)
    return done


def _open(job: Job, file: RawFile, columns: Columns, late: tuple[str, ...]) -> tuple[Reader, Iterable[Any]]:
    if isinstance(file, Frame):
        return open_frame(file, columns)
    stored = replace(file, encoding=None)
    if (head := stored.head(HEAD)).startswith(b"PAR1"):
        return open_parquet(stored, job.scratch, columns)
    head = file.head(HEAD) if file.encoding else head
    if not (text := head.removeprefix(BOM_UTF8).lstrip()):
        return Columnar([], {}), ()
    if re.match(rb"\[\s*\{|\{\s*\n", text):
        raise InputError(f"{file} is a JSON array or is indented: write one record a line, as `jq -c '.[]'` does.")
    if text.startswith(b"{"):
        return open_json_lines(file, head, job.scratch, columns, late)
    return open_delimited(file, head, job.scratch, columns)


def _work_on[R](
    table: Reader, values: dict[str, str | None], work: Callable[[Rows], R], block: Any
) -> tuple[R, int, tuple[int, str] | None, int]:
    rows = table.read(block)
    if all(rows.frame[column].has_nulls() for column in table.places):
        rows.frame = rows.frame.remove(pl.all_horizontal(pl.exclude("line").is_null()))
    if values:
        rows.frame = rows.frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in values.items())
        rows.plain = False
    return work(rows), rows.lines, rows.problem, rows.bad
