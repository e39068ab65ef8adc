"""The shards as a torch-geometric dataset, for your own models and PyG's own loader."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from cassubts.model.target import targets
from cassubts.pipeline.ragged import Graphs, Ragged
from cassubts.pipeline.shards import Shards

_FEATURES = ("time", "depth", "in_degree", "out_degree")


def graph_tables(graphs: Graphs, window: int) -> dict[str, Ragged]:
    """Return `nodes` with their `x`, and `edges` with their `ends`, `time` and `step`."""
    nodes, edges = graphs.nodes, graphs.events.where(graphs.events["first"])
    x = np.column_stack([nodes[name] for name in _FEATURES]) / [window, 1, 1, 1]
    ends, time = np.column_stack([edges["source"], edges["target"]]), (edges["time"] / window).astype(np.float32)
    return {
        "nodes": Ragged(nodes.offsets, {"x": x.astype(np.float32)}),
        "edges": Ragged(edges.offsets, {"ends": ends, "time": time, "step": edges["step"]}),
    }


class CascadeDataset(Dataset):
    """The observed graph of each cascade of one split, or of all.

    x:          [nodes, 4]: adoption time as a share of the window, depth, in-degree, out-degree. Node 0 is the root.
    edge_index: [2, edges], from the reposted user to the reposter, each edge once.
    edge_time:  [edges], as a share of the window, and `edge_step`, the snapshot: both of the edge's first use.
    y:          [1], the log growth. Also `growth`, `observed` and `cascade_id`.
    """

    def __init__(
        self, shards: str | Path | Shards, split: str | None = None, transform: Callable[[Data], Data] | None = None
    ) -> None:
        super().__init__(transform=transform)
        shards = shards if isinstance(shards, Shards) else Shards(shards)
        rows = np.arange(len(shards)) if split is None else shards.rows(split)
        self._tables = graph_tables(shards.graphs(rows), shards.protocol.window)
        self._cascades, self._y = shards.cascades[rows], targets(shards)[rows]

    def len(self) -> int:
        return len(self._cascades)

    def get(self, idx: int) -> Data:
        nodes, edges = (table.take(np.array([idx])) for table in self._tables.values())
        cascade = self._cascades.row(int(idx), named=True)
        return Data(
            x=torch.tensor(nodes["x"]),
            edge_index=torch.tensor(edges["ends"].T.copy(), dtype=torch.long),
            edge_time=torch.tensor(edges["time"]),
            edge_step=torch.tensor(edges["step"], dtype=torch.long),
            y=torch.tensor([self._y[idx]], dtype=torch.float32),
            growth=torch.tensor([cascade["growth"]]),
            observed=torch.tensor([cascade["observed"]]),
            cascade_id=cascade["cascade_id"],
        )
