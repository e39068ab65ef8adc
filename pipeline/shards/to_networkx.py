"""One cascade, or one of its snapshots, as a networkx graph."""

import networkx as nx

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import MADE_UP_ROOT, Graphs
from cassubts.pipeline.task.protocol import Sampling


def to_networkx(graphs: Graphs, sampling: Sampling, snapshot: int | None) -> nx.DiGraph[str]:
    """Convert the only cascade of `graphs`. Nodes have `time` and `depth`; edges have the `time` of first use."""
    assert graphs.users is not None
    users, nodes, events = graphs.users.fill_null(MADE_UP_ROOT), graphs.nodes, graphs.events
    chosen = events["source"] != events["target"]
    if snapshot is not None:
        if not 0 <= snapshot < graphs.snapshots[0]:
            raise InputError(f"There is no snapshot {snapshot}: this cascade has 0 to {graphs.snapshots[0] - 1}.")
        chosen &= events["step"] == snapshot if sampling == "window" else events["step"] <= snapshot

    graph: nx.DiGraph[str] = nx.DiGraph()
    if snapshot is None:
        graph.add_nodes_from(users)
    source, target, time = (events[name][chosen][::-1] for name in ("source", "target", "time"))  # earliest last
    graph.add_weighted_edges_from(zip(users[source], users[target], time.tolist(), strict=True), weight="time")
    for name in ("time", "depth"):
        nx.set_node_attributes(graph, dict(zip(users, nodes[name].tolist(), strict=True)), name)
    return graph
