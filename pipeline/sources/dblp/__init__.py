"""Citation dumps of many kinds. A paper is a post, those that cite it are its events, and a tick is a year.

parsing (a file at a time, cached) -> network (the whole dump, in integers) -> cascades (a group of papers at a time)
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture
from cassubts.pipeline.ragged import Array, cuts
from cassubts.pipeline.raw.rows import quoted
from cassubts.pipeline.sources.dblp.cascades import Group, read
from cassubts.pipeline.sources.dblp.context import context
from cassubts.pipeline.sources.dblp.network import Network, choose_papers, connect, papers_by, totals
from cassubts.pipeline.sources.dblp.parsing import lacking, parse_files
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.store import digest

EVENTS_A_BLOCK, _EDGES_AN_EVENT = 200_000, 16
_SAMPLE_PAPERS = 1000  # an excerpt of so few need not cite itself
_STRAY = 0.1  # a year with under this share of the best year's citations is ignored
_WHOLE_PAPERS, _WHOLE_CITATIONS = 0.8, 0.5  # a complete year has these shares of each of the two years before it


def captures(job: Job) -> list[Capture]:
    protocol, cutoff, blocks = job.protocol, job.cutoff, parse_files(job)
    name = str(job.files[0]) if len(job.files) == 1 else "The dump"

    def scan(table: str) -> pl.LazyFrame:
        paths: list[Any] = [job.store.source(block[table]) for block in blocks]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)

    records = scan("records").drop("title").collect() if blocks else pl.DataFrame()
    if records.is_empty() or records["year"].is_null().all():
        raise lacking(job, "both an id and a year")
    if not records["count"].sum():
        raise lacking(job, "references")
    papers, dropped = choose_papers(records)
    network, skipped = connect(papers, records, scan("references"))
    if job.labelled and len(papers) > _SAMPLE_PAPERS and not network.references.sizes.any():
        raise InputError(
            f"{name}: no reference is to a paper in the dump, so nothing is cited. References must be spelt as the "
            f"papers' ids are, such as {quoted(papers['id'][0])}, and the dump must hold the papers that they name."
        )
    last = _last_complete_year(network)
    end = protocol.end or last + 1
    doubt = f"The data looks complete only to the end of {last}: if so, --until {end - 1} makes some counts too low."

    large = _observed(network, protocol.window) >= cutoff.fewest if cutoff.fewest else np.ones(len(papers), bool)
    young = large & (network.year.astype(np.int64) + protocol.horizon > end) & bool(cutoff.fewest)
    roots = np.flatnonzero(large & ~young)
    dropped |= {"too_small": int((~large).sum()), "too_young": int(young.sum())}
    dropped["bad_line"] = sum(block["bad"] for block in blocks)
    return [
        Capture(
            name=name,
            key=digest([end, [block[table] for block in blocks for table in ("records", "references")]]),
            blocks=partial(_groups, job, network, roots, papers["row"].to_numpy(), scan("records")),
            read=partial(read, protocol, cutoff),
            end=end,
            dropped={reason: count for reason, count in dropped.items() if count},
            skipped={reason: count for reason, count in skipped.items() if count},
            notes=(doubt,) if end > last + 1 else (),
        )
    ]


def _last_complete_year(network: Network) -> int:
    """Return the latest year, before the last with citations, that does not fall off from the two before it."""
    years = datetime.now(UTC).year + 1
    papers = np.bincount(network.year, minlength=years)[:years]
    citations = np.bincount(network.year, network.references.sizes, years)[:years]
    real = citations >= max(_STRAY * citations.max(), 1)
    last = max(np.flatnonzero(real), default=network.year[0])
    whole = real & (papers >= _WHOLE_PAPERS * _before(papers)) & (citations >= _WHOLE_CITATIONS * _before(citations))
    return int(max(np.flatnonzero(whole[:last]), default=last - 1))


def _before(counts: Array) -> Array:
    """Return, for each year, the larger count of the two years before it."""
    larger: Array = np.maximum(np.roll(counts, 1), np.roll(counts, 2))
    return larger


def _observed(network: Network, window: int) -> Array:
    citers = network.citers
    return 1 + totals(citers["paper"] < np.repeat(papers_by(network.year, window), citers.sizes), citers.offsets)


def _weights(network: Network) -> Array:
    """Return each paper's share of a block: its events, or more if its citers could have many edges among them."""
    citers = network.citers
    references = totals(network.references.sizes.astype(np.int32)[citers["paper"]], citers.offsets)
    return 1 + np.maximum(citers.sizes, np.minimum(references, citers.sizes**2) // _EDGES_AN_EVENT)


def _groups(job: Job, network: Network, roots: Array, row: Array, records: pl.LazyFrame) -> Iterator[Group]:
    """Yield the roots in the order of the input, a bounded group at a time. `row` is each paper's among `records`."""
    if not len(roots):
        return
    network.save(saved := job.scratch / uuid4().hex)
    order = np.argsort(row[roots])
    table = pl.DataFrame({"paper": roots})
    if not job.protocol.any_age:
        table = table.hstack(context(network, roots, job.protocol.window))
    wanted = pl.col("index").is_in(pl.Series(row[roots]).implode())
    titles = records.select("title").with_row_index().filter(wanted).collect(engine="streaming").drop("index")
    table = table[order].hstack(titles if titles["title"].count() else [])
    for start, stop in pairwise([0, *cuts(_weights(network)[roots[order]], EVENTS_A_BLOCK), len(roots)]):
        group = Group(saved, job.scratch / uuid4().hex)
        group.roots.write_bytes(to_parquet(table[start:stop]))
        yield group
