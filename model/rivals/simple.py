"""The baselines that need neither torch nor xgboost, and the features that the three feature baselines see."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cassubts.model.defaults import LinearSettings
from cassubts.model.features import graph_features
from cassubts.model.features.matrix import FeatureMatrix
from cassubts.model.features.side import side_features
from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.model.ridge import apply_ridge, fit_ridge
from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.shards.view import Labels, View

_RIDGES = [10.0**power for power in range(6)]


class Mean(Model):
    """The floor: every cascade gets the mean log growth of the training cascades."""

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        self.fitted["mean"] = self.log(labels.growth[labels.train]).mean()

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(np.full((len(view), 1), self.fitted["mean"]))


def features(graphs: Graphs, cascades: pl.DataFrame, window: int) -> Array:
    """Return [cascades, features]: the structural and temporal ones, and when the post was made.

    Post content, the following network and a source's own context are left out, as they are for the other rivals.
    """
    moment = cascades.select("^(hour|weekday)$").fill_null(0)  # sources that count in years or steps have neither
    posted = side_features(moment, moment.columns, None)
    return graph_features(graphs, window).join(FeatureMatrix.of(posted, len(graphs))).values


def features_of(view: View) -> Array:
    """Return [queries, features]."""
    return view.stack(lambda graphs, queries: features(graphs, queries, view.protocol.window))


class FeatureLinear(Model):
    """Ridge regression on standardised `features`. The CasSubTS paper has this baseline, and does not list its own."""

    defaults = LinearSettings()
    settings: LinearSettings

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        x, y, train, val = features_of(view), self.log(labels.growth), labels.train, labels.val
        ridges = [self.settings.ridge] if self.settings.ridge else _RIDGES
        lines = {ridge: fit_ridge(x[train], y[train], ridge) for ridge in ridges}
        best = min(lines, key=lambda ridge: np.mean((apply_ridge(lines[ridge], x[val]) - y[val]) ** 2))
        self.fitted, self.facts = lines[best], {"ridge": best}

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(apply_ridge(self.fitted, features_of(view))[:, None])
