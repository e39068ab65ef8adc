"""The floor: every cascade gets the mean log growth of the training cascades."""

from collections.abc import Sequence

import numpy as np

from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.pipeline.shards.view import Labels, View


class Mean(Model):
    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        self.fitted["mean"] = self.log(labels.growth[labels.train]).mean()

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(np.full((len(view), 1), self.fitted["mean"]))
