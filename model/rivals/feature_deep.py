"""Feature-deep: two fully connected hidden layers on the features of `feature-linear`.

The baseline of that name in the CasSubTS paper, which gives neither the features nor the widths.
"""

import polars as pl
from torch import Tensor, nn

from cassubts.model.defaults import DeepSettings
from cassubts.model.neural import Neural
from cassubts.model.neural.batch import Batch, Encoded, OnDevice
from cassubts.model.neural.layers import Standardise, perceptron
from cassubts.model.ridge import fit_scale
from cassubts.model.rivals.simple import features
from cassubts.pipeline.ragged import Array, Graphs


class FeatureDeep(Neural):
    defaults = DeepSettings()
    settings: DeepSettings

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        return {"features": features(graphs, cascades, self.protocol.window)}

    def calibrate(self, data: OnDevice, train: Array, wanted: Array) -> None:
        self.fitted |= fit_scale(data.values("features", train))

    def build(self, outputs: int) -> nn.Module:
        return Network(self.fitted, self.settings.width, outputs)


class Network(nn.Module):
    def __init__(self, scaling: dict[str, Array], width: int, outputs: int) -> None:
        super().__init__()
        self.standardise, self.head = Standardise(scaling), perceptron(len(scaling["shift"]), width, outputs)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.standardise(batch.values["features"]))
