"""Boosted trees on the features of `feature-linear`: the strong plain rival that the CasSubTS paper leaves out.

Chen and Guestrin, "XGBoost: A Scalable Tree Boosting System", KDD 2016. `val` decides how many trees are kept.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

from cassubts.model.defaults import XGBoostSettings
from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.model.rivals.simple import features_of
from cassubts.model.trees import Trees, TreeSettings
from cassubts.pipeline.shards.view import Labels, View


class XGBoost(Model):
    defaults = XGBoostSettings()
    settings: XGBoostSettings

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        x, y = features_of(view), self.log(labels.growth)
        train, val = ((x[rows], y[rows]) for rows in (labels.train, labels.val))
        fitting.progress("Growing trees", 0.5)
        self.trees = Trees.fit(*train, val, TreeSettings(**asdict(self.settings)), fitting.seed)
        self.fitted["trees"] = self.trees.to_array()
        self.facts["trees"] = len(self.trees)

    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        return Forecast(self.trees.predict(features_of(view))[:, None])

    def restore(self, fitted: dict[str, Any]) -> Self:
        self.trees = Trees.from_array(fitted["trees"])
        return super().restore(fitted)
