"""Boosted trees on the features of `feature-linear`: the strong plain rival that the CasSubTS paper leaves out.

Chen and Guestrin, "XGBoost: A Scalable Tree Boosting System", KDD 2016. `val` decides how many trees are kept.
"""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from cassubts.model.interface import Fitting, Model
from cassubts.model.rivals.inputs import features_of
from cassubts.model.settings import Count, Positive, Settings, Width
from cassubts.model.target import targets
from cassubts.model.trees import Trees, TreeSettings
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards


@dataclass(frozen=True)
class XGBoostSettings(Settings):
    rounds: Count = TreeSettings.rounds
    """The most trees."""
    learning_rate: Positive = TreeSettings.learning_rate
    depth: Width = 3
    min_leaf: Positive = TreeSettings.min_leaf


class XGBoost(Model):
    defaults = XGBoostSettings()
    settings: XGBoostSettings

    def fit(self, shards: Shards, fitting: Fitting) -> None:
        wanted = targets(shards)
        train, val = ((features_of(shards, rows), wanted[rows]) for rows in map(shards.rows, ("train", "val")))
        fitting.progress("Growing trees", 0.5)
        self.trees = Trees.fit(*train, val, TreeSettings(**asdict(self.settings)), fitting.seed)
        self.fitted["trees"] = np.frombuffer(self.trees.to_bytes(), np.uint8)
        self.facts["trees"] = len(self.trees)

    def predict(self, shards: Shards, rows: Array) -> Array:
        return self.trees.predict(features_of(shards, rows))

    @cached_property
    def trees(self) -> Trees:
        return Trees.from_bytes(self.fitted["trees"].tobytes())
