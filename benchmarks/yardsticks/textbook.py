"""Print how many cascades a second CasSubTS trains on when it is written the usual torch-geometric way.

    python -m benchmarks.yardsticks.textbook SHARDS BATCH_SIZE

A `Data` object a cascade, a `DataLoader`, and stock layers that work node by node. It first takes the weights of our
network and checks that the outputs are equal. Graphs are built before the clock starts. Only `--sampling window`.
"""

import sys
import time
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu, mse_loss
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv, global_add_pool, global_mean_pool
from torch_geometric.utils import softmax, to_undirected

from cassubts.model.cassubts import CasSubTS
from cassubts.model.target import targets
from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.shards import Shards

SETTINGS = CasSubTS.defaults
MOST_CASCADES = 6500


class Cascade(Data):
    """The observed graph, with a row for each node of each snapshot in the `member_` attributes."""

    def __inc__(self, key: str, *others: Any, **options: Any) -> Any:
        return len(self.counts) if key == "member_snapshot" else super().__inc__(key, *others, **options)


def cascade(graph: Graphs, window: int, y: float) -> Cascade:
    nodes, events, members, steps = graph.nodes, graph.events, graph.changes, graph.snapshots[0]
    step = nodes["time"].astype(np.int64) * SETTINGS.time_steps // window
    own = np.column_stack([(2 * step + 1) / SETTINGS.time_steps - 1, nodes["depth"]])
    size, edges = (np.bincount(members["step"], each, steps) for each in (None, members["in_degree"]))
    total = np.bincount(events["step"], events["counted"], steps).cumsum()

    def floats(*columns: Array) -> Tensor:
        return torch.tensor(np.column_stack(columns), dtype=torch.float32)

    return Cascade(
        x=floats(own, nodes["in_degree"], nodes["out_degree"]),
        edge_index=to_undirected(torch.tensor(np.stack(graph.edges)), num_nodes=len(own)),
        member_index=torch.tensor(members["node"]).long(),
        member_x=floats(own[members["node"]], members["in_degree"], members["out_degree"]),
        member_snapshot=torch.tensor(members["step"]).long(),
        counts=floats(np.log1p(size) - 2, np.log1p(total) - 3, np.log1p(edges / np.maximum(size, 1))),
        y=torch.tensor([[y]], dtype=torch.float32),
    )


class Network(nn.Module):
    @torch.no_grad()
    def __init__(self, ours: Any) -> None:
        super().__init__()
        ours = deepcopy(ours)
        self.degree_maps, self.node_score = ours.degree_maps, ours.node_attention.score
        self.gate, self.head = ours.gate, ours.head
        heads, features, width = ours.gat.value.shape
        # GATConv has one map for queries, keys and values. It is wider than its input, so it can give the same scores.
        self.gat, undo = GATConv(features, width, heads, concat=False, bias=False), torch.linalg.pinv(ours.gat.value)
        self.gat.lin.weight.copy_(ours.gat.value.mT.flatten(0, 1))
        self.gat.att_src.copy_((undo @ ours.gat.key @ ours.gat.attend_key).squeeze(2))
        self.gat.att_dst.copy_((undo @ ours.gat.query @ ours.gat.attend_query).squeeze(2))
        self.gru = nn.GRU(ours.gru.onward.input_size, width, batch_first=True, bidirectional=True)
        for weight, same in zip(self.gru.parameters(), ours.gru.parameters(), strict=True):
            weight.copy_(same)

    def forward(self, batch: Any) -> Tensor:
        snapshot, snapshots = batch.member_snapshot, len(batch.counts)
        h = elu(self.gat(self.degree_maps(*batch.x.T), batch.edge_index))
        structure = global_mean_pool(h.index_select(0, batch.member_index), snapshot, snapshots)
        x = self.degree_maps(*batch.member_x.T)
        weight = softmax(3 * (self.node_score(x) / 3).tanh(), snapshot, num_nodes=snapshots)
        steps = torch.cat([global_add_pool(weight * x, snapshot, snapshots), batch.counts], 1)
        structure, steps = (each.unflatten(0, (batch.num_graphs, -1)) for each in (structure, steps))
        channels = torch.cat([structure, self.gru(steps)[0]], 2)
        gate = self.gate(channels.mean(1), channels.amax(1))
        return self.head(torch.cat([gate * channels.mean(1), gate * channels[:, -1]], 1))


def equal_pair(shards: Shards, rows: Array) -> tuple[Network, list[Cascade]]:
    """Return the network and these cascades, having checked that it gives what ours gives."""
    torch.manual_seed(0)
    model, graphs, y = CasSubTS(SETTINGS, shards.protocol, "cpu"), shards.graphs(rows), targets(shards)[rows]
    ours, some = model.build(1).eval(), np.arange(min(len(rows), 512))
    for weight in ours.head.parameters():
        weight.data *= 4  # so that the outputs of an untrained network tell cascades apart
    network = Network(ours).eval()
    cascades = [cascade(graphs.take(np.array([place])), shards.protocol.window, y[place]) for place in range(len(rows))]
    with torch.no_grad():
        expected = ours(model.on_device(shards.view(rows[some])).batch(some))
        torch.testing.assert_close(network(next(iter(DataLoader(cascades, len(some))))), expected, atol=1e-4, rtol=0)
    assert expected.std() > 0.01
    return network, cascades


def cascades_per_second(network: Network, cascades: list[Cascade], batch_size: int) -> float:
    """Return the speed of the quicker of two epochs."""
    optimizer = torch.optim.Adam(
        network.train().parameters(), SETTINGS.learning_rate, weight_decay=SETTINGS.weight_decay
    )
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        for batch in DataLoader(cascades, batch_size, shuffle=True):
            optimizer.zero_grad()
            mse_loss(network(batch), batch.y).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimizer.step()
        seconds.append(time.perf_counter() - began)
    return len(cascades) / min(seconds)


if __name__ == "__main__":
    given = Shards(sys.argv[1])
    chosen = np.random.default_rng(0).permutation(given.rows("train"))[:MOST_CASCADES]
    print(cascades_per_second(*equal_pair(given, chosen), int(sys.argv[2])))
