"""The edges of many observed graphs at once, as rows of their nodes."""

import numpy as np

from cassubts.pipeline.ragged import Array, Graphs, run_starts


def distinct_edges(graphs: Graphs) -> tuple[Array, Array]:
    """Return the source and target of each edge, as rows of `graphs.nodes`."""
    events = graphs.events
    root = graphs.nodes.offsets[events.owner]
    return (events["source"] + root)[events["first"]], (events["target"] + root)[events["first"]]


def neighbours(source: Array, target: Array) -> tuple[Array, Array]:
    """Return each pair of adjacent nodes once in either order, sorted."""
    pairs = np.sort(np.concatenate([source << 32 | target, target << 32 | source]))
    pairs = pairs[run_starts(pairs)]
    return pairs >> 32, pairs & 0xFFFFFFFF
