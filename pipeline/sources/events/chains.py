"""Finds the cascade of each row that names only its parent, across all blocks and files.

Each piece has followed the chains inside it already. Only the messages at which chains leave a piece are in memory.
"""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cassubts.pipeline.ragged import Array
from cassubts.pipeline.sources.events.keys import ODD, follow
from cassubts.pipeline.sources.events.pieces import ALL_BUCKETS, read_piece, write_piece
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.store import Store


def link(job: Job, pieces: list[str], loose: list[str], blocks: list[range]) -> list[str]:
    """Return the `loose` pieces, written again with each row in its cascade's bucket."""
    store = job.store
    sources = [store.source(name) for name in loose]
    wanted = np.concatenate([_ancestors(sources, buckets) for buckets in blocks])
    above = wanted | ODD  # a message that is not in the data is taken for a missing post
    for name in pieces:
        if "id" in (rows := read_piece(store.source(name), ALL_BUCKETS, "id", "key")).column_names:
            places = _search(wanted, rows["id"].to_numpy())
            above[places[places >= 0]] = rows["key"].to_numpy()[places >= 0]
    parent = np.concatenate([_search(wanted, part) for part in np.array_split(above, len(blocks))])
    table = pl.DataFrame({"message": wanted, "cascade": above[follow(parent)] | ODD})
    stored = store.put("cache/chains.arrow", table.write_ipc(None, record_batch_size=len(table)).getvalue())
    return list(job.runner.map(partial(_rewrite, store, store.source(stored)), sources))


def _ancestors(sources: list[Path | bytes], buckets: range) -> Array:
    keys = np.concatenate([read_piece(source, buckets, "key")["key"].to_numpy() for source in sources])
    return pl.Series(np.sort(keys[keys & ODD == 0])).set_sorted().unique(maintain_order=True).to_numpy()


def _search(rising: Array, keys: Array) -> Array:
    """Return each key's place, or -1. In order, the keys are found several times as fast."""
    order, places = np.argsort(keys), np.empty(len(keys), np.int32)
    places[order] = np.minimum(np.searchsorted(rising, keys[order]), len(rising) - 1)
    return np.where(rising[places] == keys, places, -1)


def _rewrite(store: Store, chains: Path | bytes, source: Path | bytes) -> str:
    rows = pl.DataFrame(read_piece(source))
    with pa.memory_map(bytes(chains)) if isinstance(chains, Path) else pa.BufferReader(chains) as file:
        message, cascade = (column.to_numpy() for column in pa.ipc.open_file(file).read_all().columns)
        places = _search(message, keys := rows["key"].to_numpy())
        return write_piece(rows.with_columns(key=np.where(places < 0, keys, cascade[places])), store)
