"""One block of events to one shard. This is all the work that is spread over cores or machines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, Graphs, Ragged, offsets_of
from cassubts.pipeline.shards.ids import hash_ids
from cassubts.pipeline.stages.graphs import build_graphs, order_by
from cassubts.pipeline.stages.snapshots import sample_snapshots
from cassubts.pipeline.storage.encoding import put_table, put_tensors
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.cohort import label
from cassubts.pipeline.task.coverage import survey
from cassubts.pipeline.task.durations import LONGEST
from cassubts.pipeline.task.protocol import Protocol

_NO_LINKS = pl.DataFrame(schema={"cascade": pl.UInt32, "time": pl.Int64, "parent": pl.String, "user": pl.String})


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
        kept = _Kept(events, cascades.filter(keep), np.repeat(keep, cascades["events"].to_numpy()), row)
        if protocol.any_age:
            files = _write_events(kept, protocol, store)
        else:
            graphs = sample_snapshots(*build_graphs(kept.cascades["root"], kept.span(0, protocol.window)), protocol)
            files = _write_graphs(graphs, store) | (_write_later(kept, protocol, store) if labelled else {})
            nodes[keep] = graphs.nodes.sizes
            edges[keep] = np.add.reduceat(graphs.nodes["in_degree"], graphs.nodes.offsets[:-1])
    bad = cascades["problem"].is_not_null().arg_true()
    placed = cascades.hstack([pl.Series("row", row), pl.Series("nodes", nodes), pl.Series("edges", edges)])
    return {
        "files": files,
        "cascades": store.put("cache/cascades.arrow", placed.write_ipc_stream(None).getvalue()),
        "survey": store.put("cache/survey.arrow", survey(events, protocol).write_ipc_stream(None).getvalue()),
        "size": len(placed),
        "lines": events.lines,
        "skipped": events.skipped,
        "counts": events.counts,
        "bad": len(bad),
        "problem": (cascades["line"][bad[0]], cascades["problem"][bad[0]]) if len(bad) else None,
    }


@dataclass(frozen=True)
class _Kept:
    """The cascades of a block that go into its shard."""

    block: Events
    cascades: pl.DataFrame
    events: Array
    """Marks their events in the block."""
    row: Array
    """The row in the shard of each of the block's cascades, or -1."""

    def between(self, start: int, stop: int) -> Array:
        time = self.block.events["time"].to_numpy()
        early = self.events & (time < stop)
        return early & (time >= start) if start else early

    def span(self, start: int, stop: int) -> pl.DataFrame:
        """Return their events and links from `start` to `stop`, with cascades renumbered."""
        events, columns = self.events_in(start, stop), ("cascade", "time", "parent", "user")
        table = events["cascade", "time"].hstack(self.block.names(events)).select(*columns, counted=True)
        if self.block.links is not None:
            table = pl.concat([table, self.links_in(start, stop).select(*columns, counted=False)])
        return table.with_columns(cascade=self.rows_of(table)).rechunk()

    def events_in(self, start: int, stop: int) -> pl.DataFrame:
        return self.block.events.filter(pl.Series(self.between(start, stop)))

    def links_in(self, start: int, stop: int) -> pl.DataFrame:
        links = _NO_LINKS if self.block.links is None else self.block.links
        return links.filter(links["time"].is_between(start, stop, "left") & pl.Series(self.rows_of(links) >= 0))

    def rows_of(self, table: pl.DataFrame) -> Array:
        return self.row.take(table["cascade"].to_numpy())


def _write_events(kept: _Kept, protocol: Protocol, store: Store) -> dict[str, str]:
    """Citations past the horizon stay, since they are the history of the papers that cite and are cited."""
    block, roots, files = kept.block, hash_ids(kept.cascades["root"]), {}
    stop = LONGEST if protocol.clock == "years" else protocol.horizon
    events, links = kept.events_in(0, stop), kept.links_in(0, stop)
    for kind, rows, (user, parent) in (
        ("events", events, block.hashes(events) if block.hashes else map(hash_ids, block.names(events))),
        ("links", links, map(hash_ids, links["user", "parent"])),
    ):
        cascade, time = kept.rows_of(rows), rows["time"].to_numpy()
        root = roots.take(cascade)
        parent *= parent != root
        order = order_by(cascade * (time.max(initial=0) + 1) + time, (user ^ root) + 3 * parent)  # the post's is 0
        columns = {"time": time.take(order), "user": user.take(order), "parent": parent.take(order)}
        ragged = Ragged.group(cascade.take(order), len(roots), **columns)
        files[kind] = put_tensors(store, kind, **{kind: ragged})
    return files


def _write_later(kept: _Kept, protocol: Protocol, store: Store) -> dict[str, str]:
    growth, later = kept.cascades["growth"].to_numpy(), kept.between(protocol.window, protocol.horizon)
    kind = np.uint32 if len(growth) * protocol.horizon < 2**32 else np.int64  # half the bits sort twice as fast
    starts = np.repeat((np.arange(len(growth)) * protocol.horizon).astype(kind), growth)
    key = kept.block.events["time"].to_numpy().compress(later).astype(kind) + starts
    key.sort()
    times = Ragged(offsets_of(growth), {"time": (key - starts).astype(np.int32)})
    files = {"later": put_tensors(store, "later", later=times)}
    if protocol.later_edges:
        table = kept.span(protocol.window, protocol.horizon).rename({"cascade": "row"})
        files["later_edges"] = put_table(store, "later_edges", table.sort(pl.all()))
    return files


def _write_graphs(graphs: Graphs, store: Store) -> dict[str, str]:
    counts = Ragged(np.arange(len(graphs) + 1), {"count": graphs.snapshots})
    return {
        "graphs": put_tensors(store, "graphs", nodes=graphs.nodes, events=graphs.events),
        "snapshots": put_tensors(store, "snapshots", changes=graphs.changes, snapshots=counts),
        "users": put_table(store, "users", pl.DataFrame(graphs.users), compress=False),
    }
