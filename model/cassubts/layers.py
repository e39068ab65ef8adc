"""The layers of CasSubTS, in the order of the paper's equations."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from cassubts.model.neural.batch import RaggedTensors
from cassubts.model.neural.layers import Standardise, tanh
from cassubts.model.neural.recurrent import Levels, bigru_states
from cassubts.model.neural.sparse import attend, sparse_product
from cassubts.pipeline.ragged import Array

Ridge = dict[str, Array]
"""What `fit_ridge` returns."""

_LIMIT = 3.0


class DegreeMaps(nn.Module):
    """A node's own features, joined with learned maps of its degrees (eq. 12-13).

        X = [time, log(1 + depth), is root] ⊕ f_in(in-degree) ⊕ f_out(out-degree),  f(d) = tanh(w log(1 + d) + b)

    Shapes: four of [nodes] -> [nodes, 3 + 2 size].
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.map_in, self.map_out = nn.Linear(1, size), nn.Linear(1, size)
        self.width = 3 + 2 * size

    def forward(self, time: Tensor, depth: Tensor, in_degree: Tensor, out_degree: Tensor) -> Tensor:
        own = torch.stack([time, depth.log1p(), (depth == 0).float()])
        maps = (self.map_in, in_degree), (self.map_out, out_degree)
        mapped = [torch.addcmul(f.bias.unsqueeze(1), f.weight, degree.log1p()) for f, degree in maps]
        return torch.cat([own, tanh(torch.cat(mapped))]).T.contiguous()


class GraphAttention(nn.Module):
    """Multi-head graph attention with separate query, key and value maps, and the heads averaged (eq. 14-20).

        e_ij = LeakyReLU(a · [Q x_i ‖ K x_j])
        α_ij = softmax over j of e_ij
        h_i  = mean over heads of Σ α_ij V x_j

    An edge with count c stands for c neighbours with equal features, which adds log c to its score. All the maps are
    linear, so `a` is folded into Q and K, and V comes after the sum: edges carry only the narrow inputs.

    Shapes: x [J, inputs], centres [I] as rows of x, edges [2, E] (row of x, centre) by centre, count [E] -> [I, width].
    """

    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (_uniform(heads, inputs, width) for _ in range(3))
        self.attend_query, self.attend_key = (_uniform(heads, width, 1) for _ in range(2))

    def forward(self, x: Tensor, centres: Tensor, edges: Tensor, count: Tensor) -> Tensor:
        neighbour, centre = edges
        folded = torch.cat([self.key @ self.attend_key, self.query @ self.attend_query]).squeeze(2)
        keys, queries = (folded @ x.T).chunk(2)
        score = keys.index_select(1, neighbour) + queries.index_select(1, centres.index_select(0, centre))
        mixed = attend(centre, neighbour, leaky_relu(score, 0.2), count, x, len(centres))
        return mixed @ (self.value.flatten(0, 1) / len(self.value))


def _uniform(heads: int, inputs: int, outputs: int) -> nn.Parameter:
    bound = (3 / inputs) ** 0.5
    return nn.Parameter(torch.empty(heads, inputs, outputs).uniform_(-bound, bound))


class NodeAttention(nn.Module):
    """Each node's weight in the average over its snapshot (eq. 21), which `snapshot_mean` normalises.

        w_v = exp(3 tanh(u · x_v / 3))        h = Σ w_v x_v / Σ w_v

    This is a softmax whose scores are softly limited to ±3. It needs no maximum over the snapshot, so a cumulative
    snapshot can be updated from its changes.

    Shapes: [nodes, inputs] -> [nodes].
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.score = nn.Linear(inputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return (_LIMIT * tanh(self.score(x).squeeze(1) / _LIMIT)).exp()


def snapshot_mean(
    x: Tensor, node: Tensor, weight: Tensor, snapshot: Tensor, snapshots: RaggedTensors, cumulative: bool
) -> Tensor:
    """Return Σ w x / Σ w over the nodes of each snapshot, and 0 for an empty one.

    If `cumulative`, the rows are changes and a snapshot also holds those of its cascade's earlier snapshots.
    Running sums do that in linear time, in double precision so that no cascade feels the others.

    Shapes: x [n, width]; node (a row of x), weight and snapshot (sorted), each [rows] -> [snapshots, width].
    """
    total = sparse_product(snapshot, node, weight, x, len(snapshots))
    mass = weight.new_zeros(len(snapshots)).scatter_add_(0, snapshot, weight)
    if cumulative:
        total, mass = (_running(each, snapshots) for each in (total, mass))
    empty = snapshots["size"] == 0
    return total * torch.where(empty, 0, 1 / (mass + empty)).unsqueeze(1)


def _running(x: Tensor, snapshots: RaggedTensors) -> Tensor:
    sums = torch.cat([torch.zeros_like(x[:1]), x]).cumsum(0, dtype=torch.float64)
    return (sums[1:] - sums.index_select(0, snapshots.offsets[snapshots.owner])).float()


class BiGRU(nn.Module):
    """A GRU over each cascade's snapshots in either direction (eq. 22-24).

        h_p = [GRU(x_p, h_(p-1)) ‖ GRU(x_p, h_(p+1))]

    Shapes: [snapshots, inputs] -> [snapshots, 2 hidden].
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.onward, self.backward = nn.GRU(inputs, hidden), nn.GRU(inputs, hidden)

    def forward(self, x: Tensor, snapshots: RaggedTensors) -> Tensor:
        ways = Levels.of_sequences(snapshots.bounds, x.device)
        return bigru_states(self.parameters(), x, ways)


class ChannelGate(nn.Module):
    """Squeeze and excitation (eq. 25-26): a weight from 0 to 1 for each channel, with snapshots as the positions.

        s = σ(MLP(mean over snapshots of F) + MLP(max over snapshots of F))

    Shapes: two of [cascades, channels] -> [cascades, channels].
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 4, 4)
        self.mlp = nn.Sequential(nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels))

    def forward(self, mean: Tensor, most: Tensor) -> Tensor:
        return (self.mlp(mean) + self.mlp(most)).sigmoid()


class Head(nn.Module):
    """An MLP of 64, 32 and 1 (eq. 27). In CasSubTS+ it corrects a ridge regression on the cascade's summary.

        y = MLP(h),  or  y = MLP([h ‖ c]) + c · slope,  where c is the standardised summary and `slope` its ridge fit

    Shapes: fused [cascades, inputs], summary [cascades, counts] -> [cascades, outputs].
    """

    slope: Tensor

    def __init__(self, inputs: int, outputs: int, dropout: float, ridge: Ridge | None = None) -> None:
        super().__init__()
        if ridge is not None:
            self.standardise = Standardise(ridge)
            self.register_buffer("slope", torch.tensor(ridge["slope"], dtype=torch.float32), persistent=False)
            inputs += len(self.slope)
        first = nn.Linear(inputs, 64), nn.ReLU(), nn.Dropout(dropout)
        self.mlp = nn.Sequential(*first, nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, outputs))

    def forward(self, fused: Tensor, summary: Tensor | None = None) -> Tensor:
        if summary is None:
            return self.mlp(fused)
        standard = self.standardise(summary)
        return self.mlp(torch.cat([fused, standard], 1)) + standard @ self.slope
