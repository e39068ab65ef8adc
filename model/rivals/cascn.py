"""CasCN: Chebyshev convolution on the directed cascade Laplacian inside an LSTM, with a learned time decay.

Chen, Zhou, Zhang, Trajcevski, Zhong and Zhang, "Information Diffusion Prediction via Recurrent Cascades
Convolution", ICDE 2019. X_t is snapshot t's adjacency matrix, with a loop on the root.

    P = α D⁻¹ A + (1 − α) / n          a node with no children jumps anywhere; φ is P's stationary distribution
    Δ = Φ^½ (I − P) Φ^-½,  Δ̃ = 2 Δ / λmax − I, with λmax taken as 2
    W ∗ X = Σ_k T_k(Δ̃) X W_k          for k < `order`
    i, f, o, g = W ∗ X_t + U ∗ h_{t−1} + b;  c_t = σ(f) c_{t−1} + σ(i) tanh(g);  h_t = σ(o) tanh(c_t)
    y = MLP(Σ_t λ_t Σ_nodes h_t)

P is kept as its edges and one rank-one term, so no matrix is ever made.

docs/rivals.md lists the departures.
"""

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.defaults import CasCNSettings
from cassubts.model.neural.batch import Batch, Encoded, RaggedTensors
from cassubts.model.neural.layers import perceptron
from cassubts.model.neural.lstm import lstm_step
from cassubts.model.neural.sparse import Map, Sparse, linear_map
from cassubts.model.rivals.leaves import OnMergedGraph
from cassubts.pipeline.ragged import Array, Graphs, Ragged, distinct, interval_of, tally

ALPHA = 0.95
COLUMNS = 12


class CasCN(OnMergedGraph):
    defaults = CasCNSettings()
    settings: CasCNSettings
    cpu_rows = 5 << 12

    def leaf_sort(self, graphs: Graphs) -> Array:
        """A leaf's row of X_t is empty whenever it arrives, so all those of one parent are alike."""
        return np.zeros(len(graphs.nodes.owner), bool)

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        """Give Φ^½ P Φ^-½, which is −Δ̃, as weighted edges plus the outer product of `jump` and `landing`."""
        merged = self.merged(graphs)
        nodes, source, target = merged.nodes, merged.source, merged.target
        row, copies = nodes["row"], nodes["copies"]
        children = np.bincount(source, copies[target], len(row))
        step = ALPHA / children[source]
        root = np.sqrt(_stationary(source, target, step, len(row)))
        weight = step * copies[target] * root[source] / root[target]

        # The state of a node with no children depends on its φ alone, so those of different parents may merge too.
        childless = (graphs.nodes["out_degree"][row] == 0) & (graphs.nodes["depth"][row] > 0)
        kept, place = distinct(nodes.owner, childless, np.where(childless, root.astype(np.float32).view(np.int32), row))
        copies, root, owner = np.bincount(place, copies), root[kept], nodes.owner[kept]
        nodes = Ragged.group(
            owner,
            len(graphs),
            copies=copies.astype(np.int64),
            jump=(np.where(children[kept] > 0, 1 - ALPHA, 1) * root).astype(np.float32),
            landing=(copies / root / np.bincount(owner, copies)[owner]).astype(np.float32),
        )
        edges = merged._replace(nodes=nodes).edges(place[source], place[target], weight)
        return {"nodes": nodes, "edges": edges, "signal": self._signal(graphs, row[kept], nodes)}

    def build(self, outputs: int) -> nn.Module:
        return Network(min(self.settings.snapshots, self.protocol.window), self.settings, outputs)

    def _signal(self, graphs: Graphs, row: Array, nodes: Ragged) -> Ragged:
        """Return what each snapshot adds to X."""
        events, first = graphs.events, graphs.events["first"]
        place = np.full(len(graphs.nodes.owner), -1)
        place[row] = np.arange(len(nodes.owner)) - nodes.offsets[nodes.owner]
        node = place[graphs.edges[0]]
        snapshot = interval_of(events["time"][first], self.settings.snapshots, self.protocol.window)
        column = np.minimum(np.frexp(events["target"][first])[1], COLUMNS - 1)
        kept = node >= 0
        owner = events.owner[first][kept]
        return tally(len(graphs), owner, None, node=node[kept], snapshot=snapshot[kept], column=column[kept])


