"""CasSeqGCN: a GCN on each snapshot, dynamic routing over its nodes, and an LSTM over the snapshots.

Wang, Wang, Ran, Michalski and Jia, "CasSeqGCN: Combining Network Structure and Temporal Sequence to Predict
Information Cascades", arXiv:2110.06836. Every snapshot has the whole observed graph, and only the states change.

    x = [is the node active yet, in-degree, out-degree]
    H' = ReLU(D^-½ (A + I) D^-½ H W)                      twice, with A undirected
    u_i = W h_i,  b_i = 0;  then three times:  v = Σ softmax(b)_i u_i,  b_i = cos(u_i, v)
    y = MLP(LSTM(v_1 … v_T)_T)

docs/rivals.md lists the departures.
"""

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.defaults import GraphSettings
from cassubts.model.neural.batch import Batch, Encoded, RaggedTensors
from cassubts.model.neural.layers import perceptron
from cassubts.model.neural.sparse import sparse_product
from cassubts.model.rivals.leaves import OnMergedGraph
from cassubts.pipeline.ragged import Array, Graphs, Ragged, interval_of, neighbours

ROUTINGS = 3


class CasSeqGCN(OnMergedGraph):
    defaults = GraphSettings()
    cpu_rows = 3 << 12

    def leaf_sort(self, graphs: Graphs) -> Array:
        return interval_of(graphs.nodes["time"], self.settings.snapshots, self.protocol.window)

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        merged = self.merged(graphs)
        row, copies = merged.nodes["row"], merged.nodes["copies"]
        near, far = neighbours(merged.source, merged.target)
        degree = 1 + np.bincount(near, copies[far], len(row))
        columns = {
            "copies": copies,
            "since": self.leaf_sort(graphs)[row],
            "degrees": np.column_stack([graphs.nodes["in_degree"][row], graphs.nodes["out_degree"][row]]),
            "loop": (1 / degree).astype(np.float32),
        }
        edges = merged.edges(near, far, copies[far] / np.sqrt(degree[near] * degree[far]))
        return {"nodes": Ragged(merged.nodes.offsets, columns), "edges": edges}

    def build(self, outputs: int) -> nn.Module:
        return Network(min(self.settings.snapshots, self.protocol.window), self.settings.width, outputs)


class Network(nn.Module):
    def __init__(self, snapshots: int, width: int, outputs: int) -> None:
        super().__init__()
        self.snapshots = snapshots
        self.first, self.second = nn.Linear(3, width), nn.Linear(width, width)
        self.vote = nn.Linear(width, width, bias=False)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.head = perceptron(width, width, outputs)

    def forward(self, batch: Batch) -> Tensor:
        nodes = batch["nodes"]
        active = nodes["since"][:, None] <= torch.arange(self.snapshots, device=nodes.owner.device)
        x = torch.cat([active[..., None], nodes["degrees"][:, None].expand(-1, self.snapshots, -1)], 2).float()
        x = self.first(propagate(x, batch).log1p()).relu_()
        x = self.second(propagate(x, batch)).relu_()
        return self.head(self.lstm(route(self.vote(x), nodes))[0][:, -1])


def propagate(x: Tensor, batch: Batch) -> Tensor:
    """Return D^-½ (A + I) D^-½ x, for x of [nodes, snapshots, channels]."""
    nodes, edges = batch["nodes"], batch["edges"]
    near, far = edges.pointing("near", nodes), edges.pointing("far", nodes)
    heard = sparse_product(near, far, edges["weight"], x.flatten(1), len(nodes)).view_as(x)
    return heard.addcmul(x, nodes["loop"][:, None, None])


def route(votes: Tensor, nodes: RaggedTensors) -> Tensor:
    """Dynamic routing: [nodes, snapshots, width] -> [cascades, snapshots, width]."""

    def pool(weight: Tensor) -> Tensor:
        total = weight.new_zeros(len(nodes.sizes), *weight.shape[1:]).index_add_(0, nodes.owner, weight)
        return votes.new_zeros(len(total), *votes.shape[1:]).index_add_(0, nodes.owner, votes * weight) / total

    copies, length = nodes["copies"][:, None, None].float(), votes.norm(dim=2, keepdim=True).clamp(min=1e-8)
    pooled = pool(copies)
    for _ in range(ROUTINGS - 1):
        direction = nn.functional.normalize(pooled, dim=2).index_select(0, nodes.owner)
        pooled = pool(copies * ((votes * direction).sum(2, keepdim=True) / length).exp())
    return pooled
