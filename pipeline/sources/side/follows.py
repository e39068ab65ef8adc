"""`--follows`: each poster's degrees and PageRank in the network of who follows whom.

A user is known by a 64-bit hash of the id. Among ten million users, two share one in 3 networks in a million.
"""

from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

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

_ENDS = ("follower", "followed")
_COLUMNS = Columns({end: (end,) for end in _ENDS}, _ENDS, "--follows needs a header with follower and followed")


def read_follows(job: Job, files: list[RawFile], roots: pl.Series) -> tuple[pl.DataFrame, int]:
    """Return `root` and the `context_follow_` columns for those of `roots` in the network, and the bad lines' count."""
    key = ["follows", job.release, job.protocol.skip_bad_lines, [file.digest for file in files]]
    network = job.cache.get(key, lambda: _measure(job, files))
    users = from_parquet(job.store.source(network["users"]))
    return pl.DataFrame({"root": roots, "key": roots.hash()}).join(users, on="key").drop("key"), network["bad"]


def _measure(job: Job, files: list[RawFile]) -> dict[str, Any]:
    scans = [scan(job, file, _COLUMNS, partial(_set_aside, job.scratch)) for file in files]
    keys, edges = _number_users([path for each in scans for _, path in each.results])
    measures = centrality(edges[0], edges[1], np.array([0, len(keys)]))
    users = pl.DataFrame({"key": keys, **{f"context_follow_{name}": values for name, values in measures.items()}})
    return {"users": job.store.put("cache/follows.parquet", to_parquet(users)), "bad": sum(s.bad for s in scans)}


def _set_aside(scratch: Path, rows: Rows) -> Path:
    """Write a block's sorted keys, and its edges as positions among them."""
    rows.require(*_ENDS)
    rows.check_ids(*_ENDS)
    keys, edges = np.unique([rows.frame[end].hash().to_numpy() for end in _ENDS], return_inverse=True)
    path = scratch / f"{uuid4().hex}.npz"
    np.savez(path, keys=keys, edges=edges.astype(np.int32))
    return path


def _number_users(blocks: list[Path]) -> tuple[Array, Array]:
    """Return every key, sorted so that row order changes nothing, and the edges as positions among them."""
    every = pl.Series(np.concatenate([np.empty(0, np.uint64), *(_load(path, "keys") for path in blocks)]))
    keys = every.sort().unique(maintain_order=True).to_numpy()
    del every
    edges = (np.searchsorted(keys, _load(path, "keys")).astype(np.int32)[_load(path, "edges")] for path in blocks)
    return keys, np.hstack([np.empty((2, 0), np.int32), *edges])


def _load(path: Path, name: str) -> Array:
    with np.load(path) as arrays:
        return arrays[name]
