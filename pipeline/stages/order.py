"""The order of the stages, written once: read, choose the cohort, split, publish."""

from collections import Counter
from collections.abc import Iterable
from importlib import import_module

import polars as pl

from cassubts.pipeline.events import Capture
from cassubts.pipeline.ragged import MADE_UP_ROOT
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.blocks import Read, gather, read_captures
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.manifest import Manifest
from cassubts.pipeline.task import cohort
from cassubts.pipeline.task.coverage import cover
from cassubts.pipeline.task.durations import format_moment
from cassubts.pipeline.task.reasons import describe, refuse_empty
from cassubts.pipeline.task.split import SPLITS, split

_PUBLIC = ("cascade_id", "split", "observed", "growth", "posted", "hour", "weekday", "root", "nodes", "edges", "note")
_NOT_CASCADES = ("bad_line", "id_clash", "duplicate")


def build(job: Job) -> Manifest:
    """Write every file of a new version, and return what its manifest says of them."""
    stage = job.runner.stage
    reader = import_module(f"cassubts.pipeline.sources.{SOURCES[job.protocol.source].reader}")
    captures: list[Capture] = stage("Read input", lambda: list(reader.captures(job)))
    reads = stage("Build graphs and snapshots", lambda: read_captures(job, captures))
    cascades, report = stage("Choose cohort", lambda: _choose(job, reads))
    if job.labelled:
        cascades = stage("Split", lambda: split(cascades, job.protocol))
        report["counts"]["splits"] = {name: int((cascades["split"] == name).sum()) for name in SPLITS}
    if job.side:
        from cassubts.pipeline.sources.side import add_context

        cascades, notes = stage("Join posts and follows", lambda: add_context(job, cascades))
        report["notes"] += notes
    return {**report, "files": stage("Write tables", lambda: _write_tables(job, cascades, reads))}


def _choose(job: Job, reads: list[Read]) -> tuple[pl.DataFrame, Manifest]:
    """Return the cascades that stay, and the manifest's counts and notes."""
    protocol, captures = job.protocol, [read.capture for read in reads]
    cascades, surveys = gather(job, reads)
    dropped = _total(capture.dropped for capture in captures)
    skipped = _total(capture.skipped for capture in captures)
    skipped += _total(block["skipped"] for read in reads for block in read.blocks)
    if cascades.is_empty():
        raise refuse_empty(dropped, protocol.end or max(capture.end or 0 for capture in captures), protocol)
    covered = cover(cascades, surveys, protocol)
    cascades = cohort.merge_copies(cascades.with_columns(end=covered.end), protocol)
    if job.labelled:
        cascades = cohort.drop_young(cascades, protocol)
        cohort.check_followed(cascades, protocol)
        stays = pl.col("reason").is_null()
    else:
        stays = ~pl.col("reason").is_in(_NOT_CASCADES).fill_null(False)
    dropped.update(dict(cascades.filter(~stays)["reason"].value_counts().iter_rows()))
    cascades = cascades.filter(stays)
    if cascades.is_empty():
        raise refuse_empty(dropped, covered.moment, protocol)

    notes = [note for capture in captures for note in capture.notes]
    notes += covered.notes
    counts = {
        "read": len(cascades) + dropped.total(),
        "kept": len(cascades),
        "dropped": dict(sorted(dropped.items())),
        "skipped": dict(sorted(skipped.items())),
    }
    return cascades if job.labelled else _noted(job, cascades), {"counts": counts, "notes": notes}


def _total(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())


def _noted(job: Job, cascades: pl.DataFrame) -> pl.DataFrame:
    """For forecasting: drop the label, keep the order of the input, and say what is unusual about each cascade."""
    protocol = job.protocol
    closes = pl.col("posted") + protocol.window
    reasons = cascades["reason"].drop_nulls().unique()
    unusual = {reason: f"outside the training cohort: {describe(reason, protocol)}" for reason in reasons}
    waiting = {
        tick: f"window still open: no forecast until {format_moment(tick, protocol.clock, protocol.timezone)}"
        for tick in cascades.select(closes.filter(closes > pl.col("end")).unique()).to_series()
    }
    also_small = (pl.col("reason") == "outside_hours") & (pl.col("observed") < protocol.min_observed)
    small = pl.when(also_small).then(pl.lit(f", and {describe('too_small', protocol)}")).otherwise(pl.lit(""))
    cascades = cascades.with_columns(open=closes > pl.col("end"))
    note = (
        pl.when("open")
        .then(closes.replace_strict(waiting, default=None, return_dtype=pl.String))
        .otherwise(pl.col("reason").replace_strict(unusual, default=None, return_dtype=pl.String) + small)
    )
    return cascades.with_columns(note=note).drop("growth").sort("position")


def _write_tables(job: Job, cascades: pl.DataFrame, reads: list[Read]) -> dict[str, list[str]]:
    """Write the cascade table and its index into the shards that are still in use."""
    blocks = [block["files"] for read in reads for block in read.blocks]
    used = [blocks[number] for number in cascades["shard"].unique().sort()]
    cascades = cascades.with_columns(pl.col("root").replace(MADE_UP_ROOT, None))
    columns = [name for name in (*_PUBLIC, "open") if name in cascades.columns]
    index = cascades.select(pl.col("shard").rank("dense") - 1, pl.col("row").cast(pl.UInt32))
    put = job.store.put
    return {
        "cascades": [put("shards/cascades.parquet", to_parquet(cascades.select(*columns, "^(context|post)_.*$")))],
        "index": [put("shards/index.parquet", to_parquet(index))],
        **{kind: [files[kind] for files in used] for kind in used[0]},
    }
