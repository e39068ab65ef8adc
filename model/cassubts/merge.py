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

from cassubts.model.distinct import distinct, tally
from cassubts.model.edges import distinct_edges, neighbours
from cassubts.pipeline.ragged import Array, Graphs, Ragged, offsets_of, run_starts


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

    near, far = neighbours(*distinct_edges(graphs))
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
