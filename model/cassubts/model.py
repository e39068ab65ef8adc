"""CasSubTS and its four ablations, as the registry names them."""

import numpy as np
import polars as pl
from torch import nn

from cassubts.model.cassubts.counts import snapshot_counts, summary
from cassubts.model.cassubts.merge import merge
from cassubts.model.cassubts.network import Network
from cassubts.model.cassubts.settings import CasSubTSSettings
from cassubts.model.neural import Neural
from cassubts.model.neural.batch import Encoded, OnDevice
from cassubts.model.ridge import fit_ridge
from cassubts.pipeline.ragged import Array, Graphs


class CasSubTS(Neural):
    """Graph attention and a Bi-GRU over time-step subgraphs. docs/cassubts.md lists each reading of the paper."""

    defaults = CasSubTSSettings()
    settings: CasSubTSSettings

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        time = graphs.nodes["time"].astype(np.int64) * self.settings.time_steps // self.protocol.window
        tables = merge(graphs, time, self._cumulative)
        snapshots = snapshot_counts(graphs, tables["members"], self._cumulative)
        return {**tables, "snapshots": snapshots, "summary": summary(graphs, cascades, self.protocol)}

    def calibrate(self, data: OnDevice, train: Array, wanted: Array) -> None:
        self.fitted["line"] = fit_ridge(data.values("summary", train), wanted)

    def build(self, outputs: int) -> nn.Module:
        return Network(self.settings, self._cumulative, self.fitted["line"])

    @property
    def _cumulative(self) -> bool:
        return self.protocol.sampling != "window"


class NoGat(CasSubTS):
    defaults = CasSubTSSettings(gat=False)


class NoGru(CasSubTS):
    defaults = CasSubTSSettings(gru=False)


class NoSe(CasSubTS):
    defaults = CasSubTSSettings(se=False)


class NoNodeAttention(CasSubTS):
    defaults = CasSubTSSettings(node_attention=False)
