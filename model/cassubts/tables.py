"""Graphs to the network's tables, with identical work merged.

Most nodes are leaves that differ in nothing the network can see. Each table has a row for each distinct case, with
a `count` of how often it occurs, so the network gives exactly what it would give node by node.

kinds:   `time`, `depth`, `in_degree`, `out_degree`: the distinct feature rows, in the graph or in any snapshot.
groups:  `kind`: the nodes that graph attention cannot tell apart, which are like leaves of like parents.
links:   `group`, `kind`, `count`: the neighbours of one node of the group, itself included.
members: `snapshot`, `group`, `count`: the nodes of each snapshot, for the structure branch.
states:  `snapshot`, `kind`, `count`: the same nodes with their degrees in that snapshot, for the time branch.

Under a cumulative sampling the last two hold only what changes at a snapshot. A node whose degree grows leaves its
old kind with a count of -1, so the tables stay linear in the cascade's size.
"""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Graphs, Ragged, distinct, neighbours, offsets_of, run_starts, tally
from cassubts.pipeline.task.protocol import Protocol

SINCE = (0, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 7 / 8, 15 / 16)
"""The summary counts the events from each of these shares of the window to its end."""


def merge(graphs: Graphs, time: Array, cumulative: bool) -> dict[str, Ragged]:
    """`time` is each node's adoption time, as a whole number of steps."""
    nodes, changes, cascades = graphs.nodes, graphs.changes, len(graphs)
    node, step, degrees, first = _degrees_in_snapshots(graphs, cumulative)
    size = len(nodes.owner)

    every = np.concatenate([np.arange(size), node])
    features = {"time": time[every], "depth": nodes["depth"][every]}
    features |= {name: np.concatenate([nodes[name], degree]) for name, degree in degrees.items()}
    example, kind = distinct(nodes.owner[every], *features.values())
    kinds = Ragged.group(nodes.owner[every[example]], cascades, **{k: v[example] for k, v in features.items()})
    kind, state = np.split(kind - kinds.offsets[nodes.owner[every]], [size])

    near, far = neighbours(*graphs.edges)
    parent_kind = np.zeros(size, np.int64)
    parent_kind[near] = kind[far]
    is_leaf = np.bincount(near, minlength=size) == 1
    example, group = distinct(nodes.owner, kind, ~is_leaf, np.where(is_leaf, parent_kind, np.arange(size)))
    groups = Ragged.group(nodes.owner[example], cascades, kind=kind[example])
    group -= groups.offsets[nodes.owner]

    stands_in = np.zeros(size, bool)
    stands_in[example] = True
    near, far = (np.concatenate([example, end[stands_in[near]]]) for end in (near, far))

    grown = np.flatnonzero(~first)
    rows, signs = np.concatenate([np.arange(len(node)), grown]), np.repeat([1, -1], [len(node), len(grown)])
    state = np.concatenate([state, state[grown - 1]])
    return {
        "kinds": kinds,
        "groups": groups,
        "links": tally(cascades, nodes.owner[near], None, group=group[near], kind=kind[far]),
        "members": tally(cascades, changes.owner[first], None, snapshot=step[first], group=group[node[first]]),
        "states": tally(cascades, changes.owner[rows], signs, snapshot=step[rows], kind=state),
    }


def _degrees_in_snapshots(graphs: Graphs, cumulative: bool) -> tuple[Array, Array, dict[str, Array], Array]:
    """Return each change's node and step, the node's degrees in that snapshot, and whether it is new there."""
    changes = graphs.changes
    node = changes["node"] + graphs.nodes.offsets[changes.owner]
    gains = {name: changes[name] for name in ("in_degree", "out_degree")}
    if not cumulative:
        return node, changes["step"], gains, np.ones(len(node), bool)
    order = np.argsort(node, kind="stable")
    first = run_starts(node[order])
    start = np.flatnonzero(first)[np.cumsum(first) - 1]
    totals = {name: offsets_of(gain[order]) for name, gain in gains.items()}
    return node[order], changes["step"][order], {name: each[1:] - each[start] for name, each in totals.items()}, first


def snapshot_counts(graphs: Graphs, members: Ragged, cumulative: bool) -> Ragged:
    """Return a row a snapshot: its nodes (`size`), its `edges`, and the running `total` of events."""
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
    """Return a row a cascade: the logs of its events since each moment, nodes, edges and root's degree; its hour."""
    events, nodes = graphs.events, graphs.nodes
    part = np.searchsorted(np.floor(np.multiply(SINCE, protocol.window)), events["time"], "right") - 1
    counted = np.bincount(events.owner * len(SINCE) + part, events["counted"], len(graphs) * len(SINCE))
    since = counted.reshape(-1, len(SINCE))[:, ::-1].cumsum(1)
    counts = np.column_stack(
        [since, nodes.sizes, events.total(events["first"]), nodes["out_degree"][nodes.offsets[:-1]]]
    )
    angle = 2 * np.pi / 24 * (cascades["hour"].to_numpy() if protocol.clock == "seconds" else np.zeros(len(graphs)))
    return np.column_stack([np.log2(1 + counts), np.sin(angle), np.cos(angle)]).astype(np.float32)
