"""Degrees and PageRank of every node, for one large graph or many small ones at once."""

import numpy as np
from scipy.sparse import csr_array

from cassubts.pipeline.ragged import Array

MEASURES = ("in", "out", "total", "mutual", "pagerank")
DAMPING = 0.85
_NEGLIGIBLE = 1e-8  # of the one visit with which each node starts


def centrality(source: Array, target: Array, offsets: Array) -> dict[str, Array]:
    """Return each of `MEASURES` for every node.

    Graph `g` has the nodes `offsets[g]` to `offsets[g + 1]`, and no edge joins two graphs. A repeated edge counts
    once, and one from a node to itself not at all. `total` is in plus out; `mutual` counts neighbours joined both
    ways. PageRank flows from source to target and sums to 1 in each graph, whatever other graphs come with it.
    """
    nodes = int(offsets[-1])
    outward = csr_array((source != target, (source, target)), shape=(nodes, nodes))
    outward.eliminate_zeros()
    inward = outward.T.tocsr()
    in_degree, out_degree = np.diff(inward.indptr), np.diff(outward.indptr)
    mutual = np.diff(inward.multiply(outward).tocsr().indptr)
    del outward
    pagerank = _pagerank(inward, out_degree, np.diff(offsets))
    return dict(zip(MEASURES, (in_degree, out_degree, in_degree + out_degree, mutual, pagerank), strict=True))


def _pagerank(inward: csr_array[np.bool_, tuple[int, int]], out_degree: Array, sizes: Array) -> Array:
    """Count the visits of walks that start once at every node, and stop by chance or at a dead end.

    Teleporting and leaving a dead end both restart a walk evenly within its graph, so PageRank is each node's share
    of its graph's visits. On a tree the walks end after as many steps as it is deep.
    """
    passed_on = DAMPING / np.maximum(out_degree, 1)
    step = csr_array((passed_on[inward.indices], inward.indices, inward.indptr), shape=inward.shape)
    walking, visits = np.ones(len(out_degree)), np.zeros(len(out_degree))
    while walking.any():
        visits += walking
        walking = np.asarray(step @ walking)
        walking[walking < _NEGLIGIBLE] = 0
    graph = np.repeat(np.arange(len(sizes)), sizes)
    return visits / np.bincount(graph, visits)[graph]
