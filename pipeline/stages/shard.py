"""One block of events to one shard. This is all the work that is spread over cores or machines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, Graphs, Ragged, offsets_of
from cassubts.pipeline.stages.graphs import build_graphs
from cassubts.pipeline.stages.snapshots import sample_snapshots
from cassubts.pipeline.storage.encoding import to_parquet, to_tensors
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.cohort import label
from cassubts.pipeline.task.coverage import survey
from cassubts.pipeline.task.protocol import Protocol


def build_shard(
    read: Callable[[Any], Events], protocol: Protocol, labelled: bool, store: Store, block: Any
) -> dict[str, Any]:
    """Write the block's shard, and the table of all its cascades, kept or not. Return the files' names.

    Age, copies and the split depend on other blocks, so they are settled later, on that table alone.
    """
    events = read(block)
    cascades = label(events, protocol)
    keep = cascades["reason" if labelled else "problem"].is_null().to_numpy()
    row = np.where(keep, np.cumsum(keep) - 1, -1)
    files: dict[str, str] = {}
    nodes, edges = np.zeros((2, len(keep)), np.int64)
    if keep.any():
        time = events.events["time"].to_numpy()
        kept = np.repeat(keep, cascades["events"].to_numpy())
        observed = kept & (time < protocol.window)
        rows = _rows(events, observed, row, 0, protocol.window)
        graphs = sample_snapshots(*build_graphs(cascades["root"].filter(keep), rows), protocol)
        files = _write_inputs(graphs, store)
        nodes[keep] = graphs.nodes.sizes
        edges[keep] = np.add.reduceat(graphs.nodes["in_degree"], graphs.nodes.offsets[:-1])
        if labelled:
            later = kept & ~observed & (time < protocol.horizon)
            growth = cascades["growth"].to_numpy()[keep]
            key = np.repeat(np.arange(len(growth)) << 32, growth) | time[np.flatnonzero(later)]
            key.sort()
            times = Ragged(offsets_of(growth), {"time": key.astype(np.int32)})
            files["later"] = store.put("shards/later.safetensors", to_tensors(later=times))
            if protocol.later_edges:
                table = _rows(events, later, row, protocol.window, protocol.horizon).rename({"cascade": "row"})
                files["later_edges"] = store.put("shards/later_edges.parquet", to_parquet(table.sort(pl.all())))
    bad = cascades["problem"].is_not_null().arg_true()
    placed = cascades.hstack([pl.Series("row", row), pl.Series("nodes", nodes), pl.Series("edges", edges)])
    return {
        "files": files,
        "cascades": store.put("cache/cascades.arrow", placed.write_ipc_stream(None).getbuffer()),
        "survey": store.put("cache/survey.arrow", survey(events, protocol).write_ipc_stream(None).getbuffer()),
        "size": len(placed),
        "lines": events.lines,
        "skipped": events.skipped,
        "problem": (cascades["line"][bad[0]], cascades["problem"][bad[0]]) if len(bad) else None,
    }


def _rows(events: Events, chosen: Array, row: Array, start: int, stop: int) -> pl.DataFrame:
    """Return the chosen entries, and the kept cascades' links from `start` to `stop`, with cascades renumbered."""
    rows = events.events.filter(pl.Series(chosen)).lazy()
    rows = rows.select("cascade", "time", parent=events.parent, user=events.user, counted=True)
    table = rows.collect(engine="in-memory")
    if events.links is not None:
        links = events.links.filter(pl.col("time").is_between(start, stop, "left"))
        links = links.filter(row[links["cascade"].to_numpy()] >= 0)
        table = pl.concat([table, links.select("cascade", "time", "parent", "user", counted=False)])
    return table.with_columns(cascade=row[table["cascade"].to_numpy()]).rechunk()


def _write_inputs(graphs: Graphs, store: Store) -> dict[str, str]:
    counts = Ragged(np.arange(len(graphs) + 1), {"count": graphs.snapshots})
    return {
        "graphs": store.put("shards/graphs.safetensors", to_tensors(nodes=graphs.nodes, events=graphs.events)),
        "snapshots": store.put("shards/snapshots.safetensors", to_tensors(changes=graphs.changes, snapshots=counts)),
        "users": store.put("shards/users.parquet", to_parquet(pl.DataFrame(graphs.users), compress=False)),
    }
