"""Time-step subgraphs (eq. 4 and 6-8 of the paper), stored as what changes at each step."""

import math

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Graphs, Ragged, offsets_of, run_starts
from cassubts.pipeline.stages.graphs import Edges, first_uses
from cassubts.pipeline.task.protocol import Protocol

MOST_BY_COUNT = 100_000


def sample_snapshots(nodes: Ragged, edges: Edges, users: pl.Series, protocol: Protocol) -> Graphs:
    root = nodes.offsets[edges.cascade]
    source, target = edges.source - root, edges.target - root
    if protocol.sampling == "count":
        snapshots = (nodes.sizes - 1) // int(protocol.step) + 1
        if snapshots.max() > MOST_BY_COUNT:
            raise InputError(
                f"A cascade of {nodes.sizes.max():,} nodes would have over {MOST_BY_COUNT:,} snapshots: "
                "give a larger --step, or another --sampling."
            )
        step = np.maximum(source, target) // int(protocol.step)
    else:
        snapshots = np.full(len(nodes), math.ceil((protocol.window or protocol.horizon) / protocol.step))
        step = (edges.time / protocol.step).astype(np.int64)

    new = edges.first
    if protocol.sampling == "window":  # an edge that is used again is new again in each later step
        new = first_uses(edges.source, edges.target, step)

    # One sort of (snapshot, node, end of the edge) brings each node's gains in each snapshot together.
    starts = offsets_of(snapshots)
    snapshot = (starts[edges.cascade] + step)[new] << 32
    ends = np.sort(np.concatenate([snapshot | (source[new] << 1), snapshot | (target[new] << 1) | 1]))
    rows = np.flatnonzero(run_starts(ends >> 1))
    bounds = np.append(rows, len(ends))
    gained_in = np.diff(offsets_of(ends & 1)[bounds])
    snapshot = ends[rows] >> 32
    offsets = np.searchsorted(snapshot, starts)
    changes = {
        "step": snapshot - np.repeat(starts[:-1], np.diff(offsets)),
        "node": (ends[rows] & 0xFFFFFFFF) >> 1,
        "in_degree": gained_in,
        "out_degree": np.diff(bounds) - gained_in,
    }
    events = {"time": edges.time, "source": source, "target": target, "step": step}
    return Graphs(
        nodes,
        Ragged.group(edges.cascade, len(nodes), **events, counted=edges.counted, first=edges.first),
        Ragged(offsets, changes),
        snapshots,
        users,
    )
