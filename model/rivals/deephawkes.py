"""DeepHawkes: a GRU over each repost path, summed with a learned time decay.

Cao, Shen, Cen, Ouyang and Cheng, "DeepHawkes: Bridging the Gap between Prediction and Understanding of Information
Cascades", CIKM 2017.

    h_j = GRU(the users from the root to event j), its last state
    y = MLP(Σ_j λ_{interval(t_j)} h_j)

A path's state is one step on from its parent's, so the GRU runs over the tree a level at a time, and paths of a
cascade that have the same users (all unknown ones count as one) are run once.

docs/rivals.md lists the departures.
"""

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.defaults import DeepHawkesSettings
from cassubts.model.neural.batch import Batch, Encoded
from cassubts.model.neural.layers import perceptron
from cassubts.model.rivals.paths import merge_paths, pool_paths
from cassubts.model.rivals.users import SlowEmbedding, WithUsers
from cassubts.pipeline.ragged import Array, Graphs, interval_of, tally
from cassubts.pipeline.shards.view import View


class DeepHawkes(WithUsers):
    defaults = DeepHawkesSettings()
    settings: DeepHawkesSettings

    def survey(self, view: View, train: Array) -> None:
        super().survey(view, train)
        trees = (graphs.nodes for _, graphs in view.chunks())
        capped = sum(len(np.unique(nodes.owner[nodes["depth"] == self.settings.max_depth])) for nodes in trees)
        self.facts |= {"cap": "max_depth", "capped": capped}

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        nodes, events, user = graphs.nodes, graphs.events, self.user_numbers(graphs)
        level, parent = nodes["depth"] % self.settings.max_depth, nodes["parent"] + nodes.offsets[nodes.owner]
        paths, path = merge_paths(len(graphs), nodes.owner, user, level, parent)
        counted = events["counted"]
        ended = path[(events["target"] + nodes.offsets[events.owner])[counted]]
        interval = interval_of(events["time"][counted], self.settings.intervals, self.protocol.window)
        return {
            "paths": paths,
            "events": tally(len(graphs), events.owner[counted], None, path=ended, interval=interval),
        }

    def build(self, outputs: int) -> nn.Module:
        intervals = min(self.settings.intervals, self.protocol.window)
        embedding = SlowEmbedding(len(self.fitted["vocabulary"]), self.settings.user_size, self.settings.user_rate)
        return Network(embedding, intervals, self.settings.width, outputs)


class Network(nn.Module):
    def __init__(self, embedding: nn.Embedding, intervals: int, width: int, outputs: int) -> None:
        super().__init__()
        self.embedding = embedding
        self.gru = nn.GRUCell(embedding.embedding_dim, width)
        self.decay = nn.Parameter(torch.linspace(1 / intervals, 1, intervals))
        self.head = perceptron(width, width, outputs)

    def forward(self, batch: Batch) -> Tensor:
        paths, events = batch["paths"], batch["events"]
        weight = self.decay.index_select(0, events["interval"]) * events["count"]
        pooled = pool_paths(self.gru.parameters(), self.embedding, paths, events.pointing("path", paths), weight)
        return self.head(pooled.asinh())
