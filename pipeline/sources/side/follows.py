"""`--follows`: each poster's degrees and PageRank in the network of who follows whom.

A user is known by a 64-bit hash of the id. Among ten million users, two share one in 3 networks in a million.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.centrality import centrality
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import from_parquet, to_parquet
from cassubts.pipeline.storage.store import Store

_ENDS = ("follower", "followed")
_COLUMNS = Columns({end: (end,) for end in _ENDS}, _ENDS, "--follows needs a header with follower and followed")


def read_follows(job: Job, files: list[RawFile], roots: pl.Series) -> tuple[pl.DataFrame, int]:
    """Return `root` and the `context_follow_` columns for those of `roots` in the network, and the bad lines' count."""
    key = ["follows", job.release, job.protocol.skip_bad_lines, [file.digest for file in files]]
    network = job.cache.get(key, lambda: _measure(job, files))
    users = from_parquet(job.store.source(network["users"]))
    return pl.DataFrame({"root": roots, "key": roots.hash()}).join(users, on="key").drop("key"), network["bad"]


def _measure(job: Job, files: list[RawFile]) -> dict[str, Any]:
    scans = [scan(job, file, _COLUMNS, partial(_set_aside, job.store)) for file in files]
    keys, edges = _number_users(job.store, [names for each in scans for _, names in each.results])
    measures = centrality(edges[0], edges[1], np.array([0, len(keys)]))
    users = pl.DataFrame({"key": keys, **{f"context_follow_{name}": values for name, values in measures.items()}})
    return {"users": job.store.put("cache/follows.parquet", to_parquet(users)), "bad": sum(s.bad for s in scans)}


def _set_aside(store: Store, rows: Rows) -> dict[str, str]:
    """Store a block's sorted `keys`, and its `edges` as positions among them."""
    rows.require(*_ENDS)
    rows.check_ids(*_ENDS)
    keys, (follower, followed) = np.unique([rows.frame[end].hash().to_numpy() for end in _ENDS], return_inverse=True)
    edges = pl.DataFrame({"follower": follower, "followed": followed}).cast(pl.Int32)
    tables = {"keys": pl.DataFrame({"key": keys}), "edges": edges}
    return {name: store.put(f"cache/{name}.parquet", to_parquet(table, False)) for name, table in tables.items()}


def _number_users(store: Store, blocks: list[dict[str, str]]) -> tuple[Array, Array]:
    """Return every key, sorted so that row order changes nothing, and the edges as positions among them."""

    def each(kind: str) -> Iterator[Array]:
        return (from_parquet(store.source(block[kind])).to_numpy().T for block in blocks)

    keys = pl.Series(np.hstack([np.empty((1, 0), np.uint64), *each("keys")])[0]).sort().unique(maintain_order=True)
    numbers = (np.searchsorted(keys.to_numpy(), own[0]).astype(np.int32) for own in each("keys"))
    return keys.to_numpy(), np.hstack([np.empty((2, 0), np.int32), *map(np.take, numbers, each("edges"))])
