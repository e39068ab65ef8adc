"""Citation dumps from AMiner or SNAP. A paper is a post, those that cite it are its entries, and a tick is a year.

parsing (a file at a time, cached) -> network (the whole dump, in integers) -> cascades (a group of papers at a time)
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.sources.dblp.cascades import Group, cuts, read
from cassubts.pipeline.sources.dblp.context import context
from cassubts.pipeline.sources.dblp.network import Network, choose_papers, connect
from cassubts.pipeline.sources.dblp.parsing import parse_files
from cassubts.pipeline.sources.dblp.records import totals
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.store import digest

ENTRIES_A_BLOCK, _EDGES_AN_ENTRY = 200_000, 16
_STRAY, _PARTIAL = 0.1, 0.8


def captures(job: Job) -> list[Capture]:
    protocol, blocks = job.protocol, parse_files(job)
    name = str(job.files[0]) if len(job.files) == 1 else "The dump"

    def scan(table: str) -> pl.LazyFrame:
        paths: list[Any] = [job.store.source(block[table]) for block in blocks]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)

    records = scan("records").collect() if blocks else pl.DataFrame()
    if records.is_empty() or records["year"].is_null().all():
        raise InputError(f"{name} has no paper with both an id and a year: check that --raw names the right files.")
    papers, dropped = choose_papers(records)
    network, skipped = connect(papers, records, scan("references"))
    last = _last_complete_year(network.year)
    end = protocol.end or last + 1
    doubt = f"The data looks complete only to the end of {last}: if so, --until {end - 1} makes some counts too low."

    roots = np.arange(len(papers))
    if job.labelled:
        large = _observed(network, protocol.window) >= protocol.min_observed
        roots = np.flatnonzero(large & (network.year.astype(np.int64) + protocol.horizon <= end))
        dropped |= {"too_small": int((~large).sum()), "too_young": int(large.sum()) - len(roots)}
    dropped["bad_line"] = sum(block["bad"] for block in blocks)
    return [
        Capture(
            name=name,
            key=digest([end, [block[table] for block in blocks for table in ("records", "references")]]),
            blocks=partial(_groups, job, network, roots, papers["row"].to_numpy()),
            read=partial(read, protocol, job.labelled),
            end=end,
            dropped={reason: count for reason, count in dropped.items() if count},
            skipped={reason: count for reason, count in skipped.items() if count},
            notes=(doubt,) if end > last + 1 else (),
        )
    ]


def _last_complete_year(years: Array) -> int:
    """Return the latest past year with a tenth of the best year's papers, and four fifths of the two before it."""
    papers = np.bincount(years)
    before = np.maximum(np.roll(papers, 1), np.roll(papers, 2))
    complete = (papers >= _STRAY * papers.max()) & (papers >= _PARTIAL * before)
    this_year = datetime.now(UTC).year
    return int(max(np.flatnonzero(complete[:this_year]), default=this_year - 1))


def _observed(network: Network, window: int) -> Array:
    year, citers = network.year, network.citers
    return 1 + totals(year[citers["paper"]] - np.repeat(year, citers.sizes) < window, citers.offsets)


def _weights(network: Network) -> Array:
    """Return each paper's share of a block: its entries, or more if its citers could have many edges among them."""
    citers = network.citers
    references = totals(network.references.sizes.astype(np.int32)[citers["paper"]], citers.offsets)
    return 1 + np.maximum(citers.sizes, np.minimum(references, citers.sizes**2) // _EDGES_AN_ENTRY)


def _groups(job: Job, network: Network, roots: Array, row: Array) -> Iterator[Group]:
    """Yield the roots in the order of the input, a bounded group at a time."""
    if not len(roots):
        return
    network.save(saved := job.scratch / uuid4().hex)
    order = np.argsort(row[roots])
    table = context(network, roots, job.protocol.window).with_columns(paper=roots)
    for part in np.split(order, cuts(_weights(network)[roots[order]], ENTRIES_A_BLOCK)):
        group = Group(saved, job.scratch / uuid4().hex)
        group.roots.write_bytes(to_parquet(table[part]))
        yield group
