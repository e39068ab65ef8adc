"""CasFlow: wavelet and global embeddings of each event's user, read by Bi-GRUs beside two VAEs and a normalising flow.

Xu, Zhou, Zhang, Liu and Trajcevski, "CasFlow: Exploring Hierarchical Structures and Propagation Uncertainty for
Cascade Prediction", TKDE 2021. docs/rivals.md lists the departures.

    x_i = BatchNorm([1 − t_i / window ‖ wavelets of i's user in the cascade ‖ that user in the global graph])
    z_i ~ N(μ(x_i), σ(x_i)),  z ~ N(μ(g), σ(g)) with g = GRU(z_1 … z_n)_n,  z' = flows(z)
    y = MLP([z' ‖ BiGRU(BiGRU(x))'s last states])
    loss = (y − wanted)² + |x − linear(z_i)|² + |z_i − linear(GRU(z' … z'))|² + KL(z_i) + KL(z) − 0.1 log det ∂z'/∂z
"""

import math

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, mse_loss, normalize, softplus

from cassubts.model.defaults import CasFlowSettings
from cassubts.model.neural.batch import Batch, Encoded
from cassubts.model.neural.layers import perceptron
from cassubts.model.neural.recurrent import Levels, bigru_states, gru_states
from cassubts.model.rivals.earliest import OnEarliestEvents
from cassubts.model.rivals.users import UNKNOWN
from cassubts.pipeline.ragged import Array, Graphs, Ragged, neighbours
from cassubts.pipeline.shards.view import View

POINTS = 10
WAVELETS = 4 * POINTS - 1
_CELLS_AT_ONCE = 1 << 18


class CasFlow(OnEarliestEvents):
    defaults = CasFlowSettings()
    settings: CasFlowSettings

    def survey(self, view: View, train: Array) -> None:
        """The global graph joins the users of the vocabulary by their edges inside the training cascades' windows."""
        super().survey(view, train)
        pairs = []
        for _, graphs in view.take(train).chunks(True):
            source, target = self.user_numbers(graphs).astype(np.int64)[np.stack(graphs.edges)]
            pairs.append(np.stack([source, target])[:, (source != UNKNOWN) & (target != UNKNOWN)])
        near, far = neighbours(*np.concatenate(pairs, 1))
        self.fitted["global"] = global_embedding(near, far, len(self.fitted["vocabulary"]) + 1, self.settings.user_size)

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        nodes, events, edges = self.earliest(graphs)
        return {
            "nodes": Ragged(nodes.offsets, {"user": nodes["user"], "wavelets": wavelets(nodes, edges)}),
            "events": Ragged(events.offsets, {"node": events["target"], "time": events["time"]}),
        }

    def build(self, outputs: int) -> nn.Module:
        return Network(self.fitted["global"], self.settings, outputs)

    def loss(self, batch: Batch, wanted: Tensor) -> Tensor:
        predicted, penalty = self.network(batch, with_penalty=True)
        return mse_loss(predicted, wanted) + penalty


