"""The parts of CasSubTS, joined."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu
from torch_geometric.utils import segment

from cassubts.model.cassubts.bigru import BiGRU
from cassubts.model.cassubts.degree_maps import DegreeMaps
from cassubts.model.cassubts.fusion import ChannelGate
from cassubts.model.cassubts.graph_attention import GraphAttention
from cassubts.model.cassubts.head import Head
from cassubts.model.cassubts.node_attention import NodeAttention
from cassubts.model.cassubts.pooling import snapshot_mean
from cassubts.model.cassubts.settings import CasSubTSSettings
from cassubts.model.neural.batch import Batch
from cassubts.pipeline.ragged import Array

_SNAPSHOT_COUNTS = 3


class Network(nn.Module):
    """Node features -> (graph attention -> mean ‖ node attention -> Bi-GRU) -> channel gate -> head.

    An ablation leaves its part out: no structure branch, no time branch, no gate, or equal weights for all nodes.

    Shapes: a batch of the tables of `merge`, with `snapshots` and `summary` -> [cascades, outputs].
    """

    def __init__(self, settings: CasSubTSSettings, cumulative: bool, line: dict[str, Array]) -> None:
        super().__init__()
        self.time_steps, self.cumulative = settings.time_steps, cumulative
        self.degree_maps = DegreeMaps(settings.degree_size)
        features, width = self.degree_maps.width, settings.width
        self.gat = GraphAttention(features, width, settings.heads) if settings.gat else None
        self.node_attention = NodeAttention(features) if settings.gru and settings.node_attention else None
        self.gru = BiGRU(features + _SNAPSHOT_COUNTS, width) if settings.gru else None
        channels = width * (settings.gat + 2 * settings.gru)
        self.gate = ChannelGate(channels) if settings.se else None
        self.head = Head(2 * channels, line, settings.dropout)

    def forward(self, batch: Batch) -> Tensor:
        kinds, offsets = batch["kinds"], batch["snapshots"].offsets
        time = (2 * kinds["time"] + 1) / self.time_steps - 1
        x = self.degree_maps(time, kinds["depth"], kinds["in_degree"], kinds["out_degree"])
        branches = [] if self.gat is None else [self._structure(batch, x, self.gat)]
        branches += [] if self.gru is None else [self._time(batch, x, self.gru)]
        channels = torch.cat(branches, 1)
        mean, last = segment(channels, offsets, "mean"), channels.index_select(0, offsets[1:] - 1)
        gate = 1.0 if self.gate is None else self.gate(mean, segment(channels, offsets, "max"))
        return self.head(torch.cat([gate * mean, gate * last], 1), batch.values["summary"])

    def _structure(self, batch: Batch, x: Tensor, gat: GraphAttention) -> Tensor:
        kinds, groups, links, members = (batch[name] for name in ("kinds", "groups", "links", "members"))
        edges = torch.stack([links.pointing("kind", kinds), links.pointing("group", groups)])
        h = elu(gat(x, x.index_select(0, groups.pointing("kind", kinds)), edges, links["count"]))
        h, snapshots = h.index_select(0, members.pointing("group", groups)), batch["snapshots"]
        snapshot = members.pointing("snapshot", snapshots)
        return snapshot_mean(h, members["count"].float(), snapshot, snapshots, self.cumulative)

    def _time(self, batch: Batch, x: Tensor, gru: BiGRU) -> Tensor:
        states, snapshots = batch["states"], batch["snapshots"]
        kind, weight = states.pointing("kind", batch["kinds"]), states["count"].float()
        if self.node_attention is not None:
            weight = weight * self.node_attention(x).index_select(0, kind)
        snapshot = states.pointing("snapshot", snapshots)
        pooled = snapshot_mean(x.index_select(0, kind), weight, snapshot, snapshots, self.cumulative)
        size, density = snapshots["size"], snapshots["edges"] / snapshots["size"].clamp(min=1)
        counts = torch.stack([size.log1p() - 2, snapshots["total"].log1p() - 3, density.log1p()], 1)
        return gru(torch.cat([pooled, counts], 1), snapshots)
