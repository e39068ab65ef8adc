"""Feature-linear: ridge regression on standardised structural and temporal features.

The baseline of that name in the CasSubTS paper, which does not list its features: ours are those of `inputs`.

    w = argmin ‖X w − (y − ȳ)‖² + ridge · ‖w‖²
"""

from dataclasses import dataclass

import numpy as np

from cassubts.model.interface import Fitting, Model
from cassubts.model.ridge import fit_line, on_line
from cassubts.model.rivals.inputs import features_of
from cassubts.model.settings import Positive, Settings
from cassubts.model.target import targets
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards

_RIDGES = [10.0**power for power in range(6)]


@dataclass(frozen=True)
class LinearSettings(Settings):
    ridge: Positive | None = None
    """None: the power of ten, from 1 to 100,000, that does best on `val`."""


class FeatureLinear(Model):
    defaults = LinearSettings()
    settings: LinearSettings

    def fit(self, shards: Shards, fitting: Fitting) -> None:
        wanted, train, val = targets(shards), shards.rows("train"), shards.rows("val")
        seen, held = features_of(shards, train), features_of(shards, val)
        ridges = [self.settings.ridge] if self.settings.ridge else _RIDGES
        lines = {ridge: fit_line(seen, wanted[train], ridge) for ridge in ridges}
        best = min(lines, key=lambda ridge: np.mean((on_line(lines[ridge], held) - wanted[val]) ** 2))
        self.fitted, self.facts = lines[best], {"ridge": best}

    def predict(self, shards: Shards, rows: Array) -> Array:
        return on_line(self.fitted, features_of(shards, rows))
