"""Runs some work on every block of a table, whatever its form."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

import polars as pl

from cassubts.pipeline.raw.columnar import Columnar, open_frame, open_parquet
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.delimited import HEAD, Delimited, open_delimited
from cassubts.pipeline.raw.files import Frame, RawFile
from cassubts.pipeline.raw.lines import Lines
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.stages.job import Job

R = TypeVar("R")
Reader = Delimited | Columnar


@dataclass(kw_only=True)
class Scan(Lines, Generic[R]):
    table: Reader
    results: list[tuple[int, R]] = field(default_factory=list)
    """For each block, the lines before it and what the work returned."""


def scan(job: Job, file: RawFile, columns: Columns, work: Callable[[Rows], R]) -> Scan[R]:
    """Call `work` on each block's rows, empty ones left out. It runs on a worker: it and its result pickle small."""
    table, blocks = _open(job, file, columns)
    done = Scan[R](str(file), job.protocol.skip_bad_lines, table.unit, table.first_line, table=table)
    with closing(job.runner.map(partial(_work_on, table, work), blocks)) as results:
        done.results += ((done.add(lines, problem, bad), result) for result, lines, problem, bad in results)
    return done


def _open(job: Job, file: RawFile, columns: Columns) -> tuple[Reader, Iterable[Any]]:
    if isinstance(file, Frame):
        return open_frame(file, columns)
    if (head := file.head(HEAD)).startswith(b"PAR1"):
        return open_parquet(file, job.scratch, columns)
    return open_delimited(file, head, job.scratch, columns)


def _work_on(table: Reader, work: Callable[[Rows], R], block: Any) -> tuple[R, int, tuple[int, str] | None, int]:
    rows = table.read(block)
    if all(rows.frame[column].has_nulls() for column in table.places):
        rows.frame = rows.frame.remove(pl.all_horizontal(pl.exclude("line").is_null()))
    return work(rows), rows.lines, rows.problem, rows.bad
