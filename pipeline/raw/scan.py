"""Runs some work on every block of a table, and stops at the first bad line."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columnar import Columnar, open_frame, open_parquet
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.delimited import HEAD, Delimited
from cassubts.pipeline.raw.files import Frame, RawFile
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.stages.job import Job

R = TypeVar("R")
Reader = Delimited | Columnar


@dataclass(frozen=True)
class Scan(Generic[R]):
    file: RawFile
    table: Reader
    results: list[tuple[int, R]]
    """For each block, the lines before it and what the work returned."""
    lines: int
    bad: int
    """Lines that `--skip-bad-lines` dropped."""

    def place(self, line: int) -> str:
        return f"{self.file}, {self.table.unit} {line}"


def scan(job: Job, file: RawFile, columns: Columns, work: Callable[[Rows], R]) -> Scan[R]:
    """Call `work` on each block's rows, empty ones left out. It runs on a worker: it and its result pickle small."""
    table, parts = _open(job, file, columns)
    done = Scan[R](file, table, [], table.first_line, 0)
    with closing(job.runner.map(partial(_work_on, table, work), parts)) as blocks:
        for result, lines, bad, problem in blocks:
            if problem and not job.protocol.skip_bad_lines:
                raise InputError(
                    f"{done.place(done.lines + problem[0])}: {problem[1]}. "
                    f"Mend the {table.unit}, or pass --skip-bad-lines to drop such {table.unit}s."
                )
            done.results.append((done.lines, result))
            done = replace(done, lines=done.lines + lines, bad=done.bad + bad)
    return done


def _open(job: Job, file: RawFile, columns: Columns) -> tuple[Reader, Iterable[Any]]:
    if isinstance(file, Frame):
        return open_frame(file, columns)
    if (head := file.head(HEAD)).startswith(b"PAR1"):
        return open_parquet(file, job.scratch, columns)
    table = Delimited.open(file, head, columns)
    return table, table.blocks(job.scratch)


def _work_on(table: Reader, work: Callable[[Rows], R], block: Any) -> tuple[R, int, int, tuple[int, str] | None]:
    rows = table.read(block)
    if all(rows.frame[column].has_nulls() for column in table.places):
        rows.frame = rows.frame.remove(pl.all_horizontal(pl.exclude("line").is_null()))
    return work(rows), rows.lines, rows.bad, rows.problem
