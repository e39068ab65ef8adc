"""DeepCas: a Bi-GRU over random walks of users, with attention over the walks and their positions.

Li, Ma, Guo and Mei, "DeepCas: an End-to-end Predictor of Information Cascades", WWW 2017, in its "deg" variant: a
walk starts at, and steps to, a node with probability in proportion to its out-degree in the cascade plus 0.01.

    h_ki = BiGRU(the users of walk k)_i
    a = p^log2(nodes + 1)                                  p is learned, so larger cascades draw on more walks
    y = MLP(Σ_k (1 − a)^⌊k / 5⌋ a Σ_i softmax(λ)_i h_ki)

The model sees no times. Walks of a cascade that have the same users (all unknown ones count as one) are run once.

docs/rivals.md lists the departures.
"""

import math

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.defaults import DeepCasSettings
from cassubts.model.interface import Fitting
from cassubts.model.neural.batch import Batch, Encoded
from cassubts.model.neural.layers import perceptron
from cassubts.model.rivals.paths import merge_paths, pool_paths
from cassubts.model.rivals.users import SlowEmbedding, WithUsers
from cassubts.pipeline.ragged import Array, Graphs, Ragged, distinct, narrow, offsets_of
from cassubts.pipeline.shards.view import Labels, View

WALKS_A_ROUND = 5
ENDED = -1
_STEPS_AT_ONCE = 1 << 21


class DeepCas(WithUsers):
    defaults = DeepCasSettings()
    settings: DeepCasSettings
    cpu_rows = 3 << 16

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        shape = self.settings.walks, self.settings.walk_length
        self.fitted["dice"] = np.random.default_rng(fitting.seed).random(shape)
        super().fit(view, labels, fitting)

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        uniform, user = self.fitted["dice"], np.append(self.user_numbers(graphs), np.int32(ENDED))
        walker, tables, drawn = Walker(graphs), [], []
        for some in np.array_split(np.arange(len(graphs)), math.ceil(len(graphs) * uniform.size / _STEPS_AT_ONCE)):
            users, owner = user[walker.walk(some, uniform)], np.repeat(np.arange(len(some)), len(uniform))
            example, number = distinct(owner, *(step - ENDED for step in users))
            walks = Ragged.group(owner[example], len(some))
            tables.append(
                {
                    "walks": walks,
                    **{name: _narrowed(table) for name, table in _steps(walks, users[:, example].T).items()},
                }
            )
            drawn.append((number - walks.offsets[owner]).astype(np.int16).reshape(len(some), len(uniform)))
        joined = {name: Ragged.concat([each[name] for each in tables]) for name in tables[0]}
        return {**joined, "drawn": np.concatenate(drawn), "nodes": graphs.nodes.sizes}

    def build(self, outputs: int) -> nn.Module:
        embedding = SlowEmbedding(len(self.fitted["vocabulary"]), self.settings.user_size, self.settings.user_rate)
        return Network(embedding, self.settings, outputs)


def _steps(walks: Ragged, users: Array) -> dict[str, Ragged]:
    """Return a row for each step of each walk, and the paths that the GRU has read by then in either direction."""
    walk, position = np.nonzero(users != ENDED)
    owner, user, row = walks.owner[walk], users[walk, position], np.arange(len(walk))
    left = np.bincount(walk)[walk] - 1 - position
    onward, begun = merge_paths(len(walks), owner, user, position, row - (position > 0))
    backward, rest = merge_paths(len(walks), owner, user, left, row + (left > 0))
    columns = {"walk": walk - walks.offsets[owner], "position": position, "onward": begun, "backward": rest}
    return {"steps": Ragged.group(owner, len(walks), **columns), "onward": onward, "backward": backward}


def _narrowed(table: Ragged) -> Ragged:
    return Ragged(table.offsets, {name: narrow(column) for name, column in table.columns.items()})


class Walker:
    """Draws nodes by whole-number weights laid end to end, so that no rounding lets one cascade affect another."""

    def __init__(self, graphs: Graphs) -> None:
        self.nodes, (source, target) = graphs.nodes, graphs.edges
        weight = 100 * self.nodes["out_degree"].astype(np.int64) + 1
        self.children, self.first_child = target[np.lexsort((target, source))], offsets_of(self.nodes["out_degree"])
        self.node_weights, self.child_weights = offsets_of(weight), offsets_of(weight[self.children])

    def walk(self, cascades: Array, uniform: Array) -> Array:
        """Return each step's node, or `ENDED`, as [steps, cascades × walks]. `uniform` is [walks, steps]."""
        cascade, walk = np.repeat(cascades, len(uniform)), np.tile(np.arange(len(uniform)), len(cascades))
        steps, going = np.full((uniform.shape[1], len(walk)), ENDED), np.arange(len(walk))
        steps[0] = node = _draw(self.node_weights, self.nodes.offsets, cascade, uniform[walk, 0])
        for step in range(1, len(steps)):
            onward = self.nodes["out_degree"][node] > 0
            going = going[onward]
            edge = _draw(self.child_weights, self.first_child, node[onward], uniform[walk[going], step])
            steps[step, going] = node = self.children[edge]
        return steps


def _draw(weights: Array, offsets: Array, group: Array, uniform: Array) -> Array:
    """Return a row of each group. `weights` is the running total before each row."""
    low, high = weights[offsets[group]], weights[offsets[group + 1]]
    return np.searchsorted(weights, low + (uniform * (high - low)).astype(np.int64), "right") - 1


class Network(nn.Module):
    def __init__(self, embedding: nn.Embedding, settings: DeepCasSettings, outputs: int) -> None:
        super().__init__()
        self.embedding = embedding
        self.gru = nn.GRU(embedding.embedding_dim, settings.width, bidirectional=True)
        self.position = nn.Parameter(torch.zeros(settings.walk_length))
        self.geometric = nn.Parameter(torch.zeros(()))
        self.head = perceptron(2 * settings.width, settings.width, outputs)

    def forward(self, batch: Batch) -> Tensor:
        steps, weights = batch["steps"], list(self.gru.parameters())
        weight = self.walk_attention(batch).index_select(0, steps.pointing("walk", batch["walks"]))
        weight = weight * self.position.softmax(0).index_select(0, steps["position"])
        pooled = [
            pool_paths(gru, self.embedding, batch[way], steps.pointing(way, batch[way]), weight)
            for way, gru in (("onward", weights[:4]), ("backward", weights[4:]))
        ]
        return self.head(torch.cat(pooled, 1))

    def walk_attention(self, batch: Batch) -> Tensor:
        """Return the weight of each distinct walk: the sum over the times that it was drawn."""
        walks, drawn = batch["walks"], batch.values["drawn"]
        share = (self.geometric.sigmoid() ** (batch.values["nodes"] + 1).log2())[:, None]
        weight = share * (1 - share) ** (torch.arange(drawn.shape[1], device=drawn.device) // WALKS_A_ROUND)
        return weight.new_zeros(len(walks)).index_add_(0, (drawn + walks.offsets[:-1, None]).ravel(), weight.ravel())
