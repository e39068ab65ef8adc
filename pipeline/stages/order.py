"""The order of the stages, written once: read, choose the cohort, split, publish."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module

import polars as pl

from cassubts.pipeline.events import Capture
from cassubts.pipeline.ragged import MADE_UP_ROOT
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.blocks import Read, gather, read_captures
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import put_table
from cassubts.pipeline.storage.manifest import Manifest
from cassubts.pipeline.task import cohort
from cassubts.pipeline.task.coverage import cover
from cassubts.pipeline.task.durations import format_moment
from cassubts.pipeline.task.protocol import SIDE_COLUMNS
from cassubts.pipeline.task.reasons import refuse_empty
from cassubts.pipeline.task.split import SPLITS, by_post_time, split

_COLUMNS = ["cascade_id", "split", "observed", "growth", "posted", "hour", "weekday", "root", "nodes", "edges", "title"]
_NOT_CASCADES = ["bad_line", "id_clash", "duplicate"]


def build(job: Job) -> Manifest:
    """Write every file of a new version, and return what its manifest says of them."""
    stage = job.runner.stage
    reader = import_module(f"cassubts.pipeline.sources.{SOURCES[job.protocol.source].reader}")
    captures: list[Capture] = stage("Read input", lambda: list(reader.captures(job)))
    reads = stage("Build graphs and snapshots", lambda: read_captures(job, captures))
    cascades, report = stage("Choose cohort", lambda: _choose(job, reads))
    if job.protocol.any_age:
        cascades = by_post_time(cascades)
    elif job.labelled:
        cascades = stage("Split", lambda: split(cascades, job.protocol))
        report["counts"]["splits"] = {name: int((cascades["split"] == name).sum()) for name in SPLITS}
    if side := {name: job.side[name] for name in SIDE_COLUMNS if name in job.side}:
        from cassubts.pipeline.sources.side import add_context

        cascades, notes = stage("Join posts and follows", lambda: add_context(replace(job, side=side), cascades))
        report["notes"] += notes
    return {**report, "files": stage("Write tables", lambda: _write_tables(job, cascades, reads))}


def _choose(job: Job, reads: list[Read]) -> tuple[pl.DataFrame, Manifest]:
    """Return the cascades that stay, in the order of the input, and the manifest's counts, moment and notes."""
    protocol, captures = job.protocol, [read.capture for read in reads]
    cascades, surveys = gather(job, reads)
    dropped = _total(capture.dropped for capture in captures)
    skipped = _total(capture.skipped for capture in captures)
    skipped += _total(block["skipped"] for read in reads for block in read.blocks)
    notes = [note for capture in captures for note in capture.notes]
    notes += [note for read in reads for note in read.capture.judge(_total(block["counts"] for block in read.blocks))]
    moment = protocol.end or max((capture.end or 0 for capture in captures), default=0)
    doubts = [f"The data runs until {format_moment(moment, protocol.clock, protocol.timezone)}."]
    if len(cascades):
        covered = cover(cascades, surveys, protocol, job.labelled)
        cascades = cohort.merge_copies(cascades.with_columns(end=covered.end), protocol)
        cascades = cascades.with_columns(followed=pl.col("end") - pl.col("posted"))
        moment, doubts = covered.moment, covered.notes
        if job.labelled or protocol.any_age:
            cascades = cohort.drop_young(cascades, protocol)
            if "split-file" in job.side:
                from cassubts.pipeline.task.split_file import add_split

                cascades = add_split(job, cascades)
            stays = pl.col("reason").is_null()
        else:  # a forecast has a row for each cascade, in the cohort or not
            stays = ~pl.col("reason").is_in(_NOT_CASCADES).fill_null(False)
        dropped.update(dict(cascades.filter(~stays)["reason"].value_counts().iter_rows()))
        cascades = cascades.filter(stays).sort("position")
    if job.labelled and cascades.is_empty():
        raise refuse_empty(dropped, doubts, protocol)
    counts = {
        "read": len(cascades) + dropped.total(),
        "kept": len(cascades),
        "dropped": dict(sorted(dropped.items())),
        "skipped": dict(sorted(skipped.items())),
        "splits": {},
    }
    return cascades, {"counts": counts, "moment": moment, "notes": notes + doubts}


def _total(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())


def _write_tables(job: Job, cascades: pl.DataFrame, reads: list[Read]) -> dict[str, list[str]]:
    """Write the cascade table and its index into the shards that are still in use."""
    blocks = [block["files"] for read in reads for block in read.blocks]
    used = [blocks[number] for number in cascades["shard"].unique().sort()]
    if job.protocol.any_age:
        columns = [*(name for name in _COLUMNS if name not in ("observed", "growth", "nodes", "edges")), "followed"]
    else:
        columns = _COLUMNS if job.labelled else [*(name for name in _COLUMNS if name != "growth"), "followed", "reason"]
    table = cascades.select(*(name for name in columns if name in cascades.columns), "^(context|post)_.*$")
    index = cascades.select(pl.col("shard").rank("dense") - 1, pl.col("row").cast(pl.UInt32))
    tables = {"cascades": table.with_columns(pl.col("root").replace(MADE_UP_ROOT, None)), "index": index}
    return {
        **{kind: [put_table(job.store, kind, each)] for kind, each in tables.items()},
        **{kind: [files[kind] for files in used] for kind in (used[0] if used else ())},
    }
