"""Captures to shards, through the cache, and then to one table with a row for each line that was read."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.events import Capture
from cassubts.pipeline.raw.lines import Lines
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.stages.runner import Task
from cassubts.pipeline.stages.shard import build_shard

MOST_THREADS, MOST_IN_THREADS = 4, 1 << 30  # above so many bytes, processes pay for their start
_SETTLED_LATER = dict.fromkeys(("end", "split", "shares", "seed", "name", "target"))
_NO_CASCADES = dict.fromkeys(("cascade_id", "root", "reason"), str) | dict.fromkeys(
    ("posted", "observed", "followed", "shard", "row"), int
)


@dataclass(frozen=True)
class Read:
    """A capture, and what `build_shard` said of each of its blocks."""

    capture: Capture
    blocks: list[dict[str, Any]]


def read_captures(job: Job, captures: list[Capture]) -> list[Read]:
    """Build the shards of the captures that are not cached. Their blocks share one pool, however small the files."""
    rules = ["shards", job.release, job.labelled, job.protocol.to_json() | _SETTLED_LATER]
    missing = {each.key: each for each in reversed(captures) if not job.cache.holds([rules, each.key])}
    built: dict[str, list[dict[str, Any]]] = {key: [] for key in missing}
    lines = {key: Lines(capture.name, job.protocol.skip_bad_lines) for key, capture in missing.items()}
    owners: deque[Capture] = deque()

    def tasks() -> Iterator[Task[dict[str, Any]]]:
        for capture in reversed(missing.values()):
            work = partial(build_shard, capture.read, job.protocol, job.labelled, job.store)
            for block in capture.blocks():
                owners.append(capture)
                yield work, block

    with closing(job.runner.run_all(tasks(), processes=_needs_processes(job))) as results:
        for block in results:
            capture = owners.popleft()
            first_line = lines[capture.key].add(block["lines"], block["problem"], block["bad"])
            built[capture.key].append({**block, "first_line": first_line})
    return [Read(each, job.cache.get([rules, each.key], partial(built.get, each.key))) for each in captures]


def _needs_processes(job: Job) -> bool:
    """A sixth of the work on path lines holds the GIL, so more threads than a few gain nothing."""
    if SOURCES[job.protocol.source].reader != "paths" or job.runner.workers <= MOST_THREADS:
        return False
    return sum(file.size for file in job.files if file.plain) > MOST_IN_THREADS


def gather(job: Job, reads: list[Read]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return every line of every capture, with its place and its shard; and the blocks' surveys."""

    def stacked(read: Read, kind: str) -> pl.DataFrame:
        return pl.concat(pl.read_ipc_stream(job.store.source(block[kind])) for block in read.blocks)

    tables, surveys, shard = [], [], 0
    for number, read in enumerate(read for read in reads if read.blocks):
        capture, sizes = read.capture, [block["size"] for block in read.blocks]
        table = stacked(read, "cascades")
        table = table.with_columns(
            line=table["line"].cast(pl.Int64) + np.repeat([block["first_line"] for block in read.blocks], sizes),
            shard=np.repeat(np.arange(shard, shard + len(sizes), dtype=np.uint32), sizes),
        )
        table = table if table["line"].is_sorted() else table.sort("line", maintain_order=True)
        tables.append(
            table.with_columns(capture=number, file=pl.lit(capture.name), stated=pl.lit(capture.end, pl.Int64))
        )
        surveys.append(stacked(read, "survey").with_columns(capture=number))
        shard += len(read.blocks)
    if not tables:
        return pl.DataFrame(schema=_NO_CASCADES), pl.DataFrame()
    return pl.concat(tables, how="diagonal").with_row_index("position"), pl.concat(surveys, how="diagonal")
