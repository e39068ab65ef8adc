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

from collections.abc import Callable

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.defaults import CasCNSettings
from cassubts.model.neural.batch import Batch, Encoded
from cassubts.model.neural.layers import perceptron, sparse_product, tanh, weighted_sum
from cassubts.model.rivals.leaves import Merged, OnMergedGraph
from cassubts.pipeline.ragged import Array, Graphs, Ragged, interval_of, tally

ALPHA = 0.95
COLUMNS = 12


class CasCN(OnMergedGraph):
    defaults = CasCNSettings()
    settings: CasCNSettings

    def leaf_sort(self, graphs: Graphs) -> Array:
        """A leaf's row of X_t is empty whenever it arrives, so all those of one parent are alike."""
        return np.zeros(len(graphs.nodes.owner), bool)

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        merged = self.merged(graphs)
        return {**_laplacian(merged), "signal": self._signal(graphs, merged.nodes)}

    def build(self, outputs: int) -> nn.Module:
        return Network(min(self.settings.snapshots, self.protocol.window), self.settings, outputs)

    def _signal(self, graphs: Graphs, nodes: Ragged) -> Ragged:
        """Return what each snapshot adds to X."""
        events, first = graphs.events, graphs.events["first"]
        place = np.full(len(graphs.nodes.owner), -1)
        place[nodes["row"]] = np.arange(len(nodes.owner)) - nodes.offsets[nodes.owner]
        node = place[graphs.edges[0]]
        snapshot = interval_of(events["time"][first], self.settings.snapshots, self.protocol.window)
        column = np.minimum(np.frexp(events["target"][first])[1], COLUMNS - 1)
        kept = node >= 0
        owner = events.owner[first][kept]
        return tally(len(graphs), owner, None, node=node[kept], snapshot=snapshot[kept], column=column[kept])


def _laplacian(merged: Merged) -> dict[str, Ragged]:
    """Return Φ^½ P Φ^-½, which is −Δ̃, as weighted edges plus the outer product of `jump` and `landing`."""
    nodes, source, target = merged.nodes, merged.source, merged.target
    copies = nodes["copies"]
    children = np.bincount(source, copies[target], len(copies))
    step = ALPHA / children[source]
    root = np.sqrt(_stationary(source, target, step, len(copies)))
    columns = {
        "copies": copies,
        "jump": (np.where(children > 0, 1 - ALPHA, 1) * root).astype(np.float32),
        "landing": (copies / root / np.bincount(nodes.owner, copies)[nodes.owner]).astype(np.float32),
    }
    weight = step * copies[target] * root[source] / root[target]
    return {"nodes": Ragged(nodes.offsets, columns), "edges": merged.edges(source, target, weight)}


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
        terms = chebyshev(added.cumsum(1).log1p().flatten(1), laplacian, self.order)
        signals = terms.view(len(nodes), self.order, -1, COLUMNS).permute(2, 0, 1, 3).flatten(2)
        weights = self.gates.weight.view(4 * self.width, self.order, -1).split([COLUMNS, self.width], 2)
        on_signal, on_hidden = (each.flatten(1).T for each in weights)
        hidden = cell = decayed = added.new_zeros(len(nodes), self.width)
        for snapshot, (x, decay) in enumerate(zip(signals, self.decay, strict=True)):
            gates = torch.addmm(self.gates.bias, x, on_signal)
            if snapshot:
                gates.addmm_(chebyshev(hidden, laplacian, self.order), on_hidden)
            gates, candidate = gates.split([3 * self.width, self.width], 1)
            admit, keep, show = gates.sigmoid().chunk(3, 1)
            cell = (keep * cell).addcmul_(admit, tanh(candidate))
            hidden = show * tanh(cell)
            decayed = decayed.addcmul(decay, hidden)
        return self.head(weighted_sum(decayed, nodes["copies"], nodes.owner, len(batch)).asinh())


def scaled_laplacian(batch: Batch) -> Callable[[Tensor], Tensor]:
    """Return x -> Δ̃ x, for x of [nodes, channels]."""
    nodes, edges = batch["nodes"], batch["edges"]
    near, far = edges.pointing("near", nodes), edges.pointing("far", nodes)
    step, landing, jump = -edges["weight"][None], nodes["landing"][None], -nodes["jump"][:, None]
    every = torch.arange(len(nodes), device=near.device)

    def apply(x: Tensor) -> Tensor:
        anywhere = sparse_product(nodes.owner, every, landing, x, len(batch)).squeeze(0).index_select(0, nodes.owner)
        return sparse_product(near, far, step, x, len(nodes)).squeeze(0).addcmul(jump, anywhere)

    return apply


def chebyshev(x: Tensor, laplacian: Callable[[Tensor], Tensor], order: int) -> Tensor:
    """Return T_0(Δ̃) x to T_{order − 1}(Δ̃) x, side by side."""
    terms = [x]
    for k in range(1, order):
        terms.append(laplacian(x) if k == 1 else 2 * laplacian(terms[-1]) - terms[-2])
    return torch.cat(terms, 1)