def global_embedding(near: Array, far: Array, users: int, size: int) -> Array:
    """Return [users, size]: U √Σ of the matrix below, with rows of length 1. A user with no edge gets 0.

    M_ij = log P_ij − log q_j on each edge, where P is the adjacency matrix with rows that sum to 1, and q_j is in
    proportion to (Σ_i P_ij)^0.75.
    """
    vectors, degree = np.zeros((users, size), np.float32), np.bincount(near, minlength=users)
    if len(near):
        noise = np.bincount(far, 1 / degree[near], users) ** 0.75
        values = -np.log(degree[near] * noise[far] / noise.sum())
        matrix = torch.sparse_coo_tensor(
            torch.tensor(np.stack([near, far])), torch.tensor(values), (users, users), check_invariants=True
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            left, strength, _ = torch.svd_lowrank(matrix, min(size + 10, users), niter=5)
        vectors[:, :users] = normalize(left[:, :size] * strength[:size].sqrt(), eps=1e-6).numpy()
    return vectors * (degree > 0)[:, None]


def wavelets(nodes: Ragged, edges: Ragged) -> Array:
    """Return GraphWave's embedding, [nodes, WAVELETS]. Cascades of one size are worked together."""
    embedding = np.empty((nodes.offsets[-1], WAVELETS), np.float32)
    for size in np.unique(nodes.sizes):
        alike = np.flatnonzero(nodes.sizes == size)
        for cascades in np.array_split(alike, min(math.ceil(len(alike) * size**2 / _CELLS_AT_ONCE), len(alike))):
            own, weights = edges.take(cascades), np.zeros((len(cascades), size, size))
            weights[own.owner, own["source"], own["target"]] = 1 - own["time"]
            embedding[nodes.rows_of(cascades)] = _characteristic(torch.from_numpy(np.maximum(weights, weights.mT)))
    return embedding


def _characteristic(weights: Tensor) -> Array:
    """Each node's mean of exp(i u ψ) at ten u from 0 to 100, for two heat kernels ψ = exp(−s L). Column 0 is cut."""
    size, degree = weights.shape[1], weights.sum(2, keepdim=True)
    scaling = torch.where(degree > 0, degree.rsqrt(), 0)
    values, vectors = (each.float() for each in torch.linalg.eigh(torch.eye(size) - scaling * weights * scaling.mT))
    means = []
    for scale in -np.log([0.95, 0.80]) * math.sqrt(size / 2):
        heat = vectors * (-scale * values).exp().unsqueeze(1) @ vectors.mT
        angle = heat * (heat > 1e-4 / size) * (100 / (POINTS - 1))
        turn = torch.complex(angle.cos(), angle.sin())
        wave = torch.ones_like(turn)
        means += [wave.mean(1), *(wave.mul_(turn).mean(1) for _ in range(POINTS - 1))]
    return torch.view_as_real(torch.stack(means, 2)).view(-1, 4 * POINTS)[:, 1:].numpy()


class Network(nn.Module):
    users: Tensor

    def __init__(self, users: Array, settings: CasFlowSettings, outputs: int) -> None:
        super().__init__()
        self.register_buffer("users", torch.tensor(users), persistent=False)
        inputs, width, latent = 1 + WAVELETS + settings.user_size, settings.width, max(settings.width // 2, 1)
        self.norm = nn.BatchNorm1d(inputs, eps=1e-3)
        self.node_encoder = Gaussian(inputs, latent)
        self.node_decoder = nn.Linear(latent, inputs)
        self.cascade_gru, self.cascade_encoder = nn.GRU(latent, width), Gaussian(width, latent)
        self.flows = PlanarFlows(latent, settings.flows)
        self.decoder_gru, self.cascade_decoder = nn.GRU(latent, width), nn.Linear(width, latent)
        self.first = nn.GRU(inputs, 2 * width, bidirectional=True)
        self.second = nn.GRU(4 * width, width, bidirectional=True)
        self.head = perceptron(latent + 2 * width, width, outputs)

    def forward(self, batch: Batch, with_penalty: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        events, x = batch["events"], self.inputs(batch)
        ways, first, last = Levels.of_sequences(events.bounds, x.device), events.offsets[:-1], events.offsets[1:] - 1
        nodes, node_divergence = self.node_encoder(x)
        cascade, divergence = self.cascade_encoder(gru_states(self.cascade_gru.parameters(), nodes, ways[0])[last])
        cascade, log_determinant = self.flows(cascade)
        lower = bigru_states(self.first.parameters(), x, ways)
        onward, backward = bigru_states(self.second.parameters(), lower, ways).chunk(2, 1)
        predicted = self.head(torch.cat([cascade, onward[last], backward[first]], 1))
        if not with_penalty:
            return predicted
        decoded = gru_states(self.decoder_gru.parameters(), cascade.index_select(0, events.owner), ways[0])
        errors = mse_loss(self.node_decoder(nodes), x) + mse_loss(self.cascade_decoder(decoded), nodes)
        return predicted, errors + node_divergence + divergence - 0.1 * log_determinant.mean()

    def inputs(self, batch: Batch) -> Tensor:
        nodes, events, norm = batch["nodes"], batch["events"], self.norm
        node = events.pointing("node", nodes)
        local, user = nodes["wavelets"].index_select(0, node), nodes["user"].index_select(0, node)
        x = torch.cat([1 - events["time"].unsqueeze(1), local, self.users.index_select(0, user)], 1)
        if len(x) > 1:
            return norm(x)
        return batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)  # no spread


class Gaussian(nn.Linear):
    """A VAE's encoder. Returns a sample in training and else the mean, and the mean KL divergence from N(0, 1)."""

    def __init__(self, inputs: int, latent: int) -> None:
        super().__init__(inputs, 2 * latent)

    def forward(self, input: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        mean, log_variance = super().forward(input).chunk(2, 1)
        spread = (log_variance / 2).exp()
        divergence = (mean * mean + spread * spread - log_variance - 1).mean() / 2
        return mean + spread * torch.randn_like(mean) if self.training else mean, divergence


class PlanarFlows(nn.Module):
    """z -> z + û tanh(w · z + b), several times over. û is u moved so that w · û > −1, which keeps a step invertible.

    Shapes: [cascades, latent] -> the same, and the log-determinant of the whole map, [cascades].
    """

    def __init__(self, latent: int, flows: int) -> None:
        super().__init__()
        self.w, self.u = (nn.Parameter(torch.randn(flows, latent) / latent**0.5) for _ in range(2))
        self.b = nn.Parameter(torch.zeros(flows))

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor]:
        product = (self.w * self.u).sum(1, keepdim=True)
        slope = softplus(product) - 1
        moved = self.u + (slope - product) * self.w / self.w.square().sum(1, keepdim=True).clamp(min=1e-12)
        bends = []
        for w, u, b in zip(self.w, moved, self.b, strict=True):
            bends.append((z @ w + b).tanh())
            z = torch.addr(z, bends[-1], u)
        return z, (1 + (1 - torch.stack(bends).square()) * slope + 1e-7).log().sum(0)