def _stationary(source: Array, target: Array, step: Array, size: int) -> Array:
    """Return φ up to a factor for each cascade. Jumps land evenly, so it is the sum of 1 (α D⁻¹ A)^k over all k."""
    total = np.ones(size)
    arriving: Array = np.ones(size)
    while len(source):
        flow = arriving[source] * step
        moving = flow > 1e-9
        source, target, step = source[moving], target[moving], step[moving]
        arriving = np.bincount(target, flow[moving], size)
        total += arriving
    return total


class Network(nn.Module):
    def __init__(self, snapshots: int, settings: CasCNSettings, outputs: int) -> None:
        super().__init__()
        self.order, self.width = settings.order, settings.width
        self.gates = nn.Linear(self.order * (COLUMNS + self.width), 4 * self.width)
        self.decay = nn.Parameter(torch.full([snapshots], 1 / snapshots))
        self.head = perceptron(self.width, self.width, outputs)

    def forward(self, batch: Batch) -> Tensor:
        nodes, signal, laplacian = batch["nodes"], batch["signal"], scaled_laplacian(batch)
        added = self.decay.new_zeros(len(nodes), len(self.decay), COLUMNS)
        added[signal.pointing("node", nodes), signal["snapshot"], signal["column"]] = signal["count"].float()
        added[nodes.offsets[:-1], 0, 0] += 1
        terms = chebyshev(added.cumsum(1).log1p_().flatten(1), laplacian, self.order)
        by_input = self.gates.weight.view(4 * self.width, self.order, -1).split([COLUMNS, self.width], 2)
        weight = torch.cat([self.gates.bias[:, None], *(each.flatten(1) for each in by_input)], 1)
        weight = torch.cat([weight[: 3 * self.width], 2 * weight[3 * self.width :]]).T
        ones, copies = added.new_ones(len(nodes), 1), _over_cascades(nodes, nodes["copies"].float())
        total = linear_map(lambda x: copies @ x, lambda x: copies.T @ x)
        hidden = cell = added.new_zeros(len(nodes), self.width)
        totals = []
        for snapshot, x in enumerate(zip(*(each.split(COLUMNS, 1) for each in terms), strict=True)):
            states = chebyshev(hidden, laplacian, self.order) if snapshot else []
            hidden, cell = lstm_step(weight, cell, [ones, *x], states)
            totals.append(total(hidden))
        return self.head((torch.stack(totals, 2) @ self.decay).asinh())


def scaled_laplacian(batch: Batch) -> Map:
    """Return x -> Δ̃ x, for x of [nodes, channels]."""
    nodes, edges = batch["nodes"], batch["edges"]
    step = Sparse(edges.pointing("near", nodes), edges.pointing("far", nodes), -edges["weight"], len(nodes), len(nodes))
    jump, landing = _over_cascades(nodes, -nodes["jump"]), _over_cascades(nodes, nodes["landing"])
    return linear_map(
        lambda x: (step @ x).add_(jump.T @ (landing @ x)), lambda x: (step.T @ x).add_(landing.T @ (jump @ x))
    )


def _over_cascades(nodes: RaggedTensors, weight: Tensor) -> Sparse:
    """Return the matrix that sums each cascade's nodes with these weights."""
    return Sparse(nodes.owner, torch.arange(len(nodes), device=weight.device), weight, len(nodes.sizes), len(nodes))


def chebyshev(x: Tensor, laplacian: Map, order: int) -> list[Tensor]:
    """Return T_0(Δ̃) x to T_{order − 1}(Δ̃) x."""
    terms = [x]
    for k in range(1, order):
        terms.append(laplacian(x) if k == 1 else 2 * laplacian(terms[-1]) - terms[-2])
    return terms
