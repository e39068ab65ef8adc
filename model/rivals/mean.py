"""The floor: every cascade gets the mean log growth of the training cascades."""

import numpy as np

from cassubts.model.interface import Fitting, Model
from cassubts.model.target import targets
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards


class Mean(Model):
    def fit(self, shards: Shards, fitting: Fitting) -> None:
        self.fitted["mean"] = targets(shards)[shards.rows("train")].mean()

    def predict(self, shards: Shards, rows: Array) -> Array:
        return np.full(len(rows), self.fitted["mean"])
