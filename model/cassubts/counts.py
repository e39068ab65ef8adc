"""The plain counts that go beside the learned features, since an average over nodes forgets size."""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Graphs, Ragged, offsets_of
from cassubts.pipeline.task.protocol import Protocol

SINCE = (0, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 7 / 8, 15 / 16)
"""The summary counts the entries from each of these shares of the window to its end."""


def snapshot_counts(graphs: Graphs, members: Ragged, cumulative: bool) -> Ragged:
    """Return a row a snapshot: its nodes (`size`), its `edges`, and the running `total` of entries."""
    offsets = offsets_of(graphs.snapshots)

    def each(table: Ragged, step: str, amount: str, running: bool) -> Array:
        counts = np.bincount(offsets[table.owner] + table[step], table[amount], offsets[-1]).astype(np.int64)
        totals = offsets_of(counts)
        return totals[1:] - np.repeat(totals[offsets[:-1]], graphs.snapshots) if running else counts

    columns = {
        "size": each(members, "snapshot", "count", cumulative),
        "edges": each(graphs.changes, "step", "in_degree", cumulative),
        "total": each(graphs.events, "step", "counted", True),
    }
    return Ragged(offsets, columns)


def summary(graphs: Graphs, cascades: pl.DataFrame, protocol: Protocol) -> Array:
    """Return a row a cascade: the logs of its entries since each moment, nodes, edges and root's degree; its hour."""
    events, nodes = graphs.events, graphs.nodes
    part = np.searchsorted(np.floor(np.multiply(SINCE, protocol.window)), events["time"], "right") - 1
    entries = np.bincount(events.owner * len(SINCE) + part, events["counted"], len(graphs) * len(SINCE))
    since = entries.reshape(-1, len(SINCE))[:, ::-1].cumsum(1)
    edges = np.bincount(events.owner, events["first"], len(graphs))
    counts = np.column_stack([since, nodes.sizes, edges, nodes["out_degree"][nodes.offsets[:-1]]])
    angle = 2 * np.pi / 24 * (cascades["hour"].to_numpy() if protocol.clock == "seconds" else np.zeros(len(graphs)))
    return np.column_stack([np.log2(1 + counts), np.sin(angle), np.cos(angle)]).astype(np.float32)
