"""The base of the rivals that convolve the cascade graph, which they see with its like leaves merged.

Most nodes are leaves that a network cannot tell from their siblings. One of each sort stands for the rest, with a
count, so the network gives exactly what it would give node by node.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from cassubts.model.defaults import GraphSettings
from cassubts.model.neural import Neural
from cassubts.pipeline.ragged import Array, Graphs, Ragged, distinct, offsets_of
from cassubts.pipeline.shards.view import View


class Merged(NamedTuple):
    nodes: Ragged
    """`row`, its row in the graphs' nodes, and `copies`, how many nodes it stands for."""
    source: Array
    target: Array
    """The ends of each edge, as rows of `nodes`. An edge into a merged leaf stands for all of theirs."""
    capped: Array
    """Whether each cascade lost nodes to the cap."""

    def edges(self, near: Array, far: Array, weight: Array) -> Ragged:
        """Group weighted pairs of rows, sorted by `near`."""
        order = np.argsort(near, kind="stable")
        near, far, weight = near[order], far[order], weight[order].astype(np.float32)
        owner = self.nodes.owner[near]
        start = self.nodes.offsets[owner]
        return Ragged.group(owner, len(self.nodes), near=near - start, far=far - start, weight=weight)


class OnMergedGraph(Neural):
    settings: GraphSettings

    @abstractmethod
    def leaf_sort(self, graphs: Graphs) -> Array:
        """Return a number for each node. Leaves of one parent are merged if theirs are equal."""

    def survey(self, view: View, train: Array) -> None:
        large = (graphs for _, graphs in view.chunks() if graphs.nodes.sizes.max() > self.settings.max_nodes)
        capped = sum(int(self.merged(graphs).capped.sum()) for graphs in large)
        self.facts |= {"cap": "max_nodes", "capped": capped}

    def merged(self, graphs: Graphs) -> Merged:
        nodes, (source, target) = graphs.nodes, graphs.edges
        row = np.arange(len(nodes.owner))
        leaf = (nodes["in_degree"] == 1) & (nodes["out_degree"] == 0) & (nodes["depth"] > 0)
        anchor = row.copy()
        anchor[target[leaf[target]]] = source[leaf[target]]
        example, sort = distinct(anchor, leaf, self.leaf_sort(graphs))
        np.minimum.at(example, sort, row)
        copies = np.bincount(example[sort], minlength=len(row))

        before = offsets_of(copies > 0)
        kept = (copies > 0) & (before[:-1] - before[nodes.offsets[nodes.owner]] < self.settings.max_nodes)
        place, joined = np.cumsum(kept) - 1, kept[source] & kept[target]
        return Merged(
            Ragged.group(nodes.owner[kept], len(graphs), row=row[kept], copies=copies[kept]),
            place[source[joined]],
            place[target[joined]],
            np.diff(before[nodes.offsets]) > self.settings.max_nodes,
        )
