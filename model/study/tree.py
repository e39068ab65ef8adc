"""One cascade's tree of first reposts up to the horizon, laid out in rings by depth."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cassubts.model.study.examples import MOST_NODES, Example
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards


@dataclass(frozen=True)
class Tree:
    """The first `MOST_NODES` users. Node 0 is the poster, and a parent comes before its children."""

    parent: Array
    time: Array
    place: Array
    """[nodes, 2]."""


def lay_out(shards: Shards, example: Example) -> Tree:
    graphs = shards.graphs(np.array([example.row]), users=True)
    assert graphs.users is not None
    nodes, users = graphs.nodes, graphs.users
    early = pl.DataFrame({"time": nodes["time"], "parent": users.gather(nodes["parent"]), "user": users})
    early = early[np.argsort(nodes["depth"][:MOST_NODES], kind="stable")]
    later = shards.later_edges(example.cascade_id).filter("counted").unique("user", keep="first", maintain_order=True)
    node_of, parent, time = {users[0]: 0}, [0], [0]
    for moment, source, user in early.rows() + later.select(early.columns).head(MOST_NODES).rows():
        if user not in node_of and len(parent) < MOST_NODES:
            parent.append(node_of.get(source, 0))
            time.append(moment)
            node_of[user] = len(node_of)
    return Tree(np.array(parent), np.array(time), _rings(parent))


def _rings(parent: list[int]) -> Array:
    """Give each leaf an equal angle, and each other node the middle of its leaves."""
    leaves, depth, start = np.zeros((3, len(parent)))
    for node in range(len(parent) - 1, 0, -1):
        leaves[node] = max(leaves[node], 1)
        leaves[parent[node]] += leaves[node]
    taken = np.zeros(len(parent))
    for node in range(1, len(parent)):
        above = parent[node]
        depth[node], start[node] = depth[above] + 1, start[above] + taken[above]
        taken[above] += leaves[node]
    angle = 2 * np.pi * (start + leaves / 2) / max(leaves[0], 1)
    stagger = np.where(depth > 0, start * 0.618 % 1 - 0.5, 0)  # so that a crowded ring is a band and not a line
    radius = np.log1p(np.minimum(depth, 4) + np.log1p(np.maximum(depth - 4, 0)) + 0.55 * stagger)
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)])
