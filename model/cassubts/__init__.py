"""CasSubTS, its four ablations and CasSubTS+: the settings, the layers joined, and the models of the registry."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from cassubts.model.cassubts import layers
from cassubts.model.cassubts.layers import Ridge
from cassubts.model.cassubts.tables import merge, snapshot_counts, summary
from cassubts.model.defaults import CasSubTSSettings
from cassubts.model.neural import Neural
from cassubts.model.neural.batch import Batch, Encoded, OnDevice
from cassubts.model.ridge import fit_ridge
from cassubts.pipeline.ragged import Array, Graphs

_SNAPSHOT_COUNTS = 3


class Network(nn.Module):
    """Node features -> (graph attention -> mean ‖ node attention -> Bi-GRU) -> channel gate -> head.

    An ablation leaves its part out: no structure branch, no time branch, no gate, or equal weights for all nodes.

    Shapes: a batch of the tables of `merge`, with `snapshots` and any `summary` -> [cascades, outputs].
    """

    def __init__(self, settings: CasSubTSSettings, cumulative: bool, outputs: int, ridge: Ridge | None) -> None:
        super().__init__()
        self.time_steps, self.cumulative = settings.time_steps, cumulative
        self.degree_maps = layers.DegreeMaps(settings.degree_size)
        features, width = self.degree_maps.width, settings.width
        self.gat = layers.GraphAttention(features, width, settings.heads) if settings.gat else None
        self.node_attention = layers.NodeAttention(features) if settings.gru and settings.node_attention else None
        self.gru = layers.BiGRU(features + _SNAPSHOT_COUNTS, width) if settings.gru else None
        channels = width * (settings.gat + 2 * settings.gru)
        self.gate = layers.ChannelGate(channels) if settings.se else None
        self.head = layers.Head(2 * channels, outputs, settings.dropout, ridge)

    def forward(self, batch: Batch) -> Tensor:
        kinds, offsets = batch["kinds"], batch["snapshots"].offsets
        time = (2 * kinds["time"] + 1) / self.time_steps - 1
        x = self.degree_maps(time, kinds["depth"], kinds["in_degree"], kinds["out_degree"])
        branches = [] if self.gat is None else [self._structure(batch, x, self.gat)]
        branches += [] if self.gru is None else [self._time(batch, x, self.gru)]
        channels = torch.cat(branches, 1)
        over_snapshots = partial(torch.segment_reduce, channels, offsets=offsets)
        mean, last = over_snapshots("mean"), channels.index_select(0, offsets[1:] - 1)
        gate = 1.0 if self.gate is None else self.gate(mean, over_snapshots("max"))
        return self.head(torch.cat([gate * mean, gate * last], 1), batch.values.get("summary"))

    def _structure(self, batch: Batch, x: Tensor, gat: layers.GraphAttention) -> Tensor:
        kinds, groups, links, members = (batch[name] for name in ("kinds", "groups", "links", "members"))
        edges = torch.stack([links.pointing("kind", kinds), links.pointing("group", groups)])
        h, snapshots = elu(gat(x, groups.pointing("kind", kinds), edges, links["count"])), batch["snapshots"]
        group, snapshot = members.pointing("group", groups), members.pointing("snapshot", snapshots)
        return layers.snapshot_mean(h, group, members["count"].float(), snapshot, snapshots, self.cumulative)

    def _time(self, batch: Batch, x: Tensor, gru: layers.BiGRU) -> Tensor:
        states, snapshots = batch["states"], batch["snapshots"]
        kind, weight = states.pointing("kind", batch["kinds"]), states["count"].float()
        if self.node_attention is not None:
            weight = weight * self.node_attention(x).index_select(0, kind)
        snapshot = states.pointing("snapshot", snapshots)
        pooled = layers.snapshot_mean(x, kind, weight, snapshot, snapshots, self.cumulative)
        size, density = snapshots["size"], snapshots["edges"] / snapshots["size"].clamp(min=1)
        counts = torch.stack([size.log1p() - 2, snapshots["total"].log1p() - 3, density.log1p()], 1)
        return gru(torch.cat([pooled, counts], 1), snapshots)


class CasSubTS(Neural):
    """Graph attention and a Bi-GRU over time-step subgraphs. docs/cassubts.md lists each reading of the paper."""

    defaults = CasSubTSSettings()
    settings: CasSubTSSettings

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        time = graphs.nodes["time"].astype(np.int64) * self.settings.time_steps // self.protocol.window
        tables = merge(graphs, time, self._cumulative)
        tables["snapshots"] = snapshot_counts(graphs, tables["members"], self._cumulative)
        return {**tables, "summary": summary(graphs, cascades, self.protocol)} if self.settings.summary else {**tables}

    def calibrate(self, data: OnDevice, train: Array, wanted: Array) -> None:
        if self.settings.summary:
            self.fitted["line"] = fit_ridge(data.values("summary", train), wanted)

    def build(self, outputs: int) -> nn.Module:
        return Network(self.settings, self._cumulative, outputs, self.fitted.get("line"))

    def restore(self, fitted: dict[str, Any]) -> Self:
        """Runs of release 0.1.0 have the summary under every name, and no setting for it."""
        self.settings = replace(self.settings, summary="line" in fitted)
        return super().restore(fitted)

    @property
    def _cumulative(self) -> bool:
        return self.protocol.sampling != "window"


class Plus(CasSubTS):
    defaults = CasSubTSSettings(summary=True)


class NoGat(CasSubTS):
    defaults = CasSubTSSettings(gat=False)


class NoGru(CasSubTS):
    defaults = CasSubTSSettings(gru=False)


class NoSe(CasSubTS):
    defaults = CasSubTSSettings(se=False)


class NoNodeAttention(CasSubTS):
    defaults = CasSubTSSettings(node_attention=False)
